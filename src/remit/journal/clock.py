"""The time, as a run and its store see it. A rehearsal puts a virtual clock in its place."""

import time
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Protocol

EARLIEST = datetime(1, 1, 2, tzinfo=UTC).timestamp()
LATEST = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()
"""The last time that can be read back as a `datetime`."""


class Clock(Protocol):
    def time(self) -> float: ...
    def monotonic(self) -> float: ...


CLOCK: ContextVar[Clock] = ContextVar("remit_clock", default=time)


def now() -> float:
    return CLOCK.get().time()


def monotonic() -> float:
    return CLOCK.get().monotonic()


def is_readable(timestamp: float) -> bool:
    return EARLIEST <= timestamp <= LATEST


def moment(timestamp: float | None) -> datetime | None:
    """A stored time as a `datetime`. Format 1 allowed times that have none, and those give the nearest."""
    if timestamp is None:
        return None
    return datetime.fromtimestamp(min(max(timestamp, EARLIEST), LATEST), UTC)
