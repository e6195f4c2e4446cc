"""The calls of a run that are in flight, each as a task on the user's event loop."""

import asyncio
from collections.abc import Callable

from remit.engine.faults import describe, dump_error
from remit.engine.pending import Answer, Perform
from remit.errors import StoreError
from remit.journal.calls import Doubt, Failed, Unknown
from remit.journal.events import Call
from remit.spawn import spawn


class Flights:
    """Unless a call is cancelled first, it ends in one of two ways.

    Args:
        on_answer: Given the call's id and its answer.
        on_store_error: Told that the call could not use the store. That is no fault of the workflow's.
    """

    def __init__(
        self, on_answer: Callable[[str, Answer], None], on_store_error: Callable[[StoreError], None]
    ) -> None:
        self._on_answer, self._on_store_error = on_answer, on_store_error
        self._flying: dict[str, tuple[Call, asyncio.Task[None]]] = {}
        self._cleaning_up: set[asyncio.Task[None]] = set()
        """Tasks that were cancelled and have not yet ended."""

    def __bool__(self) -> bool:
        return bool(self._flying)

    @property
    def calls(self) -> list[Call]:
        return [call for call, _ in self._flying.values()]

    def start(self, call: Call, perform: Perform) -> None:
        self._flying[call.id] = call, spawn(self._perform(call, perform))

    def cancel(self, id: str) -> bool:
        """Cancel a call. Returns whether it was in flight."""
        if id not in self._flying:
            return False
        _, task = self._flying.pop(id)
        if not task.cancelling():
            task.cancel()
        self._cleaning_up.add(task)
        task.add_done_callback(self._cleaning_up.discard)
        return True

    def cancel_all(self) -> None:
        for id in reversed(list(self._flying)):
            self.cancel(id)

    def close(self) -> None:
        """Cancel every call. None is reported after this, so the callbacks are let go."""
        self.cancel_all()
        del self._on_answer, self._on_store_error

    async def cleaned_up(self, timeout: float) -> None:
        """Wait for the cancelled calls to end."""
        tasks, self._cleaning_up = self._cleaning_up, set()
        if tasks:
            await asyncio.wait(tasks, timeout=timeout)

    async def let_writes_finish(self, timeout: float | None) -> None:
        """Cancel every other call, and wait for the writes."""
        writes = []
        for call, task in self._flying.values():
            if call.intent:
                writes.append(task)
            elif not task.cancelling():
                task.cancel()
        if writes:
            await asyncio.wait(writes, timeout=timeout)

    async def _perform(self, call: Call, perform: Perform) -> None:
        try:
            answer = await perform()
        except (Exception, asyncio.CancelledError) as error:
            if call.id not in self._flying or self._flying[call.id][1].cancelling():
                return
            if isinstance(error, StoreError) and not call.intent:
                del self._flying[call.id]
                self._on_store_error(error)
                return
            # Only a write's own answer can say that it did not happen.
            outcome = Unknown(describe(error), Doubt.UNANSWERED) if call.intent else Failed(dump_error(error))
            answer = Answer(outcome, call.reserved)
        if self._flying.pop(call.id, None):
            self._on_answer(call.id, answer)
