"""The events of a run. `encoding.py` has their stored form.

A journal starts with `Created`. Inputs come from outside, and are the only things that wake workflow code.
Outputs are what the code did in response. `End` closes the run, and only a `Retry` can follow it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from remit.journal.calls import Action, Intent, ModelUse, Outcome, ToolUse, kind_of, one_tool_call
from remit.journal.chat_content import Content, Raised
from remit.journal.requests import Request
from remit.models.usage import Usage

EndStatus = Literal["done", "stopped", "failed", "cancelled"]
ENDED = frozenset({"done", "stopped", "failed", "cancelled"})


@dataclass(slots=True, kw_only=True)
class _Numbered:
    seq: int = 0
    """Its place in the journal, from 0."""


@dataclass(slots=True, kw_only=True)
class Created(_Numbered):
    at: float
    workflow: str
    version: str
    input: Any
    context: Any
    subject: str | None
    budgets: list[dict[str, Any]]
    """The default budget, and then the caller's if there is one."""
    seed: int
    format: int
    """The format that the run was created in. It keeps that format's rules wherever they affect replay."""
    exact_input: Any = None
    """As for `Succeeded.exact`, like the next."""
    exact_context: Any = None
    trust_input: bool = True
    """Whether the input is a source for arguments that need one."""
    chat: str | None = None
    """The id of the chat of which the input is a message."""
    is_guarded: bool = False
    """Whether the run is one call by another framework's agent. Its chat is that agent's conversation."""

    @property
    def chat_with_a_user(self) -> str | None:
        return None if self.is_guarded else self.chat


# Inputs


@dataclass(slots=True, kw_only=True)
class _Input(_Numbered):
    at: float = 0
    """The wall time."""
    active: float = 0
    """The seconds for which the run has been active."""


@dataclass(slots=True, kw_only=True)
class Wake(_Input):
    """The run begins, or timers are due."""


@dataclass(slots=True, kw_only=True)
class Result(_Input):
    call: str
    outcome: Outcome
    usage: Usage | None = None
    frees: str | None = None
    """The key of a write whose locks this result frees."""
    reused: bool = False
    """It comes from before a retry, and its usage has already been counted."""
    original: int | None = None
    """The `seq` of the result that a reused one is a copy of."""


@dataclass(slots=True)
class SpentBudget:
    """A limit that stopped a run."""

    dimension: str
    limit: str
    accounts: list[str]
    """The ids of the budgets around the call that was refused."""


@dataclass(slots=True, kw_only=True)
class Retry(_Input):
    """A run that failed, or that a budget or a pool stopped, goes back to an earlier input."""

    to: int
    failed: list[int]
    """The `seq` of each result whose call is to be made again."""
    format: int
    """The format that the retry was made in, which may be later than the run's."""
    budget: dict[str, Any] | None = None
    """The new limits."""
    spent: list[SpentBudget] = field(default_factory=list)
    by: str | None = None


@dataclass(slots=True, kw_only=True)
class Cancelled(_Input):
    """The run is cancelled while a saga is open, so its code unwinds. Other runs just end."""


@dataclass(slots=True, kw_only=True)
class CaughtUp(_Input):
    """It is the run's turn in its chat. This wakes no code."""

    position: int
    """The run sees the chat as it was at this position."""
    spent: dict[str, str]
    """What the chat's other runs have used, by a budget's dimensions."""
    taken_over: bool = False


# Outputs


@dataclass(slots=True, kw_only=True)
class _Output(_Numbered):
    after: int = 0
    """The `seq` of the input that led to it."""


@dataclass(slots=True, kw_only=True)
class Call(_Output):
    """A tool, hook, model or person was called."""

    id: str
    """`KIND:NAME:IDENTITY#OCCURRENCE`, where the identity is a hash of the call's input."""
    name: str
    scope: str
    action: Action
    reused: bool = False
    """It is answered from before a retry, and is not really made."""

    @property
    def kind(self) -> str:
        return kind_of(self.action)

    @property
    def identity(self) -> str:
        return self.id.rpartition(":")[2].partition("#")[0]

    @property
    def name_in_id(self) -> str:
        """The name that the run first knew the step by. After a rename it is not `name`."""
        return self.id.partition(":")[2].rpartition(":")[0]

    @property
    def intent(self) -> Intent | None:
        return self.action.intent if isinstance(self.action, ToolUse) else None

    @property
    def request(self) -> Request | None:
        return self.action if isinstance(self.action, Request) else None

    @property
    def reserved(self) -> Usage | None:
        """What the call costs if its result never comes."""
        if isinstance(self.action, ModelUse):
            return self.action.reserved
        return one_tool_call() if isinstance(self.action, ToolUse) else None


