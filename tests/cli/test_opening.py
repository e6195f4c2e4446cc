"""Stores and apps that cannot be used."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from remit.technova import SAMPLES
from tests.cli.processes import DEMO, paste, payouts, printed

COMMANDS = ["runs", "inbox", "show x", "decide x y", "resume x", "retry x", "cancel x"]


@pytest.mark.parametrize("command", COMMANDS)
def test_only_the_demo_creates_a_store(cli, app, command):
    for result in (cli(*command.split()), app(*command.split())):
        assert result.code == 1 and result.says("There is no store at")
    assert not Path(".remit").exists() and not Path("billing.db").exists()


@pytest.mark.parametrize("command", [["runs"], DEMO])
@pytest.mark.parametrize(
    ("store", "said"),
    [
        (".", "is a folder"),
        ("corrupt.db", "corrupt"),
        ("newer.db", "newer version"),
        ("corrupt.db/runs.db", "corrupt.db"),
        (":memory:", "Use a file"),
        ("", "path of a SQLite file"),
    ],
)
def test_a_store_that_cannot_be_used_is_explained_and_left_alone(cli, start, command, store, said):
    Path("corrupt.db").write_bytes(b"not a database" * 100)
    start("pay")
    with closing(sqlite3.connect(Path("billing.db").rename("newer.db"))) as db:
        db.execute("PRAGMA user_version = 999")
    before = {path: path.read_bytes() for path in Path().glob("*.db")}
    result = cli(*command, "--store", store)
    assert result.code == 1 and result.says(said)
    assert {path: path.read_bytes() for path in Path().glob("*.db")} == before


def test_a_read_only_store_takes_no_decision(spawn, app, start):
    request = start("pay").requests[0]
    Path("billing.db").chmod(0o444)
    # Root would ignore the file's mode, so the child gives that right up.
    through = [shutil.which("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    code, text = spawn("decide", request.id, "approve", "--store", "billing.db", through=through).finish()
    assert code == 1 and "read-only" in text
    assert [each["id"] for each in app("inbox", "--json").json] == [request.id]


@pytest.mark.long
def test_a_store_that_runs_out_of_room_mid_run_can_be_resumed(spawn, cli):
    cli(*DEMO, SAMPLES[0])

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    code, text = spawn(*DEMO, SAMPLES[1], preexec_fn=little_room).finish()
    assert code == 1 and "may be full" in " ".join(text.split())
    assert "Reply" in paste(printed(text, "resume"))
    assert payouts() == [[("A-1043", "refund")]]


def test_output_that_runs_out_of_room_is_an_error(spawn, start):
    start("pay")
    with open("out", "w") as output:
        output.write(" " * 100_000)
        output.flush()
        child = spawn(
            *("runs", "--json", "--store", "billing.db"),
            stdout=output,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        )
    code, text = child.finish()
    assert code == 1 and "File too large" in text


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("billing", "is not MODULE:NAME"),
        ("billing.py:runtime", "is not MODULE:NAME"),
        ("", "is not MODULE:NAME"),
        ("nowhere.at_all:runtime", "There is no module nowhere.at_all"),
        ("billing:missing", "Try billing:runtime"),
        ("billing:pay", "has no Runtime named pay"),
        ("billing:in_memory", "Use a file"),
        ("broken:runtime", "Importing broken raised ModuleNotFoundError: No module named 'its_dependency'"),
    ],
)
def test_a_bad_app_is_explained(cli, app, spec, said):
    Path("broken.py").write_text("import its_dependency")
    result = cli("runs", "--app", spec)
    assert result.code != 0 and result.says(said) and result.out == ""


def test_an_app_brings_its_own_store(app, start, monkeypatch):
    start("pay")
    monkeypatch.setenv("REMIT_STORE", "other.db")
    assert len(app("runs", "--json").json) == 1
    assert app("runs", "--store", "other.db").says("not both")
