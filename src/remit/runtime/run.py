"""A run as the application sees it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar

from remit.controls.lifecycle import output_of, stop_error
from remit.controls.step import Step
from remit.errors import Stopped
from remit.journal.clock import moment
from remit.journal.events import ENDED
from remit.journal.requests import Request
from remit.journal.rows import RunRow
from remit.journal.summary import Limit
from remit.models.usage import Usage

T = TypeVar("T", covariant=True)
Status = Literal["running", "waiting", "done", "stopped", "failed", "cancelled"]
"""The values of `Run.status`."""


@dataclass(frozen=True)
class Run(Generic[T]):
    """A run as it was at one moment. It does not update itself: call `Runtime.get` for a newer one.

    Attributes:
        id: The run's id.
        workflow: The name of the step that it runs.
        version: That step's version.
        status: "running", or "waiting" for a person, an event or a timer. Once it has ended, it is "done",
            "stopped" by a `Stopped`, "failed" with any other exception, or "cancelled".
        output: What the step returned, or None unless the run is done. It is plain JSON if the runtime does
            not have the step, or if the step's output type has changed.
        stop: Why it was stopped or cancelled, with the partial work. Otherwise None.
        error: Why it failed, or why a worker had to leave it waiting. Otherwise None.
        requests: Its open requests, which people have yet to decide.
        usage: The tokens, money and calls that it has used.
        limits: Every limit that it has hit, even where the code caught the `Stopped`.
        context: The JSON that was given as `context=`.
        subject: Whom the run is about, or None.
        created_at: When it was stored, in UTC.
        updated_at: When it last changed, in UTC.
        wake_at: When it can next go on without anybody's help: the end of a sleep, a deadline, or the present
            once a request is decided. None if there is no such time.
        exception: The exception that it failed with, with its traceback. It is set only on the `Run` that is
            returned by the call in which the run failed.
        warnings: Where its code did something that may not replay, such as I/O outside a tool.
        waiting_for: The keys of the outside events that it is waiting for.
        cancelling: True from `Runtime.cancel` until the run has ended, as while a saga is undone.
        chat: The id of the chat whose message it answers, or None.
    """

    id: str
    workflow: str
    version: str
    status: Status
    output: T | None
    stop: Stopped | None
    error: str | None
    requests: list[Request]
    usage: Usage
    limits: list[Limit]
    context: Any
    subject: str | None
    created_at: datetime
    updated_at: datetime
    wake_at: datetime | None
    exception: BaseException | None = field(default=None, compare=False, repr=False)
    warnings: list[str] = field(default_factory=list)
    waiting_for: list[str] = field(default_factory=list)
    cancelling: bool = False
    chat: str | None = None


def view(row: RunRow, step: Step[Any, Any] | None) -> Run[Any]:
    """Without the run's `step`, or once its type has changed, the output is plain JSON."""
    summary = row.summary
    output = output_of(step, row) if step and row.status == "done" else summary.output
    status: Any = "running" if row.owner and row.status == "waiting" else row.status
    return Run(
        id=row.id,
        workflow=row.workflow,
        version=row.version,
        status=status,
        output=output,
        stop=stop_error(summary.stop) if summary.stop else None,
        error=summary.error,
        requests=row.requests,
        usage=summary.usage,
        limits=summary.limits,
        context=row.context,
        subject=row.subject,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        updated_at=datetime.fromtimestamp(row.updated_at, UTC),
        wake_at=moment(row.wake_at),
        exception=row.exception,
        warnings=list(summary.warnings),
        waiting_for=list(summary.waits.values()),
        cancelling=bool(row.cancelling) and row.status not in ENDED,
        chat=row.chat,
    )
