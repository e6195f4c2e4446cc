"""The loop that takes runs on as they become ready. A waiting run costs it nothing."""

import asyncio
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from remit.backoff import backoff
from remit.engine.faults import describe
from remit.errors import Conflict, NotFound, RemitError, StoreError, UsageError
from remit.journal import queue, spend_tables
from remit.runtime.runner import Runner, missing_code
from remit.spawn import spawn

POLL_SECONDS = 0.2
SWEEP_SECONDS = 1.0
"""How often it looks for dead owners and for notices to send again."""

PUT_OFF_SECONDS = 60
"""How long a run that this code cannot take on is left, in case a deploy or another worker can."""

UNCLAIMED_SECONDS = 2
"""How long a ready run is left to other workers before one that lacks its workflow says so."""

_log = logging.getLogger("remit")


class Worker:
    def __init__(self, runner: Runner, concurrency: int, drain: float, stop: asyncio.Event | None) -> None:
        if not (type(concurrency) is int and concurrency > 0 and drain >= 0):
            raise UsageError(
                "`concurrency` is a whole number of 1 or more, and `drain` is 0 or more seconds."
            )
        self._runner, self._store = runner, runner.store
        self._concurrency, self._drain, self._stop = concurrency, drain, stop or asyncio.Event()
        self._active: dict[str, asyncio.Task[None]] = {}
        self._suspect = ""
        self._loop = asyncio.get_running_loop()
        self._news, self._over = asyncio.Event(), asyncio.Event()

    def wake(self) -> None:
        """May be called from any thread."""
        self._loop.call_soon_threadsafe(self._news.set)

    async def work(self) -> None:
        try:
            with on_sigterm(partial(self._loop.call_soon_threadsafe, self._stop.set)):
                await self._sweep()  # a store that cannot be used is an error now, and a retry later
                await self._poll()
                give_up = time.monotonic() + self._drain
                while self._active and time.monotonic() < give_up and self._drain:
                    await asyncio.wait(self._active.values(), timeout=0.05)
        finally:
            self._runner.crowded = False
            for task in self._active.values():
                task.cancel()
            await asyncio.gather(*self._active.values(), return_exceptions=True)
            self._over.set()

    async def abandon(self) -> None:
        self._drain = 0
        self._loop.call_soon_threadsafe(self._stop.set)
        self.wake()
        if self._loop is asyncio.get_running_loop():
            await self._over.wait()

    async def _poll(self) -> None:
        swept, failures = time.monotonic(), 0
        while not self._stop.is_set():
            self._news.clear()
            try:
                if time.monotonic() - swept >= SWEEP_SECONDS:
                    swept = time.monotonic()
                    await self._sweep()
                await self._take_ready()
                failures = 0
            except StoreError as error:
                failures += 1
                _log.error("%s The worker will try again.", error)
                await asyncio.sleep(backoff(failures, 2 * POLL_SECONDS, 5))
            timer = self._loop.call_later(POLL_SECONDS, self._news.set)
            await self._news.wait()
            timer.cancel()

    async def _take_ready(self) -> None:
        self._runner.crowded = len(self._active) >= self._concurrency
        if self._runner.crowded:
            return
        suspects = self._suspect not in self._active
        for id, crashes in await queue.ready(
            self._store, self._runner.steps.keys, self._concurrency, suspects=suspects
        ):
            if id in self._active or id in self._runner.owned or len(self._active) >= self._concurrency:
                continue
            if crashes >= queue.SUSPECT:
                if self._suspect in self._active:
                    continue
                self._suspect = id
            self._active[id] = spawn(self._advance(id))

    async def _advance(self, id: str) -> None:
        try:
            await self._runner.advance(id, notify=False)
        except NotFound:
            pass  # it has just been erased
        except (StoreError, Conflict) as error:
            _log.error("Run %s could not go on: %s", id, error)
            with suppress(RemitError):  # if only this run is at fault, it must not stay first in line
                await queue.put_off(self._store, id, str(error), 5 * SWEEP_SECONDS)
            await asyncio.sleep(SWEEP_SECONDS)
        except Exception as error:
            known = isinstance(error, RemitError)
            _log.error("Run %s could not go on: %s", id, error, exc_info=not known)
            with suppress(RemitError):
                await queue.put_off(
                    self._store, id, str(error) if known else describe(error), PUT_OFF_SECONDS
                )
        finally:
            del self._active[id]
            self._news.set()

    async def _sweep(self) -> None:
        for id, owner in await queue.orphans(self._store):
            with suppress(NotFound):
                if why := await queue.recover(self._store, id, owner):
                    _log.error("Run %s: %s", id, why)
        # Runs that wait for one of these locks may be filling every slot, so these need none.
        for id in await queue.ready_lock_holders(self._store, self._runner.steps.keys):
            if id not in self._active and id not in self._runner.owned:
                self._active[id] = spawn(self._advance(id))
        await self._tend()

    async def _tend(self) -> None:
        """The part of a sweep that every kind of worker does."""
        await queue.catch_up_with_clock(self._store)
        known = self._runner.steps.keys
        for error in await queue.mark_lacking_code(self._store, known, UNCLAIMED_SECONDS, missing_code):
            _log.error("%s", error)
        self._runner.notices.send_overdue()
        await spend_tables.sum_up(self._store.db)


@contextmanager
def on_sigterm(stop: Callable[[], object]) -> Iterator[None]:
    """Unless the application has a handler of its own."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM):
        yield
        return
    signal.signal(signal.SIGTERM, lambda *_: stop())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
