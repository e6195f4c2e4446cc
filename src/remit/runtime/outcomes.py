"""What came of a decision, read from its run's journal."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from remit.journal import clock, inbox, rows
from remit.journal.batches import Connection
from remit.journal.calls import Succeeded, ToolUse
from remit.journal.events import ENDED, Call, CarriedOut, Event, Result
from remit.journal.requests import Request, call_of
from remit.journal.rows import RunRow
from remit.journal.write_log import WriteLog

State = Literal[
    "open",
    "expired",
    "closed",
    "waiting_for_worker",
    "stuck",
    "in_progress",
    "not_yet",
    "next_approver",
    "asked_again",
    "rejected",
    "taken",
    "done",
    "already_done",
    "not_done",
    "unknown",
    "undone",
]


@dataclass(frozen=True)
class Outcome:
    """How things stand with a request.

    Attributes:
        state: Before a decision it is "open", "expired" or "closed". "taken" is a decision that approves no
            call, and that the run has gone on with. "not_yet" is a call that the run has yet to make.
        reason: Why the call was refused or failed, why the run is stuck, or why it asks again.
        tool, arguments, result: The call as it really ran.
        next_request: The id of the request to which the matter has passed.
    """

    state: State
    reason: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    result: Any = None
    next_request: str | None = None


def read_outcome(db: Connection, request_id: str) -> Outcome:
    [(run_id,)] = db.execute("SELECT id FROM runs WHERE num = ?", (rows.find_request(db, request_id)["run"],))
    run = rows.find_run(db, run_id)
    if is_open := next((each for each in run.requests if each.id == request_id), None):
        is_late = is_open.deadline and is_open.deadline.timestamp() <= clock.now()
        return Outcome("expired" if is_late else "open")
    return _Reading(run, rows.read_events(db, run.num), inbox.of_run(db, run.num)).outcome(request_id)


class _Reading:
    def __init__(self, run: RunRow, events: list[Event], requests: list[Request]) -> None:
        self._run, self._events = run, events
        self._requests = {each.id: each for each in requests}
        self._read_at: dict[str, int] = {}
        """By request, the `seq` at which the run got its decision."""
        self._followers: dict[str, str] = {}
        self._carried_out: dict[str, CarriedOut] = {}
        self._index()
        log = WriteLog()
        for event in events:
            log.feed(event)
        self._writes = {record.id: record for record in log.records}

    def _index(self) -> None:
        asked: dict[str, str] = {}  # the request of each call
        firsts: dict[str, str] = {}  # a retry copies requests under new ids, and this leads back from those
        for event in self._events:
            if isinstance(event, Call) and (request := event.request):
                asked[event.id] = request.id
                if request.follows and not event.reused:
                    self._followers[firsts.get(request.follows, request.follows)] = request.id
            elif isinstance(event, Result) and event.call in asked and isinstance(event.outcome, Succeeded):
                first = self._events[event.original] if event.original is not None else event
                assert isinstance(first, Result)
                firsts[asked[event.call]] = asked[first.call]
                self._read_at.setdefault(asked[first.call], event.seq)
            elif isinstance(event, CarriedOut):
                id = firsts.get(event.request, event.request)
                earlier = self._carried_out.get(id, event)
                self._carried_out[id] = replace(event, write=event.write or earlier.write)

    def outcome(self, id: str) -> Outcome:
        request = self._requests.get(id)
        if not (request and request.decision):
            return Outcome("closed")
        if (request.kind, request.decision.choice) == ("approval", "reject"):
            return Outcome("rejected")
        if id not in self._read_at:
            return self._unread()
        if follower := self._requests.get(self._followers.get(id, "")):
            return self._passed_to(follower)
        if request.kind == "unknown_outcome":
            return self._of_write(request.details["idempotency_key"], None)
        if not call_of(request, request.decision.choice):
            return Outcome("taken")
        return self._of_call(request)

    def _unread(self) -> Outcome:
        run = self._run
        if run.status in ENDED:
            return Outcome("not_done", f"The run ended ({run.status}) before it could act on this.")
        if run.owner:
            return Outcome("in_progress")
        return Outcome("stuck", run.summary.error) if run.summary.error else Outcome("waiting_for_worker")

    def _passed_to(self, follower: Request) -> Outcome:
        if refused := follower.details.get("refused"):
            return Outcome("asked_again", refused, next_request=follower.id)
        if follower.decision:
            outcome = self.outcome(follower.id)
            return replace(outcome, next_request=outcome.next_request or follower.id)
        if any(each.id == follower.id for each in self._run.requests):
            return Outcome("next_approver", next_request=follower.id)
        return Outcome("not_done", "It needed another approval, and the run ended or went on without one.")

    def _of_call(self, request: Request) -> Outcome:
        carried_out = self._carried_out.get(request.id) or self._as_format_1_did(request)
        if not carried_out:
            return self._not_made()
        if carried_out.reused:
            return Outcome("already_done")
        if carried_out.write:
            return self._of_write(carried_out.write, carried_out.error)
        return Outcome("not_done", carried_out.error) if carried_out.error else Outcome("done")

    def _of_write(self, id: str, error: str | None) -> Outcome:
        write = self._writes.get(id)
        if not write or write.state == "not_done":
            return Outcome("not_done", error) if error else self._not_made()
        if write.state == "started":
            return replace(self._unread(), tool=write.tool, arguments=write.arguments)
        inquiries = (each.id for each in self._run.requests if each.details.get("idempotency_key") == id)
        result = write.result.value if write.result else None
        return Outcome(write.state, None, write.tool, write.arguments, result, next(inquiries, None))

    def _not_made(self) -> Outcome:
        run = self._run
        if run.status in ENDED:
            return Outcome("not_done", f"The run ended ({run.status}) without making this call.")
        return self._unread() if run.owner or run.status == "running" else Outcome("not_yet")

    def _as_format_1_did(self, request: Request) -> CarriedOut | None:
        """That did not record what came of an approval, so the next call that fits it is taken for that."""
        assert request.decision
        approved = call_of(request, request.decision.choice)
        if request.schemas or not approved:
            return None
        edited = request.decision.arguments or {}
        for event in self._events[self._read_at[request.id] :]:
            if isinstance(event, Call) and isinstance(event.action, ToolUse) and event.name == approved.tool:
                made = event.action.arguments
                if all(name in edited or made.get(name) == each for name, each in approved.arguments.items()):
                    return CarriedOut(request=request.id, write=event.intent.key if event.intent else None)
        return None
