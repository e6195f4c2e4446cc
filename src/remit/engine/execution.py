"""One pass of a run's code over its journal: first replayed, then live. Nothing here waits or does I/O."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Coroutine, Iterable
from dataclasses import dataclass, replace
from math import inf
from typing import Any, TypeVar

from remit.engine.drift import drift
from remit.engine.faults import causes, load_error
from remit.engine.frames import loop_over_a_set
from remit.engine.history import History, Rewind
from remit.engine.loop import OUTSIDE, Task
from remit.engine.pending import Delivery, Pending, Perform, Wait
from remit.engine.tracebacks import is_about_another_loop
from remit.engine.values import digest
from remit.engine.watch import WatchedLoop, quieten_repeated_logs
from remit.errors import UsageError
from remit.journal.calls import Action, EventWait, Failed, Helper, ModelUse, ToolUse, Unknown, kind_of
from remit.journal.events import (
    Call,
    Cancelled,
    CaughtUp,
    Dropped,
    Entered,
    Forgot,
    Input,
    Output,
    Recorded,
    Remembered,
    Result,
    Retry,
    RetryPoint,
    Wake,
    Warned,
)
from remit.journal.requests import Request, show_the_same_facts
from remit.models.usage import Usage

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)

Refund = Callable[[Call, Usage], None]

CANCEL_ROUNDS = 100
MAX_WARNINGS = 20


@dataclass(slots=True)
class Reusable:
    """A call from before a retry. The same call after the retry gets its result."""

    call: Call
    result: Result
    refund: Refund
    """Takes back its charge, since the budgets are charged again when it is reused."""


@dataclass(slots=True)
class _Origin:
    """Where an error arose."""

    error: BaseException
    seq: int
    is_failed_call: bool


class Execution:
    """A run's code on its private loop.

    Args:
        run_id: The run's id.
        history: Its journal so far.
        strict: Whether I/O in the code ends the run. Otherwise it is a warning.
    """

    def __init__(self, run_id: str, history: History, *, strict: bool = False) -> None:
        self.run_id, self.history, self.strict = run_id, history, strict
        self.loop = WatchedLoop(history.created.seed)  # type: ignore[abstract]
        self.loop.on_io = self._refuse_io
        self.former_names: dict[str, str] = {}
        """For each step that was renamed during the run, the name that its ids have."""
        self._unexpected: list[asyncio.Task[Any]] = []
        """The tasks that made a call at this input of a replay that the journal does not have."""
        self._callers: list[asyncio.Task[Any]] = []
        """Under `strict`, the tasks that have made a call at this input."""
        self.pending: dict[str, Pending] = {}
        self.log: list[Output] = []
        """Events that are not yet stored."""
        self.fresh: list[Pending] = []
        """Calls to make once the log is stored."""
        self.on_drop: Callable[[str], object] = lambda call_id: None
        self.on_retry: Callable[[Rewind], Refund] = lambda rewind: lambda call, cost: None
        self.on_caught_up: Callable[[CaughtUp], None] = lambda event: None
        self.open_sagas: set[str] = set()
        """The ids of their scopes."""
        self.cancelled = False
        """Whether the code has been told to unwind, because the run is cancelled."""
        self.output: Any = None
        self.error: BaseException | None = None
        self.ending = False
        self.broke_the_rule = False
        """Whether the code has been seen to do what does not replay."""
        self.is_a_trial = False
        """Whether nothing that the code does from here on is kept, so that it must log nothing."""
        self.input = 0
        """The `seq` of the input being handled."""
        self.pauses = 0
        """How often the run has parked and gone on with no replay. Any time may have passed in each."""
        self._closed = False
        self._counts: dict[str, int] = {}
        self._started: dict[str, None] = {}
        """The ids of the calls that this input has led to."""
        self._reusable: dict[str, deque[Reusable]] = defaultdict(deque)
        self._memory_changes: dict[str, deque[str]] = defaultdict(deque)
        """By key, the changes that a failed try made and this try has not come to."""
        self._origins: dict[int, _Origin] = {}
        """By the `id` of each error, since an error need not be hashable."""

    # For code on the private loop

    @property
    def replaying(self) -> bool:
        """Whether the journal has what this input led to."""
        return self.input <= self.history.known

    @property
    def is_closed(self) -> bool:
        """Whether the code is only being unwound to free its memory."""
        return self._closed

    def expects(self, kind: str, name: str, identity: str) -> bool:
        """On replay, whether the journal has this call next."""
        return self.is_next(self._key(kind, name, identity), self.history.started[self.input])

    def is_next(self, name: str, ids: Collection[str]) -> bool:
        """Whether `number` would give one of these ids."""
        return f"{name}#{self._counts.get(name, 0) + 1}" in ids

    def next_request_id(self, kind: str, name: str, identity: str) -> str:
        """The id that `ask` is about to give."""
        key = self._key(kind, name, identity)
        return self._request_id(f"{key}#{self._counts.get(key, 0) + 1}")

    def _request_id(self, call_id: str) -> str:
        return "req_" + digest(self.run_id, call_id)[:16]

    def _key(self, kind: str, name: str, identity: str) -> str:
        return f"{kind}:{self.former_names.get(name, name)}:{identity}"

    def warn(self, message: str) -> None:
        """Add to the run's warnings, unless it has this one."""
        known = self.history.warnings
        if not (self._closed or message in known or len(known) >= MAX_WARNINGS):
            known.add(message)
            self.log.append(Warned(after=self.input, message=message))

    def complain(self, message: str) -> None:
        """The code has broken the rule that replay rests on."""
        self.broke_the_rule = True
        if self.strict:
            self.abort(self.blame(UsageError(message)))
        else:
            self.warn(message)

    def _refuse_io(self, what: str) -> None:
        message = f"{what}. That code runs again on every resume, so move this into a tool."
        self.complain(message)
        if self.strict:
            raise Refused(message)

    def number(self, name: str) -> str:
        """An id made of a name and its occurrence in this run."""
        count = self._counts[name] = self._counts.get(name, 0) + 1
        return f"{name}#{count}"

    def emit(self, event: Output) -> None:
        """Add an event to the journal, unless this is a replay and it is there already."""
        event.after = self.input
        if self.input > self.history.known and not self._closed:
            self.log.append(event)

    def change_memory(self, event: Remembered | Forgot) -> None:
        """Emit the change, unless this is a retry and the failed try made it."""
        already_made = self._memory_changes[event.key]
        if already_made and already_made.popleft() == _memory_change(event):
            return
        already_made.clear()
        self.emit(event)

    def recorded(self, id: str, compute: Callable[[], Any]) -> Any:
        """JSON that is worked out once and read back on every replay."""
        if id in self.history.values:
            return self.history.values[id]
        value = compute()
        if not self._closed:
            self.log.append(Recorded(after=self.input, id=id, value=value))
        return value

    def enter(
        self, id: str, kind: str, name: str, parent: str | None, compute: Callable[[], dict[str, Any]]
    ) -> dict[str, Any]:
        """Record that a scope is entered. Returns its setup, which is worked out only the first time."""
        if id in self.history.values:
            return dict(self.history.values[id])
        on_io, self.loop.on_io = self.loop.on_io, None  # this is not run again
        try:
            setup = compute()
        finally:
            self.loop.on_io = on_io
        if not self._closed:
            self.log.append(
                Entered(after=self.input, id=id, kind=kind, name=name, parent=parent, setup=setup)
            )
        return setup

    async def call(
        self,
        action: ToolUse | ModelUse | Helper,
        name: str,
        identity: str,
        scope: str,
        perform: Perform,
        delivery: Delivery | None = None,
    ) -> Result:
        """Record a call and wait for its result.

        Args:
            action: What is called.
            name: The tool's or the agent's name.
            identity: A hash of the call's input. If it differs on replay, that is drift.
            scope: The id of the scope that makes the call.
            perform: Makes the call for real. It is not used on replay.
            delivery: Says whether the call has been sent, if it may queue first.
        """
        return await self._call(action, name, identity, scope, perform, delivery)

    async def ask(self, request: Request, name: str, identity: str, scope: str) -> Result:
        """Record a request, which gets its id here, and wait for its decision. See `call` for the rest."""
        return await self._call(request, name, identity, scope, _wait_for(request), None)

    async def wait(self, wait: EventWait, identity: str, scope: str) -> Result:
        """Record a wait for something outside, and wait for that or for its deadline."""
        return await self._call(wait, "event", identity, scope, _wait_for(wait), None)

    async def _call(
        self,
        action: Action,
        name: str,
        identity: str,
        scope: str,
        how: Perform | Wait,
        delivery: Delivery | None,
    ) -> Result:
        future = self.loop.create_future()
        if self._closed or (self.ending and not _is_protected()):
            await future  # calls are disabled, so this waits to be cancelled
        key = self._key(kind_of(action), name, identity)
        id = self.number(key)
        if isinstance(action, Request):
            action = replace(action, id=self._request_id(id))
        call = Call(id=id, name=name, scope=scope, action=action)
        self.emit(call)
        pending = self.pending[id] = Pending(call, how, future, delivery)
        if self._reusable.get(key):
            self._reuse(pending, self._reusable[key].popleft())
        self._started[id] = None
        if self.strict and (caller := asyncio.current_task()):
            self._callers.append(caller)
        if self.input > self.history.known:
            self.fresh.append(pending)
        else:
            pending.launched, pending.answered = True, id in self.history.answered
            if delivery:
                delivery.sent = id not in self.history.unsent
            pending.call = self.history.started[self.input].get(id, call)
            if pending.call is call and (task := asyncio.current_task()):
                self._unexpected.append(task)
            stored = pending.call.action
            if isinstance(stored, Request | EventWait):  # its deadline is the one that counts
                pending.how = _wait_for(stored)
            if bool(pending.reuse) != pending.call.reused:  # the facts differ since a deploy
                pending.reuse = None if pending.reuse else _lost(id)
        try:
            result: Result = await future
            return result
        finally:
            if self.pending.pop(id, None) and not self._closed:
                self.emit(Dropped(call=id, usage=_cost_of_dropping(pending)))
                self.on_drop(id)

    def _reuse(self, pending: Pending, earlier: Reusable) -> None:
        earlier.refund(earlier.call, earlier.result.usage or Usage())
        asked_before, asked_now = earlier.call.request, pending.call.request
        # A person's decision stands only for the facts that they were shown.
        if asked_before and asked_now and not show_the_same_facts(asked_before, asked_now):
            return
        pending.reuse, pending.call.reused = earlier.result, True

    async def protect(
        self, work: Coroutine[Any, Any, T], *, even_at_the_end: bool = False
    ) -> tuple["asyncio.Task[T]", BaseException | None]:
        """Let `work` finish whatever happens. Returns its task, and any cancellation that was put off.

        Work that begins once the run is ending can make no call, unless it has `even_at_the_end`.
        """
        task = self.loop.create_task(work)
        task.protected = even_at_the_end or not self.ending
        cancelled = None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                if self._closed:
                    raise
                cancelled = error
        return task, cancelled

    def next_reusable(self, kind: str, name: str, identity: str) -> Call | None:
        """The call from before a retry that would answer the next such call."""
        waiting = self._reusable.get(self._key(kind, name, identity))
        return waiting[0].call if waiting else None

    def cost_of_next_reusable(self, kind: str, name: str, identity: str) -> Usage | None:
        """What that call cost, if it has a result."""
        waiting = self._reusable.get(self._key(kind, name, identity))
        return waiting[0].result.usage if waiting else None

    def error_of(self, result: Result) -> Exception:
        """The error of a call that failed. A retry of the run makes that call again."""
        assert isinstance(result.outcome, Failed)
        error = load_error(result.outcome.error)
        self._origins[id(error)] = _Origin(error, result.seq, is_failed_call=True)
        return error

    def blame(self, error: E) -> E:
        """Remember that an error arose at this input, unless its origin is known. A retry goes back there."""
        self._origins.setdefault(id(error), _Origin(error, self.input, is_failed_call=False))
        return error

    def abort(self, error: BaseException) -> None:
        """End the run with this error, whatever its code catches."""
        if not self.ending:
            self.ending, self.error = True, error

    # For the driver

    def replay(self, main: Coroutine[Any, Any, Any]) -> None:
        self.loop.create_task(main).add_done_callback(self._finish)
        if self.history.known:
            quieten_repeated_logs()
        for event in self.history.inputs:
            self.deliver(event)
            expected = self.history.started[event.seq]
            if event.seq < self.history.known and self._started.keys() != expected.keys():
                raise drift(
                    self.run_id, expected, self._started, self.error, [*self._unexpected, *self.loop.tasks]
                )

    def deliver(self, event: Input) -> None:
        if isinstance(event, CaughtUp):
            self._started = {}
            self.on_caught_up(event)
            return
        self.input, self.loop.wall, self.loop.active = event.seq, event.at, event.active
        self._started, self.loop.repeating = {}, self.replaying or self.is_a_trial
        if isinstance(event, Retry):
            self._rewind(self.history.rewinds[event.seq])
            return
        if isinstance(event, Cancelled):
            self.cancelled = True
            self.abort(asyncio.CancelledError())
        elif isinstance(event, Result):
            pending = self.pending.get(event.call)
            if pending and not pending.future.done():
                del self.pending[event.call]
                pending.future.set_result(event)
        try:
            self.loop.run()
            if isinstance(event, Wake):
                self.loop.fire_timers()
        except UsageError as spinning:
            self.abort(spinning)
        except SystemExit as exit:  # it would end every worker that took this run
            self.abort(RuntimeError(f"the workflow raised {exit!r}"))
        if self._callers:
            callers, self._callers = self._callers, []
            self.look_for_loops_over_sets(callers)
        if self.ending:
            self.unwind()

    def look_for_loops_over_sets(self, tasks: Iterable["asyncio.Task[Any]"]) -> None:
        """No replay in this process would show that their order changes."""
        for task in tasks:
            if line := loop_over_a_set(task):
                self.complain(
                    f"Workflow code waits at {line} inside a loop over a set, whose order differs between "
                    "processes. Loop over `sorted(...)` of it."
                )
                return

    @property
    def finished(self) -> bool:
        return self.ending and not any(task.protected for task in self.loop.tasks)

    def retry_point(self) -> RetryPoint:
        """The input that a retry goes back to, and the failed results that it makes again."""
        origins = [self._origins[id(error)] for error in causes(self.error) if id(error) in self._origins]
        return RetryPoint(
            to=min((origin.seq for origin in origins), default=self.input),
            failed=[origin.seq for origin in origins if origin.is_failed_call],
        )

    def close(self) -> None:
        """Unwind the code with calls disabled and nothing recorded, so that it holds no memory."""
        self._closed = self.ending = self.loop.quiet = self.loop.repeating = True
        if self.loop.tasks:
            quieten_repeated_logs()
        self.unwind()
        # These point back at it, and the collector would otherwise have to find the whole run.
        del self.on_drop, self.on_retry, self.on_caught_up, self.loop.on_io
        self._origins.clear()
        self.loop.watchdogs.clear()

    def unwind(self) -> None:
        for _ in range(CANCEL_ROUNDS):  # a `finally` block may wait, and so need cancelling again
            tasks = [task for task in self.loop.tasks if self._closed or not task.protected]
            if not tasks:
                return
            for task in tasks:
                task.cancel()
            try:
                self.loop.run()
            except (UsageError, SystemExit):
                return

    def _finish(self, root: Task) -> None:
        error = asyncio.CancelledError() if root.cancelled() else root.exception()
        if is_about_another_loop(error):
            error = UsageError(f"{OUTSIDE} It raised: {error}")
        if error is not None:
            self.abort(self.blame(error))
        elif not self.ending:
            self.ending, self.output = True, root.result()

    def _rewind(self, rewind: Rewind) -> None:
        for id, pending in self.pending.items():
            pending.reuse = rewind.results.get(id) or pending.reuse or _lost(id)
        for change in rewind.memory:
            self._memory_changes[change.key].append(_memory_change(change))
        refund = self.on_retry(rewind)
        for call in rewind.started:
            key = call.id.rpartition("#")[0]
            self.number(key)
            if not call.reused:
                result = rewind.results.get(call.id) or _lost(call.id)
                self._reusable[key].append(Reusable(call, result, refund))


class Refused(BaseException):
    """Stops I/O under `strict`. It is no `Exception`, so code that retries on an outage lets it pass."""


def _is_protected() -> bool:
    return getattr(asyncio.current_task(), "protected", False)


def _wait_for(what: Request | EventWait) -> Wait:
    if isinstance(what, EventWait):
        return Wait(inf if what.deadline is None else what.deadline)
    return Wait(what.deadline.timestamp() if what.deadline else inf)


def _cost_of_dropping(pending: Pending) -> Usage | None:
    """None if the call's result carries its cost."""
    has_result = pending.answered or pending.reuse is not None
    if pending.delivery and has_result:
        pending.delivery.sent = True  # a replay could not tell otherwise
    if has_result:
        return None
    return Usage() if pending.delivery and not pending.delivery.sent else pending.call.reserved


def _lost(call_id: str) -> Result:
    """The result to reuse for a call that had none when its run failed."""
    return Result(call=call_id, outcome=Unknown())


def _memory_change(event: Remembered | Forgot) -> str:
    return digest(event.value, event.source) if isinstance(event, Remembered) else ""
