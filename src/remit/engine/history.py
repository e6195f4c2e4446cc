"""A journal as replay needs it, with the effect of each `Retry` worked out."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from remit.journal.calls import NotRun
from remit.journal.events import (
    Call,
    Dropped,
    End,
    Entered,
    Event,
    Forgot,
    Input,
    Output,
    Recorded,
    Remembered,
    Result,
    Retry,
    Wake,
    cost_of,
    creation_of,
)
from remit.models.usage import Usage


@dataclass
class Rewind:
    """What a failed run did from the failure on. A retry forgets the order of it and keeps the results."""

    results: dict[str, Result] = field(default_factory=dict)
    """By call id, for every call that was unfinished at the failure or began after it."""
    started: list[Call] = field(default_factory=list)
    """The calls that began after the failure."""
    spent: Usage = field(default_factory=Usage)
    """What those cost."""
    memory: list[Remembered | Forgot] = field(default_factory=list)
    """Its changes to memory, which stand."""


class History:
    def __init__(self, events: list[Event]) -> None:
        self.created = creation_of(events)
        self.next_seq = len(events)
        self.rewinds: dict[int, Rewind] = {}
        """By the `seq` of each retry."""
        self.inputs: list[Input] = []
        self.started: dict[int, dict[str, Call]] = defaultdict(dict)
        """The calls that each input led to."""
        self.values: dict[str, Any] = {}
        """Recorded values and scopes' setups, by id."""
        self.known = 0
        """Inputs before this have their outputs stored. Later ones were stored just before a crash."""
        for event in self._not_rewound(events):
            self._index(event)

    def _not_rewound(self, events: list[Event]) -> list[Event]:
        kept: list[Event] = []
        for event in events[1:]:
            if isinstance(event, Retry):
                # It may go back past an earlier retry, and then it takes in what that one undid.
                undone = [old for old in events[1 : event.seq + 1] if _input_of(old) >= event.to]
                kept = [old for old in kept if _input_of(old) < event.to]
                self.rewinds[event.seq] = _rewind(undone)
            if not isinstance(event, End):
                kept.append(event)
        return kept

    def _index(self, event: Event) -> None:
        match event:
            case Result() | Wake():
                self.inputs.append(event)
                return
            case Call():
                self.started[event.after][event.id] = event
            case Entered():
                self.values[event.id] = event.setup
            case Recorded():
                self.values[event.id] = event.value
            case Retry():
                self.inputs.append(event)
        self.known = event.seq


def _input_of(event: Event) -> int:
    """The `seq` of the input that led to an output. For any other event, its own."""
    return event.after if isinstance(event, Output) else event.seq


def _rewind(undone: list[Event]) -> Rewind:
    rewind = Rewind(started=[event for event in undone if isinstance(event, Call)])
    really_made = {call.id for call in rewind.started if not call.reused}
    marked = {seq for event in undone if isinstance(event, Retry) for seq in event.failed}
    failed = {_original(event) for event in undone if isinstance(event, Result) and event.seq in marked}
    for event in undone:
        if isinstance(event, Remembered | Forgot):
            rewind.memory.append(event)
        if isinstance(event, Result):
            outcome = NotRun() if _original(event) in failed else event.outcome
            rewind.results[event.call] = replace(event, outcome=outcome, original=_original(event))
        if isinstance(event, Result | Dropped) and event.call in really_made and (cost := cost_of(event)):
            rewind.spent += cost
    return rewind


def _original(result: Result) -> int:
    return result.seq if result.original is None else result.original
