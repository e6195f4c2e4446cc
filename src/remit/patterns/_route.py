"""A classifier picks one specialist, and code dispatches to it."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, overload

from remit import Agent, Budget, Step, StepLike, Stopped, StopReason, UsageError, escalate, keep, note
from remit.patterns._classifier import Choice, Classifier
from remit.patterns._shared import (
    PatternOptions,
    any_of,
    at_least,
    declares,
    input_of,
    one_of,
    role,
    says,
    source,
)

A = TypeVar("A")
B = TypeVar("B")

Classifiers = StepLike[Any, Any] | Classifier | Sequence[StepLike[Any, Any] | Classifier]

UNCLEAR = "unclear"
QUESTION = "Which route should take this?"


@dataclass(frozen=True)
class Routed(Generic[A]):
    """What a step in `route` is given if it declares this input type, or is an agent that declares none.

    Attributes:
        input: The input of the `route` step.
        route: The name of the route that was chosen.
        confidence: The classifier's confidence, from 0 to 1. It is 1 if a person chose.
        reason: The classifier's reason, or the person's note.
    """

    input: A
    route: str
    confidence: float
    reason: str

    def __prompt__(self) -> list[Any]:
        return [self.input, f'(Routed to you as "{self.route}". If it is not for you, answer "unsupported".)']


@dataclass(frozen=True)
class Unsupported:
    """A specialist's answer to input that is not for it. The text "unsupported" means the same."""

    unsupported: str
    """Why the input is not for this specialist."""


def rules(tests: Mapping[str, Iterable[str] | Callable[[Any], object]]) -> Step[object, list[str]]:
    """Make a classifier for `route` from keywords or predicates, with no model.

    Args:
        tests: A test for each route, by the route's name. A list of words or phrases matches if the input has
            any of them as whole words, in any case. A sync or async function of the input matches if it
            returns a true value.

    Returns:
        A step that returns the names of all the routes whose tests match.
    """

    def has_word(words: Iterable[str]) -> Callable[[Any], object]:
        choices = "|".join(map(re.escape, [words] if isinstance(words, str) else words)) or "(?!)"
        pattern = re.compile(rf"(?<!\w)(?:{choices})(?!\w)", re.IGNORECASE)
        return lambda input: pattern.search(str(input))

    checks = {name: test if callable(test) else has_word(test) for name, test in tests.items()}

    async def match(input: Any) -> list[str]:
        found = {name: check(input) for name, check in checks.items()}
        return [name for name, said in found.items() if (await said if inspect.isawaitable(said) else said)]

    output: Any = list[one_of(tests)]  # type: ignore[misc]
    return Step(
        match, name="rules", output=output, shape=[(test, 1) for test in tests.values() if callable(test)]
    )


class RouteOptions(PatternOptions, total=False):
    """The keyword arguments of `route`, to annotate a function of your own that passes them on."""

    min_confidence: float
    max_reroutes: int


