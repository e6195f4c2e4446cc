"""A SQLite database whose transactions are shared between concurrent callers."""

import asyncio
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

from remit.errors import RemitError, StoreError
from remit.journal.schema import MIGRATIONS, VERSION

T = TypeVar("T")
Connection = sqlite3.Connection

APPLICATION_ID = int.from_bytes(b"Rmit")
BUSY_SECONDS = 30

_ADVICE = {
    "SQLITE_FULL": "the disk is full. Free some space and resume the run",
    "SQLITE_IOERR": "the disk refused a read or write, and may be full. Check it and resume the run",
    "SQLITE_READONLY": "it is read-only. Allow writing to the file and its folder",
    "SQLITE_CANTOPEN": "it cannot be opened. Check that its folder exists and can be written to",
    "SQLITE_NOTADB": "it is corrupt, or is not a database. Check the path, or restore a backup",
    "SQLITE_CORRUPT": "it is corrupt. Restore a backup",
    "SQLITE_BUSY": f"another program has kept it locked for {BUSY_SECONDS} seconds",
}


class _Job(NamedTuple):
    work: Callable[[Connection], Any]
    writes: bool
    future: "asyncio.Future[Any]"


class SQLite:
    """Runs functions in transactions, in the order they were given.

    A file is used from one thread of its own. Whatever queues up during one commit shares the next, so
    a hundred runs cost little more than one.
    """

    def __init__(self, path: str) -> None:
        self.path = None if path == ":memory:" else Path(path).expanduser().resolve()
        self._connection: Connection | None = None
        self._jobs: deque[_Job] = deque()
        self._mutex = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "remit-store")

    async def run(self, work: Callable[[Connection], T], *, writes: bool = True) -> T:
        """`work` may refuse by raising a `RemitError`, provided that it leaves the tables consistent."""
        job = _Job(work, writes, asyncio.get_running_loop().create_future())
        if self.path is None:
            _resolve([job], self._transact([job]))
        else:
            self._jobs.append(job)
            self._thread.submit(self._drain)
        result: T = await job.future
        return result

    async def close(self) -> None:
        if self.path is not None:
            await asyncio.wrap_future(self._thread.submit(self._disconnect))

    async def scrub(self) -> None:
        """Rewrite the files, so that nothing of a deleted row is left in them."""

        def work(db: Connection) -> None:
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(
                    f"Another program is reading {self.path}, so deleted text is still in its log. Try again."
                )

        await self._alone(work)

    async def backup(self, target: Path) -> None:
        def work(db: Connection) -> None:
            with TemporaryDirectory(dir=target.parent) as folder:  # so that half a backup never has the name
                copy = Path(folder, "copy")
                copy.touch(0o600)
                db.execute("VACUUM INTO ?", (str(copy),))
                with closing(sqlite3.connect(copy, isolation_level=None)) as copied:
                    copied.execute("PRAGMA journal_mode = WAL")  # which also syncs the file
                copy.rename(target)

        await self._alone(work)

    async def _alone(self, work: Callable[[Connection], None]) -> None:
        """Run statements that cannot be in a transaction."""

        def run() -> None:
            try:
                with self._mutex:
                    self._connection = self._connection or self._connect()
                    work(self._connection)
            except sqlite3.Error as error:
                raise self._explain(error) from None

        await asyncio.wrap_future(self._thread.submit(run))

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _drain(self) -> None:
        jobs = [self._jobs.popleft() for _ in range(len(self._jobs))]
        if not jobs:
            return
        by_loop: dict[asyncio.AbstractEventLoop, tuple[list[_Job], list[Any]]] = {}
        for job, outcome in zip(jobs, self._transact(jobs), strict=True):
            theirs, outcomes = by_loop.setdefault(job.future.get_loop(), ([], []))
            theirs.append(job)
            outcomes.append(outcome)
        for loop, (theirs, outcomes) in by_loop.items():
            with suppress(RuntimeError):  # that loop has closed, so nobody is waiting
                loop.call_soon_threadsafe(_resolve, theirs, outcomes)

    def _transact(self, jobs: list[_Job]) -> list[Any]:
        try:
            with self._mutex:
                db = self._connection = self._connection or self._connect()
                with db:
                    db.execute("BEGIN IMMEDIATE" if any(job.writes for job in jobs) else "BEGIN")
                    return [_attempt(job, db) for job in jobs]
        except Exception as error:
            if len(jobs) > 1 and not isinstance(error, sqlite3.OperationalError):
                return [self._transact([job])[0] for job in jobs]  # one bad job must not fail the others
            return [self._explain(error) for _ in jobs]

    def _explain(self, error: Exception) -> Exception:
        if not isinstance(error, sqlite3.Error | OSError):
            return error
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return StoreError(f"Cannot use the store {self.path}: {_ADVICE.get(code, error)}.")

    def _connect(self) -> Connection:
        if self.path is not None:
            with suppress(OSError):  # it holds customers' words, so a new file is private
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        db = sqlite3.connect(
            self.path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA synchronous = FULL")
            if self._version(db) < VERSION:
                _use_wal(db)
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    for migration in MIGRATIONS[self._version(db) :]:
                        for statement in migration:
                            db.execute(statement)
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {VERSION}")
        except BaseException:
            db.close()
            raise
        return db

    def _version(self, db: Connection) -> int:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Give Remit a file of its own.")
        if version > VERSION:
            raise StoreError(
                f"The store {self.path} is from a newer version of Remit: its format is {version}, "
                f"and this version reads up to {VERSION}. Upgrade Remit."
            )
        return int(version)


def _use_wal(db: Connection) -> None:
    # SQLite does not apply its busy timeout to this statement, and processes may start together.
    give_up = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > give_up:
                raise
            time.sleep(0.01)


def _attempt(job: _Job, db: Connection) -> Any:
    try:
        return job.work(db)
    except RemitError as refusal:
        return refusal


def _resolve(jobs: list[_Job], outcomes: list[Any]) -> None:
    for job, outcome in zip(jobs, outcomes, strict=True):
        if job.future.cancelled():
            continue
        if isinstance(outcome, Exception):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)
