import json

import pytest

from remit import Drift, UsageError, workflow
from remit.testing import Call, ScriptedModel, fork, replay
from tests.helpers import answer, payer, scripted


@pytest.fixture
async def recorded(runtime):
    pay, paid = payer(needs_approval=True)
    agent = scripted("clerk", [Call("pay", amount=5), "Paid."], tools=[pay], instructions="Old.")
    run = await answer(runtime, await runtime.run(flow_of(agent), "Go."), "approve")
    return agent, paid, json.loads(json.dumps(await runtime.export(run.id)))


def flow_of(agent, after=str.upper):
    @workflow
    async def flow(text: str) -> str:
        return after(await agent(text))

    return flow


def test_a_replay_needs_no_model_and_notices_other_calls_or_another_output(recorded):
    agent, paid, journal = recorded
    assert replay(flow_of(agent.replace(model="anthropic:none")), journal) == "PAID."
    for changed, said in [(flow_of(agent, str.lower), "paid."), (flow_of(agent.replace(tools=[])), "pay")]:
        with pytest.raises(Drift, match=said):
            replay(changed, journal)
    assert (paid, len(agent.model.requests)) == ([5], 2)


@pytest.mark.parametrize(("at", "writes"), [("clerk", [9]), ("pay", [5]), ("clerk.2", [])])
async def test_a_fork_uses_the_new_model_and_prompt_and_runs_no_write(recorded, at, writes):
    agent, paid, journal = recorded
    other = ScriptedModel([Call("pay", amount=9), "Settled."])
    outcome = await fork(flow_of(agent.replace(instructions="New.")), journal, at, models=other)
    assert (outcome.run.output, [write.arguments["amount"] for write in outcome.writes]) == (
        "SETTLED.",
        writes,
    )
    assert (paid, other.requests[-1].instructions, outcome.run.usage.model_calls) == ([5], "New.", 2)


async def test_a_bad_journal_or_call_is_named(recorded):
    agent, _, journal = recorded
    with pytest.raises(UsageError, match=r"clerk\.1, pay\.1, clerk\.2"):
        await fork(flow_of(agent), journal, "refund")
    for bad in ({}, journal | {"events": journal["events"][1:]}, journal | {"remit_journal": 99}):
        with pytest.raises(UsageError, match="journal"):
            replay(flow_of(agent), bad)
