import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from remit import Agent, Cap, Runtime, ToolError, UsageError, run_sync, tool, workflow
from remit.journal import clock
from tests.helpers import answer, payer

DAY = timedelta(days=1)


def refunds(limit=500, **options):
    return Cap("refunds", limit, **{"amount": "amount", "unit": "$"} | options)


@pytest.fixture
def wait(monkeypatch):
    """Moves the wall clock on."""
    real, moved = clock.now, []
    monkeypatch.setattr(clock, "now", lambda: real() + sum(moved))
    return lambda time: moved.append(time.total_seconds())


async def used(runtime, **filters):
    return [(each.key, each.used) for each in await runtime.caps(**filters)]


async def test_payments_that_are_split_across_runs_share_one_total(runtime):
    pay, paid = payer(caps=[refunds(per="subject", window=DAY)])
    runs = [await runtime.run(pay, amount, subject="C-100") for amount in (400, 130, 100)]
    assert [run.status for run in runs] == ["done", "waiting", "done"] and paid == [400, 100]
    [request] = runs[1].requests
    reason = "This would bring refunds for C-100 to $530 of $500 in 24 hours."
    assert (request.message, request.details) == (
        f"Approve pay(amount='130')? {reason}",
        {"reasons": [reason]},
    )
    assert (await runtime.run(pay, 500, subject="C-200")).status == "done"


async def test_a_write_that_a_person_lets_through_counts(runtime):
    pay, paid = payer(caps=[refunds()])
    assert (await answer(runtime, await runtime.run(pay, 600), "approve")).status == "done"
    [cap] = await runtime.caps()
    assert (cap.used, cap.left, paid) == (600, 0, [600])
    assert (await runtime.run(pay, 1)).status == "waiting"


async def test_a_waiting_or_rejected_write_uses_nothing(runtime):
    pay, _ = payer(caps=[refunds()], needs_approval=True)
    run = await runtime.run(pay, 400)
    assert await used(runtime) == [(None, 0)]
    await answer(runtime, run, "reject")
    assert await used(runtime) == [(None, 0)]


async def test_a_cap_that_fills_while_a_call_waits_is_a_new_reason_to_ask(runtime):
    pay, paid = payer(caps=[refunds()], needs_approval=lambda amount: amount > 300)
    run = await runtime.run(pay, 400)
    await runtime.run(pay, 200)
    run = await answer(runtime, run, "approve")
    assert paid == [200] and "$600 of $500" in run.requests[0].message
    assert (await answer(runtime, run, "approve")).status == "done" and paid == [200, 400]


async def test_an_edit_that_passes_the_cap_is_asked_about(runtime):
    pay, paid = payer(caps=[refunds()], needs_approval=True)
    run = await answer(runtime, await runtime.run(pay, 100), "approve", arguments={"amount": 900})
    assert paid == [] and "$900 of $500" in run.requests[0].message


@pytest.mark.parametrize(("amount", "status"), [(520, "done"), (53_000, "waiting")])
async def test_leave_to_pass_a_cap_covers_no_more_than_the_amount_that_was_shown(runtime, amount, status):
    pay, _ = payer(caps=[refunds()])
    assert (
        await answer(runtime, await runtime.run(pay, 530), "approve", arguments={"amount": amount})
    ).status == status


async def test_no_approval_passes_a_cap_that_refuses(runtime):
    pay, paid = payer(caps=[refunds(when_reached="refuse")], needs_approval=True)
    first, second, third = [await runtime.run(pay, amount) for amount in (400, 300, 600)]
    await answer(runtime, first, "approve")
    second = await answer(runtime, second, "approve")
    assert paid == [400] and all(
        "would pass the cap on refunds: $500" in each.error for each in (second, third)
    )


async def test_writes_at_once_cannot_pass_a_cap_together(runtime):
    pay, paid = payer(caps=[refunds(1000, when_reached="refuse")])
    await asyncio.gather(*(runtime.run(pay, 30) for _ in range(50)))
    assert sum(paid) == 990


