import asyncio
from decimal import Decimal

import pytest
from pydantic import BaseModel

from remit import Context, Runtime, ToolError, escalate, scope, tool, workflow
from remit.testing import Call
from tests.helpers import answer, payer, scripted, seen


@pytest.mark.parametrize("effect", ["write", "idempotent"])
async def test_a_write_needs_approval_by_default(runtime, effect):
    pay, paid = payer(effect=effect, needs_approval=None)
    run = await runtime.run(pay, 5)
    [request] = run.requests
    assert (request.kind, request.tool, request.arguments, paid) == ("approval", "pay", {"amount": "5"}, [])
    assert (await answer(runtime, run, "approve")).output == "paid 5"


async def test_a_rejection_that_is_not_caught_stops_the_run_and_gives_the_note(runtime):
    pay, paid = payer(needs_approval=True)
    run = await answer(runtime, await runtime.run(pay, 5), "reject", note="too old")
    assert (run.status, run.stop.reason, paid) == ("stopped", "rejected", [])
    assert "dana: too old" in run.stop.message


@pytest.mark.parametrize("said", [False, 0, "too much", {"order": 1}])
async def test_a_guard_allows_a_call_only_with_true_or_none(said):
    pay, paid = payer(guard=lambda: said)
    with pytest.raises(ToolError, match="refused"):
        await pay(1)
    assert paid == []


async def test_a_predicate_that_returns_nothing_does_not_waive_approval(runtime):
    pay, _ = payer(needs_approval=lambda amount: None)
    assert (await runtime.run(pay, 1)).status == "waiting"


async def test_two_calls_in_one_turn_cannot_both_pass_a_guard(runtime):
    pay, paid = payer(guard=lambda: not paid)
    await runtime.run(
        scripted("a", [[Call("pay", amount=1), Call("pay", amount=2)], "ok"], tools=[pay]), "go"
    )
    assert paid == [1]


async def test_a_large_refund_cannot_pass_as_two_small_ones(runtime):
    pay, paid = payer(
        needs_approval=lambda amount, ctx: amount + sum(w.arguments["amount"] for w in ctx.writes) > 500
    )
    run = await runtime.run(lambda _: asyncio.gather(pay(370), pay(370)), None)
    assert (run.status, paid) == ("waiting", [370])


async def test_a_lock_holds_across_runs_and_runtimes(tmp_path):
    paid = []

    @tool(effect="write", needs_approval=False, lock=lambda order: order, guard=lambda: not paid)
    async def refund(order: str) -> None:
        await asyncio.sleep(0.02)
        paid.append(order)

    async with Runtime(tmp_path / "s.db") as one, Runtime(tmp_path / "s.db") as two:
        runs = await asyncio.gather(*(each.run(refund, "A") for each in (one, two) * 3))
    assert (paid, sorted(run.status for run in runs)) == (["A"], ["done"] + ["failed"] * 5)


async def test_a_lock_stays_shut_while_its_write_has_an_unknown_outcome(runtime):
    tries = []

    @tool(effect="write", needs_approval=False, lock=lambda: "order A")
    def refund(fails: bool) -> None:
        tries.append(fails)
        if fails:
            raise ConnectionError

    first = await runtime.run(refund, True)
    second = await runtime.run(refund, False)
    assert f"unknown outcome. Settle run {first.id}" in second.error
    await answer(runtime, first, "happened")
    assert ((await runtime.retry(second.id)).status, tries) == ("done", [True, False])


async def test_an_approval_is_void_once_the_record_changes(runtime):
    record = {"total": 740}
    pay, paid = payer(needs_approval=True, snapshot=lambda: record)
    run = await runtime.run(pay, 740)
    assert run.requests[0].details["snapshot"] == {"total": 740}
    record["total"] = 40
    run = await answer(runtime, run, "approve")
    assert (paid, run.requests[0].details["snapshot"]) == ([], {"total": 40})
    assert (await answer(runtime, run, "approve")).status == "done"


async def test_the_guard_is_asked_again_after_approval(runtime):
    allowed = [True]
    pay, paid = payer(needs_approval=True, guard=lambda: allowed[0])
    run = await runtime.run(pay, 1)
    allowed[0] = False
    assert ((await answer(runtime, run, "approve")).status, paid) == ("failed", [])


