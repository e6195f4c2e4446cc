"""Limits on how fast a model is called. They hold for one model object, in one process."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from weakref import WeakKeyDictionary

WINDOW_SECONDS = 60


class Pacer:
    def __init__(self, max_concurrency: int | None, requests_per_minute: int | None) -> None:
        self._most = max_concurrency
        self._slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()
        self._starts: deque[float] = deque(maxlen=requests_per_minute or 0)
        self._mutex = threading.Lock()

    def turn(self) -> AbstractAsyncContextManager[None]:
        return self._paced() if self._most or self._starts.maxlen else nullcontext()

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        async with (
            self._slots.setdefault(loop, asyncio.Semaphore(self._most)) if self._most else nullcontext()
        ):
            while self._starts.maxlen and (wait := self._book()):
                await asyncio.sleep(wait)
            yield

    def _book(self) -> float:
        """Book a start for now, or say how long to wait. A caller that gives up has then used no slot."""
        with self._mutex:
            now = time.monotonic()
            if len(self._starts) == self._starts.maxlen and self._starts[0] + WINDOW_SECONDS > now:
                return self._starts[0] + WINDOW_SECONDS - now
            self._starts.append(now)
            return 0
