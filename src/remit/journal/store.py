"""What Remit keeps: runs, their events, requests to people, and locks. Each method is one transaction."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from remit.errors import Conflict, NotFound, StoreError, ToolError
from remit.journal.events import ENDED, Event, dumps
from remit.journal.owners import Owners
from remit.journal.sqlite import Connection, SQLite

POLL_SECONDS = 0.1
"""How long a live owner may go without noticing another process's decision or cancellation."""


@dataclass
class RunRow:
    num: int
    id: str
    workflow: str
    version: str
    fingerprint: str
    status: str
    owner: str | None
    wake_at: float | None
    cancelling: bool
    created_at: float
    updated_at: float
    summary: dict[str, Any]
    """Derived from the events: `usage`, `limits`, and the `output`, `stop` or `error`."""
    context: Any
    subject: str | None
    requests: list[dict[str, Any]]
    """The open ones."""
    exception: BaseException | None = None
    """Never stored. Set by the owner that saw the run fail."""


class Store:
    def __init__(self, location: str) -> None:
        self.db = SQLite(location)
        self.owners = Owners(self.db.path)
        self.watchers: list[Callable[[str, list[Event], str], None]] = []
        """Given a run's id, its stored events, and "claimed" (its past), "appended" or "released"."""
        self._signalled: tuple[float, set[int]] = (0, set())

    async def close(self) -> None:
        await self.db.close()
        self.owners.leave()

    # Runs

    async def create(self, id: str, created: Event, fingerprint: str) -> None:
        """Store a new run as ready. The same id and fingerprint again changes nothing."""
        body, context = dumps([created]), dumps(created["context"])

        def work(db: Connection) -> None:
            if old := db.execute("SELECT fingerprint FROM runs WHERE id = ?", (id,)).fetchone():
                if old[0] != fingerprint:
                    raise Conflict(f"Run {id} already exists with another workflow, input or context.")
                return
            now = created["at"]
            [(num,)] = db.execute(
                "INSERT INTO runs (id, workflow, version, fingerprint, status, wake_at, created_at,"
                " updated_at, summary, context, subject)"
                " VALUES (?, ?, ?, ?, 'running', ?, ?, ?, '{}', ?, ?) RETURNING num",
                (
                    id,
                    created["workflow"],
                    created["version"],
                    fingerprint,
                    now,
                    now,
                    now,
                    context,
                    created["subject"],
                ),
            )
            db.execute("INSERT INTO events VALUES (?, 0, ?)", (num, body))

        await self.db.run(work)

    async def get(self, id: str) -> RunRow:
        return await self.db.run(lambda db: _run(db, id), writes=False)

    async def runs(
        self, status: str | None, workflow: str | None, limit: int, before: str | None
    ) -> list[RunRow]:
        def work(db: Connection) -> list[RunRow]:
            filters = {
                "status = ?": status,
                "workflow = ?": workflow,
                "num < ?": before and _run(db, before).num,
            }
            where, values = _where(filters)
            rows = db.execute(f"SELECT * FROM runs WHERE {where} ORDER BY num DESC LIMIT ?", (*values, limit))
            return [_row(db, row) for row in rows.fetchall()]

        return await self.db.run(work, writes=False)

    async def events(self, id: str, after: int = -1) -> list[Event]:
        return await self.db.run(lambda db: _events(db, _run(db, id).num, after), writes=False)

    async def cancel(self, id: str) -> None:
        """Ask for the run to be cancelled. Its present or next owner ends it."""

        def work(db: Connection) -> None:
            run = _run(db, id)
            if run.status not in ENDED:
                db.execute(
                    "UPDATE runs SET cancelling = 1, wake_at = ? WHERE num = ?", (time.time(), run.num)
                )
                _withdraw(db, run.num)

        await self.db.run(work)

    # Ownership

    async def claim(self, id: str, *, retry: bool = False) -> tuple[RunRow, list[Event] | None]:
        """Become the run's owner and get its events, unless it has ended or has another live owner."""

        def work(db: Connection) -> tuple[RunRow, list[Event] | None]:
            run = _run(db, id)
            if run.status in ENDED and not (retry and run.status == "failed"):
                return run, None
            me = self.owners.register()
            if run.owner != me and self.owners.is_alive(run.owner):
                return run, None
            events = _events(db, run.num)
            db.execute("UPDATE runs SET owner = ?, wake_at = NULL WHERE num = ?", (me, run.num))
            db.execute("DELETE FROM locks WHERE run = ? AND NOT started", (run.num,))
            return run, events

        run, events = await self.db.run(work)
        if events:
            self._tell(run, events, "claimed")
        return run, events

    async def append(self, run: RunRow, events: list[Event]) -> bool:
        """Add events as the owner. True if a decision or cancellation is waiting to be read."""
        body, summary = dumps(events), dumps(run.summary)

        def work(db: Connection) -> bool:
            signalled = self._fence(db, run)
            db.execute(
                "UPDATE runs SET summary = ?, updated_at = ? WHERE num = ?", (summary, time.time(), run.num)
            )
            if run.status != "running":
                db.execute("UPDATE runs SET status = 'running' WHERE num = ?", (run.num,))
            _insert(db, run, events, body)
            return signalled

        signalled = await self.db.run(work)
        run.status = "running"
        self._tell(run, events, "appended")
        return signalled

    async def release(
        self,
        run: RunRow,
        events: list[Event],
        status: str,
        wake_at: float | None = None,
        *,
        force: bool = True,
    ) -> RunRow | None:
        """Add events and let go. Without `force`, do neither and return None if a signal is waiting."""
        body, summary = dumps(events), dumps(run.summary)

        def work(db: Connection) -> RunRow | None:
            signalled, now = self._fence(db, run), time.time()
            if signalled and not force:
                return None
            _insert(db, run, events, body)
            ended = status in ENDED
            db.execute(
                "UPDATE runs SET owner = NULL, status = ?, wake_at = ?, summary = ?, updated_at = ?"
                " WHERE num = ?",
                (status, now if signalled and not ended else wake_at, summary, now, run.num),
            )
            db.execute("DELETE FROM locks WHERE run = ? AND (? OR NOT started)", (run.num, ended))
            if ended:
                _withdraw(db, run.num)
            return _run(db, run.id)

        if released := await self.db.run(work):
            self._tell(run, events, "released")
        return released

    def _tell(self, run: RunRow, events: list[Event], what: str) -> None:
        for watcher in self.watchers:
            try:
                watcher(run.id, events, what)
            except Exception:
                logging.getLogger("remit").exception("A watcher of run %s failed", run.id)

    def _fence(self, db: Connection, run: RunRow) -> bool:
        row = db.execute("SELECT owner, wake_at FROM runs WHERE num = ?", (run.num,)).fetchone()
        if row is None or row["owner"] != self.owners.token:
            raise Conflict(f"Run {run.id} now has another owner, so this process has stopped working on it.")
        return row["wake_at"] is not None

    async def is_signalled(self, run: RunRow) -> bool:
        """Whether `signals` has something new. All the runs of this owner share one query."""
        if time.monotonic() - self._signalled[0] >= POLL_SECONDS:
            self._signalled = (time.monotonic(), set())
            query = "SELECT num FROM runs WHERE owner = ? AND +wake_at IS NOT NULL"
            rows = await self.db.run(
                lambda db: db.execute(query, (self.owners.token,)).fetchall(), writes=False
            )
            self._signalled[1].update(row[0] for row in rows)
        return run.num in self._signalled[1]

    async def signals(self, run: RunRow, calls: list[str]) -> tuple[bool, dict[str, dict[str, Any]]]:
        """Whether the run is to be cancelled, and the decisions on these calls, deadlines included."""

        def work(db: Connection) -> tuple[bool, dict[str, dict[str, Any]]]:
            self._fence(db, run)
            [(cancelling,)] = db.execute(
                "UPDATE runs SET wake_at = NULL WHERE num = ? RETURNING cancelling", (run.num,)
            )
            query = "SELECT * FROM requests WHERE run = ? AND call = ?"
            rows = [row for call in calls for row in db.execute(query, (run.num, call)).fetchall()]
            decisions = {row["call"]: _standing(db, row) for row in rows}
            return bool(cancelling), {call: decision for call, decision in decisions.items() if decision}

        self._signalled[1].discard(run.num)
        return await self.db.run(work)

    # Requests

    async def requests(self, run_id: str | None, limit: int, after: str | None) -> list[dict[str, Any]]:
        def work(db: Connection) -> list[dict[str, Any]]:
            filters = {
                "run = ?": run_id and _run(db, run_id).num,
                "num > ?": after and _request(db, after)["num"],
            }
            where, values = _where(filters)
            query = f"SELECT body FROM requests WHERE state = 'open' AND {where} ORDER BY num LIMIT ?"
            return [json.loads(row[0]) for row in db.execute(query, (*values, limit))]

        return await self.db.run(work, writes=False)

    async def request(self, id: str) -> dict[str, Any]:
        row = await self.db.run(lambda db: _request(db, id), writes=False)
        return {**json.loads(row["body"]), "decision": json.loads(row["decision"] or "null")}

    async def decide(self, id: str, decision: dict[str, Any]) -> dict[str, Any]:
        """Store the decision and mark its run ready. Returns the decision that stands."""

        def work(db: Connection) -> dict[str, Any]:
            row = _request(db, id)
            if standing := _standing(db, row):
                if any(
                    standing.get(part) != decision.get(part)
                    for part in ("choice", "by", "value", "arguments")
                ):
                    raise Conflict(
                        f"Request {id} was already decided: {standing['choice']}, by {standing['by']}."
                    )
                return standing
            if row["state"] != "open":
                raise Conflict(f"Request {id} is closed: its run has ended or gone on without it.")
            db.execute("UPDATE runs SET wake_at = ? WHERE num = ?", (time.time(), row["run"]))
            return _record(db, id, decision)

        return await self.db.run(work)

    # Memory

    async def memories(self, subject: str, key: str | None) -> list[dict[str, Any]]:
        where, values = _where(
            {"subject = ?": subject, "key = ?": key, "(expires_at IS NULL OR expires_at > ?)": time.time()}
        )
        query = f"SELECT body FROM memories WHERE {where} ORDER BY key"
        rows = await self.db.run(lambda db: db.execute(query, values).fetchall(), writes=False)
        return [_parse(body) for (body,) in rows]

    async def forget(self, subject: str, key: str | None) -> int:
        query = "DELETE FROM memories WHERE subject = ? AND key = coalesce(?, key)"
        return await self.db.run(lambda db: db.execute(query, (subject, key)).rowcount)

    # Locks

    async def lock(self, run_id: str, name: str, holder: str) -> bool:
        """Take a lock, or return False while a live run has it. A `settled` event frees it."""

        def work(db: Connection) -> bool:
            run = _run(db, run_id)
            self._fence(db, run)
            held = db.execute(
                "SELECT holder, started, id, owner FROM locks JOIN runs ON run = num WHERE name = ?", (name,)
            ).fetchone()
            if held and held["holder"] != holder:
                if self.owners.is_alive(held["owner"]):
                    return False
                if held["started"]:
                    raise ToolError(
                        f"An earlier write to {name} has an unknown outcome. Settle run {held['id']} first."
                    )
            db.execute("DELETE FROM locks WHERE name = ?", (name,))
            db.execute("INSERT INTO locks VALUES (?, ?, ?, 0)", (name, run.num, holder))
            return True

        return await self.db.run(work)


