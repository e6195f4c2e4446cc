"""Which scopes are tries of the same work, and the writes that were made in each."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from remit.controls.context import Write
from remit.controls.definition import Proposal, Returned
from remit.engine.values import ATOMS, digest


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
    first_input: Hashable = None
    """What identified a step's input when the step began. Its code may change the input afterwards."""

    saga: "OpenSaga | None" = None

    def __post_init__(self) -> None:
        if self.is_step:
            self.first_input = _identity(self.input)

    @property
    def step(self) -> "Block":
        """The nearest step."""
        return next(block for block in self.enclosing() if block.is_step)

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
    is_undone: bool = False
    is_left: bool = False
    """Whether a saga has given up on undoing it."""
    undoing: asyncio.Event | None = None
    """It is there once its saga has failed, and is set when that has dealt with it."""
    reused_in: list[Block] = field(default_factory=list)
    """Where other calls were given its result."""


@dataclass(eq=False)
class OpenSaga:
    """What the gate tells a saga."""

    writes: dict[FinishedWrite, None] = field(default_factory=dict)
    """Those that were made inside it, or taken over from another try, oldest first."""
    callers: "dict[asyncio.Task[Any], asyncio.Event]" = field(default_factory=dict)
    """The tasks that have a write at the gate, each with an event that is set when it has left."""
    has_failed: bool = False

    def fail(self) -> None:
        self.has_failed = True
        for finished in self.writes:
            finished.undoing = finished.undoing or asyncio.Event()


class FailedSteps:
    """The next step with the same name and input as one that failed is another try of it.

    Args:
        by_first_input: Whether an input that the failed step changed also matches as it was at first.
    """

    def __init__(self, *, by_first_input: bool) -> None:
        self._by_first_input = by_first_input
        self._with_writes: list[Block] = []
        self._without: dict[str, dict[Hashable, list[Block]]] = {}
        """By name and input. These are many, and a task that one left running may write yet."""

    def add(self, block: Block, *, has_writes: bool) -> None:
        if has_writes:
            self._with_writes.append(block)
            return
        for input in {block.first_input, _identity(block.input)}:
            self._without.setdefault(block.name, {}).setdefault(input, []).append(block)

    def take(self, block: Block) -> list[Block]:
        """The step of which this is the next try, if there is one."""
        for failed in reversed(self._with_writes):
            if failed.name == block.name and self._share_an_input(failed, block):
                self._with_writes.remove(failed)
                return [failed]
        if block.name in self._without:
            same = self._without[block.name].get(_identity(block.input))
            while same:
                if not (failed := same.pop()).later:
                    return [failed]
        return []

    def _share_an_input(self, failed: Block, block: Block) -> bool:
        if self._by_first_input and block.is_step and failed.first_input == block.first_input:
            return True
        return _same(failed.input, block.input)


def _same(one: Any, other: Any) -> bool:
    with suppress(Exception):  # some inputs, such as arrays, have no plain equality
        return one is other or bool(one == other)
    return False


def _identity(input: Any) -> Hashable:
    if type(input) in ATOMS:
        return (input,)
    try:
        return digest(input)
    except Exception:  # it is not plain data
        return id(input)
