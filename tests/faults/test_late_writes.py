"""A write's absence is never believed while its first attempt could still land."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest

from remit import Runtime, UsageError, tool
from remit.controls.gate import resolve
from remit.journal import clock
from remit.journal.clock import CLOCK
from tests.faults.harness import PATIENCE, RUN, Killed
from tests.helpers import answer


class DeadlineExceeded(Exception):
    pass


def caused_by_a_timeout():
    error = ConnectionError("no answer")
    error.__cause__ = TimeoutError()
    return error


def late_payer(error, lands_after, **options):
    """The first attempt raises the error, and reaches the bank later, or never."""
    bank, tries = [], []

    @tool(**{"effect": "write", "needs_approval": False, "reconcile": lambda: bool(bank)} | options)
    async def pay(amount: int) -> str:
        tries.append(amount)
        if len(tries) == 1:
            if lands_after:
                asyncio.get_running_loop().call_later(lands_after, bank.append, amount)
            raise error()
        bank.append(amount)
        return "paid"

    return pay, bank, tries


def move_clock(seconds):
    CLOCK.set(SimpleNamespace(time=lambda: time.time() + seconds, monotonic=time.monotonic))


@pytest.mark.parametrize("error", [TimeoutError, DeadlineExceeded, caused_by_a_timeout])
async def test_with_no_word_from_the_tool_a_person_is_asked_whatever_the_error_is_called(runtime, error):
    pay, _, tries = late_payer(error, lands_after=0.2)
    [request] = (await runtime.run(pay, 740)).requests
    assert (request.kind, request.details["reconcile"], tries) == ("unknown_outcome", "not yet", [740])


async def test_a_broken_connection_is_given_time_to_land_by_default(runtime, monkeypatch):
    monkeypatch.setattr(resolve, "SETTLES_AFTER_DISCONNECT", 30)
    pay, bank, _ = late_payer(ConnectionResetError, lands_after=0.2)
    assert ((await runtime.run(pay, 740)).status, bank) == ("done", [740])


@pytest.mark.parametrize("error", [TimeoutError, DeadlineExceeded, ConnectionError])
@pytest.mark.parametrize(("lands_after", "attempts"), [(0.1, 1), (None, 2)])
async def test_reconcile_is_believed_once_the_declared_time_is_over(runtime, error, lands_after, attempts):
    pay, bank, tries = late_payer(error, lands_after, settles_within=0.4)
    assert (await runtime.run(pay, 740)).status == "done"
    assert (bank, len(tries)) == ([740], attempts)


async def test_a_long_wait_parks_the_run_and_costs_few_calls(runtime):
    pay, bank, _ = late_payer(TimeoutError, None, settles_within=86_400)
    started = asyncio.create_task(runtime.run(pay, 740, id=RUN))
    while not await runtime.writes(state="unknown"):
        await asyncio.sleep(0.01)
    started.cancel()
    await asyncio.wait([started])
    move_clock(80_000)
    run = await runtime.resume(RUN)
    assert (run.status, run.requests, bank) == ("waiting", [], [])
    move_clock(86_401)
    assert ((await runtime.resume(RUN)).status, bank) == ("done", [740])


async def test_a_person_who_says_no_too_early_is_asked_again_afterwards(runtime):
    pay, bank, tries = late_payer(TimeoutError, None, reconcile=None, settles_within=3600)
    run = await runtime.run(pay, 740)
    assert "could_land_until" in run.requests[0].details
    run = await answer(runtime, run, "did_not_happen")
    assert (run.status, run.requests, tries) == ("waiting", [], [740])
    assert [write.state for write in await runtime.writes()] == ["unknown"]
    move_clock(3601)
    run = await runtime.resume(run.id)
    assert "could still land" in run.requests[0].details["refused"]
    assert ((await answer(runtime, run, "did_not_happen")).status, bank) == ("done", [740])


async def test_a_thread_that_is_still_running_is_not_overruled_by_the_hook_or_a_person(runtime):
    bank, tries, bank_answers = [], [], threading.Event()

    @tool(effect="write", needs_approval=False, reconcile=lambda: bool(bank), timeout=0.3, settles_within=0)
    def pay(amount: int) -> str:
        tries.append(amount)
        bank_answers.wait(PATIENCE)
        bank.append(amount)
        return "receipt"

    run = await answer(runtime, await runtime.run(pay, 740), "did_not_happen")
    assert "still running" in run.requests[0].message
    bank_answers.set()
    run = await answer(runtime, run, "did_not_happen")
    assert (run.output, tries) == ("receipt", [740])


def dies_after_sending(world):
    def landed():
        sent = world.effects("sent")
        return bool(sent) and float(sent[0].split()[1]) <= time.time()

    @tool(effect="write", needs_approval=False, reconcile=landed, settles_within=3)
    def pay(order: str) -> str:
        world.did(f"sent {time.time() + 2}")
        world.crash_once()
        return "paid"

    return pay


def test_the_declared_time_is_waited_out_after_a_crash_too(world):
    app = world.app(dies_after_sending)
    with pytest.raises(Killed):
        app.run()
    assert app.resume().status == "done"
    assert len(world.effects("sent")) == 1


async def test_a_lock_is_waited_for_while_its_holder_is_about_to_be_reconciled(world):
    with pytest.raises(Killed):
        world.app(locked_and_dying).run(1)
    stop, step = asyncio.Event(), locked_and_dying(world)
    async with Runtime(world.store, [step]) as runtime:
        waiting = asyncio.create_task(runtime.run(step, 2))
        await asyncio.sleep(0.2)
        worker = asyncio.create_task(runtime.work(stop=stop, concurrency=1))
        assert (await waiting).status == "done"
        stop.set()
        await worker
    assert world.effects("paid") == ["paid 1", "paid 2"]


def locked_and_dying(world):
    @tool(effect="write", needs_approval=False, lock=lambda: "account", reconcile=lambda: True)
    def pay(amount: int) -> None:
        world.did(f"paid {amount}")
        world.crash_once()

    return pay


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), "5", True])
def test_settles_within_must_be_a_sensible_time(seconds):
    with pytest.raises(UsageError, match="settles_within"):
        late_payer(TimeoutError, None, settles_within=seconds)


@pytest.mark.parametrize("found", [[], {}, "", 0])
async def test_a_lookup_that_found_nothing_is_not_taken_for_the_result(runtime, found):
    @tool(effect="write", needs_approval=False, reconcile=lambda: found)
    def pay(amount: int):
        raise ConnectionError

    run = await runtime.run(pay, 5)
    assert [request.kind for request in run.requests] == ["unknown_outcome"]


@pytest.mark.parametrize(
    ("choice", "settles_within", "state"),
    [("happened", 600, "done"), ("did_not_happen", None, "not_done"), ("did_not_happen", 600, "unknown")],
)
async def test_a_finding_counts_when_the_run_is_cancelled_next(runtime, choice, settles_within, state):
    options = {"reconcile": None, "settles_within": settles_within, "once": lambda: 1}
    pay, bank, _ = late_payer(TimeoutError, None, **options)
    run = await runtime.run(pay, 5)
    await runtime.decide(run.requests[0].id, choice, by="dana")
    cancelled = await runtime.cancel(run.id)
    assert [write.state for write in await runtime.writes()] == [state]
    assert len(cancelled.stop.gaps) == (state == "unknown")
    await runtime.run(pay, 5)
    assert bank == ([5] if state == "not_done" else [])


async def test_a_persons_no_waits_for_the_window_after_a_thread_that_ended_late(runtime, monkeypatch):
    may_end, ended, tries = threading.Event(), threading.Event(), []

    @tool(effect="write", needs_approval=False, timeout=0.05, settles_within=600)
    def pay(amount: int) -> None:
        tries.append(amount)
        may_end.wait(PATIENCE)
        threading.Timer(0.1, ended.set).start()
        raise DeadlineExceeded

    run = await runtime.run(pay, 5)
    monkeypatch.setattr(clock, "now", lambda: time.time() + 1000)  # for the tool's thread too
    may_end.set()
    await asyncio.to_thread(ended.wait, PATIENCE)
    run = await answer(runtime, run, "did_not_happen")
    assert run.status == "waiting"
    assert tries == [5]
    assert [write.state for write in await runtime.writes()] == ["unknown"]


async def test_every_thread_of_an_idempotent_write_must_end_before_a_no_counts(runtime):
    may_end, tries = threading.Event(), []

    @tool(
        effect="idempotent", needs_approval=False, timeout=0.05, settles_within=0.3, reconcile=lambda: False
    )
    def pay(amount: int) -> None:
        tries.append(amount)
        may_end.wait(PATIENCE if len(tries) == 1 else 0.1)
        raise DeadlineExceeded

    run = await runtime.run(pay, 5)
    may_end.set()
    assert [request.kind for request in run.requests] == ["unknown_outcome"]
    assert len(tries) == 3


async def test_a_retry_tries_a_write_again_that_did_not_happen_three_times(runtime):
    outages = [ConnectionError()] * 3

    @tool(effect="write", needs_approval=False, settles_within=0, reconcile=lambda: False)
    async def pay(amount: int) -> str:
        if outages:
            raise outages.pop()
        return "paid"

    run = await runtime.run(pay, 5)
    assert run.status == "failed"
    assert (await runtime.retry(run.id)).output == "paid"


async def test_two_writes_that_an_edit_made_identical_are_each_reconciled(runtime):
    @tool(effect="write", reconcile=lambda: True)
    async def pay(amount: int) -> None:
        await asyncio.sleep(0.05)
        raise ConnectionError

    run = await runtime.run(lambda _: asyncio.gather(pay(100), pay(50)), None)
    for request in run.requests:
        await runtime.decide(request.id, "approve", by="dana", arguments={"amount": 50})
    await runtime.resume(run.id)
    assert [write.state for write in await runtime.writes()] == ["done", "done"]