def _where(filters: dict[str, Any]) -> tuple[str, list[Any]]:
    given = {clause: value for clause, value in filters.items() if value}
    return " AND ".join(given) or "TRUE", list(given.values())


def _run(db: Connection, id: str) -> RunRow:
    row = db.execute("SELECT * FROM runs WHERE id = ?", (id,)).fetchone()
    if row is None:
        raise NotFound(f"There is no run {id!r} in this store.")
    return _row(db, row)


def _row(db: Connection, row: Any) -> RunRow:
    requests = db.execute(
        "SELECT body FROM requests WHERE run = ? AND state = 'open' ORDER BY +num", (row["num"],)
    )
    parsed = {column: _parse(row[column]) for column in ("summary", "context")}
    return RunRow(**{**row, **parsed}, requests=[_parse(body) for (body,) in requests])


def _events(db: Connection, run: int, after: int = -1) -> list[Event]:
    rows = db.execute("SELECT body FROM events WHERE run = ? AND seq > ? ORDER BY seq", (run, after))
    events = [event for (body,) in rows for event in _parse(body) if event["seq"] > after]
    if events and events[-1]["seq"] != after + len(events):
        raise StoreError("The store is corrupt: a run's journal has a gap. Restore a backup.")
    return events


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise StoreError("The store is corrupt: a record is not valid JSON. Restore a backup.") from None


