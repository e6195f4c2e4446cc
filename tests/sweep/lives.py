"""Takes a program to its end over many lives, each of which may be cut short.

This is the only file of the sweep that reaches inside Remit, to find the moments around each commit.
"""

import asyncio
import os
import signal
import time
from contextlib import closing, suppress
from random import Random
from unittest.mock import patch

from remit import Runtime
from remit.journal.sqlite import SQLite
from tests.faults.harness import Child, Killed
from tests.sweep.clock import Clock
from tests.sweep.programs import Program, generate
from tests.sweep.world import World

MAX_LIVES = 150
CRASHING_LIVES = 8


class Life:
    """One process's go at the run. A subclass says how it dies."""

    def __init__(self, seed, number, root, folder, store):
        self.rng = rng = Random(f"{seed} {number}")
        self.world = World(root, folder / "ledger", rng, number)
        self.program = Program(root, self.world)
        self.runtime = Runtime(store, [self.program.main])
        doomed = number < CRASHING_LIVES and rng.random() < 0.85
        self.moments_left = rng.randint(1, rng.choice([12, 40])) if doomed else -1
        self.graceful = rng.random() < 0.15
        self.advancing = None
        self.world.after_effect = self.moment
        store = self.runtime._store
        self.transact, store.db.run = store.db.run, self.commit
        store.append, store.release = self.firming(store.append), self.firming(store.release)

    def moment(self):
        """A point at which the process may die, or be asked to shut down."""
        self.moments_left -= 1
        if self.moments_left == 0 and not self.graceful:
            self.world.end("crashed")
            self.die()
        elif self.moments_left == 0 and self.advancing:
            self.advancing.cancel()

    async def commit(self, work, *, writes=True):
        if writes:
            self.moment()
        result = await self.transact(work, writes=writes)
        if writes:
            self.moment()
        return result

    def firming(self, save):
        async def wrapper(*args, **kwargs):
            seen = len(self.world.seen)
            result = await save(*args, **kwargs)
            if args[1]:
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
        if stored and stored[0].status == "failed":
            assert "planned failure" in stored[0].error, f"unplanned failure: {stored[0].error}"
            self.world.record("retry", "")
        person = asyncio.create_task(self.person())
        ours = asyncio.all_tasks()
        advance = runtime.retry("run") if stored else runtime.run(self.program.main, "p", id="run")
        self.advancing = asyncio.create_task(advance)
        await asyncio.wait([self.advancing])
        left = [task.get_coro() for task in asyncio.all_tasks() - ours if task.get_name() != "disk"]
        self.moments_left = -1
        person.cancel()
        await asyncio.wait([person])
        run = await runtime.get("run") if self.advancing.cancelled() else self.advancing.result()
        assert not left and not self.program.open, f"task left alive: {left or 'in the workflow'}"
        self.world.end(run.status)
        return (run.status, run.usage, run.wake_at, bool(run.requests))


class Simulated(Life):
    """Dies by never touching the store or the ledger again. Its store has the delays of a disk."""

    def __init__(self, seed, number, root, folder, connection):
        super().__init__(seed, number, root, folder, ":memory:")
        self.runtime._store.db._connection = connection
        self.disk, self.died = asyncio.Lock(), asyncio.Event()

    def die(self):
        self.died.set()

    async def commit(self, work, *, writes=True):
        async def in_turn():
            async with self.disk:
                await asyncio.sleep(self.rng.random() * 0.001)
                if writes:
                    self.moment()
                if self.died.is_set():
                    raise asyncio.CancelledError
                result = await self.transact(work, writes=writes)
                if writes:
                    self.moment()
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
        return None if crashed else alive.result()


class Real(Life):
    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)


async def _real_life(seed, number, folder):
    life = Real(seed, number, generate(seed, long_sleeps=False), folder, folder / "runs.db")
    async with life.runtime:
        return await life.live()


def _to_the_end(live, sleep):
    for number in range(MAX_LIVES):
        if outcome := live(number):
            status, usage, wake_at, has_requests = outcome
            if status in ("done", "stopped"):
                return usage
            if status == "waiting" and not has_requests:
                assert wake_at, "hang: the run waits for nothing"
                sleep(max(wake_at.timestamp() - time.time(), 0))
    raise AssertionError(f"hang: the run has not ended after {MAX_LIVES} lives")


def simulate(seed, folder):
    """Returns the program, and the usage that Remit reports for it."""
    root, clock = generate(seed), Clock()

    def sleep(seconds):
        clock.now += seconds

    def live(number):
        sleep(Random(f"{seed} down {number}").choice([0, 0.005, 1]))
        with asyncio.Runner(loop_factory=clock.loop) as runner:
            return runner.run(Simulated(seed, number, root, folder, connection).live())

    connection = SQLite(":memory:")._connect()
    with closing(connection), clock.installed(), patch("secrets.randbits", Random(seed).getrandbits):
        return root, _to_the_end(live, sleep)


def kill(seed, folder):
    """Like `simulate`, with a store on disk, the real clock, and a process for each life."""

    def live(number):
        with suppress(Killed):
            return Child(_real_life, seed, number, folder).result()

    return generate(seed, long_sleeps=False), _to_the_end(live, time.sleep)
