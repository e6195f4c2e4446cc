import inspect
import json
import subprocess
import sys
import typing
from pathlib import Path
from unittest.mock import patch

import pytest

from remit import Agent, Runtime, Tool, run_sync, tool, workflow
from remit.types import AgentOptions, RunOptions, SyncOptions, SyncRuntime

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "tests" / "typing_sample.py"


def check(*command):
    checked = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.long
def test_a_type_checker_knows_the_output_of_a_composed_step():
    check("mypy", "--strict", "--follow-imports=silent", SAMPLE)


@pytest.mark.long
def test_pyright_agrees(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it asks the package index for a newer one
    (tmp_path / "sample.py").write_text(SAMPLE.read_text())
    settings = {"extraPaths": [str(ROOT / "src")], "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    check("pyright", "--project", tmp_path, "--pythonpath", sys.executable)


def keywords_of(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each for each in parameters if each.kind is each.KEYWORD_ONLY}


@pytest.mark.parametrize(
    "function",
    [
        Agent.__init__,
        tool,
        workflow,
        run_sync,
        Runtime.run,
        Runtime.start,
        SyncRuntime.run,
        SyncRuntime.start,
    ],
    ids=lambda function: function.__qualname__,
)
def test_each_overload_shows_the_keywords_and_defaults_of_its_implementation(function):
    def shown(variant):
        # The overloads of `Agent` differ in `output` on purpose.
        return {name: each for name, each in keywords_of(variant).items() if name != "output"}

    overloads = typing.get_overloads(function)
    assert len(overloads) > 1
    for overload in overloads:
        assert shown(overload) == shown(function)


@pytest.mark.parametrize("name", ["run", "start", "stream"])
def test_a_blocking_method_takes_the_keywords_of_the_async_one(name):
    assert keywords_of(getattr(SyncRuntime, name)) == keywords_of(getattr(Runtime, name))


def test_from_schema_takes_and_passes_on_every_option_of_tool():
    options = keywords_of(tool)
    del options["name"]
    taken = keywords_of(Tool.from_schema)
    del taken["description"]
    assert taken == options

    given = {name: object() for name in options}
    with patch("remit.controls.tools.tool") as make_tool:
        Tool.from_schema("ping", {"type": "object"}, lambda: None, **given)
    assert make_tool.call_args.kwargs == {"name": "ping", **given}


@pytest.mark.parametrize(
    ("options", "function", "left_out"),
    [
        (AgentOptions, Agent.__init__, "output"),
        (RunOptions, Runtime.run, "queue"),
        (SyncOptions, run_sync, "queue"),
    ],
)
def test_a_typed_dict_of_options_has_the_keywords_of_its_function(options, function, left_out):
    assert options.__annotations__.keys() == keywords_of(function).keys() - {left_out}