def _insert(db: Connection, run: RunRow, events: list[Event], body: str) -> None:
    """Store events, and with them their effect on requests, locks and memory."""
    if events:
        db.execute("INSERT INTO events VALUES (?, ?, ?)", (run.num, events[-1]["seq"], body))
    for event in events:
        if event["type"] == "call" and not event.get("reused"):
            if request := event.get("request"):
                db.execute(
                    "INSERT INTO requests (id, run, call, state, body) VALUES (?, ?, ?, 'open', ?)",
                    (request["id"], run.num, event["id"], dumps(request)),
                )
            elif event.get("lock"):
                db.execute(
                    "UPDATE locks SET started = 1 WHERE run = ? AND holder = ?", (run.num, event["key"])
                )
        elif event["type"] == "drop":
            db.execute(
                "UPDATE requests SET state = 'closed' WHERE run = ? AND call = ? AND state = 'open'",
                (run.num, event["call"]),
            )
        elif event["type"] == "settled":
            db.execute("DELETE FROM locks WHERE run = ? AND holder = ?", (run.num, event["key"]))
        elif event["type"] in ("remember", "forget"):
            memory = event.get("memory", event)
            db.execute(
                "DELETE FROM memories WHERE subject = ? AND (key = ? OR expires_at <= ?)",
                (run.subject, memory["key"], time.time()),
            )
            if "memory" in event:
                row = (run.subject, memory["key"], memory["expires_at"], dumps(memory))
                db.execute("INSERT INTO memories VALUES (?, ?, ?, ?)", row)
        elif event["type"] == "retry":
            db.execute("UPDATE runs SET cancelling = 0 WHERE num = ?", (run.num,))


def _withdraw(db: Connection, run: int) -> None:
    db.execute("UPDATE requests SET state = 'closed' WHERE run = ? AND state = 'open'", (run,))


def _request(db: Connection, id: str) -> Any:
    row = db.execute("SELECT * FROM requests WHERE id = ?", (id,)).fetchone()
    if row is None:
        raise NotFound(f"There is no request {id!r} in this store.")
    return row


def _standing(db: Connection, row: Any) -> dict[str, Any] | None:
    """The request's decision. Once its deadline has passed, that is its fallback."""
    if row["decision"]:
        return dict(_parse(row["decision"]))
    request = _parse(row["body"])
    if row["state"] == "open" and request.get("deadline") and request["deadline"] <= time.time():
        return _record(
            db, row["id"], {"choice": request["fallback"], "by": "deadline", "at": request["deadline"]}
        )
    return None


def _record(db: Connection, id: str, decision: dict[str, Any]) -> dict[str, Any]:
    db.execute("UPDATE requests SET state = 'decided', decision = ? WHERE id = ?", (dumps(decision), id))
    return decision