@dataclass(slots=True, kw_only=True)
class Dropped(_Output):
    """The caller stopped waiting for a call."""

    call: str
    usage: Usage | None = None


@dataclass(slots=True, kw_only=True)
class Settled(_Output):
    """The gate has let go of a write: it is over, or is about to wait for approval. Its locks are free."""

    key: str


@dataclass(slots=True, kw_only=True)
class CarriedOut(_Output):
    """What the gate did with a call that a person had approved. Replay makes no use of it."""

    request: str
    """The id of the last request that approved it."""
    write: str | None = None
    """The id of the write that was started. None for a read, and for a call that did not get that far."""
    reused: bool = False
    """The same write had been made before, so the call got its result."""
    error: str | None = None
    """Why it was refused or failed."""


@dataclass(slots=True, kw_only=True)
class Entered(_Output):
    """A scope was entered."""

    id: str
    kind: str
    name: str
    parent: str | None
    setup: dict[str, Any]
    """The settings that a replay must use, whatever has been deployed since."""


@dataclass(slots=True, kw_only=True)
class Exited(_Output):
    """A scope was left."""

    id: str
    status: EndStatus = "done"
    message: str | None = None


@dataclass(slots=True, kw_only=True)
class Recorded(_Output):
    """A value that a replay must not work out again."""

    id: str
    value: Any


@dataclass(slots=True, kw_only=True)
class Note(_Output):
    """A decision, with its reason and who made it."""

    scope: str
    message: str
    source: str
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class LimitHit(_Output):
    scope: str
    reason: str
    message: str
    step: str


@dataclass(slots=True, kw_only=True)
class Warned(_Output):
    """The code did something that may give a wrong result."""

    message: str


@dataclass(slots=True, kw_only=True)
class Remembered(_Output):
    """Something is to be kept about the run's subject."""

    key: str
    value: Any
    source: str
    run_id: str
    stored_at: float
    expires_at: float | None


@dataclass(slots=True, kw_only=True)
class Forgot(_Output):
    key: str


@dataclass(slots=True, kw_only=True)
class Posted(_Output):
    """Something was added to the run's chat, for its later runs."""

    key: str
    """A later one with the same key takes its place."""
    content: Content | Raised | None = None
    """It is stored in the chat alone, so an event that has been read back has none."""


# The end


@dataclass(slots=True)
class Stop:
    """A `Stopped` error as data."""

    reason: str
    message: str
    partial: Any
    gaps: list[str]


@dataclass(slots=True)
class RetryPoint:
    """Where a retry of the run would go back to. `to` and `failed` are as for `Retry`."""

    to: int
    failed: list[int]
    handler_writes: list[str] = field(default_factory=list)
    """The writes that code made while it handled the failure. A retry is refused if there are any."""
    undone: list[str] = field(default_factory=list)
    """The writes that a saga has undone since that input. These rule out a retry too."""
    spent: list[SpentBudget] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class End(_Numbered):
    status: EndStatus
    at: float = 0
    active: float = 0
    output: Any = None
    exact_output: Any = None
    """As for `Succeeded.exact`."""
    stop: Stop | None = None
    error: str | None = None
    traceback: str | None = None
    retry: RetryPoint | None = None
    remark: str | None = None
    """What another framework's model is told beside the output."""


Input = Wake | Result | Retry | Cancelled | CaughtUp
Output = (
    Call
    | Dropped
    | Settled
    | CarriedOut
    | Entered
    | Exited
    | Recorded
    | Note
    | LimitHit
    | Warned
    | Remembered
    | Forgot
    | Posted
)
Event = Created | Input | Output | End


def creation_of(events: list[Event]) -> Created:
    """A journal's first event."""
    created = events[0]
    if not isinstance(created, Created):
        raise ValueError("a journal starts with its run's creation")
    return created


def cost_of(event: Event) -> Usage | None:
    """What an event adds to its run's usage."""
    if isinstance(event, Dropped) or (isinstance(event, Result) and not event.reused):
        return event.usage
    return None


def unfinished_calls(events: list[Event]) -> list[Call]:
    """The calls that have no result and were not dropped."""
    over = {event.call for event in events if isinstance(event, Result | Dropped)}
    return [event for event in events if isinstance(event, Call) and event.id not in over]
