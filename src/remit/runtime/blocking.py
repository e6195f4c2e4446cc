"""The two blocking entry points, and running a step that was awaited outside any run."""

import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from remit.controls.budget import Budget
from remit.controls.step import StepLike
from remit.controls.tools import Tool
from remit.runtime.keywords import suggests_keywords
from remit.runtime.loops import refuse_to_block_a_workflow, running_loop, this_threads_loop
from remit.runtime.methods import RunOptions
from remit.runtime.run import Run
from remit.runtime.runner import Models
from remit.runtime.runtime import Runtime

A = TypeVar("A")
B = TypeVar("B")


def block(awaitable: Awaitable[B]) -> B:
    """Wait for an awaitable from sync code, and return its result.

    A thread's calls share one event loop, so they can share an async client. Inside a running loop, as in
    Jupyter, that loop is in another thread.

    Args:
        awaitable: What to wait for, such as `agent("Hello")` or `runtime.get(id)`.

    Returns:
        Its result. If it raises an exception, so does this.

    Raises:
        UsageError: It is called from workflow code.
    """
    refuse_to_block_a_workflow(awaitable)

    async def wait() -> B:
        return await awaitable

    loop = this_threads_loop()
    return loop.helper.wait_for(wait()) if running_loop() else loop.run(wait())


class SyncOptions(RunOptions, total=False):
    """Keyword arguments of `run_sync`, for annotating a dict of them. That function describes each key."""

    store: str | os.PathLike[str]
    deps: Any
    models: Models | None
    strict: bool


@overload
def run_sync(
    step: Tool[..., B],
    input: Any,
    *,
    store: str | os.PathLike[str] = ":memory:",
    deps: Any = None,
    models: Models | None = None,
    strict: bool = False,
    id: str | None = None,
    context: Any = None,
    budget: Budget | None = None,
    subject: str | None = None,
    trust_input: bool | None = None,
    queue: bool = False,
) -> Run[B]: ...
@overload
def run_sync(
    step: Callable[[A], Awaitable[B]],
    input: A,
    *,
    store: str | os.PathLike[str] = ":memory:",
    deps: Any = None,
    models: Models | None = None,
    strict: bool = False,
    id: str | None = None,
    context: Any = None,
    budget: Budget | None = None,
    subject: str | None = None,
    trust_input: bool | None = None,
    queue: bool = False,
) -> Run[B]: ...
@overload
def run_sync(
    step: Callable[[A], B],
    input: A,
    *,
    store: str | os.PathLike[str] = ":memory:",
    deps: Any = None,
    models: Models | None = None,
    strict: bool = False,
    id: str | None = None,
    context: Any = None,
    budget: Budget | None = None,
    subject: str | None = None,
    trust_input: bool | None = None,
    queue: bool = False,
) -> Run[B]: ...
@suggests_keywords
def run_sync(
    step: StepLike[Any, Any],
    input: Any,
    *,
    store: str | os.PathLike[str] = ":memory:",
    deps: Any = None,
    models: Models | None = None,
    strict: bool = False,
    id: str | None = None,
    context: Any = None,
    budget: Budget | None = None,
    subject: str | None = None,
    trust_input: bool | None = None,
    queue: bool = False,
) -> Run[Any]:
    """Run a step from code that is not async, and return once it has finished or has to wait.

    It opens a `Runtime`, calls its `run` and closes it. To make many calls, keep a runtime and use
    `runtime.sync`.

    Args:
        step: A workflow, an agent, a pattern, a tool or a plain function of one input.
        input: The step's input, which is stored as JSON. A tool of several parameters takes a dict of them.
        store: The path of a SQLite file, ":memory:" or a `postgresql://` URL. A run in memory is lost when
            this returns, so give a store if the run may wait for a person.
        deps: Live objects, which tools read as `Context.deps`.
        models: Replaces the agents' models, as in `Runtime`.
        strict: Whether the run fails if its workflow code does I/O or would not replay.
        id: An id for the run, of up to 200 characters. Starting the same id again with the same step, input
            and context gives the same run, so a request that is delivered twice acts once. With None, Remit
            makes one.
        context: JSON that is stored with the run. Tools and hooks read it as `Context.data`.
        budget: Limits on the whole run. `Budget` gives the defaults that apply without them.
        subject: Whom the run is about, such as a customer's id. Memory, `per="subject"` and `Runtime.erase`
            go by it. With None, it comes from the context if the workflow names a `subject` key.
        trust_input: False if the input is somebody else's text, such as an email, and so is no source for
            `needs_source`. None means True, except in a run that a tool starts.
        queue: Whether only to store the run and return at once, leaving it for a worker to take.

    Returns:
        The run. An exception in the step is not raised here: look at the run's `status` and `error`.

    Raises:
        UsageError: The input or an option is not valid, or the caller is workflow code.
        Conflict: `id` belongs to a different run, or to one that was erased or pruned.
        Drift: `id` is that of a stored run whose journal no longer matches the code.
        StoreError: The store cannot be opened or written.
    """

    async def run() -> Run[Any]:
        async with Runtime(store, deps=deps, models=models, strict=strict) as runtime:
            runtime._runner.serves_one_run = store == ":memory:"
            return await runtime.run(
                step,
                input,
                id=id,
                context=context,
                budget=budget,
                subject=subject,
                trust_input=trust_input,
                queue=queue,
            )

    return block(run())
