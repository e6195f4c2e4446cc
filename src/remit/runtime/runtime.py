"""The application's handle on its runs."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, Self, TypedDict, TypeVar, Unpack, get_args, overload

from remit.controls.budget import Budget
from remit.controls.memory import Memory
from remit.controls.requests import DEADLINE, Decision, Request
from remit.controls.scope import CURRENT, RunState
from remit.controls.step import Step, StepLike
from remit.engine.driver import Driver
from remit.engine.values import ANY
from remit.errors import NotFound, UsageError
from remit.journal.events import ENDED
from remit.journal.store import RunRow, Store
from remit.models import Model
from remit.models.names import model_named
from remit.runtime import lifecycle
from remit.runtime.run import Run, Status, view
from remit.runtime.stream import Event, Finished, Reader
from remit.runtime.trace import Node, build_trace

A = TypeVar("A")
B = TypeVar("B")
Models = Model | str | Mapping[str, Model | str]


class RunOptions(TypedDict, total=False):
    id: str | None
    context: Any
    """JSON that is stored with the run, and reaches tools as `Context.data`."""
    budget: Budget | None
    subject: str | None
    """Whom the run is about. It can reach that subject's memory, and no other."""


class _Owned:
    """A run that this runtime is working on."""

    task: "asyncio.Task[RunRow]"
    driver: Driver | None = None
    interrupted = False

    def interrupt(self) -> None:
        self.interrupted = True
        if self.driver:
            self.driver.interrupt()


