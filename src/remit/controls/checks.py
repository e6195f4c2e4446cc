"""Running a user's check on a value. Agents, modes and patterns all give a check this one meaning."""

import inspect
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

from remit.controls.definition import ToolDefinition
from remit.controls.scope import CURRENT, current
from remit.controls.signature import VARIADIC, Parameter, Signature
from remit.errors import Stopped, ToolError, UsageError


async def run_check(
    check: Callable[..., Any], value: Any, input: Any = None, *, default_fault: str | None = None
) -> str | None:
    """Run a check as agents, modes and patterns do, for a pattern of your own.

    A check passes by returning None or True. It fails by returning False or what is wrong, or by raising
    `ValueError`, `AssertionError` or `ToolError`. It may be async, a tool or a step.

    Args:
        check: Its first parameter is given the value. One named `ctx`, or of type `Context`, is given the
            context. Any other that has no default is given the input.
        value: What is to be checked.
        input: What the value was made from.
        default_fault: What is wrong if the check fails without saying.

    Returns:
        What is wrong with the value, or None.

    Raises:
        Exception: Anything else that the check raised, including `Stopped` and `UsageError`.
    """
    return await find_fault(check, value, input, {}, default_fault)


async def find_fault(
    check: Callable[..., Any], value: Any, input: Any, named: Mapping[str, Any], default_fault: str | None
) -> str | None:
    """Like `run_check`. A later parameter whose name is in `named` is given that value."""
    call = _bound(check, value, input, named)
    try:
        verdict = call()
        verdict = await verdict if inspect.isawaitable(verdict) else verdict
    except (Stopped, UsageError):
        raise
    except (ToolError, ValueError, AssertionError) as error:
        verdict = str(error)
    return fault_in(verdict, default_fault or f"It failed the check {getattr(check, '__name__', check)}.")


def fault_in(verdict: Any, default: str) -> str | None:
    """What a check's return value says is wrong."""
    if verdict is None or verdict is True:
        return None
    return str(verdict or default)


def _bound(check: Callable[..., Any], value: Any, input: Any, named: Mapping[str, Any]) -> Callable[[], Any]:
    is_tool = isinstance(check, ToolDefinition)
    signature = check.signature if isinstance(check, ToolDefinition) else Signature(check)
    parameters = {name: p for name, p in signature.parameters.items() if p.kind not in VARIADIC}
    if not parameters:  # a wrapper that takes *args and **kwargs passes both on
        takes_both = len(signature.parameters) == 2 and not named
        return lambda: check(value, input) if takes_both else check(value)
    first, *others = parameters
    values = {first: value}
    for name in others:
        if name in named:
            values[name] = named[name]
        elif name == "ctx" and CURRENT.get() and not is_tool:
            values[name] = current().run.context()
        elif parameters[name].default is Parameter.empty:
            values[name] = input
    if is_tool:
        return lambda: check(**values)
    values |= {name: current().run.context() for name in signature.context}
    # By position where it can, as a decorator's wrapper may take nothing else.
    leading = takewhile(
        lambda p: p.name in values and p.kind is not Parameter.KEYWORD_ONLY, signature.all.values()
    )
    args = [values.pop(parameter.name) for parameter in list(leading)]
    return lambda: check(*args, **values)
