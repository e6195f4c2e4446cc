"""Keeps the ledger, the spend table and any chat in step with a run's journal."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from remit.journal import caps, ledger, spend_tables
from remit.journal.batches import Connection
from remit.journal.chat_log import ChatChanges, ChatLog
from remit.journal.events import Created, Event
from remit.journal.spend import Charge, SpendLog
from remit.journal.write_log import WriteLog, WriteRecord


@dataclass(slots=True)
class Entries:
    """The rows that one commit's events change."""

    new_writes: list[WriteRecord]
    changed_writes: dict[str, WriteRecord] = field(default_factory=dict)
    new_charges: dict[int, Charge] = field(default_factory=dict)
    moved_charges: dict[int, Charge] = field(default_factory=dict)
    chat: ChatChanges | None = None

    def save(self, db: Connection, run: int, run_id: str, subject: str | None) -> None:
        # Changes first, as one may free a `once` key that a new write takes.
        for record in self.changed_writes.values():
            ledger.save(db, run, run_id, subject, record, is_new=False)
            caps.save(db, run, record)
        for record in self.new_writes:
            ledger.save(db, run, run_id, subject, record, is_new=True)
            caps.save(db, run, record)
        for charge in self.new_charges.values():
            spend_tables.add(db, run, charge)
        for charge in self.moved_charges.values():
            spend_tables.move(db, run, charge)
        if self.chat:
            self.chat.save(db, run)


class Books:
    """One run's part of them. It must be given every event of the run, in order."""

    def __init__(self, stored: Iterable[Event] = ()) -> None:
        self._writes, self._spend = WriteLog(), SpendLog()
        self.chat: ChatLog | None = None
        self.take(stored)

    def take(self, events: Iterable[Event]) -> Entries:
        known, entries = len(self._writes.records), Entries([])
        for event in events:
            changed = self._writes.feed(event)
            for record in changed:
                entries.changed_writes[record.id] = record
            if self.chat:
                self.chat.feed(event, changed)
            elif isinstance(event, Created) and event.chat:
                self.chat = ChatLog(event.chat, is_guarded=event.is_guarded)
            for charge in self._spend.feed(event):
                if charge.seq == event.seq:
                    entries.new_charges[charge.seq] = charge
                elif charge.seq not in entries.new_charges:
                    entries.moved_charges[charge.seq] = charge
        entries.new_writes = self._writes.records[known:]
        for record in entries.new_writes:
            del entries.changed_writes[record.id]
        entries.chat = self.chat.take_changes() if self.chat else None
        return entries
