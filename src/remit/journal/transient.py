"""The store in memory. Most are never read, so this one has no tables until something needs them."""

import sqlite3
from dataclasses import replace

from remit.journal import clock, rows
from remit.journal.calls import EventWait
from remit.journal.encoding import dumps, parse
from remit.journal.events import ENDED, Call, Created, Event, Forgot, Remembered
from remit.journal.migration import build_books
from remit.journal.requests import Request
from remit.journal.rows import KnownRun, RunRow
from remit.journal.search import marks
from remit.journal.sqlite import SQLite
from remit.journal.store import Retries, Store
from remit.journal.summary import Summary

_COLUMNS = "id workflow version fingerprint status owner wake_at created_at updated_at subject"


class _Unopened(SQLite):
    def __init__(self) -> None:
        super().__init__(":memory:")
        self.held: dict[str, tuple[RunRow, list[tuple[int, str]]]] = {}
        """Each run, with the rows of its events. The first use of the tables moves them all there."""

    @property
    def unopened(self) -> bool:
        return self._connection is None

    def _connect(self, *, exclusive: bool = False) -> sqlite3.Connection:
        db, columns = super()._connect(), _COLUMNS.split()
        query = f"INSERT INTO runs ({', '.join(columns)}, summary, context) VALUES ({marks(columns)}, ?, ?)"
        for run, batches in self.held.values():
            values = [
                *(getattr(run, column) for column in columns),
                dumps(run.summary.to_json()),
                dumps(run.context),
            ]
            run.num = db.execute(query, values).lastrowid or 0
            db.executemany("INSERT INTO events VALUES (?, ?, ?)", [(run.num, *batch) for batch in batches])
        self.held.clear()
        build_books(db)
        return db


class Transient(Store):
    """Holds a run's plain course in lists. Anything else, such as a request, is left to `Store`."""

    db: _Unopened

    def __init__(self) -> None:
        super().__init__(":memory:", _Unopened())
        self._unclaimed: dict[str, Created] = {}

    async def create(self, id: str, created: Created, fingerprint: str, *, head_start: float = 0) -> None:
        with self.db.mutex:
            if self.db.unopened and id not in self.db.held:
                run = RunRow(
                    num=0,
                    id=id,
                    workflow=created.workflow,
                    version=created.version,
                    fingerprint=fingerprint,
                    status="running",
                    created_at=created.at,
                    updated_at=created.at,
                    summary=Summary(),
                    context=created.context,
                    subject=created.subject,
                    requests=[],
                    wake_at=created.at + head_start,
                )
                self.db.held[id] = run, [(0, rows.body_of([created]))]
                self._unclaimed[id] = created
                return
        await super().create(id, created, fingerprint, head_start=head_start)

    async def claim(
        self, id: str, *, retry: Retries | None = None, ticket: str = "", known: KnownRun | None = None
    ) -> tuple[RunRow, list[Event] | None]:
        with self.db.mutex:
            created = self._unclaimed.pop(id, None)
            if run := self.db.held[id][0] if created and self.db.held else None:
                run.owner, run.wake_at = self.owners.register(), None
        if not (run and created):
            return await super().claim(id, retry=retry, ticket=ticket, known=known)
        self._tell(run, [created], "claimed")
        return run, [created]

    async def append(self, run: RunRow, events: list[Event]) -> bool:
        if not self._hold(run, events):
            return await super().append(run, events)
        self._tell(run, events, "appended")
        return False

    async def release(
        self,
        run: RunRow,
        events: list[Event],
        status: str,
        wake_at: float | None = None,
        *,
        force: bool = True,
    ) -> RunRow | None:
        if status not in ENDED or not self._hold(run, events, status):
            return await super().release(run, events, status, wake_at, force=force)
        self._tell(run, events, "released")
        summary, context = parse(dumps([run.summary.to_json(), run.context]))  # the caller may change it
        return replace(run, summary=Summary.from_json(summary), context=context)

    async def is_signalled(self, run: RunRow) -> bool:
        return not self.db.unopened and await super().is_signalled(run)

    def _hold(self, run: RunRow, events: list[Event], ending: str = "") -> bool:
        with self.db.mutex:
            if not (self.db.held and events):
                return False
            for event in events:
                if isinstance(event, Remembered | Forgot) or (
                    isinstance(event, Call) and isinstance(event.action, Request | EventWait)
                ):
                    return False
            self.db.held[run.id][1].append((events[-1].seq, rows.body_of(events)))
            run.updated_at = clock.now()
            if ending:
                run.status, run.owner = ending, None
            return True
