"""A SQLite database whose transactions are shared between concurrent callers."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from remit.errors import StoreError
from remit.journal.batches import Connection, Database, Job, Lane, attempt
from remit.journal.owners import Owners
from remit.journal.schema import MIGRATIONS, VERSION, too_new

T = TypeVar("T")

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

    async def run(self, work: Callable[[Connection], T], *, writes: bool = True) -> T:
        if self.path:
            return await self._lane.submit(work, writes)
        [outcome] = self._transact([Job(work, writes, None)])  # type: ignore[arg-type]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    async def close(self) -> None:
        if self.path is not None:
            await self._lane.between(self._disconnect)
        self.owners.leave()

    async def scrub(self) -> None:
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
                with self.mutex:
                    self._connection = self._connection or self._connect()
                    work(self._connection)
            except sqlite3.Error as error:
                raise self._explain(error) from None

        await self._lane.between(run)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _transact(self, jobs: list[Job]) -> list[Any]:
        try:
            with self.mutex:
                db = self._connection = self._connection or self._connect()
                with db:
                    db.execute("BEGIN IMMEDIATE" if any(job.writes for job in jobs) else "BEGIN")
                    return [attempt(job, db) for job in jobs]
        except Exception as error:
            if len(jobs) > 1 and not isinstance(error, sqlite3.OperationalError):
                return [self._transact([job])[0] for job in jobs]  # one bad job must not fail the others
            return [self._explain(error) for _ in jobs]

    def _explain(self, error: Exception) -> Exception:
        if not isinstance(error, sqlite3.Error | OSError):
            return error
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return StoreError(f"Cannot use the store {self.path}: {_ADVICE.get(code, error)}.")

    def _connect(self) -> sqlite3.Connection:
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
            raise too_new(self.name, version)
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'moved'").fetchone():
            (target,) = db.execute("SELECT target FROM moved").fetchone()
            if target != self.moving_to:
                raise StoreError(f"{self.path} was migrated to {target}. Use that store.")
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
