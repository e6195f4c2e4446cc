"""The stored side of caps: what each write counts for, and a running total for each cap and key.

A check holds a write's amounts, and the write's intent makes them its own. An amount counts while its
outcome is open, and for the cap's window after that. A total is the sum of the amounts from its `since` on,
so a check reads only those that have left the window since the last one.
"""

import decimal
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, reduce
from typing import Any

from remit.journal import clock
from remit.journal.batches import LOCKED, Connection, Liveness
from remit.journal.calls import CapUse
from remit.journal.encoding import dumps, parse
from remit.journal.write_log import WriteRecord

OPEN = 1e18
"""As the time of an amount whose outcome is not known, this is inside every window."""

EXACT = decimal.Context(prec=100)

_RowId = tuple[int, str, str]
"""A run's number, a write's id and a cap's name."""

_ONE = "cap = ? AND key = ?"
_OF_WRITE = "run = ? AND write_id = ? AND cap = ?"


@dataclass(frozen=True)
class Terms:
    """A cap as it was when a total was last checked."""

    limit: Decimal
    window: float | None
    """In seconds."""
    unit: str

    def start(self, now: float) -> float:
        return 0.0 if self.window is None else now - self.window

    @cached_property
    def json(self) -> str:
        return dumps({"limit": self.limit, "window": self.window, "unit": self.unit})


@dataclass(frozen=True)
class Total:
    cap: str
    label: str | None
    """The key as it was given. None once the runs that gave it have been deleted."""
    used: Decimal
    terms: Terms


@dataclass(frozen=True)
class Holder:
    """The write that a check is for."""

    write_id: str
    run: int
    may_pass: Collection[str]
    """The names of the caps that a person has let it pass."""


def check(
    db: Connection,
    wanted: Sequence[tuple[CapUse, Terms]],
    holder: Holder | None,
    owners: Liveness,
    *,
    steal: bool,
) -> dict[str, Decimal]:
    """What each total would come to, by cap.

    Args:
        db: A connection inside a transaction.
        wanted: The write's amounts.
        holder: If given, they are all held for it, unless one would pass a limit that it may not.
        owners: Who is alive.
        steal: Whether an owner that seems dead can no longer commit an intent.
    """
    _take_turn(db)
    if holder:
        release(db, holder.run, holder.write_id)
    now, used, reached = clock.now(), {}, {}
    for use, terms in wanted:
        used[use.cap] = _used_now(db, use, terms, now)
        if EXACT.add(used[use.cap], use.amount) > terms.limit:
            _drop_lost_holds(db, use, owners if steal else None)
            used[use.cap] = _used_now(db, use, terms, now)
        reached[use.cap] = EXACT.add(used[use.cap], use.amount)
    over = [use.cap for use, terms in wanted if reached[use.cap] > terms.limit]
    may_go = all(name in holder.may_pass for name in over) if holder else False
    for use, terms in wanted:
        if holder and may_go:
            db.execute(
                "INSERT INTO cap_uses VALUES (?, ?, ?, ?, ?, ?, NULL, ?)",
                (holder.run, holder.write_id, use.cap, use.key, str(use.amount), OPEN, owners.token),
            )
            used[use.cap] = reached[use.cap]
        if may_go or used[use.cap]:  # a key that nothing is counted under leaves no trace
            _save_total(db, use.cap, use.key, used[use.cap], terms, now)
    return reached


def release(db: Connection, run: int, write_id: str) -> None:
    """Give back what was held for a write that has not started."""
    query = "SELECT cap FROM cap_uses WHERE run = ? AND write_id = ? AND owner IS NOT NULL"
    for (cap,) in db.execute(query, (run, write_id)).fetchall():
        _remove(db, (run, write_id, cap))


def save(db: Connection, run: int, write: WriteRecord) -> None:
    """Bring a write's amounts into line with its row in the ledger."""
    for use in write.caps:
        row = (run, write.id, use.cap)
        if write.state == "not_done":
            _remove(db, row)
        elif not _update(db, row, use, write.ended_at):
            _remove(db, row)
            _add(db, row, use, OPEN if write.ended_at is None else write.ended_at)


