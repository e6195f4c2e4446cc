"""What a call can be, and how it can turn out."""

from dataclasses import dataclass, field
from decimal import Decimal
from enum import IntEnum
from typing import Any, Literal

from remit.errors import StopReason
from remit.journal.requests import Request
from remit.models.usage import Usage

# What is called


@dataclass(slots=True, frozen=True)
class CapUse:
    """What a write counts for under one cap."""

    cap: str
    key: str
    """A hash of the subject or key whose total it is part of."""
    label: str
    """That key as it was given. Empty for a cap with one total."""
    amount: Decimal

    def to_json(self) -> list[str]:
        return [self.cap, self.key, self.label, str(self.amount)]

    @classmethod
    def from_json(cls, data: list[str]) -> "CapUse":
        cap, key, label, amount = data
        return cls(cap, key, label, Decimal(amount))


@dataclass(slots=True, frozen=True)
class Intent:
    """The intent to write, which is stored before the tool starts."""

    effect: Literal["idempotent", "write"]
    key: str
    """The idempotency key. Every attempt at one write shares it, and it is the write's id in the ledger."""
    locked: bool = False
    """Whether the write holds a lock in the store."""
    once: str | None = None
    """A hash of the tool's name and its `once` key."""
    approved_by: tuple[str, ...] | None = None
    """None in a journal of format 1, which did not record it."""
    caps: tuple[CapUse, ...] = ()
    undoes: str | None = None
    """The id of the write that this one takes back."""


@dataclass(slots=True)
class ToolUse:
    arguments: dict[str, Any]
    intent: Intent | None = None
    """None for a read."""
    exact: Any = None
    """In a chat, what rebuilds the arguments for its later runs, if they are not plain JSON."""


@dataclass(slots=True, frozen=True)
class EventWait:
    """Waiting for something outside."""

    key: str
    deadline: float | None = None
    schema: dict[str, Any] | None = None
    """That of the value which is wanted."""
    is_for_hand_back: bool = False
    """It waits for staff to hand the run's chat back, and no event can end it."""


@dataclass(slots=True)
class ModelUse:
    model: str
    reserved: Usage
    """The worst case, which is also the cost if the real one is never known."""


Helper = Literal["check", "preview", "snapshot", "vouches", "reconcile", "recall", "instructions", "backoff"]
"""Remit's own calls: to a tool's hooks, to memory, to async instructions, and the pause between two tries."""

Action = ToolUse | ModelUse | Request | EventWait | Helper


def is_an_event_wait(call_id: str) -> bool:
    """A call's id starts with its kind."""
    return call_id.startswith("event:")


def kind_of(action: Action) -> str:
    if isinstance(action, ToolUse):
        return "tool"
    if isinstance(action, ModelUse):
        return "model"
    if isinstance(action, Request):
        return action.kind
    if isinstance(action, EventWait):
        return "event"
    return action


def one_tool_call() -> Usage:
    return Usage(tool_calls=1)


# How it turned out


@dataclass(slots=True)
class Succeeded:
    value: Any = None
    has_value: bool = True
    """False for a write that happened, but whose result was lost or could not be stored."""
    problem: str | None = None
    """Why a write's result does not fit the tool's return type."""
    exact: Any = None
    """What rebuilds the value for code, if validating `value` might not. See `Codec.store`."""


@dataclass(slots=True)
class StoredError:
    """An exception as data."""

    types: list[str]
    """Its class and that one's bases, each as `module:name`."""
    message: str
    args: list[Any]
    state: dict[str, Any]
    """Its public attributes."""
    members: "list[StoredError] | None" = None
    """Those of an exception group."""
    lost: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The attributes that are not JSON, each with what is kept of it."""
    traceback: str | None = None


@dataclass(slots=True, frozen=True)
class Pause:
    """Call the same model or tool again after this long."""

    seconds: float


@dataclass(slots=True, frozen=True)
class FallBack:
    """Call the model's fallback."""


@dataclass(slots=True, frozen=True)
class PoolSpent:
    """The call was not sent, because a spend pool has too little left."""

    reason: StopReason
    message: str


@dataclass(slots=True, frozen=True)
class TakenOver:
    """The call was not sent, because staff have taken over the run's chat."""


Then = Pause | FallBack | PoolSpent | TakenOver


@dataclass(slots=True)
class Failed:
    """The call raised an error. For a write, that means that it did not happen."""

    error: StoredError
    then: Then | None = None
    """What follows the failure. It is stored so that a replay does not depend on today's settings."""


class Doubt(IntEnum):
    """What is known of an attempt that has no result. A greater one leaves more room to land late."""

    DISCONNECTED = 1
    """Its connection broke, or its process died."""
    UNANSWERED = 2
    """It timed out, or ended with an error that says nothing of the other side."""
    RUNNING = 3
    """The tool's own code may not have ended."""


@dataclass(slots=True)
class Unknown:
    """The call may or may not have taken effect."""

    why: str | None = None
    doubt: Doubt = Doubt.DISCONNECTED


@dataclass(slots=True)
class NotRun:
    """The call had no effect, so its caller makes it again."""


@dataclass(slots=True)
class Reconciled:
    """What a tool's `reconcile` hook found out about a write of unknown outcome."""

    happened: bool | None
    """None for "cannot tell"."""
    result: Succeeded | None = None
    """The write's result, if it happened."""
    why: str | None = None
    """Why the hook could not tell."""
    too_late_to_land: bool = False
    """The hook was asked after the last moment at which the write could take effect."""
    ask_again_at: float | None = None
    """The write could still take effect, so the hook is to be asked again at this time."""


Outcome = Succeeded | Failed | Unknown | NotRun | Reconciled


def ends_write(intent: Intent, outcome: Outcome) -> bool:
    """Whether this outcome leaves no doubt. An idempotent write that failed may have an earlier attempt."""
    if isinstance(outcome, Succeeded):
        return True
    return intent.effect == "write" and not isinstance(outcome, Unknown)
