"""A write is never silently repeated: not by a crash, a retry or a second worker."""

import asyncio
import time

import pytest

from remit import Agent, ModelError, Runtime, tool, workflow
from remit.testing import Call
from tests.faults.harness import PATIENCE, PROCESSES, RUN, Child, Killed, heard


def slow_write(world):
    @tool(effect="write", needs_approval=False)
    async def migrate(name: str) -> str:
        world.did("migrate")
        await world.until("finish")
        return "migrated"

    return migrate


async def look_for_work_a_day_later(app):
    real = time.time
    time.time = lambda: real() + 86_400  # this process only: any lease would have run out long ago
    async with app.runtime() as runtime:
        return {(await runtime.resume(RUN)).status for _ in range(20)}


async def test_a_slow_write_starts_once_while_another_worker_looks_for_work(world):
    app = world.app(slow_write)
    first = app.start()
    await world.until("migrate")
    seen = Child(look_for_work_a_day_later, app).result()
    world.did("finish")
    assert (seen, first.result().output) == ({"running"}, "migrated")
    assert world.effects("migrate") == ["migrate"]


def charging(world, failures, own_retry):
    def script(request):
        if request.turn == 0:
            return Call("charge", amount=30)
        failing = len(world.effects("model agent 1")) <= failures
        return ModelError("server error", status=500, retry_after=0.001) if failing else "charged"

    agent = Agent("till", world.model(script), tools=[world.write("charge", needs_approval=False)])

    @workflow
    async def checkout(order: str) -> str:
        try:
            return await agent(order)
        except ModelError:
            if not own_retry:
                raise
        return await agent(order)

    return checkout


@pytest.mark.parametrize(
    ("failures", "own_retry", "status"),
    [(1, False, "done"), (3, True, "done"), (3, False, "failed")],
    ids=["by the agent", "by the workflow", "by an operator"],
)
def test_a_step_retried_after_a_server_error_does_not_charge_again(world, failures, own_retry, status):
    app = world.app(charging, failures=failures, own_retry=own_retry)
    assert app.run().status == status
    assert app.call("retry", RUN).output == "charged"
    assert world.effects("charge") == ["charge 30"]


def dying_payer(world):
    @tool(effect="write", needs_approval=False)
    def pay(amount: int) -> str:
        world.did(f"pay {amount}")
        world.crash_once()
        return "paid"

    @tool(effect="read")
    def balance() -> int:
        return 7

    def script(request):
        if request.turn == 0:
            return [Call("balance"), Call("pay", amount=9)]
        _, reply, *results = request.messages
        assert [result.call_id for result in results] == [call.id for call in reply.calls]
        return heard(request)

    return Agent("payer", world.model(script), tools=[pay, balance])


@pytest.mark.parametrize(("choice", "payments"), [("happened", 1), ("did_not_happen", 2)])
def test_a_write_cut_off_by_a_kill_is_put_to_a_person_and_not_run_again_unasked(world, choice, payments):
    app = world.app(dying_payer)
    with pytest.raises(Killed):
        app.run()
    [request] = app.resume().requests
    assert (request.kind, request.tool, request.arguments) == ("unknown_outcome", "pay", {"amount": 9})
    assert app.call("retry", RUN).requests == [request]
    assert world.effects("pay") == ["pay 9"]
    app.decide(request, choice, value="paid" if choice == "happened" else None)
    assert app.resume().output == "7 | paid"
    assert len(world.effects("pay")) == payments


def gated(world):
    return world.write("refund")


async def resume_each_at_a_barrier(app, ids, barrier):
    async with app.runtime() as runtime:
        statuses = []
        for id in ids:
            barrier.wait(PATIENCE)
            statuses.append((await runtime.resume(id)).status)
        return statuses


async def test_two_processes_that_resume_one_run_together_cause_one_effect(world):
    app, barrier = world.app(gated), PROCESSES.Barrier(2)
    async with Runtime(world.store) as runtime:
        runs = [await runtime.run(gated(world), amount) for amount in range(60)]
        for run in runs:
            await runtime.decide(run.requests[0].id, "approve", by="dana")
    rivals = [Child(resume_each_at_a_barrier, app, [run.id for run in runs], barrier) for _ in range(2)]
    outcomes = {tuple(sorted(pair)) for pair in zip(*(rival.result() for rival in rivals), strict=True)}
    assert outcomes - {("done", "done")} == {("done", "running")}
    assert world.effects() == [f"refund {amount}" for amount in range(60)]


def racing(world, fast):
    @tool(effect="read")
    async def quote(supplier: str) -> str:
        if supplier != fast:
            await world.until(f"chose {fast}")
        return supplier

    @tool(effect="idempotent", needs_approval=False)
    def choose(supplier: str) -> str:
        world.did(f"chose {supplier}")
        world.crash_once()
        return supplier

    @workflow
    async def buy(item: str) -> str:
        tasks = [asyncio.create_task(quote(supplier)) for supplier in "ab"]
        [winner], _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return await choose(winner.result())

    return buy


@pytest.mark.parametrize(("first", "second"), ["ab", "ba"])
def test_a_race_has_the_same_winner_after_a_crash_with_the_delays_reversed(world, first, second):
    with pytest.raises(Killed):
        world.app(racing, fast=first).run()
    assert world.app(racing, fast=second).resume().output == first
    assert set(world.effects("chose")) == {f"chose {first}"}


async def test_no_task_or_late_write_outlives_a_run_in_which_a_branch_raised(world):
    late_write = world.write("late", needs_approval=False)

    @tool(effect="read")
    async def linger() -> None:
        try:
            world.did("lingering")
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.02)
            world.did("cleaned up")

    @tool(effect="read")
    async def broken() -> None:
        await world.until("lingering")
        raise RuntimeError("broken")

    async def after(waiting):
        await waiting
        await late_write(1)

    @workflow
    async def both(input: str) -> None:
        await asyncio.gather(after(asyncio.sleep(30)), after(linger()), broken())

    before = asyncio.all_tasks()
    async with Runtime(":memory:") as runtime:
        run = await runtime.run(both, "go")
        assert asyncio.all_tasks() == before
    assert (run.status, run.error, run.wake_at) == ("failed", "RuntimeError: broken", None)
    assert world.effects() == ["lingering", "cleaned up"]
