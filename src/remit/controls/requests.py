"""Putting a request to a person: an approval, escalation, question, unknown outcome or budget raise."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from remit.controls.definition import Proposal
from remit.controls.scope import Scope
from remit.engine.values import digest, readable
from remit.errors import UsageError
from remit.journal import clock
from remit.journal.calls import Succeeded
from remit.journal.requests import Decision, Kind, Request

Deadline = timedelta | datetime | float
"""A moment, or a wait from now as a timedelta or in seconds."""


async def put(
    scope: Scope,
    kind: Kind,
    message: str,
    options: Sequence[str],
    details: dict[str, Any],
    identity: Any,
    *,
    call: Proposal | None = None,
    deadline: Deadline | None = None,
    fallback: str | None = None,
    audience: str | None = None,
) -> Decision:
    """Store a request and wait for its decision.

    Args:
        scope: Where the request arises.
        kind, message, options, details, deadline, fallback: As for a `Request`.
        identity: What tells this request from others. If it changes in a deploy, that is drift.
        call: The call that the request is about.
        audience: Who may decide it. It defaults to the scope's.
    """
    execution = scope.run.execution
    audience = audience or scope.audience or None
    if audience and not (isinstance(audience, str) and audience.isprintable()):
        raise UsageError(f'An audience is one name, such as "finance", not {audience!r}.')
    while True:
        now = datetime.fromtimestamp(execution.loop.wall, UTC)
        request = Request(
            id="",
            run_id=execution.run_id,
            kind=kind,
            message=str(message),
            options=list(options),
            details={name: readable(value) for name, value in details.items()},
            tool=call.tool.name if call else None,
            arguments=call.json if call else None,
            deadline=_due(deadline, now, scope.run.created.format),
            fallback=fallback,
            audience=audience,
            created_at=now,
        )
        result = await execution.ask(request, request.tool or scope.name, digest(identity), scope.id)
        # Otherwise it closed when the run failed, and this is the retry.
        if isinstance(result.outcome, Succeeded):
            return Decision.from_json(result.outcome.value)


def _due(deadline: Deadline | None, now: datetime, format: int) -> datetime | None:
    if deadline is None:
        return None
    if isinstance(deadline, datetime) and deadline.tzinfo is None:
        raise UsageError("A deadline needs a time zone, as the run may go on from another machine.")
    with suppress(OverflowError, ValueError):
        due = deadline if isinstance(deadline, datetime) else now + as_timedelta(deadline)
        if format == 1 or clock.is_readable(due.timestamp()):
            return due
    raise UsageError(f"The deadline {deadline} is too far off to store. For no deadline, pass None.")


def as_timedelta(wait: timedelta | float) -> timedelta:
    return wait if isinstance(wait, timedelta) else timedelta(seconds=wait)
