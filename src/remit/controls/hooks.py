"""Calling a user's tools and hooks. This runs on the user's own loop, and never on replay."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from typing import Any

from remit.controls.context import Context
from remit.controls.signature import VARIADIC, Parameter, Signature
from remit.engine.values import copied
from remit.errors import UsageError

IN_TOOL: ContextVar[bool] = ContextVar("remit_in_tool", default=False)


class Hook:
    """A function that names whichever of a tool's parameters it needs."""

    def __init__(self, role: str, fn: Callable[..., Any], tool: Signature) -> None:
        if not callable(fn):
            raise UsageError(f"The {role} of {tool.name} must be a function, not {fn!r}.")
        self.role, self._signature = role, Signature(fn)
        self._names: list[str] = []
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is Parameter.VAR_KEYWORD:
                self._names += tool.parameters
            elif name in tool.parameters:
                self._names.append(name)
            elif name in (*tool.context, "ctx", "context"):  # a lambda cannot annotate it
                self._signature.context.append(name)
            elif parameter.default is Parameter.empty and parameter.kind not in VARIADIC:
                raise UsageError(
                    f"The {role} of {tool.name} asks for {name!r}. "
                    f"It can name any of: {', '.join([*tool.parameters, 'ctx'])}."
                )

    async def __call__(
        self, values: Mapping[str, Any], context: Callable[[], Context], timeout: float
    ) -> Any:
        return await invoke(self._signature, {name: values[name] for name in self._names}, context, timeout)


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
            result = call() if signature.is_async else await in_thread(call, thread)
            result = await result if inspect.isawaitable(result) else result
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


async def in_thread(call: Callable[[], Any], watched: "Future[Any] | None" = None) -> Any:
    """Run a function in a thread of its own. `watched` gets its outcome, even if this call is cancelled."""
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

    threading.Thread(target=copy_context().run, args=(run,), name="remit-tool", daemon=True).start()
    return await asyncio.wrap_future(future)
