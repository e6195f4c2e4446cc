"""The checks that a call must pass. A new rule is a new entry in `CHECKS`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import differs_from_shown
from remit.controls.gate import locking
from remit.controls.gate.attempt import Attempt, consults
from remit.controls.scope import Scope
from remit.controls.verdicts import (
    AlreadyDone,
    Approval,
    Ask,
    Go,
    Snapshot,
    Verdict,
    Void,
    decode_snapshot,
    decode_verdict,
    encode_snapshot,
    encode_verdict,
)
from remit.engine.codec import ANY
from remit.engine.pending import Answer
from remit.engine.values import digest
from remit.errors import ToolError, UsageError
from remit.journal.calls import Succeeded


@dataclass
class Inspection:
    """What the checks are given."""

    attempt: Attempt
    approval: Approval | None
    may_repeat_a_write: bool
    """Whether there is a look-alike write that the approver, if any, was not shown."""
    once: str | None = None
    """Set once the call's `once` key is claimed."""


async def check(inspection: Inspection) -> Verdict:
    """Run the checks in a recorded call. A verdict of `Go` is committed together with the write's intent.

    Raises:
        ToolError: A check refused the call.
    """
    attempt = inspection.attempt
    tool = attempt.tool
    if not (tool.writes or attempt.consults("check", today=bool(tool.hooks or tool.needs_approval))):
        return Go()
    while True:
        result = await attempt.consult("check", partial(_run_checks, inspection))
        assert isinstance(result.outcome, Succeeded)
        verdict = decode_verdict(result.outcome.value)
        # A verdict from before a retry cannot let a new write go, as its locks are long since free.
        is_stale = (
            result.reused and attempt.tool.writes and isinstance(verdict, Go) and not attempt.reusable_call()
        )
        if not is_stale or attempt.run.created.format == 1:
            return verdict


async def snapshot_of(scope: Scope, call: Proposal) -> Snapshot | None:
    """The record that a call rests on, for an escalation that offers the call."""
    if not consults(scope, call, "snapshot", today="snapshot" in call.tool.hooks):
        return None
    attempt = Attempt(scope, call)

    async def perform() -> Answer:
        return Answer(Succeeded(encode_snapshot(await _take_snapshot(attempt))), internal=True)

    result = await attempt.consult("snapshot", perform)
    assert isinstance(result.outcome, Succeeded)
    return decode_snapshot(result.outcome.value)


# The rest runs on the user's loop, and never on replay.


async def _run_checks(inspection: Inspection) -> Answer:
    for each in CHECKS:
        if verdict := await each(inspection):
            break
    else:
        verdict = Go(inspection.once)
    return Answer(Succeeded(encode_verdict(verdict)), internal=True)


async def _pass_a_finished_write(inspection: Inspection) -> Go | None:
    """After a retry, a write that happened only gets its result. To refuse it would be a false report."""
    return Go() if inspection.attempt.happened_before_a_retry() else None


async def _claim_once(inspection: Inspection) -> AlreadyDone | None:
    attempt = inspection.attempt
    if "once" not in attempt.tool.hooks:
        return None
    keys = await locking.once_keys(attempt)
    inspection.once = keys[0]
    used = await locking.claim_once(attempt, keys)
    if used is None:
        return None
    if refusal := locking.refusal_for(attempt, used):
        raise refusal
    # The guard says whether another subject may see the result.
    if used.entry.subject != attempt.run.created.subject:
        await _ask_guard(inspection)
    return AlreadyDone(used.entry.id, used.result)


async def _take_lock(inspection: Inspection) -> None:
    if "lock" in inspection.attempt.tool.hooks:
        await locking.take_lock(inspection.attempt)


async def _take_slot(inspection: Inspection) -> None:
    """A write waits here, so that a crash meanwhile leaves no doubt, and its guard sees fresh facts."""
    if inspection.attempt.tool.writes:
        await inspection.attempt.take_slot()


async def _ask_guard(inspection: Inspection) -> None:
    attempt = inspection.attempt
    if "guard" not in attempt.tool.hooks:
        return
    said = await attempt.ask_hook("guard")
    if said is None or said is True:
        return
    refusal = f"The guard of {attempt.tool.name} refused this call."
    if isinstance(said, str):
        refusal += f" {said:.2000}"
    elif said is not False:
        refusal += f" It returned {said!r:.200}, and only True or None allows a call."
    raise ToolError(refusal)


async def _compare_snapshot(inspection: Inspection) -> Void | None:
    approved = inspection.approval.snapshot if inspection.approval else None
    if (
        approved
        and (current := await _take_snapshot(inspection.attempt))
        and current.digest != approved.digest
    ):
        return Void(current)
    return None


async def _compare_arguments(inspection: Inspection) -> Ask | None:
    """A deploy may have added a parameter or changed a default."""
    approval, attempt = inspection.approval, inspection.attempt
    if approval and differs_from_shown(attempt.call, approval.arguments):
        return Ask(await _take_snapshot(attempt))
    return None


async def _ask_about_repeat(inspection: Inspection) -> Ask | None:
    if inspection.may_repeat_a_write:
        return Ask(await _take_snapshot(inspection.attempt))
    return None


async def _ask_when_in_doubt(inspection: Inspection) -> Ask | None:
    attempt = inspection.attempt
    if attempt.tool.writes and attempt.run.doubt and not inspection.approval:
        return Ask(await _take_snapshot(attempt))
    return None


async def _ask_for_approval(inspection: Inspection) -> Ask | None:
    attempt = inspection.attempt
    if inspection.approval or not attempt.tool.needs_approval:
        return None
    if "needs_approval" in attempt.tool.hooks:
        said = await attempt.ask_hook("needs_approval")
        if said is not None and not said:  # a predicate that forgot to return must not waive approval
            return None
    return Ask(await _take_snapshot(attempt))


CHECKS: tuple[Callable[[Inspection], Awaitable[Verdict | None]], ...] = (
    _pass_a_finished_write,
    _claim_once,
    _take_lock,
    _take_slot,
    _ask_guard,
    _compare_snapshot,
    _compare_arguments,
    _ask_about_repeat,
    _ask_when_in_doubt,
    _ask_for_approval,
)
"""In order. Each returns None to pass the call on, returns the verdict, or raises `ToolError` to refuse."""


async def _take_snapshot(attempt: Attempt) -> Snapshot | None:
    if "snapshot" not in attempt.tool.hooks:
        return None
    record = await attempt.ask_hook("snapshot")
    try:
        return Snapshot(ANY.dump(record, f"The snapshot of {attempt.tool.name}"), digest(record))
    except UsageError as error:
        raise ToolError(str(error)) from None