class Runtime:
    """Runs steps and keeps their journals in `store`: a SQLite path, or ":memory:".

    `workflows` are the steps whose stored runs this runtime can resume. `deps` reaches tools as
    `Context.deps`. `models` swaps models: one for every agent, or a mapping from an agent's name or a model
    string. The store is opened on first use.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        workflows: Iterable[StepLike[Any, Any]] = (),
        *,
        deps: Any = None,
        models: Models | None = None,
    ) -> None:
        location = os.fspath(store)
        if not location or "://" in location:
            raise UsageError('A store is the path of a SQLite file, or ":memory:".')
        self.deps, self._models = deps, models
        self._store = Store(location)
        self._steps: dict[tuple[str, str], Step[Any, Any]] = {}
        self._own_steps: dict[str, Step[Any, Any]] = {}
        """The steps of unfinished runs that share their name with a different, registered step."""
        self._owned: dict[str, _Owned] = {}
        self._background: set[asyncio.Task[RunRow]] = set()
        self._readers: dict[str, list[Reader]] = {}
        self._store.watchers.append(partial(_tell_readers, self._readers))
        for step in map(Step.of, workflows):
            if self._steps.setdefault((step.name, step.version), step) is not step:
                raise UsageError(f"Two workflows are named {step.name}. Give one another name or version.")

    @property
    def store(self) -> str:
        """Where the runs are kept: an absolute path, or ":memory:"."""
        return str(self._store.db.path or ":memory:")

    @overload
    async def run(
        self, step: Callable[[A], Awaitable[B]], input: A, **options: Unpack[RunOptions]
    ) -> Run[B]: ...
    @overload
    async def run(self, step: Callable[[A], B], input: A, **options: Unpack[RunOptions]) -> Run[B]: ...
    async def run(self, step: StepLike[Any, Any], input: Any, **options: Unpack[RunOptions]) -> Run[Any]:
        """Run a step until it ends or waits.

        The same `id` with the same workflow, input and context is the same run. With anything else it is a
        `Conflict`. Cancelling this call leaves the run ready to be resumed.
        """
        id, own = await self._create(step, input, **options)
        row = await self._advance(id)
        return view(row, own if own.version == row.version else self._step_of(row))

    @overload
    async def start(
        self, step: Callable[[A], Awaitable[B]], input: A, **options: Unpack[RunOptions]
    ) -> Run[B]: ...
    @overload
    async def start(self, step: Callable[[A], B], input: A, **options: Unpack[RunOptions]) -> Run[B]: ...
    async def start(self, step: StepLike[Any, Any], input: Any, **options: Unpack[RunOptions]) -> Run[Any]:
        """Like `run`, but return once the run is stored, and work on it in the background."""
        id, _ = await self._create(step, input, **options)
        run = await self.get(id)
        self._in_background(id).add_done_callback(partial(_log_failure, id))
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
        if type(after) is not int:
            raise UsageError(f"`after` is an event's cursor, which is an int, and not {after!r}.")
        if not (resume or isinstance(what, str)):
            raise UsageError("With resume=False, give the id of the run to watch.")
        id = what if isinstance(what, str) else (await self._create(what, *input, **options))[0]
        reader = Reader(id, after)
        self._readers.setdefault(id, []).append(reader)
        try:
            if task := self._in_background(id) if resume else None:
                task.add_done_callback(reader.wake)
            while True:
                idle = task is None or task.done()
                run = await self.get(id)
                for event in reader.read(await self._store.events(id, reader.read_to)):
                    yield event
                if task and task.done() and not task.cancelled():
                    task.result()
                if idle and (run.status != "running" or (task and task.cancelled())):
                    yield Finished(id, reader.read_to, (), run)
                    return
                await reader.wait()
        finally:
            self._readers[id].remove(reader)
            if not self._readers[id]:
                del self._readers[id]

    async def resume(self, id: str) -> Run[Any]:
        """Take a run on until it ends or waits. One that has ended, or has a live owner, is left alone."""
        return self._view(await self._advance(id))

    async def retry(self, id: str) -> Run[Any]:
        """Like `resume`, but also takes a failed run on from the call that failed. Finished work is kept."""
        return self._view(await self._advance(id, retry=True))

    async def decide(
        self,
        request_id: str,
        choice: str,
        *,
        by: str,
        note: str = "",
        value: Any = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Decision:
        """Decide a request for good, and mark its run ready. This needs none of the run's code.

        `value` is a question's answer, the result of a write that happened, or a budget's new limit.
        `arguments` edits an approved call. The same decision again changes nothing; another is a `Conflict`.
        """
        request = await self.request(request_id)
        if choice not in request.options:
            raise UsageError(f"{choice!r} is not an option. Choose one of: {', '.join(request.options)}.")
        if not isinstance(by, str) or not by.strip() or by == DEADLINE:
            raise UsageError("A decision is signed: give the name of the person who made it in `by`.")
        if arguments and (request.kind, choice) != ("approval", "approve"):
            raise UsageError("Only an approval can edit a call's arguments.")
        if value is not None and request.kind == "approval":
            raise UsageError("An approval takes no `value`. To edit the call, pass `arguments`.")
        if unknown := set(arguments or ()) - set(request.arguments or ()):
            known = ", ".join(request.arguments or ())
            raise UsageError(f"{request.tool} has no argument {min(unknown)!r}. It has: {known}.")
        decision = {
            "choice": choice,
            "by": by,
            "note": str(note),
            "value": value,
            "arguments": arguments or None,
        }
        stored = await self._store.decide(
            request_id, ANY.dump(decision, "The decision") | {"at": time.time()}
        )
        self._nudge(request.run_id)
        return Decision.from_json(stored)

    async def cancel(self, id: str) -> Run[Any]:
        """End a run, with none of its code. A write in flight finishes first, so it may still be running."""
        await self._store.cancel(id)
        self._nudge(id)
        give_up = time.monotonic() + 1
        while (row := await self._advance(id)).status not in ENDED and time.monotonic() < give_up:
            await asyncio.sleep(0.02)
        return self._view(row)

    async def get(self, id: str) -> Run[Any]:
        return self._view(await self._store.get(id))

    async def runs(
        self,
        *,
        status: Status | None = None,
        workflow: str | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> list[Run[Any]]:
        """Runs, newest first. For the next page, pass the last one's id as `before`."""
        if status not in (None, *get_args(Status)):
            raise UsageError(f"Unknown status {status!r}. It is one of: {', '.join(get_args(Status))}.")
        return [self._view(row) for row in await self._store.runs(status, workflow, _limit(limit), before)]

    async def requests(
        self, *, run_id: str | None = None, limit: int | None = None, after: str | None = None
    ) -> list[Request]:
        """Open requests, oldest first. For the next page, pass the last one's id as `after`."""
        return [Request.from_json(each) for each in await self._store.requests(run_id, _limit(limit), after)]

    async def request(self, id: str) -> Request:
        """One request, open or not, with its `decision` if it has one."""
        return Request.from_json(await self._store.request(id))

    async def trace(self, id: str) -> Node:
        """The run as a tree of steps, calls, requests and decisions, each with its cost."""
        return build_trace(await self.get(id), await self._store.events(id))

    async def memories(self, subject: str) -> list[Memory]:
        """What is kept about a subject and has not expired."""
        return [Memory.from_json(each) for each in await self._store.memories(subject, None)]

    async def forget(self, subject: str, key: str | None = None) -> int:
        """Delete one of a subject's memories, or all of them. Returns how many there were."""
        return await self._store.forget(subject, key)

    async def close(self) -> None:
        """Interrupt the runs in progress, leaving them ready to be resumed, and close the store."""
        for task in self._background:
            task.cancel()
        for owned in self._owned.values():
            owned.interrupt()
        tasks = [*self._background, *(owned.task for owned in self._owned.values())]
        if here := [task for task in tasks if task.get_loop() is asyncio.get_running_loop()]:
            await asyncio.wait(here)
        await self._store.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _create(
        self, given: StepLike[Any, Any], input: Any, id: str | None = None, **options: Any
    ) -> tuple[str, Step[Any, Any]]:
        if CURRENT.get():
            raise UsageError("Workflow code cannot use a Runtime. Await the step, or move this into a tool.")
        step = Step.of(given)
        id = "run_" + secrets.token_hex(8) if id is None else lifecycle.checked_name(id, "A run's id")
        await self._store.create(id, *lifecycle.creation(step, input, **options))
        if self._steps.setdefault((step.name, step.version), step) is not step:
            self._own_steps[id] = step
        return id, step

    async def _advance(self, id: str, *, retry: bool = False) -> RunRow:
        mine = _Owned()
        if self._owned.setdefault(id, mine) is not mine:
            row = await self._store.get(id)
            row.status = "running" if row.status == "waiting" else row.status
            return row
        # A task of its own, so that cancelling the caller does not cut a commit or a write short.
        mine.task = asyncio.create_task(self._own(id, mine, retry))
        try:
            return await asyncio.shield(mine.task)
        except asyncio.CancelledError:
            mine.interrupt()
            with suppress(Exception):
                await mine.task
            raise

    def _in_background(self, id: str) -> "asyncio.Task[RunRow]":
        task = asyncio.create_task(self._advance(id))
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def _own(self, id: str, owned: _Owned, retry: bool) -> RunRow:
        try:
            row = await self._claim_and_drive(id, owned, retry)
            if row.cancelling and row.status not in ENDED and not row.owner:
                row = await self._claim_and_drive(id, owned, False)
            if row.status in ENDED - {"failed"}:
                self._own_steps.pop(id, None)
            return row
        finally:
            del self._owned[id]

    async def _claim_and_drive(self, id: str, owned: _Owned, retry: bool) -> RunRow:
        store = self._store
        row, events = await store.claim(id, retry=retry)
        if events is None:
            return row
        if row.cancelling and row.status != "failed":
            return await store.release(row, lifecycle.cancellation(row, events), "cancelled") or row
        step = self._step_of(row)
        if step is None:
            await store.release(row, [], row.status, row.wake_at or (time.time() if row.owner else None))
            raise NotFound(
                f"Run {id} needs version {row.version} of the workflow {row.workflow}. "
                "List it in Runtime(workflows=[...])."
            )
        driver = owned.driver = Driver(store, row, events, retry=row.status == "failed")
        if owned.interrupted:
            driver.interrupt()
        created = events[0]
        state = RunState(
            driver.execution,
            created["context"],
            self.deps,
            Random(created["seed"]),
            self._pick_model,
            store,
            row.subject,
            partial(self._on_text, id),
        )
        return await driver.drive(lifecycle.main(state, step, created), lifecycle.ending)

    def _pick_model(self, agent: str, model: str | Model) -> Model:
        if isinstance(self._models, Mapping):
            name = model if isinstance(model, str) else model.name
            model = self._models.get(agent) or self._models.get(name) or self._models.get("*") or model
        elif self._models:
            model = self._models
        return model_named(model) if isinstance(model, str) else model

    def _on_text(self, id: str, path: tuple[str, ...], text: str) -> None:
        for reader in self._readers.get(id, ()):
            reader.heard(path, text)

    def _nudge(self, id: str) -> None:
        if (owned := self._owned.get(id)) and owned.driver:
            owned.driver.nudge()

    def _step_of(self, row: RunRow) -> Step[Any, Any] | None:
        own = self._own_steps.get(row.id)
        return own if own and own.version == row.version else self._steps.get((row.workflow, row.version))

    def _view(self, row: RunRow) -> Run[Any]:
        return view(row, self._step_of(row))


def _tell_readers(readers: dict[str, list[Reader]], id: str, events: list[Any], what: str) -> None:
    for reader in readers.get(id, ()) if events else ():
        reader.stored(events[-1]["seq"])


def _log_failure(id: str, task: "asyncio.Task[RunRow]") -> None:
    if not task.cancelled() and task.exception():
        logging.getLogger("remit").error("Run %s could not go on", id, exc_info=task.exception())


def _limit(limit: int | None) -> int:
    if limit is not None and limit < 1:
        raise UsageError("A limit must be 1 or more.")
    return min(limit or 2**62, 2**62)