async def test_what_runs_is_what_was_approved_even_if_the_caller_changes_its_list(runtime):
    sent = []

    @tool(effect="write")
    def send(to: list) -> None:
        sent.append(to)

    async def flow(_):
        to = [["ann"]]
        sending = asyncio.create_task(send(to))
        await asyncio.sleep(0)
        to[0].append("everyone")
        await sending

    await answer(runtime, await runtime.run(flow, None), "approve")
    assert sent == [[["ann"]]]


@pytest.mark.parametrize(("repeatable", "expected"), [(False, 1), (True, 3)])
async def test_a_model_that_repeats_a_write_gets_the_earlier_result(runtime, repeatable, expected):
    pay, paid = payer(repeatable=repeatable)
    script = [[Call("pay", amount="740"), Call("pay", amount=740)], Call("pay", amount="740.00"), "ok"]
    agent = scripted("a", script, tools=[pay])
    await runtime.run(agent, "go")
    assert (len(paid), seen(agent).count("paid 740")) == (expected, 3)


async def test_workflow_code_may_repeat_a_write_on_purpose(runtime):
    pay, paid = payer()
    await runtime.run(lambda _: asyncio.gather(pay(1), pay(1)), None)
    assert paid == [1, 1]


async def test_a_write_under_a_timeout_settles_and_its_result_goes_to_the_next_try(runtime):
    paid = []

    @tool(effect="write", needs_approval=False)
    async def pay() -> int:
        await asyncio.sleep(0.2)
        paid.append(1)
        return len(paid)

    async def flow(_):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pay(), 0.1)
        return await pay()

    assert ((await runtime.run(flow, None)).output, paid) == (1, [1])


async def test_a_failed_step_that_is_tried_again_does_not_repeat_its_write(runtime):
    pay, paid = payer()

    @workflow
    async def order(number):
        await pay(5)
        raise ValueError

    async def flow(_):
        for number in (1, 1, 2):
            with pytest.raises(ValueError):
                await order(number)

    assert ((await runtime.run(flow, None)).status, paid) == ("done", [5, 5])


def flaky(failures, error=ConnectionError, **options):
    keys = []

    @tool(**{"effect": "write", "needs_approval": False} | options)
    async def charge(amount: int, ctx: Context) -> str:
        keys.append(ctx.idempotency_key)
        if len(keys) <= failures:
            raise error
        return "charged"

    return charge, keys


async def test_an_idempotent_write_runs_again_with_the_same_key_and_then_asks(runtime):
    charge, keys = flaky(2, effect="idempotent")
    assert ((await runtime.run(charge, 1)).output, len(keys), len(set(keys))) == ("charged", 3, 1)
    charge, keys = flaky(99, effect="idempotent")
    assert ((await runtime.run(charge, 1)).requests[0].kind, len(keys)) == ("unknown_outcome", 3)


@pytest.mark.parametrize(
    ("choice", "value", "output", "tries"),
    [("happened", "receipt", "receipt", 1), ("did_not_happen", None, "charged", 2)],
)
async def test_a_person_settles_an_unknown_outcome(runtime, choice, value, output, tries):
    charge, keys = flaky(1)
    run = await answer(runtime, await runtime.run(charge, 1), choice, value=value)
    assert (run.output, len(keys)) == (output, tries)


@pytest.mark.parametrize(
    ("error", "said", "status", "tries"),
    [
        (ConnectionError, "found it", "done", 1),
        (ConnectionError, True, "done", 1),
        (ConnectionError, False, "done", 2),
        (ConnectionError, None, "waiting", 1),
        (ConnectionError, 17, "waiting", 1),
        (TimeoutError, False, "waiting", 1),
        (TimeoutError, "found it", "done", 1),
    ],
)
async def test_reconcile_settles_what_it_safely_can(runtime, error, said, status, tries):
    charge, keys = flaky(1, error, reconcile=lambda: said)
    assert ((await runtime.run(charge, 1)).status, len(keys)) == (status, tries)


