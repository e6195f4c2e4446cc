"""The state of each of a run's writes, worked out from its events. The ledger stores what this finds."""

from dataclasses import dataclass
from typing import Any, Literal, assert_never

from remit.journal.calls import (
    CapUse,
    Failed,
    Intent,
    NotRun,
    Outcome,
    Reconciled,
    Succeeded,
    ToolUse,
    Unknown,
)
from remit.journal.events import Call, Created, End, Event, Result, Retry, Settled, Wake
from remit.journal.requests import UNDOES, Decision, Request

WriteState = Literal["started", "done", "not_done", "unknown", "undone"]
"""The values of `LedgerEntry.state`."""


@dataclass(slots=True)
class WriteRecord:
    id: str
    tool: str
    arguments: dict[str, Any]
    call_key: str
    """A hash of the tool and its arguments, which identical calls share."""
    once: str | None
    approved_by: tuple[str, ...]
    at: float
    """When its latest pass through the gate started the tool."""
    state: WriteState = "started"
    result: Succeeded | None = None
    caps: tuple[CapUse, ...] = ()
    ended_at: float | None = None
    """When it was known to be done, or when its run ended without knowing."""
    undoes: str | None = None


class WriteLog:
    def __init__(self) -> None:
        self.records: list[WriteRecord] = []
        self._now = 0.0
        self._by_key: dict[str, WriteRecord] = {}
        self._latest: dict[str, WriteRecord] = {}
        """By call key. Identical writes go one at a time, so a `reconcile` call is about the latest."""
        self._attempts: dict[str, WriteRecord] = {}
        """By the id of a call to the tool."""
        self._inquiries: dict[str, WriteRecord] = {}
        """By the id of a call that asks a hook or a person whether the write happened."""
        self._findings: dict[str, bool | None] = {}
        """By write, the latest answer to that. A "no" counts only if the gate then settles the write."""
        self._failed_undos: dict[str, WriteRecord] = {}
        """By the id of the request that asks a person what to do about the write."""
        self._old_approvals: _Format1Approvals | None = None

    def feed(self, event: Event) -> list[WriteRecord]:
        """Take in the run's next event, and return the records that it changed."""
        changed = None
        if isinstance(event, Result):
            self._now = event.at
            if event.call in self._failed_undos:
                return self._dealt_with(self._failed_undos.pop(event.call), event.outcome)
            if not event.reused:
                changed = self._answered(event)
            if changed:
                changed.ended_at = event.at if changed.state == "done" else None
                if changed.undoes and changed.state == "done":
                    return [changed, _undone(self._by_key[changed.undoes])]
        elif isinstance(event, Call):
            if not event.reused:
                changed = self._called(event)
        elif isinstance(event, Settled):
            changed = self._settled(event.key)
        elif isinstance(event, Wake | Retry):
            self._now = event.at
        elif isinstance(event, Created) and event.format == 1:
            self._old_approvals = _Format1Approvals()
        elif isinstance(event, End):  # it was cancelled before it could find out
            in_flight = [record for record in self.records if record.state in ("started", "unknown")]
            for record in in_flight:
                record.state, record.ended_at = "unknown", event.at
            return in_flight
        return [changed] if changed else []

    def _called(self, call: Call) -> WriteRecord | None:
        action = call.action
        if isinstance(action, ToolUse) and action.intent:
            self._attempts[call.id] = self._latest[call.identity] = self._start(call, action, action.intent)
            return self._attempts[call.id]
        about = None
        if isinstance(action, str) and action == "reconcile":
            about = self._latest.get(call.identity)
        elif isinstance(action, Request) and action.kind == "unknown_outcome":
            about = self._by_key.get(action.details["idempotency_key"])
        elif isinstance(action, Request) and action.kind == "escalation" and UNDOES in action.details:
            self._failed_undos[call.id] = self._by_key[action.details[UNDOES]]
        elif isinstance(action, Request) and self._old_approvals:
            self._old_approvals.asked[call.id] = call
        if about:
            self._inquiries[call.id] = about
        return None

    def _start(self, call: Call, use: ToolUse, intent: Intent) -> WriteRecord:
        approved_by = intent.approved_by
        if approved_by is None:
            approved_by = self._old_approvals.take(call, use) if self._old_approvals else ()
        record = self._by_key.get(intent.key)
        if record is None or record.state == "done":
            # In format 1, a retry could give a finished write's key to another write.
            id = f"{intent.key}-{call.seq}" if record else intent.key
            record = WriteRecord(
                id, call.name, use.arguments, call.identity, intent.once, approved_by, self._now
            )
            self._by_key[intent.key], record.caps = record, intent.caps
            record.undoes = intent.undoes
            self.records.append(record)
        elif record.state == "not_done":
            record.state, record.at, record.once = "started", self._now, intent.once
            record.caps, record.ended_at = intent.caps, None
            record.approved_by = approved_by or record.approved_by
        return record

    def _answered(self, result: Result) -> WriteRecord | None:
        if record := self._attempts.pop(result.call, None):
            _end_attempt(record, result.outcome)
        elif record := self._inquiries.pop(result.call, None):
            self._note_finding(record, result.outcome)
        elif self._old_approvals:
            self._old_approvals.answered(result)
        return record

    def _note_finding(self, record: WriteRecord, outcome: Outcome) -> None:
        if isinstance(outcome, Reconciled):
            happened, result = outcome.happened, outcome.result
        elif isinstance(outcome, Succeeded):
            decision = Decision.from_json(outcome.value)
            happened = decision.choice == "happened"
            result = Succeeded(decision.value, has_value=decision.value is not None)
        else:
            return
        if happened:
            record.state, record.result = "done", result
        elif self._findings.get(record.id):  # their result was refused, and then they changed their answer
            record.state, record.result = "unknown", None
        self._findings[record.id] = happened

    def _dealt_with(self, record: WriteRecord, outcome: Outcome) -> list[WriteRecord]:
        by_hand = isinstance(outcome, Succeeded) and outcome.value["choice"] == "undone"
        return [_undone(record)] if by_hand else []

    def _settled(self, key: str) -> WriteRecord | None:
        record = self._by_key.get(key)
        if record and self._findings.pop(record.id, None) is False and record.state == "unknown":
            record.state = "not_done"
            return record
        return None


