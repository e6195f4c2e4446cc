"""The stored side of caps: what each write counts for, and a running total for each cap and key.

A check holds a write's amounts, and the write's intent makes them its own. An amount counts while its
outcome is open, and for the cap's window after that. A total is the sum of the amounts from its `since` on,
so a check reads only those that have left the window since the last one.
"""

import decimal
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import reduce
from typing import Any

from remit.journal import clock
from remit.journal.batches import LOCKED, Connection, Liveness
from remit.journal.calls import CapUse
from remit.journal.encoding import dumps, parse
from remit.journal.write_log import WriteRecord

OPEN = 1e18
"""As the time of an amount whose outcome is not known, this is inside every window."""

EXACT = decimal.Context(prec=100)

_ONE = "cap = ? AND key = ?"


@dataclass(frozen=True)
class Terms:
    """A cap as it was when a total was last checked."""

    limit: Decimal
    window: float | None
    """In seconds."""
    unit: str

    def start(self, now: float) -> float:
        return 0.0 if self.window is None else now - self.window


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
    """What each total would come to, by cap, for those that would pass their limit.

    Args:
        db: A connection inside a transaction.
        wanted: The write's amounts.
        holder: If given, they are all held for it, unless one would pass a limit that it may not.
        owners: Who is alive.
        steal: Whether an owner that seems dead can no longer commit an intent.
    """
    _take_turn(db)
    if holder:
        release(db, holder.write_id)
    now, totals, over = clock.now(), [], {}
    for use, terms in wanted:
        used = _move_window(db, use.cap, use.key, terms, now)
        if EXACT.add(used, use.amount) > terms.limit:
            used = _drop_lost_holds(db, use, used, owners if steal else None)
        totals.append(total := EXACT.add(used, use.amount))
        if total > terms.limit:
            over[use.cap] = total
    if holder and all(name in holder.may_pass for name in over):
        for (use, _), total in zip(wanted, totals, strict=True):
            db.execute(
                "INSERT INTO cap_uses VALUES (?, ?, ?, ?, ?, NULL, ?, ?)",
                (holder.write_id, use.cap, use.key, str(use.amount), OPEN, holder.run, owners.token),
            )
            _set_total(db, use.cap, use.key, total)
    return over


def release(db: Connection, write_id: str) -> None:
    """Give back what was held for a write that has not started."""
    query = "SELECT cap FROM cap_uses WHERE write_id = ? AND run IS NOT NULL"
    for (cap,) in db.execute(query, (write_id,)).fetchall():
        _remove(db, write_id, cap)


def save(db: Connection, write: WriteRecord) -> None:
    """Bring a write's amounts into line with its row in the ledger."""
    for use in write.caps:
        if write.state == "not_done":
            _remove(db, write.id, use.cap)
        elif not _take_over_hold(db, write, use):
            _remove(db, write.id, use.cap)
            _add(db, write.id, use, OPEN if write.ended_at is None else write.ended_at)


def _take_over_hold(db: Connection, write: WriteRecord, use: CapUse) -> bool:
    """The usual two steps of a write, neither of which changes a total."""
    if write.ended_at is None:
        update = "UPDATE cap_uses SET run = NULL, owner = NULL, label = ? WHERE write_id = ? AND cap = ?"
        return bool(db.execute(update, (use.label, write.id, use.cap)).rowcount)
    _take_turn(db)
    since = f"(SELECT since FROM cap_totals WHERE {_ONE})"
    update = f"UPDATE cap_uses SET at = ? WHERE write_id = ? AND cap = ? AND at = ? AND ? >= {since}"
    values = (write.ended_at, write.id, use.cap, OPEN, write.ended_at, use.cap, use.key)
    return bool(db.execute(update, values).rowcount)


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


def redact(db: Connection, run_id: str) -> None:
    """Keep only a hash of the keys of a run's writes."""
    query = "UPDATE cap_uses SET label = NULL WHERE write_id IN (SELECT id FROM writes WHERE run_id = ?)"
    db.execute(query, (run_id,))


