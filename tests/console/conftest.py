import asyncio
import re

import httpx2
import pytest

from remit import Runtime
from remit.console import User, create_app
from tests.cli.conftest import folder, spawn  # noqa: F401
from tests.console import shop

TOKENS = {
    "root": User("root", "admin"),
    "dana": User("dana", "decide", ["finance"]),
    "eli": User("eli", "decide"),
    "vic": User("vic"),
}


@pytest.fixture
async def runtime(store):
    async with Runtime(store, shop.WORKFLOWS) as runtime:
        worker = asyncio.create_task(runtime.work())
        await asyncio.sleep(0)
        yield runtime
    await worker


def client_of(app, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.AsyncClient(
        transport=httpx2.ASGITransport(app), base_url="http://localhost", headers=headers
    )


@pytest.fixture
def client(runtime):
    app = create_app(runtime, tokens=TOKENS)
    return lambda token="root": client_of(app, token)


@pytest.fixture
def serve(spawn, monkeypatch):  # noqa: F811
    """Starts a real server, and gives its process and the address that it printed."""
    monkeypatch.delenv("REMIT_TOKEN", raising=False)

    def serve(*arguments):
        child = spawn(*arguments or ("serve", "tests.console.shop:runtime"), "--port", "0")
        found = re.search(r"http://127\.0\.0\.1:\S+", child.process.stdout.readline())
        assert found, child.finish()
        return child, found[0]

    return serve
