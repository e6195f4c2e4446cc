"""Which earlier writes a run of format 1 reuses. Its replay depends on these rules, so they never change.

A try knew only of the writes whose scopes had been left before it began. Where today's rules would reuse a
result and these do not, the write is a look-alike, so a person is asked and nothing is repeated unseen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from remit.controls.tries import Block, FailedSteps, FinishedWrite
from remit.controls.writes import RunWrites


@dataclass(slots=True)
class _Known:
    """What format 1 knew of one block."""

    unmatched: dict[FinishedWrite, None] = field(default_factory=dict)
    """The earlier tries' writes, as they were when this try began."""
    writes: dict[FinishedWrite, None] = field(default_factory=dict)
    """Its own, and those of the blocks inside it that have been left."""


class Format1Writes(RunWrites):
    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Block, _Known] = {}
        self._failed_after_writing = FailedSteps(by_first_input=False)

    def enter(
        self, parent: Block | None, name: str, input: Any, *, is_step: bool, retry_of: Sequence[Block]
    ) -> Block:
        block = super().enter(parent, name, input, is_step=is_step, retry_of=retry_of)
        known = self._known[block] = _Known()
        for earlier in retry_of or self._failed_after_writing.take(block):
            known.unmatched |= self._known[earlier].unmatched | self._known[earlier].writes
        return block

    def leave(self, block: Block, *, failed: bool) -> None:
        super().leave(block, failed=failed)
        known = self._known[block]
        if failed and block.is_step and (known.writes or known.unmatched):
            self._failed_after_writing.add(block, has_writes=True)
        if block.parent:
            self._known[block.parent].writes |= known.writes

    def _reusable_in(self, block: Block) -> dict[FinishedWrite, None]:
        return {finished: None for each in block.enclosing() for finished in self._known[each].unmatched}

    def _deliver(self, block: Block, finished: FinishedWrite, *, to_another_try: bool) -> None:
        super()._deliver(block, finished, to_another_try=False)

    def _credit(self, block: Block, finished: FinishedWrite) -> None:
        super()._credit(block, finished)
        for each in block.enclosing():
            self._known[each].unmatched.pop(finished, None)
        self._known[block].writes[finished] = None
