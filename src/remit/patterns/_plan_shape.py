"""What a plan is, and what makes one valid."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from remit.patterns._shared import WORDING, correction, must_be_list, roster


@dataclass(frozen=True)
class PlanStep:
    """`replan_after` asks for a new plan once this step's result is known."""

    id: str
    worker: str
    brief: str
    depends_on: list[str] = field(default_factory=list)
    replan_after: bool = False

    def __post_init__(self) -> None:
        must_be_list(depends_on=self.depends_on)


@dataclass(frozen=True)
class Plan:
    steps: list[PlanStep]


@dataclass(frozen=True)
class Planning:
    """What the planner is given. After the first plan, it has the results so far and the failures."""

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
    """What a worker is given: its brief, and the results that it depends on by step id."""

    brief: str
    results: dict[str, Any] = field(default_factory=dict)
    problem: str | None = field(default=None, metadata=WORDING)

    def __prompt__(self) -> list[Any]:
        results = [part for id, result in self.results.items() for part in (f"The result of {id}:", result)]
        return [*results, self.brief, *correction(self.problem)]


@dataclass(frozen=True)
class Results:
    """The results of a plan's steps by id, with the input that they serve."""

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
