"""An event loop on simulated time, which makes a seed quick and repeatable."""

import asyncio
import selectors
from contextlib import contextmanager
from unittest.mock import patch

EPOCH = 1_800_000_000
MAX_TURNS = 100_000


class Clock:
    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        self.now += 2e-6
        return self.now

    @contextmanager
    def installed(self):
        with patch("time.monotonic", self.monotonic), patch("time.time", lambda: EPOCH + self.monotonic()):
            yield

    def loop(self):
        return asyncio.SelectorEventLoop(_Skipping(self))


class _Skipping(selectors.SelectSelector):
    """Moves the clock on instead of waiting."""

    def __init__(self, clock):
        super().__init__()
        self.clock, self.turns = clock, 0

    def select(self, timeout=None):
        self.turns += 1
        assert timeout is not None and self.turns != MAX_TURNS, "hang: the run neither ends nor waits"
        self.clock.now += timeout
        return []
