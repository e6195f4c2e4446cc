"""The application's end of a worker process."""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from remit.errors import ModelError
from remit.models.local.traits import Traits, traits_of
from remit.models.local.watch import StallWatch, guard

_START = "import sys; from remit.models.local.worker import main; main(*sys.argv[1:])"
_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_VERBOSITY": "error", "RUST_LOG": "off"}
_workers: dict[tuple[int, str], "Worker"] = {}


def worker_for(source: str) -> "Worker":
    """This process's one worker for a source. A forked process gets its own."""
    return _workers.setdefault((os.getpid(), source), Worker(source))


class _Stalled(Exception):
    def __init__(self, stage: str) -> None:
        self.stage = stage


class Worker:
    """Runs one job at a time, for any thread. A worker that has died is started again by the next call."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.ready = False
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self.traits: Traits | None = None
        """None until the model has been loaded."""

    def load(self) -> Traits:
        if not self.ready:
            with self._lock:
                self._start()
        assert self.traits
        return self.traits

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
        children = [self._guard, self._child]
        self._guard, self._child, self.ready = None, None, False
        atexit.unregister(self._kill)
        for child in filter(None, children):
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
            self.ready, way = False, "cached"
            while not self.ready:
                try:
                    self._launch(way)
                except _Stalled as stall:
                    if stall.stage != "save":
                        raise ModelError(
                            f"Loading {self.source} made no progress, so it was stopped. "
                            "Free some memory, or use a smaller model."
                        ) from None
                    way = "in memory"
                    print(
                        f"Saving {self.source} made no progress. It is quantised in memory.", file=sys.stderr
                    )
        except BaseException:
            self.close()
            raise

    def _launch(self, way: str) -> None:
        """Start a worker, and wait until it is ready or has ended after saving the quantised copy."""
        self.close()
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, self.source, way],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the application to handle.
        )
        self._guard = guard(os.getpid(), child.pid)
        atexit.register(self._kill)
        message = self._receive()  # a download, or another process's quantising, may take any time
        while stage := message.get("stage"):
            watch = StallWatch(child)
            try:
                message = self._receive()
            except ModelError:
                if watch.stalled:
                    raise _Stalled(stage) from None
                raise
            finally:
                watch.stop()
        if message["ready"]:
            self.traits = traits_of(self.source, Path(message["folder"]), message["window"])
            self.ready = True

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
