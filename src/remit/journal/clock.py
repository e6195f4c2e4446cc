"""The time, as a run and its store see it. A rehearsal puts a virtual clock in its place."""

import time
from contextvars import ContextVar
from typing import Protocol


class Clock(Protocol):
    def time(self) -> float: ...
    def monotonic(self) -> float: ...


CLOCK: ContextVar[Clock] = ContextVar("remit_clock", default=time)


def now() -> float:
    return CLOCK.get().time()


def monotonic() -> float:
    return CLOCK.get().monotonic()
