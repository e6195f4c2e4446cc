"""Which scopes are tries of the same work, and the writes that were made in each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from remit.controls.context import Write
from remit.controls.definition import Proposal, Returned
from remit.engine.values import digest


@dataclass(eq=False, slots=True)
class Block:
    """A scope, as far as writes are concerned. Tasks that were started in it may outlive it."""

    parent: "Block | None"
    name: str
    input: Any
    is_step: bool
    writes: dict["FinishedWrite", None] = field(default_factory=dict)
    """Those that were made or reused inside it, at any depth, oldest first."""
    earlier: list["Block"] = field(default_factory=list)
    """The blocks of which it is the next try."""
    later: list["Block"] = field(default_factory=list)

    def enclosing(self) -> Iterator["Block"]:
        """This block and those around it."""
        block: Block | None = self
        while block:
            yield block
            block = block.parent

    def other_tries(self) -> list["Block"]:
        """Every earlier and later try of the same work."""
        return [*self._reachable(lambda block: block.earlier), *self._reachable(lambda block: block.later)]

    def _reachable(self, neighbours: Callable[["Block"], list["Block"]]) -> list["Block"]:
        found: dict[Block, None] = {}
        waiting = [self]
        while waiting:
            unseen = [block for block in neighbours(waiting.pop()) if block not in found]
            found |= dict.fromkeys(unseen)
            waiting += unseen
        return list(found)


@dataclass(eq=False, slots=True)
class StartedWrite:
    """A write from the start of its checks to its outcome."""

    id: str
    call: Proposal
    first_key: str
    """The key of the call as it was made, before any edit."""
    block: Block
    input: int
    """The `seq` of the input at which it began."""
    handling: tuple[BaseException, ...]
    """The errors that its caller was handling."""


@dataclass(eq=False, slots=True)
class FinishedWrite:
    started: StartedWrite
    write: Write
    returned: Returned


class FailedSteps:
    """The next step with the same name and input as one that failed is another try of it."""

    def __init__(self) -> None:
        self._with_writes: list[Block] = []
        self._without: dict[str, dict[str | int, list[Block]]] = {}
        """By name and input. These are many, and a task that one left running may write yet."""

    def add(self, block: Block, *, has_writes: bool) -> None:
        if has_writes:
            self._with_writes.append(block)
        else:
            self._without.setdefault(block.name, {}).setdefault(_identity(block.input), []).append(block)

    def take(self, block: Block) -> list[Block]:
        """The step of which this is the next try, if there is one."""
        for failed in reversed(self._with_writes):
            if failed.name == block.name and _same(failed.input, block.input):
                self._with_writes.remove(failed)
                return [failed]
        if block.name in self._without and (same := self._without[block.name].get(_identity(block.input))):
            return [same.pop()]
        return []


def _same(one: Any, other: Any) -> bool:
    with suppress(Exception):  # some inputs, such as arrays, have no plain equality
        return one is other or bool(one == other)
    return False


def _identity(input: Any) -> str | int:
    try:
        return digest(input)
    except Exception:  # it is not plain data
        return id(input)
