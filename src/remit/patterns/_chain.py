"""Steps in a fixed order, with gates between them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, Unpack, overload

from remit import Budget, Step, StepLike, Stopped, StopReason, ToolError, UsageError, keep, note, run_check
from remit.patterns._shared import PatternOptions, at_least, expects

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
    """What a gate's repair step is given."""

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
    """A step that hands on its input only if `check` passes it, or passes what `repair` makes of it."""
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
def chain(a: Callable[[A], Awaitable[B]], /, **options: Unpack[PatternOptions]) -> Step[A, B]: ...
@overload
def chain(a: Callable[[A], B], /, **options: Unpack[PatternOptions]) -> Step[A, B]: ...
@overload
def chain(
    a: StepLike[A, B], b: Callable[[B], Awaitable[C]], /, **options: Unpack[PatternOptions]
) -> Step[A, C]: ...
@overload
def chain(a: StepLike[A, B], b: Callable[[B], C], /, **options: Unpack[PatternOptions]) -> Step[A, C]: ...
@overload
def chain(
    a: StepLike[A, B], b: StepLike[B, C], c: Callable[[C], Awaitable[D]], /, **options: Unpack[PatternOptions]
) -> Step[A, D]: ...
@overload
def chain(
    a: StepLike[A, B], b: StepLike[B, C], c: Callable[[C], D], /, **options: Unpack[PatternOptions]
) -> Step[A, D]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: Callable[[D], Awaitable[E]],
    /,
    **options: Unpack[PatternOptions],
) -> Step[A, E]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: Callable[[D], E],
    /,
    **options: Unpack[PatternOptions],
) -> Step[A, E]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: StepLike[D, E],
    e: Callable[[E], Awaitable[F]],
    /,
    **options: Unpack[PatternOptions],
) -> Step[A, F]: ...
@overload
def chain(
    a: StepLike[A, B],
    b: StepLike[B, C],
    c: StepLike[C, D],
    d: StepLike[D, E],
    e: Callable[[E], F],
    /,
    **options: Unpack[PatternOptions],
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
    **options: Unpack[PatternOptions],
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
    **options: Unpack[PatternOptions],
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
    **options: Unpack[PatternOptions],
) -> Step[Any, Any]: ...
def chain(*steps: _AnyStep, name: str = "chain", budget: Budget | None = None) -> Step[Any, Any]:
    """Give each step the output of the one before, and nothing else.

    If a step stops or raises `ToolError`, nothing after it runs. The `Stopped` then has the outputs so far
    as a list in `partial`, ending with that step's own partial work, and the unfinished steps as `gaps`.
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
