"""A draft is checked by code, then by a critic, and rewritten until it passes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, overload

from pydantic import StrictBool

from remit import (
    Budget,
    Step,
    StepLike,
    Stopped,
    StopReason,
    UsageError,
    escalate,
    keep,
    note,
    run_check,
    scope,
)
from remit.patterns._shared import (
    WORDING,
    Check,
    PatternOptions,
    Tries,
    Writers,
    any_of,
    at_least,
    expects,
    role,
    source,
)

A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class Verdict:
    """A critic's answer. The feedback comes first, so that a model reasons before it decides."""

    feedback: str
    """What is wrong with the draft. The drafting step is shown it in the next round."""
    passed: StrictBool
    """Whether the draft is good enough."""


@dataclass(frozen=True)
class Attempt:
    """A draft that did not pass in `refine`.

    Attributes:
        draft: The draft, or None if a gate inside the drafting step stopped it.
        feedback: What was wrong with it.
    """

    draft: Any
    feedback: str


@dataclass(frozen=True)
class Revision(Generic[A]):
    """What the drafting step of `refine` is given.

    Attributes:
        input: The input of the whole step.
        attempts: Every earlier draft with its feedback, oldest first. It is empty in the first round.
    """

    input: A
    attempts: tuple[Attempt, ...] = ()

    def __prompt__(self) -> list[Any]:
        return [self.input, *_earlier(self.attempts), *(["Write a better one."] if self.attempts else [])]


@dataclass(frozen=True)
class Review(Generic[A, B]):
    """What the critic of `refine` is given.

    Attributes:
        input: The input of the whole step, which holds the facts to judge by.
        rules: The `rules` that were passed to `refine`.
        attempts: Every earlier draft with its feedback, oldest first.
        draft: The draft to judge.
    """

    input: A
    rules: str = field(metadata=WORDING)
    attempts: tuple[Attempt, ...]
    draft: B

    def __prompt__(self) -> list[Any]:
        rules = [f"The rules: {self.rules}"] if self.rules else []
        return [*rules, "The facts:", self.input, *_earlier(self.attempts), "The draft to judge:", self.draft]


def _earlier(attempts: tuple[Attempt, ...]) -> list[Any]:
    return [
        part for each in attempts for part in ("An earlier draft:", each.draft, f"Its fault: {each.feedback}")
    ]


class RefineOptions(PatternOptions, total=False):
    """The keyword arguments of `refine`, to annotate a function of your own that passes them on."""

    checks: Sequence[Check]
    rules: str
    max_rounds: int
    fallback: StepLike[Any, Any] | Literal["escalate"] | None
    input: Any
    writers: Writers


