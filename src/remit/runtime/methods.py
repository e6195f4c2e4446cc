"""The methods of `Runtime` that start, continue and look at runs."""

import asyncio
import difflib
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from functools import partial
from typing import Any, Self, TypedDict, TypeVar, Unpack, get_args, overload

from remit.controls.budget import Budget, checked_budget
from remit.controls.lifecycle import checked_signature
from remit.controls.pools import Pool, distinct
from remit.controls.step import Step, StepLike
from remit.controls.tools import Tool
from remit.controls.waiting import checked_key
from remit.engine.codec import ANY
from remit.errors import UsageError
from remit.journal import clock, forks, inbox, rows, staff_actions, waits
from remit.journal import events as journal
from remit.journal.batches import Connection
from remit.journal.chat_records import ExportedChat
from remit.journal.encoding import dumps, encode
from remit.journal.requests import Decision, Request
from remit.journal.rows import RunRow
from remit.journal.schema import VERSION
from remit.journal.search import RunFilter
from remit.journal.store import Store
from remit.journal.transient import Transient
from remit.runtime.chat import Chat
from remit.runtime.deciding import check_content, check_form
from remit.runtime.guarded.functions import Guarded
from remit.runtime.loops import BackgroundLoop, stops_when_the_caller_returns
from remit.runtime.opening import Retrying
from remit.runtime.operations import Operations, checked_limit, checked_search, timestamp
from remit.runtime.readers import Readers, checked_cursor
from remit.runtime.run import Run, Status, view
from remit.runtime.runner import Models, Runner, refuse_workflow_code
from remit.runtime.stream import Event
from remit.runtime.trace import Node, build_trace
from remit.runtime.worker import Worker

A = TypeVar("A")
B = TypeVar("B")


class RunOptions(TypedDict, total=False):
    id: str | None
    context: Any
    """JSON that is stored with the run, and reaches tools as `Context.data`."""
    budget: Budget | None
    subject: str | None
    """Whom the run is about. It can reach that subject's memory, and no other."""
    trust_input: bool
    """False if the input is somebody else's text, such as an email, and so no source for `needs_source`.
    The default is True, except for a run that a tool starts."""


def check_options(function: str, given: Iterable[str]) -> None:
    """Raise `TypeError`, as Python would, for a keyword that is not one of `RunOptions`."""
    known = RunOptions.__annotations__
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            advice = f"Did you mean {close[0]!r}?" if close else f"It takes: {', '.join(known)}."
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}. {advice}")


