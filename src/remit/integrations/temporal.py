"""Dispatch by Temporal, which does the queueing, the timers and the noticing of dead workers.

Each run has one Temporal workflow, which calls an activity to advance the run and then waits. Your code runs
inside that activity, and its journal stays in Postgres: Temporal sees only ids, statuses and times to wait.
"""

import asyncio
import logging
import time
from contextlib import nullcontext, suppress
from datetime import timedelta
from typing import Any

from remit import NotFound, RemitError, Runtime, StoreError, UsageError
from remit.engine.faults import describe
from remit.errors import Conflict
from remit.journal import outbox, queue
from remit.journal.events import ENDED
from remit.journal.rows import RunRow
from remit.runtime.runner import Runner
from remit.runtime.worker import PUT_OFF_SECONDS, Worker

try:
    import temporalio.worker
    from temporalio import activity, exceptions, workflow
    from temporalio.client import Client
    from temporalio.common import RetryPolicy
    from temporalio.envconfig import ClientConfig
    from temporalio.service import RPCError
except ImportError as error:
    raise ImportError("Temporal dispatch needs its SDK: pip install temporalio") from error

__all__ = ["connect", "work"]

HEARTBEAT_TIMEOUT = timedelta(seconds=5)
RECHECK_SECONDS = 12 * 3600
"""A waiting run is looked at this often, in case a signal was lost."""

BUSY_SECONDS = 4
"""And this often while a process that is not a Temporal worker has it."""

STRANDED_SECONDS = 600
"""A run that is this overdue may have lost its workflow, as when someone terminates that."""

ADVANCES_A_HISTORY = 100

_log = logging.getLogger("remit")


async def connect(address: str) -> Client:
    """Connect to a Temporal server.

    The namespace, TLS settings and API key come from Temporal's own `TEMPORAL_...` environment variables.

    Args:
        address: The server's address, as HOST:PORT.

    Returns:
        A client to pass to `work`.

    Raises:
        UsageError: The address is a URL, or has credentials in it.
        RemitError: The server cannot be reached within 10 seconds.
    """
    if "@" in address or "://" in address:
        raise UsageError("Temporal's address is HOST:PORT. Put a key in TEMPORAL_API_KEY.")
    try:
        settings: Any = ClientConfig.load_client_connect_config() | {"target_host": address}
        async with asyncio.timeout(10):
            return await Client.connect(**settings)
    except (RuntimeError, ValueError, OSError) as error:
        raise RemitError(
            f"Cannot reach Temporal at {address}. Check that it is running, and whether it uses TLS. "
            f"The cause: {str(error) or 'no answer'}"
        ) from None


async def work(
    runtime: Runtime,
    client: Client,
    *,
    task_queue: str = "remit",
    concurrency: int = 32,
    drain: float = 30,
    stop: asyncio.Event | None = None,
) -> None:
    """Run a worker like `Runtime.work`, but with Temporal handing out the runs.

    It returns once `stop` is set or SIGTERM comes, and the runs in progress have drained.

    Args:
        runtime: A runtime with a Postgres store.
        client: A Temporal client, from `connect` or your own.
        task_queue: The Temporal task queue. All the workers of one queue must have the same workflows.
        concurrency: How many runs this worker may advance at once.
        drain: How many seconds the runs in progress get to end or wait, once the worker is told to stop.
        stop: An event that stops the worker when it is set.

    Raises:
        UsageError: The store is not Postgres, or `concurrency` or `drain` is not valid.
        RemitError: Temporal refused the worker, as for a wrong namespace or key.
    """
    if not runtime._store.db.remote:
        raise UsageError("Temporal dispatch needs a store that all workers share. Use a postgresql:// URL.")
    await runtime._work(_Dispatched(client, task_queue, runtime._runner, concurrency, drain, stop))


