"""The one rule: workflow code does no I/O, and does the same on every pass."""

import http.server
import importlib
import logging
import sqlite3
import subprocess
import sys
import tempfile
import threading
import urllib.request
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from uuid import uuid4

import pytest

from remit import Drift, Runtime, ask, tool, workflow
from remit.testing import rehearse
from tests.helpers import answer, payer


class World:
    """Each method has one effect, and `effects` counts them from outside."""

    def __init__(self, folder):
        self._file, self._db, self._posts = folder / "effects", folder / "effects.db", []
        self._file.touch()
        with closing(sqlite3.connect(self._db)) as db:
            db.execute("CREATE TABLE effects (n)")

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(handler):
                self._posts.append(handler.rfile.read(1))
                handler.send_response(204)
                handler.end_headers()

        self.server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()

    def post(self):
        self._opener.open(f"http://127.0.0.1:{self.server.server_port}", b"x").close()

    def insert(self):
        with closing(sqlite3.connect(self._db)) as db, db:
            db.execute("INSERT INTO effects VALUES (1)")

    def append(self):
        with open(self._file, "a") as file:
            file.write("x")

    def spawn(self):
        subprocess.run([sys.executable, "-c", f"open({str(self._file)!r}, 'a').write('x')"], check=True)

    @property
    def effects(self):
        with closing(sqlite3.connect(self._db)) as db:
            return (
                len(db.execute("SELECT * FROM effects").fetchall())
                + len(self._posts)
                + len(self._file.read_text())
            )


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.server.shutdown()
    world.server.server_close()


@pytest.fixture(params=["post", "insert", "append", "spawn"])
def effect(request, world):
    return getattr(world, request.param)


@pytest.fixture
async def strict(store):
    async with Runtime(store, strict=True) as runtime:
        yield runtime


def careless(effect):
    @workflow
    async def flow(text: str) -> bool:
        with suppress(Exception):
            effect()
        return await ask("Go on?", bool)

    return flow


def line_of(effect):
    return f"{__file__}:{effect.__code__.co_firstlineno + 1}"


async def test_io_is_a_warning_with_its_line_on_the_first_pass(runtime, effect, caplog):
    run = await runtime.run(careless(effect), "x")
    assert line_of(effect) in run.warnings[0]
    assert line_of(effect) in caplog.text
    done = await answer(runtime, run, "answer", value=True)
    assert done.status == "done"
    assert done.warnings == run.warnings == (await runtime.get(run.id)).warnings


async def test_under_strict_it_is_stopped_whatever_the_code_catches(strict, world, effect):
    run = await strict.run(careless(effect), "x")
    assert run.status == "failed"
    assert line_of(effect) in run.error
    assert world.effects == 0


async def test_a_rehearsal_stops_it_too(world, effect):
    rehearsal = await rehearse(careless(effect), "x")
    assert line_of(effect) in rehearsal.broken[0].problems[0]
    assert world.effects == 0


async def test_a_rehearsal_finds_io_that_only_a_fault_leads_to(world):
    look = tool(lambda order: "found", effect="read", name="look")

    @workflow
    async def flow(order: str) -> None:
        try:
            await look(order)
        except Exception:
            world.post()

    rehearsal = await rehearse(flow, "A")
    assert line_of(world.post) in rehearsal.broken[0].problems[0]
    assert world.effects == 0


async def test_tools_logging_printing_imports_and_reading_are_allowed(strict, world, tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("RATE = 2")
    monkeypatch.syspath_prepend(tmp_path)
    log = logging.Logger("desk")
    log.addHandler(handler := logging.FileHandler(tmp_path / "log", delay=True))
    post = tool(lambda text: world.post(), effect="write", name="post", needs_approval=False)

    @workflow
    async def flow(text: str) -> int:
        log.error(text)
        print((tmp_path / "imported_late.py").read_text())
        await post(text)
        return importlib.import_module("imported_late").RATE

    run = await strict.run(flow, "x")
    handler.close()
    assert (run.output, run.warnings, world.effects) == (2, [], 1)


@dataclass
class Stamped:
    at: datetime = field(default_factory=datetime.now)


def unsteady(source):
    pay, _ = payer(needs_approval=True)
    send = tool(lambda reference: None, effect="write", name="send")

    @workflow
    async def with_an_id(text: str) -> None:
        await send(str(uuid4()))

    @workflow
    async def with_the_time(text: str) -> None:
        await send(datetime.now().isoformat())

    @workflow
    async def over_a_set(text: str) -> None:
        for amount in {"1", "2", "3"}:
            await pay(amount)

    @workflow
    async def with_a_default(text: str) -> None:
        await send(Stamped())

    flow = {"id": with_an_id, "time": with_the_time, "set": over_a_set, "default": with_a_default}[source]
    return flow, f"{__file__}:{max(line for *_, line in flow._signature.fn.__code__.co_lines() if line)}"


@pytest.mark.parametrize("source", ["id", "time", "set"])
async def test_code_that_would_not_replay_fails_before_anyone_is_asked(store, source):
    asked, (flow, line) = [], unsteady(source)
    async with Runtime(store, strict=True, on_request=asked.append) as runtime:
        run = await runtime.run(flow, "x")
        assert await runtime.requests() == []
    assert run.status == "failed"
    assert line in run.error
    assert asked == []


@pytest.mark.parametrize("source", ["id", "time", "set", "default"])
async def test_without_strict_it_is_a_warning(runtime, source):
    flow, line = unsteady(source)
    run = await runtime.run(flow, "x")
    assert run.status == "waiting"
    assert line in run.warnings[0]


async def test_drift_names_the_users_line(runtime):
    flow, line = unsteady("id")
    with pytest.raises(Drift, match=line):
        await answer(runtime, await runtime.run(flow, "x"), "approve")


@pytest.mark.parametrize("is_strict", [False, True])
async def test_each_line_is_logged_once(store, caplog, is_strict):
    log = logging.getLogger("desk")

    @workflow
    async def flow(text: str) -> None:
        try:
            for number in range(2):
                log.warning("asking %s", number)
                await ask(f"Is {number} right?", bool)
        finally:
            log.warning("over")

    async with Runtime(store, strict=is_strict) as runtime:
        run = await runtime.run(flow, "x")
        while run.requests:
            run = await answer(runtime, run, "answer", value=True)
    assert caplog.messages == ["asking 0", "asking 1", "over"]


async def test_garbage_that_is_collected_during_workflow_code_is_not_its_io(strict, tmp_path):
    litter = [tempfile.NamedTemporaryFile(dir=tmp_path), tempfile.TemporaryDirectory(dir=tmp_path)]  # noqa: SIM115

    @workflow
    async def flow(text: str) -> None:
        litter.clear()

    run = await strict.run(flow, "x")
    assert (run.status, run.warnings) == ("done", [])
