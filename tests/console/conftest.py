import asyncio
import re
from contextlib import ExitStack, closing

import httpx2
import pytest

from remit import Runtime
from remit.console import User, create_app
from tests.cli.conftest import folder, spawn  # noqa: F401
from tests.console import office, shop, sites
from tests.helpers import program

TOKENS = {
    "root": User("root", "admin"),
    "dana": User("dana", "decide", ["finance"]),
    "eli": User("eli", "decide"),
    "vic": User("vic"),
    "lee": User("lee", "decide", ["lead"]),
    "rex": User("rex", "decide", ["finance"], restricted=True),
}


OFFICE = [each for each in office.WORKFLOWS if each is not office.survey]


@pytest.fixture
async def runtime(store):
    async with Runtime(store, [*shop.WORKFLOWS, *OFFICE], pools=office.POOLS) as runtime:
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


@pytest.fixture(params=["sqlite", "postgres", "nginx"])
def site(request, serve, monkeypatch):
    store = request.getfixturevalue("postgres").fresh_store() if request.param == "postgres" else "office.db"
    monkeypatch.setenv("OFFICE_STORE", store)
    prefix = ["--prefix", sites.PREFIX] if request.param == "nginx" else []
    _, url = serve("serve", "tests.console.office:runtime", *sites.write_people(), *prefix)
    with ExitStack() as stack:
        if prefix:
            proxy = stack.enter_context(sites.Nginx(url.removesuffix(sites.PREFIX)))
            found = sites.Site(f"https://127.0.0.1:{proxy.port}{sites.PREFIX}", store, proxy.certificate)
        else:
            found = sites.Site(url, store)
        stack.enter_context(closing(found.api))
        yield found


@pytest.fixture
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome")
        )


@pytest.fixture
def page(browser):
    """At 1280 px. An error in a script fails the test."""
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}, ignore_https_errors=True), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert errors == []
