import secrets
import subprocess

import pytest

from tests.cli.conftest import cli, folder  # noqa: F401
from tests.cli.processes import PROGRAM
from tests.cluster.servers import PASSWORD, Temporal


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture
def store(postgres, monkeypatch):
    monkeypatch.setenv("BANK_STORE", url := postgres.fresh_store())
    return url


@pytest.fixture
def task_queue():
    return secrets.token_hex(4)


@pytest.fixture
def worker(store, temporal, task_queue, tmp_path):
    """Starts `remit worker` on the bank, through Temporal."""
    started = []

    def worker(app="tests.cluster.bank:runtime"):
        with open(tmp_path / "log", "a") as log:
            command = [PROGRAM, "worker", app, "--temporal", temporal.address, "--task-queue", task_queue]
            started.append(subprocess.Popen(command, stdout=log, stderr=log))
        return started[-1]

    yield worker
    for each in started:
        each.kill()
        each.wait()
    print(log := (tmp_path / "log").read_text() if started else "")
    assert PASSWORD not in log
