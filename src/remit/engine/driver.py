"""The live side of a run: makes its calls, stores what happens, and feeds it back in stored order."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

from remit.engine.execution import Execution
from remit.engine.flights import Flights
from remit.engine.history import History
from remit.engine.pending import Answer, Pending, Wait
from remit.errors import Conflict, Drift, NotFound, StoreError, UsageError
from remit.journal import clock
from remit.journal.calls import Doubt, NotRun, Succeeded, Unknown, ends_write, is_an_event_wait
from remit.journal.events import Cancelled, CaughtUp, End, Event, Exited, Result, Retry, Wake, Warned
from remit.journal.rows import WITHOUT_UNDO, RunRow
from remit.journal.store import POLL_SECONDS, Store

PARK_AFTER = 60
"""A run with nothing to do for longer than this many seconds lets go of its process."""

STALE_SECONDS = 3
"""After a commit that took this long the process may have been frozen, so it checks that it is the owner."""

GRACE_SECONDS = 5
"""How long a run waits for cancelled calls to clean up, and an interrupted one for its writes."""

_NEVER = (
    "The workflow is waiting for something that can never happen. "
    "Look for a lock, a queue or an event that only another run could release."
)
_SLEEPS_TOO_LONG = "The workflow sleeps past the year 9999. `asyncio.sleep` takes a wait in seconds."


class _Arrival(NamedTuple):
    """An input that does not yet have its place in the journal. `internal` is as for an `Answer`."""

    event: Wake | Result
    internal: bool

    @property
    def call(self) -> str | None:
        return self.event.call if isinstance(self.event, Result) else None


class Driver:
    """Owns a claimed run until it ends, parks or is interrupted."""

    def __init__(
        self,
        store: Store,
        run: RunRow,
        events: list[Event],
        opening: Sequence[Event] = (),
        *,
        strict: bool = False,
    ) -> None:
        """`opening` are the numbered inputs that this owner adds before any other, such as a `Retry`."""
        self._store, self._run = store, run
        self._unstored = list(opening)
        # A retry that was left to a worker is already at the end of the journal.
        latest = next(each for each in reversed([*events, *opening]) if not isinstance(each, CaughtUp))
        self._retried_from = latest.to if isinstance(latest, Retry) else None
        self._history = History(events + self._unstored)
        self.execution = Execution(run.id, self._history, strict=strict)
        self.execution.on_drop = self._drop
        self._seq = self._history.next_seq
        self._loop = asyncio.get_running_loop()
        self._inbox: list[_Arrival] = []
        self._flights = Flights(self._post, self._fail)
        self._store_error: StoreError | None = None
        self._committing: list[Event] = []
        """The events of the latest commit, until it is known to have succeeded."""
        self.unsaved: list[Result] = []
        """After a store error, the results that may not be in the journal."""
        self._deadlines: dict[str, float] = {}
        """That of each open request or wait for an event, by its call's id."""
        self._waiter: asyncio.Future[None] | None = None
        self._began = 0.0
        self.crowded: Callable[[], bool] = lambda: False
        """Whether to let go during a short sleep too, so that another run can have the slot."""
        self.try_replay: Callable[[str, list[Event]], str | None] | None = None
        """Given the run's id and journal before it asks anyone or parks. It says what would not replay."""
        self.journal = events + self._unstored
        """Every event so far, stored or not."""
        self.may_stay_in_memory: Callable[[], bool] = lambda: False
        """Whether the code is left paused when the run parks. If `is_paused`, call `go_on` or `close`."""
        self.is_paused = False
        self._tried_to = 0
        """The journal's length when that was last called."""
        self._signalled, self._interrupted, self._cancelled = bool(run.cancelling), False, 0

    @property
    def run(self) -> RunRow:
        return self._run

    def nudge(self) -> None:
        """A decision or cancellation has been stored. May be called from any thread."""
        self._signalled = True
        self._loop.call_soon_threadsafe(self._wake)

    def interrupt(self) -> None:
        """Start nothing more, let writes finish, and leave the run ready to be resumed."""
        self._interrupted = True
        self._loop.call_soon_threadsafe(self._wake)

    async def drive(self, main: Coroutine[Any, Any, Any], ending: Callable[[], End]) -> RunRow:
        """Replay the run, and continue it until it finishes or has to wait.

        Args:
            main: The run's code.
            ending: Gives the run's last event, once the execution has finished.

        Raises:
            StoreError: The store failed. This process still owns the run, and `unsaved` is set.
        """
        self._ending = ending
        return await self._drive(partial(self._resume, main))

    def take_back(self, run: RunRow) -> None:
        """Get ready to `go_on`, on the caller's loop, with the run that has just been claimed again."""
        self._run, self._loop = run, asyncio.get_running_loop()
        self._interrupted, self._retried_from = False, None

    async def go_on(self) -> RunRow:
        """As `drive`, for paused code whose journal has not changed since it parked. It needs no replay."""
        return await self._drive(self._unpause)

    def close(self) -> None:
        """Unwind the code with calls disabled and nothing recorded."""
        self.is_paused = False
        self.execution.close()
        self._flights.close()
        # These point back at it, and the collector would otherwise have to find the whole run.
        del self._ending, self.may_stay_in_memory

    async def _drive(self, begin: Callable[[], None]) -> RunRow:
        try:
            begin()
            return await self._advance()
        except StoreError:
            await self._keep_unsaved_results()
            raise
        except BaseException:
            with suppress(Conflict, NotFound):  # it has another owner, or was erased
                await self._let_writes_finish()
                await self._stop_calls()
                run = await self._store.get(self._run.id)
                wake_at = clock.now() if run.status == "running" else self._run.wake_at
                await self._store.release(run, [], run.status, wake_at)
            raise
        finally:
            if not self.is_paused:
                self.close()

    def _unpause(self) -> None:
        self.is_paused, self._signalled = False, True
        self.execution.pauses += 1
        self._began = clock.monotonic() - self.execution.loop.active
        self._run.summary.error = None

    def _resume(self, main: Coroutine[Any, Any, Any]) -> None:
        execution = self.execution
        execution.replay(main)
        if self._run.cancelling:
            self._check_that_its_sagas_are_there()
        self._began = clock.monotonic() - execution.loop.active
        self._run.summary.error = None
        if self._retried_from is not None:
            self._run.summary.stop = None
        if all(isinstance(event, Retry | CaughtUp) for event in self._history.inputs):
            self._inbox.append(_Arrival(Wake(), internal=True))
        fresh = {pending.call.id for pending in execution.fresh}
        for id, pending in execution.pending.items():
            if id in fresh:
                continue
            if pending.needs_performing:
                # A remote owner may only be frozen or cut off, so its write may be still to come.
                doubt = Doubt.RUNNING if self._store.db.remote else Doubt.DISCONNECTED
                self._post(id, Answer(Unknown(doubt=doubt), pending.call.reserved))
            else:
                self._launch(pending)
                self._signalled = True

    async def _advance(self) -> RunRow:
        execution = self.execution
        while True:
            if self._store_error:
                raise self._store_error
            # A run may open thousands of requests, so it is replayed each time that it has doubled.
            for pending in execution.fresh:
                if type(pending.how) is Wait and self._seq > 2 * self._tried_to:
                    self._check_that_it_replays()
                    break
            if execution.finished:
                return await (self._leave() if execution.cancelled else self._end(self._ending()))
            if execution.log or (self._unstored and not self._has_only_caught_up()):
                await self._flush()
            if self._signalled:
                await self._read_signals()
            if self._interrupted or self._cancelled == WITHOUT_UNDO:
                return await self._leave()
            if self._cancelled and not execution.open_sagas:
                return await self._leave()
            if self._cancelled and not execution.cancelled:
                await self._unwind_for_sagas()
                continue
            if execution.fresh:
                self._launch_fresh()
                await asyncio.sleep(0)  # they start now, and one that answers at once needs no wait
            if self._until_timer() <= 0:
                self._inbox.append(_Arrival(Wake(), internal=True))
            if self._inbox:
                await self._deliver()
            elif self._signalled or self._interrupted or self._store_error:
                continue
            elif self._flights or self._stays_awake() or self._overdue():
                await self._wait()
            elif parked := await self._park():
                self.is_paused = self.may_stay_in_memory() and self._can_stay_paused()
                return parked

    def _can_stay_paused(self) -> bool:
        """Code that may not replay must be found out by its next resume. An unsettled write may hold a slot
        of its tool's, which only unwinding gives back."""
        execution = self.execution
        is_settling = any(task.protected for task in execution.loop.tasks)
        return not (is_settling or execution.broke_the_rule or execution.cancelled)

    def _has_only_caught_up(self) -> bool:
        """That input wakes no code, so it can share the commit of the next."""
        return bool(self._inbox) and all(isinstance(event, CaughtUp) for event in self._unstored)

    def _check_that_its_sagas_are_there(self) -> None:
        left = {event.id for event in self.execution.log if isinstance(event, Exited)}
        if self._history.open_sagas - self.execution.open_sagas - left:
            raise Drift(
                f"Run {self._run.id} was inside a saga that its code no longer has, so its writes cannot be "
                "undone. Restore that code, or end the run with cancel(id, undo=False)."
            )

    async def _unwind_for_sagas(self) -> None:
        """This comes before any result that is waiting, so that the code starts nothing more."""
        cancelled = Cancelled()
        self._stamp(cancelled)
        await self._flush()
        self.execution.deliver(cancelled)
        self._signalled = True

    def _check_that_it_replays(self) -> None:
        execution = self.execution
        self._collect()
        self._tried_to = self._seq
        if execution.ending:
            return
        execution.look_for_loops_over_sets(execution.loop.tasks)
        if (
            self.try_replay
            and not execution.ending
            and (problem := self.try_replay(self._run.id, self.journal))
        ):
            execution.complain(problem)
        if execution.ending:
            execution.unwind()

    async def _deliver(self) -> None:
        inbox = self._take_inbox()
        committed = [self._stamp(event) for event, internal in inbox if not internal]
        if committed:
            await self._flush()
        for event in committed:
            self.execution.deliver(event)
        # An internal input is committed with the calls that it causes, so it goes in after that commit.
        for event, internal in inbox:
            if internal and (isinstance(event, Wake) or event.call in self.execution.pending):
                self.execution.deliver(self._stamp(event))
        if isinstance(inbox[0].event, Wake) and not self.execution.fresh:
            await asyncio.sleep(0)  # nothing real was awaited, and other tasks need their turn

    def _take_inbox(self) -> list[_Arrival]:
        """After a retry, the other branches first catch up on their results from before it.

        The failed branch then meets their writes as this try's own, and not as ones that it might repeat.
        """
        inbox, self._inbox = self._inbox, []
        if self._retried_from is None:
            return inbox
        reused = [event for event, _ in inbox if isinstance(event, Result) and event.reused]
        failures = {
            event.call
            for event in reused
            if isinstance(event.outcome, NotRun) or event.original == self._retried_from
        }
        if len(failures) < len(reused):
            self._inbox = [each for each in inbox if each.call in failures]
            return [each for each in inbox if each.call not in failures]
        return inbox

    def _stamp(self, event: Wake | Result | Cancelled) -> Wake | Result | Cancelled:
        """Give an input its time and its place in the journal."""
        self._collect()
        event.at, event.active = round(clock.now(), 6), round(clock.monotonic() - self._began, 6)
        if isinstance(event, Result) and (pending := self.execution.pending.get(event.call)):
            pending.answered = True
            intent = pending.call.intent
            # The code may not see this result until a later owner, and other runs must not wait for that.
            if intent and intent.locked and ends_write(intent, event.outcome):
                event.frees = intent.key
        self._add(event)
        return event

    def _add(self, event: Event) -> None:
        event.seq = self._seq
        self._seq += 1
        self._unstored.append(event)
        self._run.summary.add(event)
        self.journal.append(event)
        if isinstance(event, Warned):
            logging.getLogger("remit").warning("Run %s: %s", self._run.id, event.message)

    def _collect(self) -> None:
        """Number the outputs that the code has made since the last input."""
        for event in self.execution.log:
            self._add(event)
        self.execution.log.clear()

    def _take_unstored(self) -> list[Event]:
        self._collect()
        self._committing, self._unstored = self._unstored, []
        return self._committing

    async def _flush(self) -> None:
        began = clock.monotonic()
        if await self._store.append(self._run, self._take_unstored()):
            self._signalled = True
        self._committing = []
        if self._store.db.remote and clock.monotonic() - began > STALE_SECONDS:
            await self._flush()

    # Calls

    def _launch_fresh(self, *, only_requests: bool = False) -> None:
        fresh, self.execution.fresh = self.execution.fresh, []
        for pending in fresh:
            if only_requests and (pending.reuse or not isinstance(pending.how, Wait)):
                self.execution.fresh.append(pending)
            elif pending.call.id in self.execution.pending:
                self._launch(pending)

    def _launch(self, pending: Pending) -> None:
        id = pending.call.id
        if pending.reuse:
            self._inbox.append(_Arrival(replace(pending.reuse, call=id, reused=True), internal=True))
        elif isinstance(pending.how, Wait):
            self._deadlines[id] = pending.how.deadline
        else:
            pending.launched = True
            self._flights.start(pending.call, pending.how)

    def _post(self, id: str, answer: Answer) -> None:
        result = Result(call=id, outcome=answer.outcome, usage=answer.usage)
        self._inbox.append(_Arrival(result, answer.internal))
        self._wake()

    def _fail(self, error: StoreError) -> None:
        self._store_error = error
        self._wake()

    def _drop(self, id: str) -> None:
        self._deadlines.pop(id, None)
        if not self._flights.cancel(id):
            self._inbox = [each for each in self._inbox if each.call != id]

    async def _read_signals(self) -> None:
        self._signalled = False
        self._launch_fresh(only_requests=True)  # one can be decided as soon as it is stored
        self._cancelled, decisions = await self._store.signals(
            self._run, list(self._deadlines), reopen=self.execution.cancelled
        )
        for id, decision in sorted(decisions.items(), key=lambda item: item[1]["at"]):
            if self._cancelled and is_an_event_wait(id):  # it goes to the next wait for its key
                continue
            del self._deadlines[id]
            if self.execution.loop.sleeps.next() <= decision["at"]:  # a sleep ended first, and wins a race
                self._inbox.append(_Arrival(Wake(), internal=False))
            self._post(id, Answer(Succeeded(decision)))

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
        return not self._deadlines and timeout < inf and (timeout <= PARK_AFTER or sleep == inf)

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
        return min(self._deadlines.values(), default=inf) <= clock.now()

    # Letting go

    async def _park(self) -> RunRow | None:
        if self._tried_to < self._seq:
            self._check_that_it_replays()
            if self.execution.finished or self.execution.log:
                return None
        sleep_ends = self.execution.loop.sleeps.next()
        if sleep_ends > clock.LATEST and not self._deadlines:
            self.execution.abort(UsageError(_NEVER if sleep_ends == inf else _SLEEPS_TOO_LONG))
            self.execution.unwind()
            return None
        wake_at = min([sleep_ends, *self._deadlines.values()])
        await self._stop_calls()
        parked = await self._store.release(
            self._run, [], "waiting", None if wake_at > clock.LATEST else wake_at, force=False
        )
        self._signalled = True
        return parked

    async def _end(self, end: End) -> RunRow:
        self._collect()
        end.at, end.active = clock.now(), self.execution.loop.active
        self._add(end)
        run = await self._release(end.status, None)
        run.exception = self.execution.error if run.status == "failed" else None
        return run

    async def _leave(self) -> RunRow:
        await self._wind_down()
        return await self._release("running", clock.now())

    async def _keep_unsaved_results(self) -> None:
        """A write in flight is given all its time, so that no later owner has to guess at its outcome."""
        while any(call.intent for call in self._flights.calls) and not self._interrupted:
            await self._flights.let_writes_finish(POLL_SECONDS)
        await self._wind_down()
        events = self._committing + self._unstored
        self.unsaved = [event for event in events if isinstance(event, Result) and not event.reused]

    async def _wind_down(self) -> None:
        """End every call, and add to the journal what is known of each."""
        await self._let_writes_finish()
        for call in self._flights.calls:
            if call.intent:  # its thread may yet finish, as after a timeout
                unknown = Unknown("it was still running at shutdown", Doubt.RUNNING)
                self._post(call.id, Answer(unknown, call.reserved))
        await self._stop_calls()
        arrived = {each.call for each in self._inbox}
        for id, pending in self.execution.pending.items():
            if pending.needs_performing and pending.never_sent and not (pending.answered or id in arrived):
                self._post(id, Answer(NotRun()))
        inbox, self._inbox = self._inbox, []
        for event, internal in inbox:
            if not internal:
                self._stamp(event)

    async def _let_writes_finish(self) -> None:
        await self._flights.let_writes_finish(None if self._cancelled else GRACE_SECONDS)

    async def _stop_calls(self) -> None:
        self._flights.cancel_all()
        await self._flights.cleaned_up(GRACE_SECONDS)

    async def _release(self, status: str, wake_at: float | None) -> RunRow:
        await self._stop_calls()
        run = await self._store.release(self._run, self._take_unstored(), status, wake_at)
        assert run is not None
        return run


async def outlast_cancellation(task: "asyncio.Task[RunRow]", interrupt: Callable[[], None]) -> RunRow:
    """Wait for a task that drives a run.

    If the caller is cancelled, the run is interrupted and waited for, so no commit or write is cut short.
    """
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        interrupt()
        with suppress(Exception):
            await task
        raise
