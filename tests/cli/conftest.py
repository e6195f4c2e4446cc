import json
import os
import runpy
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import remit
from remit.cli import main
from remit.models import names
from tests.cli.models import scripted
from tests.cli.processes import HERE, PROGRAM, Child


@dataclass
class Result:
    code: int
    out: str
    err: str

    def says(self, text):
        """Whether either stream has this text, wherever its lines were broken."""
        return text in " ".join(f"{self.out} {self.err}".split())

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty current folder and 80 columns, with `remit` not on the PATH."""
    monkeypatch.chdir(tmp_path)
    for name in ("REMIT_STORE", "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    settings = {"COLUMNS": "80", "TERM": "xterm", "LOGNAME": "dana", "PATH": os.defpath}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(HERE / "site"), str(HERE.parent.parent)]))
    monkeypatch.setitem(names._PROVIDERS, "scripted", scripted)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    names.model_named.cache_clear()


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. An exception that would be a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", [PROGRAM, *map(str, arguments)])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)
        with pytest.raises(SystemExit) as exit:
            main()
        sys.modules.pop("billing", None)
        return Result(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def app(cli):
    """Like `cli`, on the application in billing.py."""
    shutil.copy(HERE / "billing.py", ".")
    return lambda *arguments: cli(*arguments, "--app", "billing:runtime")


@pytest.fixture
def start(app):
    """Starts one of that application's workflows, as the application itself would."""

    def start(name, input="A-1", **options):
        billing = runpy.run_path("billing.py")
        return remit.run_sync(billing[name], input, store=Path("billing.db"), **options)

    return start


@pytest.fixture
def spawn():
    children = []

    def spawn(*arguments, **options):
        children.append(Child(*arguments, **options))
        return children[-1]

    yield spawn
    for child in children:
        child.close()
