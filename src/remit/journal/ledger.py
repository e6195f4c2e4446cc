"""The write ledger: one row for each write, changed in the same commit as the journal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from remit.errors import NotFound
from remit.journal import large
from remit.journal.amounts import amount_in
from remit.journal.batches import Connection
from remit.journal.encoding import dumps, parse
from remit.journal.search import runs_for
from remit.journal.write_log import WriteRecord, WriteState


@dataclass(frozen=True)
class LedgerEntry:
    """One write in the ledger, from `Runtime.writes`.

    `Runtime.prune` and `Runtime.erase` set its `run_id`, `subject`, `arguments` and `result` to None.

    Attributes:
        id: The write's idempotency key.
        run_id: The id of the run that made it.
        subject: Whom that run is about, or None if it has no subject.
        tool: The tool's name.
        arguments: The call's arguments as JSON, after any edit by an approver.
        result: What the tool returned, as JSON. None unless the write is done and its result is known.
        approved_by: The names of the people who approved it. It is empty if it needed no approval.
        at: When the tool was started, in UTC.
        state: "started" until it has an outcome, and then "done", "not_done" or "unknown". It is "undone"
            once a saga has taken it back.
    """

    id: str
    run_id: str | None
    subject: str | None
    tool: str
    arguments: dict[str, Any] | None
    result: Any
    approved_by: list[str]
    at: datetime
    state: WriteState


@dataclass(frozen=True)
class Filter:
    """None matches any write."""

    run_id: str | None = None
    subject: str | None = None
    tool: str | None = None
    state: str | None = None
    since: float | None = None
    until: float | None = None
    audiences: Collection[str] | None = None
    """Only the writes of runs that have asked one of these."""
    without_unknown: bool = False


def save(
    db: Connection, run: int, run_id: str, subject: str | None, record: WriteRecord, *, is_new: bool
) -> None:
    def stored(value: Any) -> str:
        return large.pack(value, whole=range(2)).save(db, run)

    result = stored(record.result.value) if record.result and record.result.has_value else None
    # Only another run with the same `once` key reads this.
    exact = stored(record.result.exact) if record.once and record.result and record.result.exact else None
    if not is_new and record.state != "started":  # this leaves most of the indexes alone
        update = "UPDATE writes SET state = ?, result = ?, exact_result = ? WHERE id = ?"
        db.execute(update, (record.state, result, exact, record.id))
        if record.state == "undone":
            db.execute("UPDATE writes SET once = NULL WHERE id = ?", (record.id,))
        return
    amount = amount_in(record.arguments)
    db.execute(
        "INSERT INTO writes"
        " (id, run_id, subject, tool, arguments, call_key, result, exact_result, state, at, once,"
        " approved_by, amount) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET state = excluded.state, at = excluded.at, once = excluded.once,"
        " approved_by = excluded.approved_by",
        (
            *(record.id, run_id, subject, record.tool, stored(record.arguments), record.call_key),
            *(result, exact, record.state, record.at, record.once, dumps(record.approved_by)),
            amount and amount.to_text(),
        ),
    )


def page(db: Connection, wanted: Filter, limit: int = 2**62, before: str | None = None) -> list[LedgerEntry]:
    """Writes, newest first, from just after the one whose id is `before`."""
    conditions, values = conditions_of(wanted)
    if before is not None:
        query = "SELECT at, num FROM writes WHERE id = ?"
        if not (last := before.isprintable() and db.execute(query, (before,)).fetchone()):
            raise NotFound(f"There is no write {before!r} in this store.")
        conditions.append("(at, num) < (?, ?)")
        values += last
    query = f"SELECT * FROM writes WHERE {' AND '.join(conditions)} ORDER BY at DESC, num DESC LIMIT ?"
    return [as_entry(db, row) for row in db.execute(query, (*values, limit)).fetchall()]


def conditions_of(wanted: Filter) -> tuple[list[str], list[Any]]:
    """SQLite keeps no statistics, so only the most selective column is allowed to use its index."""
    conditions, values = ["TRUE"], list[Any]()
    state, tool = ("state", wanted.state), ("tool", wanted.tool)
    common = [tool, state] if wanted.state == "done" else [state, tool]
    for column, value in [("run_id", wanted.run_id), ("subject", wanted.subject), *common]:
        if value is not None:
            conditions.append(f"{column} || '' = ?" if values else f"{column} = ?")
            values.append(value)
    if wanted.state not in (None, "done"):
        conditions.append("state <> 'done'")  # the condition of its partial index
    if wanted.since is not None:
        conditions.append("at >= ?")
        values.append(wanted.since)
    if wanted.without_unknown:
        conditions.append("state <> 'unknown'")
    if wanted.until is not None:
        conditions.append("at < ?")
        values.append(wanted.until)
    if wanted.audiences is not None:
        conditions.append(f"run_id IN (SELECT id FROM runs WHERE num IN ({runs_for(wanted.audiences)}))")
        values += wanted.audiences
    return conditions, values


def as_entry(db: Connection, row: Mapping[str, Any]) -> LedgerEntry:
    return LedgerEntry(
        id=row["id"],
        run_id=row["run_id"],
        subject=row["subject"],
        tool=row["tool"],
        arguments=large.unpack(db, row["arguments"] or "null"),
        result=large.unpack(db, row["result"] or "null"),
        approved_by=parse(row["approved_by"]),
        at=datetime.fromtimestamp(row["at"], UTC),
        state=row["state"],
    )


def redact(db: Connection, run_id: str) -> None:
    """Remove all that could say whom a run's writes were about. The hash of a `once` key stays."""
    db.execute(
        "UPDATE writes SET run_id = NULL, subject = NULL, arguments = NULL, call_key = NULL, result = NULL,"
        " exact_result = NULL, amount = NULL WHERE run_id = ?",
        (run_id,),
    )