@workflow.defn(name="remit.run", sandboxed=False)
class _Run:
    """Histories that are under way replay this code, so a change to it needs `workflow.patched`."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, id: str) -> str:
        for _ in range(ADVANCES_A_HISTORY):
            self._woken = False  # before the activity, so that a signal during it is not lost
            advancing = workflow.start_activity(
                "remit.advance",
                id,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=3)),
            )
            try:
                status, seconds = await asyncio.shield(advancing)
                if seconds is None and not self._woken:
                    return str(status)
                if seconds:
                    with suppress(TimeoutError):
                        await workflow.wait_condition(lambda: self._woken, timeout=seconds)
            except asyncio.CancelledError:
                # Through the store, since a new advance would put out an owner whose write is under way.
                await workflow.execute_activity(
                    "remit.cancel", id, start_to_close_timeout=timedelta(seconds=30)
                )
                await advancing
        return workflow.continue_as_new(id)


class _Dispatched(Worker):
    """Where a plain worker takes ready runs, this relays the outbox."""

    def __init__(
        self,
        client: Client,
        task_queue: str,
        runner: Runner,
        concurrency: int,
        drain: float,
        stop: asyncio.Event | None,
    ) -> None:
        super().__init__(runner, concurrency, drain, stop)
        self._client, self._queue = client, task_queue
        self._one_suspect = asyncio.Lock()
        self._activities, self._next_rescue = 0, 0.0

    async def _poll(self) -> None:
        worker = temporalio.worker.Worker(
            self._client,
            task_queue=self._queue,
            workflows=[_Run],
            activities=[self._activity, self._cancel],
            max_concurrent_activities=self._concurrency,
            max_cached_workflows=0,  # or a run would first wait for the dead worker that had it cached
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(seconds=self._drain),
        )
        polling = asyncio.create_task(worker.run())
        polling.add_done_callback(lambda _: self._stop.set())
        try:
            await super()._poll()
        finally:
            if not polling.done():
                with suppress(TimeoutError):  # with Temporal away, a shutdown would wait for it
                    await asyncio.wait_for(worker.shutdown(), self._drain + 10)
        if polling.done() and (error := polling.exception()):
            raise RemitError(
                f"Temporal refused this worker. Check its namespace and key: {error.__cause__ or error}"
            )

    async def _sweep(self) -> None:
        if time.time() >= self._next_rescue:
            await outbox.rescue(self._store, STRANDED_SECONDS)
            self._next_rescue = time.time() + STRANDED_SECONDS
        await self._tend()

    async def _take_ready(self) -> None:
        ids, lease = await outbox.take(self._store, self._runner.steps.keys, 50)
        if ids:
            errors = await asyncio.gather(*map(self._signal, ids))
            await outbox.sent(
                self._store, [id for id, error in zip(ids, errors, strict=True) if not error], lease
            )
            if error := next(filter(None, errors), None):
                raise StoreError(f"Cannot reach Temporal: {error}.")
            self._news.set()

    async def _signal(self, id: str) -> RPCError | None:
        try:
            await self._client.start_workflow(
                "remit.run",
                id,
                id=f"{self._queue}/{id}",
                task_queue=self._queue,
                task_timeout=timedelta(seconds=4),
                start_signal="wake",
                rpc_timeout=timedelta(seconds=outbox.LEASE_SECONDS),
            )
        except RPCError as error:
            return error
        return None

    @activity.defn(name="remit.cancel")
    async def _cancel(self, id: str) -> None:
        with suppress(NotFound):
            await self._store.cancel(id)

    @activity.defn(name="remit.advance")
    async def _activity(self, id: str) -> tuple[str, float | None]:
        """The run's status, and how long to wait before the next look. None means that it is over."""
        info = activity.info()
        beating = asyncio.create_task(_beat())
        self._activities += 1
        self._runner.crowded = self._activities >= self._concurrency
        try:
            return await self._dispatch(id, f"{info.scheduled_time:%Y%m%d%H%M%S%f}.{info.attempt:09}")
        except NotFound:
            return "erased", None
        except asyncio.CancelledError:
            kind = "Interrupted"  # by a shutdown, or because Temporal has given the run to another worker
        except Exception as error:
            _log.warning("Run %s will be tried again: %s", id, describe(error))
            kind = type(error).__name__
        finally:
            self._activities -= 1
            self._runner.crowded = False
            beating.cancel()
        # A message might hold a customer's words.
        raise exceptions.ApplicationError(kind, category=exceptions.ApplicationErrorCategory.BENIGN)

    async def _dispatch(self, id: str, ticket: str) -> tuple[str, float | None]:
        while id in self._runner.owned:  # an earlier attempt in this process is still letting go
            await asyncio.sleep(0.05)
        if not (row := await outbox.admit(self._store, id, ticket)):
            return "running", BUSY_SECONDS  # a later attempt has it, or Temporal's clock has gone back
        if row.status not in ENDED and not row.owner and (row.status == "running" or _wait(row) == 0):
            if row.needs_its_code and not self._runner.step_of(row):
                raise UsageError(f"This worker does not have version {row.version} of {row.workflow}.")
            try:
                async with self._one_suspect if row.crashes >= queue.SUSPECT else nullcontext():
                    row = await self._runner.advance(id, notify=False, ticket=ticket)
            except (StoreError, Conflict, NotFound):
                raise
            except RemitError as error:
                _log.error("Run %s could not go on: %s", id, error)
                await queue.put_off(self._store, id, str(error), PUT_OFF_SECONDS)
                return "waiting", PUT_OFF_SECONDS
        return row.status, None if row.status in ENDED else BUSY_SECONDS if row.owner else _wait(row)


def _wait(row: RunRow) -> float:
    if row.wake_at is None:
        return RECHECK_SECONDS
    if row.wake_at <= row.updated_at:  # it is ready, even if the clock has since been set back
        return 0
    return min(max(row.wake_at - time.time(), 0), RECHECK_SECONDS)


async def _beat() -> None:
    while True:
        await asyncio.sleep(1)
        activity.heartbeat()
