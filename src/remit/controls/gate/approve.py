"""Putting a call to a person."""

from dataclasses import dataclass
from typing import Any

from remit.controls.definition import Proposal
from remit.controls.deploys.arguments import is_same_call
from remit.controls.requests import put
from remit.controls.scope import Scope
from remit.controls.validation import Invalid, validate_once
from remit.controls.verdicts import Approval, Snapshot
from remit.controls.writes import LookAlike
from remit.engine.values import digest
from remit.errors import Rejected, Stopped, StopReason, ToolError
from remit.journal.requests import EARLIER_WRITES, Request


@dataclass
class NeedsApproval:
    """What to show the approver beside the call."""

    snapshot: Snapshot | None
    earlier_writes: list[LookAlike]
    refused: str | None = None
    """Why their last decision could not be acted on."""


def take_grant(scope: Scope, call: Proposal) -> Approval | None:
    """Use up an approval that came with an escalation, if those who gave it may approve this call."""
    grants = scope.run.grants.get(call.key, [])
    for grant in reversed(grants):
        if (call.tool.audience or scope.audience) in (None, grant.audience):
            grants.remove(grant)
            return grant
    return None


def was_asked_before_a_retry(scope: Scope, call: Proposal) -> bool:
    """Whether `approve` would get the answer to a request that the failed try made."""
    return bool(scope.run.execution.next_reusable("approval", call.tool.name, digest(_identity(call))))


def _identity(call: Proposal) -> tuple[str, str]:
    return call.key, call.tool.shape


async def approve(scope: Scope, call: Proposal, need: NeedsApproval) -> tuple[Proposal, Approval]:
    """Wait for an approval. Returns the call that it is for, which the approver may have edited.

    Raises:
        Rejected: The person refused the call, or nobody decided in time.
    """
    tool, details = call.tool, _details(scope, need)
    while True:
        decision, shown = await put(
            scope,
            "approval",
            f"Approve {call}?",
            ("approve", "reject"),
            details,
            _identity(call),
            call=call,
            deadline=tool.approval_deadline,
            fallback=None if tool.approval_deadline is None else "reject",
            audience=tool.audience,
            is_same=lambda stored: _is_about(call, stored, scope),
        )
        scope.run.writes.mark_as_seen(scope.block, need.earlier_writes, approved=decision.choice == "approve")
        if decision.choice != "approve":
            why = f": {decision.note}" if decision.note else "."
            scope.rejected[call.key] = f"{tool.name} was rejected by {decision.by}{why}"
            raise Rejected(StopReason.REJECTED, scope.rejected[call.key])
        try:
            approved = _edited(scope, call, decision.arguments) if decision.arguments else call
        except ToolError as refusal:
            details["refused"] = f"The edit was refused: {refusal}"
        else:
            edits = {name: approved.json.get(name) for name in decision.arguments or ()}
            earlier = frozenset(each.id for each in need.earlier_writes)
            return approved, Approval(decision.by, need.snapshot, (shown.arguments or {}) | edits, earlier)


def _is_about(call: Proposal, stored: Request, scope: Scope) -> bool:
    """The call has been matched to the journal's, whose arguments its request has too."""
    known = scope.run.stored_calls.get(call.key)
    if not (known and stored.tool in (call.tool.name, *call.tool.formerly) and stored.arguments is not None):
        return False
    return stored.arguments == known.arguments or (
        not call.tool.is_gone and is_same_call(call, stored.arguments)
    )


def _edited(scope: Scope, call: Proposal, changes: dict[str, Any]) -> Proposal:
    def validate() -> dict[str, Any]:
        try:
            return call.edited(changes).values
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
    edited = scope.run.stored_calls.identify(edited)
    edited.repeatable = call.repeatable
    return edited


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
    decision, _ = await put(
        scope, "escalation", message, ("finish", "stop"), details, [each.id for each in abandoned]
    )
    if decision.choice == "stop":
        raise Stopped(
            StopReason.REJECTED, f"{decision.by} stopped the retried run, because of its write: {tools}."
        )


def _details(scope: Scope, need: NeedsApproval) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if need.earlier_writes:
        details[EARLIER_WRITES] = [each.shown() for each in need.earlier_writes]
    if need.refused:
        details["refused"] = need.refused
    if need.snapshot:
        details["snapshot"] = need.snapshot.shown
    if scope.facts:
        details["facts"] = scope.facts
    return details
