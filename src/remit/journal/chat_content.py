"""What an entry of a chat can hold. Each field is plain JSON, and is stored under its own name."""

from dataclasses import dataclass
from typing import Any, ClassVar, get_args


@dataclass(frozen=True)
class UserSaid:
    KIND: ClassVar = "user"
    id: str
    input: Any
    trusted: bool = True


@dataclass(frozen=True)
class Queued(UserSaid):
    """A user's message whose run has not had its turn."""

    KIND: ClassVar = "queued"


@dataclass(frozen=True)
class Answered:
    """A person's answer to a question."""

    KIND: ClassVar = "answer"
    id: str
    value: Any
    by_the_user: bool


@dataclass(frozen=True)
class Replied:
    """A run's output."""

    KIND: ClassVar = "reply"
    text: str


@dataclass(frozen=True)
class StaffSaid:
    KIND: ClassVar = "staff"
    text: str
    by: str


@dataclass(frozen=True)
class Asked:
    """A request. Its entry is closed when its run has the decision, or has stopped waiting."""

    KIND: ClassVar = "asked"
    id: str
    kind: str
    for_the_user: bool
    message: str | None = None
    """Only if it is for the user."""
    tool: str | None = None
    arguments: dict[str, Any] | None = None


@dataclass(frozen=True)
class Called:
    """A finished call. The `exact` fields rebuild its values for code."""

    tool: str
    arguments: dict[str, Any]
    result: Any = None
    has_result: bool = True
    exact_arguments: Any = None
    exact_result: Any = None


@dataclass(frozen=True)
class DidRead(Called):
    KIND: ClassVar = "read"


@dataclass(frozen=True)
class Wrote(Called):
    """Its entry is closed if it is undone."""

    KIND: ClassVar = "write"
    id: str = ""


@dataclass(frozen=True)
class InDoubt:
    """A write that has started. Its entry is closed when its outcome is known."""

    KIND: ClassVar = "doubt"
    id: str
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Undone:
    KIND: ClassVar = "undone"
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Vouched:
    """Values that a tool vouched for, or that an approver put in."""

    KIND: ClassVar = "vouched"
    values: list[str]


@dataclass(frozen=True)
class Acted:
    """One turn of an agent: its model's calls, and their results."""

    KIND: ClassVar = "acted"
    agent: str
    messages: list[Any]
    writes: list[str]
    """The ids of the writes that are among those calls."""


@dataclass(frozen=True)
class Compacted:
    """What models are sent in place of the entries up to `covers`, and of this run's calls so far."""

    KIND: ClassVar = "compacted"
    parts: list[str]
    covers: int


@dataclass(frozen=True)
class Raised:
    """A person has raised a limit of the chat's budget. It is kept with the totals, and not as an entry."""

    dimension: str
    limit: str


Content = (
    UserSaid
    | Queued
    | Answered
    | Replied
    | StaffSaid
    | Asked
    | DidRead
    | Wrote
    | InDoubt
    | Undone
    | Vouched
    | Acted
    | Compacted
)

BY_KIND: dict[str, type[Content]] = {each.KIND: each for each in get_args(Content)}
