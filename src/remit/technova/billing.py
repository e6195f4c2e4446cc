"""Billing: the only code that moves money or goods. It protects the books, and does not judge a claim."""

from decimal import Decimal
from functools import partial

from remit import Context, ToolError, tool
from remit.technova.records import Order, Payout
from remit.technova.shop import Shop
from remit.technova.specialists import own_order


def unsettled_order(ctx: Context, order_id: str) -> Order:
    order = own_order(ctx, order_id)
    if order.settled_by:
        raise ToolError(f"Order {order_id} has already had a {order.settled_by}.")
    return order


def can_refund(ctx: Context, order_id: str, amount: Decimal) -> None:
    paid = unsettled_order(ctx, order_id).paid
    if not 0 < amount <= paid:
        raise ToolError(f"A refund must be above zero and at most the ${paid} paid, not ${amount}.")
    if amount != round(amount, 2):
        raise ToolError(f"A refund is a whole number of cents, and ${amount} is not.")


def can_replace(ctx: Context, order_id: str) -> None:
    item = unsettled_order(ctx, order_id).item
    if not ctx.deps.stock(item):
        raise ToolError(f"The {item} is out of stock.")


def over_the_limit(ctx: Context, order_id: str) -> bool:
    shop: Shop = ctx.deps
    order = own_order(ctx, order_id)
    policy = shop.policy(order.item)
    return policy is None or order.paid > policy.approval_over


def record_refund(ctx: Context, order_id: str, amount: Decimal) -> Payout:
    shop: Shop = ctx.deps
    payout = Payout(order_id=order_id, customer=ctx.data["customer"], kind="refund", amount=amount)
    return shop.pay(payout, ctx.idempotency_key)


def record_replacement(ctx: Context, order_id: str) -> Payout:
    shop: Shop = ctx.deps
    order = own_order(ctx, order_id)
    payout = Payout(order_id=order_id, customer=order.customer, kind="replacement", amount=order.paid)
    return shop.pay(payout, ctx.idempotency_key)


pays_out = partial(
    tool,
    effect="write",
    needs_approval=over_the_limit,
    # Refunds and replacements share the lock, so two runs cannot settle one order in different ways.
    lock=lambda order_id: f"order:{order_id}",
    # The approver sees this record. If it changes while they think, their approval is void.
    snapshot=own_order,
    # After a crash in mid-payment, the books say whether it went through.
    reconcile=lambda ctx: ctx.deps.payout(ctx.idempotency_key) or False,
    # The books are a local file, so nothing is left in transit once an attempt has ended.
    settles_within=0,
)


@pays_out(guard=can_refund)
def refund(ctx: Context, order_id: str, amount: Decimal) -> Payout:
    """Pay money back to the customer."""
    return record_refund(ctx, order_id, amount)


@pays_out(guard=can_replace)
def replace(ctx: Context, order_id: str) -> Payout:
    """Send the customer a new unit."""
    return record_replacement(ctx, order_id)
