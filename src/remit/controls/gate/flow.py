"""The order of the gate's stages."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import assert_never

from remit.controls.context import Write
from remit.controls.definition import Proposal, Returned, value_of
from remit.controls.gate import execute
from remit.controls.gate.approve import NeedsApproval, approve, take_grant
from remit.controls.gate.attempt import Attempt
from remit.controls.gate.check import Inspection, check
from remit.controls.gate.resolve import DidNotHappen
from remit.controls.quotes import TOOL_CALL
from remit.controls.scope import Scope
from remit.controls.spending import Hold, reserve
from remit.controls.verdicts import Ask, Go, Void
from remit.controls.writers import admit_writer
from remit.controls.writes import FinishedWrite
from remit.errors import Rejected, StopReason, ToolError, UsageError
from remit.journal.calls import Intent, NotRun, Succeeded
from remit.journal.events import Settled

Outcome = Returned | NeedsApproval | DidNotHappen | NotRun
"""How one pass through the checks and the tool can end."""


async def call_tool(scope: Scope, call: Proposal, *, by_model: bool = False) -> Returned:
    """Take a call through the gate.

    Args:
        scope: Where the call is made.
        call: The tool and its arguments.
        by_model: Whether a model asked for it, so that only the agent's loop sees the result.

    Raises:
        ToolError: The call was refused, was rejected or did not happen.
        Stopped: A budget is spent.
    """
    if by_model and call.tool.writes and not call.tool.repeatable:
        async with scope.run.locks[f"model {call.key}"]:  # so that a repeat is not put to a person too
            return await _Passage(scope, call, by_model).run()
    return await _Passage(scope, call, by_model).run()


def _admit(scope: Scope, call: Proposal) -> None:
    """Refuse a call that this scope may not make at all."""
    if call.tool.writes:
        if scope.read_only:
            scope.note(f"Refused {call}: {scope.name} is read-only.")
            raise ToolError(f"{call.tool.name} changes things, and {scope.name} is read-only here.")
        admit_writer(scope, holds_tool=False)
    if call.key in scope.rejected_in_earlier_tries:
        raise Rejected(StopReason.REJECTED, scope.rejected_in_earlier_tries[call.key])


class _Passage:
    """One call, from its first check to its result. An approver's edit replaces the attempt on the way."""

    def __init__(self, scope: Scope, call: Proposal, by_model: bool) -> None:
        _admit(scope, call)
        self._scope, self._tool, self._by_model = scope, call.tool, by_model
        self._first = self._shown_to_approver = self._current = Attempt(scope, call)
        self._approval = take_grant(scope, call)

    async def run(self) -> Returned:
        failed_tries = 0
        while True:
            async with self._exclusion():
                outcome = self._earlier_result() or await self._pass()
            match outcome:
                case Returned():
                    return outcome
                case NeedsApproval():
                    await self._get_approval(outcome)
                case DidNotHappen():
                    failed_tries += 1
                    if failed_tries >= execute.MAX_TRIES:
                        raise ToolError(
                            f"{self._tool.name} was tried {failed_tries} times and did not happen."
                        )
                case NotRun():
                    pass
                case _:
                    assert_never(outcome)

    def _exclusion(self) -> AbstractAsyncContextManager[None]:
        """Guarded writes go one at a time from their last check to their result, and so do identical ones."""
        if not self._tool.writes:
            return nullcontext()
        is_guarded = self._tool.hooks.keys() - {"reconcile"}
        return self._scope.run.locks["" if is_guarded else self._first.call.key]

    def _earlier_result(self) -> Returned | None:
        """The result of an identical write that this call must not repeat."""
        scope, call = self._scope, self._first.call
        if not self._tool.writes or self._current is not self._first:
            return None
        earlier = scope.run.writes.reuse(scope.block, call, in_agent=bool(scope.agents))
        if not earlier:
            return None
        scope.note(f"{call} has already happened, so its result was used again.")
        remark = f"This was already done earlier, and was not done again. {earlier.returned.remark or ''}"
        return Returned(earlier.returned.result, remark.strip())

    async def _pass(self) -> Outcome:
        scope, attempt = self._scope, self._current
        look_alikes = scope.run.writes.look_alikes(scope.block, attempt.call) if self._tool.writes else []
        hold = await reserve(scope, TOOL_CALL)
        try:
            return await self._check_and_execute(hold, look_alikes)
        finally:
            hold.settle()
            if self._tool.writes:
                scope.run.execution.emit(Settled(key=attempt.key))

    async def _check_and_execute(self, hold: Hold, look_alikes: list[Write]) -> Outcome:
        try:
            verdict = await check(Inspection(self._current, self._approval, bool(look_alikes)))
        except ToolError as refusal:
            if self._current is self._shown_to_approver:
                raise
            snapshot = self._approval.snapshot if self._approval else None
            return NeedsApproval(snapshot, look_alikes, f"The edit was refused: {refusal}")
        match verdict:
            case Go():
                outcome = await (self._write(hold) if self._tool.writes else self._read(hold))
                return Returned(outcome, self._remark()) if isinstance(outcome, Succeeded) else outcome
            case Ask():
                return NeedsApproval(verdict.snapshot, look_alikes)
            case Void():
                self._shown_to_approver = self._current
                why = "The record is not the one that was approved, so that approval is void."
                return NeedsApproval(verdict.snapshot, look_alikes, why)
            case _:
                assert_never(verdict)

    async def _get_approval(self, need: NeedsApproval) -> None:
        shown = self._shown_to_approver
        approved, self._approval = await approve(self._scope, shown.call, need)
        self._current = shown if approved.key == shown.call.key else Attempt(self._scope, approved)

    async def _read(self, hold: Hold) -> Succeeded | NotRun:
        return await execute.read(self._current, hold, by_model=self._by_model)

    async def _write(self, hold: Hold) -> Succeeded | DidNotHappen | NotRun:
        """See the write through to a known outcome, even if its caller is cancelled."""
        attempt, effect = self._current, self._tool.effect
        assert effect != "read"
        intent = Intent(effect, attempt.key, locked="lock" in self._tool.hooks)
        task, cancelled = await attempt.run.execution.protect(execute.write(attempt, hold, intent))
        if not task.cancelled() and not task.exception() and isinstance(result := task.result(), Succeeded):
            self._record(result, delivered=cancelled is None)
        if cancelled:
            raise cancelled
        return task.result()

    def _record(self, result: Succeeded, *, delivered: bool) -> None:
        call = self._current.call
        try:
            value = value_of(self._tool, result)
        except UsageError:
            value, delivered = None, False
        write = Write(self._tool.name, call.values, value)
        finished = FinishedWrite(write, call.key, Returned(result, self._remark()), undelivered=not delivered)
        self._scope.run.writes.add(self._scope.block, finished, self._first.call)

    def _remark(self) -> str | None:
        if self._current is self._first:
            return None
        return f"The approver changed this call to {self._current.call}."
