"""What passes between a supervisor and its workers."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from remit.patterns._shared import WORDING, correction, must_be_list, roster

# A model writes some of these types, and is shown their class docstrings as part of the schema.
# So their fields are documented in strings of their own, which it is not shown.


@dataclass(frozen=True)
class Subtask:
    """A full brief for one worker."""

    worker: str
    """The name of the worker that is to do it."""
    objective: str
    """What the worker is to do."""
    must_find: list[str]
    """The facts that its report must contain. There must be at least one."""
    out_of_scope: str
    """What it is to leave alone. This cannot be empty."""

    def __post_init__(self) -> None:
        must_be_list(must_find=self.must_find)


@dataclass(frozen=True)
class Orders:
    """A supervisor's answer when there is more to find out."""

    subtasks: list[Subtask]
    """The next round's subtasks, which run at the same time."""


@dataclass(frozen=True)
class Briefing:
    """What a worker of `supervise` is given.

    Attributes:
        input: The input of the whole `supervise` step.
        brief: This worker's part of it.
    """

    input: Any
    brief: Subtask

    def __prompt__(self) -> list[Any]:
        brief = self.brief
        return [
            self.input,
            f"Your part: {brief.objective}\nFind: {'; '.join(brief.must_find)}\n"
            f"Out of scope: {brief.out_of_scope}",
        ]


@dataclass(frozen=True)
class Finding:
    """One fact, with its source."""

    fact: str
    """What the worker found."""
    source: str
    """Where it found that."""
    confidence: Annotated[float, Field(ge=0, le=1)]
    """How sure it is, from 0 to 1."""


@dataclass(frozen=True)
class Report:
    """A worker's answer. `gaps` is what it was asked for and did not find."""

    findings: list[Finding]
    """The facts that it found."""
    notes: str = ""
    """Anything else that the supervisor should know."""
    gaps: list[str] = field(default_factory=list)
    """The facts that it was asked for and did not find."""


@dataclass(frozen=True)
class Reported:
    """A subtask of `supervise` that has ended, with its report.

    Attributes:
        subtask: What the worker was asked.
        report: What it answered. If it failed, all of the subtask's `must_find` are in `report.gaps`.
    """

    subtask: Subtask
    report: Report


@dataclass(frozen=True)
class Situation:
    """What the supervisor of `supervise` is given.

    Attributes:
        input: The input of the whole step.
        workers: Each worker's description, by name.
        reports: Every report so far.
        subtasks_left: How many subtasks it may order. At zero, it must answer.
        problem: Why its last answer was not accepted, or None.
    """

    input: Any
    workers: dict[str, str] = field(metadata=WORDING)
    reports: list[Reported]
    subtasks_left: int
    problem: str | None = field(default=None, metadata=WORDING)

    def __prompt__(self) -> list[Any]:
        reports = [
            part
            for r in self.reports
            for part in (f"{r.subtask.worker} reports on {r.subtask.objective!r}:", r.report)
        ]
        orders = f"Give up to {self.subtasks_left} subtasks to these workers:\n{roster(self.workers)}"
        if not self.subtasks_left:
            orders = "Answer from the reports, and say what they leave open."
        elif self.reports:
            orders = f"Answer if the reports are enough. If not: {orders}"
        return [self.input, *reports, orders, *correction(self.problem)]


@dataclass(frozen=True)
class Progress:
    """The partial work of a `supervise` step that stopped.

    Attributes:
        reports: Every report so far.
        wrap_up: The supervisor's answer from those reports, or None if it gave none.
    """

    reports: list[Reported]
    wrap_up: Any = None
