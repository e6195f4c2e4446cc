"""A journal as replay needs it, with the effect of each `Retry` worked out."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from remit.journal.calls import NotRun, is_an_event_wait
from remit.journal.events import (
    Call,
    Cancelled,
    CaughtUp,
    Dropped,
    End,
    Entered,
    Event,
    Exited,
    Forgot,
    Input,
    Output,
    Recorded,
    Remembered,
    Result,
    Retry,
    SpentBudget,
    Wake,
    Warned,
    cost_of,
    creation_of,
)
from remit.journal.write_log import WriteRecord, writes_in
from remit.models.usage import Usage


@dataclass
class Rewind:
    """What a failed run did from the failure on. A retry forgets the order of it and keeps the results."""

    results: dict[str, Result] = field(default_factory=dict)
    """By call id, for every call that was unfinished at the failure or began after it."""
    started: list[Call] = field(default_factory=list)
    """The calls that began after the failure."""
    costs: list[tuple[Call, Usage]] = field(default_factory=list)
    """What those cost."""
    parents: dict[str, str | None] = field(default_factory=dict)
    """The scope around each scope."""
    memory: list[Remembered | Forgot] = field(default_factory=list)
    """Its changes to memory, which stand."""
    writes: list[WriteRecord] = field(default_factory=list)
    """Every write that the run has finished, before the failure or after it."""
    format: int = 1
    """The format that the retry was made in."""
    budget: dict[str, Any] | None = None
    """As for a `Retry`, like the next."""
    spent: list[SpentBudget] = field(default_factory=list)

    def scopes_around(self, call: Call) -> list[str]:
        scopes: dict[str, None] = {}
        scope: str | None = call.scope
        while scope is not None and scope not in scopes:
            scopes[scope] = None
            scope = self.parents.get(scope)
        return list(scopes)


class History:
    def __init__(self, events: list[Event]) -> None:
        self.created = creation_of(events)
        self.next_seq = len(events)
        self._events = events
        self.rewinds: dict[int, Rewind] = {}
        """By the `seq` of each retry."""
        self.inputs: list[Input] = []
        self.started: dict[int, dict[str, Call]] = defaultdict(dict)
        """The calls that each input led to."""
        self.values: dict[str, Any] = {}
        """Recorded values and scopes' setups, by id."""
        self.answered: set[str] = set()
        """The ids of calls that have a result."""
        self.unsent: set[str] = set()
        """The ids of calls that were dropped before they were sent."""
        self.unfinished: dict[str, Call] = {}
        """By id, the calls that have no result and were not dropped."""
        self.entered: dict[int, dict[str, Entered]] = defaultdict(dict)
        """The scopes that each input led into."""
        self.left: dict[str, int] = {}
        """By scope, the input at which it was left."""
        self.warnings = {event.message for event in events if isinstance(event, Warned)}
        self.known = 0
        """Inputs before this have their outputs stored. Later ones were stored just before a crash."""
        for event in self._not_rewound(events):
            self._index(event)

    @cached_property
    def calls(self) -> dict[str, Call]:
        return {id: call for calls in self.started.values() for id, call in calls.items()}

    @cached_property
    def names(self) -> set[str]:
        """Those of the run's steps and tools, as its ids have them."""
        scopes = {id.rpartition("#")[0].partition(":")[0] for ids in self.entered.values() for id in ids}
        return scopes | {call.name_in_id for call in self.calls.values()}

    @property
    def open_sagas(self) -> set[str]:
        """The ids of their scopes."""
        scopes = (scope for entered in self.entered.values() for scope in entered.values())
        return {each.id for each in scopes if "saga" in each.setup and each.id not in self.left}

    def time_of(self, result: Result) -> float:
        """When a call was really answered, even if this result is a copy from before a retry."""
        original = result if result.original is None else self._events[result.original]
        return original.at if isinstance(original, Result) else result.at

    def _not_rewound(self, events: list[Event]) -> list[Event]:
        kept: list[Event] = []
        for event in events[1:]:
            if isinstance(event, Retry):
                # It may go back past an earlier retry, and then it takes in what that one undid.
                undone = [old for old in events[1 : event.seq + 1] if _input_of(old) >= event.to]
                kept = [old for old in kept if _input_of(old) < event.to]
                rewind = self.rewinds[event.seq] = _rewind(undone)
                before = events[: event.seq]
                rewind.writes, rewind.format = _finished_writes(before), event.format
                rewind.budget, rewind.spent = event.budget, event.spent
                rewind.parents = {old.id: old.parent for old in before if isinstance(old, Entered)}
            if not isinstance(event, End):
                kept.append(event)
        return kept

    def _index(self, event: Event) -> None:
        match event:
            case Result():
                self.inputs.append(event)
                self.answered.add(event.call)
                self.unfinished.pop(event.call, None)
                return
            case Wake() | Cancelled() | CaughtUp():
                self.inputs.append(event)
                return
            case Warned():  # one can be added at any moment, so it says nothing of which outputs are stored
                return
            case Call():
                self.started[event.after][event.id] = self.unfinished[event.id] = event
            case Entered():
                self.values[event.id] = event.setup
                self.entered[event.after][event.id] = event
            case Exited():
                self.left[event.id] = event.after
            case Recorded():
                self.values[event.id] = event.value
            case Dropped():
                self.unfinished.pop(event.call, None)
                if event.usage == Usage():
                    self.unsent.add(event.call)
            case Retry():
                self.inputs.append(event)
        self.known = event.seq


def _input_of(event: Event) -> int:
    """The `seq` of the input that led to an output. For any other event, its own."""
    return event.after if isinstance(event, Output) else event.seq


def _rewind(undone: list[Event]) -> Rewind:
    rewind = Rewind(started=[event for event in undone if isinstance(event, Call)])
    really_made = {call.id: call for call in rewind.started if not call.reused}
    marked = {seq for event in undone if isinstance(event, Retry) for seq in event.failed}
    failed = {_original(event) for event in undone if isinstance(event, Result) and event.seq in marked}
    for event in undone:
        if isinstance(event, Remembered | Forgot):
            rewind.memory.append(event)
        if isinstance(event, Result):
            outcome = NotRun() if _original(event) in failed else event.outcome
            rewind.results[event.call] = replace(event, outcome=outcome, original=_original(event))
        if isinstance(event, Dropped) and is_an_event_wait(event.call):  # any event went back to the store
            rewind.results.pop(event.call, None)
        if isinstance(event, Result | Dropped) and event.call in really_made and (cost := cost_of(event)):
            rewind.costs.append((really_made[event.call], cost))
    return rewind


def _finished_writes(events: list[Event]) -> list[WriteRecord]:
    return [record for record in writes_in(events) if record.state == "done"]


def _original(result: Result) -> int:
    return result.seq if result.original is None else result.original
