"""What passes between a supervisor and its workers."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from remit.patterns._shared import WORDING, correction, must_be_list, roster


@dataclass(frozen=True)
class Subtask:
    """A full brief for one worker."""

    worker: str
    objective: str
    must_find: list[str]
    out_of_scope: str

    def __post_init__(self) -> None:
        must_be_list(must_find=self.must_find)


@dataclass(frozen=True)
class Orders:
    """A supervisor's answer when there is more to find out."""

    subtasks: list[Subtask]


@dataclass(frozen=True)
class Briefing:
    """What a worker is given: the original task and its own brief."""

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
    fact: str
    source: str
    confidence: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Report:
    """A worker's answer. `gaps` is what it was asked for and did not find."""

    findings: list[Finding]
    notes: str = ""
    gaps: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reported:
    subtask: Subtask
    report: Report


@dataclass(frozen=True)
class Situation:
    """What the supervisor is given. With no `subtasks_left`, it must answer."""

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
    """The partial work of a supervisor that stopped. `wrap_up` is its answer from these reports, if any."""

    reports: list[Reported]
    wrap_up: Any = None
