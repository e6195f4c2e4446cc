"""The console's sign-ins that were ended early. They are in the store so that every process refuses them."""

from remit.journal import clock
from remit.journal.batches import Connection


def add(db: Connection, id: str, until: float) -> None:
    """`until` is when the sign-in would have lapsed, after which it need not be remembered."""
    db.execute("DELETE FROM sign_outs WHERE until < ?", (clock.now(),))
    db.execute("INSERT INTO sign_outs VALUES (?, ?) ON CONFLICT DO NOTHING", (id, until))


def has(db: Connection, id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sign_outs WHERE id = ?", (id,)).fetchone())