@overload
def refine(
    draft: Callable[[Any], Awaitable[B]],
    critic: StepLike[Any, Any] | None = None,
    *,
    checks: Sequence[Check] = (),
    rules: str = "",
    max_rounds: int = 3,
    fallback: StepLike[Any, Any] | Literal["escalate"] | None = None,
    input: Any = None,
    writers: Writers = None,
    name: str = "refine",
    budget: Budget | None = None,
) -> Step[object, B]: ...
@overload
def refine(
    draft: Callable[[Any], B],
    critic: StepLike[Any, Any] | None = None,
    *,
    checks: Sequence[Check] = (),
    rules: str = "",
    max_rounds: int = 3,
    fallback: StepLike[Any, Any] | Literal["escalate"] | None = None,
    input: Any = None,
    writers: Writers = None,
    name: str = "refine",
    budget: Budget | None = None,
) -> Step[object, B]: ...
def refine(
    draft: StepLike[Revision[Any], Any],
    critic: StepLike[Review[Any, Any], Any] | None = None,
    *,
    checks: Sequence[Check] = (),
    rules: str = "",
    max_rounds: int = 3,
    fallback: StepLike[Any, Any] | Literal["escalate"] | None = None,
    input: Any = None,
    writers: Writers = None,
    name: str = "refine",
    budget: Budget | None = None,
) -> Step[Any, Any]:
    """Make a step that rewrites a draft until it passes every check, and then the critic.

    If no draft passes and there is no `fallback`, the step raises `Stopped`, with a list of `Attempt` as its
    `partial`.

    Args:
        draft: A step that is given a `Revision` and returns a draft.
        critic: A step that is given a `Review`, and returns a `Verdict` or a bool. It is called only for a
            draft that has passed the checks.
        checks: Functions of the draft, or of the draft and the input. `remit.run_check` says how to write
            one.
        rules: What the critic is to judge by.
        max_rounds: How many drafts may be written.
        fallback: What to do if the rounds stop with no draft passed. A step is given the input, and its
            output is returned. With "escalate", a person may accept the last draft.
        input: The type of the input, for a `refine` step that starts a run.
        writers: The only steps inside this one that may write, as steps or by name. The critic is read-only
            unless it is listed here.
        name: The step's name in traces and stored runs.
        budget: The most that the rounds may use together. The fallback is outside it. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns the first draft that passes, or else what the fallback gives.

    Raises:
        UsageError: There is neither a critic nor a check, `max_rounds` or `fallback` is not valid, a step
            declares the wrong input type, or the critic holds a write tool without being in `writers`.
    """
    writer = Step.of(draft)
    expects(writer, "drafting step", Revision)
    judge = role(critic, "critic", takes=Review, gives=Verdict, writers=writers) if critic else None
    at_least(1, max_rounds=max_rounds, **{"The number of checks and critics": len(checks) + bool(judge)})
    if isinstance(fallback, str) and fallback != "escalate":
        raise UsageError('A fallback is a step or "escalate". For fixed text, pass `lambda _: text`.')
    last_resort = None if fallback is None or isinstance(fallback, str) else Step.of(fallback)

    async def objection(input: Any, attempts: tuple[Attempt, ...], candidate: Any) -> tuple[str | None, str]:
        if faults := [found for check in checks if (found := await run_check(check, candidate, input))]:
            return " ".join(faults), "code"
        if judge is None:
            return None, "code"
        verdict = await judge(Review(input, rules, attempts, candidate))
        if isinstance(verdict, bool):
            verdict = Verdict("", verdict)
        if not isinstance(verdict, Verdict):
            raise UsageError(f"The critic {judge.name} must return a Verdict or a bool, not {verdict!r:.80}.")
        return None if verdict.passed is True else verdict.feedback or "It did not pass.", source(judge)

    async def rounds(input: Any, attempts: list[Attempt]) -> Any:
        tries = Tries(writer.name)
        for number in range(1, max_rounds + 1):
            earlier = tuple(attempts)
            try:
                candidate = await tries.run(writer, Revision(input, earlier))
            except Stopped as stop:
                if stop.reason is not StopReason.GATE_FAILED:
                    raise
                attempts.append(Attempt(None, str(stop)))
                continue
            attempts.append(Attempt(candidate, "It was not judged."))
            feedback, by = await objection(input, earlier, candidate)
            note(f"Draft {number} " + (f"failed: {feedback}" if feedback else "passed."), source=by)
            if feedback is None:
                return candidate
            attempts[-1] = Attempt(candidate, feedback)
        raise Stopped(StopReason.ROUND_LIMIT, f"No draft passed in {max_rounds} rounds.")

    async def run(input: Any) -> Any:
        attempts: list[Attempt] = []
        keep(attempts)
        try:
            async with scope(f"{name} rounds", budget=budget):
                return await rounds(input, attempts)
        except Stopped as stop:
            stop.partial = attempts
            if last_resort:
                note(f"Using the fallback {last_resort.name}. {stop}")
                return await last_resort(input)
            drafts = [each.draft for each in attempts if each.draft is not None]
            if fallback == "escalate":
                options = ["accept_last_draft", "stop"] if drafts else ["stop"]
                facts = {"input": input, "attempts": attempts, "why": str(stop)}
                if (
                    await escalate("No draft passed.", options, facts=facts, policy=rules or None)
                ).choice != "stop":
                    return drafts[-1]
            raise

    typed = last_resort and last_resort.output is not Any
    output = any_of([writer.output, last_resort.output]) if last_resort and typed else writer.output
    each_round = [(each, max_rounds) for each in (writer, *checks, judge) if each]
    loop: Step[Any, Any] = Step(run, name=f"{name} rounds", kind="scope", budget=budget, shape=each_round)
    parts = [step for step in (writer, judge, last_resort) if step]
    return Step(
        run,
        name=name,
        kind="refine",
        input=input,
        output=output,
        writers=writers,
        parts=parts,
        shape=[(loop, 1), *((step, 1) for step in [last_resort] if step)],
    )
