"""The private event loop for workflow code. Every use of a private asyncio name is in this file.

It has no clock and no I/O. It moves only when `run` is called, and then until nothing is ready, so the
same inputs in the same order always give the same behaviour.
"""

import asyncio
import heapq
import logging
import sys
from asyncio import events, futures, tasks
from collections import deque
from collections.abc import Callable
from contextvars import Context
from itertools import count
from math import inf
from typing import Any, NoReturn

from remit.errors import UsageError

MAX_STEPS = 5_000_000
"""Callbacks in one go, past which the code is taken to be spinning."""

OUTSIDE = "Workflow code cannot use threads, sockets, subprocesses or outside futures: move this into a tool."


class _Ordered:
    """Hashes by creation order, because `TaskGroup` and `wait` iterate over sets of tasks and futures."""

    order: int

    def __hash__(self) -> int:
        return self.order


class Future(_Ordered, asyncio.Future[Any]):
    pass


class Task(_Ordered, asyncio.Task[Any]):
    protected = False
    """Set while a write settles. The end of the run waits for this task and does not cancel it."""


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._order = count()

    def add(self, when: float, handle: asyncio.TimerHandle) -> asyncio.TimerHandle:
        heapq.heappush(self._heap, (when, next(self._order), handle))
        return handle

    def next(self) -> float:
        while self._heap and self._heap[0][2].cancelled():
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else inf

    def clear(self) -> None:
        self._heap.clear()

    def pop(self) -> asyncio.TimerHandle:
        return heapq.heappop(self._heap)[2]


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, seed: int) -> None:
        self.active = 0.0
        """Seconds for which the run has been active, as of the latest input. This is `time()`."""
        self.wall = 0.0
        self.sleeps = Timers()
        """On the wall clock. The other two are on the active clock, so they pause while the run is parked."""
        self.timeouts = Timers()
        self.watchdogs = Timers()
        """Time budgets. They are no reason to keep a run awake."""
        self.tasks: dict[Task, None] = {}
        self.quiet = False
        self._ready: deque[asyncio.Handle] = deque()
        # asyncio keeps every task in one set, so the hashes of different runs must not collide.
        self._order = count((seed % 2**40) << 12)

    def run(self) -> None:
        """Run callbacks until none is ready, with the user's loop and its current task set aside."""
        outer = events._get_running_loop()
        task = asyncio.current_task(outer) if outer else None
        if outer and task:
            tasks._leave_task(outer, task)
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, self._close_generator)
        events._set_running_loop(self)
        try:
            for _ in range(MAX_STEPS):
                if not self._ready:
                    return
                handle = self._ready.popleft()
                if not handle.cancelled():
                    handle._run()
            raise UsageError("The workflow is spinning: it loops without waiting for a call or a timer.")
        finally:
            events._set_running_loop(outer)
            sys.set_asyncgen_hooks(*hooks)
            if outer and task:
                tasks._enter_task(outer, task)

    def _close_generator(self, generator: Any) -> None:
        """One that the code left unfinished has its `finally` run here, where it can make calls."""
        if events._get_running_loop() is self:
            self.create_task(generator.aclose())

    def fire_timers(self) -> None:
        """Fire what is due, the most overdue first."""
        while True:
            clocks = ((self.sleeps, self.wall), (self.timeouts, self.active), (self.watchdogs, self.active))
            late, timers = max(((now - timers.next(), timers) for timers, now in clocks), key=lambda p: p[0])
            if late < 0:
                return
            self._ready.append(timers.pop())
            self.run()

    def watchdog(self, when: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return self.watchdogs.add(when, asyncio.TimerHandle(when, callback, (), self))

    def time(self) -> float:
        return self.active

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append(handle)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        handle = asyncio.TimerHandle(self.active + delay, callback, args, self, context)
        if callback is futures._set_result_unless_cancelled:  # type: ignore[attr-defined]  # asyncio.sleep
            return self.sleeps.add(self.wall + delay, handle)
        return self.timeouts.add(handle.when(), handle)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        return self.timeouts.add(when, asyncio.TimerHandle(when, callback, args, self, context))

    def create_future(self) -> Future:
        future = Future(loop=self)
        future.order = next(self._order)
        return future

    def create_task(self, coro: Any, *, name: str | None = None, context: Any = None, **_: Any) -> Task:
        task = Task.__new__(Task)
        task.order = next(self._order)  # before __init__, which hashes it
        Task.__init__(task, coro, loop=self, name=name, context=context)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self.quiet:
            logging.getLogger("remit").error(context["message"], exc_info=context.get("exception"))

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        pass


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise UsageError(OUTSIDE)


for _name in vars(asyncio.AbstractEventLoop):
    if not _name.startswith("_") and _name not in vars(Loop):
        setattr(Loop, _name, _refuse)
