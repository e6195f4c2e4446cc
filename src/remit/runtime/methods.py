"""The methods of `Runtime` that start, continue and end runs."""

import asyncio
import logging
import os
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, Self, TypedDict, TypeVar, overload

from remit.controls.budget import Budget, checked_budget
from remit.controls.lifecycle import checked_signature
from remit.controls.pools import Pool, distinct
from remit.controls.step import Step, StepLike
from remit.controls.tools import Tool
from remit.controls.waiting import checked_key
from remit.engine.codec import ANY
from remit.errors import UsageError
from remit.journal import clock, forks, waits
from remit.journal.encoding import dumps
from remit.journal.requests import Decision, Request
from remit.journal.rows import RunRow
from remit.journal.store import Store
from remit.journal.transient import Transient
from remit.runtime.chat import Chat
from remit.runtime.deciding import check_content, check_form
from remit.runtime.guarded.functions import Guarded
from remit.runtime.keywords import suggests_keywords
from remit.runtime.loops import BackgroundLoop, stops_when_the_caller_returns
from remit.runtime.opening import Retrying
from remit.runtime.operations import Operations
from remit.runtime.queries import Queries
from remit.runtime.readers import Readers, checked_cursor
from remit.runtime.run import Run, view
from remit.runtime.runner import Models, Runner, refuse_workflow_code
from remit.runtime.stream import Event
from remit.runtime.worker import Worker

A = TypeVar("A")
B = TypeVar("B")


class RunOptions(TypedDict, total=False):
    """Keyword arguments of `Runtime.run`, for annotating a dict of them. That method describes each key."""

    id: str | None
    context: Any
    """JSON that is stored with the run, and reaches tools as `Context.data`."""
    budget: Budget | None
    subject: str | None
    """Whom the run is about. It can reach that subject's memory, and no other."""
    trust_input: bool
    """False if the input is somebody else's text, such as an email, and so no source for `needs_source`.
    The default is True, except for a run that a tool starts."""


