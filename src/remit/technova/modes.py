"""How much care a claim gets. The approval that a costly one also needs is Billing's rule, not this one."""

from remit import Mode
from remit.technova.records import Order, Policy, Shipment
from remit.technova.specialists import count_payouts

MANY_PAYOUTS = 3


def mode_for(order: Order, policy: Policy) -> Mode:
    if order.paid > policy.approval_over:
        return Mode("careful", f"Over ${policy.approval_over:,}.", reviews=[signature, past_claims])
    return Mode("quick", f"At most ${policy.approval_over:,}.")


def signature(shipment: Shipment | None) -> str | None:
    unsigned = shipment and shipment.status == "delivered" and not shipment.signed_for
    return "Nobody signed for the parcel." if unsigned else None


async def past_claims(_: object) -> str | None:
    earlier = await count_payouts()
    return f"The customer has had {earlier} payouts." if earlier >= MANY_PAYOUTS else None