def forget_expired(db: Connection) -> None:
    """Delete the amounts of deleted runs that no window still needs, and the totals that are then empty."""
    _take_turn(db)
    now, query = clock.now(), "SELECT DISTINCT cap, key FROM cap_uses WHERE label IS NULL AND run IS NULL"
    for cap, key in db.execute(query).fetchall():
        terms = _terms_in(_total(db, cap, key))
        _move_window(db, cap, key, terms, now)
        db.execute(
            f"DELETE FROM cap_uses WHERE {_ONE} AND label IS NULL AND at < ?", (cap, key, terms.start(now))
        )
        if not db.execute(f"SELECT 1 FROM cap_uses WHERE {_ONE} LIMIT 1", (cap, key)).fetchone():
            db.execute(f"DELETE FROM cap_totals WHERE {_ONE}", (cap, key))


def _take_turn(db: Connection) -> None:
    """One lock for all totals, since transactions share commits and could not keep several in order."""
    db.execute(f"SELECT 1 FROM cap_turn{LOCKED}").fetchone()


def _total(db: Connection, cap: str, key: str) -> Any:
    return db.execute(f"SELECT * FROM cap_totals WHERE {_ONE}", (cap, key)).fetchone()


def _set_total(db: Connection, cap: str, key: str, used: Decimal) -> None:
    db.execute(f"UPDATE cap_totals SET used = ? WHERE {_ONE}", (str(used), cap, key))


def _terms_in(row: Any) -> Terms:
    terms = parse(row["terms"])
    return Terms(Decimal(terms["limit"]), terms["window"], terms["unit"])


def _move_window(db: Connection, cap: str, key: str, terms: Terms, now: float) -> Decimal:
    row, start = _total(db, cap, key), terms.start(now)
    used = _used_from(db, row, start) if row else Decimal(0)
    db.execute(
        "INSERT INTO cap_totals VALUES (?, ?, ?, ?, ?) ON CONFLICT (cap, key)"
        " DO UPDATE SET used = excluded.used, since = excluded.since, terms = excluded.terms",
        (cap, key, str(used), start, dumps(asdict(terms))),
    )
    return used


def _used_from(db: Connection, total: Any, start: float) -> Decimal:
    """The window moves back if a deploy has made it longer, or the clock has been set back."""
    query = f"SELECT amount FROM cap_uses WHERE {_ONE} AND at >= ? AND at < ?"
    between = _sum(db.execute(query, (total["cap"], total["key"], *sorted([total["since"], start]))))
    used = Decimal(total["used"])
    return EXACT.subtract(used, between) if start > total["since"] else EXACT.add(used, between)


def _sum(rows: Iterable[Any]) -> Decimal:
    return reduce(EXACT.add, (Decimal(row[0]) for row in rows), Decimal(0))


def _drop_lost_holds(db: Connection, use: CapUse, used: Decimal, owners: Liveness | None) -> Decimal:
    """Those whose owner has let go of their run, or has died if `owners` is given. Returns the new total."""
    query = (
        "SELECT write_id, amount, cap_uses.owner, runs.owner FROM cap_uses LEFT JOIN runs ON run = num"
        f" WHERE {_ONE} AND at = ? AND run IS NOT NULL"
    )
    for write_id, amount, holder, owner in db.execute(query, (use.cap, use.key, OPEN)).fetchall():
        is_lost = holder != owner or (owners and not owners.is_alive(holder))
        if is_lost and _remove(db, write_id, use.cap, only_if_held=True):
            used = EXACT.subtract(used, Decimal(amount))
    return used


def _remove(db: Connection, write_id: str, cap: str, *, only_if_held: bool = False) -> bool:
    _take_turn(db)
    held = " AND run IS NOT NULL" * only_if_held
    query = f"DELETE FROM cap_uses WHERE write_id = ? AND cap = ?{held} RETURNING key, amount, at"
    removed = db.execute(query, (write_id, cap)).fetchall()
    for key, amount, at in removed:
        if at >= (total := _total(db, cap, key))["since"]:
            _set_total(db, cap, key, EXACT.subtract(Decimal(total["used"]), Decimal(amount)))
    return bool(removed)


def _add(db: Connection, write_id: str, use: CapUse, at: float) -> None:
    db.execute(
        "INSERT INTO cap_uses VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)",
        (write_id, use.cap, use.key, str(use.amount), at, use.label),
    )
    no_terms = dumps(asdict(Terms(Decimal(0), None, "")))
    db.execute(
        "INSERT INTO cap_totals VALUES (?, ?, '0', 0, ?) ON CONFLICT DO NOTHING", (use.cap, use.key, no_terms)
    )
    if at >= (total := _total(db, use.cap, use.key))["since"]:
        _set_total(db, use.cap, use.key, EXACT.add(Decimal(total["used"]), use.amount))
