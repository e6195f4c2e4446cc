"""Tells a live owner from a dead one, with no lease that a slow owner could miss."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Owners:
    """Each open store holds a file lock named by its token. The system frees it when the process dies."""

    def __init__(self, database: Path | None) -> None:
        self._folder = database and database.with_name(database.name + "-owners")
        self._held: BaseFileLock | None = None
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

    def leave(self) -> None:
        if self._held:
            _remove(self._held)
        self._held, self.token = None, ""


def _lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and of no use to a store in memory

    return FileLock(path, thread_local=False)


def _remove(lock: "BaseFileLock") -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
