"""Everything that the desk may tell a customer, in wording that the policy allows."""

from dataclasses import dataclass

from remit.technova.records import Order, Payout, Policy, Shipment, Ticket


@dataclass(frozen=True)
class Outcome:
    """What was decided, one sentence a fact. A reply gives all of these facts and no others."""

    facts: tuple[str, ...]
    topic: str = "message"
    apologise: bool = False


def under(policy: Policy, order: Order, *facts: str) -> Outcome:
    citation = f"This follows version {policy.version} of our refund policy."
    return Outcome((*facts, citation), order.item, apologise=True)


def paid(payout: Payout, order: Order, policy: Policy, *, proven: bool) -> Outcome:
    if payout.kind == "refund":
        return under(policy, order, f"We have refunded ${payout.amount:,.2f} for order {payout.order_id}.")
    later = (
        [] if proven else ["A refund can be reviewed once the return is started and the damage is validated."]
    )
    return under(policy, order, f"We have approved a replacement for order {payout.order_id}.", *later)


def denied(order: Order, policy: Policy, *why: str) -> Outcome:
    return under(policy, order, f"We cannot approve your claim for order {order.id}.", *why)


def settled(order: Order) -> str:
    return f"Order {order.id} has already had a {order.settled_by}."


def whereabouts(shipment: Shipment) -> str:
    days = shipment.days_since_delivery
    state = {
        "preparing": "is being prepared",
        "in_transit": "is on its way",
        "delivered": f"was delivered {days} day{'' if days == 1 else 's'} ago",
        "lost": "was lost by the carrier",
    }
    return f"Your order {shipment.order_id} {state[shipment.status]}."


def left_alone(order: Order) -> Outcome:
    return Outcome((f"We have made no change to order {order.id}.",), order.item)


def no_order(why: str) -> Outcome:
    return Outcome((why, "Please check the order number and write again."))


def handed_over(ticket: Ticket, *advice: str) -> Outcome:
    passed = f"We have passed this to our {ticket.team} team as ticket {ticket.id}."
    return Outcome((passed, *advice), "experience", apologise=True)
