"""An agent's instructions, which are worked out once for each conversation."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from remit.controls.hooks import invoke
from remit.controls.scope import Scope
from remit.controls.signature import Signature
from remit.engine.codec import ANY
from remit.engine.pending import Answer
from remit.errors import UsageError
from remit.journal.calls import Failed, Succeeded

Instructions = str | Callable[..., str] | Callable[..., Awaitable[str]]

TIMEOUT_SECONDS = 60


async def fetch_instructions(caller: Scope, agent: str, given: Instructions) -> str | None:
    """Those of an async function, which runs as a hook does, and so may do I/O. Otherwise None."""
    execution = caller.run.execution
    while _needs_a_call(caller, agent, given):
        result = await execution.call("instructions", agent, "", caller.id, partial(_fetch, caller, given))
        if isinstance(result.outcome, Failed):
            raise execution.error_of(result)
        if isinstance(result.outcome, Succeeded):
            return str(result.outcome.value)
    return None


def work_out_instructions(caller: Scope, agent: str, given: Instructions) -> str:
    """Those that are text, or a sync function."""
    text = _signature(given).bound({}, caller.run.context)() if callable(given) else given
    if inspect.isawaitable(text):
        if inspect.iscoroutine(text):
            text.close()
        raise UsageError(f"The instructions of {agent} gave a coroutine. Pass the `async def` itself.")
    return str(text)


def _needs_a_call(caller: Scope, agent: str, given: Instructions) -> bool:
    if caller.run.execution.replaying:
        return caller.run.execution.expects("instructions", agent, "")
    return callable(given) and Signature(given).is_async


def _signature(function: Callable[..., Any]) -> Signature:
    signature = Signature(function)
    if signature.is_generator:
        raise UsageError(f"{signature.name} must return the instructions, and not yield them.")
    signature.context += signature.parameters
    return signature


async def _fetch(caller: Scope, given: Instructions) -> Answer:
    text = (
        await invoke(_signature(given), {}, caller.run.context, TIMEOUT_SECONDS) if callable(given) else given
    )
    return Answer(Succeeded(ANY.dump(str(text), "The instructions")), internal=True)