def writes_in(events: list[Event]) -> list[WriteRecord]:
    """A journal's writes, without those that undo another."""
    log = WriteLog()
    for event in events:
        log.feed(event)
    return [record for record in log.records if not record.undoes]


def _undone(record: WriteRecord) -> WriteRecord:
    """Its `once` key is free again. It still counts under its caps."""
    record.state, record.once = "undone", None
    return record


def _end_attempt(record: WriteRecord, outcome: Outcome) -> None:
    match outcome:
        case Succeeded():
            record.state, record.result = "done", outcome
        case Unknown():
            record.state = "unknown"
        case Failed() | NotRun():
            if record.state == "started":  # otherwise an earlier attempt is still in doubt
                record.state = "not_done"
        case Reconciled():
            raise ValueError("a tool's result cannot be a finding")
        case _:
            assert_never(outcome)


@dataclass
class _Consent:
    by: str
    scope: str
    tool: str | None
    arguments: dict[str, Any]
    edited: frozenset[str] = frozenset()
    """These arguments were validated after the decision, so their stored form is not known."""


class _Format1Approvals:
    """Format 1 did not say who approved a write, so its decisions are matched to the intents that follow."""

    def __init__(self) -> None:
        self.asked: dict[str, Call] = {}
        self._unused: list[_Consent] = []

    def answered(self, result: Result) -> None:
        call = self.asked.pop(result.call, None)
        if not (call and (request := call.request) and isinstance(result.outcome, Succeeded)):
            return
        decision = Decision.from_json(result.outcome.value)
        if request.kind == "approval" and decision.choice == "approve":
            edited = frozenset(decision.arguments or ())
            self._unused.append(
                _Consent(decision.by, call.scope, request.tool, request.arguments or {}, edited)
            )
        elif request.kind == "escalation" and (
            chosen := request.details.get("calls", {}).get(decision.choice)
        ):
            self._unused.append(_Consent(decision.by, call.scope, chosen["tool"], chosen["arguments"]))

    def take(self, call: Call, use: ToolUse) -> tuple[str, ...]:
        for consent in reversed(self._unused):
            differing = {
                name for name, value in use.arguments.items() if consent.arguments.get(name) != value
            }
            is_edit = differing <= consent.edited and consent.scope == call.scope
            if consent.tool == call.name and (not differing or is_edit):
                self._unused.remove(consent)
                return (consent.by,)
        return ()
