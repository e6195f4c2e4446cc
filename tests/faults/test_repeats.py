"""A finished write is never made again unasked, whatever tasks surround it and however it is tried again."""

import asyncio
import itertools
from contextlib import suppress

import pytest

import remit
from remit import Budget, Conflict, Context, Runtime, ToolError, ask, escalate, scope, tool, workflow
from remit.patterns import parallel
from remit.testing import Call
from tests.helpers import answer, payer, scripted


def failing_once(error=ToolError, after=0.0):
    failures = [error("The warehouse is down.")]

    @tool(effect="read")
    async def stock() -> str:
        await asyncio.sleep(after)
        if failures:
            raise failures.pop()
        return "in stock"

    return stock


def earlier_writes(request):
    return [write["arguments"] for write in request.details["done_by_an_earlier_try"]]


def called_again(step):
    async def twice(order):
        with suppress(ToolError):
            return await step(order)
        return await step(order)

    return twice


def in_scopes(step):
    async def twice(order):
        with suppress(ToolError):
            async with scope("first") as first:
                return await step(order)
        async with scope("second", retry_of=[first]):
            return await step(f"{order} again")

    return twice


RETRIES = [called_again, in_scopes, lambda step: parallel({"only": step}, on_failure="retry")]


@pytest.mark.parametrize("again", RETRIES)
@pytest.mark.parametrize("first_pays_after", [0, 0.06, 0.3], ids=["before", "during", "after"])
async def test_a_child_that_outlives_its_failed_try_shares_its_write_with_the_next(
    runtime, again, first_pays_after
):
    pay, paid = payer()
    stock, waits = failing_once(after=0.05), [first_pays_after]

    @tool(effect="read")
    async def prepare() -> None:
        await asyncio.sleep(waits.pop() if waits else 0.1)

    @workflow
    async def refund(order):
        await prepare()
        await pay(740)
        await asyncio.sleep(0.4)

    @workflow
    async def claim(order):
        await asyncio.gather(refund(order), stock())

    run = await runtime.run(again(claim), "A-1")
    assert run.status == "done"
    assert paid == [740]


async def test_another_wording_is_put_to_a_person_while_the_first_is_still_in_flight(runtime):
    paid, amounts, stock = [], itertools.count(1), failing_once(after=0.02)
    reword = tool(lambda: next(amounts), effect="read", name="reword")

    @tool(effect="write", needs_approval=False)
    async def pay(amount: int) -> None:
        await asyncio.sleep(0.3)
        paid.append(amount)

    @workflow
    async def claim(order):
        await asyncio.gather(pay(await reword()), stock())

    [request] = (await runtime.run(called_again(claim), "A-1")).requests
    assert earlier_writes(request) == [{"amount": 1}]
    assert paid == [1]


async def test_a_write_that_timed_out_is_not_made_again_with_a_later_time_in_it(runtime):
    paid = []

    @tool(effect="write", needs_approval=False)
    async def pay(at: str) -> None:
        await asyncio.sleep(0.2)
        paid.append(at)

    async def flow(_):
        with suppress(TimeoutError):
            await asyncio.wait_for(pay(remit.now().isoformat()), 0.1)
        await pay(remit.now().isoformat())

    [request] = (await runtime.run(flow, None)).requests
    assert earlier_writes(request) == [{"at": paid[0]}]
    assert len(paid) == 1


async def test_a_models_repeat_of_an_edited_call_shows_the_approver_what_was_paid(runtime):
    pay, paid = payer(needs_approval=True)
    agent = scripted("billing", [Call("pay", amount=740)] * 2 + ["Done."], tools=[pay])
    run = await answer(runtime, await runtime.run(agent, "go"), "approve", arguments={"amount": 700})
    assert earlier_writes(run.requests[0]) == [{"amount": "700"}]
    assert paid == [700]


def payroll(bank, down, *, dated=False, fixed=False, needs_approval=False):
    """Ann's lookup fails, and the others are paid after that."""

    @tool(effect="read")
    async def account(who: str) -> str:
        if who == "ann" and down:
            raise ConnectionError
        await asyncio.sleep(0.02)
        return who

    def pay(who: str, ref: str) -> None:
        bank.append(who)

    def pay_after_the_fix(who: str, ref: str, currency: str = "USD") -> None:
        bank.append(who)

    send = tool(
        pay_after_the_fix if fixed else pay, name="pay", effect="write", needs_approval=needs_approval
    )

    async def one(who):
        for _ in range(1 if who == "ann" else 3):
            await account(who)
        call = who, remit.now().isoformat() if dated else ""
        if needs_approval:
            await escalate(f"Pay {who}?", {"yes": send.propose(*call)})
        await send(*call)

    @workflow
    async def everyone(people: list[str]) -> None:
        for result in await asyncio.gather(*map(one, people), return_exceptions=True):
            if result:
                raise result

    return everyone