async def test_a_write_that_never_happens_is_tried_a_bounded_number_of_times(runtime):
    charge, keys = flaky(99, reconcile=lambda: False)
    assert ("did not happen" in (await runtime.run(charge, 1)).error, len(keys)) == (True, 3)


async def test_choosing_an_option_approves_its_exact_call_once(runtime):
    pay, paid = payer(needs_approval=True)

    async def flow(amounts):
        await escalate("Unclear", {"refund": pay.propose(Decimal(740)), "deny": None})
        for amount in amounts:
            await pay(amount)

    run = await answer(runtime, await runtime.run(flow, [740, 740]), "refund")
    assert (paid, run.requests[0].kind) == ([740], "approval")
    for amounts, choice in [([741], "refund"), ([740], "deny")]:
        run = await answer(runtime, await runtime.run(flow, amounts), choice)
        assert (paid, run.requests[0].kind) == ([740], "approval")


async def test_a_read_only_scope_refuses_writes_and_facts_reach_the_approver(runtime):
    pay, paid = payer(needs_approval=True)

    async def flow(read_only):
        async with scope("case", read_only=read_only, facts={"policy": "3.2"}):
            await pay(1)

    assert "read-only" in (await runtime.run(flow, True)).error
    assert ((await runtime.run(flow, False)).requests[0].details, paid) == ({"facts": {"policy": "3.2"}}, [])


async def test_an_approval_for_one_class_does_not_cover_another_with_the_same_fields(runtime):
    class Credit(BaseModel):
        amount: int

    class Debit(BaseModel):
        amount: int

    @tool(effect="write")
    def post(entry: Credit | Debit) -> None:
        pass

    async def flow(_):
        await escalate("?", {"credit": post.propose(Credit(amount=5))})
        await post(Debit(amount=5))

    assert (await answer(runtime, await runtime.run(flow, None), "credit")).status == "waiting"


async def test_an_edit_that_points_at_another_record_is_put_up_with_that_record(runtime):
    pay, paid = payer(needs_approval=True, snapshot=lambda amount: f"record {amount}")
    run = await answer(runtime, await runtime.run(pay, 1), "approve", arguments={"amount": 2})
    assert (run.requests[0].arguments, run.requests[0].details["snapshot"]) == ({"amount": "2"}, "record 2")
    assert ((await answer(runtime, run, "approve")).output, paid) == ("paid 2", [2])


async def test_a_step_tried_again_does_not_repeat_a_write_that_was_edited(runtime):
    pay, paid = payer(needs_approval=True)

    @workflow
    async def step(_):
        await pay(740)
        raise KeyError

    async def flow(_):
        for _ in range(2):
            with pytest.raises(KeyError):
                await step(None)

    run = await answer(runtime, await runtime.run(flow, None), "approve", arguments={"amount": 600})
    assert (run.status, paid) == ("done", [600])


async def test_a_models_repeat_is_not_put_to_a_person_or_run_even_through_a_workflow(runtime):
    pay, paid = payer(needs_approval=True)
    refund = workflow(lambda amount: pay(amount), name="refund")
    agent = scripted("a", [[Call("pay", amount=7)] * 2, Call("refund", amount=7), "ok"], tools=[pay, refund])
    run = await runtime.run(agent, "go")
    assert (len(run.requests), (await answer(runtime, run, "approve")).status, paid) == (1, "done", [7])


async def test_a_write_whose_error_cannot_even_be_printed_has_an_unknown_outcome(runtime):
    class Unprintable(Exception):
        def __str__(self):
            return 502

    assert (await runtime.run(flaky(1, Unprintable)[0], 1)).requests[0].kind == "unknown_outcome"


async def test_a_call_that_a_model_repeats_after_a_rejection_shows_the_next_approver_that(runtime):
    pay, paid = payer(needs_approval=True)
    agent = scripted("clerk", [Call("pay", amount=5), Call("pay", amount=5), "Done."], tools=[pay])
    first = await runtime.run(agent, "Pay.")
    second = await answer(runtime, first, "reject", note="Already paid by cheque.")
    assert "rejected_before" not in first.requests[0].details
    assert "Already paid by cheque." in second.requests[0].details["rejected_before"]
    assert paid == []
