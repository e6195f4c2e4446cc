"""Every rule of the policy that code can check. Each is a guard, so a refused call never reaches the shop."""

from collections import Counter

from remit import ToolError
from retail.shop import paid

SIGN_IN = ("find_user_id_by_email", "find_user_id_by_name_zip")


def need(condition, otherwise):
    if not condition:
        raise ToolError(otherwise)


def customer(ctx):
    """The journal says who signed in, so no message can claim it and a restart cannot lose it."""
    return next((read.result for read in ctx.reads if read.tool in SIGN_IN), None)


def signed_in(ctx):
    need(customer(ctx), "Sign the customer in first, by email or by name and zip code.")


def own_profile(ctx, user_id):
    signed_in(ctx)
    need(user_id == customer(ctx), "That is not the customer who is signed in.")


def order_of(ctx, order_id, status=None):
    signed_in(ctx)
    order = ctx.deps.orders.get(order_id)
    need(order and order["user_id"] == customer(ctx), f"This customer has no order {order_id}.")
    need(status in (None, order["status"]), f"The order must be {status}, but it is {order['status']}.")
    return order


def own_order(ctx, order_id):
    order_of(ctx, order_id)


def pending(ctx, order_id):
    order_of(ctx, order_id, "pending")


def method_for(ctx, payment_method_id, amount=0):
    method = ctx.deps.users[customer(ctx)]["payment_methods"].get(payment_method_id)
    need(method, f"This customer has no payment method {payment_method_id}.")
    need(method["source"] != "gift_card" or method["balance"] >= amount, f"The gift card lacks ${amount}.")
    return method


def in_order(order, item_ids):
    need(item_ids, "Name at least one item.")
    extra = Counter(item_ids) - Counter(item["item_id"] for item in order["items"])
    need(not extra, f"The order does not hold these items, or not so many: {', '.join(extra)}.")


def can_repay(ctx, order_id, payment_method_id):
    totals = paid(order_of(ctx, order_id, "pending"))
    need(payment_method_id not in totals, "The order is already paid with that method.")
    method_for(ctx, payment_method_id, sum(totals.values()))


def can_return(ctx, order_id, item_ids, payment_method_id):
    order = order_of(ctx, order_id, "delivered")
    in_order(order, item_ids)
    allowed = method_for(ctx, payment_method_id)["source"] == "gift_card" or payment_method_id in paid(order)
    need(allowed, "A refund goes to the method that paid, or to a gift card.")


def can_swap(status):
    def guard(ctx, order_id, item_ids, new_item_ids, payment_method_id):
        order = order_of(ctx, order_id, status)
        in_order(order, item_ids)
        need(len(item_ids) == len(new_item_ids), "Give one new item for each old one.")
        for old, new in ctx.deps.swaps(order, item_ids, new_item_ids):
            need(new and new["available"], f"Choose an available variant of the {old['name']}.")
            need(new["item_id"] != old["item_id"], f"The new {old['name']} must differ from the old one.")
        method_for(ctx, payment_method_id, ctx.deps.difference(order, item_ids, new_item_ids))

    return guard
