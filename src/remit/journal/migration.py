"""Bringing a store up to the present format. It is one transaction, so a kill leaves the old format whole."""

import logging
from collections.abc import Callable

from remit.errors import StoreError
from remit.journal import request_index, rows
from remit.journal.batches import Connection
from remit.journal.books import Books
from remit.journal.encoding import parse
from remit.journal.schema import MIGRATIONS, VERSION


def migrate(db: Connection, version: int, translate: Callable[[str], str] = str) -> None:
    """Take the tables from format `version` to the present one.

    Args:
        db: A connection inside a transaction.
        version: The store's format, or 0 for an empty one.
        translate: Turns one of the schema's statements into this database's dialect.
    """
    for migration in MIGRATIONS[version:]:
        for statement in migration:
            db.execute(translate(statement))
    if version == 1:
        build_books(db)
        _index_requests(db)


def build_books(db: Connection) -> None:
    """Fill the ledger and the spend table from every journal."""
    after = 0
    query = "SELECT num, id, subject FROM runs WHERE num > ? ORDER BY num LIMIT 1000"
    while runs := db.execute(query, (after,)).fetchall():
        for num, id, subject in runs:
            try:
                entries = Books().take(rows.read_events(db, num))
            except (StoreError, LookupError, ValueError) as error:
                logging.getLogger("remit").warning("The ledger and the costs leave out run %s: %s", id, error)
            else:
                entries.save(db, num, id, subject)
        after = runs[-1][0]


def _index_requests(db: Connection) -> None:
    after = 0
    query = (
        "SELECT requests.num, requests.id, body, decision, subject FROM requests JOIN runs ON runs.num = run"
        " WHERE requests.num > ? ORDER BY requests.num LIMIT 1000"
    )
    while found := db.execute(query, (after,)).fetchall():
        for row in found:
            for request in rows.as_requests(db, [row]):
                columns = request_index.columns(request, row["subject"])
                db.execute(
                    "UPDATE requests SET kind = ?, due = ?, words = ? WHERE id = ?", (*columns, row["id"])
                )
                if request.decision:
                    request_index.add_decision(db, row["id"], parse(row["decision"]))
        after = found[-1]["num"]


def still_in_use(store: str) -> StoreError:
    return StoreError(
        f"The store {store} must be upgraded to format {VERSION}, but an older version of Remit is using it. "
        "Stop every such process, and start this one again."
    )
