import pytest

from remit import UsageError, tool
from remit.testing import Call
from tests.helpers import answer, notes, payer, scripted, seen


@tool(effect="read")
def look(id: int) -> str:
    return f"ticket {id} " + "x" * 400


async def test_an_answer_without_a_required_observation_is_sent_back():
    agent = scripted("a", ["I guess", Call("look", id=1), "I know"], tools=[look], require=[look])
    assert await agent("go") == "I know"
    assert [request.must_call for request in agent.model.requests] == [("look",), ("look",), ()]


async def test_a_refused_call_is_no_observation(runtime):
    run = await runtime.run(
        scripted("a", [Call("look", id="?"), "done"], tools=[look], require=["look"]), "go"
    )
    assert (run.stop.reason, run.stop.gaps) == ("invalid_reply", ["a result from look"])


def test_requiring_a_tool_that_the_agent_lacks_is_refused_when_built():
    with pytest.raises(UsageError, match="Add that to its tools"):
        scripted("a", [], require=[look])


async def test_a_check_can_compare_the_answer_with_what_was_observed():
    def quoted(answer, observations):
        return any(answer in each["result"] for each in observations) or "You never read that."

    assert (
        await scripted("a", [Call("look", id=1), "ticket 2", "ticket 1"], tools=[look], check=quoted)("go")
        == "ticket 1"
    )


async def test_repetition_is_warned_of_and_then_stopped(runtime):
    agent = scripted("a", lambda request: Call("look", id=request.turn % 2), tools=[look])
    run = await runtime.run(agent, "go")
    assert (run.stop.reason, run.usage.model_calls) == ("no_progress", 6)
    assert "made this call before" in seen(agent)
    assert (await runtime.run(agent.replace(max_repeats=None), "go")).stop.reason == "turn_limit"


async def test_the_same_call_with_a_new_result_is_progress():
    results = iter(range(99))

    @tool(effect="read")
    def poll() -> int:
        return next(results)

    assert await scripted("a", [Call("poll")] * 9 + ["ok"], tools=[poll])("go") == "ok"


async def test_the_agents_own_plan_is_in_the_trace_and_what_is_left_of_it_in_the_gaps(runtime):
    script = [Call("update_plan", done=["read"], to_do=["reply"]), Call("look", id=1)]
    run = await runtime.run(scripted("a", script, tools=[look], planning=True, max_turns=2), "go")
    assert (run.stop.gaps, run.usage.tool_calls) == (["reply"], 1)
    assert await notes(runtime, run) == ["Plan: read (done); reply"]


@pytest.mark.parametrize(
    ("summary", "carried"), [("I read 2 and 3.", "I read 2 and 3."), (Call("look", id=0), "ticket 3")]
)
async def test_compaction_keeps_the_task_the_plan_and_the_writes_across_a_restart(runtime, summary, carried):
    pay, paid = payer(needs_approval=lambda amount: amount > 1)

    def script(request):
        if "Summarise" in request.messages[-1].text:
            return summary
        if "Your plan" in request.messages[0].text:
            return [Call("pay", amount=2), "ok"][request.turn]
        opening = [Call("update_plan", done=[], to_do=["pay the rest"]), Call("pay", amount=1)]
        return opening[request.turn] if request.turn < 2 else Call("look", id=request.turn)

    agent = scripted("a", script, tools=[look, pay], planning=True, compact_after=350)
    run = await answer(runtime, await runtime.run(agent, "The task"), "approve")
    assert (run.output, paid) == ("ok", [1, 2])
    opening = agent.model.requests[-1].messages[0].text
    assert all(text in opening for text in ("The task", carried, "pay the rest", "paid 1"))
    assert len(agent.model.requests[-1].messages) == 3
