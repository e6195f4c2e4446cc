"""An event loop on virtual time, in a thread of its own. Real calls go back to the caller's loop."""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

from remit.controls.hooks import in_thread
from remit.journal.clock import CLOCK

T = TypeVar("T")


class VirtualTime(selectors.SelectSelector):
    """Where the loop would wait, the clock jumps. A real call takes no time, so a run is repeatable."""

    def __init__(self, start: float | None = None) -> None:
        super().__init__()
        self._start, self._passed = start or time.time(), 0.0
        self._home = asyncio.get_running_loop()
        self._calling: Future[Any] | None = None
        self._abandoned = False

    def time(self) -> float:
        return self._start + self._passed

    def monotonic(self) -> float:
        return self._passed

    def select(self, timeout: float | None = None) -> list[Any]:
        self._passed += (timeout or 0) + 1e-6  # always a little, or rounding could keep a timer just ahead
        return []

    def real(self, work: Coroutine[Any, Any, T]) -> T:
        """Block the virtual loop until this is done on the real one."""
        self._calling = Context().run(
            asyncio.run_coroutine_threadsafe, _unless(self._abandoned, work), self._home
        )
        result: T = self._calling.result()
        return result

    async def run(self, main: Callable[[], Coroutine[Any, Any, T]], on_cancel: Callable[[], None]) -> T:
        def new_loop() -> asyncio.AbstractEventLoop:
            loop = asyncio.SelectorEventLoop(self)
            loop.time = self.monotonic  # type: ignore[method-assign]
            return loop

        def work() -> T:
            CLOCK.set(self)
            with asyncio.Runner(loop_factory=new_loop) as runner:
                return runner.run(main())

        try:
            result: T = await in_thread(work)
            return result
        except asyncio.CancelledError:
            self._abandoned = True
            on_cancel()
            if self._calling:
                self._calling.cancel()
            raise


async def _unless(abandoned: bool, work: Coroutine[Any, Any, T]) -> T:
    if abandoned:
        work.close()
        raise asyncio.CancelledError
    return await work
