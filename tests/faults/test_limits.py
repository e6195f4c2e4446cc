"""Budgets, guards and tool access hold under nesting and parallel work."""

import asyncio
from decimal import Decimal

import pytest

import remit
from remit import Agent, Budget, Runtime, Stopped, Usage, tool, workflow
from remit.models import Price, Reply
from remit.testing import Call, ScriptedModel
from tests.faults.harness import calling


@pytest.fixture
async def runtime():
    async with Runtime(":memory:") as runtime:
        yield runtime


def brief(name):
    return Call(name, objective="Do it.", must_find=[])


@pytest.mark.parametrize("budget", [Budget(model_calls=5), Budget(usd="0.55")], ids=["calls", "money"])
async def test_eight_workers_share_one_limit(world, runtime, budget):
    async def ten_cents(request):
        await asyncio.sleep(0.005)
        world.did(f"tokens {request.max_output_tokens}")
        return Reply("answer", usage=Usage(0, request.max_output_tokens))

    worker = Agent("worker", world.model(ten_cents, price=Price(0, 1000)), max_output_tokens=100)

    @workflow(budget=budget)
    async def team(task: str) -> int:
        results = await asyncio.gather(*(worker(f"part {n}") for n in range(8)), return_exceptions=True)
        return sum(isinstance(result, Stopped) for result in results)

    run = await runtime.run(team, "go")
    assert world.effects("tokens") == ["tokens 100"] * 5
    assert (run.output, run.usage.usd, len(run.limits)) == (3, Decimal("0.5"), 1)


async def test_a_looping_grandchild_is_held_to_the_budget_of_the_root(world, runtime):
    look = tool(lambda page: "nothing yet", effect="read", name="look")
    loop = world.model(lambda request: Call("look", page=request.turn))
    grandchild = Agent("grandchild", loop, tools=[look], max_turns=99, budget=Budget(model_calls=99))
    child = Agent("child", world.model(calling(brief("grandchild"))), tools=[grandchild])
    root = Agent("root", world.model(calling(brief("child"))), tools=[child], max_depth=2)
    run = await runtime.run(root, "go", budget=Budget(model_calls=10))
    assert (run.status, run.stop.reason) == ("stopped", "model_call_budget")
    assert len(world.effects("model")) == 10


@pytest.mark.parametrize(("left", "caps"), [(100, [100]), (5, [])])
async def test_the_output_cap_is_lowered_to_what_remains_or_no_request_is_sent(runtime, left, caps):
    model = ScriptedModel(["answer"], price=Price(0, 1000))
    await runtime.run(Agent("writer", model), "go", budget=Budget(usd=Decimal(left) / 1000))
    assert [request.max_output_tokens for request in model.requests] == caps


async def test_a_money_budget_refuses_an_unpriced_model_but_not_a_free_one(world, runtime):
    unpriced = await runtime.run(Agent("a", world.model(["hi"], price=None)), "go", budget=Budget(usd=1))
    assert unpriced.status == "failed" and "no known price" in unpriced.error
    assert world.effects() == []
    free = await runtime.run(Agent("b", world.model(["hi"], price=Price(0, 0))), "go", budget=Budget(usd=1))
    assert free.output == "hi"


def raises():
    raise KeyError("no such order")


async def hangs():
    await asyncio.Event().wait()


async def refuses_slowly():
    await asyncio.sleep(0.05)
    return False


@pytest.mark.parametrize(
    ("guard", "timeout", "why"),
    [(raises, 60, "no such order"), (hangs, 0.05, "no answer within"), (refuses_slowly, 60, "refused")],
)
async def test_a_tool_never_runs_unless_its_guard_passes_and_the_trace_says_why(
    world, runtime, guard, timeout, why
):
    refund = world.write("refund", needs_approval=False, guard=guard, timeout=timeout)
    run = await runtime.run(
        Agent("clerk", world.model(calling(Call("refund", amount=1))), tools=[refund]), "go"
    )
    assert run.status == "done" and world.effects("refund") == []
    [check] = [node for node in (await runtime.trace(run.id)).walk() if node.kind == "check"]
    assert "guard" in check.message and why in check.message


def delegating(world, name, *tools, **options):
    refund = world.write("refund", needs_approval=False)
    writer = Agent("writer", world.model(calling(Call("refund", amount=1))), tools=[refund])
    return Agent(name, world.model(calling(brief("writer"))), tools=[writer, *tools], **options)


async def test_a_critic_cannot_write_by_delegating(world, runtime):
    run = await runtime.run(delegating(world, "critic", read_only=True), "go")
    assert "read-only" in run.output and world.effects("refund") == []


async def test_a_worker_cannot_write_by_delegating(world, runtime):
    worker = delegating(world, "worker", tool(lambda: "found", effect="read", name="look"))
    lead = Agent("lead", world.model(calling(brief("worker"))), tools=[worker], max_depth=2)
    run = await runtime.run(lead, "go")
    assert "read-only" in run.output and world.effects("refund") == []


async def test_a_coordinator_can_delegate_to_the_named_writer(world, runtime):
    @workflow(writers=["writer"])
    async def desk(message: str) -> str:
        return await delegating(world, "coordinator")(message)

    assert (await runtime.run(desk, "go")).output == "refund of 1 done"
    assert world.effects("refund") == ["refund 1"]


async def test_the_blocking_entry_point_works_twice_inside_a_running_loop(world):
    step = world.write("email", needs_approval=False)
    assert [remit.run_sync(step, n, store=world.store).status for n in (1, 2)] == ["done", "done"]
    assert world.effects() == ["email 1", "email 2"]


async def test_stored_bytes_grow_in_step_with_the_number_of_turns(tmp_path):
    @tool(effect="read")
    async def page(number: int) -> str:
        return f"{number:05}" * 1000

    async def stored(turns):
        model = ScriptedModel([*(Call("page", number=n) for n in range(turns)), "finished"])
        async with Runtime(tmp_path / f"{turns}.db") as runtime:
            run = await runtime.run(Agent("reader", model, tools=[page], max_turns=turns + 1), "go")
        assert run.output == "finished"
        return sum(file.stat().st_size for file in tmp_path.glob(f"{turns}.db*") if file.is_file())

    tables = await stored(0)
    small, medium, large = [await stored(turns) - tables for turns in (100, 200, 400)]
    assert 1.8 < medium / small < 2.1 and 1.8 < large / medium < 2.1
    assert 400 * 5000 < large < 400 * 5000 * 1.5
