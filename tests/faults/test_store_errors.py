"""The store fails for a moment while calls are in flight."""

import asyncio
import resource
import signal
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import pytest

from remit import Runtime, StoreError, tool
from remit.engine import driver
from remit.journal import space
from remit.runtime import runner
from remit.testing import Call
from tests.faults.harness import PATIENCE, RUN, Child
from tests.helpers import scripted, until


class Outage:
    """While it is `on`, every commit fails."""

    def __init__(self, runtime):
        self.on, database = False, runtime._store.db
        transact = database.run

        async def run(work, *, writes=True):
            if writes and self.on:
                raise StoreError("The disk is full, in a test.")
            return await transact(work, writes=writes)

        database.run = run


def slow_payment_beside_a_read(outages):
    """The outage begins once the payment's thread is running, and the read's result then meets it."""
    bank, sent, bank_answers = [], threading.Event(), threading.Event()

    @tool(effect="write", needs_approval=False, reconcile=lambda: bool(bank), settles_within=0)
    def pay() -> str:
        sent.set()
        bank_answers.wait(PATIENCE)
        bank.append("paid")
        return "receipt"

    @tool(effect="read")
    def look() -> None:
        sent.wait(PATIENCE)
        while outages:
            outages.pop().on = True

    async def settle(_):
        return (await asyncio.gather(pay(), look()))[0]

    return settle, bank, bank_answers


async def test_a_write_in_flight_keeps_its_result_through_a_store_error(runtime, monkeypatch):
    monkeypatch.setattr(driver, "GRACE_SECONDS", 0.01)
    outage = Outage(runtime)
    settle, bank, bank_answers = slow_payment_beside_a_read([outage])
    asyncio.get_running_loop().call_later(1, bank_answers.set)
    with pytest.raises(StoreError):
        await runtime.run(settle, None, id=RUN)
    outage.on = False
    run = await runtime.resume(RUN)
    assert (run.output, bank) == ("receipt", ["paid"])


async def test_closing_a_failing_store_does_not_pass_for_a_death_while_a_write_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "GRACE_SECONDS", 0.01)
    first = Runtime(tmp_path / "runs.db")
    outage = Outage(first)
    settle, bank, bank_answers = slow_payment_beside_a_read([outage])
    await first.start(settle, None, id=RUN)
    while not outage.on:
        await asyncio.sleep(0.01)
    await first.close()
    async with Runtime(tmp_path / "runs.db", [settle]) as second:
        assert (await asyncio.wait_for(second.resume(RUN), 10)).status == "running"
        bank_answers.set()
        while (await second.resume(RUN)).status == "running":
            await asyncio.sleep(0.01)
    assert bank == ["paid"]


async def test_store_errors_are_not_counted_as_crashes(runtime, store, monkeypatch):
    monkeypatch.setattr(runner, "HAND_BACK_SECONDS", 0.01)
    spells = list(range(6))

    @tool(effect="read")
    async def report(text: str) -> str:
        if spells:
            spells.pop()
            outage.on = True
        return text

    async with Runtime(store, [report]) as failing:
        outage = Outage(failing)
        await failing.start(report, "x", id=RUN, queue=True)
        while spells:
            with pytest.raises(StoreError):
                await failing.resume(RUN)
            outage.on = False
            while (row := await runtime._store.get(RUN)).owner or failing._runner.owned:
                await asyncio.sleep(0.01)
            assert (row.crashes, row.summary.error) == (0, None)
        assert (await failing.resume(RUN)).output == "x"


@pytest.mark.long
async def test_agents_that_share_locks_all_pay_through_spells_of_a_full_disk(store, monkeypatch):
    monkeypatch.setattr("remit.runtime.worker.SWEEP_SECONDS", 0.05)
    monkeypatch.setattr(runner, "HAND_BACK_SECONDS", 0.05)
    bank, stop = Counter(), asyncio.Event()

    @tool(effect="write", needs_approval=False, lock=lambda n: n % 10, reconcile=lambda n: n in bank)
    async def pay(n: int) -> None:
        await asyncio.sleep(0.03)
        bank[n] += 1
        if len(bank) % 8 == 0 and not outage.on:
            outage.on = True
            asyncio.get_running_loop().call_later(0.1, setattr, outage, "on", False)

    def script(request):
        return "Paid." if request.turn else Call("pay", n=int(request.messages[0].text))

    agent = scripted("payer", script, tools=[pay])
    async with Runtime(store, [agent]) as runtime:
        outage = Outage(runtime)
        runs = [await runtime.start(agent, str(n), queue=True) for n in range(64)]
        worker = asyncio.create_task(runtime.work(stop=stop))
        for run in runs:
            await until(runtime, run.id, "done")
        stop.set()
        await worker
    assert bank == Counter(range(64))


@contextmanager
def no_file_can_grow():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def look_with_a_full_disk(path):
    with no_file_can_grow():
        async with Runtime(path) as runtime:
            return [run.id for run in await runtime.runs()]


async def test_a_new_process_can_list_the_runs_on_a_full_disk(tmp_path):
    async with Runtime(tmp_path / "runs.db") as runtime:
        await runtime.run(str, 1, id=RUN)
    assert Child(look_with_a_full_disk, tmp_path / "runs.db").result() == [RUN]


async def test_prune_uses_the_reserve_on_a_full_disk_and_shrinks_the_file(tmp_path):
    path = tmp_path / "runs.db"
    async with Runtime(path) as runtime:
        for number in range(20):
            await runtime.run(len, "x" * 200_000 + str(number))
    before, reserve = path.stat().st_size, space._reserve(path)
    assert reserve.stat().st_size >= space.MIN_RESERVE
    async with Runtime(path) as runtime:
        outage, make_room = Outage(runtime), runtime._store.db.make_room

        async def free_space():
            await make_room()
            outage.on = reserve.exists()

        outage.on, runtime._store.db.make_room = True, free_space
        assert await runtime.prune(timedelta(0)) == 20
    assert path.stat().st_size < before / 10
