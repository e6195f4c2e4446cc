"""Read tools. Those for agents answer in a sentence, which a small model reads better than a record."""

from dataclasses import dataclass

from remit import Context, tool
from remit.knowledge import Passage
from remit.technova import outcomes
from remit.technova.eligibility import ineligible, weak_evidence
from remit.technova.reading import mentions, order_numbers
from remit.technova.records import Order, Payout, Policy, Shipment
from remit.technova.shop import Shop
from remit.technova.specialists import own_order, wrong_item

PASSAGES = 2
"""How many passages an agent is given to answer from."""


@dataclass(frozen=True)
class Records:
    """All that the shop has on file about an order. No model has a say in it."""

    order: Order
    shipment: Shipment | None
    policy: Policy | None
    stock: int
    payout: Payout | None

    def objections(self) -> list[str]:
        """Why nothing may be paid."""
        if self.policy is None:
            return [f"No refund policy covers a {self.order.item}."]
        return ineligible(self.order, self.shipment, self.policy)

    def doubts(self) -> list[str]:
        """Why a person must look before anything is paid."""
        mismatch = self.shipment and wrong_item({"order": self.order, "shipment": self.shipment})
        return [doubt for doubt in (weak_evidence(self.shipment), mismatch) if doubt]


def records_of(ctx: Context, order_id: str) -> Records:
    shop: Shop = ctx.deps
    order = own_order(ctx, order_id)
    return Records(
        order=order,
        shipment=shop.shipment(order.id),
        policy=shop.policy(order.item),
        stock=shop.stock(order.item) or 0,
        payout=shop.payout_for(order.id),
    )


@tool(effect="read")
def check_records(ctx: Context, order_id: str) -> Records:
    """The order, its shipment, the policy in force, the stock and any payout."""
    return records_of(ctx, order_id)


@dataclass(frozen=True)
class Named:
    """The orders that a customer named: the item in each of their own, and the numbers that are not."""

    items: dict[str, str]
    not_theirs: list[str]


@tool(effect="read", vouches=lambda result: list(result.items))
def orders_named(ctx: Context) -> Named:
    """The orders in the customer's newest message that names any, by number or else by item."""
    shop: Shop = ctx.deps
    own = shop.items(ctx.data["customer"])
    for text in reversed(ctx.said):
        is_one_word = len(text.split()) == 1  # such as "1046", in answer to a question
        numbers = order_numbers(f"order {text}" if is_one_word else text, own)
        numbers = numbers or [id for id in own if mentions(text, own[id])]
        if numbers:
            return Named({id: own[id] for id in numbers if id in own}, [n for n in numbers if n not in own])
    return Named({}, [])


@tool(effect="read")
def read_order(ctx: Context, order_id: str) -> str:
    """Read an order."""
    order = own_order(ctx, order_id)
    state = f"It is settled: it has had a {order.settled_by}." if order.settled_by else "It is open."
    return f"A {order.item}, for ${order.paid:,.2f}. {state}"


@tool(effect="read")
def read_shipment(ctx: Context, order_id: str) -> str:
    """Read the carrier's record."""
    shop: Shop = ctx.deps
    shipment = shop.shipment(own_order(ctx, order_id).id)
    if shipment is None:
        return "The carrier has no record."
    if shipment.status != "delivered":
        return outcomes.whereabouts(shipment)
    return weak_evidence(shipment) or "The carrier confirms that it arrived damaged."


@tool(effect="read")
def read_policy(ctx: Context, order_id: str) -> str:
    """Read the refund policy in force."""
    records = records_of(ctx, order_id)
    if records.policy is None:
        return f"No refund policy covers a {records.order.item}."
    delivery = outcomes.whereabouts(records.shipment) if records.shipment else ""
    return f"{records.policy.text}\n\nThe claim is for a {records.order.item}. {delivery}"


@tool(effect="read")
def read_stock(ctx: Context, order_id: str) -> str:
    """Read the stock of an order's item."""
    shop: Shop = ctx.deps
    units = shop.stock(own_order(ctx, order_id).item)
    return f"{units} in stock." if units else "Out of stock."


@tool(effect="read")
def search_policies(ctx: Context, question: str) -> list[Passage]:
    """The passages of the policies in force that are nearest to a question."""
    shop: Shop = ctx.deps
    return shop.policies.find(question)[:PASSAGES]


@tool(effect="read")
def search_manual(ctx: Context, problem: str) -> list[Passage]:
    """The passages of the manual that are nearest to a problem."""
    shop: Shop = ctx.deps
    return shop.manual.find(problem)[:PASSAGES] if shop.manual else []
