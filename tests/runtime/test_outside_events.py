import asyncio
import time
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from remit import Runtime, StopReason, ToolError, UsageError, tool, wait_for_event, workflow
from remit.journal import waits
from tests.helpers import until


class Payment(BaseModel):
    amount: Decimal


@workflow
async def collect(invoice: str) -> Decimal:
    return (await wait_for_event(f"paid:{invoice}", type=Payment)).amount


async def test_a_run_waits_for_its_event_and_nothing_is_in_the_inbox(runtime):
    run = await runtime.run(collect, "7")
    assert (run.status, run.waiting_for, run.requests) == ("waiting", ["paid:7"], [])
    assert await runtime.requests() == []
    await runtime.send_event("paid:8", {"amount": "1"})
    assert (await runtime.resume(run.id)).status == "waiting"
    assert await runtime.send_event("paid:7", Payment(amount="12.50"))
    done = await runtime.resume(run.id)
    assert (done.output, done.waiting_for) == (Decimal("12.50"), [])
    [node] = [each for each in (await runtime.trace(run.id)).walk() if each.kind == "event"]
    assert (node.name, node.status, node.details) == ("paid:7", "done", {"result": {"amount": "12.50"}})


async def test_an_early_event_is_kept(store):
    async with Runtime(store) as webhook:
        await webhook.send_event("paid:7", {"amount": 3})
    async with Runtime(store) as runtime:
        assert (await runtime.run(collect, "7")).output == 3


async def test_an_event_that_comes_during_the_call_that_causes_it_is_kept():
    @tool(effect="write", needs_approval=False)
    async def charge(invoice: str) -> None:
        await runtime.send_event(f"paid:{invoice}", {"amount": 4})

    @workflow
    async def bill(invoice: str) -> Decimal:
        await charge(invoice)
        return await collect(invoice)

    async with Runtime(":memory:") as runtime:
        assert (await runtime.run(bill, "7")).output == 4


async def test_a_repeated_id_is_ignored_and_each_event_goes_to_one_wait(runtime):
    sent = [await runtime.send_event("paid:7", {"amount": amount}, id=id) for amount, id in enumerate("aab")]
    assert sent == [True, False, True]
    assert [(await runtime.run(collect, "7")).output for _ in range(3)] == [0, 2, None]
    assert not await runtime.send_event("paid:7", {"amount": 9}, id="a")


async def test_a_worker_takes_the_run_on(store):
    async with Runtime(store, [collect]) as runtime, Runtime(store) as webhook:
        run = await runtime.run(collect, "7")
        worker = asyncio.create_task(runtime.work())
        await webhook.send_event("paid:7", {"amount": 5})
        assert (await until(runtime, run.id, "done")).output == 5
    await worker


async def test_an_event_that_is_not_valid_is_passed_over_with_a_warning(runtime):
    await runtime.send_event("paid:7", {"amount": "lots"})
    await runtime.send_event("paid:7", {"amount": "2"})
    run = await runtime.run(collect, "7")
    assert run.output == 2 and "passed over" in run.warnings[0]


@pytest.mark.parametrize("options", [{}, {"fallback": None}])
async def test_at_the_deadline_it_falls_back_or_stops_and_a_late_event_is_kept(runtime, options):
    @workflow
    async def impatient(key: str):
        return await wait_for_event(key, deadline=0.3, **options)

    run = await runtime.run(impatient, "paid:7")
    await asyncio.sleep(0.35)
    await runtime.send_event("paid:7", {"amount": 1})
    run = await runtime.resume(run.id)
    assert (run.status, run.output) == ("done", None) if options else run.stop.reason == StopReason.DEADLINE
    assert (await runtime.run(collect, "7")).output == 1


async def test_the_loser_of_a_race_takes_no_event(runtime):
    @workflow
    async def either(_: str):
        tasks = [asyncio.create_task(wait_for_event(key)) for key in ("a", "paid:7")]
        done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in rest:
            task.cancel()
        return done.pop().result()

    run = await runtime.run(either, "")
    await runtime.send_event("a", "first")
    assert (await runtime.resume(run.id)).output == "first"
    await runtime.send_event("paid:7", {"amount": 1})
    assert (await runtime.run(collect, "7")).output == 1


async def test_an_event_that_a_cancelled_run_never_saw_goes_to_the_next(runtime):
    first, second = [await runtime.run(collect, "7") for _ in range(2)]
    await runtime.send_event("paid:7", {"amount": 1})
    await runtime.cancel(first.id)
    assert (await runtime.resume(second.id)).output == 1


async def test_a_retry_keeps_the_event(runtime):
    problems = [ToolError("The books are closed.")]

    @tool(effect="read")
    async def check() -> None:
        if problems:
            raise problems.pop()

    @workflow
    async def book(invoice: str) -> Decimal:
        amount = await collect(invoice)
        await check()
        return amount

    await runtime.send_event("paid:7", {"amount": 6})
    failed = await runtime.run(book, "7")
    assert (failed.status, (await runtime.retry(failed.id)).output) == ("failed", 6)


async def test_an_unclaimed_event_expires(runtime, monkeypatch):
    await runtime.send_event("paid:7", {"amount": 1}, id="a")
    later = time.time() + waits.KEPT_SECONDS + 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await runtime.run(collect, "7")).status == "waiting"
    await runtime.prune(timedelta(days=1))
    assert not await runtime._store.db.run(lambda db: db.execute("SELECT 1 FROM outside_events").fetchall())


@pytest.mark.parametrize(
    ("key", "value", "why"),
    [
        ("", 1, "key is printable"),
        (7, 1, "key is printable"),
        ("k", "é" * 500_001, "limit is 1,000,000"),
        ("k", object(), "value"),
    ],
    ids=["empty key", "number as key", "too large", "not JSON"],
)
async def test_a_bad_event_is_refused(runtime, key, value, why):
    with pytest.raises(UsageError, match=why):
        await runtime.send_event(key, value)


async def test_an_event_that_an_erased_run_had_claimed_is_erased_with_it(runtime):
    await runtime.run(collect, "7", subject="ann")
    await runtime.send_event("paid:7", {"amount": 1})
    await runtime.erase("ann")
    assert (await runtime.run(collect, "7", subject="bob")).status == "waiting"


async def test_an_event_that_comes_with_the_cancellation_of_a_live_run_goes_to_the_next(runtime):
    @workflow
    async def busy(invoice: str) -> None:
        await asyncio.gather(collect(invoice), asyncio.sleep(50))

    run = await runtime.start(busy, "7")
    while not (await runtime.get(run.id)).waiting_for:
        await asyncio.sleep(0.01)

    def both(db):
        waits.send(db, "paid:7", {"amount": 1}, None)
        db.execute("UPDATE runs SET cancelling = 1")

    await runtime._store.db.run(both)
    await until(runtime, run.id, "cancelled")
    assert (await runtime.run(collect, "7")).output == 1
