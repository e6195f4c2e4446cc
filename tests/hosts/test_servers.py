"""Real servers that fork. A child is killed just after it has paid, and its request is sent again."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from celery import Celery

from remit import Runtime
from tests.cluster.servers import Redis, free_port, wait_for_port

pytestmark = pytest.mark.slow
ORDERS = [f"order-{n}" for n in range(100)]


@contextmanager
def serving(folder, *command, **environment):
    (folder / "paid").touch()
    environment = os.environ | environment | {"PYTHONPATH": str(Path(__file__).parents[2])}
    server = subprocess.Popen(
        [sys.executable, "-m", *command], cwd=folder, env=environment, start_new_session=True
    )
    try:
        yield server
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


async def assert_each_was_paid_once(folder):
    async with Runtime(folder / "runs.db") as runtime, asyncio.timeout(100):
        while len(runs := await runtime.runs(status="done")) < len(ORDERS):
            await asyncio.sleep(0.1)
        assert [write.state for write in await runtime.writes()] == ["done"] * len(ORDERS)
    assert sorted((folder / "paid").read_text().split()) == sorted(ORDERS)
    assert (folder / "killed").exists()
    assert len({run.output for run in runs}) >= 2


async def test_gunicorn_preloaded_with_two_workers(tmp_path):
    port = free_port()

    def post(order):
        for _ in range(20):
            with suppress(httpx2.TransportError):
                if (
                    httpx2.post(f"http://127.0.0.1:{port}/{order}", timeout=30, trust_env=False).text
                    == "done"
                ):
                    return

    command = ["gunicorn", "--preload", "--workers=2", f"--bind=127.0.0.1:{port}", "tests.hosts.app:web"]
    with serving(tmp_path, *command, HOME=str(tmp_path)) as server, ThreadPoolExecutor(4) as clients:
        wait_for_port(port, server)
        list(clients.map(post, ORDERS))
        await assert_each_was_paid_once(tmp_path)


async def test_a_celery_prefork_worker(tmp_path):
    command = ["celery", "--app=tests.hosts.app:celery", "worker", "--pool=prefork", "--concurrency=2"]
    with Redis() as redis:
        broker = f"redis://127.0.0.1:{redis.port}"
        with Celery(broker=broker) as client, serving(tmp_path, *command, BROKER=broker):
            for order in ORDERS:
                client.send_task("approve", [order])
            await assert_each_was_paid_once(tmp_path)
