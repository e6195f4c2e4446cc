"""Limits on how fast a model or a tool is called. Each holds in one process, across all its event loops."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from math import inf

WINDOW_SECONDS = 60


class Pacer:
    """Gives out slots, first come first served.

    Args:
        max_concurrency: How many may be held at once. None is any number.
        requests_per_minute: How many calls may start in any 60 seconds. None is any number.
    """

    def __init__(self, max_concurrency: int | None, requests_per_minute: int | None) -> None:
        self._most, self._per_minute = max_concurrency or inf, requests_per_minute or inf
        self._reset()

    def _reset(self) -> None:
        self._process, self._mutex = os.getpid(), threading.RLock()
        self._held: set[Slot] = set()
        self._not_started = 0
        self._starts: deque[float] = deque()
        self._queue: dict[_Waiter, None] = {}

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Hold a slot for a call that starts at once."""
        return nullcontext() if self._most == self._per_minute == inf else self._turn()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        slot = await self.take()
        try:
            slot.start()
            yield
        finally:
            slot.release()

    async def take(self) -> "Slot":
        """Wait for a slot. One that is released without being started has used none of the rate."""
        if self._process != os.getpid():  # the parent's calls are not this process's
            self._reset()
        with self._mutex:
            if not self._queue and not self._seconds_to_wait():
                return self._give()
            waiter = _Waiter()
            self._queue[waiter] = None
        try:
            while True:
                with self._mutex:
                    waiter.news.clear()
                    seconds = self._seconds_to_wait() if next(iter(self._queue)) is waiter else inf
                    if not seconds:
                        return self._give()
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if seconds == inf else seconds):
                        await waiter.news.wait()
        finally:
            with self._mutex:
                self._queue.pop(waiter, None)
                self._wake_first()

    def _seconds_to_wait(self) -> float:
        """Infinity if a slot must first be started or released."""
        if len(self._held) >= self._most:
            return inf
        now = time.monotonic()
        while self._starts and self._starts[0] + WINDOW_SECONDS <= now:
            self._starts.popleft()
        if len(self._starts) + self._not_started < self._per_minute:
            return 0
        return self._starts[0] + WINDOW_SECONDS - now if self._starts else inf

    def _give(self) -> "Slot":
        slot = Slot(self)
        self._held.add(slot)
        self._not_started += 1
        return slot

    def _wake_first(self) -> None:
        while self._queue:
            first = next(iter(self._queue))
            try:
                first.loop.call_soon_threadsafe(first.news.set)
                return
            except RuntimeError:  # its loop has closed
                del self._queue[first]


class _Waiter:
    def __init__(self) -> None:
        self.loop, self.news = asyncio.get_running_loop(), asyncio.Event()


class Slot:
    """Room for one call. Its methods may be called from any thread, and more than once."""

    def __init__(self, pacer: Pacer) -> None:
        self._pacer, self.started = pacer, False

    def start(self) -> None:
        """The call is being made."""
        pacer = self._pacer
        with pacer._mutex:
            if self in pacer._held and not self.started:
                self.started = True
                pacer._not_started -= 1
                if pacer._per_minute < inf:
                    pacer._starts.append(time.monotonic())
                    pacer._wake_first()

    def release(self) -> None:
        pacer = self._pacer
        with pacer._mutex:
            if self in pacer._held:
                pacer._held.remove(self)
                if not self.started:
                    pacer._not_started -= 1
                pacer._wake_first()
