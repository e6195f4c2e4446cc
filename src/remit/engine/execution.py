"""One pass of a run's code over its journal: first replayed, then live. Nothing here waits or does I/O."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from remit.engine.faults import describe, load_error
from remit.engine.history import History
from remit.engine.loop import OUTSIDE, Loop, Task
from remit.engine.values import digest
from remit.errors import Drift, UsageError
from remit.journal.events import Event
from remit.models.usage import Usage

T = TypeVar("T")

Perform = Callable[[], Awaitable[Event]]
"""Makes a call for real, on the user's loop, and returns the fields of its `result` event.

A result is committed before the code sees it. If it has `eager`, only Remit's own code will see it, and it
is committed together with the calls that it leads to.
"""

Refund = Callable[[Usage], None]

LOST: Event = {"status": "lost"}
CANCEL_ROUNDS = 100


@dataclass(slots=True)
class Pending:
    event: Event
    perform: Perform | None
    """None for a request, which a decision answers."""
    future: "asyncio.Future[Event]"
    reuse: Event | None = None
    """The result from before a retry."""
    answered: bool = False


class Execution:
    def __init__(self, run_id: str, history: History) -> None:
        self.run_id = run_id
        self.loop = Loop(history.created["seed"])  # type: ignore[abstract]
        self.pending: dict[str, Pending] = {}
        self.log: list[Event] = []
        """Events that are not yet stored."""
        self.fresh: list[Pending] = []
        """Calls to make once the log is stored."""
        self.on_drop: Callable[[str], object] = lambda call_id: None
        self.on_retry: Callable[[Usage], Refund] = lambda spent: lambda reused: None
        self.output: Any = None
        self.error: BaseException | None = None
        self.ending = False
        self.input = 0
        """The `seq` of the input being handled."""
        self._history = history
        self._closed = False
        self._counts: dict[str, int] = {}
        self._started: dict[str, None] = {}
        self._reusable: dict[str, deque[tuple[Event, Event, Refund]]] = defaultdict(deque)
        self._changed: dict[str, deque[str]] = defaultdict(deque)

    # For code on the private loop

    def number(self, name: str) -> str:
        """An id made of a name and its occurrence in this run."""
        count = self._counts[name] = self._counts.get(name, 0) + 1
        return f"{name}#{count}"

    def emit(self, type: str, **fields: Any) -> Event:
        event = {"type": type, "after": self.input, **fields}
        if self.input > self._history.known and not self._closed:
            self.log.append(event)
        return event

    def change_memory(self, type: str, **fields: Any) -> None:
        """Emit the change, unless this is a retry and the failed try made it."""
        key, change = _memory_change(fields)
        if self._changed[key] and self._changed[key].popleft() == change:
            return
        self._changed[key].clear()
        self.emit(type, **fields)

    def recorded(self, id: str, compute: Callable[[], Any], type: str = "value", **fields: Any) -> Any:
        """JSON that is worked out once and read back on every replay."""
        if id in self._history.values:
            return self._history.values[id]
        value = compute()
        if not self._closed:
            self.log.append({"type": type, "after": self.input, "id": id, "value": value, **fields})
        return value

    async def call(
        self, kind: str, name: str, identity: str, perform: Perform | None, **fields: Any
    ) -> Event:
        """Record a call and wait for its `result` event. `identity` is a hash of its input."""
        future = self.loop.create_future()
        if self._closed or (self.ending and not getattr(asyncio.current_task(), "protected", False)):
            await future  # calls are disabled, so this waits to be cancelled
        key = f"{kind}:{name}:{identity}"
        id = self.number(key)
        if "request" in fields:
            fields["request"]["id"] = "req_" + digest(self.run_id, id)[:16]
        event = self.emit("call", id=id, kind=kind, name=name, **fields)
        pending = self.pending[id] = Pending(event, perform, future)
        if self._reusable.get(key):
            earlier, outcome, refund = self._reusable[key].popleft()
            refund(Usage.from_json(outcome.get("usage", {})))
            # A person's decision stands only for the facts that they were shown.
            if earlier.get("request", {}).get("details") == fields.get("request", {}).get("details"):
                pending.reuse, event["reused"] = outcome, True
        self._started[id] = None
        if self.input > self._history.known:
            self.fresh.append(pending)
        else:
            pending.event = self._history.started[self.input].get(id, event)
            if bool(pending.reuse) != pending.event.get("reused", False):  # the facts differ since a deploy
                pending.reuse = None if pending.reuse else LOST
        try:
            result: Event = await future
            return result
        finally:
            if self.pending.pop(id, None) and not self._closed:
                owed = not (pending.answered or pending.reuse) and "reserved" in event
                self.emit("drop", call=id, **({"usage": event["reserved"]} if owed else {}))
                self.on_drop(id)

    async def protect(self, work: Coroutine[Any, Any, T]) -> tuple["asyncio.Task[T]", BaseException | None]:
        """Let `work` finish whatever happens. Returns its task, and any cancellation that was put off."""
        task = self.loop.create_task(work)
        task.protected = not self.ending
        cancelled = None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                if self._closed:
                    raise
                cancelled = error
        return task, cancelled

    def unclaimed(self) -> list[tuple[Event, Event]]:
        """The calls from before a retry that have not been made again, with their results."""
        return [(call, result) for waiting in self._reusable.values() for call, result, _ in waiting]

    def error_of(self, result: Event) -> Exception:
        return self.blame(load_error(result["error"]), result)

    def blame(self, error: T, result: Event | None = None) -> T:
        """Remember where an error arose, which is where a retry goes back to."""
        origin = (result["seq"], True) if result else (self.input, False)
        vars(error).setdefault("_remit_origin", origin)
        return error

    def abort(self, error: BaseException) -> None:
        """End the run with this error, whatever its code catches."""
        if not self.ending:
            self.ending, self.error = True, error

    # For the driver

    def replay(self, main: Coroutine[Any, Any, Any]) -> None:
        self.loop.create_task(main).add_done_callback(self._finish)
        for event in self._history.inputs:
            self.deliver(event)
            expected = self._history.started[event["seq"]]
            if event["seq"] < self._history.known and self._started.keys() != expected.keys():
                raise self._drift(expected)

    def deliver(self, event: Event) -> None:
        self.input, self.loop.wall, self.loop.active = event["seq"], event["at"], event["t"]
        self._started = {}
        if event["type"] == "retry":
            self._rewind(event)
            return
        pending = self.pending.get(event.get("call", ""))
        if pending and not pending.future.done():
            del self.pending[event["call"]]
            pending.future.set_result(event)
        try:
            self.loop.run()
            if event["type"] == "wake":
                self.loop.fire_timers()
        except UsageError as spinning:
            self.abort(spinning)
        except SystemExit as exit:  # it would end every worker that took this run
            self.abort(RuntimeError(f"the workflow raised {exit!r}"))
        if self.ending:
            self.unwind()

    @property
    def finished(self) -> bool:
        return self.ending and not any(task.protected for task in self.loop.tasks)

    def retry_point(self) -> dict[str, Any]:
        """The input that a retry goes back to, and the failed results that it makes again."""
        origins = [origin for error in _causes(self.error) if (origin := vars(error).get("_remit_origin"))]
        to = min((seq for seq, _ in origins), default=self.input)
        return {"to": to, "failed": [seq for seq, is_call in origins if is_call]}

    def close(self) -> None:
        """Unwind the code with calls disabled and nothing recorded, so that it holds no memory."""
        self._closed = self.ending = self.loop.quiet = True
        self.unwind()
        # These point back at it, and the collector would otherwise have to find the whole run.
        del self.on_drop, self.on_retry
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
        if isinstance(error, RuntimeError) and "different" in str(error) and " loop" in str(error):
            error = UsageError(OUTSIDE)
        if error:
            self.abort(self.blame(error))
        elif not self.ending:
            self.ending, self.output = True, root.result()

    def _rewind(self, event: Event) -> None:
        rewind = self._history.rewinds[event["seq"]]
        for id, pending in self.pending.items():
            pending.reuse = rewind.results.get(id, pending.reuse or LOST)
        for id in rewind.started:
            self.number(id.rpartition("#")[0])
        for key, change in map(_memory_change, rewind.memory):
            self._changed[key].append(change)
        refund = self.on_retry(rewind.spent)
        for call in rewind.made:
            self._reusable[call["id"].rpartition("#")[0]].append(
                (call, rewind.results.get(call["id"], LOST), refund)
            )

    def _drift(self, expected: dict[str, Event]) -> Drift:
        def named(ids: Any, others: Any) -> str:
            calls = [id.rpartition(":")[0].replace(":", " ", 1) for id in ids if id not in others]
            return ", ".join(dict.fromkeys(calls)) or "nothing more"

        was, now = named(expected, self._started), named(self._started, expected)
        change = (
            f"{was} has other arguments or another schema"
            if was == now
            else f"it recorded {was}, but the code now starts {now}"
        )
        if self.error:
            change += f" and raises {describe(self.error)}"
        return Drift(
            f"Run {self.run_id} no longer matches its code: {change}. The run is intact. "
            "Restore the old code, and register the new code beside it with another `version`. If the "
            "code has not changed, it reads a clock, a random value or outside state: "
            "move that into a tool."
        )


def _memory_change(event: Event) -> tuple[str, str]:
    memory = event.get("memory")
    return (memory["key"], digest(memory["value"], memory["source"])) if memory else (event["key"], "")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            yield from _causes(member)
        error = error.__cause__
