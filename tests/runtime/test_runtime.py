import asyncio
import gc
import time
import weakref
from decimal import Decimal

import pytest

import remit
from remit import (
    Agent,
    Budget,
    Conflict,
    NotFound,
    Runtime,
    Stopped,
    UsageError,
    ask,
    escalate,
    tool,
    workflow,
)
from remit.engine.execution import Execution
from remit.testing import ScriptedModel
from tests.helpers import answer, payer


def gated_tool(effect):
    """A tool that says when it has started, and ends when it is told to."""
    started, finish, ended = asyncio.Event(), asyncio.Event(), []

    @tool(effect=effect, needs_approval=False)
    async def slow() -> None:
        started.set()
        await finish.wait()
        ended.append(1)

    return slow, started, finish, ended


async def test_the_same_id_is_the_same_run_and_anything_else_is_a_conflict(runtime):
    pay, paid = payer()
    runs = [await runtime.run(pay, amount, id="r", context={"c": 1}) for amount in (5, Decimal("5.0"))]
    assert ([run.output for run in runs], paid) == (["paid 5"] * 2, [5])
    for step, input, context in [(pay, 6, {"c": 1}), (pay, 5, {"c": 2}), (str, 5, {"c": 1})]:
        with pytest.raises(Conflict):
            await runtime.run(step, input, id="r", context=context)


@pytest.mark.parametrize(
    ("input", "message"),
    [("x" * 5_000_000, "limit is 4,000,000"), (7, "valid string"), ("\ud800", "not valid")],
    ids=["huge", "type", "surrogate"],
)
async def test_bad_input_is_refused_before_anything_is_stored(runtime, input, message):
    async def echo(text: str) -> str:
        return text

    with pytest.raises(UsageError, match=message):
        await runtime.run(echo, input)
    assert await runtime.runs() == []


async def test_runs_and_requests_are_listed_in_pages(runtime):
    question = workflow(lambda text: ask(text), name="question")
    for id in "abc":
        await runtime.run(question, id, id=id)
    await runtime.run(str, "done", id="d")
    assert [run.id for run in await runtime.runs(status="waiting", limit=1, before="c")] == ["b"]
    assert [run.id for run in await runtime.runs(workflow="str")] == ["d"]
    [first] = await runtime.requests(limit=1)
    assert [request.message for request in await runtime.requests(after=first.id)] == ["b", "c"]


async def test_a_waiting_run_finds_its_own_version_of_the_code(tmp_path):
    old = workflow(lambda _: ask("old"), name="flow")
    new = workflow(lambda _: ask("new"), name="flow", version=2)
    async with Runtime(tmp_path / "s.db") as first:
        run = await first.run(old, None)
        await first.decide(run.requests[0].id, "answer", by="dana", value="yes")
    async with Runtime(tmp_path / "s.db", [new]) as without:
        with pytest.raises(NotFound, match="version 1 of the workflow flow"):
            await without.resume(run.id)
        assert (await without.get(run.id)).wake_at is not None
    async with Runtime(tmp_path / "s.db", [new, old]) as both:
        assert (await both.resume(run.id)).output == "yes"


@pytest.mark.parametrize("key", ["writer", "nowhere:big", "*", None])
async def test_models_can_be_swapped(key):
    model = ScriptedModel(["swapped"])
    runtime = Runtime(":memory:", models={key: model} if key else model)
    assert (await runtime.run(Agent("writer", "nowhere:big"), "go")).output == "swapped"


async def test_an_unknown_model_fails_the_run_and_names_the_forms(runtime):
    assert "local:NAME" in (await runtime.run(Agent("a", "gpt"), "go")).error


async def test_start_works_in_the_background(runtime):
    slow, started, finish, _ = gated_tool("read")
    run = await runtime.start(slow, None)
    await started.wait()
    assert (await runtime.resume(run.id)).status == "running"
    finish.set()
    while (await runtime.get(run.id)).status != "done":
        await asyncio.sleep(0.01)


async def test_cancelling_the_caller_lets_a_write_finish_and_leaves_the_run_ready(runtime):
    slow, started, finish, ended = gated_tool("write")
    running = asyncio.create_task(runtime.run(slow, None, id="r"))
    await started.wait()
    running.cancel()
    asyncio.get_running_loop().call_later(0.02, finish.set)
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await runtime.get("r")).status == "running"
    assert ((await runtime.resume("r")).status, ended) == ("done", [1])


