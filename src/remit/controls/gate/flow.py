"""The order of the gate's stages."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from typing import assert_never

from remit.controls.context import Write
from remit.controls.definition import Proposal, Returned, value_of
from remit.controls.deploys.arguments import differs_from_shown
from remit.controls.gate import execute
from remit.controls.gate.approve import NeedsApproval, approve, was_asked_before_a_retry
from remit.controls.gate.attempt import Attempt
from remit.controls.gate.check import check
from remit.controls.gate.inspection import Inspection
from remit.controls.gate.overdue import OVERDUE
from remit.controls.gate.resolve import DidNotHappen
from remit.controls.gate.sourcing import edited_values, take_vouched_values
from remit.controls.gate.turn import Place, Turn
from remit.controls.grants import Grant
from remit.controls.provenance.values import Value, as_text
from remit.controls.quotes import TOOL_CALL
from remit.controls.reads import FinishedRead
from remit.controls.scope import Scope
from remit.controls.spending import Hold, reserve
from remit.controls.targets import is_same_target
from remit.controls.tries import FinishedWrite, StartedWrite
from remit.controls.verdicts import AlreadyDone, Ask, Consent, Go
from remit.controls.writers import admit_writer
from remit.controls.writes import LookAlike
from remit.engine.faults import describe
from remit.errors import Rejected, RemitError, StopReason, ToolError, UsageError
from remit.journal.calls import Intent, NotRun, Succeeded, one_tool_call
from remit.journal.chat_content import Vouched
from remit.journal.events import CarriedOut, Posted, Settled

ALREADY_DONE = "This was already done earlier, and was not done again."

Outcome = Returned | NeedsApproval | DidNotHappen | NotRun
"""How one pass through the checks and the tool can end."""


async def call_tool(
    scope: Scope, call: Proposal, *, by_model: bool = False, turn: Turn | None = None
) -> Returned:
    """Take a call through the gate.

    Args:
        scope: Where the call is made.
        call: The tool and its arguments.
        by_model: Whether a model asked for it, so that only the agent's loop sees the result.
        turn: The other calls that it asked for at the same time.

    Raises:
        ToolError: The call was refused, was rejected or did not happen.
        Stopped: A budget is spent.
    """
    call = scope.run.stored_calls.identify(call)
    call.repeatable = call.tool.writes and scope.run.as_recorded(
        f"repeatable/{call.key}", call.tool.repeatable
    )
    if scope.run.chat:
        scope.run.chat.note_tool(call.tool)
    if not call.tool.writes:
        return await _pass_through(scope, call, by_model, None)
    with _known_to_sagas(scope) if scope.sagas else nullcontext():
        if not turn:
            return await _pass_through(scope, call, by_model, None)
        with turn.place(call.tool.name, call) as place:
            await turn.wait(place, call)
            return await _pass_through(scope, call, by_model, place)


@contextmanager
def _known_to_sagas(scope: Scope) -> Iterator[None]:
    """A task that was started inside a saga may outlive it."""
    if any(saga.has_failed for saga in scope.sagas):
        raise asyncio.CancelledError
    task, left = asyncio.current_task(), asyncio.Event()
    assert task
    for saga in scope.sagas:
        saga.callers[task] = left
    try:
        yield
    finally:
        left.set()
        for saga in scope.sagas:
            del saga.callers[task]


async def _pass_through(scope: Scope, call: Proposal, by_model: bool, place: Place | None) -> Returned:
    if by_model and call.tool.writes and not call.repeatable:
        async with scope.run.locks[f"model {call.key}"]:  # so that a repeat is not put to a person too
            return await _Passage(scope, call, by_model, place).run()
    return await _Passage(scope, call, by_model, place).run()


def _admit(scope: Scope, call: Proposal) -> None:
    """Refuse a call that this scope may not make at all."""
    if call.tool.writes:
        if scope.read_only:
            scope.note(f"Refused {call}: {scope.name} is read-only.")
            raise ToolError(f"{call.tool.name} changes things, and {scope.name} is read-only here.")
        admit_writer(scope, holds_tool=False)
    if call.key in scope.rejected_in_earlier_tries:
        raise Rejected(StopReason.REJECTED, scope.rejected_in_earlier_tries[call.key])


@asynccontextmanager
async def _both(one: asyncio.Lock, other: asyncio.Lock) -> AsyncIterator[None]:
    async with one, other:
        yield


class _Passage:
    """One call, from its first check to its result. An approver's edit replaces the attempt on the way."""

    def __init__(self, scope: Scope, call: Proposal, by_model: bool, place: Place | None) -> None:
        _admit(scope, call)
        self._scope, self._tool, self._by_model = scope, call.tool, by_model
        self._first = self._shown_to_approver = self._current = Attempt(scope, call, by_model=by_model)
        self._approval: Consent | None = None
        self._answering: str | None = None
        """The id of the request whose approval is being acted on."""
        self._place = place
        self._edited: frozenset[Value] = frozenset()
        """They become sources for other calls only once this one has run."""
        self._asked = Ask(None)
        """What the approver was last asked."""
        self._has_started = False
        self._doubt: str | None = None
        """Why it must be approved, even if its tool would not ask."""
        grants = scope.run.grants
        self._answering = grants.unanswered.pop(call.key, None)
        if grant := grants.take(call, call.tool.audience or scope.audience):
            self._take_grant(grant)
        elif edited := grants.edit_passed_over(call):
            self._doubt = f"An approver changed an earlier call to {edited!s:.500}, and this one differs."

    def _take_grant(self, grant: Grant) -> None:
        first = self._first.call
        if consent := grant.consent:
            self._approval, self._answering = consent, consent.request
            self._asked = Ask(consent.snapshot, audience=consent.signed[0].audience)
        if grant.call.key != first.key:
            edited = Proposal.of_valid(first.tool, grant.call.values)
            edited.key, edited.repeatable = grant.call.key, first.repeatable
            self._current = Attempt(self._scope, edited, by_model=self._by_model)
            self._edited = edited_values(first, edited)

    async def run(self) -> Returned:
        try:
            returned = await self._go_through()
        except (Exception, asyncio.CancelledError) as error:
            has_failed = isinstance(error, Exception)
            if has_failed:
                self._report(error=str(error) if isinstance(error, RemitError) else describe(error))
            if self._answering and (has_failed or not self._has_started):
                self._scope.run.grants.unanswered[self._first.call.key] = self._answering
            raise
        if not self._tool.writes:
            self._report()
        return returned

    def _report(self, *, write: str | None = None, reused: bool = False, error: str | None = None) -> None:
        """Record what came of an approval, so that its approver can be told."""
        if self._answering:
            event = CarriedOut(
                request=self._answering, write=write, reused=reused, error=error and error[:2000]
            )
            self._scope.run.execution.emit(event)

    async def _go_through(self) -> Returned:
        writes = self._scope.run.writes
        failed_tries, retries = 0, writes.retries
        while True:
            async with self._exclusion():
                outcome = await (self._pass_write() if self._tool.writes else self._pass([], None))
            match outcome:
                case Returned():
                    await self._keep(outcome.result)
                    return outcome
                case NeedsApproval():
                    await self._get_approval(outcome)
                case DidNotHappen():
                    failed_tries += 1
                    if writes.retries != retries:  # a retry of the run starts the count again
                        failed_tries, retries = 0, writes.retries
                    if failed_tries >= execute.MAX_TRIES:
                        raise ToolError(
                            f"{self._tool.name} was tried {failed_tries} times and did not happen."
                        )
                case NotRun():
                    pass
                case _:
                    assert_never(outcome)

    async def _keep(self, result: Succeeded) -> None:
        if self._edited:
            self._scope.run.sources.add_values(self._edited)
            if self._scope.run.chat:
                edits = Vouched(sorted(map(as_text, self._edited)))
                self._scope.run.execution.emit(Posted(key=f"edit {self._current.key}", content=edits))
        if not self._tool.writes:
            self._scope.run.reads.append(FinishedRead(self._current.call, result))
        await take_vouched_values(self._scope, self._current.call, result)

    def _exclusion(self) -> AbstractAsyncContextManager[None]:
        """Guarded writes go one at a time from their last check to their result, and so do identical ones."""
        if not self._tool.writes:
            return nullcontext()
        locks, first, current = self._scope.run.locks, self._first.call.key, self._current.call.key
        if self._scope.run.as_recorded(f"guarded/{first}", self._tool.is_guarded):
            return locks[""]
        if first == current or self._scope.run.created.format == 1:
            return locks[first]
        return _both(locks[min(first, current)], locks[max(first, current)])

    async def _pass_write(self) -> Outcome:
        scope, attempt, writes = self._scope, self._current, self._scope.run.writes
        in_agent = bool(scope.agents)
        while undoing := writes.being_undone(attempt.call):
            await undoing.wait()
        if attempt is self._first:
            earlier = writes.reuse(scope.block, attempt.call, in_agent=in_agent, fits=self._has_the_target_of)
            if earlier:
                return self._reused(earlier.returned)
        execution = scope.run.execution
        if scope.run.created.format > 1:
            attempt.align_key()
        look_alikes = writes.look_alikes(scope.block, attempt.call, attempt.key, in_agent=in_agent)
        handling = execution.loop.handling()
        started = StartedWrite(
            attempt.key, attempt.call, self._first.call.key, scope.block, execution.input, handling
        )
        writes.start(started)
        try:
            return await self._pass(look_alikes, started)
        finally:
            writes.stop(started)

    def _has_the_target_of(self, earlier: FinishedWrite) -> bool:
        """The answer is recorded, since instances that tools change are not changed on replay."""
        run, other = self._scope.run, earlier.started.call.tool
        if run.created.format == 1:
            return True
        is_same = is_same_target(self._tool._original_fn, other._original_fn)
        return not run.as_recorded(f"other target/{self._first.call.key}", not is_same)

    async def _pass(self, look_alikes: list[LookAlike], write: StartedWrite | None) -> Outcome:
        """Reserve a tool call, run the checks, and run the tool if they allow it."""
        if write and self._scope.run.created.format > 1 and self._current.reusable_call():
            # It was made and paid for before a retry, so a spent budget must not hide its result.
            hold = Hold(self._scope.accounts, one_tool_call(), {})
        else:
            hold = await reserve(self._scope, TOOL_CALL)
        lock_holder, retries = write.id if write else None, self._scope.run.writes.retries
        try:
            match verdict := await self._check(look_alikes):
                case Go() if self._scope.run.writes.retries != retries and not self._current.reusable_call():
                    return NotRun()  # the failed try let go of this reservation, and may have spent it
                case Go():
                    outcome = await (self._write(hold, write, verdict) if write else self._read(hold))
                    return Returned(outcome, self._remark()) if isinstance(outcome, Succeeded) else outcome
                case AlreadyDone():
                    self._scope.run.writes.note_reuse(self._scope.block, verdict.write_id)
                    return self._reused(Returned(verdict.result, self._remark()), write_id=verdict.write_id)
                case NeedsApproval():
                    return verdict
                case _:
                    assert_never(verdict)
        finally:
            hold.settle()
            self._current.release_slot()
            if lock_holder:
                self._scope.run.execution.emit(Settled(key=lock_holder))

    async def _check(self, look_alikes: list[LookAlike]) -> Go | AlreadyDone | NeedsApproval:
        approval = self._approval
        unseen = [each for each in look_alikes if not (approval and each.id in approval.earlier_writes)]
        must_ask = bool(unseen or (self._doubt and not approval))
        try:
            verdict = await check(Inspection(self._current, approval, must_ask, self._edited))
        except ToolError as refusal:
            if self._current is self._shown_to_approver:
                raise
            return NeedsApproval(self._asked, look_alikes, f"The edit was refused: {refusal}")
        if isinstance(verdict, Go | AlreadyDone):
            return verdict
        if self._needs_no_approval_now():
            return Go()
        self._shown_to_approver = self._current
        return NeedsApproval(verdict, look_alikes, self._why_again(verdict))

    def _why_again(self, verdict: Ask) -> str | None:
        if verdict.cause == "void":
            return "The record is not the one that was approved, so that approval is void."
        if not self._approval:
            return self._doubt or self._scope.run.doubt
        if differs_from_shown(self._current.call, self._approval.arguments):
            return "The tool has changed since this was approved, so the call is not as it was shown."
        if self._current is not self._first and not verdict.signed and verdict.cause:
            return "An approver edited the call, and it must be approved as it now is."
        if verdict.cause == "new_reason":
            return "Since this was approved, there is a new reason to ask."
        if verdict.cause == "next_approver":
            return None
        return "Since this was approved, a write like it has come to light."

    def _needs_no_approval_now(self) -> bool:
        """A verdict from before a retry may ask about a write that has since happened."""
        return (
            self._scope.run.created.format > 1
            and self._current.happened_before_a_retry()
            and not was_asked_before_a_retry(self._scope, self._current.call)
        )

    def _reused(self, earlier: Returned, **details: str) -> Returned:
        message = f"{self._current.call} has already happened, so its result was used again."
        self._scope.note(message, **details)
        self._report(reused=True)
        remark = f"{ALREADY_DONE} {earlier.remark or ''}"
        return Returned(earlier.result, remark.strip())

    async def _get_approval(self, need: NeedsApproval) -> None:
        shown, self._asked = self._shown_to_approver, need.ask
        if self._place:
            self._place.ask()
        follows, self._answering = self._answering, None
        approved, self._approval = await approve(self._scope, shown.call, need, follows)
        self._answering = self._approval.request
        is_edited = approved.key != shown.call.key
        self._current = Attempt(self._scope, approved, by_model=self._by_model) if is_edited else shown
        if approved.key != self._first.call.key or self._edited:
            self._edited = edited_values(self._first.call, approved)
        if self._place:
            self._place.was_changed = approved.key != self._first.call.key

    async def _read(self, hold: Hold) -> Succeeded | NotRun:
        return await execute.read(self._current, hold)

    async def _write(
        self, hold: Hold, started: StartedWrite, verdict: Go
    ) -> Succeeded | DidNotHappen | NotRun:
        """See the write through to a known outcome, even if its caller is cancelled."""
        attempt, effect = self._current, self._tool.effect
        assert effect != "read"
        if (
            attempt.run.created.format > 1 and attempt.reusable_call()
        ):  # the run was retried during its checks
            attempt.align_key()
            started.id = attempt.key
        intent = Intent(
            effect,
            attempt.key,
            locked="lock" in self._tool.hooks or verdict.once is not None,
            once=verdict.once,
            approved_by=tuple(each.by for each in self._approval.signed) if self._approval else (),
            caps=verdict.caps,
        )
        self._has_started = True
        self._report(write=attempt.key)
        task, cancelled = await attempt.run.execution.protect(execute.write(attempt, hold, intent))
        if not task.cancelled() and not task.exception() and isinstance(result := task.result(), Succeeded):
            OVERDUE.forget(attempt)
            self._record(started, result, delivered=cancelled is None)
        if cancelled:
            raise cancelled
        return task.result()

    def _record(self, started: StartedWrite, result: Succeeded, *, delivered: bool) -> None:
        try:
            value = value_of(self._tool, result)
        except UsageError:
            value, delivered = None, delivered and self._by_model and result.problem is None
        write = Write(self._tool.name, started.call.values, value)
        finished = FinishedWrite(started, write, Returned(result, self._remark()))
        self._scope.run.writes.finish(finished, delivered=delivered)

    def _remark(self) -> str | None:
        if self._current is self._first:
            return None
        return f"The approver changed this call to {self._current.call}."
