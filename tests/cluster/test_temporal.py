import asyncio
import os
import signal
import time
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from remit import Runtime, StoreError, tool
from remit.integrations import temporal as dispatch
from remit.technova import CUSTOMER, SAMPLES, Shop, support
from tests.cluster import bank
from tests.helpers import until
from tests.technova.script import desk_model

pytestmark = pytest.mark.cluster

RUNS = int(os.environ.get("REMIT_CLUSTER_RUNS", "120"))

DESK = """
import os
from remit import Runtime
from remit.technova import Shop, support
from tests.technova.script import desk_model
runtime = Runtime(os.environ["BANK_STORE"], [support], deps=Shop("shop.db"), models=desk_model())
"""


async def holders(count):
    async with asyncio.timeout(60):
        while len(bank.lines("holding")) < count:
            await asyncio.sleep(0.02)
    return list(map(int, bank.lines("holding")))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_lost_workers_run_is_taken_over_and_it_stores_nothing_more(runtime, worker, how):
    worker(), worker()
    await runtime.start(bank.slow, None, id="run", queue=True)
    [first] = await holders(1)
    os.kill(first, how)
    began = time.monotonic()
    second = (await holders(2))[1]
    print(f"Taken over in {time.monotonic() - began:.1f} s")
    Path(f"hold-{second}").touch()
    await asyncio.sleep(0.1)
    Path("go").touch()
    before = await runtime.export("run")
    os.kill(first, signal.SIGCONT)
    await asyncio.sleep(2)
    assert await runtime.export("run") == before
    Path(f"hold-{second}").unlink()
    assert (await until(runtime, "run", "done")).output == second != first


async def test_outside_events_and_a_sagas_cancellation_go_through_temporal(runtime, worker, store):
    worker()
    await runtime.send_event("paid:early", "before")
    for id in ("early", "late", "never"):
        await runtime.start(bank.collect, id, id=id, queue=True)
    assert [(await until(runtime, id, "waiting")).waiting_for for id in ("late", "never")] == [
        ["paid:late"],
        ["paid:never"],
    ]
    async with Runtime(store) as with_no_code:
        await with_no_code.send_event("paid:late", "after")
        await with_no_code.cancel("never")
    assert [(await until(runtime, id, "done")).output for id in ("early", "late")] == ["before", "after"]
    await until(runtime, "never", "cancelled")
    assert bank.lines("released") == ["never"]


async def test_deadlines_and_cancellation_go_through_temporal_and_no_text_does(
    runtime, worker, temporal, task_queue
):
    worker()
    client = await dispatch.connect(temporal.address)
    for id, seconds in {"timed": 2, "answered": 9999, "ours": 9999, "theirs": 9999}.items():
        await runtime.start(bank.question, seconds, id=id, queue=True, context={"said": "wombat"})
    handles = {
        id: client.get_workflow_handle(f"{task_queue}/{id}") for id in ("timed", "answered", "ours", "theirs")
    }
    [request], *_ = [(await until(runtime, id, "waiting")).requests for id in ("answered", "ours", "theirs")]
    await runtime.decide(request.id, "answer", by="dana", value="wombat")
    await runtime.cancel("ours")
    await handles["theirs"].cancel()
    assert [await handle.result() for handle in handles.values()] == [
        "done",
        "done",
        "cancelled",
        "cancelled",
    ]
    assert ((await runtime.get("timed")).output, (await runtime.get("theirs")).status) == (
        "nobody",
        "cancelled",
    )
    histories = [
        b"".join(e.SerializeToString() for e in (await h.fetch_history()).events) for h in handles.values()
    ]
    assert b"waiting" in histories[0] and b"wombat" not in b"".join(histories)
    assert "TIMER_FIRED" in (await handles["timed"].fetch_history()).to_json()


async def test_a_long_run_continues_as_new(store, temporal, task_queue, monkeypatch):
    monkeypatch.setattr(dispatch, "ADVANCES_A_HISTORY", 2)
    client = await dispatch.connect(temporal.address)

    async def reply(request):
        await runtime.decide(request.id, "answer", by="dana", value="yes")

    async with Runtime(store, [bank.chatter]) as runtime:
        stop = asyncio.Event()
        working = asyncio.create_task(dispatch.work(runtime, client, task_queue=task_queue, stop=stop))
        await runtime.start(bank.chatter, 4, id="run", queue=True)
        for _ in range(4):
            await reply((await until(runtime, "run", "waiting")).requests[0])
        assert (await until(runtime, "run", "done")).output == 4
        history = await client.get_workflow_handle(f"{task_queue}/run").fetch_history()
        assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        stop.set()
        await working


