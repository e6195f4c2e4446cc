"""A bounded cache of waiting runs, so that the process which parked one can continue it with no replay.

The journal stays the only record. A cached run is used only if nothing has been added to its journal since,
and one can be dropped at any moment, at the cost of a replay.
"""

import decimal
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass

from remit.controls.run_state import INTERCEPTED
from remit.engine.driver import Driver
from remit.errors import UsageError
from remit.journal.clock import CLOCK
from remit.journal.rows import body_of

MAX_JOURNAL_CHARACTERS = 32_000_000
"""For all the cached runs together. The memory that a run holds grows with its journal."""

MAX_RUNTIMES = 8
"""How many runtimes in a process have cached runs at once. Paused code can keep its runtime alive, with its
open store, so a program that makes many and closes none must not keep them all."""

_in_use: "OrderedDict[ParkedRuns, None]" = OrderedDict()


class Setting:
    """What a run's code is given from outside its journal. If a resume would differ in that, it replays.

    Args:
        objects: The live objects, such as the step and the deps. They must be the very same.
    """

    def __init__(self, *objects: object) -> None:
        arithmetic = decimal.getcontext()
        self._objects = (*objects, INTERCEPTED.get(), CLOCK.get())
        self._arithmetic = arithmetic.prec, arithmetic.rounding

    def matches(self, other: "Setting") -> bool:
        has_same_objects = list(map(id, self._objects)) == list(map(id, other._objects))
        return has_same_objects and self._arithmetic == other._arithmetic


@dataclass
class Parked:
    """A run's code, paused where it began to wait."""

    driver: Driver
    setting: Setting
    characters: int = 0
    events_measured: int = 0

    def measure(self) -> None:
        journal = self.driver.journal
        for event in journal[self.events_measured :]:
            self.characters += len(body_of([event]))
        self.events_measured = len(journal)


class ParkedRuns:
    """When it is full, the run that has waited longest is dropped.

    It has no lock, since the garbage collector may call `close` in any thread. Whoever removes a run from
    the dictionary, which is one step, is then the only one who has it.

    Args:
        limit: The most runs that it holds. With 0 it holds none.
    """

    def __init__(self, limit: int) -> None:
        if type(limit) is not int or limit < 0:
            raise UsageError(f"`cached_runs` is a whole number of 0 or more, not {limit!r}.")
        self.limit = limit
        self._runs: OrderedDict[str, Parked] = OrderedDict()

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs

    def take(self, run_id: str) -> Parked | None:
        """The caller must then continue the run's driver, or close it."""
        return self._runs.pop(run_id, None)

    def keep(self, parked: Parked) -> None:
        parked.measure()
        if parked.characters > MAX_JOURNAL_CHARACTERS:
            parked.driver.close()
            return
        self._runs[parked.driver.run.id] = parked
        while len(self._runs) > self.limit or self._characters() > MAX_JOURNAL_CHARACTERS:
            self._drop_oldest()
        _in_use.pop(self, None)
        _in_use[self] = None
        if len(_in_use) > MAX_RUNTIMES:
            least_recent, _ = _in_use.popitem(last=False)
            least_recent.clear()

    def clear(self) -> None:
        _in_use.pop(self, None)
        while self._runs:
            self._drop_oldest()

    def close(self) -> None:
        """Drop every run, and keep no more."""
        self.limit = 0
        self.clear()

    def _characters(self) -> int:
        return sum(each.characters for each in list(self._runs.values()))

    def _drop_oldest(self) -> None:
        with suppress(KeyError):  # another thread has taken the last one
            _, oldest = self._runs.popitem(last=False)
            oldest.driver.close()
