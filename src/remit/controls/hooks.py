"""Calling a user's tools and hooks. This runs on the user's own loop, and never on replay."""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from copy import deepcopy
from types import AsyncGeneratorType
from typing import Any

from remit.controls.context import Context
from remit.controls.signature import VARIADIC, Parameter, Signature
from remit.engine.parts import is_record
from remit.engine.values import ATOMS, copied
from remit.errors import ToolError, UsageError
from remit.models.pacing import Pacer

IN_TOOL: ContextVar[bool] = ContextVar("remit_in_tool", default=False)

MAX_THREADS = 128
"""How many calls of one sync tool or hook run at once. One that has passed its timeout no longer counts."""

MAX_ITEMS = 1_000_000
"""The most that a generator may yield."""


class StoppedMidway(Exception):
    """A generator raised `ToolError` after it had yielded, so part of its work may be done."""


class Hook:
    """A function that names whichever of a tool's parameters it needs."""

    def __init__(
        self, role: str, fn: Callable[..., Any], tool: Signature, *, also: tuple[str, ...] = ()
    ) -> None:
        """`also` are the names that it may take beside the tool's parameters."""
        offered = list(dict.fromkeys([*also, *tool.parameters]))
        if not callable(fn):
            raise UsageError(f"The {role} of {tool.name} must be a function, not {fn!r}.")
        self.role, self.signature = role, Signature(fn)
        if self.signature.is_generator:
            raise UsageError(f"The {role} of {tool.name} must return its answer, and not yield it.")
        self._pacer = Pacer(None if self.signature.is_async else MAX_THREADS, None)
        self.names: list[str] = []
        for name, parameter in self.signature.parameters.items():
            if parameter.kind is Parameter.VAR_KEYWORD:
                self.names += offered
            elif name in offered:
                self.names.append(name)
            elif name in (*tool.context, "ctx", "context"):  # a lambda cannot annotate it
                self.signature.context.append(name)
            elif parameter.default is Parameter.empty and parameter.kind not in VARIADIC:
                raise UsageError(
                    f"The {role} of {tool.name} asks for {name!r}, which is not a parameter of the tool. It "
                    f"can name any of: {', '.join([*offered, 'ctx'])}."
                )

    @property
    def takes_arguments(self) -> bool:
        return bool(self.names)

    async def __call__(
        self, values: Mapping[str, Any], context: Callable[[], Context], timeout: float
    ) -> Any:
        async with self._pacer.turn():
            return await invoke(self.signature, {n: values[n] for n in self.names}, context, timeout)


async def invoke(
    signature: Signature,
    values: Mapping[str, Any],
    context: Callable[[], Context],
    timeout: float,
    thread: "Future[Any] | None" = None,
) -> Any:
    """Call a sync or async function with its own copy of the values. See `in_thread` for `thread`."""
    call = signature.bound(copied(values), context)
    IN_TOOL.set(True)
    try:
        async with asyncio.timeout(timeout) as limit:
            if signature.is_async:
                result = call()
            else:
                result = await in_thread(lambda: _run_to_its_end(call()), thread, patience=timeout / 2)
            if inspect.isawaitable(result):
                result = _run_to_its_end(await result)
            if type(result) is AsyncGeneratorType:
                result = await _collect(result)
    except Exception as error:
        if limit.expired():  # whatever it turned its cancellation into, it was cut short
            raise TimeoutError(f"no answer within {timeout:g} seconds") from error
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, KeyboardInterrupt | GeneratorExit) or (task and task.cancelling()):
            raise
        raise RuntimeError(f"it raised {error!r}") from error
    if limit.expired():
        raise TimeoutError(f"no answer within {timeout:g} seconds")
    return result


def _run_to_its_end(result: Any) -> Any:
    """A generator has done nothing until it is read. A mock only looks like an iterator."""
    if (
        type(result) in ATOMS
        or not isinstance(result, Iterator)
        or type(result).__module__ == "unittest.mock"
    ):
        return result
    items: list[Any] = []
    with _midway(items):
        for item in result:
            _keep(item, items)
    return items


async def _collect(generator: AsyncGenerator[Any, Any]) -> list[Any]:
    items: list[Any] = []
    async with aclosing(generator):
        with _midway(items):
            async for item in generator:
                _keep(item, items)
    return items


@contextmanager
def _midway(items: list[Any]) -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        if not items:
            raise
        raise StoppedMidway(f"it had yielded {len(items):,} times when it raised: {error}") from error


def _keep(item: Any, items: list[Any]) -> None:
    if len(items) == MAX_ITEMS:
        raise UsageError(f"A tool yielded more than the limit of {MAX_ITEMS:,} items.")
    if isinstance(item, dict | list | set) or is_record(item):  # it may be filled again for the next
        with suppress(TypeError):  # it holds a lock or a connection
            item = deepcopy(item)
    items.append(item)


async def in_thread(
    call: Callable[[], Any], watched: "Future[Any] | None" = None, *, patience: float = 0
) -> Any:
    """Run a function in a thread of its own.

    Args:
        call: The function.
        watched: Gets its outcome, even if this call is cancelled.
        patience: For how many seconds to keep trying if the system has no thread to give.

    Raises:
        ToolError: No thread could be started, so the function did not run.
    """
    # A pool would let a few hung tools starve the rest, and would keep the process from exiting.
    future = watched or Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except StopIteration as error:  # a future cannot carry this one
                future.set_exception(RuntimeError(f"it raised {error!r}"))
            except BaseException as error:
                future.set_exception(error)

    give_up = time.monotonic() + patience
    while True:
        try:
            threading.Thread(target=copy_context().run, args=(run,), name="remit-tool", daemon=True).start()
            break
        except RuntimeError as error:
            if time.monotonic() >= give_up:
                raise ToolError(f"It was not run, as the system could not start a thread: {error}.") from None
            await asyncio.sleep(0.05)
    return await asyncio.wrap_future(future)