async def test_tools_share_a_total_and_a_write_needs_room_in_each_cap(runtime):
    calls = Cap("payouts", 2)
    pay, _ = payer(caps=[calls, refunds()])

    @tool(effect="write", needs_approval=False, caps=refunds(amount=lambda cents: Decimal(cents) / 100))
    def credit(cents: int) -> None: ...

    await runtime.run(credit, 45_050)
    assert "$510.50 of $500" in (await runtime.run(pay, 60)).requests[0].message
    assert [(await runtime.run(pay, 1)).status for _ in range(3)] == ["done", "done", "waiting"]
    assert [(cap.name, cap.used) for cap in await runtime.caps()] == [
        ("payouts", 2),
        ("refunds", Decimal("452.5")),
    ]


async def test_the_window_rolls(runtime, wait):
    pay, _ = payer(caps=[refunds(window=DAY)])
    await runtime.run(pay, 300)
    wait(DAY / 2)
    await runtime.run(pay, 200)
    wait(DAY * 0.6)
    assert await used(runtime) == [(None, 200)]
    assert [(await runtime.run(pay, amount)).status for amount in (301, 300)] == ["waiting", "done"]


async def test_a_longer_window_takes_earlier_writes_back_in(store, wait):
    async with Runtime(store) as runtime:
        pay, _ = payer(caps=[refunds(window=DAY)])
        await runtime.run(pay, 400)
        wait(2 * DAY)
        await runtime.run(pay, 50)
    async with Runtime(store) as runtime:
        pay, _ = payer(caps=[refunds(window=7 * DAY)])
        assert "$550 of $500 in 7 days" in (await runtime.run(pay, 100)).requests[0].message


@pytest.mark.parametrize(("choice", "left"), [("happened", 100), ("did_not_happen", 500)])
async def test_an_unknown_write_counts_until_it_is_known_however_long_that_takes(runtime, wait, choice, left):
    errors = [ToolError("The account is closed."), RuntimeError("no answer")]

    @tool(effect="write", needs_approval=False, caps=[refunds(window=DAY)])
    def pay(amount: int) -> None:
        raise errors.pop()

    run = await runtime.run(pay, 400)
    wait(3 * DAY)
    assert await used(runtime) == [(None, 400)]
    await answer(runtime, run, choice)
    assert (await runtime.caps())[0].left == left


async def test_the_unknown_write_of_a_cancelled_run_counts_for_one_more_window(runtime, wait):
    @tool(effect="write", needs_approval=False, caps=[refunds(window=DAY)])
    def pay(amount: int) -> None:
        raise RuntimeError("no answer")

    await runtime.cancel((await runtime.run(pay, 400)).id)
    assert await used(runtime) == [(None, 400)]
    wait(1.1 * DAY)
    assert await used(runtime) == [(None, 0)]


async def test_a_write_that_is_reused_counts_once(runtime):
    pay, paid = payer(caps=[refunds()], once=lambda: "A-1")
    failures = [ValueError()]

    @tool(effect="read")
    def confirm() -> None:
        if failures:
            raise failures.pop()

    @workflow
    async def desk(amount: int) -> None:
        await pay(amount)
        await confirm()

    assert (await runtime.retry((await runtime.run(desk, 400)).id)).status == "done"
    assert (await runtime.run(desk, 400)).status == "done"
    assert paid == [400] and await used(runtime) == [(None, 400)]


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf"), None, True, "a lot", 1e50])
async def test_an_amount_that_could_refill_a_cap_is_refused(runtime, amount):
    pay, paid = payer(caps=[refunds(amount=lambda: amount)])
    assert "a finite number from 0 up" in (await runtime.run(pay, 1)).error and paid == []


async def test_floats_add_up_as_they_are_written(runtime):
    pay, _ = payer(caps=[refunds(0.3, amount=lambda: 0.1)])
    assert [(await runtime.run(pay, 1)).status for _ in range(4)] == ["done", "done", "done", "waiting"]


@pytest.mark.parametrize(("per", "error"), [("subject", "this run has none"), (lambda: None, "gave no key")])
async def test_a_write_with_no_key_is_refused(runtime, per, error):
    pay, paid = payer(caps=[refunds(per=per)])
    assert error in (await runtime.run(pay, 1)).error and paid == []