@overload
def route(
    classifier: Classifiers,
    routes: Mapping[str, Callable[[Any], Awaitable[B]]],
    *,
    min_confidence: float = 0.7,
    max_reroutes: int = 1,
    name: str = "route",
    budget: Budget | None = None,
) -> Step[object, B]: ...
@overload
def route(
    classifier: Classifiers,
    routes: Mapping[str, Callable[[Any], B]],
    *,
    min_confidence: float = 0.7,
    max_reroutes: int = 1,
    name: str = "route",
    budget: Budget | None = None,
) -> Step[object, B]: ...
@overload
def route(
    classifier: Classifiers,
    routes: Mapping[str, Any],
    *,
    min_confidence: float = 0.7,
    max_reroutes: int = 1,
    name: str = "route",
    budget: Budget | None = None,
) -> Step[Any, Any]: ...
def route(
    classifier: Classifiers,
    routes: Mapping[str, StepLike[Any, Any]],
    *,
    min_confidence: float = 0.7,
    max_reroutes: int = 1,
    name: str = "route",
    budget: Budget | None = None,
) -> Step[Any, Any]:
    """Make a step that sends its input to the one route that a classifier is sure of.

    If no classifier is sure, a person picks the route. An error in a route ends the step. Only an
    `Unsupported` answer leads to another route, and when none is left to try, the step raises `Stopped` with
    the reason `unsupported`.

    Args:
        classifier: A `Classifier`, or a step that returns a route's name, a list of names, a `Choice`, a
            vote's `Tally` or None. An agent with no `output` of its own must answer with a route's name or
            "unclear". A list of classifiers is tried in order until one is sure.
        routes: The step for each route, by name. It is given the input, or a `Routed`.
        min_confidence: The lowest `Choice.confidence` that counts as sure, from 0 to 1. A bare name has a
            confidence of 1.
        max_reroutes: How many other routes may be tried after one answers `Unsupported`.
        name: The step's name in traces and stored runs.
        budget: The most that one call of the step may use, with everything that it calls. With None, only the
            enclosing budgets apply.

    Returns:
        A step that returns the output of the chosen route.

    Raises:
        UsageError: There is no route, one is named "unclear", a number is out of range, or a classifier holds
            a write tool or can give an answer that is not a route.
    """
    specialists = {key: Step.of(step) for key, step in routes.items()}
    listed = classifier if isinstance(classifier, Sequence) else [classifier]
    given = [Step.of(each.tool if isinstance(each, Classifier) else each) for each in listed]
    at_least(0, max_reroutes=max_reroutes, min_confidence=min_confidence)
    if not specialists or UNCLEAR in specialists or min_confidence > 1:
        raise UsageError(
            f'A route needs routes, none named "{UNCLEAR}", and a min_confidence from 0 to 1. '
            f"It was given the routes {list(specialists)} and min_confidence={min_confidence!r}."
        )
    for each, step in zip(listed, given, strict=True):
        answers = set(each.routes) if isinstance(each, Classifier) else _names(step.output)
        if unknown := answers - {*specialists, UNCLEAR}:
            raise UsageError(
                f"The classifier {step.name} can answer {min(unknown)!r}, which is not a route. "
                f"Add it, or use one of: {', '.join(specialists)}."
            )

    def classifiers_for(names: Iterable[str]) -> list[Step[Any, Any]]:
        return [role(step, "classifier", gives=one_of([*names, UNCLEAR])) for step in given]

    first = classifiers_for(specialists)

    async def run(input: Any) -> Any:
        declined: dict[str, str] = {}
        keep(declined)
        while len(declined) <= max_reroutes and (left := [key for key in specialists if key not in declined]):
            routed = await _choose(
                classifiers_for(left) if declined else first, input, left, declined, min_confidence
            )
            step = specialists[routed.route]
            wants_routing = declares(step, Routed) or (isinstance(step, Agent) and step.input is Any)
            answer = await step(routed if wants_routing else input)
            if not (isinstance(answer, Unsupported) or says(answer, "unsupported")):
                return answer
            declined[routed.route] = getattr(answer, "unsupported", "unsupported")
            note(f"{routed.route} declined it: {declined[routed.route]}", source=source(step))
        raise Stopped(StopReason.UNSUPPORTED, f"No route took it. Declined by: {', '.join(declined)}.")

    output = any_of(step.output for step in specialists.values())
    parts = [*first, *specialists.values()]
    input = input_of(step for step in parts if not declares(step, Routed))
    tries = min(max_reroutes + 1, len(specialists))
    shape = [*((step, tries) for step in first), (list(specialists.values()), tries)]
    return Step(
        run, name=name, kind="route", input=input, output=output, budget=budget, parts=parts, shape=shape
    )


async def _choose(
    classifiers: list[Step[Any, Any]], input: Any, names: list[str], declined: Iterable[str], bar: float
) -> Routed[Any]:
    best, doubt = None, "There is no classifier."
    for classifier in classifiers:
        try:
            answer = await classifier(input)
        except Stopped as stop:
            if stop.from_outer_budget:
                raise
            answer = Choice(None, reason=str(stop))
        listed = answer if isinstance(answer, list | tuple) else [answer]
        choices = [
            each if isinstance(each, Choice) else Choice(getattr(each, "choice", each)) for each in listed
        ]
        matches = [
            replace(each, route=names[names.index(each.route)]) for each in choices if each.route in names
        ]
        single = len(matches) == 1 and all(each.route in (*names, *declined) for each in choices)
        if single and matches[0].confidence >= bar:
            [sure] = matches
            note(
                f"Routed to {sure.route}. {sure.reason}".strip(),
                source=source(classifier),
                confidence=sure.confidence,
                route=sure.route,
            )
            return Routed(input, str(sure.route), sure.confidence, sure.reason)
        if single:
            best, doubt = matches[0], "The classifier is not sure enough."
        else:
            doubt = (
                f"Several routes match: {', '.join(str(each.route) for each in choices)}."
                if matches
                else "No route matches."
            )
        note(" ".join([doubt, *(each.reason for each in choices)]).strip(), source=source(classifier))
    decision = await escalate(
        f"{QUESTION} {doubt}",
        names,
        facts={"input": input},
        confidence=best.confidence if best else None,
        recommended=best.route if best else None,
    )
    note(f"Routed to {decision.choice}. {decision.note}".strip(), source=decision.by, route=decision.choice)
    return Routed(input, decision.choice, 1.0, decision.note)


def _names(annotation: Any) -> set[str]:
    """The route names that a type such as `Literal["billing"]` or a string enum spells out."""
    if isinstance(annotation, str):
        return {str(getattr(annotation, "value", annotation))}
    members = getattr(annotation, "__members__", {}).values() or getattr(annotation, "__args__", ())
    return {name for member in members for name in _names(member)}
