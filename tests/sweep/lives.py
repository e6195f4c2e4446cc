"""Takes a program to its end over many lives, each of which may be cut short.

This is the only file of the sweep that reaches inside Remit, to find the moments around each commit.
"""

import asyncio
import os
import random
import signal
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from random import Random
from typing import Any
from unittest.mock import patch

from remit import Conflict, Drift, Pool, Runtime, StoreError, Usage
from remit.agent import model_call
from remit.controls.gate import resolve
from remit.journal.sqlite import SQLite
from tests.faults.harness import Child, Killed
from tests.sweep.clock import Clock
from tests.sweep.programs import Program, generate
from tests.sweep.world import SETTLES_WITHIN, World

MAX_LIVES = 150
CRASHING_LIVES = 8


@dataclass
class Report:
    """What Remit says of the run after one life."""

    status: str
    usage: Usage
    costs: Usage
    pool: Usage | None
    writes: list
    stop: Any
    wake_at: Any
    has_requests: bool


class Life:
    """One process's go at the run. A subclass says how it dies."""

    def __init__(self, seed, number, root, folder, store, cached):
        self.rng = rng = Random(f"{seed} {number}")
        whole = Random(f"{seed} whole")  # for what is the same in every life
        calm, self.deploys, pooled, queued, cancelled = (
            whole.random() < odds for odds in (0.15, 0.5, 0.2, 0.4, 0.1)
        )
        self.cancels = cancelled and number == whole.randint(1, 5)
        self.world = World(root, folder / "ledger", rng, number, one_at_a_time=queued)
        self.pools = [Pool("all", model_calls=10**6)] if pooled else []
        self.deploy_a_fix()
        self.program = Program(root, self.world)
        self.runtime = Runtime(store, [self.program.main], pools=self.pools, cached_runs=int(cached))
        doomed = number < CRASHING_LIVES and rng.random() < 0.85
        self.moments_left = rng.randint(1, rng.choice([12, 40])) if doomed else -1
        self.fate = "shutdown" if calm else rng.choices(["death", "shutdown", "full disk"], [7, 1.5, 1.5])[0]
        self.disk_full_until = 0
        self.advancing = None
        self.world.after_effect = self.moment
        store = self.runtime._store
        self.transact, store.db.run = store.db.run, self.commit
        store.append, store.release = self.firming(store.append), self.firming(store.release)
        store.watchers.append(self.watch)

    def watch(self, run_id, events, what):
        if what == "claimed":
            self.world.watching = True

    def deploy_a_fix(self):
        """Some programs get new code after their first failure."""
        failed = any(entry.get("how") == "failed" for entry in self.world.ledger)
        if self.deploys and failed and not self.world.has("deployed", ""):
            self.world.record("deployed", "")

    def moment(self):
        """A point at which the process may die, be asked to shut down, or find the disk full."""
        self.moments_left -= 1
        if self.moments_left == 0 and self.fate == "death":
            self.world.end("crashed")
            self.die()
        elif self.moments_left == 0 and self.advancing:
            if self.fate == "shutdown":
                self.advancing.cancel()
            else:
                self.disk_full_until = time.monotonic() + self.rng.choice([0.001, 0.02, 0.1])

    def at_a_commit(self):
        """After a commit, an error stands for a connection that drops before the answer comes."""
        self.moment()
        if time.monotonic() < self.disk_full_until:
            raise StoreError("The disk is full, in the sweep.")

    async def commit(self, work, *, writes=True):
        if writes:
            self.at_a_commit()
        result = await self.transact(work, writes=writes)
        if writes:
            self.at_a_commit()
        return result

    def firming(self, save):
        async def wrapper(*args, **kwargs):
            seen = len(self.world.seen)
            try:
                result = await save(*args, **kwargs)
            except StoreError:
                self.world.watching = False
                raise
            if args[1] and not self.runtime._runner.unsaved:  # otherwise the code has been unwound
                self.world.firm = max(self.world.firm, seen)
            if result not in (None, True, False):  # it has let go, and now unwinds the code
                self.world.watching = False
            return result

        return wrapper

    async def person(self):
        pace = self.rng.choice([0.001, 0.03])
        for _ in range(self.rng.randint(0, 40)):
            await asyncio.sleep(self.rng.random() * pace)
            for request in await self.runtime.requests():
                if self.rng.random() < 0.5:
                    await self.world.decide(self.runtime, request)

    async def live(self):
        runtime = self.runtime
        stored = await runtime.runs()
        for request in await runtime.requests():
            if self.rng.random() < 0.7:
                await self.world.decide(runtime, request)
        person = asyncio.create_task(self.person())
        ours = asyncio.all_tasks()
        self.advancing = asyncio.create_task(self.advance(stored[0] if stored else None))
        await asyncio.wait([self.advancing])
        left = [
            task.get_coro() for task in asyncio.all_tasks() - ours if task.get_name() not in ("disk", "bank")
        ]
        self.moments_left, self.disk_full_until = -1, 0
        person.cancel()
        await asyncio.wait([person])
        runtime._runner.parked.clear()
        refusal = None if self.advancing.cancelled() else self.advancing.result()
        assert not left and not self.program.open, f"task left alive: {left or 'in the workflow'}"
        if not await runtime.runs():
            return self.world.end("running")
        run = await runtime.get("run")
        self.world.end(refusal or run.status)
        pool = await runtime.spent("all") if self.pools else None
        costs, writes = (await runtime.costs()).total, await runtime.writes()
        return Report(
            refusal or run.status, run.usage, costs, pool, writes, run.stop, run.wake_at, bool(run.requests)
        )

    async def advance(self, run):
        """Returns "retry refused" if it was. After a store error, it tries again in this same process."""
        runtime = self.runtime
        while True:
            try:
                if run and run.status == "failed":
                    assert "planned" in run.error, f"unplanned failure: {run.error}"
                    self.world.record("retry", "", after_overload="overloaded" in run.error)
                if not run:
                    await runtime.run(self.program.main, "p", id="run")
                elif self.cancels and run.status != "failed":
                    self.world.record("cancel", "")
                    await runtime.cancel("run")
                else:
                    await runtime.retry("run")
                await self.go_on_from_memory()
                return None
            except StoreError:
                self.world.start_over("store_error")
                await asyncio.sleep(max(self.disk_full_until - time.monotonic(), 0))
                run = next(iter(await runtime.runs()), None)
            except Conflict as refusal:
                assert "cannot be retried" in str(refusal)
                return "retry refused"
            except Drift:
                if not self.world.reworded:
                    raise
                self.world.record("rolled_back", "")  # the run had called a tool before it was changed
                return None

    async def go_on_from_memory(self):
        """With the cache on, a life may see its run through several waits. The next life replays all that."""
        runtime = self.runtime
        while "run" in runtime._runner.parked and self.rng.random() < 0.85:
            for request in await runtime.requests():
                if self.rng.random() < 0.7:
                    await self.world.decide(runtime, request)
            await asyncio.sleep(self.rng.choice([0, 0.005, self.longest_absence]))
            self.world.record("from_memory", "")
            await runtime.resume("run")


