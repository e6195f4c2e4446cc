"""Storing charges, and adding them up.

A run's commit only adds rows to `spend`. A worker later sums them into `spend_days`, by day in UTC. A day and
line may have several rows there, some negative, so nobody has to wait for anybody else's total.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from remit.journal.batches import UNLESS_LOCKED, Connection, Database
from remit.journal.encoding import dumps, parse
from remit.journal.spend import Charge, Line
from remit.models.usage import Usage

DAY = 86_400
FOREVER = 1e12
BATCH = 2000
WORTH_SUMMING = 500

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "model_calls",
    "estimated_calls",
    "unpriced_calls",
    "overrun_tokens",
)
_COLUMNS = f"at, line, usd, overrun_usd, {', '.join(_COUNTS)}"
_INSERT = (
    f"INSERT INTO spend (summed, run, seq, {_COLUMNS}) VALUES (0, ?, ?, ?, ?, ?, ?{', ?' * len(_COUNTS)})"
)
_EITHER = "summed IN (0, 1)"
"""It lets a query by run use the table's key."""

_counts = attrgetter(*_COUNTS)
_text_of = lru_cache(maxsize=1024)(dumps)

_Sums = dict[tuple[int, str], Usage]
"""By day, and by a line as JSON."""


class Spent(NamedTuple):
    day: int
    """In days since 1970, in UTC."""
    line: Line
    usage: Usage


def add(db: Connection, run: int, charge: Charge) -> None:
    usage = charge.usage
    usd = f"{usage.usd:f}" if usage.usd else None
    overrun_usd = f"{usage.overrun_usd:f}" if usage.overrun_usd else None
    values = (run, charge.seq, charge.at, _text_of(charge.line), usd, overrun_usd, *_counts(usage))
    db.execute(_INSERT, values)


def move(db: Connection, run: int, charge: Charge) -> None:
    """Count a stored charge under its new line."""
    _delete(db, "run = ? AND seq = ?", run, charge.seq)
    add(db, run, charge)


def forget(db: Connection, run: int) -> None:
    _delete(db, "run = ?", run)


def _delete(db: Connection, condition: str, *values: int) -> None:
    query = f"DELETE FROM spend WHERE {_EITHER} AND {condition} RETURNING {_COLUMNS}, summed"
    summed = [tuple(row)[:-1] for row in db.execute(query, values).fetchall() if row["summed"]]
    _add_to_days(db, {key: Usage() - usage for key, usage in _by_day(summed).items()})


async def sum_up(database: Database) -> bool:
    """Move one batch into the days' totals, if enough charges are waiting. Returns whether it did."""
    enough = f"SELECT 1 FROM spend WHERE summed = 0 LIMIT 1 OFFSET {WORTH_SUMMING - 1}"
    if not await database.run(lambda db: db.execute(enough).fetchone(), writes=False):
        return False

    def work(db: Connection) -> bool:
        batch = f"SELECT run, seq FROM spend WHERE summed = 0 LIMIT {BATCH}{UNLESS_LOCKED}"
        query = (
            f"UPDATE spend SET summed = 1 WHERE summed = 0 AND (run, seq) IN ({batch}) RETURNING {_COLUMNS}"
        )
        sums = _by_day(db.execute(query).fetchall())
        _add_to_days(db, sums)
        return bool(sums)

    return await database.run(work)


def _add_to_days(db: Connection, sums: _Sums) -> None:
    free = f"SELECT num FROM spend_days WHERE day = ? AND line = ?{UNLESS_LOCKED}"
    for key, usage in sums.items():
        for (stored,) in db.execute(
            f"DELETE FROM spend_days WHERE num IN ({free}) RETURNING usage", key
        ).fetchall():
            usage += Usage.from_json(parse(stored))
        if data := usage.to_json():
            db.execute("INSERT INTO spend_days (day, line, usage) VALUES (?, ?, ?)", (*key, dumps(data)))


def totals(db: Connection, since: float, until: float, most_runs: int | None) -> tuple[int, list[Spent]]:
    """How many runs began or spent from `since` up to `until`, and what they spent in that time.

    Only the newest `most_runs` of them count.
    """
    if most_runs is None:
        runs, sums = _count_runs(db, since, until), _sums_between(db, since, until)
    else:
        runs, oldest = _newest_runs(db, since, until, most_runs)
        sums = _charges(db, f"{_EITHER} AND run >= ?", since, until, oldest) if runs else {}
    return runs, [
        Spent(day, Line(*parse(line)), usage) for (day, line), usage in sums.items() if usage.model_calls
    ]


def _sums_between(db: Connection, since: float, until: float) -> _Sums:
    first, end = math.ceil(since / DAY), math.floor(min(until, FOREVER) / DAY)
    if first >= end:
        return _charges(db, "TRUE", since, until)
    sums = _charges(db, "summed = 0", since, until)
    query = "SELECT day, line, usage FROM spend_days WHERE day >= ? AND day < ?"
    for day, line, stored in db.execute(query, (first, end)).fetchall():
        sums[day, line] += Usage.from_json(parse(stored))
    for start, stop in ((since, first * DAY), (end * DAY, until)):  # the parts of a day at each end
        if start < stop and start < FOREVER - DAY:
            for key, usage in _charges(db, "summed = 1", start, stop).items():
                sums[key] += usage
    return sums


def _charges(db: Connection, condition: str, since: float, until: float, *values: int) -> _Sums:
    query = f"SELECT {_COLUMNS} FROM spend WHERE {condition} AND at >= ? AND at < ?"
    return _by_day(db.execute(query, (*values, since, until)))


def _by_day(rows: Iterable[Any]) -> _Sums:
    """Money is added up here, as SQLite has no exact decimal type."""
    groups: dict[tuple[int, str], list[Any]] = defaultdict(list)
    for row in rows:
        groups[int(row[0] // DAY), row[1]].append(row)
    sums: _Sums = defaultdict(Usage)
    for key, group in groups.items():
        _, _, usd, overrun_usd, *counts = zip(*group, strict=True)
        sums[key] = Usage(usd=_sum(usd), overrun_usd=_sum(overrun_usd))
        for name, column in zip(_COUNTS, counts, strict=True):
            setattr(sums[key], name, sum(column))
    return sums


def _sum(amounts: Iterable[str | None]) -> Decimal:
    return sum(map(Decimal, filter(None, amounts)), Decimal(0))


def _count_runs(db: Connection, since: float, until: float) -> int:
    [(began, last_earlier)] = db.execute(
        "SELECT count(*) FILTER (WHERE created_at >= ? AND created_at < ?),"
        " max(num) FILTER (WHERE created_at < ?) FROM runs",
        (since, until, since),
    ).fetchall()
    [(went_on,)] = db.execute(
        "SELECT count(*) FROM runs WHERE created_at < ? AND num IN"
        f" (SELECT run FROM spend WHERE {_EITHER} AND run <= ? AND at >= ? AND at < ?)",
        (since, last_earlier or 0, since, until),
    ).fetchall()
    return int(began + went_on)


def _newest_runs(db: Connection, since: float, until: float, most: int) -> tuple[int, int]:
    """Their count, and the number of the oldest."""
    [(runs, oldest)] = db.execute(
        "SELECT count(*), min(num) FROM (SELECT num FROM runs WHERE (created_at >= ? AND created_at < ?)"
        f" OR EXISTS (SELECT 1 FROM spend WHERE {_EITHER} AND run = num AND at >= ? AND at < ?)"
        " ORDER BY num DESC LIMIT ?) AS chosen",
        (since, until, since, until, most),
    ).fetchall()
    return runs, oldest
