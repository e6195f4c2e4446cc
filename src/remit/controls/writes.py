"""What a run knows of its own writes, and which of them a new call might repeat. Replay builds it up again.

Work can be tried again in three ways, and one rule covers them all: an identical call gets the earlier
try's result, and a different call to the same tool needs approval.

- A scope is another try of earlier ones: it names them in `retry_of`, or it is a step that failed before
  with the same input.
- A write's caller was cancelled, and so never saw the result.
- The whole run was retried. The engine then hands out the results of identical calls.
"""

import asyncio
from asyncio import CancelledError
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from remit.controls.context import Write
from remit.controls.definition import Proposal
from remit.controls.tries import Block, FailedSteps, FinishedWrite, StartedWrite
from remit.engine.faults import causes, chain
from remit.engine.history import Rewind
from remit.journal.write_log import WriteRecord


@dataclass(frozen=True)
class LookAlike:
    """A write of which a new call may be another wording."""

    id: str
    tool: str
    arguments: dict[str, Any]
    result: Any = None
    in_flight: bool = False

    def shown(self) -> dict[str, Any]:
        shown = {"tool": self.tool, "arguments": self.arguments, "result": self.result}
        return shown | {"state": "started"} if self.in_flight else shown


class RunWrites:
    def __init__(self) -> None:
        self._finished: dict[str, FinishedWrite] = {}
        self._in_order: list[Write] = []
        self._in_flight: dict[StartedWrite, None] = {}
        self._by_call: dict[str, list[FinishedWrite]] = defaultdict(list)
        self._undelivered: dict[FinishedWrite, Block | None] = {}
        """The writes whose caller was cancelled or could not read the result. Any identical call may have
        it until another try has. Then only the block that made it may, as that could still be running."""
        self._abandoned: dict[str, WriteRecord] = {}
        """By id, the writes that the run finished before it was retried and has not come back to."""
        self._seen_by_a_person: set[str] = set()
        self._approved_past: set[str] = set()
        """The undelivered writes beside which a person has approved another call from the same step."""
        self._undos: list[tuple[int, Proposal]] = []
        """The writes that a saga has set about undoing, each with the input at which it did."""
        self.retries = 0
        """How often the run has been retried, from format 2 on."""
        self._failed_steps = FailedSteps(by_first_input=True)

    # Scopes

    def enter(
        self, parent: Block | None, name: str, input: Any, *, is_step: bool, retry_of: Sequence[Block]
    ) -> Block:
        block = Block(parent, name, input, is_step)
        block.earlier = list(retry_of) or self._failed_steps.take(block)
        for earlier in block.earlier:
            earlier.later.append(block)
        return block

    def leave(self, block: Block, *, failed: bool) -> None:
        if failed and block.is_step:
            has_writes = any(each.writes for each in (block, *block.other_tries()))
            self._failed_steps.add(block, has_writes=has_writes)

    # Before a write

    def reuse(
        self, block: Block, call: Proposal, *, in_agent: bool, fits: Callable[[FinishedWrite], bool]
    ) -> FinishedWrite | None:
        """The identical write that this call must not repeat, if there is one. It is now this try's too.

        Args:
            block: Where the call is made.
            call: The call.
            in_agent: Whether it is made inside an agent.
            fits: Whether a write with the same name and arguments acted on the same thing. One that did not
                is left as a look-alike.
        """
        if call.key not in self._by_call:
            return None
        unmatched = self._reusable_in(block)
        for each in self._by_call[call.key]:
            if (each in unmatched or self._is_owed_to(block, each)) and fits(each):
                self._deliver(block, each, to_another_try=each in unmatched)
                each.reused_in.append(block)
                _tell_sagas(block, each)
                return each
        if in_agent and not call.repeatable:
            for each in reversed(self._by_call[call.key]):
                if each.started.call.key == call.key and fits(each):
                    self._deliver(block, each, to_another_try=False)
                    each.reused_in.append(block)
                    return each
        return None

    def being_undone(self, call: Proposal) -> asyncio.Event | None:
        """What to wait for, if a saga that has failed has yet to deal with an identical write."""
        events = (each.undoing for each in self._by_call.get(call.key, ()))
        return next((each for each in events if each and not each.is_set()), None)

    def note_reuse(self, block: Block, write_id: str) -> None:
        if finished := self._finished.get(write_id):
            finished.reused_in.append(block)

    def _is_owed_to(self, block: Block, finished: FinishedWrite) -> bool:
        return finished in self._undelivered and self._undelivered[finished] in (None, block)

    def look_alikes(self, block: Block, call: Proposal, id: str, *, in_agent: bool) -> list[LookAlike]:
        """The writes that this call might repeat in other words. `id` is the call's own."""
        name = call.tool.name
        if call.repeatable:  # another call is a real change, which supersedes those of a failed try
            self._seen_by_a_person |= {each.id for each in self._abandoned.values() if each.tool == name}
            return []
        finished = self._unmatched_earlier_writes(block)
        for each in self._undelivered:
            if each.started.block.step is block.step and each.started.id not in self._approved_past:
                finished[each] = None
        if in_agent:  # it has asked for this before, and that call was edited or had another target
            finished |= {
                each: None for each in self._by_call.get(call.key, ()) if each.started.first_key == call.key
            }
        found = [
            LookAlike(each.started.id, each.write.tool, each.started.call.json, each.write.result)
            for each in finished
        ]
        for started in self._in_flight_in_other_tries(block):
            found.append(LookAlike(started.id, started.call.tool.name, started.call.json, in_flight=True))
        found += [each for each in self._unclaimed() if each.id != id]
        found = [each for each in found if each.tool == name]
        if self.retries:  # any of those may have undone what this call builds on
            found += [each for each in self.unaccounted_for() if each.tool != name]
        return found

    def mark_as_seen(self, block: Block, writes: Sequence[LookAlike], *, approved: bool) -> None:
        """A person was shown these beside a call from this block, and has decided."""
        ids = {each.id for each in writes}
        self._seen_by_a_person |= ids
        if approved:  # so that one timeout in a batch does not put all the rest to a person
            self._approved_past |= ids & {each.started.id for each in block.step.writes}

    def has_happened(self, id: str) -> bool:
        return id in self._finished or id in self._abandoned

    # During and after a write

    def start(self, started: StartedWrite) -> None:
        self._in_flight[started] = None

    def stop(self, started: StartedWrite) -> None:
        """The gate has let go of it, whether or not it happened."""
        del self._in_flight[started]

    def finish(self, finished: FinishedWrite, *, delivered: bool) -> None:
        started = finished.started
        self._finished[started.id] = finished
        self._in_order.append(finished.write)
        self._abandoned.pop(started.id, None)
        for key in {started.call.key, started.first_key}:
            self._by_call[key].append(finished)
        if not delivered:
            self._undelivered[finished] = None
        self._credit(started.block, finished)
        _tell_sagas(started.block, finished)

    def start_undo(self, finished: FinishedWrite, input: int) -> None:
        self._undos.append((input, finished.started.call))

    def undo(self, finished: FinishedWrite) -> None:
        """From now on the run is as if it had not made this write, so an identical call is a new one."""
        finished.is_undone = True
        self._in_order = [each for each in self._in_order if each is not finished.write]
        self._undelivered.pop(finished, None)
        for key in {finished.started.call.key, finished.started.first_key}:
            self._by_call[key].remove(finished)

    def undone_since(self, input: int) -> list[Proposal]:
        return [call for began, call in self._undos if began >= input]

    @property
    def finished(self) -> list[Write]:
        """Those that this try of the run has made or come back to, oldest first."""
        return self._in_order

    # Retrying the run

    def rewind(self, rewind: Rewind) -> None:
        self._abandoned = {record.id: record for record in rewind.writes if record.id not in self._finished}
        if rewind.format >= 2:
            self.retries += 1

    @property
    def abandoned(self) -> list[WriteRecord]:
        return list(self._abandoned.values())

    def unaccounted_for(self) -> list[LookAlike]:
        """The writes of a failed try that this try has not come back to, and that nobody has been shown."""
        return [each for each in self._unclaimed() if each.id not in self._seen_by_a_person]

    def made_in_handling(self, failure: BaseException, since: int) -> list[Proposal]:
        """The writes of code that was handling this failure, or a cancellation from input `since` on."""
        failures = {id(error) for error in causes(failure)}
        found = []
        for each in self._finished.values():
            errors = each.started.handling
            handles_failure = any(id(link) in failures for error in errors for link in chain(error))
            was_cancelled = each.started.input >= since and any(isinstance(e, CancelledError) for e in errors)
            if handles_failure or was_cancelled:
                found.append(each.started.call)
        return found

    # The rules. `Format1Writes` overrides the first three.

    def _reusable_in(self, block: Block) -> dict[FinishedWrite, None]:
        return self._unmatched_earlier_writes(block)

    def _deliver(self, block: Block, finished: FinishedWrite, *, to_another_try: bool) -> None:
        if to_another_try and finished in self._undelivered:
            self._undelivered[finished] = finished.started.block
        else:
            self._undelivered.pop(finished, None)
        self._credit(block, finished)

    def _credit(self, block: Block, finished: FinishedWrite) -> None:
        for each in block.enclosing():
            each.writes[finished] = None

    def _unmatched_earlier_writes(self, block: Block) -> dict[FinishedWrite, None]:
        """Writes made by another try of enclosing work, which that work's present try has not come to."""
        return {
            finished: None
            for this_try in block.enclosing()
            if this_try.earlier or this_try.later
            for other in this_try.other_tries()
            for finished in other.writes
            if not (finished in this_try.writes or finished.is_undone)
        }

    def _in_flight_in_other_tries(self, block: Block) -> list[StartedWrite]:
        own = [each for each in block.enclosing() if each.earlier or each.later]
        others = {other for each in own for other in each.other_tries()}
        if not others:
            return []
        others.difference_update(block.enclosing())
        return [each for each in self._in_flight if not others.isdisjoint(each.block.enclosing())]

    def _unclaimed(self) -> list[LookAlike]:
        if not self._abandoned:
            return []
        being_claimed = {each.id for each in self._in_flight}
        return [
            LookAlike(record.id, record.tool, record.arguments, record.result and record.result.value)
            for record in self._abandoned.values()
            if record.id not in being_claimed
        ]


def _tell_sagas(block: Block, finished: FinishedWrite) -> None:
    for each in block.enclosing():
        if each.saga:
            each.saga.writes[finished] = None
            if each.saga.has_failed:
                each.saga.fail()
