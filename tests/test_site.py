"""Builds the manual as `make docs` does, and reads it in a browser."""

import functools
import html
import importlib
import inspect
import re
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from docsite.reference import INTERNAL_BASES
from tests.helpers import program
from tests.public_api import MODULES, is_public_member

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent


def copy_project(folder):
    for part in ("docs", "docsite", "examples", "src"):
        shutil.copytree(ROOT / part, folder / part)
    (folder / "tests").mkdir()
    for part in ("zensical.toml", "tests/__init__.py", "tests/public_api.py"):
        shutil.copy(ROOT / part, folder / part)


def build(folder):
    return subprocess.run([sys.executable, "-m", "docsite.build"], cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    copy_project(folder)
    with open(folder / "docs/patterns/README.md", "a") as page:
        page.write("\nRead [the examples](../../examples/README.md).\n")
    done = build(folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "site"


@pytest.fixture(scope="module")
def reference(site):
    return "".join(page.read_text() for page in (site / "reference").rglob("*.html"))


@pytest.fixture(scope="module")
def anchors(reference):
    return set(re.findall(r'<h\d id="(remit\.[\w.]+)" class="doc doc-heading"', reference))


def public_objects():
    modules = map(importlib.import_module, MODULES)
    return {f"{each.__name__}.{name}": getattr(each, name) for each in modules for name in each.__all__}


def test_the_reference_has_every_public_name_and_method(anchors):
    wanted = set(public_objects())
    for path, thing in public_objects().items():
        for base in thing.__mro__ if inspect.isclass(thing) else ():
            for name, member in vars(base).items():
                is_method = inspect.isfunction(member) or isinstance(member, property | classmethod)
                is_ours = base.__module__.startswith("remit.") and base.__name__ not in INTERNAL_BASES
                if (
                    is_method
                    and is_ours
                    and not name.startswith("_")
                    and is_public_member(thing.__name__, name)
                ):
                    wanted.add(f"{path}.{name}")

    assert "remit.Runtime.prune" in wanted  # it is inherited
    assert wanted - anchors == set()


def test_the_reference_has_nothing_internal(anchors):
    public = public_objects()
    members = [anchor.rpartition(".") for anchor in anchors - set(public)]

    assert {owner for owner, _, _ in members} <= set(public)
    assert [each for each in members if not is_public_member(each[0].rpartition(".")[2], each[2])] == []


def test_the_reference_shows_arguments_with_their_defaults(reference):
    text = html.unescape(re.sub(r"<[^>]+>", "", reference))

    assert "max_turns: int = 20" in text


def test_a_link_that_leaves_the_manual_becomes_a_path(site):
    page = (site / "patterns/index.html").read_text()

    assert "<span>the examples</span> (examples/README.md in the repository)." in page


@pytest.mark.parametrize(
    ("file", "mistake"),
    [
        ("docs/index.md", "\n[A link](no-such-page.md)\n"),
        ("docs/index.md", "\n[A link](tools.md#no-such-heading)\n"),
        (
            "src/remit/tables.py",
            '\n__all__ += ["f"]\ndef f() -> None:\n    """F.\n\n    Args:\n        x: X.\n    """\n',
        ),
    ],
    ids=["link", "anchor", "docstring"],
)
def test_a_mistake_fails_the_build(file, mistake, tmp_path):
    copy_project(tmp_path)
    with open(tmp_path / file, "a") as opened:
        opened.write(mistake)

    done = build(tmp_path)

    assert done.returncode != 0
    assert Path(file).name in done.stdout


def test_search_and_diagrams_work_with_nothing_from_another_host(site):
    from playwright.sync_api import expect, sync_playwright

    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=site)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address, elsewhere = f"http://127.0.0.1:{server.server_port}/", []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
            page.route(lambda url: not url.startswith(address), refuse)

            page.goto(f"{address}design/")
            expect(page.locator("div.mermaid").first).to_be_visible(timeout=30_000)

            page.locator(".md-search__button").click()
            page.keyboard.type("idempotency key")
            expect(page.locator("a[href*='glossary/'][href*='#idempotent-write']")).to_be_visible(
                timeout=30_000
            )
    finally:
        server.shutdown()
        server.server_close()
    assert elsewhere == []
