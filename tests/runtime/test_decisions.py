"""Checking a decision before it is stored, editing an escalation's call, and what came of a decision."""

import asyncio
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr

from remit import (
    Approval,
    Budget,
    Cap,
    Context,
    Runtime,
    ToolError,
    UsageError,
    ask,
    escalate,
    scope,
    tool,
    workflow,
)
from remit.runtime.outcomes import read_outcome
from tests.helpers import answer, payer


async def outcome_of(runtime, request):
    return await runtime._store.db.run(partial(read_outcome, request_id=request.id), writes=False)


@pytest.mark.parametrize(
    ("amount", "cause"), [("lots", "valid decimal"), (0, "Too little"), (900, "would pass the cap")]
)
async def test_an_edit_that_would_be_refused_is_not_stored_and_holds_nothing(runtime, amount, cause):
    cap = Cap("all", 800, amount="amount", when_reached="refuse")
    pay, paid = payer(needs_approval=True, caps=[cap], guard=lambda amount: amount > 0 or "Too little.")
    run = await runtime.run(pay, 740)
    with pytest.raises(UsageError, match=cause):
        await answer(runtime, run, "approve", arguments={"amount": amount}, validate=True)
    assert [each.used for each in await runtime.caps()] == [0]
    await answer(runtime, run, "approve", arguments={"amount": 800}, validate=True)
    assert paid == [800]


async def test_the_same_edit_again_is_not_refused_because_it_has_been_paid(runtime):
    pay, paid = payer(needs_approval=True, guard=lambda: not paid)
    run = await runtime.run(pay, 740)
    for _ in range(2):
        await answer(runtime, run, "approve", arguments={"amount": 5}, validate=True)
    assert paid == [5]


@pytest.mark.parametrize(
    ("kind", "wrong", "right"), [(int, "many", "5"), (Literal["a", "b"], "c", "a"), (list[int], [[]], [1])]
)
@pytest.mark.parametrize("has_code", [True, False])
async def test_an_answer_is_checked_with_or_without_the_code(runtime, store, kind, wrong, right, has_code):
    @workflow
    async def survey(_):
        await ask("Well?", kind)

    run = await runtime.run(survey, None)
    async with Runtime(store, [survey] if has_code else []) as other:
        decide = partial(other.decide, run.requests[0].id, "answer", by="dana", validate=True)
        with pytest.raises(UsageError, match="not accepted"):
            await decide(value=wrong)
        await decide(value=right)
    assert (await runtime.resume(run.id)).status == "done"


async def test_a_limit_that_is_no_higher_is_refused(runtime):
    pay, _ = payer()
    run = await runtime.run(pay, 1, budget=Budget(tool_calls=0, when_spent="ask"))
    with pytest.raises(UsageError, match="must be more than 0"):
        await answer(runtime, run, "raise", value=0, validate=True)


class Receipt(BaseModel):
    number: str


@tool(effect="write", needs_approval=False)
async def charge() -> Receipt:
    raise TimeoutError


@pytest.mark.parametrize("uses_it", [True, False])
async def test_a_missing_result_is_refused_only_if_the_run_would_fail(runtime, uses_it):
    @workflow
    async def checkout(_):
        receipt = await charge()
        return receipt.number if uses_it else "charged"

    run = await runtime.run(checkout, None)
    if uses_it:
        with pytest.raises(UsageError, match="needs the result of charge"):
            await answer(runtime, run, "happened", validate=True)
    value = {"number": "7"} if uses_it else None
    assert (await answer(runtime, run, "happened", value=value, validate=True)).status == "done"


def escalating(pay, then):
    @workflow
    async def claim(_):
        return await then(await escalate("Pay?", {"pay": pay.propose(Decimal(740)), "deny": None}))

    return claim


@pytest.mark.parametrize("needs_approval", [True, False])
@pytest.mark.parametrize("reads_the_edit", [True, False])
async def test_an_escalations_edited_call_is_the_one_that_runs(runtime, needs_approval, reads_the_edit):
    pay, paid = payer(needs_approval=needs_approval)
    claim = escalating(pay, lambda decision: pay(decision.arguments["amount"] if reads_the_edit else 740))
    first = await runtime.run(claim, None)
    run = await answer(runtime, first, "pay", arguments={"amount": "100"})
    assert (run.output, paid) == ("paid 100", [100])
    assert (await outcome_of(runtime, first.requests[0])).arguments == {"amount": "100"}


async def test_an_escalations_edit_holds_where_its_approval_does_not(runtime):
    pay, paid = payer()

    async def elsewhere(_):
        async with scope("books", audience="finance"):
            return await pay(740)

    await answer(
        runtime, await runtime.run(escalating(pay, elsewhere), None), "pay", arguments={"amount": 100}
    )
    assert paid == [100]


def busy_at_first():
    tried = []

    @tool(effect="write", needs_approval=False)
    async def pay(amount: Decimal) -> None:
        tried.append(amount)
        if len(tried) == 1:
            raise ToolError("The bank is busy.")

    async def twice(_):
        try:
            await pay(740)
        except ToolError:
            await pay(740)

    return escalating(pay, twice), tried


async def test_the_next_try_of_an_edited_call_never_runs_unedited_and_unasked(runtime):
    claim, tried = busy_at_first()
    run = await answer(runtime, await runtime.run(claim, None), "pay", arguments={"amount": 100})
    assert tried == [100] and "pay(amount='100')" in run.requests[0].details["refused"]


async def test_an_outcome_is_that_of_the_calls_last_try(runtime):
    claim, tried = busy_at_first()
    run = await runtime.run(claim, None)
    await answer(runtime, run, "pay")
    assert (tried, (await outcome_of(runtime, run.requests[0])).state) == ([740, 740], "done")


