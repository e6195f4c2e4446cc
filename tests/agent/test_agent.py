import asyncio
from typing import Literal

import pytest
from pydantic import BaseModel

from remit import Budget, Context, ModelError, UsageError, tool, workflow
from remit.models import Reply, ToolCall
from remit.patterns import chain
from remit.testing import Call
from tests.helpers import payer, scripted, seen


class Ticket(BaseModel):
    id: int
    label: str


@tool(effect="read")
def look(id: int) -> str:
    return f"ticket {id}"


def brief(name):
    return Call(name, objective="Do it", must_find=["a result"])


def test_an_agent_is_immutable_and_replace_makes_a_copy():
    agent = scripted("a", ["ok"], tools=[look], budget=Budget(tokens=9))
    with pytest.raises(AttributeError, match="replace"):
        agent.name = "b"
    copy = agent.replace(instructions="Be brief.")
    assert (copy.instructions, copy.tools, copy.budget, agent.instructions) == (
        "Be brief.",
        (look,),
        agent.budget,
        "",
    )


def test_a_bare_function_is_not_a_tool():
    with pytest.raises(UsageError, match="@tool"):
        scripted("a", [], tools=[len])


async def test_typed_output_is_validated_and_corrected():
    agent = scripted("a", ["not json", {"id": "x"}, '```json\n{"id": 1, "label": "bug"}\n```'], output=Ticket)
    assert await agent("go") == Ticket(id=1, label="bug")
    assert "label: Field required" in seen(agent)
    assert await scripted("a", ["bug"], output=Literal["bug", "idea"])("go") == "bug"


@pytest.mark.parametrize(
    ("reply", "reason", "calls"),
    [
        ("{", "invalid_reply", 3),
        ("", "unfinished", 3),
        (Reply("No.", stop="refused"), "refused", 1),
        ("x" * 999, "cut_off", 3),
    ],
    ids=["invalid", "empty", "refused", "cut off"],
)
async def test_bad_replies_get_a_bounded_correction_and_a_named_stop(runtime, reply, reason, calls):
    agent = scripted("a", [Call("look", id=1), reply], tools=[look], output=Ticket, max_output_tokens=100)
    run = await runtime.run(agent, "go")
    assert (run.stop.reason, run.usage.model_calls) == (reason, calls + 1)
    assert run.stop.partial == [{"tool": "look", "arguments": {"id": 1}, "result": "ticket 1"}]


async def test_a_check_can_send_an_answer_back_and_use_a_tool():
    async def matches(answer):
        return answer == await look(1) or "That is not the ticket."

    agent = scripted("a", ["ticket 2", "ticket 1"], check=matches)
    assert (await agent("go"), "That is not the ticket." in seen(agent)) == ("ticket 1", True)


async def test_every_call_gets_one_result_and_another_agents_tool_is_refused():
    _, paid = payer()
    calls = (
        ToolCall("1", "look", {"id": 1}),
        ToolCall("1", "pay", {"amount": 1}),
        ToolCall("", "look", "{oops"),
    )
    agent = scripted("a", [Reply(calls=calls), "ok"], tools=[look])
    await agent("go")
    _, reply, *results = agent.model.requests[-1].messages
    assert [result.call_id for result in results] == [call.id for call in reply.calls]
    assert (len({r.call_id for r in results}), [r.is_error for r in results], paid) == (
        3,
        [False, True, True],
        [],
    )


async def test_a_passing_provider_error_is_tried_again():
    replies = iter([ModelError("busy", status=429), ModelError("oops", status=500), "ok"])
    assert await scripted("a", lambda request: next(replies))("go") == "ok"


async def test_instructions_can_be_made_from_the_context(runtime):
    def instructions(ctx: Context):
        return f"You serve {ctx.data['customer']}."

    agent = scripted("a", ["ok"], instructions=instructions)
    await runtime.run(agent, "go", context={"customer": "Ann"})
    assert agent.model.requests[0].instructions == "You serve Ann."


async def test_a_sub_agent_needs_a_full_brief_and_sees_nothing_else():
    worker = scripted("worker", ["found"])
    boss = scripted("boss", [Call("worker", objective="Look"), brief("worker"), "ok"], tools=[worker])
    await boss("a secret")
    assert "must_find: Field required" in seen(boss)
    assert (len(worker.model.requests), "Do it" in seen(worker), "secret" in seen(worker)) == (1, True, False)


