import asyncio

import pytest

from remit import Budget, Conflict, Pool, Runtime, StopReason, UsageError, tool, workflow
from remit.testing import Call
from tests.helpers import payer, scripted


def clerk(**options):
    pay, paid = payer()
    return scripted(
        "clerk", [*(Call("pay", amount=n) for n in (1, 2, 3)), "Done."], tools=[pay], **options
    ), paid


@pytest.mark.parametrize("own", [False, True], ids=["the run's budget", "the step's budget"])
@pytest.mark.parametrize("dimension", ["model_calls", "tool_calls"])
async def test_a_run_goes_on_from_where_its_budget_stopped_it(runtime, dimension, own):
    budget = Budget(**{dimension: 1})
    agent, paid = clerk(budget=budget if own else None)
    run = await runtime.run(agent, "Pay.", budget=None if own else budget)
    assert (await runtime.retry(run.id)).updated_at == run.updated_at
    assert (await runtime.retry(run.id, budget=Budget(**{dimension: 2}))).status == "stopped"
    assert paid == [1, 2]
    done = await runtime.retry(run.id, budget=Budget(**{dimension: 4}))
    assert (done.output, done.stop, paid) == ("Done.", None, [1, 2, 3])
    assert (done.usage.model_calls, done.usage.tool_calls, len(agent.model.requests)) == (4, 3, 4)


async def test_a_token_budget_can_be_raised(runtime):
    agent, paid = clerk(max_output_tokens=64)
    run = await runtime.run(agent, "Pay.", budget=Budget(tokens=200))
    assert run.stop.reason == StopReason.TOKEN_BUDGET
    assert (await runtime.retry(run.id, budget=Budget(tokens=10_000))).output == "Done." and paid == [1, 2, 3]


async def test_parallel_work_is_kept(runtime):
    pay, paid = payer()

    @workflow
    async def batch(count: int) -> int:
        return len(await asyncio.gather(*map(pay, range(count))))

    run = await runtime.run(batch, 8, budget=Budget(tool_calls=3))
    assert (await runtime.retry(run.id, budget=Budget(tool_calls=8))).output == 8
    assert sorted(paid) == list(range(8))


async def test_a_time_budget_can_be_raised(runtime):
    hangs = [True]

    @tool(effect="read")
    async def look(_: str) -> str:
        return await asyncio.Future() if hangs and hangs.pop() else "found"

    run = await runtime.run(look, "", budget=Budget(active_seconds=0.3))
    assert run.stop.reason == StopReason.TIME_BUDGET
    assert (await runtime.retry(run.id, budget=Budget(active_seconds=60))).output == "found"


async def test_a_run_that_a_pool_stopped_goes_on_once_the_pool_has_room(store):
    agent, paid = clerk()
    async with Runtime(store, pools=[Pool("all", model_calls=2)]) as runtime:
        run = await runtime.run(agent, "Pay.")
        assert (await runtime.retry(run.id)).status == run.status == "stopped"
    async with Runtime(store, [agent], pools=[Pool("all", model_calls=4)]) as runtime:
        assert (await runtime.retry(run.id)).output == "Done." and paid == [1, 2, 3]


@pytest.mark.parametrize("budget", [Budget(model_calls=1), Budget(tokens=10**6)])
async def test_a_budget_that_would_not_help_is_refused(runtime, budget):
    run = await runtime.run(clerk()[0], "Pay.", budget=Budget(model_calls=1))
    with pytest.raises(UsageError, match="higher `model_calls`"):
        await runtime.retry(run.id, budget=budget)
    assert (await runtime.get(run.id)).updated_at == run.updated_at


async def test_a_budget_is_refused_for_a_run_that_none_stopped(runtime):
    stopped = await runtime.run(clerk(max_turns=1)[0], "Pay.")
    waiting = await runtime.run(payer(needs_approval=True)[0], 5)
    for run, why in ((stopped, "No budget or pool stopped it"), (waiting, "has not stopped")):
        with pytest.raises(Conflict, match=why):
            await runtime.retry(run.id, budget=Budget(model_calls=9))
