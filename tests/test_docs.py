"""Runs every example in the manual, and checks its links and its lists of pages.

"Examples are tests" in docs/contributing.md has the conventions.
"""

import ast
import importlib
import inspect
import os
import re
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import pytest

from remit import RemitError, Runtime
from remit.testing import Call, ScriptedModel
from tests.public_api import MODULES

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
ERRORS = DOCS / "errors.md"
BLOCK = re.compile(r"^(?:```(python|console)|<!-- (test))\n(.*?)^(?(1)```|-->)", re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def link_targets(page):
    return re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose(page))


def expected_lines(code, marker):
    """The text of each comment that starts with the marker, joined with the lines that continue it."""
    found = re.findall(rf"^\s*# {marker} ?(.*(?:\n#   \S.*)*)$", code, re.MULTILINE)
    return [text.replace("\n#   ", " ") for text in found]


def assert_matches(actual, expected):
    """`...` in the expected text stands for any text."""
    pattern = ".*".join(re.escape(part.strip("\n")) for part in expected.split("..."))
    assert re.fullmatch(pattern, actual.strip("\n"), re.DOTALL), f"Expected:\n{expected}\nGot:\n{actual}"


async def run_python(code, page, names):
    if file_name := re.match(r"# (\w+\.py)\n", code):
        Path(file_name[1]).write_text(code)
        names["__file__"] = str(Path(file_name[1]).resolve())
    try:
        running = eval(compile(code, name(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.isawaitable(running):
            await running
    finally:
        names.pop("__file__", None)


class Terminal:
    """Runs the commands of `console` blocks in the current folder."""

    def __init__(self):
        self.request_id = "REQUEST_ID"

    def play(self, block):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "COLUMNS": "80"}
        for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, expected = entry.partition("\n")
            command = command.replace("REQUEST_ID", self.request_id)
            done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert_matches(done.stdout, expected)
            if request_ids := re.findall(r"req_\w+", done.stdout):
                self.request_id = request_ids[-1]


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=name)
async def test_every_example_runs_and_prints_what_it_says(page, tmp_path, monkeypatch, capsys):
    def script(replies, **options):
        model = ScriptedModel(replies, **options)
        monkeypatch.setattr("remit.runtime.runner.model_named", lambda _: model)
        monkeypatch.setattr("remit.controls.standalone.model_named", lambda _: model)

    script([AssertionError("This page calls a model, so it needs `script(...)`.")])
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    names = vars(module)
    names.update(script=script, Call=Call, monkeypatch=monkeypatch)
    terminal = Terminal()
    try:
        for language, _, code in BLOCK.findall(page.read_text()):
            if language == "console":
                terminal.play(code)
                continue
            if errors := expected_lines(code, "raises"):
                with pytest.raises(RemitError) as raised:
                    await run_python(code, page, names)
                assert_matches(f"{raised.type.__name__}: {raised.value}", errors[0])
            else:
                await run_python(code, page, names)

            printed, expected = capsys.readouterr().out.splitlines(), expected_lines(code, ">")
            if page == ERRORS:  # its messages hold ids and paths
                assert_matches("\n".join(printed), "\n".join(expected))
            else:
                assert printed == expected
    finally:
        for value in list(names.values()):
            if isinstance(value, Runtime):
                await value.close()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_python_example_is_marked_so_that_it_would_not_run(page):
    fences = re.findall(r"^.*```(?:py|Py).*$", page.read_text(), re.MULTILINE)
    assert set(fences) <= {"```python"}


def test_every_message_that_the_errors_page_quotes_is_in_the_source():
    texts = []
    for path in (ROOT / "src").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        texts += [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    source = "\n".join(texts)
    quotes = re.findall(r"^> (.*)$", prose(ERRORS), re.MULTILINE)
    fragments = [fragment.strip() for quote in quotes for fragment in quote.split("...")]
    assert fragments
    assert [fragment for fragment in fragments if fragment not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_leads_to_a_file(page):
    assert [target for target in link_targets(page) if not (page.parent / target).exists()] == []


def pages_in(nav):
    for entry in nav:
        [target] = entry.values()
        yield from [target] if isinstance(target, str) else pages_in(target)


def test_the_navigation_has_every_page_once():
    nav = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    assert sorted(DOCS / page for page in pages_in(nav)) == sorted(DOCS.rglob("*.md"))


def test_the_home_page_or_the_reference_overview_links_to_every_page():
    home = DOCS / "index.md"
    lists = [home, DOCS / "reference/index.md"]
    linked = {(page.parent / target).resolve() for page in lists for target in link_targets(page)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != home} - linked == set()


def test_the_reference_asks_for_exactly_the_public_names():
    """tests/test_site.py checks the pages that are built from these."""

    def public_names(module):
        return [f"{module}.{each}" for each in importlib.import_module(module).__all__]

    listed = []
    for page in (DOCS / "reference").glob("*.md"):
        for path in re.findall(r"^::: (\S+)$", page.read_text(), re.MULTILINE):
            listed += public_names(path) if path in MODULES else [path]
    assert sorted(listed) == sorted(each for module in MODULES for each in public_names(module))
