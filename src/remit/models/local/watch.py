"""Ends a worker that native code has hung. It cannot do so itself, as that code holds Python's lock."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

STALL_SECONDS = 60.0
"""A load that uses no processor time for this long has hung."""

BLIND_SECONDS = 30 * 60.0
"""The limit for a whole load, on a system that does not show a process's time in /proc."""

# A forked copy of the application can keep the pipe open, so the parent's id is watched too.
_GUARD = """
import os, sys, threading
parent, worker = map(int, sys.argv[1:])
reader = threading.Thread(target=os.read, args=(0, 1), daemon=True)
reader.start()
while reader.is_alive() and (os.name == "nt" or os.getppid() == parent):
    reader.join(0.5)
try:
    os.kill(worker, 9)
finally:
    os._exit(0)
"""


def guard(parent: int, worker: int) -> "subprocess.Popen[bytes]":
    """Start a small process that kills the worker when the parent has gone. Kill it to stand it down."""
    command = [sys.executable, "-I", "-S", "-c", _GUARD, str(parent), str(worker)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)


class StallWatch:
    """Kills a process that makes no progress before `stop` is called."""

    def __init__(self, child: "subprocess.Popen[bytes]") -> None:
        self.stalled = False
        self._child, self._stopped = child, threading.Event()
        threading.Thread(target=self._watch, name="remit-load", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        used, since = _processor_ticks(self._child.pid), time.monotonic()
        while not self._stopped.wait(STALL_SECONDS / 20):
            now = _processor_ticks(self._child.pid)
            if now is not None and now > (used or 0) + 5:  # idle threads still wake now and then
                used, since = now, time.monotonic()
            elif time.monotonic() - since > (BLIND_SECONDS if now is None else STALL_SECONDS):
                self.stalled = True
                self._child.kill()
                return


def _processor_ticks(pid: int) -> int | None:
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return int(fields[11]) + int(fields[12])
    return None
