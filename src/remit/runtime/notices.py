"""Telling `on_request` of each request, at least once."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable
from contextvars import Context

from remit.backoff import backoff
from remit.controls.hooks import in_thread
from remit.errors import RemitError, UsageError
from remit.journal import forks, queue
from remit.journal.events import Call, Event
from remit.journal.requests import Request
from remit.journal.rows import RunRow
from remit.journal.store import Change, Store
from remit.spawn import spawn

TIMEOUT_SECONDS = 10
LEASE_SECONDS = 15
"""A notice whose sender died is sent again after this long."""

BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 1, 600
BATCH = 100

_log = logging.getLogger("remit")


class Notices:
    def __init__(self, store: Store, hook: Callable[[Request], object] | None) -> None:
        if not (hook is None or callable(hook)):
            raise UsageError(f"`on_request` must be a function that takes a Request, not {hook!r}.")
        try:
            if inspect.isfunction(hook):
                inspect.signature(hook).bind(None)
        except TypeError:
            raise UsageError("`on_request` must take one argument, the Request.") from None
        self._store, self._hook = store, hook
        self._sending: dict[asyncio.Task[None], str | None] = {}
        if hook:
            store.watchers.append(self._watch)
            forks.watch(self)

    def _after_fork(self) -> None:
        self._sending = {}

    def send_overdue(self) -> None:
        """Send, in the background, what failed before or was left by another process."""
        if self._hook and None not in self._sending_here().values():
            self._start(None)

    async def sent(self, run: RunRow) -> None:
        """Wait until each of this run's notices has had a try, since the process may be about to exit."""
        if self._hook:
            if run.requests and run.id not in self._sending_here().values():
                self._start(run.id)
            if tasks := [task for task, id in self._sending_here().items() if id == run.id]:
                await asyncio.wait(tasks)

    async def close(self) -> None:
        if here := list(self._sending_here()):
            for task in (await asyncio.wait(here, timeout=1))[1]:
                task.cancel()
            await asyncio.wait(here)

    def _sending_here(self) -> dict["asyncio.Task[None]", str | None]:
        """Threads may share a runtime, each with a loop of its own."""
        loop = asyncio.get_running_loop()
        return {task: id for task, id in self._sending.copy().items() if task.get_loop() is loop}

    def _watch(self, run_id: str, events: list[Event], what: Change) -> None:
        if what == "appended" and any(isinstance(event, Call) and event.request for event in events):
            self._start(run_id)

    def _start(self, run_id: str | None) -> None:
        task = spawn(self._send_due(run_id), Context())
        self._sending[task] = run_id
        task.add_done_callback(self._sending.pop)

    async def _send_due(self, run_id: str | None) -> None:
        try:
            while due := await queue.due_notices(self._store, run_id, BATCH, LEASE_SECONDS):
                sent = await asyncio.gather(*(self._send(request, tries) for request, tries in due))
                if len(due) < BATCH or not any(sent):
                    return
        except RemitError as error:
            _log.warning("Notices will be sent later: %s", error)

    async def _send(self, request: Request, tries: int) -> bool:
        hook, again = self._hook, None
        assert hook
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                said = (
                    hook(request)
                    if inspect.iscoroutinefunction(hook)
                    else await in_thread(lambda: hook(request))
                )
                if inspect.isawaitable(said):
                    await said
        except Exception as error:
            # Only the class: the message of a failed webhook call tends to hold its secret URL.
            what = f"{type(error).__name__} for {request.id}"
            _log.warning(
                "on_request raised %s, and will be tried again. The DEBUG log has the traceback.", what
            )
            _log.debug("on_request failed", exc_info=error)
            again = time.time() + backoff(tries, BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        await queue.notify_at(self._store, request.id, again)
        return again is None
