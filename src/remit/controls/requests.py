"""Putting a request to a person: an approval, escalation, question, unknown outcome or budget raise."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from remit.controls.definition import Proposal
from remit.controls.run_state import Validator
from remit.controls.scope import Scope
from remit.engine.values import digest, readable
from remit.errors import UsageError
from remit.journal import clock
from remit.journal.calls import Succeeded
from remit.journal.requests import USER, Decision, Kind, Request

Deadline = timedelta | datetime | float
"""A moment, or a wait from now as a timedelta or in seconds."""


STAFF = "*"
"""As an audience: anybody but the user, even inside a scope that has an audience."""


def staff(audience: str | None) -> str | None:
    """The audience for a decision that is not the user's to make."""
    return STAFF if audience == USER else audience


class Decided(NamedTuple):
    decision: Decision
    shown: Request
    """As the person saw it, which may have been before a deploy."""
    id: str
    """The request's."""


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
    is_same: Callable[[Request], bool] = lambda stored: False,
    schemas: dict[str, Any] | None = None,
    follows: str | None = None,
    validate: Validator | None = None,
) -> Decided:
    """Store a request and wait for its decision.

    Args:
        scope: Where the request arises.
        kind, message, options, details, deadline, fallback, schemas, follows: As for a `Request`.
        identity: What tells this request from others.
        call: The call that the request is about.
        audience: Who may decide it. It defaults to the scope's.
        is_same: Whether a request in the journal is this one, after a deploy has changed `identity`.
        validate: Tries a decision before it is stored.
    """
    execution = scope.run.execution
    chat, audience = scope.run.created.chat_with_a_user, audience or scope.audience or None
    if chat and kind == "question":
        audience = audience or USER
    if audience == STAFF or (chat and audience == USER and kind in ("unknown_outcome", "budget")):
        audience = None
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
            deadline=due(deadline, now, scope.run.created.format),
            fallback=fallback,
            audience=audience,
            created_at=now,
            chat=chat,
            schemas=schemas or {},
            follows=follows,
        )
        name, key = request.tool or scope.name, digest(identity)
        if execution.replaying and not execution.expects(kind, name, key):
            name, key = _stored_as(scope, kind, key, is_same) or (name, key)
        id = execution.next_request_id(kind, name, key)
        if validate:
            scope.run.decision_validators[id] = validate
        result = await execution.ask(request, name, key, scope.id)
        scope.run.decision_validators.pop(id, None)
        # Otherwise it closed when the run failed, and this is the retry.
        if isinstance(result.outcome, Succeeded):
            stored = execution.history.calls.get(result.call)
            shown = (stored and stored.request) or request
            return Decided(Decision.from_json(result.outcome.value), shown, id)


def _stored_as(
    scope: Scope, kind: Kind, key: str, is_same: Callable[[Request], bool]
) -> tuple[str, str] | None:
    """The name and identity of the journal's next request that is this one. It may be in another step."""
    execution = scope.run.execution
    for id, call in execution.history.started[execution.input].items():
        is_next = call.request and call.kind == kind and execution.is_next(id.rpartition("#")[0], [id])
        if call.request and is_next and (call.identity == key or is_same(call.request)):
            return call.name_in_id, call.identity
    return None


def due(deadline: Deadline | None, now: datetime, format: int) -> datetime | None:
    if deadline is None:
        return None
    if isinstance(deadline, datetime) and deadline.tzinfo is None:
        raise UsageError("A deadline needs a time zone, as the run may go on from another machine.")
    with suppress(OverflowError, ValueError):
        moment = deadline if isinstance(deadline, datetime) else now + as_timedelta(deadline)
        if format == 1 or clock.is_readable(moment.timestamp()):
            return moment
    raise UsageError(f"The deadline {deadline} is too far off to store. For no deadline, pass None.")


def as_timedelta(wait: timedelta | float) -> timedelta:
    return wait if isinstance(wait, timedelta) else timedelta(seconds=wait)
