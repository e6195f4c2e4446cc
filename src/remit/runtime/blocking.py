"""The two blocking entry points, and running a step that was awaited outside any run."""

import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, Unpack, overload

from remit.controls.step import StepLike
from remit.controls.tools import Tool
from remit.runtime.loops import refuse_to_block_a_workflow, running_loop, this_threads_loop
from remit.runtime.methods import RunOptions, check_options
from remit.runtime.run import Run
from remit.runtime.runner import Models
from remit.runtime.runtime import Runtime

A = TypeVar("A")
B = TypeVar("B")


def block(awaitable: Awaitable[B]) -> B:
    """Wait for an awaitable from sync code, and return its result.

    A thread's calls share one event loop, so they can share an async client. Inside a running loop, as in
    Jupyter, that loop is in another thread.

    Raises:
        UsageError: It is called from workflow code.
    """
    refuse_to_block_a_workflow(awaitable)

    async def wait() -> B:
        return await awaitable

    loop = this_threads_loop()
    return loop.helper.wait_for(wait()) if running_loop() else loop.run(wait())


class SyncOptions(RunOptions, total=False):
    store: str | os.PathLike[str]
    deps: Any
    models: Models | None
    strict: bool


@overload
def run_sync(step: Tool[..., B], input: Any, **options: Unpack[SyncOptions]) -> Run[B]: ...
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
    strict: bool = False,
    **options: Any,
) -> Run[Any]:
    """`Runtime.run` for sync code. Give a `store` if the run may wait for a person."""
    check_options("run_sync", options.keys() - {"queue"})

    async def run() -> Run[Any]:
        async with Runtime(store, deps=deps, models=models, strict=strict) as runtime:
            runtime._runner.serves_one_run = store == ":memory:"
            return await runtime.run(step, input, **options)

    return block(run())
