"""Telling a run that it has news."""

from remit.journal import clock
from remit.journal.batches import Connection


def signal(db: Connection, run: int) -> None:
    """Make a run ready, for its owner, a worker or Temporal's relay to see."""
    now = clock.now()
    db.execute("UPDATE runs SET wake_at = ?, updated_at = ?, relay_at = 0 WHERE num = ?", (now, now, run))
