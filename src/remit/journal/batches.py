"""Transactions that concurrent callers share, whichever database holds them."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from remit.errors import RemitError

T = TypeVar("T")

LOCKED = " /* FOR UPDATE */"
"""Ends a query whose rows must not change until the commit. SQLite has one writer, and needs no such lock."""


class Connection(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = ..., /) -> Any: ...


class Liveness(Protocol):
    token: str

    def register(self) -> str: ...
    def is_alive(self, token: str | None) -> bool: ...


class Job(NamedTuple):
    work: Callable[[Connection], Any]
    writes: bool
    future: "asyncio.Future[Any]"


class Database(ABC):
    name: str
    """Where it is, with no password."""
    owners: Liveness
    remote: bool
    """Whether an owner that seems dead may only be cut off or frozen, with its writes still to come."""

    @abstractmethod
    async def run(self, work: Callable[[Connection], T], *, writes: bool = True) -> T:
        """`work` may refuse by raising a `RemitError`, provided that it leaves the tables consistent."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def scrub(self) -> None:
        """Get rid of what is left of deleted rows."""

    @abstractmethod
    async def backup(self, target: Path) -> None: ...


class Lane:
    """Runs jobs in order. Whatever queues up during one commit shares the next."""

    def __init__(
        self, transact: Callable[[list[Job]], list[Any]], threads: int = 1, most: int = 10_000
    ) -> None:
        self._transact, self._most = transact, most
        self._jobs: deque[Job] = deque()
        self._threads = ThreadPoolExecutor(threads, "remit-store")

    def submit(self, work: Callable[[Connection], T], writes: bool) -> "asyncio.Future[T]":
        job = Job(work, writes, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self._threads.submit(self._drain)
        return job.future

    async def between(self, work: Callable[[], T]) -> T:
        """Run a function on the lane's thread, outside any transaction."""
        return await asyncio.wrap_future(self._threads.submit(work))

    def _drain(self) -> None:
        jobs: list[Job] = []
        with suppress(IndexError):
            while len(jobs) < self._most:
                jobs.append(self._jobs.popleft())
        by_loop: dict[asyncio.AbstractEventLoop, list[tuple[Job, Any]]] = {}
        for job, outcome in zip(jobs, self._transact(jobs) if jobs else (), strict=True):
            by_loop.setdefault(job.future.get_loop(), []).append((job, outcome))
        for loop, outcomes in by_loop.items():
            with suppress(RuntimeError):  # that loop has closed, so nobody is waiting
                loop.call_soon_threadsafe(_resolve, outcomes)


def attempt(job: Job, db: Connection) -> Any:
    try:
        return job.work(db)
    except RemitError as refusal:
        return refusal


def _resolve(outcomes: list[tuple[Job, Any]]) -> None:
    for job, outcome in outcomes:
        if job.future.cancelled():
            continue
        if isinstance(outcome, Exception):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)
