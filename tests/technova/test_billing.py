from concurrent.futures import ThreadPoolExecutor

import pytest

from remit import StoreError
from remit.technova import Shop, shop
from remit.technova.billing import refund, replace


@pytest.mark.parametrize(
    ("order", "amount", "why"),
    [("A-1043", "45.01", "at most"), ("A-1043", "-1", "above zero"), ("A-2001", "1", "cannot find")],
)
async def test_billing_refuses_a_bad_refund_whoever_asks(desk, order, amount, why):
    assert why in (await desk.say({"order_id": order, "amount": amount}, refund)).error
    assert desk.paid == []


async def test_billing_does_not_replace_another_customers_order(desk):
    assert "cannot find" in (await desk.say("A-2001", replace)).error


async def test_a_small_refund_of_a_costly_order_needs_approval(desk):
    assert (await desk.say({"order_id": "A-1042", "amount": 370}, refund)).requests[0].kind == "approval"


async def test_an_approval_is_void_once_the_order_changes(desk):
    run = await desk.say({"order_id": "A-1042", "amount": 740}, refund)
    desk.edit("UPDATE orders SET paid = '800.00'")
    assert "void" in (await desk.decide(run, "approve")).requests[0].details["refused"]
    assert desk.paid == []


@pytest.mark.parametrize("went_through", [True, False])
async def test_a_payment_with_an_unknown_outcome_is_reconciled(desk, went_through):
    def drop_the_line(payout, key):
        del desk.shop.pay
        if went_through:
            desk.shop.pay(payout, key)
        raise ConnectionError

    desk.shop.pay = drop_the_line
    run = await desk.say({"order_id": "A-1043", "amount": 45}, refund)
    assert (run.status, desk.paid) == ("done", [("A-1043", "refund", 45)])


def test_a_new_shop_can_be_opened_by_many_at_once(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        assert {each.policy("mouse").version for each in pool.map(Shop, [tmp_path / "a" / "s.db"] * 6)} == {
            "3.2"
        }


def test_a_failed_seeding_leaves_no_half_shop(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(shop.sheets, "SAMPLE", tmp_path)
        Shop(tmp_path / "shop.db")
    assert Shop(tmp_path / "shop.db").order("A-1042", "C-100").paid == 740


async def test_a_file_that_is_no_shop_is_refused_and_left_alone(desk, tmp_path):
    await desk.say("")
    (notes := tmp_path / "notes.txt").write_text("Not a database. " * 50)
    for path in (notes, desk.store, tmp_path, ":memory:"):
        with pytest.raises(StoreError, match="Cannot open the shop"):
            Shop(path)
    assert notes.read_text() == "Not a database. " * 50
