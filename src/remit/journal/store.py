"""What Remit keeps: runs, their events, and requests to people. Each method is one transaction."""

import logging
import re
from collections.abc import Callable, Collection
from typing import Any, Literal

from remit.errors import Conflict, UsageError
from remit.journal import chat_line, clock, decisions, large, rows, staff_actions, waits
from remit.journal.batches import LOCKED, Connection, Database
from remit.journal.books import Books, Entries
from remit.journal.calls import Succeeded, is_an_event_wait
from remit.journal.chat_entries import OpenChat
from remit.journal.encoding import parse
from remit.journal.events import ENDED, Created, End, Event, Result
from remit.journal.new_runs import NewRun
from remit.journal.requests import Request
from remit.journal.rows import KnownRun, RunRow
from remit.journal.search import RunFilter, marks
from remit.journal.signals import signal
from remit.journal.sqlite import SQLite

POLL_SECONDS = 0.1
"""How long a live owner may go without noticing another process's decision or cancellation."""

NOW = 0.0
"""As a time in the outbox, this is due whatever the clock says."""

Change = Literal["claimed", "appended", "released"]
Retries = Callable[[End], bool]
"""Given the last event of a run that has failed or stopped, whether it is to be claimed all the same."""

_TOUCH = "UPDATE runs SET summary = ?, updated_at = ?, crashes = ? WHERE num = ? AND owner = ?"


def database(location: str) -> Database:
    if location.startswith(("postgres://", "postgresql://")):
        from remit.journal.postgres import Postgres

        return Postgres(location)
    if not location or re.search(r"://|^postgres(ql)?:|(^|\s)(host|dbname|password|service) *=", location):
        raise UsageError('A store must be the path of a SQLite file, ":memory:", or a postgresql:// URL.')
    return SQLite(location)


def _is_progress(event: Event) -> bool:
    """Whether a model or tool call has succeeded."""
    return isinstance(event, Result) and isinstance(event.outcome, Succeeded) and event.usage is not None


def _goes_on(db: Connection, run: RunRow, retry: Retries) -> bool:
    if run.status not in ("failed", "stopped"):
        return False
    end = rows.read_events(db, run.num)[-1]
    return isinstance(end, End) and retry(end)


