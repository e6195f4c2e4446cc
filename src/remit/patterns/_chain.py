"""Steps in a fixed order, with gates between them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from remit import Budget, Step, StepLike, Stopped, StopReason, ToolError, UsageError, keep, note, run_check
from remit.patterns._shared import at_least, expects

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
F = TypeVar("F")
G = TypeVar("G")
_AnyStep = StepLike[Any, Any]


@dataclass(frozen=True)
class Repair(Generic[A]):
    """What a gate's repair step is given.

    Attributes:
        value: The value that failed the check.
        problem: What the check found wrong with it.
    """

    value: A
    problem: str

    def __prompt__(self) -> list[Any]:
        return [self.value, f"Correct this. What is wrong: {self.problem}"]


def gate(
    check: Callable[[A], Any],
    *,
    repair: StepLike[Repair[Any], Any] | None = None,
    max_repairs: int = 1,
    name: str | None = None,
) -> Step[A, A]:
    """Make a step that returns its input only if a check passes it, for use between the steps of a `chain`.

    If the check fails and no repair is left, the step raises `Stopped` with the reason `gate_failed`, and the
    last value as `partial`.

    Args:
        check: A function of the value. `remit.run_check` says how to write one.
        repair: A step that is given a `Repair` and returns a corrected value, which is then checked too. With
            None, the first failure stops the step.
        max_repairs: How many times `repair` may be called.
        name: The step's name in traces and stored runs. It defaults to the check's name, or "gate" for a
            lambda.

    Returns:
        A step that returns its input, or the repaired value.

    Raises:
        UsageError: `max_repairs` is negative, or `repair` declares an input type other than `Repair`.
    """
    at_least(0, max_repairs=max_repairs)
    name = name or str(getattr(check, "__name__", "gate")).replace("<lambda>", "gate")
    fixer = Step.of(repair) if repair else None
    if fixer:
        expects(fixer, "repair step", Repair)

    async def run(value: Any) -> Any:
        repairs = 0
        while problem := await run_check(check, value):
            note(f"Failed: {problem}")
            if fixer is None or repairs == max_repairs:
                raise Stopped(StopReason.GATE_FAILED, problem, partial=value)
            value, repairs = await fixer(Repair(value, problem)), repairs + 1
        note("Passed.")
        return value

    parts = [fixer] if fixer else []
    shape = [(check, max_repairs + 1), (parts, max_repairs)]
    return Step(run, name=name, kind="gate", parts=parts, shape=shape)


# Up to six steps keep their types. The last may be async or not, which takes two overloads.
@overload
def chain(
    a: Callable[[A], Awaitable[B]], /, *, name: str = "chain", budget: Budget | None = None
) -> Step[A, B]: ...
@overload
def chain(a: Callable[[A], B], /, *, name: str = "chain", budget: Budget | None = None) -> Step[A, B]: ...
@overload
def chain(
    a: StepLike[A, B], b: Callable[[B], Awaitable[C]], /, *, name: str = "chain", budget: Budget | None = None
) -> Step[A, C]: ...
@overload
def chain(
    a: StepLike[A, B], b: Callable[[B], C], /, *, name: str = "chain", budget: Budget | None = None
) -> Step[A, C]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: Callable[[C], Awaitable[D]],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, D]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: Callable[[C], D],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, D]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: Callable[[D], Awaitable[E]],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, E]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: Callable[[D], E],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, E]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: StepLike[D, E],
    e: Callable[[E], Awaitable[F]],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, F]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: StepLike[D, E],
    e: Callable[[E], F],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, F]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: StepLike[D, E],
    e: StepLike[E, F],
    f: Callable[[F], Awaitable[G]],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, G]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: StepLike[D, E],
    e: StepLike[E, F],
    f: Callable[[F], G],
    /,
    *,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[A, G]: ...
@overload
def chain(
    a: _AnyStep,
    b: _AnyStep,
    c: _AnyStep,
    d: _AnyStep,
    e: _AnyStep,
    f: _AnyStep,
    g: _AnyStep,
    /,
    *more: _AnyStep,
    name: str = "chain",
    budget: Budget | None = None,
) -> Step[Any, Any]: ...
def chain(*steps: _AnyStep, name: str = "chain", budget: Budget | None = None) -> Step[Any, Any]:
    """Make a step that runs steps in order, giving each the output of the one before and nothing else.

    If a step stops or raises `ToolError`, nothing after it runs and the chain raises `Stopped`. Its `partial`
    is a list of the outputs so far, followed by that step's own partial work if it has any. Its `gaps` names
    the steps that did not finish.

    Args:
        *steps: Agents, workflows, patterns, tools or plain functions of one input. A type checker follows the
            types through up to six.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that takes the first step's input and returns the last step's output.

    Raises:
        UsageError: No step is given.
    """
    parts = [Step.of(step) for step in steps]
    if not parts:
        raise UsageError("A chain needs at least one step.")

    async def run(value: Any) -> Any:
        outputs: list[Any] = []
        keep(outputs)
        for index, step in enumerate(parts):
            try:
                value = await step(value)
            except (Stopped, ToolError) as error:
                stop = (
                    error
                    if isinstance(error, Stopped)
                    else Stopped(StopReason.STEP_FAILED, f"{step.name} failed: {error}")
                )
                stop.partial = [*outputs, stop.partial] if stop.partial else outputs
                stop.gaps += [later.name for later in parts[index:]]
                raise stop from (error if stop is not error else None)
            outputs.append(value)
        return value

    typed = [step for step in parts if step.kind != "gate"] or parts
    return Step(
        run,
        name=name,
        kind="chain",
        input=typed[0].input,
        output=typed[-1].output,
        budget=budget,
        parts=parts,
        shape=[(step, 1) for step in parts],
    )