class AsyncRuntime(Queries, Operations):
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
        cached_runs: int = 0,
    ) -> None:
        if not isinstance(strict, bool):
            raise UsageError(f"`strict` must be True or False, not {strict!r}.")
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
            cached_runs=cached_runs,
        )
        # Paused code must be unwound on its own loop, even if this runtime is never closed.
        weakref.finalize(self, self._runner.parked.close)
        self._background = BackgroundLoop(at_exit=self._runner.close)
        self._worker: Worker | None = None
        forks.watch(self)

    def _after_fork(self) -> None:
        self._worker = None

    @property
    def deps(self) -> Any:
        """The live objects that tools read as `Context.deps`. Assign to it to replace them."""
        return self._runner.deps

    @deps.setter
    def deps(self, deps: Any) -> None:
        self._runner.deps = deps

    @property
    def workflows(self) -> tuple[Step[Any, Any], ...]:
        """The steps that were given as `workflows`."""
        return self._runner.steps.listed

    @property
    def store(self) -> str:
        """Where the runs are kept: an absolute path, ":memory:", or a URL without its password."""
        return self._store.db.name

    @overload
    async def run(
        self,
        step: Tool[..., B],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    async def run(
        self,
        step: Callable[[A], Awaitable[B]],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    async def run(
        self,
        step: Callable[[A], B],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @suggests_keywords
    async def run(
        self,
        step: StepLike[Any, Any],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[Any]:
        """Start a run of a step, and return once it has finished or has to wait.

        An exception in the step is not raised here: look at the run's `status` and `error`. Cancelling this
        call leaves the run ready to be resumed.

        Args:
            step: A workflow, an agent, a pattern, a tool or a plain function of one input.
            input: The step's input, which is stored as JSON. A tool of several parameters takes a dict of
                them.
            id: An id for the run, of up to 200 characters. Starting the same id again with the same step,
                input and context gives the same run, so a request that is delivered twice acts once. With
                None, Remit makes one.
            context: JSON that is stored with the run. Tools and hooks read it as `Context.data`.
            budget: Limits on the whole run. `Budget` gives the defaults that apply without them.
            subject: Whom the run is about, such as a customer's id. Memory, `per="subject"` and
                `Runtime.erase` go by it. With None, it comes from the context if the workflow names a
                `subject` key.
            trust_input: False if the input is somebody else's text, such as an email, and so is no source for
                `needs_source`. None means True, except in a run that a tool starts.
            queue: Whether only to store the run and return at once, leaving it for a worker to take.

        Returns:
            The run. If its status is "done", it has an `output`. If it is "waiting", see its `requests`.

        Raises:
            UsageError: The input or an option is not valid, another step with this name and version is in
                `workflows`, or the caller is workflow code.
            Conflict: `id` belongs to a different run, or to one that was erased or pruned.
            Drift: `id` is that of a stored run whose journal no longer matches the code.
        """
        if queue:
            return await self.start(
                step,
                input,
                id=id,
                context=context,
                budget=budget,
                subject=subject,
                trust_input=trust_input,
                queue=True,
            )
        id, own = await self._runner.create(
            step, input, id=id, context=context, budget=budget, subject=subject, trust_input=trust_input
        )
        row = await self._runner.advance(id, as_starter=True)
        return view(row, own if own.version == row.version else self._runner.step_of(row))

    @overload
    async def start(
        self,
        step: Tool[..., B],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    async def start(
        self,
        step: Callable[[A], Awaitable[B]],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    async def start(
        self,
        step: Callable[[A], B],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @suggests_keywords
    async def start(
        self,
        step: StepLike[Any, Any],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[Any]:
        """Start a run of a step in the background, and return as soon as it is stored.

        Args:
            step: A workflow, an agent, a pattern, a tool or a plain function of one input.
            input: The step's input, which is stored as JSON. A tool of several parameters takes a dict of
                them.
            id: An id for the run, of up to 200 characters. Starting the same id again with the same step,
                input and context gives the same run, so a request that is delivered twice acts once. With
                None, Remit makes one.
            context: JSON that is stored with the run. Tools and hooks read it as `Context.data`.
            budget: Limits on the whole run. `Budget` gives the defaults that apply without them.
            subject: Whom the run is about, such as a customer's id. Memory, `per="subject"` and
                `Runtime.erase` go by it. With None, it comes from the context if the workflow names a
                `subject` key.
            trust_input: False if the input is somebody else's text, such as an email, and so is no source for
                `needs_source`. None means True, except in a run that a tool starts.
            queue: Whether to leave the run for a worker to take. While this runtime's own `work` is running,
                a run of one of its `workflows` is always left for a worker.

        Returns:
            The run as it was stored. Follow it with `get` or `stream`.

        Raises:
            UsageError: The input or an option is not valid, another step with this name and version is in
                `workflows`, or the caller is workflow code.
            Conflict: `id` belongs to a different run, or to one that was erased or pruned.
        """
        if stops_when_the_caller_returns():
            starting: Coroutine[Any, Any, Run[Any]] = self.start(
                step,
                input,
                id=id,
                context=context,
                budget=budget,
                subject=subject,
                trust_input=trust_input,
                queue=queue,
            )
            return await self._background.run(starting)
        queue = queue or bool(self._worker and Step.of(step) in self.workflows)
        id, _ = await self._runner.create(
            step,
            input,
            id=id,
            context=context,
            budget=budget,
            subject=subject,
            trust_input=trust_input,
            queue=queue,
        )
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
        self,
        step: StepLike[A, Any],
        input: A,
        /,
        *,
        after: int = -1,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> AsyncIterator[Event]: ...
    @suggests_keywords
    async def stream(
        self,
        what: Any,
        /,
        *input: Any,
        after: int = -1,
        resume: bool = True,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> AsyncIterator[Event]:
        """Start or resume a run, and yield its events until it finishes or has to wait.

        Call it as `stream(step, input)` or as `stream(run_id)`. The run goes on in the background, so a
        reader that leaves does not stop it.

        Args:
            what: A step to start, or the id of a stored run.
            *input: The step's one input. Leave it out after a run's id.
            after: The `cursor` of an earlier event. Only the events after it are yielded, and -1 is all of
                them.
            resume: With a run's id, False only watches the run and does not continue it.
            id: For a new run, as in `Runtime.run`.
            context: For a new run, as in `Runtime.run`.
            budget: For a new run, as in `Runtime.run`.
            subject: For a new run, as in `Runtime.run`.
            trust_input: For a new run, as in `Runtime.run`.
            queue: Whether to leave the run for a worker to take, and only watch it.

        Yields:
            The events of `remit.events`, in order. The last is always `Finished`, which has the `Run`.

        Raises:
            UsageError: An argument is not valid, or `resume=False` is given with a step.
            NotFound: There is no such run, or its workflow is not in `workflows`.
            Conflict: `id` belongs to a different run, or to one that was erased or pruned.
            Drift: The run's journal no longer matches the code.
        """
        checked_cursor(after)
        if not (resume or isinstance(what, str)):
            raise UsageError("With resume=False, give the id of the run to watch.")
        if isinstance(what, str):
            id = what
        elif len(input) != 1:
            raise TypeError(f"stream() takes a step and one input, but was given {len(input)} inputs.")
        else:
            id, _ = await self._runner.create(
                what,
                input[0],
                id=id,
                context=context,
                budget=budget,
                subject=subject,
                trust_input=trust_input,
                queue=queue,
            )
        start = partial(self._runner.in_background, id, as_starter=not isinstance(what, str))
        takes_it_on = resume and not queue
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
        """Get a handle on a stored conversation. Nothing is stored until it is first used to send a message.

        Args:
            step: What answers each message: an agent, or a workflow that leads to agents.
            id: The chat's id, of up to 200 characters. Any process reaches the same chat by it.
            subject: Whom the chat is about. That cannot change: a handle with another subject gets a
                `Conflict` when it is used.
            context: JSON that tools read as `Context.data`. With None, a message has that of the one before.
            budget: Limits on the whole conversation. With None, a message has those of the one before.

        Returns:
            The chat, whose `send` takes the user's messages.

        Raises:
            UsageError: The id, the subject or the budget is not valid.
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
        """Wrap a tool as a plain async function, for an agent in another framework.

        Every call of the function passes the tool's guards, caps and approvals, and each write is recorded in
        the ledger. Within one conversation, the same write with the same arguments happens once, unless the
        tool is `repeatable`.

        `conversation`, `subject` and `context` may each be a function of no arguments, which is called for
        every call of the tool.

        Args:
            tool: The tool. List it in `workflows` too, so that a worker can finish a call that is approved
                later.
            conversation: The id of the agent's conversation. With None, all of a subject's calls count as one
                conversation.
            subject: Whom the call is about, such as a customer's id.
            context: JSON that the tool and its hooks read as `Context.data`. It is the only place in which
                Remit can find the user's own words, for `needs_source`.
            wait: For how many seconds a call waits for a person before it says that it is pending.

        Returns:
            A function with the tool's name, signature and docstring. It returns the tool's result, or else
                text that tells the model that the call was refused or is pending.

        Raises:
            UsageError: An argument is not valid, or the runtime has another tool of that name.
        """
        return Guarded(self._runner, tool, conversation, subject, context, wait).as_async()

    async def send_event(self, key: str, value: Any = None, *, id: str | None = None) -> bool:
        """Give an outside event to the run that is waiting for it, and mark that run ready to be resumed.

        This does not need the run's code. If no run is waiting, the event is kept for 30 days, for the first
        run that waits for its key.

        Args:
            key: The key that the run gave to `wait_for_event`, such as "payment:INV-7".
            value: Anything that can be stored as JSON, of up to 1,000,000 bytes.
            id: The sender's id for the event. Another with the same key and id is ignored for 30 days. With
                None, every event is new.

        Returns:
            Whether the event is new.

        Raises:
            UsageError: An argument is not valid, the value is too large, or the caller is workflow code.
        """
        return (await self._send_event(key, value, id))[0]

    async def _send_event(self, key: str, value: Any, id: str | None) -> tuple[bool, str | None]:
        refuse_workflow_code()
        key = checked_key(key, "An event's key")
        id = None if id is None else checked_key(id, "An event's id")
        stored = ANY.dump(value, "An event's value")
        if (size := len(dumps(stored).encode())) > waits.MAX_BYTES:
            raise UsageError(
                f"An event's value has {size:,} bytes, and the limit is {waits.MAX_BYTES:,}. Send a "
                "reference to the data, and let a tool fetch it."
            )
        is_new, run_id = await self._store.db.run(lambda db: waits.send(db, key, stored, id))
        if run_id:
            self._tell_of_news(run_id)
        return is_new, run_id

    def _tell_of_news(self, run_id: str) -> None:
        self._runner.nudge(run_id)
        if self._worker:
            self._worker.wake()

    async def resume(self, id: str) -> Run[Any]:
        """Continue a run until it finishes or has to wait.

        A run that has ended, or that a live process is already working on, is returned as it is.

        Args:
            id: The run's id.

        Returns:
            The run as it is afterwards.

        Raises:
            NotFound: There is no such run, or its workflow and version are not in `workflows`.
            Drift: The run's journal no longer matches the code. The run is left as it was.
        """
        return self._view(await self._runner.advance(id))

    async def retry(
        self, id: str, *, budget: Budget | None = None, by: str | None = None, queue: bool = False
    ) -> Run[Any]:
        """Continue a run that failed, or that a budget or a pool stopped.

        The run goes on from the call that failed or was refused, and its finished work is kept. For any other
        run, this does the same as `resume`.

        Args:
            id: The run's id.
            budget: New limits, as totals that include what has been spent. With None, a run that a budget
                stopped stays as it is.
            by: The name of the person who asked for the retry, which the trace shows.
            queue: Whether only to store the retry, for a worker to take. That does not need the run's code.

        Returns:
            The run as it is afterwards.

        Raises:
            NotFound: There is no such run, or its workflow and version are not in `workflows`.
            Conflict: A saga or the run's own code may have undone its work. Or `budget` is given, and the run
                has not ended, or something other than a budget or a pool stopped it.
            UsageError: `budget` does not raise the limit that stopped the run.
            Drift: The run's journal no longer matches the code.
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
        """Store a person's final decision on a request, and mark its run ready to be resumed.

        This does not continue the run: call `resume`, or leave that to a worker. It does not need the run's
        code, and it does not check that `by` belongs to the request's audience.

        Args:
            request_id: The request's id.
            choice: One of the request's `options`, such as "approve" or "reject".
            by: The name of the person who decided.
            note: Their reason.
            value: A question's answer, the result of a write that happened, or a budget's new limit.
            arguments: New values for some of the arguments of the call that the choice approves.
            validate: Whether to refuse at once an edit or a value that the run would refuse. If False, it is
                stored, and the run asks again. If this runtime lacks the run's code, only the type is
                checked.

        Returns:
            The decision that stands. Sending the same one again changes nothing.

        Raises:
            NotFound: There is no such request.
            UsageError: The decision is not valid, and nothing was stored.
            Conflict: The request is closed or was decided otherwise, or this person has already approved its
                call.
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
        """End a run, and close its open requests. A run that has already ended is left as it is.

        A write in flight finishes first. The run's code is needed only to undo an open saga, and a runtime
        that lacks the code leaves that to a worker.

        Args:
            id: The run's id.
            undo: Whether an open saga's writes are undone. Pass False if its code can no longer run.
            by: The name of the person who asked for it, which the trace shows.

        Returns:
            The run. If it has not ended yet, its `cancelling` is True.

        Raises:
            NotFound: There is no such run.
            UsageError: `by` is not a valid name.
            Drift: A saga has to be undone, and the run's journal no longer matches the code.
        """
        by = None if by is None else checked_signature(by)
        return self._view(await self._runner.cancel(id, undo=undo, by=by))

    async def work(
        self, *, concurrency: int = 32, drain: float = 30, stop: asyncio.Event | None = None
    ) -> None:
        """Be a worker: continue each run of `workflows` as it becomes ready, until told to stop.

        A run is ready when it is queued, a request is decided, an event or a deadline comes, a sleep ends or
        its process has died.

        Args:
            concurrency: The most runs to work on at once.
            drain: For how many seconds the runs in progress may go on once the worker is told to stop. Those
                that have not finished or begun to wait by then are left ready to be resumed.
            stop: Set this event to stop the worker. In the main thread SIGTERM stops it too, unless the
                application has a handler of its own.

        Raises:
            UsageError: An argument is not valid, or this runtime is already working.
        """
        await self._work(Worker(self._runner, concurrency, drain, stop))

    async def _work(self, worker: Worker) -> None:
        if self._worker:
            raise UsageError(
                "This runtime is already at work: an earlier call of `work()` has not returned. To work on "
                "more runs at once, raise its `concurrency` or start another process."
            )
        self._worker = worker
        try:
            await self._worker.work()
        finally:
            self._worker = None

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
