"""The checks that a call must pass. A new rule is a new entry in `CHECKS`."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import differs_from_shown
from remit.controls.gate import locking
from remit.controls.gate.attempt import Attempt, consults
from remit.controls.gate.capping import check_caps
from remit.controls.gate.chatting import ask_about_doubts_in_the_chat, look_for_it_in_the_chat
from remit.controls.gate.inspection import Inspection
from remit.controls.gate.sourcing import check_sources
from remit.controls.scope import Scope
from remit.controls.verdicts import (
    AlreadyDone,
    Ask,
    Go,
    Preview,
    Snapshot,
    Verdict,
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

MAX_SUMMARY = 1000


async def check(inspection: Inspection) -> Verdict:
    """Run the checks in a recorded call. A verdict of `Go` is committed together with the write's intent.

    Raises:
        ToolError: A check refused the call.
    """
    attempt = inspection.attempt
    tool = attempt.tool
    if not (tool.writes or attempt.consults("check", today=tool.is_checked)):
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


async def preview(scope: Scope, call: Proposal) -> Preview:
    """Look at a call without checking it. This takes no lock, and holds nothing."""
    if not consults(scope, call, "preview", today=call.tool.may_ask):
        return Preview()
    attempt = Attempt(scope, call, counts=False)
    result = await attempt.consult("preview", partial(_preview, Inspection(attempt, None, is_a_preview=True)))
    assert isinstance(result.outcome, Succeeded)
    return Preview.from_json(result.outcome.value)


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


async def try_edit(
    scope: Scope, call: Proposal, changes: dict[str, Any] | None, *, is_for_later: bool = False
) -> None:
    """Raise `ToolError` if the tool's types, its guard or a cap would refuse this edit. Nothing is held.

    With `is_for_later` the code has yet to make the call, so a refusal counts only if the edit causes it.
    """
    if not changes or call.tool.is_gone:
        return
    edited = call.edited(changes, keep_parts=scope.run.created.format > 1)
    edited.key = call.key
    if is_for_later:
        try:
            await _try_guard_and_caps(scope, call)
        except ToolError:  # the code may yet do what the guard waits for
            return
    await _try_guard_and_caps(scope, edited)


async def _try_guard_and_caps(scope: Scope, call: Proposal) -> None:
    inspection = Inspection(Attempt(scope, call, counts=False), None, is_a_preview=True)
    await _ask_guard(inspection)
    await check_caps(inspection)


async def _run_checks(inspection: Inspection) -> Answer:
    for each in _FOR_AN_UNDO if inspection.is_an_undo else CHECKS:
        if verdict := await each(inspection):
            break
    else:
        verdict = Go(inspection.once, inspection.caps)
    return Answer(Succeeded(encode_verdict(verdict)), internal=True)


async def _preview(inspection: Inspection) -> Answer:
    tool, is_refused = inspection.attempt.tool, False
    for each in _REASONS_TO_ASK:
        try:
            await each(inspection)
        except ToolError:  # a hook may only be waiting for another write of this turn
            is_refused |= each is check_caps
    has_a_rule = "needs_approval" in tool.hooks or any(each.when for each in tool.approvals)
    found = Preview(is_refused or bool(inspection.next_approval()), tuple(inspection.claims), has_a_rule)
    return Answer(Succeeded(found.to_json()), internal=True)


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
    await locking.refuse_if_it_may_be_undone(attempt, used.entry.id)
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


async def _compare_snapshot(inspection: Inspection) -> None:
    approved = inspection.consent.snapshot if inspection.consent else None
    current = await _take_snapshot(inspection.attempt) if approved else None
    if approved and current and current.digest != approved.digest:
        inspection.start_again("void")


async def _compare_arguments(inspection: Inspection) -> None:
    """A deploy may have added a parameter or changed a default."""
    if inspection.consent and differs_from_shown(inspection.attempt.call, inspection.consent.arguments):
        inspection.start_again()


async def _ask_about_repeat(inspection: Inspection) -> None:
    if inspection.must_ask:
        inspection.start_again()


async def _ask_when_in_doubt(inspection: Inspection) -> None:
    attempt = inspection.attempt
    if attempt.tool.writes and attempt.run.doubt and not inspection.consent:
        inspection.asks = True


async def _apply_needs_approval(inspection: Inspection) -> None:
    attempt, tool = inspection.attempt, inspection.attempt.tool
    is_settled = inspection.asks or (inspection.consent and not tool.approvals)
    if tool.needs_approval and not is_settled:
        inspection.asks = "needs_approval" not in tool.hooks or _is_yes(
            await attempt.ask_hook("needs_approval")
        )


async def _apply_approvals(inspection: Inspection) -> None:
    for each in inspection.attempt.tool.approvals:
        if each.when is None or _is_yes(await inspection.attempt.ask_hook(each.when)):
            inspection.audiences += [each.audience] * each.count


def _is_yes(said: object) -> bool:
    """A predicate that forgot to return must not waive approval."""
    return said is None or bool(said)


async def _ask_if_need_be(inspection: Inspection) -> Ask | None:
    if not (ask := inspection.next_approval()):
        return None
    attempt = inspection.attempt
    return replace(ask, snapshot=await _take_snapshot(attempt), summary=await _summary_of(attempt))


async def _summary_of(attempt: Attempt) -> str | None:
    """A fault in its wording is no reason to refuse a call. The approver then reads the call itself."""
    try:
        summary = await attempt.ask_hook("summary") if "summary" in attempt.tool.hooks else None
    except ToolError as error:
        attempt.run.execution.warn(
            f"The `summary` of {attempt.tool.name} failed: {error.cause or error!s:.500}"
        )
        return None
    return " ".join(str(summary).split())[:MAX_SUMMARY] if summary else None


Check = Callable[[Inspection], Awaitable[Verdict | None]]

_REASONS_TO_ASK: tuple[Check, ...] = (_apply_needs_approval, _apply_approvals, check_sources, check_caps)
"""Caps come last, as they hold a write's amounts only if it needs nothing more."""

CHECKS: tuple[Check, ...] = (
    _pass_a_finished_write,
    look_for_it_in_the_chat,
    _claim_once,
    _take_lock,
    _take_slot,
    _ask_guard,
    _compare_snapshot,
    _compare_arguments,
    _ask_about_repeat,
    _ask_when_in_doubt,
    ask_about_doubts_in_the_chat,
    *_REASONS_TO_ASK,
    _ask_if_need_be,
)
"""In order. Each returns None to pass the call on, returns the verdict, or raises `ToolError` to refuse."""

_FOR_AN_UNDO: tuple[Check, ...] = (_claim_once, _take_lock, _take_slot, _ask_guard)


async def _take_snapshot(attempt: Attempt) -> Snapshot | None:
    if "snapshot" not in attempt.tool.hooks:
        return None
    record = await attempt.ask_hook("snapshot")
    try:
        return Snapshot(ANY.dump(record, f"The snapshot of {attempt.tool.name}"), digest(record))
    except UsageError as error:
        raise ToolError(str(error)) from None
