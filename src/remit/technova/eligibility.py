"""The parts of the refund policy that code can apply to the records. Both desks share them."""

from remit.technova import outcomes
from remit.technova.records import Order, Policy, Shipment


def ineligible(order: Order, shipment: Shipment | None, policy: Policy) -> list[str]:
    """Why the policy rules a claim out, if it does."""
    if order.settled_by:
        return [outcomes.settled(order)]
    if shipment and shipment.status in ("preparing", "in_transit"):
        return [outcomes.whereabouts(shipment)]
    if shipment and (shipment.days_since_delivery or 0) > policy.window_days:
        return [outcomes.whereabouts(shipment), f"Claims close {policy.window_days} days after delivery."]
    return []


def weak_evidence(shipment: Shipment | None) -> str | None:
    """Why the carrier's record does not prove a claim, if it does not."""
    if shipment and (shipment.status == "lost" or shipment.damage == "confirmed"):
        return None
    if shipment and shipment.damage == "unclear":
        return "The evidence of damage is unclear."
    return "No evidence of damage is on file."
