"""Putting a call to a person."""

from dataclasses import dataclass
from typing import Any

from remit.controls.context import Write
from remit.controls.definition import Proposal
from remit.controls.requests import put
from remit.controls.scope import Scope
from remit.controls.verdicts import Approval, Snapshot
from remit.errors import Rejected, StopReason, ToolError
from remit.journal.requests import EARLIER_WRITES


@dataclass
class NeedsApproval:
    """What to show the approver beside the call."""

    snapshot: Snapshot | None
    earlier_writes: list[Write]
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


async def approve(scope: Scope, call: Proposal, need: NeedsApproval) -> tuple[Proposal, Approval]:
    """Wait for an approval. Returns the call that it is for, which the approver may have edited.

    Raises:
        Rejected: The person refused the call, or nobody decided in time.
    """
    tool, details = call.tool, _details(scope, need)
    while True:
        decision = await put(
            scope,
            "approval",
            f"Approve {call}?",
            ("approve", "reject"),
            details,
            (call.key, tool.shape),
            call=call,
            deadline=tool.approval_deadline,
            fallback=None if tool.approval_deadline is None else "reject",
            audience=tool.audience,
        )
        if decision.choice != "approve":
            why = f": {decision.note}" if decision.note else "."
            scope.rejected[call.key] = f"{tool.name} was rejected by {decision.by}{why}"
            raise Rejected(StopReason.REJECTED, scope.rejected[call.key])
        try:
            approved = call.edited(decision.arguments) if decision.arguments else call
        except ToolError as refusal:
            details["refused"] = f"The edit was refused: {refusal}"
        else:
            return approved, Approval(need.snapshot)


def _details(scope: Scope, need: NeedsApproval) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if need.earlier_writes:
        details[EARLIER_WRITES] = need.earlier_writes
    if need.refused:
        details["refused"] = need.refused
    if need.snapshot:
        details["snapshot"] = need.snapshot.shown
    if scope.facts:
        details["facts"] = scope.facts
    return details
