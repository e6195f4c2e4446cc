"""What the patterns have in common."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypedDict, Union, get_origin

from remit import Agent, Budget, Step, StepLike, Stopped, ToolError, UsageError

Check = Callable[..., Any]
"""Returns None or True to pass. To fail, it returns False or what is wrong, or raises `ValueError`."""

Writers = Sequence[str | Step[Any, Any]] | None


class Named(TypedDict, total=False):
    """The options that every pattern takes."""

    name: str
    budget: Budget | None


async def fault(check: Check, value: Any, input: Any = None) -> str | None:
    """What a check finds wrong with a value. A check of two parameters is also given the input."""
    required = [p for p in inspect.signature(check).parameters.values() if p.default is p.empty]
    try:
        verdict = check(value, input) if len(required) == 2 else check(value)
        verdict = await verdict if inspect.isawaitable(verdict) else verdict
    except (Stopped, UsageError):
        raise
    except (ToolError, ValueError, AssertionError) as error:
        verdict = str(error)
    if verdict is None or verdict is True:
        return None
    return str(verdict or f"It failed the check {getattr(check, '__name__', check)}.")


def role(
    step: StepLike[Any, Any],
    duty: str,
    *,
    takes: type | None = None,
    gives: Any = None,
    writers: Writers = None,
) -> Step[Any, Any]:
    """Cast a step in a read-only role. An agent that would answer in text answers with a `gives` instead."""
    cast = Step.of(step)
    if takes:
        expects(cast, duty, takes)
    if cast.writes and cast.name not in [
        each if isinstance(each, str) else each.name for each in writers or ()
    ]:
        raise UsageError(
            f"The {duty} {cast.name} holds a write tool, but a {duty} is read-only. "
            f"Take the tool away, or pass writers=[{cast.name!r}] to the pattern."
        )
    typed = {"output": gives} if gives and isinstance(cast, Agent) and cast.output is str else {}
    return cast.replace(read_only=cast.read_only or "unless_named", **typed)


def expects(step: Step[Any, Any], duty: str, packet: type) -> None:
    if step.input is not Any and not declares(step, packet):
        raise UsageError(f"The {duty} {step.name} is given a {packet.__name__}. Make that its input type.")


def declares(step: Step[Any, Any], packet: type) -> bool:
    return (get_origin(step.input) or step.input) is packet


async def together(jobs: Sequence[Callable[[], Awaitable[Any]]], limit: int) -> list[Any]:
    """Run jobs, at most `limit` at once. The first error is raised as it is, once the rest are cancelled."""
    results: list[Any] = [None] * len(jobs)
    queue = enumerate(jobs)

    async def lane() -> None:
        for index, job in queue:
            results[index] = await job()

    lanes = [asyncio.create_task(lane()) for _ in range(min(limit, len(jobs)))]
    try:
        await asyncio.gather(*lanes)
    finally:
        for task in lanes:
            task.cancel()
        await asyncio.gather(*lanes, return_exceptions=True)
    return results


def source(step: Step[Any, Any]) -> str:
    """Who to credit in the trace for a step's decision."""
    return f"{'model' if isinstance(step, Agent) else 'code'} {step.name}"


def says(answer: Any, word: str) -> bool:
    return isinstance(answer, str) and answer.strip(" \n.\"'").lower() == word


def any_of(types: Iterable[Any]) -> Any:
    listed = tuple(types)
    return Any if Any in listed else Union[listed]  # noqa: UP007


def input_of(steps: Iterable[Step[Any, Any]]) -> Any:
    """The input type of steps that are all given the same input."""
    return next((step.input for step in steps if step.input is not Any), Any)


def at_least(minimum: float, **bounds: float) -> None:
    for name, value in bounds.items():
        if not value >= minimum:
            raise UsageError(f"{name} must be {minimum} or more, not {value!r}.")
