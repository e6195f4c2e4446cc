"""Disk space for a SQLite store. Even deleting needs some, so a little is kept in reserve for `prune`."""

import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from remit.journal.owners import folder_beside

MIN_RESERVE, MAX_RESERVE = 256 * 1024, 8 * 1024 * 1024
"""In bytes. Between these, the reserve is as large as the store."""

_INCREMENTAL = 2


def is_out_of_space(error: BaseException) -> bool:
    """Whether a full disk can cause this error."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def keep_reserve(store: Path) -> None:
    """Make or grow the file that holds the reserve, if the disk has room."""
    with suppress(OSError):
        stored = sum(file.stat().st_size for file in (store, Path(f"{store}-wal")) if file.exists())
        wanted = min(max(stored, MIN_RESERVE), MAX_RESERVE)
        if shutil.disk_usage(store.parent).free > 2 * wanted:
            _reserve(store).parent.mkdir(exist_ok=True)
            with _reserve(store).open("ab") as reserve:
                reserve.write(bytes(max(wanted - reserve.tell(), 0)))


def release_reserve(store: Path) -> None:
    with suppress(OSError):
        _reserve(store).unlink()


def shrink(db: sqlite3.Connection) -> bool:
    """Give some of the store's free pages back to the file system. Returns whether to call this again."""
    [(mode, free, pages)] = db.execute(
        "SELECT * FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count"
    )
    if mode == _INCREMENTAL:
        # Each page that moves goes through the log, so a step is a small share of the store.
        db.executescript(f"PRAGMA incremental_vacuum({min(max(pages // 8, 16), 512)})")
    elif free > pages / 4:  # format 1 made it, and it must be rewritten once before it can shrink in steps
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    is_blocked = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    return bool(mode == _INCREMENTAL and free and not is_blocked)


def _reserve(store: Path) -> Path:
    return folder_beside(store) / "disk-reserve"