async def test_cancel_from_another_runtime_lets_a_write_finish_and_starts_no_other(runtime, store):
    slow, started, finish, ended = gated_tool("write")
    pay, paid = payer()

    async def flow(_):
        await slow()
        await pay(1)

    running = asyncio.create_task(runtime.run(flow, None, id="r"))
    await started.wait()
    asyncio.get_running_loop().call_later(0.2, finish.set)
    async with Runtime(store) as other:
        await other.cancel("r")
    await running  # either runtime may be the one that ends it
    run = await runtime.get("r")
    assert (run.status, run.stop.gaps, ended, paid) == ("cancelled", [], [1], [])
    assert run.stop.partial == [{"tool": "slow", "arguments": {}, "result": None}]


async def test_cancelling_a_waiting_run_closes_its_requests_and_names_unknown_outcomes(runtime):
    @tool(effect="write", needs_approval=False)
    def charge(amount: int) -> None:
        raise ConnectionError

    waiting = await runtime.run(charge, 5)
    run = await runtime.cancel(waiting.id)
    assert (run.status, run.requests) == ("cancelled", [])
    assert run.stop.gaps == ["The outcome of charge {'amount': 5} is unknown."]
    with pytest.raises(Conflict):
        await runtime.decide(waiting.requests[0].id, "happened", by="dana")


async def test_retry_after_a_code_fix_keeps_the_finished_work(runtime):
    pay, paid = payer()
    divisor = [0]

    async def flow(_):
        await pay(1)
        share = 10 // divisor[0]
        return await pay(share)

    run = await runtime.run(flow, None)
    assert run.error.startswith("ZeroDivisionError")
    divisor[0] = 2
    run = await runtime.retry(run.id)
    assert (run.output, run.error, paid, run.usage.tool_calls) == ("paid 5", None, [1, 5], 2)


@pytest.mark.replays
async def test_a_parked_run_has_run_its_finally_blocks_with_calls_disabled_and_holds_nothing(runtime):
    pay, paid = payer()
    held = []

    class Big:
        pass

    async def flow(_):
        big = Big()
        held.append(weakref.ref(big))
        try:
            await ask("?")
        finally:
            await pay(1)

    run = await runtime.run(flow, None)
    gc.collect()
    assert (paid, held[0](), asyncio.all_tasks()) == ([], None, {asyncio.current_task()})
    assert ((await answer(runtime, run, "answer", value="x")).status, paid) == ("done", [1])


async def test_a_timeout_pauses_while_parked_and_a_long_sleep_uses_wall_time(runtime, monkeypatch):
    async def flow(_):
        async with asyncio.timeout(100):
            await ask("?")
            await asyncio.sleep(86_400)
        return "woke"

    run = await answer(runtime, await runtime.run(flow, None), "answer", value="x")
    assert (run.status, run.requests, (await runtime.resume(run.id)).status) == ("waiting", [], "waiting")
    monkeypatch.setattr("time.time", lambda: run.wake_at.timestamp() + 1)
    assert (await runtime.resume(run.id)).output == "woke"


@pytest.mark.replays
async def test_recorded_time_and_randomness_are_the_same_on_replay(runtime):
    passes = []

    async def flow(_):
        passes.append((remit.now(), remit.random().random()))
        await ask("?")

    await answer(runtime, await runtime.run(flow, None), "answer", value="x")
    assert passes == passes[:1] * 2


async def test_threads_sockets_and_outside_futures_are_sent_to_a_tool(runtime):
    outside = asyncio.get_running_loop().create_future()
    for work in (
        lambda: asyncio.to_thread(int),
        lambda: asyncio.open_connection("127.0.0.1", 9),
        lambda: outside,
    ):
        assert "move this into a tool" in (await runtime.run(lambda _, work=work: work(), None)).error


async def test_a_workflow_that_can_never_go_on_fails(runtime):
    assert "can never happen" in (await runtime.run(lambda _: asyncio.Event().wait(), None)).error


async def test_a_step_awaited_outside_a_run_cannot_wait_for_a_person():
    pay, paid = payer(needs_approval=True)
    with pytest.raises(Stopped, match="run it with a Runtime"):
        await pay(1)
    assert paid == []


