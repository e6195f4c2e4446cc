"""A bounded cache of waiting runs, so that the process which parked one can continue it with no replay.

The journal stays the only record. A cached run is used only if nothing has been added to its journal since,
and dropping one at any moment costs a replay and nothing else.
"""

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass

from remit.engine.driver import Driver
from remit.errors import UsageError
from remit.journal.rows import body_of

MAX_JOURNAL_CHARACTERS = 32_000_000
"""For all the cached runs together. The memory that a run holds grows with its journal."""


@dataclass
class Parked:
    """A run's code, paused where it began to wait."""

    driver: Driver
    setting: tuple[object, ...]
    """The live objects that the code was given. If a resume would give it others, it is replayed."""
    characters: int = 0
    events_measured: int = 0

    def has_setting(self, setting: tuple[object, ...]) -> bool:
        return all(then is now for then, now in zip(self.setting, setting, strict=True))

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

    def clear(self) -> None:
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
