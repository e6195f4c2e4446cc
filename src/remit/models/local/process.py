"""The application's end of a worker process."""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from remit.errors import ModelError

_START = "import sys; from remit.models.local.worker import main; main(sys.argv[1])"
_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_VERBOSITY": "error", "RUST_LOG": "off"}
_workers: dict[tuple[int, str], "Worker"] = {}


def worker_for(source: str) -> "Worker":
    """This process's one worker for a source. A forked process gets its own."""
    return _workers.setdefault((os.getpid(), source), Worker(source))


class Worker:
    """Runs one job at a time, for any thread. A worker that has died is started again by the next call."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.ready = False
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def load(self) -> None:
        if not self.ready:
            with self._lock:
                self._start()

    def run(self, job: dict[str, Any], cancelled: threading.Event) -> dict[str, Any]:
        with self._lock:
            if not cancelled.is_set():
                self._start()
            if cancelled.is_set():
                raise ModelError("The call was cancelled.")
            self._send(job)
            while not (message := self._receive()):
                if cancelled.is_set():
                    self._send(None)
            return message

    def close(self) -> None:
        child, self._child, self.ready = self._child, None, False
        atexit.unregister(self._kill)
        if child:
            child.kill()
            with suppress(OSError), child:
                pass

    def _kill(self) -> None:
        if self._child:
            self._child.kill()

    def _start(self) -> None:
        if self.ready and self._child and self._child.poll() is None:
            return
        if not (find_spec("mistralrs") and find_spec("huggingface_hub")):
            raise ModelError(
                "A local model needs two more packages: pip install 'mistralrs>=0.9.5,<0.10' huggingface-hub"
            )
        try:
            self.ready = False
            while not self.ready:
                self.close()
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START, self.source],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)},
                    start_new_session=True,  # Ctrl-C is for the application to handle.
                )
                atexit.register(self._kill)
                self.ready = self._receive()["ready"]
        except BaseException:
            self.close()
            raise

    def _send(self, job: dict[str, Any] | None) -> None:
        assert self._child and self._child.stdin
        with suppress(OSError):  # The next read reports a worker that has died.
            self._child.stdin.write(json.dumps(job).encode() + b"\n")
            self._child.stdin.flush()

    def _receive(self) -> dict[str, Any]:
        assert self._child and self._child.stdout
        line = self._child.stdout.readline()
        if not line.endswith(b"\n"):
            status = self._child.wait()
            self.close()
            raise ModelError(
                f"The process that runs {self.source} ended with status {status}. "
                "If memory ran out, free some or use a smaller model."
            )
        message: dict[str, Any] = json.loads(line)
        if "error" in message:
            raise ModelError(message["error"])
        return message
