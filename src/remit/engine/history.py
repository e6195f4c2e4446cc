"""A journal as replay needs it, with the effect of each `retry` worked out."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from remit.journal.events import INPUTS, Event
from remit.models.usage import Usage


@dataclass
class Rewind:
    """What a failed run did from the failure on. A retry forgets the order of it and keeps the results."""

    results: dict[str, Event] = field(default_factory=dict)
    """By call id, for every call that was unfinished at the failure or began after it."""
    started: list[str] = field(default_factory=list)
    """The calls that began after the failure."""
    made: list[Event] = field(default_factory=list)
    """Those of them that were not answered from an earlier try."""
    spent: Usage = field(default_factory=Usage)
    """What those cost."""
    memory: list[Event] = field(default_factory=list)
    """Its changes to memory, which stand."""


class History:
    def __init__(self, events: list[Event]) -> None:
        self.created = events[0]
        self.next_seq = len(events)
        self.rewinds: dict[int, Rewind] = {}
        kept: list[Event] = []
        for event in events[1:]:
            if event["type"] == "retry":
                # It may go back past an earlier retry, and then it takes in what that one undid.
                undone = [
                    old for old in events[1 : event["seq"] + 1] if old.get("after", old["seq"]) >= event["to"]
                ]
                kept = [old for old in kept if old.get("after", old["seq"]) < event["to"]]
                self.rewinds[event["seq"]] = _rewind(undone)
            if event["type"] != "end":
                kept.append(event)

        self.inputs = [event for event in kept if event["type"] in INPUTS]
        self.started: dict[int, dict[str, Event]] = defaultdict(dict)
        """The calls that each input led to."""
        self.values: dict[str, Any] = {}
        self.known = 0
        """Inputs before this have their outputs stored. Later ones were stored just before a crash."""
        for event in kept:
            if event["type"] == "call":
                self.started[event["after"]][event["id"]] = event
            elif "value" in event and "after" in event:
                self.values[event["id"]] = event["value"]
            if event["type"] not in ("wake", "result"):
                self.known = event["seq"]


def _rewind(undone: list[Event]) -> Rewind:
    calls = [event for event in undone if event["type"] == "call"]
    rewind = Rewind(started=[c["id"] for c in calls], made=[c for c in calls if not c.get("reused")])
    made = {call["id"] for call in rewind.made}
    marked = {seq for event in undone if event["type"] == "retry" for seq in event["failed"]}
    # A reused result is a copy, and `first` is the `seq` of its original.
    failed = {event.get("first", event["seq"]) for event in undone if event["seq"] in marked}
    for event in undone:
        if event["type"] in ("remember", "forget"):
            rewind.memory.append(event)
        if event["type"] == "result":
            kept = {part: event[part] for part in event if part not in ("type", "seq", "call", "at", "t")}
            first = kept.setdefault("first", event["seq"])
            rewind.results[event["call"]] = kept | {"status": "again"} if first in failed else kept
        if "usage" in event and not event.get("reused") and event["call"] in made:
            rewind.spent += Usage.from_json(event["usage"])
    return rewind


def unfinished(events: list[Event]) -> list[Event]:
    """The calls that have no result and were not dropped."""
    over = {event["call"] for event in events if event["type"] in ("result", "drop")}
    return [event for event in events if event["type"] == "call" and event["id"] not in over]
