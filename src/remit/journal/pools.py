"""The stored side of spend pools. A balance is read and changed in one transaction."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from remit.journal.batches import LOCKED, Connection
from remit.journal.encoding import dumps, parse
from remit.journal.store import Store
from remit.models.usage import Usage

T = TypeVar("T")

Key = tuple[str, str, str]
"""A pool's name, and the period and subject of one of its allowances."""

_ONE = "name = ? AND period = ? AND subject = ?"


@dataclass
class Hold:
    """What a call in flight has reserved."""

    usage: Usage
    owner: str
    until: float
    """After this time, or once its owner is dead, it is plain cost."""


@dataclass
class Balance:
    spent: dict[str, Any]
    holds: dict[str, Hold]
    """The parts of `spent` that calls in flight may yet give back."""


async def change(store: Store, keys: Sequence[Key], edit: Callable[[list[Balance]], T], *, create: bool) -> T:
    """Let `edit` change these balances together. A hold that has outlived its call is by then plain cost."""

    def work(db: Connection) -> T:
        balances = {}
        for key in sorted(keys):
            if create:
                db.execute("INSERT INTO pools VALUES (?, ?, ?, '{}', '{}') ON CONFLICT DO NOTHING", key)
            row = db.execute(f"SELECT spent, holds FROM pools WHERE {_ONE}{LOCKED}", key).fetchone() or (
                "{}",
                "{}",
            )
            holds = {
                id: Hold(Usage.from_json(hold["usage"]), hold["owner"], hold["until"])
                for id, hold in parse(row[1]).items()
            }
            alive = set(filter(store.owners.is_alive, {hold.owner for hold in holds.values()}))
            live = {
                id: hold for id, hold in holds.items() if hold.until > time.time() and hold.owner in alive
            }
            balances[key] = Balance(parse(row[0]), live)
        result = edit([balances[key] for key in keys])
        for key, balance in balances.items():
            encoded = {id: vars(hold) | {"usage": hold.usage.to_json()} for id, hold in balance.holds.items()}
            values = (dumps(balance.spent), dumps(encoded), *key)
            db.execute(f"UPDATE pools SET spent = ?, holds = ? WHERE {_ONE}", values)
        return result

    return await store.db.run(work)


def fullest(db: Connection, key: Key, fields: Sequence[str], most: int) -> list[tuple[str, Usage]]:
    """In the pool and period of `key`, the subjects that have the greatest sum of these fields of `Usage`."""
    read = "json_extract(spent, '$.{}')" if isinstance(db, sqlite3.Connection) else "spent::json ->> '{}'"
    used = " + ".join(f"coalesce(CAST({read.format(each)} AS DOUBLE PRECISION), 0)" for each in fields)
    query = f"SELECT subject, spent FROM pools WHERE name = ? AND period = ? ORDER BY {used} DESC LIMIT ?"
    found = db.execute(query, (*key[:2], most)).fetchall()
    return [(subject, Usage.from_json(parse(spent))) for subject, spent in found]


async def spent(store: Store, key: Key) -> dict[str, Any]:
    query = f"SELECT spent FROM pools WHERE {_ONE}"
    row = await store.db.run(lambda db: db.execute(query, key).fetchone(), writes=False)
    return dict(parse(row[0])) if row else {}
