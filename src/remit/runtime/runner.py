"""The runs that this process is working on, and the code that they need."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from remit.controls import lifecycle
from remit.controls.budget import Budget, spent_dimension
from remit.controls.chat_past import ChatPast
from remit.controls.pools import Pool
from remit.controls.run_state import Intercept, RunState
from remit.controls.scope import CURRENT
from remit.controls.step import Step, StepLike
from remit.engine.driver import Driver, outlast_cancellation
from remit.engine.execution import Execution
from remit.engine.faults import describe
from remit.engine.history import History
from remit.engine.values import explain
from remit.errors import Conflict, Drift, NotFound, StoreError, UsageError
from remit.journal import clock, forks
from remit.journal.chat_records import ChatRecord, StoredChat
from remit.journal.events import ENDED, Event, Result
from remit.journal.requests import Request
from remit.journal.rows import UNDOING, KnownRun, RunRow, checked_id
from remit.journal.store import Store
from remit.models import Model
from remit.models.names import model_named
from remit.runtime.bursts import wait_for_a_start
from remit.runtime.cancelling import end_cancelled, has_writes_to_undo, leave_to_a_worker
from remit.runtime.caps import caps_in, tools_in
from remit.runtime.notices import Notices
from remit.runtime.opening import Retrying, can_be_retried, opening
from remit.runtime.parked import Parked, ParkedRuns, Setting
from remit.runtime.registry import Registry
from remit.runtime.trial import try_replay
from remit.runtime.unsaved import hand_back
from remit.runtime.variables import are_those_of_a_resumed_run, for_a_resumed_run
from remit.spawn import spawn

Models = Model | str | Mapping[str, Model | str]

HEAD_START = 2
"""Seconds for which workers leave a new run to the process that is about to claim it."""

HAND_BACK_SECONDS = 1
"""How often it tries to let go of a run while the store is failing."""


class _Owned:
    """A run that this runtime is working on."""

    task: "asyncio.Task[RunRow] | None" = None
    driver: Driver | None = None
    interrupted = False
    is_starter = False
    """Whether the caller asked for this run to be started, and not just to be continued."""

    def drive_with(self, driver: Driver) -> None:
        self.driver = driver
        if self.interrupted:
            driver.interrupt()

    def interrupt(self) -> None:
        self.interrupted = True
        if self.driver:
            self.driver.interrupt()


class Runner:
    intercept: Intercept | None = None
    serves_one_run = False
    """Whether its store ends with its first run."""

    def __init__(
        self,
        store: Store,
        workflows: Iterable[StepLike[Any, Any]],
        deps: Any,
        models: Models | None,
        pools: Sequence[Pool] = (),
        on_request: Callable[[Request], object] | None = None,
        on_text: Callable[[str, tuple[str, ...], str], None] = lambda *_: None,
        *,
        strict: bool = False,
        cached_runs: int = 0,
    ) -> None:
        self.strict = strict
        self.parked = ParkedRuns(cached_runs)
        self.replays_before_asking = True
        self.store, self.deps, self.models, self.pools = store, deps, models, pools
        self.notices, self._on_text = Notices(store, on_request), on_text
        self.steps = Registry(workflows)
        self.caps = caps_in(self.steps.listed)
        self._own_steps: dict[str, Step[Any, Any]] = {}
        """The steps of unfinished runs that share their name with a different, registered step."""
        self.owned: dict[str, _Owned] = {}
        self._background: set[asyncio.Task[RunRow]] = set()
        self.unsaved: dict[str, list[Result]] = {}
        """The runs that a store error has kept it from letting go of, with the results that it holds."""
        self.crowded = False
        """Whether ready runs are waiting for a worker's slot."""
        forks.watch(self)

    def _after_fork(self) -> None:
        self.owned, self._background, self.unsaved, self.crowded = {}, set(), {}, False

    async def create(
        self,
        given: StepLike[Any, Any],
        input: Any,
        id: str | None = None,
        *,
        queue: bool = False,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
    ) -> tuple[str, Step[Any, Any]]:
        refuse_workflow_code()
        step = self.steps.step_for(given)
        id = lifecycle.new_run_id() if id is None else lifecycle.checked_name(id, "A run's id")
        await self.store.create(
            id,
            *lifecycle.creation(step, input, context, budget, subject, trust_input),
            head_start=0 if queue else HEAD_START,
        )
        self.remember(id, step)
        return id, step

    def remember(self, id: str, step: Step[Any, Any]) -> None:
        """Keep the code that a run was started with."""
        if not self.steps.add(step):
            self._own_steps[id] = step

    async def advance(
        self,
        id: str,
        *,
        retry: Retrying | None = None,
        notify: bool = True,
        ticket: str = "",
        as_starter: bool = False,
    ) -> RunRow:
        mine = _Owned()
        mine.is_starter = as_starter
        if self.owned.setdefault(checked_id(id, "run"), mine) is not mine:
            row = await self.store.get(id)
            row.status = "running" if row.status == "waiting" else row.status
            return row
        mine.task = spawn(self._own(id, mine, retry, ticket))
        row = await outlast_cancellation(mine.task, mine.interrupt)
        if notify:
            await self.notices.sent(row)
        return row

    async def retry(self, id: str, retry: Retrying) -> RunRow:
        if retry.budget and (await self.store.get(id)).status not in ENDED:
            raise Conflict(f"Run {id} has not stopped or failed, so it cannot be given a new budget.")
        return await self.advance(id, retry=retry)

    async def cancel(self, id: str, *, undo: bool = True, by: str | None = None) -> RunRow:
        await self.store.cancel(id, undo=undo, by=by)
        self.nudge(id)
        give_up = time.monotonic() + 1
        while (row := await self.advance(id)).status not in ENDED and time.monotonic() < give_up:
            if row.cancelling == UNDOING and row.status == "waiting" and not row.owner:
                break
            await asyncio.sleep(0.02)
        return row

    def in_background(self, id: str, *, as_starter: bool = False) -> "asyncio.Task[RunRow]":
        return self.keep_going(self.advance(id, as_starter=as_starter))

    def keep_going(self, work: Coroutine[Any, Any, RunRow]) -> "asyncio.Task[RunRow]":
        """Start a task that lasts until it is done or this runner is closed."""
        task = spawn(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def _own(self, id: str, owned: _Owned, retry: Retrying | None, ticket: str) -> RunRow:
        try:
            await wait_for_a_start()
            row = await self._claim_and_drive(id, owned, retry, ticket)
            is_parked = row.cancelling == UNDOING and row.status == "waiting"
            if row.cancelling and row.status not in ENDED and not (row.owner or is_parked):
                row = await self._claim_and_drive(id, owned, None, ticket)
            ran_out = row.summary.stop and spent_dimension(row.summary.stop.reason)
            if row.status in ENDED - {"failed"} and not ran_out:
                self._own_steps.pop(id, None)
            return row
        except StoreError:
            self.unsaved.setdefault(id, owned.driver.unsaved if owned.driver else [])
            if not await self._hand_back(id) and self.store.location != ":memory:":
                # On a loop of its own, since the caller's may end with this error.
                threading.Thread(target=asyncio.run, args=[self._hand_back_later(id)], daemon=True).start()
            raise
        finally:
            self.owned.pop(id, None)

    async def _hand_back(self, id: str) -> bool:
        """Returns whether that worked."""
        with suppress(StoreError):
            await hand_back(self.store, id, self.unsaved.get(id, []))
            self.unsaved.pop(id, None)
        return id not in self.unsaved

    async def _hand_back_later(self, id: str) -> None:
        unsaved = self.unsaved.get(id)
        while True:
            await asyncio.sleep(HAND_BACK_SECONDS)
            if unsaved is None or self.unsaved.get(id) is not unsaved:
                return
            mine = _Owned()
            if self.owned.setdefault(id, mine) is mine:
                try:
                    await self._hand_back(id)
                finally:
                    del self.owned[id]

    async def _claim_and_drive(self, id: str, owned: _Owned, retry: Retrying | None, ticket: str) -> RunRow:
        store = self.store
        if id in self.unsaved:
            await hand_back(store, id, self.unsaved[id])
            self.unsaved.pop(id, None)
        row, events, parked = await self._claim(id, retry, ticket)
        if events is None:
            return row
        if parked:
            parked.driver.take_back(row)
            owned.drive_with(parked.driver)
            return await self._caching(parked, spawn(parked.driver.go_on(), for_a_resumed_run()))
        if retry and retry.queue:
            return await self._leave_retry_to_a_worker(row, opening(row, events, retry))
        step = self.step_of(row)
        if row.status in ENDED:  # it is being retried
            row.cancelling = 0
        elif row.cancelling and not has_writes_to_undo(row, events):
            return await end_cancelled(store, row, events)
        elif row.cancelling and step is None:
            return await leave_to_a_worker(store, row)
        if step is None:
            await store.release(row, [], row.status, row.wake_at or (time.time() if row.owner else None))
            raise NotFound(missing_code(row))
        driver = Driver(store, row, events, opening(row, events, retry), strict=self.strict)
        state_of = partial(self.state, chat=self._chat_of(row), step=step)
        if self.replays_before_asking:
            driver.try_replay = partial(try_replay, step, state_of, strict=self.strict)
        driver.crowded = lambda: self.crowded
        owned.drive_with(driver)
        # `strict` is there to find code that does not replay, and a chat changes while its run waits.
        may_cache = bool(self.parked.limit) and not (self.strict or row.chat)
        is_new = owned.is_starter and len(events) == 1
        if is_new and not are_those_of_a_resumed_run():
            may_cache = False  # paused code would keep its starter's context variables
        parked, work = Parked(driver, self._setting(step)), _drive(driver, step, state_of, may_cache)
        return await self._caching(parked, work if is_new else spawn(work, for_a_resumed_run()))

    async def _claim(
        self, id: str, retry: Retrying | None, ticket: str
    ) -> tuple[RunRow, list[Event] | None, Parked | None]:
        """As `Store.claim`, and the run's paused code if it can go on from there."""
        retries = partial(can_be_retried, id, budget=retry.budget) if retry else None
        parked, known, events = self.parked.take(id), None, None
        if parked and not (retry and retry.queue):
            driver = parked.driver
            if parked.setting.matches(self._setting(self.step_of(driver.run))):
                known = KnownRun(driver.run, driver.journal)
        try:
            row, events = await self.store.claim(id, retry=retries, ticket=ticket, known=known)
        finally:
            if parked and events is not parked.driver.journal:
                parked.driver.close()
                parked = None
        return row, events, parked

    def _setting(self, step: Step[Any, Any] | None) -> Setting:
        if isinstance(self.models, Mapping):  # its owner may change it
            return Setting(step, self.deps, *self.models, *self.models.values())
        return Setting(step, self.deps)

    async def _caching(self, parked: Parked, driving: Awaitable[RunRow]) -> RunRow:
        try:
            return await driving
        finally:
            if parked.driver.is_paused:  # as it still is if its task was cancelled before it began
                self.parked.keep(parked)

    async def _leave_retry_to_a_worker(self, row: RunRow, added: list[Event]) -> RunRow:
        row.summary.error = row.summary.stop = None
        return await self.store.release(row, added, "running", clock.now()) or row

    def _chat_of(self, row: RunRow) -> ChatRecord | None:
        return StoredChat(self.store.db, row) if row.chat else None

    def pick_model(self, agent: str, model: str | Model) -> Model:
        if isinstance(self.models, Mapping):
            name = model if isinstance(model, str) else model.name
            model = self.models.get(agent) or self.models.get(name) or self.models.get("*") or model
        elif self.models:
            model = self.models
        return model_named(model) if isinstance(model, str) else model

    def nudge(self, id: str) -> None:
        if (owned := self.owned.get(id)) and owned.driver:
            owned.driver.nudge()

    def step_of(self, row: RunRow) -> Step[Any, Any] | None:
        own = self._own_steps.get(row.id)
        return own if own and own.version == row.version else self.steps.get(row.workflow, row.version)

    def state(self, execution: Execution, step: Step[Any, Any], chat: ChatRecord | None) -> RunState:
        on_text = partial(self._on_text, execution.run_id)
        return RunState(
            execution,
            self.store,
            self.pick_model,
            self.deps,
            on_text,
            self.pools,
            self.intercept,
            self.caps,
            self.serves_one_run,
            ChatPast(chat, partial(tools_in, [step])) if chat else None,
        )

    def replay(self, row: RunRow, events: list[Event]) -> str | None:
        """Run today's code over an unfinished run's journal, making no call, and say what is wrong."""
        if not (step := self.step_of(row)):
            return missing_code(row)
        history = History(events)
        if not history.inputs:
            try:
                step._load_input(history.created.input, history.created.exact_input)
            except ValueError as error:
                return f"Run {row.id} has an input that {step.name} no longer takes: {explain(error)}"
            return None
        execution = Execution(row.id, history)
        try:
            execution.replay(lifecycle.main(self.state(execution, step, self._chat_of(row)), step))
            if execution.error and not execution.cancelled and row.status == "waiting":
                return f"Run {row.id} is waiting, but its code now raises {describe(execution.error)}"
        except Drift as drift:
            return str(drift)
        finally:
            execution.close()
        return None

    @contextmanager
    def on_trial(self, row: RunRow, events: list[Event]) -> Iterator[RunState | None]:
        """The run as today's code has it, with no I/O allowed and nothing stored. None if that cannot be."""
        if not (step := self.step_of(row)):
            yield None
            return
        execution = Execution(row.id, History(events), strict=True)
        execution.is_a_trial = True
        try:
            state = self.state(execution, step, self._chat_of(row))
            try:
                execution.replay(lifecycle.main(state, step))
            except Drift:
                yield None
            else:
                yield None if execution.ending else state
        finally:
            execution.close()

    async def close(self) -> None:
        background = list(self._background)
        for task in background:
            with suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)
        all_owned = list(self.owned.values())
        for owned in all_owned:
            owned.interrupt()
        tasks = [*background, *(owned.task for owned in all_owned if owned.task)]
        if here := [task for task in tasks if task.get_loop() is asyncio.get_running_loop()]:
            await asyncio.wait(here)
        for id in list(self.unsaved):
            if id not in self.owned and not await self._hand_back(id):
                break
        self.parked.clear()
        self.unsaved.clear()  # the next owner treats their calls as it would after a crash
        await self.notices.close()


async def _drive(
    driver: Driver, step: Step[Any, Any], state_of: Callable[[Execution], RunState], may_cache: bool
) -> RunRow:
    state = state_of(driver.execution)
    if may_cache:
        # Code may load a contract that is edited during the wait. Only a replay maps it to the old text.
        driver.may_stay_in_memory = lambda: state.contracts.keys() <= {step.contract}
    return await driver.drive(lifecycle.main(state, step), partial(lifecycle.ending, state))


def ignore_error(task: "asyncio.Task[Any]") -> None:
    """A done callback for a task that nobody may await, so that asyncio does not log its error."""
    if not task.cancelled():
        task.exception()


def refuse_workflow_code() -> None:
    if CURRENT.get():
        raise UsageError("Workflow code cannot use a Runtime. Await the step, or move this into a tool.")


def missing_code(row: RunRow) -> str:
    return (
        f"Run {row.id} needs version {row.version} of the workflow {row.workflow}. "
        "List it in Runtime(workflows=[...])."
    )
