"""Requests to people, and their decisions."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

from remit.journal.clock import moment

Kind = Literal["approval", "escalation", "question", "unknown_outcome", "budget"]

DEADLINE = "deadline"
"""Who a decision is by when nobody made it in time."""

EARLIER_WRITES = "done_by_an_earlier_try"
"""The detail of a request that lists the writes which its call might repeat."""

APPROVED_BY = "already_approved_by"
"""The detail that lists who has approved the call so far. None of them may approve it again."""

UNDOES = "write_to_undo"
"""The detail with the id of a write whose undo has failed. The choice "undone" says that they did it."""

USER = "user"
"""The audience that is not staff."""


@dataclass(frozen=True)
class Decision:
    """A person's answer to a `Request`.

    Attributes:
        choice: The option that was chosen.
        by: The name of the person who decided, or "deadline" if the fallback was chosen because nobody did.
        note: Their reason, or "".
        value: A question's answer, the result of a write that happened, or a budget's new limit. None if
            none was given.
        arguments: The arguments that the approver edited, by name. None if they edited none.
        at: When it was decided, in UTC.
    """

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
    """Something that a run needs a person to decide. Pass its `id` to `Runtime.decide`.

    Attributes:
        id: The request's id.
        run_id: The id of the run that asked.
        kind: "approval" of a call, "escalation" from `escalate`, "question" from `ask`, "unknown_outcome" for
            a write that may or may not have happened, or "budget" for raising a limit.
        message: What the person is asked.
        options: The choices that `Runtime.decide` accepts, such as "approve" and "reject".
        details: What else the person is shown, as JSON, such as "reasons" and "facts". The keys depend on the
            kind.
        tool: The name of the tool whose call it is about, or None if it is not about one call.
        arguments: That call's arguments, as JSON.
        deadline: When `fallback` is chosen if nobody has decided. None is no deadline.
        fallback: The choice that is made at the deadline.
        audience: The group that may decide it, or None for any member of staff. The console enforces this,
            and `Runtime.decide` does not. In a chat, a request for "user" is not shown to staff.
        created_at: When it was opened, in UTC.
        decision: Its decision, or None if it has none.
        chat: The id of the chat in which it arose, if any.
        schemas: By option, the JSON Schema of a call's arguments or of a write's result.
        follows: The id of the request whose decision led to this one, as when an edit was refused or a second
            approver is needed. Otherwise None.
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
    chat: str | None = None
    schemas: dict[str, Any] = field(default_factory=dict)
    follows: str | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Request":
        parsed: dict[str, Any] = {name: moment(data.get(name)) for name in ("deadline", "created_at")}
        parsed["decision"] = data.get("decision") and Decision.from_json(data["decision"])
        return cls(**data | parsed)

    def to_json(self) -> dict[str, Any]:
        """The stored form, which leaves the decision out."""
        data: dict[str, Any] = {
            "id": self.id,
            "run_id": self.run_id,
            "kind": self.kind,
            "message": self.message,
            "options": self.options,
            "details": self.details,
            "created_at": self.created_at and self.created_at.timestamp(),
            "deadline": self.deadline and self.deadline.timestamp(),
            "fallback": self.fallback,
        }
        optional = {
            "tool": self.tool,
            "arguments": self.arguments,
            "audience": self.audience,
            "chat": self.chat,
            "schemas": self.schemas or None,
            "follows": self.follows,
        }
        return data | {name: value for name, value in optional.items() if value is not None}


class OfferedCall(NamedTuple):
    tool: str
    arguments: dict[str, Any]


def call_of(request: Request, choice: str) -> OfferedCall | None:
    """The call that this option approves, if it approves one."""
    if (request.kind, choice) == ("approval", "approve") and request.tool:
        return OfferedCall(request.tool, request.arguments or {})
    if request.kind == "escalation" and (call := request.details.get("calls", {}).get(choice)):
        return OfferedCall(call["tool"], call["arguments"])
    return None


def is_for_a_chats_user(request: Request) -> bool:
    return request.chat is not None and request.audience == USER


def show_the_same_facts(one: Request, other: Request) -> bool:
    """Whether a decision on one can stand for the other. The list of earlier writes grows with each try."""
    if one.kind == other.kind == "unknown_outcome":
        # Asked again, a person could find a later attempt's payment and take it for this one's.
        return bool(one.details["idempotency_key"] == other.details["idempotency_key"])
    left_out = {EARLIER_WRITES: None}
    return one.details | left_out == other.details | left_out and one.arguments == other.arguments
