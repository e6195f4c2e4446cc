"""What a list of runs shows of each, kept beside the journal so that nothing has to read that."""

from dataclasses import dataclass, field
from typing import Any, Self

from remit.errors import StopReason
from remit.journal.calls import EventWait
from remit.journal.encoding import encode_stop
from remit.journal.events import Call, Dropped, End, Event, LimitHit, Result, Stop, Warned, cost_of
from remit.models.usage import Usage


@dataclass(frozen=True)
class Limit:
    """A limit that a run hit, from `Run.limits`.

    Attributes:
        reason: Which kind of limit it was.
        message: What happened, in words.
        step: The name of the step or scope that hit it.
    """

    reason: StopReason
    message: str
    step: str


@dataclass(slots=True)
class Summary:
    usage: Usage = field(default_factory=Usage)
    limits: list[Limit] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    output: Any = None
    exact_output: Any = None
    remark: str | None = None
    stop: Stop | None = None
    error: str | None = None
    """Why the run failed, or why a worker had to leave it waiting."""
    waits: dict[str, str] = field(default_factory=dict)
    """The key of each outside event that it waits for, by the id of the call."""

    def add(self, event: Event) -> None:
        """Take in the run's next event."""
        if isinstance(event, Call):  # half of all events
            if isinstance(event.action, EventWait) and not event.action.is_for_hand_back:
                self.waits[event.id] = event.action.key
            return
        if self.waits and isinstance(event, Result | Dropped):
            self.waits.pop(event.call, None)
        if cost := cost_of(event):
            self.usage += cost
        elif isinstance(event, LimitHit):
            self.limits.append(Limit(StopReason(event.reason), event.message, event.step))
        elif isinstance(event, Warned):
            self.warnings.append(event.message)
        elif isinstance(event, End):
            self.exact_output, self.remark = event.exact_output, event.remark
            self.output, self.stop, self.error = event.output, event.stop, event.error

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"usage": self.usage.to_json()}
        if self.limits:
            data["limits"] = [vars(limit) for limit in self.limits]
        if self.output is not None:
            data["output"] = self.output
        if self.exact_output is not None:
            data["exact_output"] = self.exact_output
        if self.remark is not None:
            data["remark"] = self.remark
        if self.warnings:
            data["warnings"] = self.warnings
        if self.stop:
            data["stop"] = encode_stop(self.stop)
        if self.error is not None:
            data["error"] = self.error
        if self.waits:
            data["waits"] = self.waits
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        limits = [
            Limit(StopReason(limit["reason"]), limit["message"], limit["step"])
            for limit in data.get("limits", ())
        ]
        stop = Stop(**data["stop"]) if "stop" in data else None
        return cls(
            usage=Usage.from_json(data.get("usage", {})),
            limits=limits,
            warnings=list(data.get("warnings", ())),
            output=data.get("output"),
            exact_output=data.get("exact_output"),
            remark=data.get("remark"),
            stop=stop,
            error=data.get("error"),
            waits=dict(data.get("waits", ())),
        )