def _update(db: Connection, row: _RowId, use: CapUse, ended_at: float | None) -> bool:
    """The usual steps of a write, from held to open and from open to ended. Neither changes a total."""
    if ended_at is None:
        update = f"UPDATE cap_uses SET owner = NULL, label = ? WHERE {_OF_WRITE} AND at = ?"
        return bool(db.execute(update, (use.label, *row, OPEN)).rowcount)
    _take_turn(db)
    since = f"(SELECT since FROM cap_totals WHERE {_ONE})"
    update = f"UPDATE cap_uses SET at = ? WHERE {_OF_WRITE} AND at = ? AND owner IS NULL AND ? >= {since}"
    return bool(db.execute(update, (ended_at, *row, OPEN, ended_at, use.cap, use.key)).rowcount)


def totals(db: Connection, cap: str | None, keys: Sequence[str], today: dict[str, Terms]) -> list[Total]:
    """The totals that are not zero.

    Args:
        db: A connection inside a transaction.
        cap: Only this cap's.
        keys: If there are any, only those with one of these hashes.
        today: By name, the terms to use in place of the stored ones.
    """
    conditions, values = ["TRUE"], list[str]()
    if cap is not None:
        conditions, values = ["cap = ?"], [cap]
    if keys:
        conditions, values = [*conditions, f"key IN ({', '.join('?' for _ in keys)})"], [*values, *keys]
    found, now = [], clock.now()
    for row in db.execute(f"SELECT * FROM cap_totals WHERE {' AND '.join(conditions)}", values).fetchall():
        terms = today.get(row["cap"]) or _terms_in(row)
        if used := _used_from(db, row, terms.start(now)):
            query = f"SELECT label FROM cap_uses WHERE {_ONE} AND label IS NOT NULL ORDER BY at DESC LIMIT 1"
            label = db.execute(query, (row["cap"], row["key"])).fetchone()
            found.append(Total(row["cap"], label[0] if label else None, used, terms))
    return found


def fullest(db: Connection, today: dict[str, Terms], most: int) -> list[Total]:
    """Up to `most` totals of each cap. They are picked by a rounded sum, and then read exactly."""
    found: list[Total] = []
    query = "SELECT * FROM cap_totals WHERE cap > ? ORDER BY cap LIMIT 1"
    row = db.execute(query, ("",)).fetchone()
    while row:
        terms = today.get(row["cap"]) or _terms_in(row)
        keys = db.execute(
            "SELECT key FROM cap_uses WHERE cap = ? AND at >= ? GROUP BY key"
            " ORDER BY sum(CAST(amount AS DOUBLE PRECISION)) DESC LIMIT ?",
            (row["cap"], terms.start(clock.now()), most),
        ).fetchall()
        found += totals(db, row["cap"], [key for (key,) in keys], today) if keys else []
        row = db.execute(query, (row["cap"],)).fetchone()
    return found


def redact(db: Connection, run: int) -> None:
    """Keep only a hash of the keys of a run's writes."""
    query = "SELECT write_id FROM cap_uses WHERE run = ? AND owner IS NOT NULL"
    for (write_id,) in db.execute(query, (run,)).fetchall():
        release(db, run, write_id)
    db.execute("UPDATE cap_uses SET label = NULL WHERE run = ?", (run,))


def forget_expired(db: Connection, today: dict[str, Terms]) -> None:
    """Delete the amounts of deleted runs that no window still needs, and the totals that are then empty.

    `today` has the terms, by name, to use in place of the stored ones.
    """
    _take_turn(db)
    now, query = clock.now(), "SELECT DISTINCT cap, key FROM cap_uses WHERE label IS NULL AND owner IS NULL"
    for cap, key in db.execute(query).fetchall():
        total = _total(db, cap, key)
        terms = today.get(cap) or _terms_in(total)
        _save_total(db, cap, key, _used_from(db, total, terms.start(now)), terms, now)
        db.execute(
            f"DELETE FROM cap_uses WHERE {_ONE} AND label IS NULL AND at < ?", (cap, key, terms.start(now))
        )
        if not db.execute(f"SELECT 1 FROM cap_uses WHERE {_ONE} LIMIT 1", (cap, key)).fetchone():
            db.execute(f"DELETE FROM cap_totals WHERE {_ONE}", (cap, key))


