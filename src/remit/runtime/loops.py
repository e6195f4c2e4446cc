"""The event loops on which sync code waits for async code."""

import asyncio
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from remit.controls.scope import CURRENT
from remit.errors import UsageError
from remit.journal import forks
from remit.spawn import spawn

T = TypeVar("T")

_INHERITED: list[object] = []
"""A forked child shares its parent's selectors, so it must neither use nor close those loops."""


def refuse_to_block_a_workflow(work: object) -> None:
    if CURRENT.get():
        if isinstance(work, Coroutine):
            work.close()
        raise UsageError(
            "Workflow code cannot block, as `block`, `run_sync` and `runtime.sync` do. Use `await` on the "
            "step or the tool."
        )


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class BackgroundLoop:
    """A loop in a thread of its own. It starts on first use, and stops when this object is collected.

    Args:
        at_exit: It runs on the loop if the process exits while that is running.
    """

    def __init__(self, at_exit: Callable[[], Coroutine[Any, Any, None]] | None = None) -> None:
        self._at_exit = at_exit
        self._loop: asyncio.AbstractEventLoop | None = None
        self._mutex = threading.Lock()
        forks.watch(self)

    def _after_fork(self) -> None:
        if self._loop:
            self._stop.detach()
            _INHERITED.append(self._loop)
        self._loop, self._mutex = None, threading.Lock()

    @property
    def is_elsewhere(self) -> bool:
        """Whether it has started, and the caller is not on it."""
        return self._loop is not None and self._loop is not running_loop()

    def _started(self) -> asyncio.AbstractEventLoop:
        with self._mutex:
            if self._loop is None:
                loop = self._loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=[loop], name="remit-sync", daemon=True).start()
                self._stop = weakref.finalize(self, loop.call_soon_threadsafe, loop.stop)
                self._stop.atexit = False
                _RUNNING.add(self)
                _finish_at_exit()
            return self._loop

    def submit(self, work: Awaitable[T]) -> tuple["Future[T]", Callable[[], object]]:
        """Start the work with the caller's context variables. Returns its outcome, and how to cancel it.

        The outcome comes only once the work has ended, even if it is cancelled.
        """
        loop, outcome, tasks = self._started(), Future[T](), list[asyncio.Task[None]]()
        outcome.set_running_or_notify_cancel()

        async def run() -> None:
            try:
                outcome.set_result(await work)
            except BaseException as error:  # it is raised in the thread that waits
                outcome.set_exception(error)

        loop.call_soon_threadsafe(lambda: tasks.append(spawn(run())))
        return outcome, lambda: loop.call_soon_threadsafe(loop.call_soon, lambda: tasks[0].cancel())

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the work from another loop. It goes on even if the caller is cancelled."""
        return await asyncio.shield(asyncio.wrap_future(self.submit(work)[0]))

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """If the wait is interrupted, as by Ctrl-C, the work is cancelled and may finish its writes."""
        refuse_to_block_a_workflow(work)
        if self._loop is not None and self._loop is running_loop():
            work.close()
            raise UsageError(
                "This blocking call would wait for the loop that it is running on, and so would never "
                "return. Use `await` with the async method, such as `await runtime.get(id)`."
            )
        outcome, cancel = self.submit(work)
        try:
            return outcome.result()
        except BaseException:
            if not outcome.done():
                cancel()
                wait([outcome])
            raise


_RUNNING: "weakref.WeakSet[BackgroundLoop]" = weakref.WeakSet()


@cache
def _finish_at_exit() -> None:
    """Not through `atexit`, which runs once the threads for a write or a commit can no longer start."""

    def start() -> None:
        threading.Thread(target=_finish_last, name="remit-exit", daemon=False).start()

    try:
        threading._register_atexit(start)  # type: ignore[attr-defined]
    except RuntimeError:  # the main thread has already ended
        start()


def _finish_last() -> None:
    """The program's other threads may go on using a runtime long after its main thread has ended."""
    me = threading.current_thread()
    while others := [t for t in threading.enumerate() if t is not me and t.is_alive() and not t.daemon]:
        others[0].join()
    for each in list(_RUNNING):
        if each._at_exit and each._loop:
            each.wait_for(each._at_exit())


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    try:
        loop.run_forever()
    finally:
        loop.close()


class ThreadsLoop:
    """The loop on which `block` runs one thread's calls. It stands still between them."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self._runner.get_loop()
        self.helper = BackgroundLoop()
        """For a thread that is already running a loop, as in a notebook."""
        self._close = weakref.finalize(self, self.loop.close)
        forks.watch(self)

    def _after_fork(self) -> None:
        self._close.detach()
        _INHERITED.append(self.loop)
        vars(_threads).clear()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """As with `asyncio.run`, the tasks that the work leaves behind are cancelled."""
        try:
            return self._runner.run(work, context=copy_context())
        finally:
            if tasks := asyncio.all_tasks(self.loop):
                for task in tasks:
                    task.cancel()
                self.loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))


_threads = threading.local()


def this_threads_loop() -> ThreadsLoop:
    if not hasattr(_threads, "loop"):
        _threads.loop = ThreadsLoop()
    loop: ThreadsLoop = _threads.loop
    return loop


def stops_when_the_caller_returns() -> bool:
    """Whether the running loop is one of `block`'s, on which no task can be left in the background."""
    return hasattr(_threads, "loop") and _threads.loop.loop is running_loop()