class Simulated(Life):
    """Dies by never touching the store or the ledger again. Its store has the delays of a disk."""

    longest_absence = 100

    def __init__(self, seed, number, root, folder, connection, cached):
        super().__init__(seed, number, root, folder, ":memory:", cached)
        self.runtime._store.db._connection = connection
        self.disk, self.died = asyncio.Lock(), asyncio.Event()

    def die(self):
        self.died.set()

    async def commit(self, work, *, writes=True):
        async def in_turn():
            async with self.disk:
                await asyncio.sleep(self.rng.random() * 0.001)
                if writes:
                    self.at_a_commit()
                if self.died.is_set():
                    raise asyncio.CancelledError
                result = await self.transact(work, writes=writes)
                if writes:
                    self.at_a_commit()
                return result

        return await asyncio.shield(asyncio.create_task(in_turn(), name="disk"))

    async def live(self):
        alive = asyncio.create_task(super().live())
        died = asyncio.create_task(self.died.wait())
        await asyncio.wait([alive, died], return_when=asyncio.FIRST_COMPLETED)
        crashed, self.moments_left = self.died.is_set(), -1
        self.die()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        self.world.file.close()
        self.runtime._runner.parked.clear()
        return None if crashed else alive.result()


class Real(Life):
    """Dies of SIGKILL. Now and then it forks in the middle of a write, as a server's worker pool might."""

    longest_absence = 0.02

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.world.after_effect = self.during_a_write

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def during_a_write(self):
        if self.rng.random() < 0.3 and time.monotonic() >= self.disk_full_until:
            if (child := os.fork()) == 0:
                signal.alarm(20)
                self.moments_left = -1
                thread = threading.Thread(target=self.resume_in_child)  # this one has a running loop
                thread.start()
                thread.join()
                os._exit(2)
            self.world.record("forked", "", code=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        self.moment()

    def resume_in_child(self):
        """The parent is alive, so the child must find the run taken."""
        self.world.file.close()
        claimed = asyncio.run(self.runtime._store.claim("run"))[1]
        os._exit(0 if claimed is None else 1)


@contextmanager
def short_waits():
    with (
        patch.object(resolve, "SETTLES_AFTER_DISCONNECT", SETTLES_WITHIN),
        patch.object(model_call, "BACKOFF_SECONDS", 0.001),
    ):
        yield


async def _real_life(seed, number, folder, cached):
    life = Real(seed, number, generate(seed, long_sleeps=False), folder, folder / "runs.db", cached)
    with short_waits():
        async with life.runtime:
            return await life.live()


def _to_the_end(live, sleep):
    for number in range(MAX_LIVES):
        if report := live(number):
            if report.status in ("done", "stopped", "cancelled", "retry refused"):
                return report
            if report.status == "waiting" and not report.has_requests:
                assert report.wake_at, "hang: the run waits for nothing"
                sleep(max(report.wake_at.timestamp() - time.time(), 0))
    raise AssertionError(f"hang: the run has not ended after {MAX_LIVES} lives")


def simulate(seed, folder, cached=False):
    """Returns the program, and what Remit reports of it at its end. `cached` keeps parked runs in memory."""
    root, clock = generate(seed), Clock()

    def sleep(seconds):
        clock.now += seconds

    def live(number):
        sleep(Random(f"{seed} down {number}").choice([0, 0.005, 1]))
        with asyncio.Runner(loop_factory=clock.loop) as runner:
            return runner.run(Simulated(seed, number, root, folder, connection, cached).live())

    connection = SQLite(":memory:")._connect()
    with (
        closing(connection),
        clock.installed(),
        patch("secrets.randbits", Random(seed).getrandbits),
        short_waits(),
    ):
        random.seed(seed)  # for the jitter of a backoff
        return root, _to_the_end(live, sleep)


def kill(seed, folder, cached=False):
    """Like `simulate`, with a store on disk, the real clock, and a process for each life."""

    def live(number):
        with suppress(Killed):
            return Child(_real_life, seed, number, folder, cached).result()

    return generate(seed, long_sleeps=False), _to_the_end(live, time.sleep)
