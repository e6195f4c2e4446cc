"""Transactions that concurrent callers share, whichever database holds them."""

import asyncio
import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from remit.errors import RemitError, StoreError

T = TypeVar("T")

IDLE_SECONDS = 1

LOCKED = " /* FOR UPDATE */"
"""Ends a query whose rows must not change until the commit. SQLite has one writer, and needs no such lock."""
SHARED = " /* FOR KEY SHARE */"
"""Ends a query whose rows must not be deleted until the commit."""
UNLESS_LOCKED = " /* FOR UPDATE SKIP LOCKED */"
"""Like `LOCKED`, but it leaves out the rows that another transaction has locked."""
ADVISORY_LOCK = "/* pg_advisory_xact_lock */"


class Connection(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = ..., /) -> Any: ...


class Liveness(Protocol):
    token: str

    def register(self) -> str: ...
    def is_alive(self, token: str | None) -> bool: ...
    def stay_alive_for(self, thread: "Future[Any]") -> None:
        """A write's thread is still running, so closing the store must not look like this process's death."""


class Job(NamedTuple):
    work: Callable[[Connection], Any]
    writes: bool | None
    """None for work that needs no transaction."""
    future: "asyncio.Future[Any]"
    synced: bool = True


class Database(ABC):
    name: str
    """Where it is, with no password."""
    owners: Liveness
    remote: bool
    """Whether an owner that seems dead may only be cut off or frozen, with its writes still to come."""

    @abstractmethod
    async def run(self, work: Callable[[Connection], T], *, writes: bool = True) -> T:
        """`work` may refuse by raising a `RemitError`, provided that it leaves the tables consistent."""

    def read_blocking(self, work: Callable[[Connection], T]) -> T:
        """For a read that sync code turns out to need. Any thread may call it."""
        [outcome] = self._transact([Job(work, False, None)])  # type: ignore[arg-type]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    @abstractmethod
    def _transact(self, jobs: list[Job]) -> list[Any]:
        """Each job's result, or its error."""

    async def run_unsynced(self, work: Callable[[Connection], T]) -> T:
        """For a change that matters only if a later commit is made. That one takes it to the disk too."""
        return await self.run(work)

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def scrub(self) -> None:
        """Get rid of what is left of deleted rows."""

    @abstractmethod
    async def make_room(self) -> None:
        """Free enough space on a full disk to delete one run."""

    @abstractmethod
    async def shrink(self) -> None:
        """Give the space of deleted rows back to the file system, if the database does not do so itself."""

    @abstractmethod
    async def backup(self, target: Path) -> None: ...


class Lane:
    """Runs jobs in order. Whatever queues up during one commit shares the next.

    It has threads of its own, because an executor doubles the cost of handing a job over.
    """

    def __init__(
        self, transact: Callable[[list[Job]], list[Any]], threads: int = 1, most: int = 10_000
    ) -> None:
        self._transact, self._most = transact, most
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._places = [threading.Lock() for _ in range(threads)]
        """A thread holds one for as long as it serves."""

    def submit(
        self, work: Callable[[Connection], T], writes: bool | None, *, synced: bool = True
    ) -> "asyncio.Future[T]":
        job = Job(work, writes, asyncio.get_running_loop().create_future(), synced)
        self._staff()  # first, so that if no thread can start, nothing is left to be committed later
        self._jobs.put(job)
        self._staff()  # and again, in case the thread was just leaving
        return job.future

    def _staff(self) -> None:
        for place in self._places:
            if place.acquire(False):
                try:
                    threading.Thread(
                        target=self._serve, args=[place], name="remit-store", daemon=True
                    ).start()
                except RuntimeError as error:
                    place.release()
                    raise StoreError(f"Cannot use the store: {error}.") from None

    async def between(self, work: Callable[[], T]) -> T:
        """Run a function outside any transaction, after the jobs that are queued."""
        return await self.submit(lambda _: work(), None)

    def _outcomes(self, jobs: list[Job]) -> list[Any]:
        outcomes: list[Any] = []
        for alone, group in groupby(jobs, lambda job: job.writes is None):
            batch = list(group)
            outcomes += map(_outside, batch) if alone else self._transact(batch)
        return outcomes

    def _serve(self, place: threading.Lock) -> None:
        while True:
            jobs: list[Job] = []
            with suppress(Empty):
                jobs.append(self._jobs.get(timeout=IDLE_SECONDS))
                while len(jobs) < self._most and not self._jobs.empty():
                    jobs.append(self._jobs.get_nowait())
            if not jobs:
                place.release()
                if self._jobs.empty() or not place.acquire(False):
                    return
                continue
            by_loop: dict[asyncio.AbstractEventLoop, list[tuple[Job, Any]]] = {}
            for job, outcome in zip(jobs, self._outcomes(jobs), strict=True):
                by_loop.setdefault(job.future.get_loop(), []).append((job, outcome))
            for loop, outcomes in by_loop.items():
                with suppress(RuntimeError):  # that loop has closed, so nobody is waiting
                    loop.call_soon_threadsafe(_resolve, outcomes)


def lock_name(db: Connection, name: str) -> None:
    """Hold up any other transaction that locks this name, until the commit."""
    db.execute(f"SELECT {ADVISORY_LOCK}(?)", (zlib.crc32(name.encode()),))


def attempt(job: Job, db: Connection) -> Any:
    try:
        return job.work(db)
    except RemitError as refusal:
        return refusal


def _outside(job: Job) -> Any:
    try:
        return job.work(None)  # type: ignore[arg-type]
    except Exception as error:
        return error


def _resolve(outcomes: list[tuple[Job, Any]]) -> None:
    for job, outcome in outcomes:
        if job.future.cancelled():
            continue
        if isinstance(outcome, Exception):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)
