"""The requests that are for staff: the open ones by urgency, and the decided ones by time."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from remit.journal import rows
from remit.journal.batches import Connection
from remit.journal.request_index import folded
from remit.journal.requests import Request
from remit.journal.search import containing, marks

MAX_TERMS = 10


@dataclass(frozen=True)
class Filter:
    """None matches any request."""

    audiences: Collection[str] | None = None
    """With "" for the requests that have none."""
    kind: str | None = None
    search: str = ""
    """Each of its words must be there."""


@dataclass(frozen=True)
class Entry:
    request: Request
    subject: str | None


def count_open(db: Connection, wanted: Filter) -> int:
    condition, values = _condition(wanted)
    query = f"SELECT count(*) FROM requests WHERE state = 'open' AND due > -1e18 AND {condition}"
    return int(db.execute(query, values).fetchone()[0])


def most_urgent(db: Connection, wanted: Filter, limit: int, after: str | None) -> list[Entry]:
    """The nearest deadlines, then unknown outcomes, and then the oldest."""
    condition, values = _condition(wanted)
    if after:
        last = rows.find_request(db, after)
        condition += " AND (due, num) > (?, ?)"
        values += [last["due"], last["num"]]
    return _entries(db, f"state = 'open' AND {condition} ORDER BY due, num LIMIT ?", [*values, limit])


def latest_decided(db: Connection, wanted: Filter, limit: int, before: str | None) -> list[Entry]:
    condition, values = _condition(wanted)
    if before:
        last = rows.find_request(db, before)
        condition += " AND (decided_at, num) < (?, ?)"
        values += [last["decided_at"], last["num"]]
    order = "ORDER BY decided_at DESC, num DESC LIMIT ?"
    return _entries(db, f"state = 'decided' AND {condition} {order}", [*values, limit])


def of_run(db: Connection, run: int) -> list[Request]:
    """All of a run's requests, each with any decision."""
    query = "SELECT id, body, decision FROM requests WHERE run = ? ORDER BY +num"
    return rows.as_requests(db, db.execute(query, (run,)).fetchall())


def _entries(db: Connection, rest: str, values: list[Any]) -> list[Entry]:
    subject = "(SELECT subject FROM runs WHERE runs.num = run) AS subject"
    found = db.execute(f"SELECT id, body, decision, {subject} FROM requests WHERE {rest}", values).fetchall()
    return [Entry(request, row["subject"]) for row in found for request in rows.as_requests(db, [row])]


def _condition(wanted: Filter) -> tuple[str, list[Any]]:
    """Joining the audience to nothing keeps SQLite from its index, which has closed requests too."""
    conditions, values = ["audience <> ?"], [rows.FOR_THE_USER]
    if wanted.audiences is not None:
        conditions.append(f"audience || '' IN ({marks(wanted.audiences)})")
        values += wanted.audiences
    if wanted.kind:
        conditions.append("kind = ?")
        values.append(wanted.kind)
    terms = folded(wanted.search).split(maxsplit=MAX_TERMS - 1)
    for term in terms:
        condition, patterns = containing(["words"], term.removeprefix("$") or term)
        conditions.append(condition)
        values += patterns
    return " AND ".join(conditions), values