async def test_retry_knows_a_finished_write_after_its_tool_gains_an_optional_parameter(store):
    bank = []
    async with Runtime(store) as runtime:
        await runtime.run(payroll(bank, True), ["ann", "bob"], id="r")
    async with Runtime(store, [payroll(bank, False, fixed=True)]) as runtime:
        run = await runtime.retry("r")
    assert run.status == "done"
    assert bank == ["bob", "ann"]


async def test_retry_asks_before_it_makes_a_finished_write_in_other_words(store):
    bank = []
    async with Runtime(store) as runtime:
        await runtime.run(payroll(bank, True, dated=True), ["ann", "bob"], id="r")
    async with Runtime(store, [payroll(bank, False, dated=True)]) as runtime:
        run = await runtime.retry("r")
    assert bank == ["bob"]
    assert [earlier_writes(request)[0]["who"] for request in run.requests] == ["bob", "bob"]


async def test_retry_asks_nobody_when_the_other_branches_make_the_same_writes(runtime):
    bank, down = [], [True]
    run = await runtime.run(payroll(bank, down), ["ann", "bob", "cy"])
    down.clear()
    assert (await runtime.retry(run.id)).status == "done"
    assert sorted(bank) == ["ann", "bob", "cy"]


async def test_an_escalations_approval_does_not_cover_a_repeat_that_it_did_not_show(runtime):
    bank, down = [], [True]
    run = await runtime.run(payroll(bank, down, dated=True, needs_approval=True), ["ann", "bob"])
    run = await answer(runtime, run, "yes")
    down.clear()
    run = await runtime.retry(run.id)
    while run.requests[0].kind == "escalation":
        run = await answer(runtime, run, "yes")
    assert bank == ["bob"]
    assert earlier_writes(run.requests[0])[0]["who"] == "bob"


async def in_except(confirm, undo):
    try:
        await confirm()
    except ToolError:
        await undo()
        raise


async def in_finally_through_a_task(confirm, undo):
    async def helper():
        await asyncio.sleep(0)
        await undo()

    confirmed = False
    try:
        confirmed = await confirm()
    finally:
        if not confirmed:
            await asyncio.gather(helper())


async def raising_another(confirm, undo):
    try:
        await confirm()
    except ToolError as error:
        await undo()
        raise RuntimeError("It could not be posted.") from error


async def in_a_cancelled_sibling(confirm, undo):
    async def sibling():
        try:
            await asyncio.sleep(5)
        except asyncio.CancelledError:
            await undo()
            raise

    async with asyncio.TaskGroup() as group:
        group.create_task(sibling())
        group.create_task(confirm())


async def outside_any_handler(confirm, undo):
    [result] = await asyncio.gather(confirm(), return_exceptions=True)
    if isinstance(result, Exception):
        await undo()
        raise result


def posting(handle):
    book, unbook, confirm = payer(name="book")[0], payer(name="unbook")[0], failing_once()

    async def post(_):
        await book(1)
        await handle(confirm, lambda: unbook(1))
        return "posted"

    return post


@pytest.mark.parametrize(
    "handle", [in_except, in_finally_through_a_task, raising_another, in_a_cancelled_sibling]
)
async def test_retry_is_refused_when_the_failures_handler_made_a_write(runtime, handle):
    run = await runtime.run(posting(handle), None)
    with pytest.raises(Conflict, match=r"handled the failure: unbook\(amount='1'\)"):
        await runtime.retry(run.id)
    assert (await runtime.get(run.id)).error == run.error


@pytest.mark.parametrize(("choice", "status"), [("stop", "stopped"), ("finish", "done")])
async def test_a_retried_run_cannot_finish_unasked_past_a_write_that_it_never_came_back_to(
    runtime, choice, status
):
    run = await runtime.retry((await runtime.run(posting(outside_any_handler), None)).id)
    assert run.requests[0].details["done_by_an_earlier_try"][0]["tool"] == "unbook"
    assert (await answer(runtime, run, choice)).status == status


async def test_a_write_made_in_handling_another_error_does_not_prevent_a_retry(runtime):
    (pay, paid), primary, confirm = payer(), failing_once(), failing_once()

    async def flow(_):
        try:
            await primary()
        except ToolError:
            await pay(1)
            return await confirm()

    run = await runtime.retry((await runtime.run(flow, None)).id)
    assert (run.output, paid) == ("in stock", [1])


