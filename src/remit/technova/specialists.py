"""Four specialists check a claim together. Each is plain code with one read tool, so none can move money."""

from remit import Context, ToolError, tool
from remit.patterns import Unknown, parallel
from remit.technova.records import Order, Policy, Shipment
from remit.technova.shop import Shop


def own_order(ctx: Context, order_id: str) -> Order:
    """Whose order it is comes from the sign-in, and never from the message."""
    shop: Shop = ctx.deps
    if order := shop.order(order_id, ctx.data["customer"]):
        return order
    raise ToolError(f"We cannot find order {order_id} on your account.")


@tool(effect="read")
def list_orders(ctx: Context) -> dict[str, str]:
    """The item in each of the customer's orders."""
    shop: Shop = ctx.deps
    return shop.items(ctx.data["customer"])


@tool(effect="read")
def check_order(ctx: Context, order_id: str) -> Order:
    """What was bought, what was paid, and whether it is already settled."""
    return own_order(ctx, order_id)


@tool(effect="read")
def check_shipment(ctx: Context, order_id: str) -> Shipment | Unknown:
    """Where the parcel is, and the evidence of damage."""
    return ctx.deps.shipment(own_order(ctx, order_id).id) or Unknown("The carrier has no record of it.")


@tool(effect="read")
def check_policy(ctx: Context, order_id: str) -> Policy | Unknown:
    """The refund and replacement policy in force."""
    shop: Shop = ctx.deps
    item = own_order(ctx, order_id).item
    return shop.policy(item) or Unknown(f"No policy in force covers a refund of a {item}.")


@tool(effect="read")
def check_stock(ctx: Context, order_id: str) -> int | Unknown:
    """How many replacements the warehouse holds."""
    units: int | None = ctx.deps.stock(own_order(ctx, order_id).item)
    return Unknown("The warehouse does not list it.") if units is None else units


@tool(effect="read")
def count_payouts(ctx: Context) -> int:
    """How many refunds and replacements this customer has had."""
    return sum(payout.customer == ctx.data["customer"] for payout in ctx.deps.payouts())


def wrong_item(found: dict[str, Order | Shipment]) -> str | None:
    order, shipment = found.get("order"), found.get("shipment")
    if order and shipment and order.item != shipment.item:
        return f"The order is for a {order.item}, but the carrier took a {shipment.item}."
    return None


investigate = parallel(
    {"order": check_order, "shipment": check_shipment, "policy": check_policy, "stock": check_stock},
    conflict=wrong_item,
    timeout=5,
    on_failure=["retry", "escalate"],
    on_timeout="escalate",
    on_unknown="escalate",
    on_conflict="escalate",
    read_only=True,
    name="investigate",
)
