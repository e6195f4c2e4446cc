"""Those who are following a runtime's runs."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import Any

from remit.errors import UsageError
from remit.journal import events as journal
from remit.journal import forks
from remit.journal.store import Change, Store
from remit.runtime.run import Run
from remit.runtime.runner import ignore_error
from remit.runtime.stream import Event, Finished, Reader


class Readers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_run: dict[str, list[Reader]] = {}
        store.watchers.append(partial(_tell_of_events, self._by_run))
        forks.watch(self)

    def _after_fork(self) -> None:
        self._by_run.clear()

    def hear(self, id: str, path: tuple[str, ...], text: str) -> None:
        for reader in self._by_run.get(id, ()):
            reader.heard(path, text)

    async def follow(
        self,
        id: str,
        after: int,
        get: Callable[[str], Awaitable[Run[Any]]],
        start: "Callable[[], asyncio.Task[Any]] | None",
    ) -> AsyncGenerator[Event, None]:
        """Yield a run's events until it ends or waits. `start` sets about taking the run on."""
        reader = Reader(id, after)
        self._by_run.setdefault(id, []).append(reader)
        try:
            if task := start() if start else None:
                task.add_done_callback(reader.wake)
                task.add_done_callback(ignore_error)  # `get` may raise the same error first
            while True:
                idle = task is None or task.done()
                run = await get(id)
                for event in reader.read(await self._store.events(id, reader.read_to)):
                    yield event
                if task and task.done() and not task.cancelled():
                    task.result()
                if idle and (run.status != "running" or (task and task.cancelled())):
                    yield Finished(id, reader.read_to, (), run)
                    return
                await reader.wait()
        finally:
            self._by_run[id].remove(reader)
            if not self._by_run[id]:
                del self._by_run[id]


def checked_cursor(after: object) -> int:
    if type(after) is not int:
        raise UsageError(f"`after` must be an event's cursor, which is an int, and not {after!r}.")
    return after


def _tell_of_events(
    readers: dict[str, list[Reader]], id: str, events: list[journal.Event], what: Change
) -> None:
    for reader in list(readers.get(id, ())) if events else ():
        reader.stored(events[-1].seq)
