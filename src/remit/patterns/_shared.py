"""What the patterns have in common."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Union, get_origin

from remit import Agent, Budget, Step, StepLike, Stopped, StopReason, ToolError, UsageError, note, scope

Check = Callable[..., Any]
"""`remit.run_check` says how to write one."""

Team = Mapping[str, StepLike[Any, Any]] | Iterable[StepLike[Any, Any]]
Writers = Sequence[str | Step[Any, Any]] | None


class PatternOptions(TypedDict, total=False):
    """The keyword arguments that every pattern takes, to annotate a function that passes them on."""

    name: str
    budget: Budget | None


WORDING = {"wording": True}
"""Marks a field that only words a prompt, so that it can be edited while runs wait."""

MAX_CORRECTIONS = 2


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
    if cast.writes and cast.name not in names_of(writers):
        raise UsageError(
            f"The {duty} {cast.name} holds a write tool, but a {duty} is read-only. "
            f"Take the tool away, or pass writers=[{cast.name!r}] to the pattern."
        )
    typed = {"output": gives} if gives and isinstance(cast, Agent) and cast.output is str else {}
    return cast.replace(read_only=cast.read_only or "unless_named", **typed)


def names_of(writers: Writers) -> list[str]:
    return [each if isinstance(each, str) else each.name for each in writers or ()]


def team(steps: Team, duty: str) -> dict[str, Step[Any, Any]]:
    """Steps by name: a mapping's keys, or else their own."""
    pairs = (
        list(steps.items()) if isinstance(steps, Mapping) else [(Step.of(step).name, step) for step in steps]
    )
    if not pairs or len(dict(pairs)) < len(pairs):
        raise UsageError(
            f"Give at least one {duty}, and each a name of its own. "
            f"The names are {[name for name, _ in pairs]}. "
            "To use one step twice, pass a dict of steps by name."
        )
    return {name: Step.of(step) for name, step in pairs}


def roster(descriptions: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {text}".removesuffix(": ") for name, text in descriptions.items())


def one_of(names: Iterable[str]) -> Any:
    """The type that holds a model to these names."""
    return Literal[tuple(names)]


def same_words(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!?")


class Tries:
    """Tries of one piece of work, each in a scope of its own. None repeats an earlier one's writes."""

    def __init__(self, name: str, after: Iterable["Tries"] = ()) -> None:
        self._name = name
        self._earlier: list[Any] = [earlier for each in after for earlier in each._earlier]

    async def run(self, step: Callable[[Any], Awaitable[Any]], input: Any) -> Any:
        async with scope(self._name, retry_of=self._earlier) as this:
            self._earlier = [this]
            return await step(input)

    async def outcome(self, step: Callable[[Any], Awaitable[Any]], input: Any) -> Any:
        """What the step returns, or a `Stopped` that says why it did not. A `UsageError` is raised."""

        async def guarded(input: Any) -> Any:
            try:
                return await step(input)
            except (Stopped, UsageError):
                raise
            except Exception as error:  # raised as a stop, so that it is among the run's limits
                kind = "" if isinstance(error, ToolError) else f"{type(error).__name__}: "
                raise Stopped(StopReason.STEP_FAILED, f"{kind}{error}".removesuffix(": ")) from error

        try:
            return await self.run(guarded, input)
        except Stopped as stop:
            return stop


async def corrected(step: Step[Any, Any], packet: Any, fault_in: Callable[[Any], str | None]) -> Any:
    """Ask a step until its answer has no fault, telling it each in the packet's `problem`."""
    for _ in range(MAX_CORRECTIONS + 1):
        answer = await step(packet)
        if not (problem := fault_in(answer)):
            return answer
        note(f"Sent back to {step.name}: {problem}")
        packet = replace(packet, problem=problem)
    raise Stopped(
        StopReason.INVALID_REPLY, f"{step.name} gave {MAX_CORRECTIONS + 1} bad answers in a row: {problem}"
    )


def correction(problem: str | None) -> list[str]:
    return [f"Your last answer was not accepted: {problem}"] if problem else []


def stopped(
    reason: StopReason, message: str, partial: Any, gaps: Iterable[str], cause: Stopped | None
) -> Stopped:
    stop = Stopped(reason, message, partial=partial, gaps=gaps)
    stop.__cause__ = cause
    return stop


def expects(step: Step[Any, Any], duty: str, packet: type) -> None:
    if step.input is not Any and not declares(step, packet):
        raise UsageError(
            f"The {duty} {step.name} must take {packet.__name__} as its input type. "
            f"Declare its input as `remit.patterns.{packet.__name__}`, or leave the type out."
        )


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
        await cancel_all(lanes)
    return results


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Returns once they have ended, which is after any write that they began has settled."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def is_final(stop: Stopped) -> bool:
    """Whether trying again is pointless, or would go against a model's refusal or a person's decision."""
    return stop.from_outer_budget or stop.reason in (StopReason.REFUSED, StopReason.REJECTED)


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


def must_be_list(**values: Any) -> None:
    for name, value in values.items():
        if isinstance(value, str):
            raise UsageError(f"{name} is a list, but was given text. Write {name}=[{value!r}].")


def at_least(minimum: float, **bounds: float) -> None:
    for name, value in bounds.items():
        if not value >= minimum:
            raise UsageError(f"{name} must be {minimum} or more, not {value!r}.")
