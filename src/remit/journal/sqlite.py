"""A SQLite database whose transactions are shared between concurrent callers."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from weakref import WeakSet

from remit.errors import StoreError
from remit.journal import forks, space
from remit.journal.batches import Connection, Database, Job, Lane, attempt
from remit.journal.migration import migrate, still_in_use
from remit.journal.owners import Owners
from remit.journal.schema import VERSION, too_new

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"Rmit")
BUSY_SECONDS = 30
COMMITS_BETWEEN_RESERVES = 1000
"""How often the reserve of disk space is brought up to size."""

_ADVICE = {
    "SQLITE_FULL": "the disk is full. Free some space, or prune old runs, and resume the run",
    "SQLITE_IOERR": "the disk refused a read or write, and may be full. Check it and resume the run",
    "SQLITE_READONLY": "it is read-only. Allow writing to the file and its folder",
    "SQLITE_CANTOPEN": "it cannot be opened. Check that its folder exists and can be written to",
    "SQLITE_NOTADB": "it is corrupt, or is not a database. Check the path, or restore a backup",
    "SQLITE_CORRUPT": "it is corrupt. Restore a backup",
    "SQLITE_BUSY": f"another program has kept it locked for {BUSY_SECONDS} seconds",
}


class SQLite(Database):
    """A file is used from one thread of its own, so a hundred runs' commits cost little more than one."""

    remote = False
    moving_to = ""
    """A file that was migrated opens only to be migrated to the same place again."""

    def __init__(self, path: str) -> None:
        self.path = None if path == ":memory:" else Path(path).expanduser().resolve()
        self.name = str(self.path or path)
        self.owners: Owners = Owners(self.path)
        self._connection: sqlite3.Connection | None = None
        self.mutex = threading.Lock()
        self._lane = Lane(self._transact)
        self._commits = 0
        forks.watch(self)
        if self.path:
            _open_files().add(self)

    def _after_fork(self) -> None:
        self.mutex, self._lane = threading.Lock(), Lane(self._transact)
        self.owners.forget()

    async def run(self, work: Callable[[Connection], T], *, writes: bool = True) -> T:
        if self.path:
            return await self._lane.submit(work, writes)
        [outcome] = self._transact([Job(work, writes, None)])  # type: ignore[arg-type]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    async def run_unsynced(self, work: Callable[[Connection], T]) -> T:
        return await (self._lane.submit(work, True, synced=False) if self.path else self.run(work))

    async def close(self) -> None:
        if self.path is not None:
            await self._lane.between(self._close_connection)
        self.owners.leave()

    async def scrub(self) -> None:
        def work(db: Connection) -> None:
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(
                    f"Another program is reading {self.path}, so deleted text is still in its log. Try again."
                )

        await self._alone(work)

    async def make_room(self) -> None:
        if self.path:
            space.release_reserve(self.path)
            self._commits = 1  # so that it is not made again at once
        # Overwriting deleted pages would send each of them through the log.
        await self._alone(
            lambda db: db.executescript("PRAGMA secure_delete = FAST; PRAGMA wal_checkpoint(TRUNCATE)")
        )

    async def shrink(self) -> None:
        more = self.path is not None
        with suppress(StoreError):  # the free pages are then used for new runs
            while more:
                more = await self._alone(space.shrink)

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

    async def _alone(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run statements that cannot be in a transaction."""

        def run() -> T:
            try:
                with self.mutex:
                    self._connection = self._connection or self._connect()
                    return work(self._connection)
            except sqlite3.Error as error:
                raise self._explain(error) from None

        return await self._lane.between(run)

    def _close_connection(self) -> None:
        with self.mutex:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _transact(self, jobs: list[Job]) -> list[Any]:
        writes = any(job.writes for job in jobs)
        try:
            with self.mutex:
                try:
                    db = self._connection = self._connection or self._connect()
                except sqlite3.Error as error:
                    if writes or not space.is_out_of_space(error):
                        raise
                    with closing(self._connect(exclusive=True)) as db:
                        return _in_transaction(db, jobs, writes=False)
                outcomes = _in_transaction(db, jobs, writes=writes)
                if writes and self.path:
                    if self._commits % COMMITS_BETWEEN_RESERVES == 0:
                        space.keep_reserve(self.path)
                    self._commits += 1
                return outcomes
        except Exception as error:
            if len(jobs) > 1 and not isinstance(error, sqlite3.OperationalError):
                return [self._transact([job])[0] for job in jobs]  # one bad job must not fail the others
            return [self._explain(error) for _ in jobs]

    def _explain(self, error: Exception) -> Exception:
        if not isinstance(error, sqlite3.Error | OSError):
            return error
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return StoreError(f"Cannot use the store {self.path}: {_ADVICE.get(code, error)}.")

    def _connect(self, *, exclusive: bool = False) -> sqlite3.Connection:
        """An exclusive connection keeps others out, but needs no shared-memory file, and so no disk space."""
        if self.path is not None:
            with suppress(OSError):  # it holds customers' words, so a new file is private
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        db = sqlite3.connect(
            self.path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            db.row_factory = sqlite3.Row
            if exclusive:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.execute("PRAGMA synchronous = FULL")
            if self._version(db) < VERSION:
                self._upgrade(db)
        except BaseException:
            db.close()
            raise
        return db

    def _upgrade(self, db: sqlite3.Connection) -> None:
        if self.path and not self.path.stat().st_size:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        _use_wal(db)
        with db:
            db.execute("BEGIN IMMEDIATE")
            version = self._version(db)  # again, as another process may have upgraded it
            if 0 < version < VERSION and self.has_live_owner(db):
                raise still_in_use(self.name)
            migrate(db, version)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {VERSION}")

    def has_live_owner(self, db: Connection) -> bool:
        owners = db.execute("SELECT DISTINCT owner FROM runs WHERE owner IS NOT NULL").fetchall()
        return any(self.owners.is_alive(owner) for (owner,) in owners)

    def _version(self, db: Connection) -> int:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Give Remit a file of its own.")
        if version > VERSION:
            raise too_new(self.name, version)
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'moved'").fetchone():
            (target,) = db.execute("SELECT target FROM moved").fetchone()
            if target != self.moving_to:
                raise StoreError(f"{self.path} was migrated to {target}. Use that store.")
        return int(version)


class _OpenFiles:
    """SQLite forbids carrying a connection across a fork, so each is closed before one."""

    def __init__(self) -> None:
        self._all: WeakSet[SQLite] = WeakSet()
        self._paused: list[SQLite] = []
        self._forking = threading.Lock()

    def add(self, database: SQLite) -> None:
        with self._forking:
            self._all.add(database)

    def before_fork(self) -> None:
        self._forking.acquire()
        for database in list(self._all):
            database.mutex.acquire()
            self._paused.append(database)
            database._disconnect()

    def in_parent(self) -> None:
        while self._paused:
            self._paused.pop().mutex.release()
        self._forking.release()

    def in_child(self) -> None:
        self._paused.clear()
        self._forking.release()


@cache
def _open_files() -> _OpenFiles:
    files = _OpenFiles()
    if hasattr(os, "register_at_fork"):
        # The hook that is registered last runs first. Ours waits for a transaction, which may be taking a
        # file lock, so it must run before filelock's own hook holds those up.
        import_module("filelock")
        os.register_at_fork(
            before=files.before_fork, after_in_parent=files.in_parent, after_in_child=files.in_child
        )
    return files


def _in_transaction(db: sqlite3.Connection, jobs: list[Job], *, writes: bool) -> list[Any]:
    is_unsynced = writes and not any(job.writes and job.synced for job in jobs)
    try:
        if is_unsynced:
            db.execute("PRAGMA synchronous = NORMAL")
        with db:
            db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            return [attempt(job, db) for job in jobs]
    finally:
        if is_unsynced:
            db.execute("PRAGMA synchronous = FULL")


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
