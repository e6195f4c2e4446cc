from datetime import UTC, datetime

from remit import Agent, ask, workflow
from remit.models import Price
from remit.patterns import route
from remit.testing import ScriptedModel
from tests.helpers import answer


def agent(name, says="ok"):
    return Agent(name, ScriptedModel([says], price=Price("0.0375", "0.1234567890123")))


async def test_spend_is_dated_when_it_is_spent_and_adds_up_exactly(runtime):
    early, late = agent("early"), agent("late")

    @workflow
    async def flow(text: str):
        return await early(text) + await late(await ask("More?"))

    waiting, _ = await runtime.run(flow, "Hello"), await runtime.run(early, "Another run")
    since = datetime.now(UTC)
    run = await answer(runtime, waiting, "answer", value="Yes")
    costs = await runtime.costs(since=since)
    assert (costs.runs, list(costs.by_agent)) == (1, ["late"])
    assert costs.total == run.usage - waiting.usage
    assert (await runtime.costs()).by_workflow["flow"] == run.usage
    assert list((await runtime.costs(limit=1)).by_workflow) == ["early"]


async def test_a_call_counts_under_the_nearest_route_or_else_the_first(runtime):
    inner = route(agent("sub", "late"), {"late": agent("tracker"), "lost": agent("finder")}, name="inner")
    outer = route(agent("router", "shipping"), {"shipping": inner, "billing": agent("biller")})

    @workflow
    async def flow(text: str):
        return await agent("closer")(await outer(await agent("greeter")(text)))

    await runtime.run(flow, "Hello")
    by_route = (await runtime.costs()).by_route
    assert {name: usage.model_calls for name, usage in by_route.items()} == {"shipping": 3, "late": 2}
