"""A draft is checked by code, then by a critic, and rewritten until it passes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, Unpack, overload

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
    passed: StrictBool


@dataclass(frozen=True)
class Attempt:
    """A draft that did not pass. `draft` is None if the drafting step stopped."""

    draft: Any
    feedback: str


@dataclass(frozen=True)
class Revision(Generic[A]):
    """What the drafting step is given: the input, and every earlier draft with its feedback."""

    input: A
    attempts: tuple[Attempt, ...] = ()

    def __prompt__(self) -> list[Any]:
        return [self.input, *_earlier(self.attempts), *(["Write a better one."] if self.attempts else [])]


@dataclass(frozen=True)
class Review(Generic[A, B]):
    """What the critic is given: the facts, the rules, the earlier attempts and the draft to judge."""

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
    **options: Unpack[RefineOptions],
) -> Step[object, B]: ...
@overload
def refine(
    draft: Callable[[Any], B], critic: StepLike[Any, Any] | None = None, **options: Unpack[RefineOptions]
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
    """Return the first draft that passes every check and then the critic.

    A check takes the draft, or the draft and the input. The critic returns a `Verdict` or a bool, and is
    called only when the checks pass. `budget` caps the rounds' time and cost. At any cap, `fallback` is
    given the input, or with "escalate" a person may accept the last draft. With no fallback it stops, with
    the attempts as its partial work. `input` is the input's type, for a refine that starts a run.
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
