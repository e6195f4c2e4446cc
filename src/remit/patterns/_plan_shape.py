"""What a plan is, and what makes one valid."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from remit.patterns._shared import WORDING, correction, must_be_list, roster

# A model writes `PlanStep` and `Plan`, and is shown their class docstrings as part of the schema.


@dataclass(frozen=True)
class PlanStep:
    """`replan_after` asks for a new plan once this step's result is known."""

    id: str
    """The step's name, which is unique in the plan. Its result is kept under it."""
    worker: str
    """The name of the worker that is to do it."""
    brief: str
    """What the worker is told to do."""
    depends_on: list[str] = field(default_factory=list)
    """The ids of the steps that must finish first. The worker is given their results."""
    replan_after: bool = False
    """Whether to ask the planner for a new plan once this step is done."""

    def __post_init__(self) -> None:
        must_be_list(depends_on=self.depends_on)


@dataclass(frozen=True)
class Plan:
    """The steps to carry out."""

    steps: list[PlanStep]
    """Each runs as soon as those that it depends on are done."""


@dataclass(frozen=True)
class Planning:
    """What the planner of `plan` is given.

    Attributes:
        input: The input of the whole step.
        workers: Each worker's description, by name.
        max_steps: The most steps that the plan may have.
        results: The results of the steps that are done, by id. It is empty for the first plan.
        failures: Why steps of the last plan failed, by id.
        problem: Why the planner's last answer was not accepted, or None.
    """

    input: Any
    workers: dict[str, str] = field(metadata=WORDING)
    max_steps: int
    results: dict[str, Any] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    problem: str | None = field(default=None, metadata=WORDING)

    def __prompt__(self) -> list[Any]:
        return [
            self.input,
            f"Plan this in at most {self.max_steps} steps. A worker sees only its brief and the results "
            f"of the steps that it depends on. The workers:\n{roster(self.workers)}",
            *(["These steps are done, so plan only what is left:", self.results] if self.results else []),
            *(["These steps failed:", self.failures] if self.failures else []),
            *correction(self.problem),
        ]


@dataclass(frozen=True)
class Assignment:
    """What a worker of `plan` is given.

    Attributes:
        brief: What it is to do.
        results: The results of the steps that this one depends on, by id.
        problem: Why the last attempt at this step failed, or None.
    """

    brief: str
    results: dict[str, Any] = field(default_factory=dict)
    problem: str | None = field(default=None, metadata=WORDING)

    def __prompt__(self) -> list[Any]:
        results = [part for id, result in self.results.items() for part in (f"The result of {id}:", result)]
        return [*results, self.brief, *correction(self.problem)]


@dataclass(frozen=True)
class Results:
    """What the `synthesise` step of `plan` is given.

    Attributes:
        input: The input of the whole step.
        results: The result of each of the plan's steps, by id.
    """

    input: Any
    results: dict[str, Any]

    def __prompt__(self) -> list[Any]:
        return [self.input, "Answer from these results:", self.results]


def plan_fault(
    plan: Any,
    workers: Collection[str],
    max_steps: int,
    done: Mapping[str, PlanStep],
    may_be_empty: bool = False,
) -> str | None:
    if not isinstance(plan, Plan):
        return "The answer must be a Plan."
    steps = [step for step in plan.steps if done.get(step.id) != step]
    if not (0 if may_be_empty else 1) <= len(steps) <= max_steps:
        return f"A plan has from 1 to {max_steps} steps to do, and this has {len(steps)}."
    ids = [*done, *(step.id for step in steps)]
    for step in steps:
        if ids.count(step.id) > 1:
            return f"The step id {step.id!r} is used twice."
        if step.worker not in workers:
            return f"There is no worker {step.worker!r}. Use one of: {', '.join(workers)}."
        if not step.brief.strip():
            return f"The step {step.id!r} has no brief."
        if missing := [id for id in step.depends_on if id not in ids]:
            return f"The step {step.id!r} depends on {missing[0]!r}, which is not a step."
    try:
        TopologicalSorter({step.id: step.depends_on for step in steps}).prepare()
    except CycleError as cycle:
        return f"These steps depend on each other in a circle: {', '.join(cycle.args[1])}."
    return None