class AsyncRuntime(Operations):
    def __init__(
        self,
        store: str | os.PathLike[str],
        workflows: Iterable[StepLike[Any, Any]] = (),
        *,
        deps: Any = None,
        models: Models | None = None,
        on_request: Callable[[Request], object] | None = None,
        pools: Iterable[Pool] = (),
        strict: bool = False,
    ) -> None:
        if not isinstance(strict, bool):
            raise UsageError(f"`strict` is True or False, not {strict!r}.")
        self._store = Transient() if store == ":memory:" else Store(os.fspath(store))
        self._readers = Readers(self._store)
        self._runner = Runner(
            self._store,
            workflows,
            deps,
            models,
            distinct(pools),
            on_request,
            self._readers.hear,
            strict=strict,
        )
        self._background = BackgroundLoop(at_exit=self._runner.close)
        self._worker: Worker | None = None
        forks.watch(self)

    def _after_fork(self) -> None:
        self._worker = None

    @property
    def deps(self) -> Any:
        return self._runner.deps

    @deps.setter
    def deps(self, deps: Any) -> None:
        self._runner.deps = deps

    @property
    def workflows(self) -> tuple[Step[Any, Any], ...]:
        """Those that it was given."""
        return self._runner.steps.listed

    @property
    def store(self) -> str:
        """Where the runs are kept: an absolute path, ":memory:", or a URL without its password."""
        return self._store.db.name

    @overload
    async def run(
        self, step: Tool[..., B], input: Any, *, queue: bool = False, **options: Unpack[RunOptions]
    ) -> Run[B]: ...
    @overload
    async def run(
        self,
        step: Callable[[A], Awaitable[B]],
        input: A,
        *,
        queue: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run[B]: ...
    @overload
    async def run(
        self, step: Callable[[A], B], input: A, *, queue: bool = False, **options: Unpack[RunOptions]
    ) -> Run[B]: ...
    async def run(
        self, step: StepLike[Any, Any], input: Any, *, queue: bool = False, **options: Unpack[RunOptions]
    ) -> Run[Any]:
        """Run a step until it ends or waits.

        The same `id` with the same workflow, input and context is the same run. With anything else it is a
        `Conflict`. Cancelling this call leaves the run ready to be resumed. With `queue`, the run is only
        stored, for a worker to take.
        """
        check_options("run", options)
        if queue:
            return await self.start(step, input, queue=True, **options)
        id, own = await self._runner.create(step, input, **options)
        row = await self._runner.advance(id, as_starter=True)
        return view(row, own if own.version == row.version else self._runner.step_of(row))

    @overload
    async def start(
        self, step: Tool[..., B], input: Any, *, queue: bool = False, **options: Unpack[RunOptions]
    ) -> Run[B]: ...
    @overload
    async def start(
        self,
        step: Callable[[A], Awaitable[B]],
        input: A,
        *,
        queue: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run[B]: ...
    @overload
    async def start(
        self, step: Callable[[A], B], input: A, *, queue: bool = False, **options: Unpack[RunOptions]
    ) -> Run[B]: ...
    async def start(
        self, step: StepLike[Any, Any], input: Any, *, queue: bool = False, **options: Unpack[RunOptions]
    ) -> Run[Any]:
        """Like `run`, but return once the run is stored, and work on it in the background.

        With `queue`, or while this runtime is at `work`, the run is left for a worker to take.
        """
        check_options("start", options)
        if stops_when_the_caller_returns():
            return await self._background.run(self.start(step, input, queue=queue, **options))
        queue = queue or bool(self._worker and Step.of(step) in self.workflows)
        id, _ = await self._runner.create(step, input, queue=queue, **options)
        run = await self.get(id)
        if not queue:
            self._runner.in_background(id, as_starter=True).add_done_callback(partial(self._log_failure, id))
        elif self._worker:
            self._worker.wake()
        return run

    @overload
    def stream(self, run_id: str, /, *, after: int = -1, resume: bool = True) -> AsyncIterator[Event]: ...
    @overload
    def stream(
        self, step: StepLike[A, Any], input: A, /, *, after: int = -1, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Event]: ...
    async def stream(
        self, what: Any, /, *input: Any, after: int = -1, resume: bool = True, **options: Any
    ) -> AsyncIterator[Event]:
        """Start a run, or resume the one with this id, and yield its events until it ends or waits.

        `after` is an earlier event's cursor. With `resume=False` this only watches. The run goes on in the
        background, so a reader that leaves does not stop it.
        """
        check_options("stream", options.keys() - {"queue"})
        checked_cursor(after)
        if not (resume or isinstance(what, str)):
            raise UsageError("With resume=False, give the id of the run to watch.")
        id = what if isinstance(what, str) else (await self._runner.create(what, *input, **options))[0]
        start = partial(self._runner.in_background, id, as_starter=not isinstance(what, str))
        takes_it_on = resume and not options.get("queue")
        async with aclosing(
            self._readers.follow(id, after, self.get, start if takes_it_on else None)
        ) as events:
            async for event in events:
                yield event

    def chat(
        self,
        step: StepLike[Any, Any],
        id: str,
        *,
        subject: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
    ) -> Chat:
        """A handle on a stored conversation. Making it touches nothing, and the first message creates it.

        Args:
            step: What answers each message: an agent, or a workflow that leads to agents.
            id: The chat's.
            subject: Whom it is about. That cannot change, and a handle with another gets a `Conflict`.
            context: As for a run. With None, a message has that of the one before.
            budget: For the whole conversation. With None, a message has that of the one before.

        Raises:
            UsageError: The id or the subject is not valid.
        """
        return Chat(self, step, id, subject, context, budget)

    def guarded(
        self,
        tool: Tool[..., Any],
        *,
        conversation: str | Callable[[], str] | None = None,
        subject: str | Callable[[], str | None] | None = None,
        context: Any = None,
        wait: float = 0,
    ) -> Callable[..., Coroutine[Any, Any, Any]]:
        """A plain async function for another framework's agent, whose every call goes through the gate.

        It has the tool's name, signature and docstring. It returns the tool's result, or else text that tells
        the model that the call was refused or is pending. In one conversation, the same write with the same
        arguments is one write, unless the tool is `repeatable`.

        Args:
            tool: List it in `workflows` too, so that a worker can finish a call that is approved later.
            conversation: Names the agent's conversation. Without it, all of a subject's calls are one.
            subject: Whom the call is about.
            context: As for a run. It is the only place in which Remit can find the user's own words.
            wait: For how many seconds a call waits for a person, before it says that it is pending.

        `conversation`, `subject` and `context` may be functions of no arguments, asked at each call.

        Raises:
            UsageError: An argument is not valid, or another tool of that name is in `workflows`.
        """
        return Guarded(self._runner, tool, conversation, subject, context, wait).as_async()

    async def send_event(self, key: str, value: Any = None, *, id: str | None = None) -> bool:
        """Give an event to the run that waits for its key, and mark that run ready. This needs no code.

        If no run is waiting, the event is kept for 30 days, for the first that does.

        Args:
            key: As in `wait_for_event`.
            value: Anything that can be stored as JSON, of up to 1,000,000 bytes.
            id: The sender's id for the event. Another with the same key and id is ignored for 30 days.

        Returns:
            Whether the event is new.

        Raises:
            UsageError: An argument is not valid, or the value is too large.
        """
        return (await self._send_event(key, value, id))[0]

    async def _send_event(self, key: str, value: Any, id: str | None) -> tuple[bool, str | None]:
        refuse_workflow_code()
        key = checked_key(key, "An event's key")
        id = None if id is None else checked_key(id, "An event's id")
        stored = ANY.dump(value, "An event's value")
        if (size := len(dumps(stored).encode())) > waits.MAX_BYTES:
            raise UsageError(f"An event's value has {size:,} bytes, and the limit is {waits.MAX_BYTES:,}.")
        is_new, run_id = await self._store.db.run(lambda db: waits.send(db, key, stored, id))
        if run_id:
            self._tell_of_news(run_id)
        return is_new, run_id

    def _tell_of_news(self, run_id: str) -> None:
        self._runner.nudge(run_id)
        if self._worker:
            self._worker.wake()

    async def resume(self, id: str) -> Run[Any]:
        """Continue a run until it finishes or has to wait. One that has a live owner is left alone."""
        return self._view(await self._runner.advance(id))

    async def retry(
        self, id: str, *, budget: Budget | None = None, by: str | None = None, queue: bool = False
    ) -> Run[Any]:
        """Like `resume`, but also continues a run that failed, or that a budget or a pool stopped.

        It goes on from the call that failed or was refused, and finished work is kept.

        Args:
            id: The run's.
            budget: New limits, as totals that include what has been spent. Without them, a run that a
                budget stopped stays as it is.
            by: The name of the person who asked for it, which the trace shows.
            queue: Only store the retry, for a worker to take. That needs none of the run's code.

        Raises:
            Conflict: A saga or the run's own code may have undone its work. Or `budget` is given, and the
                run has not ended, or something other than a budget or a pool stopped it.
            UsageError: `budget` does not raise the limit that stopped the run.
        """
        by = None if by is None else checked_signature(by)
        row = await self._runner.retry(id, Retrying(checked_budget(budget), by, queue))
        if queue:
            self._tell_of_news(id)
        return self._view(row)

    async def decide(
        self,
        request_id: str,
        choice: str,
        *,
        by: str,
        note: str = "",
        value: Any = None,
        arguments: Mapping[str, Any] | None = None,
        validate: bool = False,
    ) -> Decision:
        """Decide a request for good, and mark its run ready. This needs none of the run's code.

        Args:
            request_id: The request's id.
            choice: One of its options.
            by: The name of the person who decided.
            note: Their reason.
            value: A question's answer, the result of a write that happened, or a budget's new limit.
            arguments: Edits to the call that the choice approves.
            validate: Refuse now an edit or a value that the run would refuse. Otherwise it is stored, and
                the run asks again. If this runtime lacks the run's code, only the type is checked.

        Returns:
            The decision that stands. The same one again changes nothing.

        Raises:
            NotFound: There is no such request.
            UsageError: The decision is not valid, and nothing was stored.
            Conflict: The request is closed or was decided otherwise, or this person has approved its call.
        """
        request = await self.request(request_id)
        decision = Decision(choice, by, str(note), value, dict(arguments) if arguments else None)
        check_form(request, decision)
        data = ANY.dump(vars(decision), "The decision")
        if validate:
            await check_content(self._runner, request, Decision(**data))
        stored = await self._store.decide(request_id, data | {"at": clock.now()})
        self._tell_of_news(request.run_id)
        return Decision.from_json(stored)

    async def cancel(self, id: str, *, undo: bool = True, by: str | None = None) -> Run[Any]:
        """End a run. A write in flight finishes first, so it may still be running.

        This needs the run's code only to undo an open saga. A runtime that lacks it leaves that to a worker,
        and until then the run is `cancelling`.

        Args:
            id: The run's.
            undo: False leaves a saga's writes as they are, for when its code can no longer run.
            by: The name of the person who asked for it, which the trace shows.
        """
        by = None if by is None else checked_signature(by)
        return self._view(await self._runner.cancel(id, undo=undo, by=by))

    async def work(
        self, *, concurrency: int = 32, drain: float = 30, stop: asyncio.Event | None = None
    ) -> None:
        """Take ready runs on, up to `concurrency` at once, until `stop` is set or SIGTERM comes.

        Runs in progress then have `drain` seconds to end or wait, and the rest are left ready to be resumed.
        """
        await self._work(Worker(self._runner, concurrency, drain, stop))

    async def _work(self, worker: Worker) -> None:
        if self._worker:
            raise UsageError("This runtime is already at work.")
        self._worker = worker
        try:
            await self._worker.work()
        finally:
            self._worker = None

    async def get(self, id: str) -> Run[Any]:
        """The run as it is now. Raises `NotFound` if there is none."""
        return self._view(await self._store.get(id))

    async def runs(
        self,
        *,
        status: Status | None = None,
        workflow: str | None = None,
        subject: str | None = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> list[Run[Any]]:
        """Runs, newest first.

        Args:
            status: Only those with this status.
            workflow: Only those of the workflow with this name.
            subject: Only those about exactly this subject.
            search: Only those whose id or subject holds this text, in any case.
            since: Only those that began at or after this moment. With no time zone, it is local time.
            until: Only those that began before this one.
            limit: The most to return. None is all of them.
            before: For the next page, the id of the last run of this one.

        Raises:
            UsageError: A filter is not valid.
            NotFound: No run has the id `before`.
        """
        if status not in (None, *get_args(Status)):
            raise UsageError(f"Unknown status {status!r}. It is one of: {', '.join(get_args(Status))}.")
        times = timestamp(since, "since"), timestamp(until, "until")
        wanted = RunFilter(status, workflow, subject, checked_search(search), *times)
        return [self._view(row) for row in await self._store.runs(wanted, checked_limit(limit), before)]

    async def requests(
        self,
        *,
        run_id: str | None = None,
        audiences: Collection[str] | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[Request]:
        """Open requests, oldest first. For the next page, pass the last one's id as `after`.

        With `audiences`, those for any other audience are left out.
        """
        audiences = None if audiences is None else ["", *audiences]
        return await self._store.requests(run_id, audiences, checked_limit(limit), after)

    async def request(self, id: str) -> Request:
        """One request, open or not, with its `decision` if it has one."""
        return await self._store.request(id)

    async def trace(self, id: str) -> Node:
        """The run as a tree of steps, calls, requests and decisions, each with its cost."""

        def read(db: Connection) -> tuple[Any, ...]:
            row = rows.find_run(db, id)
            events = rows.read_events(db, row.num)
            return row, events, inbox.of_run(db, row.num), staff_actions.on_run(db, row.num)

        row, *history = await self._store.db.run(read, writes=False)
        return build_trace(self._view(row), *history)

    async def export(self, id: str) -> dict[str, Any]:
        """A run's whole journal as JSON, for `remit.testing.replay` and `fork`."""
        events = await self._store.events(id)
        exported = {"remit_journal": VERSION, "run_id": id, "events": [encode(event) for event in events]}
        if journal.creation_of(events).chat:
            read = partial(ExportedChat.export, run=await self._store.get(id), events=events)
            exported["chat"] = await self._store.db.run(read, writes=False)
        return exported

    async def close(self) -> None:
        """Interrupt the runs in progress, leaving them ready to be resumed, and close the store."""
        if self._background.is_elsewhere:
            await self._background.run(self._stop_work())
        await self._stop_work()
        await self._store.close()

    async def _stop_work(self) -> None:
        """It waits only for the work that is on the caller's loop."""
        if self._worker:
            await self._worker.abandon()
        await self._runner.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _log_failure(self, id: str, task: "asyncio.Task[RunRow]") -> None:
        """As a method it keeps the runtime, and so its background loop, alive until the task ends."""
        if not task.cancelled() and task.exception():
            logging.getLogger("remit").error("Run %s could not go on", id, exc_info=task.exception())

    def _view(self, row: RunRow) -> Run[Any]:
        return view(row, self._runner.step_of(row))
