"""Billing's two tools. Whatever any agent says, these limits decide what is paid."""

from datetime import timedelta
from decimal import Decimal
from functools import partial

from remit import Approval, Cap, Context, ToolError
from remit.technova import billing
from remit.technova.records import Payout
from remit.technova.specialists import own_order
from remit.technova.team.lookups import check_records, records_of

STAFF = "staff"
"""The audience of every request that is not for the customer."""


def is_eligible(ctx: Context, order_id: str) -> None:
    """Only the desk's own code calls `check_records`, so its last call names the order of this claim."""
    claimed = [read.arguments["order_id"] for read in ctx.reads if read.tool == check_records.name]
    if claimed[-1:] != [order_id]:
        raise ToolError(f"This claim is not about order {order_id}.")
    if objections := records_of(ctx, order_id).objections():
        raise ToolError(" ".join(objections))


def may_refund(ctx: Context, order_id: str, amount: Decimal) -> None:
    billing.can_refund(ctx, order_id, amount)
    is_eligible(ctx, order_id)


def may_replace(ctx: Context, order_id: str) -> None:
    billing.can_replace(ctx, order_id)
    is_eligible(ctx, order_id)


def is_costly_or_unproven(ctx: Context, order_id: str) -> bool:
    return billing.over_the_limit(ctx, order_id) or bool(records_of(ctx, order_id).doubts())


def is_unusual_refund(ctx: Context, order_id: str, amount: Decimal) -> bool:
    """Too little is a wrong payment too, since an order is settled only once."""
    return is_costly_or_unproven(ctx, order_id) or amount != own_order(ctx, order_id).paid


def value_of_order(ctx: Context, order_id: str) -> Decimal:
    return own_order(ctx, order_id).paid


def describe_refund(ctx: Context, order_id: str, amount: Decimal) -> str:
    return f"Refund ${amount:,.2f} for the {own_order(ctx, order_id).item} in order {order_id}?"


def describe_replacement(ctx: Context, order_id: str) -> str:
    return f"Send a replacement for the {own_order(ctx, order_id).item} in order {order_id}?"


daily_payouts = Cap("payouts", 1000, amount=value_of_order, per="subject", window=timedelta(days=1), unit="$")

settles_an_order = partial(
    billing.pays_out,
    needs_approval=False,  # each tool lists its `approvals` instead
    audience=STAFF,
    once=lambda order_id: order_id,
    caps=[daily_payouts],
    needs_source=["order_id"],
)


@settles_an_order(
    guard=may_refund,
    approvals=[Approval(STAFF, when=is_unusual_refund), Approval("user")],
    summary=describe_refund,
)
def pay_refund(ctx: Context, order_id: str, amount: Decimal) -> Payout:
    """Pay money back to the customer."""
    return billing.record_refund(ctx, order_id, amount)


@settles_an_order(
    guard=may_replace,
    approvals=[Approval(STAFF, when=is_costly_or_unproven), Approval("user")],
    summary=describe_replacement,
)
def send_replacement(ctx: Context, order_id: str) -> Payout:
    """Send the customer a new unit."""
    return billing.record_replacement(ctx, order_id)
