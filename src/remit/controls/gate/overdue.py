"""Writes whose thread was still running when its caller gave up. A thread cannot be stopped, only watched."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from remit.controls.gate.attempt import Attempt
from remit.journal import clock, forks


@dataclass
class OverdueWrite:
    thread: "Future[Any]"
    earlier: "OverdueWrite | None"
    """An idempotent write is tried again while an earlier thread may still be running."""
    own_end: float | None = None

    @property
    def ended_at(self) -> float | None:
        """When the last of the write's threads ended, or None while one is running."""
        if self.earlier is None or self.own_end is None:
            return self.own_end
        earlier_end = self.earlier.ended_at
        return None if earlier_end is None else max(earlier_end, self.own_end)


class _Overdue:
    """One for the process, since a thread outlives the runtime that started it."""

    def __init__(self) -> None:
        self._writes: dict[tuple[int, str], OverdueWrite] = {}
        forks.watch(self)

    def _after_fork(self) -> None:
        self._writes.clear()

    def add(self, attempt: Attempt, thread: "Future[Any]") -> None:
        write = self._writes[_id_of(attempt)] = OverdueWrite(thread, self.get(attempt))

        def note_the_end(_: "Future[Any]") -> None:
            write.own_end = clock.now()

        thread.add_done_callback(note_the_end)
        attempt.run.store.owners.stay_alive_for(thread)

    def get(self, attempt: Attempt) -> OverdueWrite | None:
        return self._writes.get(_id_of(attempt)) if self._writes else None

    def forget(self, attempt: Attempt) -> None:
        if self._writes:
            self._writes.pop(_id_of(attempt), None)


def _id_of(attempt: Attempt) -> tuple[int, str]:
    """Runs in two stores can share an id, and with it their idempotency keys, but not their seed."""
    return attempt.run.created.seed, attempt.key


OVERDUE = _Overdue()
