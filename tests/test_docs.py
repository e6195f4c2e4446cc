"""Runs every Python block in the docs. The blocks of one page share their names.

Lines that start with `# > ` are what the block must print. A `<!-- test ... -->` comment is run as a block
too; there, `script(...)` puts a scripted model behind every model string on the page.
"""

import ast
import inspect
import re
import sys
import types
from pathlib import Path

import pytest

from remit import Runtime
from remit.testing import Call, ScriptedModel

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```|^<!-- test\n(.*?)^-->", re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=name)
async def test_every_python_block_runs_and_prints_what_it_says(page, tmp_path, monkeypatch, capsys):
    def script(replies, **options):
        model = ScriptedModel(replies, **options)
        monkeypatch.setattr("remit.runtime.runner.model_named", lambda _: model)
        monkeypatch.setattr("remit.controls.standalone.model_named", lambda _: model)

    script([AssertionError("This page calls a model, so it needs `script(...)`.")])
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    vars(module).update(script=script, Call=Call, monkeypatch=monkeypatch)
    try:
        for shown, hidden in BLOCK.findall(page.read_text()):
            code = compile(shown or hidden, name(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.isawaitable(running := eval(code, vars(module))):
                await running
            assert capsys.readouterr().out.splitlines() == re.findall(r"^\s*# > ?(.*)$", shown, re.MULTILINE)
    finally:
        for value in list(vars(module).values()):
            if isinstance(value, Runtime):
                await value.close()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