async def test_two_writes_never_share_a_key_when_a_retry_changes_which_call_gets_through(runtime):
    keys, refusals = [], [False]

    @tool(effect="write", needs_approval=False, guard=lambda: refusals.pop() if refusals else True)
    def pay(ctx: Context) -> None:
        keys.append(ctx.idempotency_key)

    async def flow(_):
        first = await asyncio.gather(pay(), return_exceptions=True)
        await pay()
        if first[0]:
            raise first[0]

    run = await runtime.retry((await runtime.run(flow, None)).id)
    assert (run.status, len(set(keys))) == ("done", 2)
    assert {write.id for write in await runtime.writes(state="done")} == set(keys)


async def test_an_inner_budget_keeps_what_the_failed_try_spent_under_it(runtime):
    stock, looked = failing_once(), []
    look = tool(lambda at, n: looked.append(n), effect="read", name="look")

    async def flow(_):
        [found] = await asyncio.gather(stock(), return_exceptions=True)
        async with scope("inner", budget=Budget(tool_calls=3)):
            for n in range(2):
                await look(remit.now().isoformat(), n)
        if isinstance(found, Exception):
            raise found

    run = await runtime.retry((await runtime.run(flow, None)).id)
    assert (run.stop.reason, len(looked)) == ("tool_call_budget", 3)


async def test_a_cancelled_run_lists_the_writes_that_a_hook_or_a_person_confirmed(runtime):
    def lose_the_reply(amount: int) -> str:
        raise ConnectionError

    by_hook = tool(
        lose_the_reply, name="by_hook", effect="write", needs_approval=False, reconcile=lambda: "Paid."
    )
    by_person = tool(lose_the_reply, name="by_person", effect="write", needs_approval=False)

    async def flow(_):
        await by_hook(1)
        await by_person(2)
        await ask("Anything else?")

    run = await answer(runtime, await runtime.run(flow, None), "happened", value="Seen.")
    stop = (await runtime.cancel(run.id)).stop
    assert stop.gaps == []
    assert stop.partial == [
        {"tool": "by_hook", "arguments": {"amount": 1}, "result": "Paid."},
        {"tool": "by_person", "arguments": {"amount": 2}, "result": "Seen."},
    ]


async def test_a_retry_asks_before_it_builds_on_work_that_was_undone_outside_a_handler(runtime):
    log, down = [], [True]

    def write(name):
        def act(order: str) -> None:
            if name == "ship" and down:
                raise ToolError("The carrier is down.")
            log.append(name)

        return tool(act, name=name, effect="write", needs_approval=False)

    charge, ship, refund = map(write, ["charge", "ship", "refund"])

    @workflow
    async def fulfil(order: str) -> None:
        await charge(order)
        [error] = await asyncio.gather(ship(order), return_exceptions=True)
        if error:
            await refund(order)
            raise error

    run = await runtime.run(fulfil, "A-1")
    down.clear()
    [request] = (await runtime.retry(run.id)).requests
    assert log == ["charge", "refund"]
    assert [each["tool"] for each in request.details["done_by_an_earlier_try"]] == ["refund"]


async def test_a_step_that_changed_its_input_is_still_another_try(runtime):
    (pay, paid), stock = payer(), failing_once()

    @workflow
    async def fulfil(order: dict) -> None:
        order["receipt"] = await pay(order["amount"])
        await stock()

    async def twice(amount):
        with suppress(ToolError):
            await fulfil({"amount": amount})
        await fulfil({"amount": amount})

    assert (await runtime.run(twice, 5)).status == "done"
    assert paid == [5]


async def test_a_step_can_be_given_a_generator(runtime):
    add = workflow(lambda numbers: sum(numbers))
    assert (await runtime.run(lambda n: add(each for each in range(n)), 4)).output == 6


async def test_a_write_cut_short_by_a_scopes_time_budget_is_shown_beside_the_next(runtime):
    paid = []

    @tool(effect="write", needs_approval=False)
    async def pay(attempt: int) -> None:
        await asyncio.sleep(0.3)
        paid.append(attempt)

    async def insist(_):
        for attempt in range(2):
            with suppress(remit.Stopped):
                async with scope("try", budget=Budget(active_seconds=0.2)):
                    await pay(attempt)

    [request] = (await runtime.run(insist, None)).requests
    assert earlier_writes(request) == [{"attempt": 0}]
    assert paid == [0]
