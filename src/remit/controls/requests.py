"""Requests to people. Approvals, escalations, questions, unknown outcomes and budget raises are all one."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from remit.controls.scope import Scope
from remit.engine.values import digest, plain
from remit.errors import UsageError

Kind = Literal["approval", "escalation", "question", "unknown_outcome", "budget"]
Deadline = timedelta | datetime | float
"""A moment, or a wait from now as a timedelta or in seconds."""

DEADLINE = "deadline"
"""Who a decision is by when nobody made it in time."""


@dataclass(frozen=True)
class Decision:
    """A person's answer to a request. `arguments` holds an approver's edits."""

    choice: str
    by: str
    note: str = ""
    value: Any = None
    arguments: dict[str, Any] | None = None
    at: datetime | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Decision":
        return replace(cls(**deepcopy(data)), at=moment(data["at"]))


@dataclass(frozen=True)
class Request:
    """Something that a run is waiting for a person to decide.

    `fallback` is chosen at the `deadline`. The console lets only members of `audience` decide it.
    """

    id: str
    run_id: str
    kind: Kind
    message: str
    options: list[str]
    details: dict[str, Any] = field(default_factory=dict)
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    deadline: datetime | None = None
    fallback: str | None = None
    audience: str | None = None
    created_at: datetime | None = None
    decision: Decision | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Request":
        parsed: dict[str, Any] = {name: moment(data.get(name)) for name in ("deadline", "created_at")}
        parsed["decision"] = data.get("decision") and Decision.from_json(data["decision"])
        return cls(**data | parsed)


def moment(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)


async def put(
    scope: Scope,
    kind: Kind,
    message: str,
    options: Sequence[str],
    details: dict[str, Any],
    identity: Any,
    *,
    deadline: Deadline | None = None,
    audience: str | None = None,
    **fields: Any,
) -> Decision:
    """Store a request and wait for its decision. If `identity` changes in a deploy, that is drift."""
    execution = scope.run.execution
    if audience := audience or scope.audience:
        if not (isinstance(audience, str) and audience.isprintable()):
            raise UsageError(f'An audience is one name, such as "finance", not {audience!r}.')
        fields["audience"] = audience
    while True:
        now = execution.loop.wall
        request: dict[str, Any] = {
            "run_id": execution.run_id,
            "kind": kind,
            "message": message,
            "options": list(options),
        }
        request |= {
            "details": plain(details),
            "created_at": now,
            "deadline": _timestamp(deadline, now),
            **fields,
        }
        name = fields.get("tool") or scope.name
        result = await execution.call(kind, name, digest(identity), None, scope=scope.id, request=request)
        if result["status"] == "ok":  # otherwise it closed when the run failed, and this is the retry
            return Decision.from_json(result["value"])


def _timestamp(deadline: Deadline | None, now: float) -> float | None:
    if deadline is None:
        return None
    if isinstance(deadline, datetime):
        if deadline.tzinfo is None:
            raise UsageError("A deadline needs a time zone, as the run may go on from another machine.")
        return deadline.timestamp()
    return (datetime.fromtimestamp(now, UTC) + as_timedelta(deadline)).timestamp()


def as_timedelta(wait: timedelta | float) -> timedelta:
    return wait if isinstance(wait, timedelta) else timedelta(seconds=wait)
