import asyncio
from decimal import Decimal

import pytest

from remit import Agent, Pool, Runtime, UsageError, escalate, tool, workflow
from remit.controls import pools
from remit.models import Price
from remit.testing import ScriptedModel
from tests.helpers import answer, scripted


async def test_two_runtimes_never_pass_a_shared_pool(store):
    async def slowly(request):
        await asyncio.sleep(0.01)
        return "word " * 300

    agent = Agent("writer", ScriptedModel(slowly, price=Price(3, 15)), max_output_tokens=400)
    pool = Pool("all", usd="0.05")
    async with Runtime(store, pools=[pool]) as one, Runtime(store, pools=[pool]) as two:
        runs = await asyncio.gather(*(each.run(agent, "Go.") for each in (one, two) for _ in range(15)))
        spent = sum(run.usage.usd for run in runs)
        assert Decimal("0.04") < spent <= Decimal("0.05") and (await one.spent("all")).usd == spent
    assert {run.stop.reason for run in runs if run.stop} >= {"usd_budget"}


async def test_each_subject_and_day_has_its_own_allowance(store, monkeypatch):
    agent = scripted("writer", ["Hi."])
    async with Runtime(store, pools=[Pool("each", model_calls=1, per=("subject", "day"))]) as runtime:
        runs = [await runtime.run(agent, "Go.", subject=who) for who in "aab"]
        monkeypatch.setitem(pools._PERIODS, "day", "another day")
        runs.append(await runtime.run(agent, "Go.", subject="a"))
    assert [run.status for run in runs] == ["done", "stopped", "done", "done"]
    assert "pool each" in runs[1].limits[0].message


async def test_a_money_pool_refuses_an_unpriced_model(store):
    agent = Agent("writer", ScriptedModel(["Hi."], price=None))
    async with Runtime(store, pools=[Pool("all", usd=1)]) as runtime:
        assert "no known price" in (await runtime.run(agent, "Go.")).error
    assert not agent.model.requests


@pytest.mark.parametrize("options", [{}, {"usd": 1, "per": "week"}, {"usd": -1}])
def test_a_pool_that_limits_nothing_is_refused(options):
    with pytest.raises(UsageError):
        Pool("all", **options)


async def test_an_escalation_takes_the_audience_of_the_call_that_it_approves(runtime):
    @tool(effect="write", audience="finance")
    def pay(amount: int) -> int:
        return amount

    @workflow
    async def flow(amount: int):
        await escalate("Pay?", {"pay": pay.propose(amount)})
        return await pay(amount)

    run = await runtime.run(flow, 5)
    assert (run.requests[0].audience, await runtime.requests(audiences=["support"])) == ("finance", [])
    assert (await answer(runtime, run, "pay")).output == 5
