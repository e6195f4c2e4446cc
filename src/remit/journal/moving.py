"""Copying a SQLite store into Postgres."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from remit.errors import Conflict, StoreError, UsageError
from remit.journal.batches import Connection
from remit.journal.postgres import Postgres
from remit.journal.schema import TABLES
from remit.journal.sqlite import SQLite


async def move(source: SQLite, target: Postgres) -> dict[str, int]:
    """Counts each table's rows. The source is then closed for good, so that no run is in two places."""
    source.moving_to = target.name
    return await source.run(partial(_copy, source=source, target=target))


def _copy(old: Connection, source: SQLite, target: Postgres) -> dict[str, int]:
    if source.has_live_owner(old):
        raise Conflict(f"A process is still working on {source.name}. Stop it first.")
    counts = {}
    with target.connection() as new, new.transaction():
        new.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        new.execute(f"LOCK {', '.join(TABLES)}")
        for table in TABLES:
            if new.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
                raise UsageError(
                    f"{target.name} already holds {table}, so nothing was copied. Use an empty store."
                )
        for table, key in TABLES.items():
            query = f"SELECT * FROM {table} ORDER BY {key}"
            with new.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in old.execute(query):
                    copy.write_row(tuple(row))
            counts[table], expected = _digest(old.execute(query))
            if _digest(new.cursor().stream(query)) != (counts[table], expected):
                raise StoreError(f"The copy of {table} differs from the original, so it was not kept.")
            if key == "num":
                new.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'num'), max(num)) FROM {table}")
        new.execute("UPDATE runs SET relay_at = 0 WHERE status IN ('running', 'waiting')")
        # Closed before the copy is committed, so a crash leaves neither store live, and never both.
        old.execute("CREATE TABLE IF NOT EXISTS moved (target TEXT)")
        old.execute("INSERT INTO moved VALUES (?)", (target.name,))
        for change in ("INSERT", "UPDATE"):  # for the processes that have it open
            old.execute(
                f"CREATE TRIGGER IF NOT EXISTS moved_{change.lower()} BEFORE {change} ON runs"
                " BEGIN SELECT RAISE(ABORT, 'it was migrated to Postgres'); END"
            )
        old.execute("COMMIT")
    return counts


def _digest(rows: Iterable[Sequence[Any]]) -> tuple[int, bytes]:
    count, hash = 0, hashlib.sha256()
    for row in rows:
        count += 1
        hash.update(ascii(tuple(row)).encode())
    return count, hash.digest()
