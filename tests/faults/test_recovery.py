"""Narrow moments at which a run could be stranded, or a write repeated."""

import asyncio
import secrets
import sqlite3
import threading
import time

import pytest

from remit import Runtime, StoreError, ToolError, ask, block, escalate, tool, workflow
from remit.engine import driver
from remit.journal import sqlite
from remit.memory import remember
from tests.faults.harness import PATIENCE, RUN


async def test_a_decision_made_the_instant_its_request_is_stored_is_not_lost(monkeypatch):
    @workflow
    async def greet(greeting: str) -> str:
        return f"{greeting} {await ask('Who is it?')}"

    async with Runtime(":memory:") as runtime:
        append = runtime._store.append

        async def append_and_answer(run, events):
            signalled = await append(run, events)
            for request in await runtime.requests():
                await runtime.decide(request.id, "answer", by="dana", value="Dana")
            return signalled

        monkeypatch.setattr(runtime._store, "append", append_and_answer)
        assert (await runtime.run(greet, "Hello")).output == "Hello Dana"


async def test_a_write_that_outlasts_a_shutdown_is_not_reconciled_as_never_happening(world, monkeypatch):
    monkeypatch.setattr(driver, "GRACE_SECONDS", 0.01)
    bank_answers = threading.Event()

    @tool(effect="write", needs_approval=False, reconcile=lambda: bool(world.effects("paid")))
    def pay(amount: int) -> str:
        world.did("sending")
        if len(world.effects("sending")) == 1:
            bank_answers.wait(PATIENCE)
        world.did("paid")
        return "paid"

    async with Runtime(world.store) as runtime:
        await runtime.start(pay, 5, id=RUN)
        await world.until("sending")
    async with Runtime(world.store, [pay]) as runtime:
        run = await runtime.resume(RUN)
    bank_answers.set()
    await world.until("paid")
    assert [request.kind for request in run.requests] == ["unknown_outcome"]
    assert world.effects() == ["sending", "paid"]


async def test_a_retry_reaches_a_failure_that_an_earlier_retry_had_left_behind(world):
    @tool(effect="read")
    async def flaky(name: str) -> str:
        if not world.effects(name):
            world.did(name)
            raise ToolError(f"{name} failed")
        return name

    pay = world.write("pay", needs_approval=False)

    @workflow
    async def job(input: str) -> list[str]:
        early = asyncio.create_task(flaky("early"))
        await asyncio.wait([early])
        return [await pay(1), await flaky("late"), await pay(2), await early]

    async with Runtime(":memory:") as runtime:
        assert "late failed" in (await runtime.run(job, "go", id=RUN)).error
        assert "early failed" in (await runtime.retry(RUN)).error
        assert (await runtime.retry(RUN)).output == ["pay of 1 done", "late", "pay of 2 done", "early"]
    assert world.effects("pay") == ["pay 1", "pay 2"]


@pytest.mark.parametrize("account", ["A", "\0", secrets.token_hex(4000)], ids=["plain", "nul", "long"])
async def test_a_write_that_finishes_during_a_shutdown_frees_its_lock(store, account):
    writing = asyncio.Event()

    @tool(effect="write", needs_approval=False, lock=lambda: account)
    async def pay(amount: int) -> str:
        writing.set()
        await asyncio.sleep(0.05)
        return "paid"

    async with Runtime(store) as leaving:
        await leaving.start(pay, 1)
        await writing.wait()
    async with Runtime(store) as runtime:
        assert (await runtime.run(pay, 2)).output == "paid"


@pytest.mark.parametrize(
    "forgotten",
    [
        lambda: ask("Sure?"),
        lambda: escalate("Sure?", ["yes"]),
        lambda: remember("a", 1, source="b", expires=None),
    ],
)
async def test_a_request_or_memory_that_was_never_awaited_fails_the_run(runtime, forgotten):
    async def flow(_):
        forgotten()

    assert "without `await`" in (await runtime.run(flow, None, subject="C-1")).error


def test_a_run_is_let_go_after_a_store_error_even_if_the_callers_loop_has_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    rival = sqlite3.connect(tmp_path / "runs.db", check_same_thread=False)
    jams = [lambda: rival.execute("BEGIN IMMEDIATE")]

    @tool(effect="read")
    async def jam(text: str) -> str:
        while jams:
            jams.pop()()
        return text

    first, second = Runtime(tmp_path / "runs.db"), Runtime(tmp_path / "runs.db", [jam])
    with pytest.raises(StoreError):
        block(first.run(jam, "through", id="run"))
    rival.close()
    while (run := block(second.resume("run"))).status == "running":
        time.sleep(0.05)
    assert run.output == "through"


async def test_a_store_recovers_from_a_thread_that_could_not_start(tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    async with Runtime(tmp_path / "runs.db") as runtime:
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(threading.Thread, "start", refuse)
            await runtime.run(str, 1)
        assert await runtime.runs() == []