class Store:
    def __init__(self, location: str, db: Database | None = None) -> None:
        self.location, self.db = location, db or database(location)
        self.owners = self.db.owners
        self.watchers: list[Callable[[str, list[Event], Change], None]] = []
        """Given a run's id, its stored events, and "claimed" (its past), "appended" or "released"."""
        self._signalled: tuple[float, set[int]] = (0, set())

    async def close(self) -> None:
        await self.db.close()

    # Runs

    async def create(self, id: str, created: Created, fingerprint: str, *, head_start: float = 0) -> None:
        """Store a new run, which workers leave alone for `head_start` seconds.

        The same id and fingerprint again changes nothing.
        """
        new = NewRun(id, created, fingerprint, head_start)
        await self.db.run(lambda db: new.insert(db, remote=self.db.remote))

    async def get(self, id: str) -> RunRow:
        return await self.db.run(lambda db: rows.find_run(db, id), writes=False)

    async def runs(self, wanted: RunFilter, limit: int, before: str | None = None) -> list[RunRow]:
        def work(db: Connection) -> list[RunRow]:
            conditions, values = wanted.conditions()
            if before:
                conditions.append("num < ?")
                values.append(rows.find_run(db, before).num)
            query = f"SELECT * FROM runs WHERE {' AND '.join(conditions)} ORDER BY num DESC LIMIT ?"
            return [rows.as_run(db, row) for row in db.execute(query, (*values, limit)).fetchall()]

        return await self.db.run(work, writes=False)

    async def events(self, id: str, after: int = -1) -> list[Event]:
        return await self.db.run(
            lambda db: rows.read_events(db, rows.find_run(db, id).num, after), writes=False
        )

    async def cancel(self, id: str, *, undo: bool = True, by: str | None = None) -> None:
        """Ask for the run to be cancelled. Its present or next owner ends it."""

        def work(db: Connection) -> None:
            run = rows.find_run(db, id)
            if run.status not in ENDED:
                if not (run.cancelling and undo):  # otherwise the requests of its undos stay open
                    how = rows.CANCELLING if undo else rows.WITHOUT_UNDO
                    db.execute("UPDATE runs SET cancelling = ? WHERE num = ?", (how, run.num))
                    rows.withdraw(db, run.num)
                    if by:
                        staff_actions.record(db, "cancel" if undo else "cancel_without_undo", by, run=run.num)
                signal(db, run.num)

        await self.db.run(work)

    async def make_ready(self, id: str, by: str) -> None:
        """Have a worker take a run now, even one that was put off or set aside."""

        def work(db: Connection) -> None:
            run = rows.find_run(db, id)
            if run.status in ENDED:
                raise Conflict(f"Run {id} has already ended ({run.status}), so there is nothing to resume.")
            db.execute("UPDATE runs SET crashes = 0 WHERE num = ?", (run.num,))
            staff_actions.record(db, "resume", by, run=run.num)
            signal(db, run.num)

        await self.db.run(work)

    # Ownership

    async def claim(
        self, id: str, *, retry: Retries | None = None, ticket: str = "", known: KnownRun | None = None
    ) -> tuple[RunRow, list[Event] | None]:
        """Become the run's owner and get its events, unless it has ended or has another live owner.

        Nor if it is another run's turn in its chat. It is then woken when its own comes.
        If `known` is still the whole journal, and the run is not cancelled, that very list is returned.
        """

        def work(db: Connection) -> tuple[RunRow, list[Event] | None]:
            run = rows.find_run(db, id)
            if run.status in ENDED and not (retry and _goes_on(db, run, retry)):
                return run, None
            me = self.owners.register()
            if (run.owner != me and self.owners.is_alive(run.owner)) or ticket not in ("", run.ticket):
                return run, None
            chat = OpenChat(db, run.chat) if run.chat else None
            has_to_wait = bool(chat and run.takes_turns and chat_line.has_to_wait(db, chat, run.num))
            if has_to_wait and run.status in ENDED:
                raise Conflict(f"The chat of run {id} is answering another message. Try again in a moment.")
            if has_to_wait and not run.cancelling:
                chat_line.join_line(db, run.num)
                return rows.find_run(db, id), None
            if known and not run.cancelling and known.is_current(db, run):
                events, run.books = known.events, known.run.books
            else:
                events = rows.read_events(db, run.num)
            if chat:
                alone = bool(run.takes_turns) and not has_to_wait
                run.turn = chat_line.take_turn(db, chat, run.num, events, alone=alone)
            run.ticketed = bool(ticket)
            db.execute(
                "UPDATE runs SET owner = ?, wake_at = NULL, lacks_code = 0, in_line = 0, ticketed = ?"
                " WHERE num = ?",
                (me, int(run.ticketed), run.num),
            )
            if not ticket:  # so that Temporal watches over this owner, if it is slow to let go
                self._relay(db, run.num, clock.now() + 2)
            db.execute("DELETE FROM locks WHERE run = ? AND started = 0", (run.num,))
            return run, events

        run, events = await self.db.run(work)
        if events:
            run.books = run.books or Books(events)
            self._tell(run, events, "claimed")
        return run, events

    async def append(self, run: RunRow, events: list[Event]) -> bool:
        """Add events as the owner. True if a decision or cancellation is waiting to be read."""
        commit, summary = await self._prepare(run, events), rows.packed_summary(run)
        if run.crashes and any(map(_is_progress, events)):
            run.crashes = 0
        values = (summary.text, clock.now(), run.crashes, run.num, self.owners.token)

        def work(db: Connection) -> bool:
            signalled = False
            if not db.execute(_TOUCH + " AND wake_at IS NULL", values).rowcount:
                signalled = self.fence(db, run)
                db.execute(_TOUCH, values)
            if run.status != "running":
                db.execute("UPDATE runs SET status = 'running' WHERE num = ?", (run.num,))
            summary.save(db, run.num)
            rows.insert(db, run, commit)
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
        commit, summary = await self._prepare(run, events), rows.packed_summary(run)

        def work(db: Connection) -> RunRow | None:
            signalled, now = self.fence(db, run), clock.now()
            if signalled and not force:
                return None
            rows.insert(db, run, commit)
            ended = status in ENDED
            db.execute(
                "UPDATE runs SET owner = NULL, crashes = 0, status = ?, wake_at = ?, summary = ?,"
                " updated_at = ? WHERE num = ?",
                (
                    status,
                    now if signalled and not ended else wake_at,
                    summary.save(db, run.num),
                    now,
                    run.num,
                ),
            )
            db.execute("DELETE FROM locks WHERE run = ? AND (? OR started = 0)", (run.num, ended))
            if ended:
                rows.withdraw(db, run.num)
                db.execute("DELETE FROM waits WHERE run = ?", (run.num,))
            if run.chat and status != "running":
                chat_line.wake_next(db, run.chat)
            released = rows.find_run(db, run.id)
            if not run.ticketed:
                self._relay(db, run.num, None if ended and not released.ticket else NOW)
            return released

        if released := await self.db.run(work):
            self._tell(run, events, "released")
        return released

    async def _prepare(self, run: RunRow, events: list[Event]) -> rows.Commit:
        if not events:
            return rows.Commit([], large.Packed(""), Entries([]))
        if run.books is None:
            run.books = Books(await self.events(run.id))
        return rows.Commit(events, rows.packed_events(events, run.chat), run.books.take(events))

    def _tell(self, run: RunRow, events: list[Event], what: Change) -> None:
        for watcher in self.watchers:
            try:
                watcher(run.id, events, what)
            except Exception:
                logging.getLogger("remit").exception("A watcher of run %s failed", run.id)

    def _relay(self, db: Connection, run: int, at: float | None) -> None:
        """Put a run in the outbox. Any process may have to, whether or not it knows of Temporal."""
        if self.db.remote:
            db.execute("UPDATE runs SET relay_at = ? WHERE num = ?", (at, run))

    def fence(self, db: Connection, run: RunRow) -> bool:
        """Raise `Conflict` unless this process owns the run. Returns whether a signal is waiting."""
        row = db.execute(f"SELECT owner, wake_at FROM runs WHERE num = ?{LOCKED}", (run.num,)).fetchone()
        if row is None or row["owner"] != self.owners.token:
            raise rows.lost_run(run.id)
        return row["wake_at"] is not None

    async def is_signalled(self, run: RunRow) -> bool:
        """Whether `signals` has something new. All the runs of this owner share one query."""
        if clock.monotonic() - self._signalled[0] >= POLL_SECONDS:
            self._signalled = (clock.monotonic(), set())
            query = "SELECT num FROM runs WHERE owner = ? AND +wake_at IS NOT NULL"
            found = await self.db.run(
                lambda db: db.execute(query, (self.owners.token,)).fetchall(), writes=False
            )
            self._signalled[1].update(row[0] for row in found)
        return run.num in self._signalled[1]

    async def signals(
        self, run: RunRow, calls: list[str], *, reopen: bool = False
    ) -> tuple[int, dict[str, dict[str, Any]]]:
        """The run's `cancelling`, and the decisions and events for these calls, or their deadlines.

        With `reopen`, those of their requests that were closed when the run was cancelled are open again.
        """

        def work(db: Connection) -> tuple[int, dict[str, dict[str, Any]]]:
            self.fence(db, run)
            [(cancelling,)] = db.execute(
                "UPDATE runs SET wake_at = NULL WHERE num = ? RETURNING cancelling", (run.num,)
            )
            if reopen:
                rows.reopen(db, run.num, calls)
            query = "SELECT * FROM requests WHERE run = ? AND call = ?"
            found = [row for call in calls for row in db.execute(query, (run.num, call)).fetchall()]
            decided = {row["call"]: said for row in found if (said := rows.standing(db, row))}
            came = waits.answers(db, run.num, [call for call in calls if is_an_event_wait(call)])
            return cancelling, decided | came

        self._signalled[1].discard(run.num)
        return await self.db.run(work)

    # Requests

    async def requests(
        self, run_id: str | None, audiences: Collection[str] | None, limit: int, after: str | None
    ) -> list[Request]:
        """Among `audiences`, "" stands for the requests that have none."""

        def work(db: Connection) -> list[Request]:
            filters = {
                "run = ?": run_id and rows.find_run(db, run_id).num,
                "num > ?": after and rows.find_request(db, after)["num"],
            }
            clause, values = rows.where(filters)
            if audiences is not None:
                clause += f" AND audience || '' IN ({marks(audiences)})"
                values += audiences
            if audiences is not None or not run_id:
                clause += " AND audience <> ?"
                values.append(rows.FOR_THE_USER)
            query = f"SELECT id, body FROM requests WHERE state = 'open' AND {clause} ORDER BY num LIMIT ?"
            return rows.as_requests(db, db.execute(query, (*values, limit)).fetchall())

        return await self.db.run(work, writes=False)

    async def request(self, id: str) -> Request:
        def work(db: Connection) -> Request:
            row = rows.find_request(db, id)
            decision = parse(row["decision"] or "null")
            return Request.from_json(large.unpack(db, row["body"]) | {"decision": decision})

        return await self.db.run(work, writes=False)

    async def decide(self, id: str, decision: dict[str, Any]) -> dict[str, Any]:
        """Store the decision and mark its run ready. Returns the decision that stands."""
        return await self.db.run(lambda db: decisions.decide(db, id, decision))

    # Memory

    async def memories(self, subject: str, key: str | None) -> list[dict[str, Any]]:
        clause, values = rows.where(
            {"subject = ?": subject, "key = ?": key, "(expires_at IS NULL OR expires_at > ?)": clock.now()}
        )
        query = f"SELECT body FROM memories WHERE {clause} ORDER BY key"
        found = await self.db.run(lambda db: db.execute(query, values).fetchall(), writes=False)
        return [parse(body) for (body,) in found]

    async def forget(self, subject: str, key: str | None) -> int:
        query = "DELETE FROM memories WHERE subject = ? AND key = coalesce(?, key)"
        return await self.db.run(lambda db: int(db.execute(query, (subject, key)).rowcount))
