import json

import pytest
from retail.agent import desk
from retail.replay import replay
from retail.shop import Shop

from remit.testing import Call, ScriptedModel, rehearse


def item(id, price, available=True):
    return {"item_id": id, "price": price, "available": available, "options": {"size": id}}


@pytest.fixture
def folder(tmp_path):
    methods = {
        "card": {"source": "credit_card"},
        "pal": {"source": "paypal"},
        "gift": {"source": "gift_card", "balance": 5},
    }
    users = {
        name: {"email": f"{name}@example.com", "payment_methods": methods, "orders": []}
        for name in ("ann", "bob")
    }
    order = {
        "user_id": "ann",
        "items": [item("s", 10) | {"name": "Mug", "product_id": "mug"}],
        "payment_history": [{"transaction_type": "payment", "amount": 10, "payment_method_id": "card"}],
    }
    orders = {status: order | {"status": status} for status in ("pending", "delivered")}
    orders["bobs"] = orders["pending"] | {"user_id": "bob"}
    variants = {"s": item("s", 10), "m": item("m", 12), "l": item("l", 20), "xl": item("xl", 11, False)}
    for name, data in {"users": users, "orders": orders, "products": {"mug": {"variants": variants}}}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(data))
    (tmp_path / "policy.md").write_text("Help the customer.")
    return tmp_path


def sign_in(name="ann"):
    return "find_user_id_by_email", {"email": f"{name}@example.com"}


def cancel(order="pending"):
    return "cancel_pending_order", {"order_id": order, "reason": "no longer needed"}


def swap(new, method="gift", old=("s",)):
    return "modify_pending_order_items", {
        "order_id": "pending",
        "item_ids": old,
        "new_item_ids": new,
        "payment_method_id": method,
    }


def give_back(method):
    return "return_delivered_order_items", {
        "order_id": "delivered",
        "item_ids": ["s"],
        "payment_method_id": method,
    }


def repay(method):
    return "modify_pending_order_payment", {"order_id": "pending", "payment_method_id": method}


@pytest.mark.parametrize(
    ("calls", "refusal", "changes"),
    [
        ([cancel()], "Sign the customer in", 0),
        ([sign_in(), cancel("bobs")], "no order", 0),
        ([sign_in(), sign_in("bob"), cancel("bobs")], "no order", 0),
        ([sign_in(), cancel("delivered")], "must be pending", 0),
        ([sign_in(), cancel(), cancel()], "it is cancelled", 1),
        ([sign_in(), swap(["m"]), cancel()], "item modified", 1),
        ([sign_in(), swap(["s"])], "must differ", 0),
        ([sign_in(), swap(["xl"])], "available", 0),
        ([sign_in(), swap(["l"])], "gift card lacks", 0),
        ([sign_in(), swap(["m", "m"], old=["s", "s"])], "not so many", 0),
        ([sign_in(), swap(["m"], "stolen")], "no payment method", 0),
        ([sign_in(), give_back("pal")], "method that paid", 0),
        ([sign_in(), give_back("gift"), give_back("card")], "return requested", 1),
        ([sign_in(), repay("pal"), repay("pal")], "already paid", 1),
    ],
)
async def test_a_write_that_breaks_a_rule_never_reaches_the_shop(folder, calls, refusal, changes):
    messages = [{"role": "user", "content": "Hello"}]
    for name, arguments in calls:
        messages += [
            {
                "role": "assistant",
                "tool_calls": [{"function": {"name": name, "arguments": json.dumps(arguments)}}],
            },
            {"role": "tool", "content": ""},
            {"role": "assistant", "content": "Anything else?"},
            {"role": "user", "content": "Yes"},
        ]
    writes, shop = await replay(folder, 0, messages)
    assert refusal in writes[-1].refusal
    assert len(shop.changes) == changes


@pytest.mark.parametrize(("said", "lacked"), [("Cancel the pending one.", False), ("Cancel it.", True)])
async def test_an_id_that_nobody_gave_is_shown_as_such(folder, said, lacked):
    messages = [{"role": "user", "content": said}]
    for name, arguments in (sign_in(), cancel()):
        call = {"function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": ""}]
    [write], _ = await replay(folder, 0, messages)
    assert write.lacked_a_source is lacked


@pytest.mark.long
async def test_it_passes_rehearsal(folder):
    script = [*(Call(name, **arguments) for name, arguments in (sign_in(), cancel())), "It is cancelled."]
    rehearsal = await rehearse(
        desk,
        "Cancel my order.",
        context={"policy": "Help the customer."},
        models=ScriptedModel(script),
        deps=lambda: Shop(folder),
        allow=["cancel_pending_order"],
        invariants=[lambda outcome: len(outcome.deps.changes) <= 1],
        live=True,
    )
    assert rehearsal.ok and rehearsal.outcomes[0].deps.changes, rehearsal
