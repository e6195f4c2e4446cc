"""The shop's sixteen tools. A change waits for an approval, which here is the customer's own choice."""

import ast
import inspect
import operator
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Literal

from remit import Cap, Context, ToolError, tool
from retail import rules
from retail.shop import paid

CHANGES = Cap(
    "changes", 10, per=lambda ctx: rules.customer(ctx), window=timedelta(days=1), when_reached="refuse"
)


def shop_tool(**options):
    """Each id in a call must come from the customer, or from a record that a tool has vouched for."""

    def make(function):
        ids = [name for name in inspect.signature(function).parameters if name.endswith(("_id", "_ids"))]
        return tool(function, needs_source=ids, **options)

    return make


reads = partial(shop_tool, effect="read")
signs_in = reads(vouches=lambda result: result)
# A customer may change an address and change it back. The guards refuse the repeats that would do harm.
changes = partial(
    shop_tool,
    effect="write",
    audience="user",
    caps=[CHANGES],
    lock=lambda ctx: f"customer:{rules.customer(ctx)}",
    repeatable=True,
)
changes_order = partial(changes, snapshot=lambda ctx, order_id: rules.order_of(ctx, order_id))

OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def sign_in(ctx, matches):
    found = ctx.deps.find_user(matches)
    rules.need(found and rules.customer(ctx) in (None, found), "There is no such customer in this chat.")
    return found


@signs_in
def find_user_id_by_email(ctx: Context, email: str) -> str:
    """Sign the customer in by email, and get their id."""
    return sign_in(ctx, lambda user: user["email"].casefold() == email.strip().casefold())


@signs_in
def find_user_id_by_name_zip(ctx: Context, first_name: str, last_name: str, zip: str) -> str:
    """Sign the customer in when they cannot give their email, and get their id."""

    def matches(user):
        known = (user["name"]["first_name"], user["name"]["last_name"], user["address"]["zip"])
        return [part.casefold() for part in known] == [
            p.strip().casefold() for p in (first_name, last_name, zip)
        ]

    return sign_in(ctx, matches)


@reads(guard=rules.own_profile, vouches=lambda result: [result["orders"], list(result["payment_methods"])])
def get_user_details(ctx: Context, user_id: str) -> dict:
    """The customer's address, payment methods and order ids."""
    return ctx.deps.users[user_id]


def ids_in(result):
    items = [(item["item_id"], item["product_id"]) for item in result["items"]]
    return [
        result["order_id"],
        items,
        [payment["payment_method_id"] for payment in result["payment_history"]],
    ]


@reads(guard=rules.own_order, vouches=ids_in)
def get_order_details(ctx: Context, order_id: str) -> dict:
    """One order. Its id starts with #."""
    return ctx.deps.orders[order_id]


@reads(guard=rules.signed_in, vouches=lambda result: list(result["variants"]))
def get_product_details(ctx: Context, product_id: str) -> dict:
    """A product's variants, with their item ids, prices and stock."""
    rules.need(product_id in ctx.deps.products, f"There is no product {product_id}.")
    return ctx.deps.products[product_id]


@reads(guard=rules.signed_in, vouches=lambda result: list(result.values()))
def list_all_product_types(ctx: Context) -> dict[str, str]:
    """Each product's id, by its name."""
    return {product["name"]: id for id, product in ctx.deps.products.items()}


@reads()
def calculate(expression: str) -> str:
    """Work out a sum made of numbers, brackets and + - * /."""

    def value(node):
        match node:
            case ast.Constant(value=int() | float()):
                return Decimal(str(node.value))
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand)
        return OPERATORS[type(node.op)](value(node.left), value(node.right))

    try:
        rules.need(len(expression) <= 500, "The sum is over 500 characters.")
        return f"{value(ast.parse(expression.strip(), mode='eval').body):.2f}"
    except (SyntaxError, ValueError, KeyError, AttributeError, ArithmeticError):
        raise ToolError("That is not a sum that can be worked out.") from None


@reads()
def think(thought: str) -> str:
    """Write a thought down. Nothing else happens."""
    return "Noted."


@reads()
def transfer_to_human_agents(summary: str) -> str:
    """Pass the chat to staff, when the customer asks for that or no tool can help."""
    return "Staff will take over after your next message."


@changes_order(guard=rules.pending)
def cancel_pending_order(
    ctx: Context, order_id: str, reason: Literal["no longer needed", "ordered by mistake"]
) -> dict:
    """Cancel a pending order and refund it."""
    order = ctx.deps.orders[order_id]
    for method, amount in paid(order).items():
        ctx.deps.charge(order, method, -amount)
    return ctx.deps.change(order, status="cancelled", cancel_reason=reason)


@changes_order(guard=rules.pending)
def modify_pending_order_address(
    ctx: Context, order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
) -> dict:
    """Send a pending order to another address."""
    address = {"address1": address1, "address2": address2, "city": city, "state": state}
    return ctx.deps.change(ctx.deps.orders[order_id], address=address | {"country": country, "zip": zip})


@changes(guard=rules.own_profile)
def modify_user_address(
    ctx: Context, user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
) -> dict:
    """Change the customer's default address."""
    address = {"address1": address1, "address2": address2, "city": city, "state": state}
    return ctx.deps.change(ctx.deps.users[user_id], address=address | {"country": country, "zip": zip})


@changes_order(guard=rules.can_repay)
def modify_pending_order_payment(ctx: Context, order_id: str, payment_method_id: str) -> dict:
    """Pay for a pending order in another way, and refund the old one."""
    order = ctx.deps.orders[order_id]
    for method, amount in paid(order).items():
        ctx.deps.charge(order, payment_method_id, amount)
        ctx.deps.charge(order, method, -amount)
    return ctx.deps.change(order)


@changes_order(guard=rules.can_swap("pending"))
def modify_pending_order_items(
    ctx: Context, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
) -> dict:
    """Swap items of a pending order for other variants. After this the order cannot be changed again."""
    order = ctx.deps.orders[order_id]
    ctx.deps.charge(order, payment_method_id, ctx.deps.difference(order, item_ids, new_item_ids))
    for item, variant in list(ctx.deps.swaps(order, item_ids, new_item_ids)):
        item.update({field: variant[field] for field in ("item_id", "price", "options")})
    return ctx.deps.change(order, status="pending (item modified)")


@changes_order(guard=rules.can_swap("delivered"))
def exchange_delivered_order_items(
    ctx: Context, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
) -> dict:
    """Exchange items of a delivered order for other variants. An order has one exchange or return."""
    order = ctx.deps.orders[order_id]
    return ctx.deps.change(
        order,
        status="exchange requested",
        exchange_items=item_ids,
        exchange_new_items=new_item_ids,
        exchange_payment_method_id=payment_method_id,
        exchange_price_difference=ctx.deps.difference(order, item_ids, new_item_ids),
    )


@changes_order(guard=rules.can_return)
def return_delivered_order_items(
    ctx: Context, order_id: str, item_ids: list[str], payment_method_id: str
) -> dict:
    """Take back items of a delivered order. An order has one exchange or return."""
    return ctx.deps.change(
        ctx.deps.orders[order_id],
        status="return requested",
        return_items=item_ids,
        return_payment_method_id=payment_method_id,
    )
