"""The live side of a run: makes its calls, stores what happens, and feeds it back in stored order."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from math import inf
from typing import Any

from remit.engine.execution import LOST, Execution, Pending, Perform
from remit.engine.faults import describe, dump_error
from remit.engine.history import History
from remit.errors import Conflict, NotFound, UsageError
from remit.journal import clock
from remit.journal.events import Event
from remit.journal.rows import RunRow
from remit.journal.store import POLL_SECONDS, Store
from remit.models.usage import add_to

PARK_AFTER = 60
"""A run with nothing to do for longer than this many seconds lets go of its process."""

STALE_SECONDS = 3
"""After a commit that took this long the process may have been frozen, so it checks that it is the owner."""

GRACE_SECONDS = 5
"""How long a run waits for cancelled calls to clean up, and an interrupted one for its writes."""


class Driver:
    """Owns a claimed run until it ends, parks or is interrupted."""

    def __init__(self, store: Store, run: RunRow, events: list[Event], *, retry: bool = False) -> None:
        self._store, self._run = store, run
        self._unstored: list[Event] = []
        if retry:
            end = events[-1]
            marker = {"type": "retry", "seq": len(events), "at": clock.now(), "t": end["t"], **end["retry"]}
            self._unstored.append(marker)
        self._history = History(events + self._unstored)
        self.execution = Execution(run.id, self._history)
        self.execution.on_drop = self._drop
        self._seq = self._history.next_seq
        self._usage = run.summary.setdefault("usage", {})
        self._loop = asyncio.get_running_loop()
        self._inbox: list[Event] = []
        self._flying: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        """Those that were cancelled and are still cleaning up."""
        self._requests: dict[str, float] = {}
        """The deadline of each open request."""
        self._waiter: asyncio.Future[None] | None = None
        self._began = 0.0
        self.crowded: Callable[[], bool] = bool
        """Whether to let go during a short sleep too, so that another run can have the slot."""
        self._signalled = self._interrupted = self._cancelled = False

    def nudge(self) -> None:
        """A decision or cancellation has been stored. May be called from any thread."""
        self._signalled = True
        self._loop.call_soon_threadsafe(self._wake)

    def interrupt(self) -> None:
        """Start nothing more, let writes finish, and leave the run ready to be resumed."""
        self._interrupted = True
        self._loop.call_soon_threadsafe(self._wake)

    async def drive(self, main: Coroutine[Any, Any, Any], ending: Callable[[Execution], Event]) -> RunRow:
        """`ending` turns a finished execution into the run's status, with its output, stop or error."""
        try:
            self._resume(main)
            return await self._advance(ending)
        except BaseException:
            with suppress(Conflict, NotFound):  # it has another owner, or was erased
                await self._let_writes_finish()
                await self._stop_tasks()
                run = await self._store.get(self._run.id)
                wake_at = clock.now() if run.status == "running" else self._run.wake_at
                await self._store.release(run, [], run.status, wake_at)
            raise
        finally:
            self.execution.close()
            for task in self._flying.values():
                task.cancel()

    def _resume(self, main: Coroutine[Any, Any, Any]) -> None:
        execution = self.execution
        execution.replay(main)
        self._began = clock.monotonic() - execution.loop.active
        self._run.summary.pop("error", None)
        if all(event["type"] == "retry" for event in self._history.inputs):
            self._inbox.append({"type": "wake", "eager": True})
        fresh = {pending.event["id"] for pending in execution.fresh}
        for id, pending in execution.pending.items():
            if id in fresh:
                continue
            if pending.perform and not pending.reuse:
                lost = LOST | ({"usage": r} if (r := pending.event.get("reserved")) else {})
                # Its owner may only be frozen or cut off, so the write may be still to come.
                self._post(id, lost | {"timed_out": True} if self._store.db.remote else lost)
            else:
                self._launch(pending)
                self._signalled = True

    async def _advance(self, ending: Callable[[Execution], Event]) -> RunRow:
        execution = self.execution
        while True:
            if execution.finished:
                return await self._end(ending(execution))
            if execution.log or self._unstored:
                await self._flush()
            if self._signalled:
                await self._read_signals()
            if self._interrupted or self._cancelled:
                return await self._leave()
            if execution.fresh:
                self._launch_fresh()
                await asyncio.sleep(0)  # they start now, and one that answers at once needs no wait
            if self._until_timer() <= 0:
                self._inbox.append({"type": "wake", "eager": True})
            if self._inbox:
                await self._deliver()
            elif self._signalled or self._interrupted:
                continue
            elif self._flying or self._stays_awake() or self._overdue():
                await self._wait()
            elif parked := await self._park():
                return parked

    async def _deliver(self) -> None:
        inbox, self._inbox = self._inbox, []
        # An eager input must never be stored without its outputs, so those go in after the commit.
        eager = [event for event in inbox if event.get("eager")]
        if stored := [self._stamp(event) for event in inbox if not event.get("eager")]:
            await self._flush()
        for event in stored:
            self.execution.deliver(event)
        for event in eager:
            if event["type"] == "wake" or event["call"] in self.execution.pending:
                self.execution.deliver(self._stamp(event))
        if inbox[0]["type"] == "wake" and not self.execution.fresh:
            await asyncio.sleep(0)  # nothing real was awaited, and other tasks need their turn

    def _stamp(self, event: Event) -> Event:
        """Give an input its time and its place in the journal."""
        self._collect()
        event.pop("eager", None)
        event["at"], event["t"] = round(clock.now(), 6), round(clock.monotonic() - self._began, 6)
        if pending := self.execution.pending.get(event.get("call", "")):
            pending.answered, call = True, pending.event
            # The code may not see this result until a later owner, and other runs must not wait for that.
            if "lock" in call and (
                event["status"] == "ok" or (event["status"] != "lost" and call["effect"] == "write")
            ):
                event["frees"] = call["key"]
        self._add(event)
        return event

    def _add(self, event: Event) -> None:
        event["seq"] = self._seq
        self._seq += 1
        self._unstored.append(event)
        if "usage" in event and not event.get("reused"):
            add_to(self._usage, event["usage"])
        elif event["type"] == "limit":
            self._run.summary.setdefault("limits", []).append(event["limit"])

    def _collect(self) -> list[Event]:
        for event in self.execution.log:
            self._add(event)
        self.execution.log.clear()
        return self._unstored

    def _take(self) -> list[Event]:
        events, self._unstored = self._collect(), []
        return events

    async def _flush(self) -> None:
        began = clock.monotonic()
        if await self._store.append(self._run, self._take()):
            self._signalled = True
        if self._store.db.remote and clock.monotonic() - began > STALE_SECONDS:
            await self._flush()

    # Calls

    def _launch_fresh(self, *, only_requests: bool = False) -> None:
        fresh, self.execution.fresh = self.execution.fresh, []
        for pending in fresh:
            if only_requests and (pending.perform or pending.reuse):
                self.execution.fresh.append(pending)
            elif pending.event["id"] in self.execution.pending:
                self._launch(pending)

    def _launch(self, pending: Pending) -> None:
        id = pending.event["id"]
        if pending.reuse:
            self._post(id, pending.reuse | {"reused": True, "eager": True})
        elif pending.perform:
            self._flying[id] = self._loop.create_task(self._perform(id, pending.perform))
        else:
            self._requests[id] = pending.event["request"].get("deadline") or inf

    async def _perform(self, id: str, perform: Perform) -> None:
        try:
            result = await perform()
        except (Exception, asyncio.CancelledError) as error:
            if id not in self._flying or self._flying[id].cancelling():
                return
            call = self.execution.pending[id].event
            # Only a write's own answer can say that it did not happen.
            result = (
                LOST | {"why": describe(error)}
                if "effect" in call
                else {"status": "error", "error": dump_error(error)}
            )
            result |= {"usage": call["reserved"]} if "reserved" in call else {}
        if self._flying.pop(id, None):
            self._post(id, result)

    def _post(self, id: str, result: Event) -> None:
        self._inbox.append({"type": "result", "call": id, **result})
        self._wake()

    def _drop(self, id: str) -> None:
        self._requests.pop(id, None)
        if task := self._flying.pop(id, None):
            self._abandon(task)
        elif self._inbox:
            self._inbox = [event for event in self._inbox if event.get("call") != id]

    def _abandon(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelling():
            task.cancel()
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _read_signals(self) -> None:
        self._signalled = False
        self._launch_fresh(only_requests=True)  # one can be decided as soon as it is stored
        self._cancelled, decisions = await self._store.signals(self._run, list(self._requests))
        for id, decision in sorted(decisions.items(), key=lambda item: item[1]["at"]):
            del self._requests[id]
            if (
                self.execution.loop.sleeps.next() <= decision["at"]
            ):  # the sleep ended first, so it wins a race
                self._inbox.append({"type": "wake"})
            self._post(id, {"status": "ok", "value": decision})

    # Waiting

    def _until_timer(self) -> float:
        loop = self.execution.loop
        active = min(loop.timeouts.next(), loop.watchdogs.next()) - (clock.monotonic() - self._began)
        return min(active, loop.sleeps.next() - clock.now())

    def _stays_awake(self) -> bool:
        """With no call in flight: whether a timer is worth waiting for in this process."""
        loop = self.execution.loop
        sleep, timeout = loop.sleeps.next() - clock.now(), loop.timeouts.next() - loop.active
        if sleep <= PARK_AFTER:
            return sleep <= 1 or timeout < inf or not self.crowded()
        return not self._requests and timeout < inf and (timeout <= PARK_AFTER or sleep == inf)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _wait(self) -> None:
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(min(self._until_timer(), POLL_SECONDS), self._wake)
        try:
            await self._waiter
        finally:
            timer.cancel()
        if not self._inbox and (self._overdue() or await self._store.is_signalled(self._run)):
            self._signalled = True

    def _overdue(self) -> bool:
        return min(self._requests.values(), default=inf) <= clock.now()

    # Letting go

    async def _park(self) -> RunRow | None:
        wake_at = min([self.execution.loop.sleeps.next(), *self._requests.values()])
        if wake_at == inf and not self._requests:
            self.execution.abort(UsageError("The workflow is waiting for something that can never happen."))
            self.execution.unwind()
            return None
        await self._stop_tasks()
        parked = await self._store.release(
            self._run, [], "waiting", None if wake_at == inf else wake_at, force=False
        )
        self._signalled = True
        return parked

    async def _end(self, end: Event) -> RunRow:
        self._collect()
        loop = self.execution.loop
        self._add({"type": "end", "at": clock.now(), "t": loop.active, **end})
        self._run.summary |= {part: end[part] for part in ("output", "stop", "error") if part in end}
        run = await self._release(end["status"], None)
        run.exception = self.execution.error if run.status == "failed" else None
        return run

    async def _leave(self) -> RunRow:
        for pending in self.execution.fresh:
            if pending.perform and not pending.reuse and pending.event["id"] in self.execution.pending:
                self._post(pending.event["id"], {"status": "again"})
        await self._let_writes_finish()
        for id in self._flying:
            call = self.execution.pending[id].event
            if call.get("effect", "read") != "read":  # its thread may yet finish, as after a timeout
                why = "it was still running at shutdown"
                self._post(id, LOST | {"why": why, "timed_out": True, "usage": call.get("reserved", {})})
        await self._stop_tasks()
        for event in self._inbox:
            if not event.get("eager"):
                self._stamp(event)
        return await self._release("running", clock.now())

    async def _let_writes_finish(self) -> None:
        writes = []
        for id, task in self._flying.items():
            if self.execution.pending[id].event.get("effect", "read") == "read":
                task.cancel()
            else:
                writes.append(task)
        if writes:
            await asyncio.wait(writes, timeout=None if self._cancelled else GRACE_SECONDS)

    async def _stop_tasks(self) -> None:
        while self._flying:
            self._abandon(self._flying.popitem()[1])
        tasks, self._tasks = self._tasks, set()
        if tasks:
            await asyncio.wait(tasks, timeout=GRACE_SECONDS)

    async def _release(self, status: str, wake_at: float | None) -> RunRow:
        await self._stop_tasks()
        run = await self._store.release(self._run, self._take(), status, wake_at)
        assert run is not None
        return run
