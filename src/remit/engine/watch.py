"""Noticing I/O in workflow code through Python's audit events, and keeping its logs from repeating."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

from remit.engine.frames import is_remits, outwards, users_line
from remit.engine.loop import OUTSIDE, Loop
from remit.engine.tracebacks import HandlerLoop
from remit.errors import UsageError
from remit.journal.chat_records import READING_A_CHAT

_EVENTS = {
    event: what
    for what, events in {
        "uses the network": "socket.connect socket.bind socket.sendto socket.sendmsg socket.getaddrinfo "
        "socket.gethostbyname http.client.send smtplib.send ftplib.sendcmd imaplib.send",
        "starts a process": "subprocess.Popen os.system os.exec os.spawn os.posix_spawn os.fork os.startfile",
        "starts a thread": "_thread.start_new_thread _thread.start_joinable_thread",
        "changes a file": "open os.remove os.rename os.mkdir os.rmdir os.truncate os.link os.symlink "
        "os.chmod shutil.rmtree",
        "opens a SQLite database": "sqlite3.connect",
    }.items()
    for event in events.split()
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_ALLOWED = (
    "importlib",
    "_frozen_importlib",
    "logging",
    "loguru",
    "bdb",
    "coverage",
    "_pydevd_bundle",
    "weakref",
)
"""The packages whose I/O is no part of a workflow's work."""

_OUTSIDE_WORK = ("run_in_executor", "getaddrinfo", "create_connection", "create_unix_connection")
_OUTSIDE_WORK += ("sock_connect", "subprocess_exec", "subprocess_shell")  # type: ignore[assignment]


class WatchedLoop(HandlerLoop):
    on_io: Callable[[str], None] | None = None
    """Told what the code is about to do, and where. It may raise, to stop it."""
    repeating = False
    """Whether the code that is running has run before, or will run again for real."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        _listen()

    def _report(self, what: str) -> None:
        if not self.on_io or READING_A_CHAT.get():
            return
        frames = []
        for frame in outwards(sys._getframe(2)):
            module = frame.f_globals.get("__name__", "")
            if module.partition(".")[0] in _ALLOWED or module.startswith("remit.models."):
                return
            if frame.f_code.co_name == "__del__":  # the collector can clean up anyone's object here
                return
            if frame.f_code is Loop.run.__code__:
                break
            frames.append(frame)
        tell, self.on_io = self.on_io, None
        try:
            tell(f"Workflow code {what} at {users_line(frames) or 'a line that is not known'}")
        finally:
            self.on_io = tell


def _refuse(loop: WatchedLoop, *args: Any, **kwargs: Any) -> NoReturn:
    """The code may catch the error and take it for an outage, so it is reported too."""
    loop._report("hands work to a thread, a socket or a process")
    raise UsageError(OUTSIDE)


for _name in _OUTSIDE_WORK:
    setattr(WatchedLoop, _name, _refuse)


@cache
def _listen() -> None:
    """A hook cannot be removed, so there is one for the process. It is added when the first run starts."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and isinstance(loop := asyncio._get_running_loop(), WatchedLoop):
        if event == "open" and (isinstance(arguments[0], int) or not arguments[2] & _WRITING):
            return
        if event == "sqlite3.connect" and arguments[0] == ":memory:":
            return
        if not is_remits(sys._getframe(1).f_code.co_filename):
            loop._report(_EVENTS[event])


def quieten_repeated_logs() -> None:
    """Give each of today's log handlers a filter that drops what replayed workflow code logs."""
    loggers = [logging.root, *list(logging.root.manager.loggerDict.values())]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    for handler in filter(None, [logging.lastResort, *handlers]):
        handler.addFilter(_is_new)


def _is_new(record: logging.LogRecord) -> bool:
    loop = asyncio._get_running_loop()
    return not (isinstance(loop, WatchedLoop) and loop.repeating)
