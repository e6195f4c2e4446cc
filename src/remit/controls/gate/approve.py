"""Putting a call to a person."""

from dataclasses import dataclass, replace
from typing import Any

from remit.controls.approvals import has_approved, second_approval
from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import is_same_call
from remit.controls.gate.check import try_edit
from remit.controls.requests import put
from remit.controls.scope import Scope
from remit.controls.validation import Invalid, validate_once
from remit.controls.verdicts import Ask, Consent, Signed
from remit.controls.writes import LookAlike
from remit.engine.values import digest
from remit.errors import Rejected, Stopped, StopReason, ToolError
from remit.journal.requests import APPROVED_BY, DEADLINE, EARLIER_WRITES, USER, Decision, Request


@dataclass
class NeedsApproval:
    """What to show the approver beside the call."""

    ask: Ask
    earlier_writes: list[LookAlike]
    refused: str | None = None
    """Why their last decision could not be acted on."""


def was_asked_before_a_retry(scope: Scope, call: Proposal) -> bool:
    """Whether `approve` would get the answer to a request that the failed try made."""
    return bool(scope.run.execution.next_reusable("approval", call.tool.name, digest(_identity(call))))


def _identity(call: Proposal) -> tuple[str, str]:
    return call.key, call.tool.shape


async def approve(
    scope: Scope, call: Proposal, need: NeedsApproval, follows: str | None
) -> tuple[Proposal, Consent]:
    """Wait for an approval. Returns the call that it is for, which the approver may have edited.

    `follows` is the id of the request that last approved it.

    Raises:
        Rejected: The person refused the call, or nobody decided in time.
    """
    tool, ask = call.tool, need.ask
    audience = ask.audience or tool.audience or scope.audience
    in_a_chat = bool(scope.run.created.chat_with_a_user)
    if in_a_chat and audience == USER:  # totals, records and facts are for staff
        sources = tuple(each for each in ask.reasons if each.is_about_a_source)
        message = _message(call, replace(ask, reasons=sources))
        details: dict[str, Any] = {"reasons": [each.text for each in sources]} if sources else {}
    else:
        message, details = _message(call, ask), _details(scope, need)
        if call.key in scope.rejected:  # the next approver may be someone else
            details["rejected_before"] = scope.rejected[call.key]
    while True:
        decision, shown, follows = await put(
            scope,
            "approval",
            message,
            ("approve", "reject"),
            details,
            _identity(call),
            call=call,
            deadline=tool.approval_deadline,
            fallback=None if tool.approval_deadline is None else "reject",
            audience=audience,
            is_same=lambda stored: _is_about(call, stored, scope),
            schemas={"approve": call.tool.spec.parameters},
            follows=follows,
            validate=lambda decision: try_edit(scope, call, decision.arguments),
        )
        scope.run.writes.mark_as_seen(scope.block, need.earlier_writes, approved=decision.choice == "approve")
        if decision.choice != "approve":
            scope.rejected[call.key] = _rejection(
                call, decision, hides_the_note=in_a_chat and shown.audience != USER
            )
            raise Rejected(StopReason.REJECTED, scope.rejected[call.key])
        if has_approved(decision.by, (each.by for each in ask.signed)):
            details["refused"] = second_approval(decision.by)
            continue
        try:
            approved = edited_call(scope, call, decision.arguments) if decision.arguments else call
        except ToolError as refusal:
            details["refused"] = f"The edit was refused: {refusal}"
        else:
            approved.repeatable = call.repeatable
            edits = {name: approved.json.get(name) for name in decision.arguments or ()}
            earlier = frozenset(each.id for each in need.earlier_writes)
            signed = (*(ask.signed if approved.key == call.key else ()), Signed(decision.by, shown.audience))
            arguments, reasons = (shown.arguments or {}) | edits, frozenset(each.id for each in ask.reasons)
            return approved, Consent(signed, ask.snapshot, arguments, earlier, reasons, follows)


def _rejection(call: Proposal, decision: Decision, *, hides_the_note: bool) -> str:
    """In a chat, whatever a model is told can reach the user."""
    if hides_the_note and decision.by != DEADLINE:
        return f"{call.tool.name} was rejected by staff."
    why = f": {decision.note}" if decision.note else "."
    return f"{call.tool.name} was rejected by {decision.by}{why}"


def _message(call: Proposal, ask: Ask) -> str:
    opening = ask.summary or f"Approve {call}?"
    if ask.reasons and opening[-1] not in ".?!":
        opening += "."
    return " ".join([opening, *(each.text for each in ask.reasons)])


def _is_about(call: Proposal, stored: Request, scope: Scope) -> bool:
    """The call has been matched to the journal's, whose arguments its request has too."""
    known = scope.run.stored_calls.get(call.key)
    if not (known and stored.tool in (call.tool.name, *call.tool.formerly) and stored.arguments is not None):
        return False
    return stored.arguments == known.arguments or (
        not call.tool.is_gone and is_same_call(call, stored.arguments)
    )


def edited_call(scope: Scope, call: Proposal, changes: dict[str, Any]) -> Proposal:
    """Raises `ToolError` if the changes are not valid."""

    def validate() -> dict[str, Any]:
        try:
            return call.edited(changes, keep_parts=scope.run.created.format > 1).values
        except ToolError as refusal:
            raise ValueError(str(refusal)) from None

    if call.tool.is_gone:
        edited = call.edited(changes)
    else:
        try:
            values = validate_once(scope.run.execution, f"edit/{call.key}", call.tool.arguments, validate, ())
        except Invalid as error:
            raise ToolError(str(error)) from None
        edited = Proposal.of_valid(call.tool, values)
    return scope.run.stored_calls.identify(edited)


async def account_for_abandoned_writes(scope: Scope) -> None:
    """Before a retried run finishes, put to a person any write that only its failed try made.

    Such a write may have undone earlier work, which this try then took to be still standing.

    Raises:
        Stopped: They chose not to let the run finish.
    """
    writes = scope.run.writes
    if not (writes.retries and (abandoned := writes.unaccounted_for())):
        return
    tools = ", ".join(dict.fromkeys(each.tool for each in abandoned))
    message = (
        f"Before it was retried, this run made a write that it has not come back to: {tools}. "
        "That write stands. Should the run finish all the same?"
    )
    details = {EARLIER_WRITES: [each.shown() for each in abandoned]}
    decision, *_ = await put(
        scope, "escalation", message, ("finish", "stop"), details, [each.id for each in abandoned]
    )
    if decision.choice == "stop":
        raise Stopped(
            StopReason.REJECTED, f"{decision.by} stopped the retried run, because of its write: {tools}."
        )


def _details(scope: Scope, need: NeedsApproval) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if need.ask.reasons:
        details["reasons"] = [each.text for each in need.ask.reasons]
    if need.ask.signed:
        details[APPROVED_BY] = [each.by for each in need.ask.signed]
    if need.ask.later:
        details["then_goes_to"] = ", ".join(need.ask.later)
    if need.earlier_writes:
        details[EARLIER_WRITES] = [each.shown() for each in need.earlier_writes]
    if need.refused:
        details["refused"] = need.refused
    if need.ask.snapshot:
        details["snapshot"] = need.ask.snapshot.shown
    if scope.facts:
        details["facts"] = scope.facts
    return details
