"""Storing a new run."""

from remit.errors import Conflict
from remit.journal import large, rows
from remit.journal.batches import Connection
from remit.journal.events import Created


class NewRun:
    """It is made outside the transaction. Workers leave the run alone for `head_start` seconds."""

    def __init__(self, id: str, created: Created, fingerprint: str, head_start: float) -> None:
        self.id, self.created, self._fingerprint, self._head_start = id, created, fingerprint, head_start
        self._events = rows.packed_events([created], created.chat)
        self._context = large.pack(created.context, in_a_chat=bool(created.chat), whole=range(2))

    def insert(self, db: Connection, *, remote: bool) -> int | None:
        """Returns its number, or None if this very run is stored already."""
        id, created = self.id, self.created
        now, wake_at = created.at, created.at + self._head_start
        relay_at = (wake_at if self._head_start else 0) if remote else None
        new = db.execute(
            "INSERT INTO runs (id, workflow, version, fingerprint, status, wake_at, relay_at, created_at,"
            " updated_at, summary, context, subject, chat)"
            " VALUES (?, ?, ?, ?, 'running', ?, ?, ?, ?, '{}', ?, ?, ?) ON CONFLICT DO NOTHING RETURNING num",
            (
                *(id, created.workflow, created.version, self._fingerprint, wake_at, relay_at, now, now),
                *(self._context.text, created.subject, created.chat),
            ),
        ).fetchone()
        if not new:
            if rows.find_run(db, id).fingerprint != self._fingerprint:
                raise Conflict(
                    f"Run {id} already exists with another workflow, input or context, or with another "
                    "`subject` or `trust_input`. Give a new run a new id, or continue the stored one with "
                    "`runtime.resume`."
                )
            return None
        if db.execute("SELECT 1 FROM tombstones WHERE id = ?", (rows.tombstone(id),)).fetchone():
            db.execute("DELETE FROM runs WHERE num = ?", (new[0],))
            raise Conflict(
                f"Run {id} was erased or pruned, and its id cannot be used again. That keeps a message which "
                "is delivered twice from acting twice. Give a new run a new id."
            )
        db.execute("INSERT INTO events VALUES (?, 0, ?)", (new[0], self._events.save(db, new[0])))
        self._context.save(db, new[0])
        return int(new[0])
