"""The two blocking entry points, and running a step that was awaited outside any run."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar, Unpack, overload

from remit.controls.scope import CURRENT
from remit.controls.step import StepLike
from remit.errors import UsageError
from remit.runtime.run import Run
from remit.runtime.runner import Models
from remit.runtime.runtime import RunOptions, Runtime, check_options

A = TypeVar("A")
B = TypeVar("B")


def block(awaitable: Awaitable[B]) -> B:
    """Wait for an awaitable from sync code. Inside a running loop, as in Jupyter, it uses another thread."""
    if CURRENT.get():
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        raise UsageError("Workflow code cannot block. Use `await`.")
    tasks: list[Any] = []

    async def wait() -> B:
        tasks.append(asyncio.current_task())
        return await awaitable

    if not _in_loop():
        return asyncio.run(wait())
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(copy_context().run, asyncio.run, wait()).result()
        except KeyboardInterrupt:
            with suppress(IndexError, RuntimeError):  # it has not begun, or has just ended
                tasks[0].get_loop().call_soon_threadsafe(tasks[0].cancel)
            raise


def _in_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


class SyncOptions(RunOptions, total=False):
    store: str | os.PathLike[str]
    deps: Any
    models: Models | None


@overload
def run_sync(step: Callable[[A], Awaitable[B]], input: A, **options: Unpack[SyncOptions]) -> Run[B]: ...
@overload
def run_sync(step: Callable[[A], B], input: A, **options: Unpack[SyncOptions]) -> Run[B]: ...
def run_sync(
    step: StepLike[Any, Any],
    input: Any,
    *,
    store: str | os.PathLike[str] = ":memory:",
    deps: Any = None,
    models: Models | None = None,
    **options: Any,
) -> Run[Any]:
    """`Runtime.run` for sync code. Give a `store` if the run may wait for a person."""
    check_options("run_sync", options.keys() - {"queue"})

    async def run() -> Run[Any]:
        async with Runtime(store, deps=deps, models=models) as runtime:
            return await runtime.run(step, input, **options)

    return block(run())