async def test_a_declared_input_and_a_workflows_parameter_are_a_tools_arguments():
    @workflow
    async def double(number: int) -> int:
        return number * 2

    filer = scripted("filer", ["filed"], input=Ticket)
    boss = scripted(
        "boss", [[Call("double", number=21), Call("filer", id=1, label="bug")], "ok"], tools=[double, filer]
    )
    await boss("go")
    assert [message.text for message in boss.model.requests[-1].messages[-2:]] == ["42", "filed"]


async def test_a_sub_agent_that_stops_reports_why(runtime):
    worker = scripted("worker", lambda r: Call("look", id=r.turn), tools=[look], budget=Budget(tool_calls=1))
    boss = scripted("boss", [brief("worker"), "ok"], tools=[worker])
    run = await runtime.run(boss, "go")
    assert ("tool_call_budget" in seen(boss), "ticket 0" in seen(boss), len(run.limits)) == (True, True, 1)


@pytest.mark.parametrize(("max_depth", "started"), [(1, 0), (2, 1)])
async def test_sub_agents_delegate_further_only_when_the_depth_is_raised(max_depth, started):
    leaf = scripted("leaf", ["ok"])
    middle = scripted("middle", [brief("leaf"), "ok"], tools=[leaf], max_depth=9)
    await scripted("top", [brief("middle"), "ok"], tools=[middle], max_depth=max_depth)("go")
    assert len(leaf.model.requests) == started


@pytest.mark.parametrize(("writers", "expected"), [(None, [1]), (["a"], [1]), (["a", "b"], [1, 2]), ([], [])])
async def test_a_second_writer_is_an_error_before_it_spends_unless_it_is_named(runtime, writers, expected):
    pay, paid = payer()
    a, b = (scripted(name, [Call("pay", amount=n), "ok"], tools=[pay]) for n, name in enumerate("ab", 1))

    @workflow(writers=writers)
    async def flow(_):
        await a("go")
        await b("go")

    run = await runtime.run(flow, None)
    assert (paid, run.usage.model_calls) == (expected, 2 * len(expected))
    assert run.status == "done" if len(expected) == 2 else "writers" in run.error


async def test_a_write_tool_wrapped_in_a_pattern_still_makes_its_agent_a_writer(runtime):
    agent = scripted("a", ["ok"], tools=[chain(payer()[0])])
    assert (
        "not named in `writers`" in (await runtime.run(workflow(agent, name="flow", writers=[]), "go")).error
    )


async def test_a_model_that_cancels_itself_fails_the_run_and_is_charged(runtime):
    run = await runtime.run(scripted("a", [asyncio.CancelledError()]), "go")
    assert (run.status, run.usage.estimated_calls) == ("failed", 1)


@pytest.mark.parametrize(
    ("writers", "expected"), [(None, [1]), (["a"], [1]), (["a", "b"], [1, 2]), (["refund"], [1, 2])]
)
async def test_a_write_through_a_workflow_tool_is_the_calling_agents(runtime, writers, expected):
    pay, paid = payer()
    refund = workflow(lambda amount: pay(amount), name="refund")
    a, b = (
        scripted(name, [Call("refund", amount=n), "ok"], tools=[refund]) for n, name in enumerate("ab", 1)
    )
    await runtime.run(workflow(chain(a, b), name="flow", writers=writers), "go")
    assert paid == expected


async def test_a_coordinator_may_call_a_workflow_that_writes_and_also_the_writer():
    pay, paid = payer()
    notify = workflow(lambda amount: pay(amount), name="notify")
    billing = scripted("billing", [Call("pay", amount=2), "ok"], tools=[pay])
    script = [Call("notify", amount=1), brief("billing"), Call("notify", amount=3), "ok"]
    await scripted("boss", script, tools=[notify, billing])("go")
    assert paid == [1, 2, 3]


async def test_naming_an_agent_does_not_lift_its_own_read_only(runtime):
    pay, paid = payer()
    agent = scripted("a", [Call("pay", amount=1), "ok"], tools=[pay], read_only=True)
    assert ((await runtime.run(workflow(agent, name="flow", writers=["a"]), "go")).status, paid) == (
        "done",
        [],
    )
