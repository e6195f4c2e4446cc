"""Keeps the ledger and the spend table in step with a run's journal."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from remit.journal import caps, ledger, spend
from remit.journal.batches import Connection
from remit.journal.events import Event
from remit.journal.spend import Charge, SpendLog
from remit.journal.write_log import WriteLog, WriteRecord


@dataclass(slots=True)
class Entries:
    """The rows that one commit's events change."""

    new_writes: list[WriteRecord]
    changed_writes: dict[str, WriteRecord] = field(default_factory=dict)
    charges: list[Charge] = field(default_factory=list)

    def save(self, db: Connection, run: int, run_id: str, subject: str | None) -> None:
        # Changes first, as one may free a `once` key that a new write takes.
        for record in self.changed_writes.values():
            ledger.save(db, run_id, subject, record, is_new=False)
            caps.save(db, run, record)
        for record in self.new_writes:
            ledger.save(db, run_id, subject, record, is_new=True)
            caps.save(db, run, record)
        for charge in self.charges:
            spend.save(db, run, charge)


class Books:
    """One run's part of both tables. It must be given every event of the run, in order."""

    def __init__(self, stored: Iterable[Event] = ()) -> None:
        self._writes, self._spend = WriteLog(), SpendLog()
        self.take(stored)

    def take(self, events: Iterable[Event]) -> Entries:
        known, entries = len(self._writes.records), Entries([])
        for event in events:
            for record in self._writes.feed(event):
                entries.changed_writes[record.id] = record
            entries.charges += self._spend.feed(event)
        entries.new_writes = self._writes.records[known:]
        for record in entries.new_writes:
            del entries.changed_writes[record.id]
        return entries
