"""`remit serve` in a process of its own."""

import asyncio
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from remit import Runtime
from tests.console import shop
from tests.helpers import until

AUTH = {"Authorization": "Bearer secret"}


def test_it_makes_a_token_and_ends_cleanly_on_sigterm(serve):
    child, link = serve()
    with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
        assert browser.get(link.partition("sign-in")[0]).status_code == 401
        assert "Nothing is waiting" in browser.get(link).text
    child.process.send_signal(signal.SIGTERM)
    assert child.finish() == (0, "")


@pytest.mark.slow
async def test_kills_under_load_lose_nothing_and_repeat_no_write(serve, monkeypatch):
    monkeypatch.setenv("REMIT_TOKEN", "secret")
    started, decided = set(), set()

    async def load(client, name):
        with suppress(httpx2.TransportError):
            for number in range(10_000):
                body = {"workflow": "pay", "input": f"{name}-{number}", "id": f"{name}-{number}"}
                started.add((await client.post("/api/runs", json=body)).json()["id"])
                for request in (await client.get("/api/requests?limit=2")).json():
                    path = f"/api/requests/{request['id']}/decision"
                    assert (await client.post(path, json={"choice": "approve"})).status_code == 200
                    decided.add(request["run_id"])

    for life in range(3):
        child, url = serve()
        async with httpx2.AsyncClient(base_url=url, headers=AUTH, trust_env=False) as client:
            loads = asyncio.gather(*(load(client, f"{life}-{number}") for number in range(8)))
            while len(decided) < 40 * (life + 1) and not loads.done():
                await asyncio.sleep(0.003)
            child.process.kill()
            await loads
    serve()
    async with Runtime("shop.db") as runtime:
        for id in decided:
            await until(runtime, id, "done")
        assert started <= {run.id for run in await runtime.runs()}
    paid = [line.split()[0] for line in shop.ledger()]
    assert len(paid) == len(set(paid)) and decided <= set(paid)


@pytest.mark.slow
async def test_a_run_that_keeps_killing_its_worker_is_set_aside(spawn):
    async with Runtime("shop.db") as runtime:
        await runtime.start(shop.crash, None, id="bad", queue=True)
        for _ in range(4):
            assert spawn("worker", "tests.console.shop:runtime").finish()[0] == 9
        await runtime.start(shop.survey, 1, id="good", queue=True)
        spawn("worker", "tests.console.shop:runtime")
        assert "Set aside" in (await until(runtime, "bad", "waiting")).error
        assert (await until(runtime, "good", "waiting")).requests


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error(serve, monkeypatch):
    monkeypatch.setenv("REMIT_TOKEN", "secret")
    async with Runtime("shop.db") as runtime:
        request = (await runtime.run(shop.pay, "A-1")).requests[0]
    # Real ids and names, so that some requests get past the 404.
    Path("schemathesis.toml").write_text(
        f'[[operations]]\ninclude-name-regex = "POST.*decision"\nparameters = {{ id = "{request.id}" }}\n'
    )
    child, url = serve()
    command = [Path(sys.executable).with_name("st"), "run", f"{url}/openapi.json", "--seed=1", "-n", "40"]
    command += ["-H", "Authorization: Bearer secret", "-c", "not_a_server_error,response_schema_conformance"]
    done = subprocess.run([*command, "--phases=coverage,fuzzing"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    child.process.terminate()
    assert child.finish()[0] == 0