def _take_turn(db: Connection) -> None:
    """One lock for all totals, since transactions share commits and could not keep several in order."""
    if not isinstance(db, sqlite3.Connection):  # which has one writer in any case
        db.execute(f"SELECT 1 FROM cap_turn{LOCKED}").fetchone()


def _total(db: Connection, cap: str, key: str) -> Any:
    return db.execute(f"SELECT * FROM cap_totals WHERE {_ONE}", (cap, key)).fetchone()


def _set_total(db: Connection, cap: str, key: str, used: Decimal) -> None:
    db.execute(f"UPDATE cap_totals SET used = ? WHERE {_ONE}", (str(used), cap, key))


def _terms_in(row: Any) -> Terms:
    terms = parse(row["terms"])
    return Terms(Decimal(terms["limit"]), terms["window"], terms["unit"])


def _used_now(db: Connection, use: CapUse, terms: Terms, now: float) -> Decimal:
    total = _total(db, use.cap, use.key)
    return _used_from(db, total, terms.start(now)) if total else Decimal(0)


def _save_total(db: Connection, cap: str, key: str, used: Decimal, terms: Terms, now: float) -> None:
    db.execute(
        "INSERT INTO cap_totals VALUES (?, ?, ?, ?, ?) ON CONFLICT (cap, key)"
        " DO UPDATE SET used = excluded.used, since = excluded.since, terms = excluded.terms",
        (cap, key, str(used), terms.start(now), terms.json),
    )


def _used_from(db: Connection, total: Any, start: float) -> Decimal:
    """The window moves back if a deploy has made it longer, or the clock has been set back."""
    query = f"SELECT amount FROM cap_uses WHERE {_ONE} AND at >= ? AND at < ?"
    between = _sum(db.execute(query, (total["cap"], total["key"], *sorted([total["since"], start]))))
    used = Decimal(total["used"])
    return EXACT.subtract(used, between) if start > total["since"] else EXACT.add(used, between)


def _sum(rows: Iterable[Any]) -> Decimal:
    return reduce(EXACT.add, (Decimal(row[0]) for row in rows), Decimal(0))


def _drop_lost_holds(db: Connection, use: CapUse, owners: Liveness | None) -> None:
    """Those whose owner has let go of their run, or has died if `owners` is given."""
    query = (
        "SELECT run, write_id, cap_uses.owner, runs.owner FROM cap_uses LEFT JOIN runs ON run = num"
        f" WHERE {_ONE} AND at = ? AND cap_uses.owner IS NOT NULL"
    )
    for run, write_id, holder, owner in db.execute(query, (use.cap, use.key, OPEN)).fetchall():
        if holder != owner or (owners and not owners.is_alive(holder)):
            _remove(db, (run, write_id, use.cap), only_if_held=True)


def _remove(db: Connection, row: _RowId, *, only_if_held: bool = False) -> None:
    _take_turn(db)
    held = " AND owner IS NOT NULL" * only_if_held
    query = f"DELETE FROM cap_uses WHERE {_OF_WRITE}{held} RETURNING cap, key, amount, at"
    for cap, key, amount, at in db.execute(query, row).fetchall():
        if at >= (total := _total(db, cap, key))["since"]:
            _set_total(db, cap, key, EXACT.subtract(Decimal(total["used"]), Decimal(amount)))


def _add(db: Connection, row: _RowId, use: CapUse, at: float) -> None:
    db.execute(
        "INSERT INTO cap_uses VALUES (?, ?, ?, ?, ?, ?, ?, NULL)",
        (*row, use.key, str(use.amount), at, use.label),
    )
    no_terms = Terms(Decimal(0), None, "").json
    db.execute(
        "INSERT INTO cap_totals VALUES (?, ?, '0', 0, ?) ON CONFLICT DO NOTHING", (use.cap, use.key, no_terms)
    )
    if at >= (total := _total(db, use.cap, use.key))["since"]:
        _set_total(db, use.cap, use.key, EXACT.add(Decimal(total["used"]), use.amount))
