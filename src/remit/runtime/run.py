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


@dataclass(frozen=True)
class Run(Generic[T]):
    """A run at one moment.

    `output` is set when it is done, `stop` when it is stopped or cancelled, and `error` when it has failed
    or a worker has had to leave it waiting.
    `exception` is the error itself, with its traceback, only as returned by the call in which the run failed.
    `requests` are the open ones. `limits` holds every limit that was hit, even where the code caught it.
    `wake_at` is when it can next move with nobody's help: a sleep's end, a deadline, or now once decided.
    `warnings` say where its code did something that may not replay, such as I/O outside a tool.
    `waiting_for` has the keys of the outside events that it waits for. `cancelling` is True from `cancel`
    until it has ended, as while a saga is undone. `chat` is the id of the chat whose message it answers.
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