async def test_another_spelling_of_a_key_opens_no_new_total(runtime):
    @tool(effect="write", needs_approval=False, caps=[refunds(per=lambda to: to)])
    def pay(to: str, amount: int) -> None: ...

    runs = [await runtime.run(pay, {"to": to, "amount": 300}) for to in ("GB11 AB", "gb11a\u200bb", "GB22")]
    assert [run.status for run in runs] == ["done", "waiting", "done"]
    assert await used(runtime, key="gb11ab") == [("GB11 AB", 300)]


async def test_erasing_a_subject_keeps_only_the_amount_and_only_while_it_is_needed(runtime, wait):
    pay, _ = payer(caps=[refunds(per="subject", window=DAY)])
    await runtime.run(pay, 400, subject="ann")
    await runtime.erase("ann")
    assert await used(runtime) == [(None, 400)]
    run = await runtime.run(pay, 400, subject="ann")
    assert run.status == "waiting"
    wait(2 * DAY)
    await runtime.erase("ann")
    rows = "SELECT (SELECT count(*) FROM cap_uses) + (SELECT count(*) FROM cap_totals)"
    assert await runtime._store.db.run(lambda db: db.execute(rows).fetchone()[0]) == 0


async def test_erasing_does_not_refill_a_cap_whose_window_has_grown(store, wait):
    async with Runtime(store) as runtime:
        await runtime.run(payer(caps=[refunds(window=DAY)])[0], 400, subject="ann")
    wait(2 * DAY)
    async with Runtime(store, [payer(caps=[refunds(window=7 * DAY)])[0]]) as runtime:
        await runtime.erase("ann")
        assert await used(runtime) == [(None, 400)]


async def test_tools_from_one_factory_cannot_have_different_caps_of_one_name(runtime):
    await runtime.run(payer(caps=[refunds(50)])[0], 1)
    assert "different caps" in (await runtime.run(payer(caps=[refunds(5000)])[0], 1)).error


async def test_a_store_shows_its_caps_without_the_code(store):
    pay, _ = payer(caps=[refunds(per="subject", window=DAY)])
    async with Runtime(store, [pay]) as runtime:
        assert await used(runtime) == [(None, 0)]
        await runtime.run(pay, 120, subject="ann")
    async with Runtime(store) as runtime:
        [cap] = await runtime.caps()
    assert (cap.name, cap.key, cap.limit, cap.left, cap.window) == ("refunds", "ann", 500, 380, DAY)


def test_a_cap_on_a_store_that_ends_with_its_run_is_a_warning():
    pay, _ = payer(caps=[refunds()])
    assert "count this run alone" in run_sync(pay, 1).warnings[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: payer(caps=[refunds(amount="amuont")]),
        lambda: payer(caps=[refunds(amount=lambda amuont: 1)]),
        lambda: payer(caps=[refunds(), refunds(100)]),
        lambda: payer(caps=[500]),
        lambda: payer(effect="read", caps=[refunds()]),
        lambda: payer(needs_source=["amuont"]),
        lambda: refunds(-1),
        lambda: refunds(amount=None),
        lambda: refunds(float("inf")),
        lambda: refunds(per="customer"),
        lambda: refunds(window=3600),
        lambda: refunds(when_reached="stop"),
    ],
)
def test_a_mistake_is_an_error_when_it_is_made(make):
    with pytest.raises(UsageError):
        make()


async def test_two_caps_with_one_name_must_agree(runtime):
    (pay, _), (credit, credited) = payer(caps=[refunds()]), payer(name="credit", caps=[refunds(900)])

    @workflow
    async def desk(amount: int) -> None:
        await pay(amount)
        await credit(amount)

    with pytest.raises(UsageError, match="different caps with one name"):
        Agent("a", "openai:gpt-5", tools=[pay, credit])
    with pytest.raises(UsageError, match="different caps with one name"):
        Runtime(":memory:", [desk])
    assert "different caps with one name" in (await runtime.run(desk, 1)).error and credited == []