def test_run_sync_leaves_a_waiting_run_in_its_store(tmp_path):
    pay, paid = payer(needs_approval=True)
    run = remit.run_sync(pay, 3, store=tmp_path / "s.db")
    runtime = Runtime(tmp_path / "s.db", [pay])
    remit.block(runtime.decide(run.requests[0].id, "approve", by="dana"))
    assert (remit.block(runtime.resume(run.id)).output, paid) == ("paid 3", [3])
    remit.block(runtime.close())


def down_once():
    calls = []

    @tool(effect="read")
    def look() -> str:
        calls.append(1)
        if len(calls) == 1:
            raise ConnectionError
        return "up"

    return look


async def test_a_predicate_sees_a_write_that_only_the_failed_try_made(runtime):
    look = down_once()
    pay, paid = payer(
        needs_approval=lambda amount, ctx: amount + sum(w.arguments["amount"] for w in ctx.writes) > 500,
        repeatable=True,
    )

    async def flow(_):
        [found] = await asyncio.gather(look(), return_exceptions=True)
        if isinstance(found, Exception):
            await pay(370)
            raise found
        await pay(371)

    run = await runtime.retry((await runtime.run(flow, None)).id)
    assert (run.status, paid) == ("waiting", [370])


async def test_a_retry_charges_a_reused_call_once(runtime):
    look, other = down_once(), tool(lambda n: n, effect="read", name="other")

    async def flow(_):
        try:
            await look()
        finally:
            for n in range(4):
                await other(n)
        return await other(9)

    run = await runtime.retry((await runtime.run(flow, None, budget=Budget(tool_calls=7))).id)
    assert (run.output, run.usage.tool_calls) == (9, 7)


@pytest.mark.parametrize(
    ("shown", "status"), [(lambda found: found, "waiting"), (lambda found: "same", "done")]
)
async def test_a_retry_keeps_a_decision_only_if_its_facts_are_the_same(runtime, shown, status):
    look, found = down_once(), ["nothing"]

    async def flow(_):
        found[0] = "nothing"
        try:
            found[0] = await look()
        finally:
            await escalate("Pay?", ["yes"], facts={"found": shown(found[0])})

    run = await answer(runtime, await runtime.run(flow, None), "yes")
    assert (run.status, (await runtime.retry(run.id)).status) == ("failed", status)


async def test_an_async_generator_left_unfinished_is_closed_on_the_same_terms_on_replay(runtime):
    pay, paid = payer()

    async def pages():
        try:
            yield 1
        finally:
            await pay(1)

    async def flow(_):
        async for _ in pages():
            break
        await ask("?")

    assert ((await answer(runtime, await runtime.run(flow, None), "answer", value="x")).status, paid) == (
        "done",
        [1],
    )


async def test_in_a_burst_the_first_runs_make_their_calls_before_the_last_are_set_up():
    order = []

    @tool(effect="read")
    async def call(number: int) -> int:
        order.append("called")
        return number

    @workflow
    async def one(number: int) -> int:
        order.append(number)
        return await call(number)

    async with Runtime(":memory:") as runtime:
        runs = await asyncio.gather(*(runtime.run(one, number) for number in range(200)))
    assert [run.output for run in runs] == list(range(200))
    assert [each for each in order if each != "called"] == list(range(200))
    assert order.index("called") < order.index(199)


async def test_a_burst_is_not_held_to_two_starts_a_pass_when_other_work_makes_the_passes_slow():
    async with Runtime(":memory:") as runtime:
        burst = asyncio.gather(*(runtime.run(lambda number: number, number) for number in range(200)))
        passes = 0
        while not burst.done():
            time.sleep(0.05)
            await asyncio.sleep(0)
            passes += 1
    assert passes < 30


async def test_a_finished_run_is_freed_without_the_garbage_collector():
    agent = Agent("agent", ScriptedModel(lambda request: "Done."))
    async with Runtime(":memory:") as runtime:
        gc.collect()
        gc.disable()
        try:
            await runtime.run(agent, "Hello", id="freed")
            await asyncio.sleep(0)
            left = [each for each in gc.get_objects() if type(each) is Execution and each.run_id == "freed"]
        finally:
            gc.enable()
    assert left == []
