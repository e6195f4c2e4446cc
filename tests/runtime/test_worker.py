import asyncio
from contextlib import asynccontextmanager

import pytest

from remit import Runtime, UsageError, ask, escalate, tool, workflow
from remit.runtime import notices
from tests.helpers import payer, until


@asynccontextmanager
async def working(store, *workflows, on_request=None, **options):
    stop = asyncio.Event()
    async with Runtime(store, workflows, on_request=on_request) as runtime:
        worker = asyncio.create_task(runtime.work(stop=stop, **options))
        try:
            yield runtime
        finally:
            stop.set()
            await worker


@workflow
async def question(deadline: float | None):
    return await ask("Well?", deadline=deadline, fallback="nobody")


async def test_it_takes_decided_runs_on_and_fires_deadlines(runtime, store):
    decided, timed = await runtime.run(question, None), await runtime.run(question, 0.3)
    async with working(store, question):
        await runtime.decide(decided.requests[0].id, "answer", by="dana", value="yes")
        assert [(await until(runtime, run.id, "done")).output for run in (decided, timed)] == [
            "yes",
            "nobody",
        ]


async def test_it_keeps_to_its_concurrency(store):
    busy, counts = set(), []

    @tool(effect="read")
    async def slow(number: int) -> None:
        busy.add(number)
        counts.append(len(busy))
        while max(counts) < 3:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.02)
        busy.remove(number)

    async with working(store, step := slow.as_step(), concurrency=3) as runtime:
        for run in [await runtime.start(step, number, queue=True) for number in range(10)]:
            await until(runtime, run.id, "done")
    assert (max(counts), len(counts)) == (3, 10)


async def test_a_drain_lets_a_short_run_end_and_leaves_a_long_one_ready(runtime, store):
    pay, paid = payer()

    @workflow
    async def flow(seconds: float):
        await pay(1)
        await asyncio.sleep(seconds)

    async with working(store, flow, drain=1.5):
        runs = [await runtime.start(flow, seconds, queue=True) for seconds in (0.2, 50)]
        while len(paid) < 2:
            await asyncio.sleep(0.01)
    short, long = [await runtime.get(run.id) for run in runs]
    assert (short.status, long.status, bool(long.wake_at), len(paid)) == ("done", "running", True, 2)


async def test_a_run_that_drifted_says_so_and_holds_up_no_other(runtime, store):
    async def changed(deadline: float | None):
        return deadline and (await escalate("Other?", ["ok"])).choice

    old = await runtime.run(question, 0.2)
    async with working(store, new := question.replace(fn=changed)) as worker:
        while not (run := await runtime.get(old.id)).error:
            await asyncio.sleep(0.01)
        assert "no longer matches" in run.error
        await until(worker, (await worker.start(new, None)).id, "done")


async def test_a_notice_that_failed_is_sent_again_by_another_process(store, monkeypatch, caplog):
    monkeypatch.setattr(notices, "BACKOFF_SECONDS", 0)
    heard = asyncio.Queue()

    def down(request):
        raise OSError("https://hooks.example/secret")

    async with Runtime(store, on_request=down) as first:
        run = await first.run(question, None)
    async with working(store, question, on_request=heard.put):
        assert await heard.get() == run.requests[0]
    assert heard.empty() and "OSError" in caplog.text and "secret" not in caplog.text


async def test_sleepers_and_a_workflow_that_exits_hold_up_no_other_run(store):
    @workflow
    async def flow(seconds: int):
        if not seconds:
            raise SystemExit(2)
        await asyncio.sleep(seconds)

    async with working(store, flow, question, concurrency=1, drain=0) as runtime:
        _, exits = [await runtime.start(flow, seconds, queue=True) for seconds in (59, 0)]
        async with asyncio.timeout(30):
            assert "SystemExit" in (await until(runtime, exits.id, "failed")).error


async def test_a_step_cannot_run_under_the_name_of_another_that_is_listed(store):
    async with Runtime(store, [question]) as runtime:
        with pytest.raises(UsageError, match="another name"):
            await runtime.start(question.replace(read_only=True), None, queue=True)
