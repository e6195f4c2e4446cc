"""What a run knows of its own writes. Replay builds it up again."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from remit.controls.context import Write
from remit.controls.definition import Proposal, Returned


@dataclass(eq=False, slots=True)
class FinishedWrite:
    write: Write
    call_key: str
    """That of the call as it ran, after any edit."""
    returned: Returned
    undelivered: bool = False
    """Its caller was cancelled or could not read the result, so the next identical call gets that."""


@dataclass(eq=False, slots=True)
class Block:
    """A scope, as far as writes are concerned."""

    parent: "Block | None"
    name: str
    input: Any
    is_step: bool
    writes: dict[FinishedWrite, None] = field(default_factory=dict)
    """Those that were made or reused inside it, oldest first."""
    unmatched_earlier_writes: list[FinishedWrite] = field(default_factory=list)
    """Writes made by an earlier try. An identical call in this try reuses the result."""
    enclosing_tries: tuple["Block", ...] = ()
    """This block and those around it, if they began with such writes."""


class RunWrites:
    def __init__(self) -> None:
        self.finished: list[Write] = []
        self._by_call: dict[str, list[FinishedWrite]] = defaultdict(list)
        self._failed: list[Block] = []
        """Steps that failed after a write. The next with the same name and input is another try of one."""

    def enter(
        self, parent: Block | None, name: str, input: Any, *, is_step: bool, retry_of: Sequence[Block]
    ) -> Block:
        block = Block(parent, name, input, is_step)
        for earlier in retry_of or self._failed_before(block):
            block.unmatched_earlier_writes += [*earlier.unmatched_earlier_writes, *earlier.writes]
        block.enclosing_tries = parent.enclosing_tries if parent else ()
        if block.unmatched_earlier_writes:
            block.enclosing_tries += (block,)
        return block

    def leave(self, block: Block, *, failed: bool) -> None:
        if failed and block.is_step and (block.writes or block.unmatched_earlier_writes):
            self._failed.append(block)
        if block.parent:
            block.parent.writes |= block.writes

    def _failed_before(self, block: Block) -> list[Block]:
        for failed in reversed(self._failed):
            with suppress(Exception):  # some inputs, such as arrays, have no plain equality
                if failed.name == block.name and (failed.input is block.input or failed.input == block.input):
                    self._failed.remove(failed)
                    return [failed]
        return []

    def reuse(self, block: Block, call: Proposal, *, in_agent: bool) -> FinishedWrite | None:
        """The identical write that this call must not repeat, if there is one."""
        identical = self._by_call.get(call.key, [])
        unmatched = [
            each
            for each in identical
            if each.undelivered or any(each in one.unmatched_earlier_writes for one in block.enclosing_tries)
        ]
        repeats = [each for each in identical if each.call_key == call.key]
        if unmatched:
            finished = unmatched[0]
        elif repeats and in_agent and not call.tool.repeatable:
            finished = repeats[-1]
        else:
            return None
        finished.undelivered = False
        for one in block.enclosing_tries:
            one.unmatched_earlier_writes = [e for e in one.unmatched_earlier_writes if e is not finished]
        block.writes[finished] = None
        return finished

    def look_alikes(self, block: Block, call: Proposal) -> list[Write]:
        """Earlier tries' writes with the same tool, of which this call may be another wording."""
        if call.tool.repeatable:
            return []
        unmatched = [each for one in block.enclosing_tries for each in one.unmatched_earlier_writes]
        return [each.write for each in unmatched if each.write.tool == call.tool.name]

    def add(self, block: Block, finished: FinishedWrite, first_call: Proposal) -> None:
        self.finished.append(finished.write)
        for key in {finished.call_key, first_call.key}:
            self._by_call[key].append(finished)
        block.writes[finished] = None
