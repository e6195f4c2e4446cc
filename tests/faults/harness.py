"""Real processes, and a file outside Remit that counts what really happened."""

import asyncio
import inspect
import multiprocessing
import os
import signal
import threading
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from remit import Runtime, tool
from remit.testing import ScriptedModel

# Children come from a server that has imported the libraries and nothing else, so they start quickly.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["filelock", "pytest", "remit", "remit.testing"])
PATIENCE = 60
RUN = "run"
_ONE_THREAD = threading.Lock()
"""Starting a child polls the others, and only one thread can read an exit code."""


class Killed(Exception):
    """The child died of SIGKILL."""


class Child:
    """Starts an async function in a new process."""

    def __init__(self, function, *args):
        self._answer, theirs = PROCESSES.Pipe(duplex=False)
        self._process = PROCESSES.Process(target=_serve, args=(theirs, function, args), daemon=True)
        with _ONE_THREAD:
            self._process.start()
        theirs.close()

    def result(self):
        """Wait for the process to exit, and return or raise what its function did."""
        try:
            assert self._answer.poll(PATIENCE), "hang: the child process has not answered"
            value, error = self._answer.recv()
        except EOFError:
            with _ONE_THREAD:
                self._process.join()
            assert self._process.exitcode == -signal.SIGKILL
            raise Killed from None
        finally:
            self.kill()
            self._answer.close()
        if error:
            raise error
        return value

    def kill(self):
        with _ONE_THREAD:
            self._process.kill()
            self._process.join()


def _serve(pipe, function, args):
    try:
        pipe.send((asyncio.run(function(*args)), None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        pipe.send((None, error))


@dataclass
class World:
    folder: Path
    store: Path | str

    def did(self, effect):
        with (self.folder / "effects").open("a") as file:
            file.write(f"{effect}\n")

    def effects(self, prefix=""):
        file = self.folder / "effects"
        lines = file.read_text().splitlines() if file.exists() else []
        return [line for line in lines if line.startswith(prefix)]

    async def until(self, effect):
        async with asyncio.timeout(PATIENCE):
            while not self.effects(effect):
                await asyncio.sleep(0.005)

    def crash_once(self):
        if not self.effects("crash"):
            self.did("crash")
            os.kill(os.getpid(), signal.SIGKILL)

    def write(self, name, **options):
        """A write tool whose effect is the line `NAME AMOUNT`."""

        def act(amount: int) -> str:
            self.did(f"{name} {amount}")
            return f"{name} of {amount} done"

        return tool(act, effect="write", name=name, **options)

    def model(self, script, name="agent", **options):
        """A scripted model whose every call is the line `model NAME TURN`."""

        async def respond(request):
            self.did(f"model {name} {request.turn}")
            said = script(request) if callable(script) else script[request.turn]
            return await said if inspect.isawaitable(said) else said

        return ScriptedModel(respond, **options)

    def app(self, build, **options):
        return App(self, partial(build, **options))


@dataclass
class App:
    """Each method uses the store from a process of its own. `build` makes the workflow from the world."""

    world: World
    build: partial

    def runtime(self):
        return Runtime(self.world.store, [self.build(self.world)])

    def start(self, input="go"):
        return Child(self._run, input)

    def run(self, input="go"):
        return self.start(input).result()

    def resume(self):
        return self.call("resume", RUN)

    def decide(self, request, choice, **options):
        return self.call("decide", request.id, choice, by="dana", **options)

    def call(self, method, *args, **options):
        return Child(self._call, method, args, options).result()

    async def _run(self, input):
        async with Runtime(self.world.store) as runtime:
            return await runtime.run(self.build(self.world), input, id=RUN)

    async def _call(self, method, args, options):
        async with self.runtime() as runtime:
            return await getattr(runtime, method)(*args, **options)


def heard(request):
    """A scripted answer that repeats the tool results which the model was given."""
    return " | ".join(message.text for message in request.messages if message.role == "tool")


def calling(*turns):
    """A script that makes these calls, one entry a turn, and then answers with what it heard."""
    return lambda request: turns[request.turn] if request.turn < len(turns) else heard(request)