async def test_another_call_to_the_tool_does_not_slip_past_an_edit(runtime):
    pay, paid = payer()
    run = await runtime.run(escalating(pay, lambda _: pay(741)), None)
    run = await answer(runtime, run, "pay", arguments={"amount": 100})
    assert (run.requests[0].kind, paid) == ("approval", [])


async def test_an_edit_is_not_used_up_by_another_escalations_call(runtime):
    pay, paid = payer()

    @workflow
    async def batch(_):
        for amount in (100, 740):
            await escalate("Pay?", {"pay": pay.propose(amount)})
        for amount in (100, 740):
            await pay(amount)

    run = await answer(runtime, await runtime.run(batch, None), "pay")
    await answer(runtime, run, "pay", arguments={"amount": 100})
    assert paid == [100, 100]


async def test_a_guard_that_waits_for_later_work_does_not_refuse_an_escalations_edit(runtime):
    def is_booked(ctx: Context):
        return bool(ctx.writes)

    (book, _), (pay, paid) = payer(name="book"), payer(guard=is_booked)

    async def book_first(_):
        await book(0)
        await pay(740)

    run = await runtime.run(escalating(pay, book_first), None)
    await answer(runtime, run, "pay", arguments={"amount": 100}, validate=True)
    assert paid == [100]


class Line(BaseModel):
    count: int
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    key: SecretStr


def line(count, cents):
    return {"count": count, "cents": cents, "key": "**********"}


@pytest.mark.parametrize(
    ("edit", "billed"),
    [
        ([line(1, 100), line(5, 200)], [(1, 100, "k1"), (5, 200, "k2")]),
        ([line(1, 200)], [(1, 200, "k2")]),
        ([line(5, 200)], None),
    ],
)
async def test_what_an_edit_leaves_alone_inside_an_argument_is_kept(runtime, edit, billed):
    seen = []

    @tool(effect="write")
    async def bill(lines: list[Line]) -> None:
        seen.extend((each.count, each.cents, each.key.get_secret_value()) for each in lines)

    @workflow
    async def order(_):
        await bill([Line(count=1, cents=number, key=f"k{number}") for number in (1, 2)])
        await ask("So that it is replayed?")

    run = await answer(runtime, await runtime.run(order, None), "approve", arguments={"lines": edit})
    if billed:
        assert (await answer(runtime, run, "answer", value="Yes")).status == "done"
    else:
        assert "not both" in run.requests[0].details["refused"]
    assert seen == (billed or [])


@pytest.mark.parametrize(("amount", "kind"), [("lots", "escalation"), (900, "approval")])
async def test_an_escalations_bad_edit_that_was_stored_is_asked_again(runtime, amount, kind):
    pay, paid = payer(guard=lambda amount: amount <= 740)
    first = await runtime.run(escalating(pay, lambda _: pay(740)), None)
    [again] = (await answer(runtime, first, "pay", arguments={"amount": amount})).requests
    outcome = await outcome_of(runtime, first.requests[0])
    assert (again.kind, again.follows, paid) == (kind, first.requests[0].id, [])
    assert (outcome.state, outcome.next_request) == ("asked_again", again.id)


async def test_an_outcome_follows_a_call_from_its_decision_to_its_write(runtime):
    pay, _ = payer(approvals=[Approval("lead"), Approval("finance")])
    run = await runtime.run(pay, 5)
    [first], states = run.requests, []
    for by in ("lee", "fay"):
        states.append((await outcome_of(runtime, first)).state)
        await runtime.decide(run.requests[0].id, "approve", by=by)
        states.append((await outcome_of(runtime, first)).state)
        run = await runtime.resume(run.id)
    assert states == ["open", "waiting_for_worker", "next_approver", "waiting_for_worker"]
    outcome = await outcome_of(runtime, first)
    assert (outcome.state, outcome.arguments, outcome.result) == ("done", {"amount": "5"}, "paid 5")


async def test_each_of_two_calls_at_once_has_its_own_outcome(runtime):
    pay, paid = payer(needs_approval=True, guard=lambda: not paid or "Once is enough.")

    @workflow
    async def both(_):
        await asyncio.gather(pay(1), pay(2), return_exceptions=True)

    run = await runtime.run(both, None)
    for request in reversed(run.requests):
        await runtime.decide(request.id, "approve", by="dana")
    await runtime.resume(run.id)
    outcomes = {each.arguments["amount"]: await outcome_of(runtime, each) for each in run.requests}
    assert paid == [2]
    assert (outcomes["2"].state, outcomes["1"].state) == ("done", "not_done")
    assert "Once is enough." in outcomes["1"].reason


async def test_an_option_whose_call_is_never_made_is_no_success(runtime):
    pay, _ = payer()

    async def forget(_):
        return "Paid!"

    run = await runtime.run(escalating(pay, forget), None)
    await answer(runtime, run, "pay")
    assert (await outcome_of(runtime, run.requests[0])).state == "not_done"


async def test_an_outcome_is_found_after_a_retry_has_copied_its_request(runtime):
    pay, paid = payer(needs_approval=True)
    is_up = []

    @tool(effect="read")
    async def look() -> None:
        assert is_up

    @workflow
    async def claim(_):
        [failure] = await asyncio.gather(look(), return_exceptions=True)
        await pay(5)
        if failure:
            raise failure

    run = await runtime.run(claim, None)
    assert (await answer(runtime, run, "approve")).status == "failed"
    is_up.append(True)
    assert (await runtime.retry(run.id)).status == "done"
    assert ((await outcome_of(runtime, run.requests[0])).state, paid) == ("done", [5])
