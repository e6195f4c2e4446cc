import signal

import pytest

from remit import Runtime
from remit.agent import model_call
from remit.controls import pause
from remit.controls.gate import resolve
from tests import loops
from tests.cluster.servers import Postgres

# A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep the tests' runs in a real Postgres")
    parser.addoption("--loop", choices=["uvloop", "eager"], help="run every event loop in this way")
    parser.addoption("--cached-runs", action="store_true", help="turn the cache of parked runs on")


def pytest_configure(config):
    if how := config.getoption("--loop"):
        loops.use(how)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def store(request, tmp_path):
    on_postgres = request.config.getoption("--postgres")
    return request.getfixturevalue("postgres").fresh_store() if on_postgres else tmp_path / "runs.db"


@pytest.fixture
async def runtime(store):
    async with Runtime(store) as runtime:
        yield runtime


@pytest.fixture(autouse=True)
def cached_runs(request, monkeypatch):
    """Turns the cache of parked runs on in every runtime that does not say otherwise."""
    is_wanted = request.config.getoption("--cached-runs") or request.node.get_closest_marker("cached_runs")
    if is_wanted and not request.node.get_closest_marker("replays"):
        monkeypatch.setitem(Runtime.__init__.__kwdefaults__, "cached_runs", 100)


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(model_call, "BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(pause, "BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(resolve, "SETTLES_AFTER_DISCONNECT", 0.05)
