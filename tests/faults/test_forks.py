"""A runtime that was used before a fork, as under gunicorn's preload or Celery's prefork."""

import asyncio
import os
import signal
import time

import pytest

from remit import Runtime, block, tool
from tests.faults.harness import PATIENCE, RUN, Child, Killed

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")


def in_child(work):
    """Fork, and return the child's pid. Its exit code is 0 unless `work` raises or hangs."""
    if pid := os.fork():
        return pid
    code = 1
    try:
        signal.alarm(8)
        work()
        code = 0
    finally:
        os._exit(code)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def slow_payer(world):
    @tool(effect="write", reconcile=lambda: bool(world.effects("paid")), settles_within=0)
    async def pay(order: str) -> str:
        world.did("sending")
        await world.until("bank answers")
        world.did("paid")
        return "paid"

    return pay


def two_children_resume_one_run(world):
    pay = slow_payer(world)
    runtime = Runtime(world.store, [pay])
    run = block(runtime.run(pay, "A-1", id=RUN))
    block(runtime.decide(run.requests[0].id, "approve", by="dana"))

    def resume():
        world.did(f"child saw {block(runtime.resume(RUN)).status}")

    first = in_child(resume)
    block(asyncio.wait_for(world.until("sending"), 5))
    second_code = exit_code(in_child(resume))
    world.did("bank answers")
    codes = [exit_code(first), second_code]
    status = block(runtime.get(RUN)).status
    block(runtime.close())
    return codes, status


async def in_a_thread(function, *arguments):
    return await asyncio.to_thread(function, *arguments)


def test_two_forked_children_are_two_owners_and_the_parent_works_on(world, prepare=in_a_thread):
    assert Child(prepare, two_children_resume_one_run, world).result() == ([0, 0], "done")
    assert world.effects("child") == ["child saw running", "child saw done"]
    assert world.effects("sending") == ["sending"]


def child_outlives_a_closed_parent(world):
    runtime = Runtime(world.store)
    block(runtime.run(str, 0, id="parent"))

    def work():
        block(runtime.run(str, 1, id="before"))
        world.did("child has the store open")
        block(world.until("parent has closed it"))
        block(runtime.run(str, 2, id="after"))

    child = in_child(work)
    block(world.until("child has"))
    block(runtime.close())
    world.did("parent has closed it")
    return exit_code(child)


async def test_nothing_that_a_child_stores_is_lost_when_its_parent_closes_the_store(world):
    assert Child(in_a_thread, child_outlives_a_closed_parent, world).result() == 0
    async with Runtime(world.store) as runtime:
        assert [run.id for run in await runtime.runs()] == ["after", "before", "parent"]


def forks_and_dies(world):
    @tool(effect="read")
    def report(text: str) -> str:
        if not world.effects("crash"):
            world.did(f"child {in_child(lambda: time.sleep(PATIENCE))}")
            world.crash_once()
        return text

    return report


async def test_a_child_does_not_keep_its_dead_parents_runs_alive(world):
    parent = world.app(forks_and_dies).start()
    await world.until("crash")
    child = int(world.effects("child")[0].split()[1])
    try:
        async with Runtime(world.store, [forks_and_dies(world)]) as runtime, asyncio.timeout(10):
            while (await runtime.resume(RUN)).status == "running":
                await asyncio.sleep(0.02)
    finally:
        os.kill(child, signal.SIGKILL)
    with pytest.raises(Killed):
        parent.result()
