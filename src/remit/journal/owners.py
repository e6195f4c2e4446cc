"""Tells a live owner from a dead one, with no lease that a slow owner could miss."""

import secrets
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Owners:
    """Each open store holds a file lock named by its token. The system frees it when the process dies.

    `filelock` closes the lock's descriptor in a forked child, so a child never keeps its parent alive.
    """

    def __init__(self, database: Path | None) -> None:
        self._folder = database and folder_beside(database)
        self.forget()

    def forget(self) -> None:
        """Start again with no token, leaving any lock to the process that took it."""
        self._held: BaseFileLock | None = None
        self._unfinished: set[Future[Any]] = set()
        self.token = ""

    def register(self) -> str:
        """This store's token, which counts as alive from now until `leave`."""
        if not self.token:
            token = secrets.token_hex(8)
            if self._folder:
                self._folder.mkdir(exist_ok=True)
                self._held = _lock(self._folder / token)
                self._held.acquire()
            self.token = token
        return self.token

    def is_alive(self, token: str | None) -> bool:
        if token == self.token:
            return True
        if not (token and token.isalnum() and self._folder and (self._folder / token).exists()):
            return False
        try:
            _remove(_lock(self._folder / token).acquire(blocking=False).lock)
        except TimeoutError:
            return True
        return False

    def stay_alive_for(self, thread: "Future[Any]") -> None:
        self._unfinished.add(thread)
        thread.add_done_callback(self._unfinished.discard)

    def leave(self) -> None:
        if self._held:
            _remove_after(self._held, list(self._unfinished))
        self.forget()


def folder_beside(database: Path) -> Path:
    """Where a store keeps the files that hold none of its data."""
    return database.with_name(database.name + "-owners")


def _lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and of no use to a store in memory

    return FileLock(path, thread_local=False)


def _remove_after(lock: "BaseFileLock", threads: list["Future[Any]"]) -> None:
    if threads:
        threads.pop().add_done_callback(lambda _: _remove_after(lock, threads))
    else:
        _remove(lock)


def _remove(lock: "BaseFileLock") -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
