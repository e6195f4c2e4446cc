import asyncio
from contextlib import suppress
from decimal import Decimal

import pytest

from remit import (
    Agent,
    Budget,
    ModelError,
    Runtime,
    Step,
    Stopped,
    Usage,
    UsageError,
    keep,
    remaining,
    scope,
    tool,
)
from remit.models import Price, Reply
from remit.testing import ScriptedModel
from tests.helpers import answer, scripted


@tool(effect="read")
async def tick() -> None:
    pass


@pytest.mark.parametrize("limits", [{"usd": "-1"}, {"usd": "NaN"}, {"tokens": 1.5}, {"when_spent": "go"}])
def test_a_senseless_budget_is_refused(limits):
    with pytest.raises(UsageError):
        Budget(**limits)


async def test_with_no_budget_a_default_bounds_the_calls():
    agent = scripted("a", ["ok"])

    async def forever(_):
        while True:
            await agent("go")

    with pytest.raises(Stopped, match="500 model calls"):
        await Step(forever)(None)


async def test_a_run_at_a_default_limit_says_how_to_raise_it_and_its_code_sees_the_words_of_format_1():
    agent, caught = scripted("a", ["ok"]), []

    async def forever(_):
        try:
            while True:
                await agent("go")
        except Stopped as stop:
            caught.append(str(stop))
            raise

    run = await Runtime(":memory:").run(forever, None)

    assert run.stop.message == (
        "The run reached the default limit of 500 model calls. "
        "Pass `budget=Budget(model_calls=...)` to raise it."
    )
    assert run.limits[0].message == run.stop.message
    assert caught == ["The run (by default) has spent its budget of 500 model calls."]


async def test_a_limit_shows_even_where_the_code_caught_it(runtime):
    async def flow(_):
        with suppress(Stopped):
            async with scope("inner", budget=Budget(tool_calls=99)):
                while True:
                    await tick()
        return "fine"

    run = await runtime.run(flow, None, budget=Budget(tool_calls=2))
    assert (run.output, run.usage.tool_calls) == ("fine", 2)
    assert [limit.reason for limit in run.limits] == ["tool_call_budget"]


async def test_code_that_swallows_every_stop_is_stopped_all_the_same(runtime):
    async def stubborn(_):
        while True:
            with suppress(Stopped):
                await tick()

    run = await runtime.run(stubborn, None, budget=Budget(tool_calls=1))
    assert (run.status, run.stop.reason) == ("stopped", "tool_call_budget")


async def test_calls_that_wait_for_reservations_go_first_come_first_served(runtime):
    agent = scripted("a", ["ok"], max_output_tokens=900)
    run = await runtime.run(
        lambda n: asyncio.gather(*(agent(str(i)) for i in range(n))), 20, budget=Budget(tokens=1000)
    )
    assert run.status == "done"
    assert [request.messages[0].text for request in agent.model.requests] == [str(i) for i in range(20)]


async def test_a_person_can_raise_a_spent_budget_or_stop(runtime):
    async def flow(_):
        await asyncio.gather(*(tick() for _ in range(9)))

    run = await runtime.run(flow, None, budget=Budget(tool_calls=2, when_spent="ask"))
    assert [(r.kind, r.options) for r in run.requests] == [("budget", ["raise", "stop"])]
    run = await answer(runtime, run, "raise")
    assert run.usage.tool_calls == 4
    run = await answer(runtime, run, "raise", value=3)
    assert "more than 4" in run.requests[0].details["refused"]
    run = await answer(runtime, await answer(runtime, run, "raise", value=5), "stop")
    assert (run.status, run.usage.tool_calls) == ("stopped", 5)


async def test_raising_an_inner_budget_cannot_pass_the_outer(runtime):
    async def flow(_):
        async with scope("inner", budget=Budget(tool_calls=1, when_spent="ask")):
            while True:
                await tick()

    run = await answer(runtime, await runtime.run(flow, None, budget=Budget(tool_calls=3)), "raise", value=50)
    assert (run.status, run.usage.tool_calls) == ("stopped", 3)


async def test_what_is_held_back_is_there_for_the_wrap_up(runtime):
    async def flow(_):
        with suppress(Stopped):
            async with scope("work", hold_back=Budget(tool_calls=2)):
                while True:
                    await tick()
        return remaining().tool_calls

    assert (await runtime.run(flow, None, budget=Budget(tool_calls=5))).output == 2


async def test_a_time_budget_cuts_a_hung_call_short_and_keeps_the_partial_work(runtime):
    @tool(effect="read")
    async def hang() -> None:
        await asyncio.Event().wait()

    async def flow(_):
        keep(["first half"])
        await hang()

    run = await runtime.run(flow, None, budget=Budget(active_seconds=0.05))
    assert (run.stop.reason, run.stop.partial) == ("time_budget", ["first half"])


async def test_a_timed_out_call_costs_its_reservation_and_a_refused_one_nothing(runtime):
    async def hang(request):
        await asyncio.Event().wait()

    slow = ScriptedModel(hang, price=Price(0, 1))
    slow.timeout = 0.01
    run = await runtime.run(Agent("a", slow, max_output_tokens=1000), "go")
    assert (run.status, run.usage.estimated_calls, run.usage.usd) == ("failed", 3, Decimal("0.003"))
    run = await runtime.run(
        Agent("a", ScriptedModel([ModelError("no", status=400)], price=Price(1, 1))), "go"
    )
    assert (run.usage.model_calls, run.usage.usd, run.usage.tokens) == (1, 0, 0)


async def test_cost_follows_the_cache_rates_and_an_overrun_is_shown(runtime):
    usage = Usage(input_tokens=1000, output_tokens=10, cache_read_tokens=600, cache_write_tokens=100)
    model = ScriptedModel(
        [Reply("ok", usage=usage)], price=Price(3, 15, cache_read="0.3", cache_write="3.75")
    )
    run = await runtime.run(Agent("a", model, max_output_tokens=10), "go")
    assert run.usage.usd == Decimal("0.001605")  # 300 * 3 + 600 * 0.3 + 100 * 3.75 + 10 * 15, a million
    assert run.usage.overrun_tokens == 1000 - model.input_bound(model.requests[0])