async def test_a_desk_run_left_waiting_on_sqlite_finishes_on_the_cluster(cli, runtime, store, worker):
    async with Runtime("old.db", deps=Shop("shop.db"), models=desk_model()) as old:
        run = await old.run(support, SAMPLES[2], context={"customer": CUSTOMER})
    assert (await asyncio.to_thread(cli, "migrate", "old.db", store)).code == 0
    Path("desk.py").write_text(DESK)
    process = worker("desk:runtime")
    await runtime.decide(run.requests[0].id, "approve_replacement", by="dana")
    new = await runtime.start(support, SAMPLES[1], context={"customer": CUSTOMER}, queue=True)
    assert "replacement" in (await until(runtime, run.id, "done")).output
    assert "refund" in (await until(runtime, new.id, "done")).output
    assert len(Shop("shop.db").payouts()) == 2
    process.terminate()
    assert process.wait(60) == 0


async def test_the_promises_hold_through_kills_freezes_and_restarts(
    runtime, worker, postgres, temporal, monkeypatch
):
    pool = RUNS * 19 // 10  # too little for every run, so that it binds
    monkeypatch.setenv("BANK_POOL", str(pool))
    workers, random, decided, faults = [worker() for _ in range(3)], Random(1), {}, Counter()

    async def surely(call, *arguments, **options):
        while True:
            try:
                return await call(*arguments, **options)
            except StoreError:
                await asyncio.sleep(0.2)

    async def customers():
        for number in range(RUNS):
            await surely(runtime.start, bank.claim, f"A-{number}", id=f"A-{number}", queue=True)
            await asyncio.sleep(max(40 / RUNS, 0.15))

    async def staff():
        while True:
            for request in await surely(runtime.requests):
                if request.kind == "approval":
                    await surely(runtime.decide, request.id, "approve", by="dana")
                    decided[request.id] = request.run_id
            await asyncio.sleep(0.3)

    async def harm(fault):
        faults[fault] += 1
        place = random.randrange(3)
        if fault == "kill":
            workers[place].kill()
            workers[place] = worker()
        elif fault == "freeze":
            workers[place].send_signal(signal.SIGSTOP)
            asyncio.get_running_loop().call_later(8, workers[place].send_signal, signal.SIGCONT)
        else:
            server = postgres if fault == "postgres" else temporal
            await asyncio.to_thread(server.stop)
            await asyncio.sleep(1)
            await asyncio.to_thread(server.start)

    arriving, deciding = asyncio.create_task(customers()), asyncio.create_task(staff())
    plan = ["kill", "freeze", "postgres", "kill", "temporal", "freeze"]
    while plan or not arriving.done():
        await asyncio.sleep(random.uniform(3, 6))
        await harm(plan.pop(0) if plan else random.choice(["kill", "freeze"]))
    await arriving

    def settled(run):
        unknown = [each.kind for each in run.requests] == ["unknown_outcome"]
        return run.status in ("done", "stopped") or (run.status == "waiting" and unknown)

    async with asyncio.timeout(120 + RUNS):
        while not all(map(settled, runs := await runtime.runs())):
            await asyncio.sleep(1)
    deciding.cancel()
    paid, asked = Counter(bank.lines("paid")), Counter(bank.lines("asked"))
    print(
        dict(faults),
        Counter(run.status for run in runs),
        f"{len(paid)} paid, {asked.total()} of {pool} calls",
    )
    assert len(runs) == RUNS and set(paid.values()) == {1} and paid.keys() <= set(decided.values())
    assert all(run.id in paid for run in runs if run.id in decided.values() and run.status != "waiting")
    assert max(asked.values()) <= bank.CALLS_A_RUN and asked.total() <= pool
    assert any(run.stop and "pool" in run.stop.message for run in runs)


async def test_cancelling_in_temporal_lets_a_write_finish_and_a_lost_workflow_is_started_again(
    runtime, temporal, task_queue, monkeypatch
):
    writing, go = asyncio.Event(), asyncio.Event()

    @tool(effect="write", needs_approval=False)
    async def pay(amount: int) -> str:
        writing.set()
        await go.wait()
        return "paid"

    monkeypatch.setattr(dispatch, "STRANDED_SECONDS", 1)
    client, stop = await dispatch.connect(temporal.address), asyncio.Event()
    await runtime.start(pay, 5, id="paying", queue=True)
    await runtime.start(bank.question, 4, id="lost", queue=True)
    working = asyncio.create_task(dispatch.work(runtime, client, task_queue=task_queue, stop=stop))
    await until(runtime, "lost", "waiting")
    await client.get_workflow_handle(f"{task_queue}/lost").terminate()
    await writing.wait()
    await client.get_workflow_handle(f"{task_queue}/paying").cancel()
    assert (await until(runtime, "lost", "done")).output == "nobody"
    go.set()
    cancelled = (await until(runtime, "paying", "cancelled")).stop
    assert ([write["result"] for write in cancelled.partial], cancelled.gaps) == (["paid"], [])
    stop.set()
    await working
