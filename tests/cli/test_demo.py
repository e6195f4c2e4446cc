import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from remit.technova import SAMPLES
from tests.cli.processes import DEMO, PROGRAM, paste, payouts, printed

STATUS, MOUSE, LAPTOP = SAMPLES
REFUND, REPLACEMENT = ("A-1043", "refund"), ("A-1042", "replacement")


def statuses(cli):
    return [run["status"] for run in cli("runs", "--json").json]


@pytest.mark.long
def test_without_a_terminal_the_laptop_waits_and_the_printed_command_finishes_it(spawn, tmp_path):
    folder = "dana's $HOME store"
    child = spawn(*DEMO, "--store", f"{folder}/my runs.db", stdin=subprocess.PIPE)
    child.process.stdin.write("1\n")  # piped input is not a decision
    code, text = child.finish()
    assert (code, payouts(folder)) == (0, [[REFUND]])
    assert text.count("Reply\n") == 2 and 'refund(order_id="A-1043", amount="45.00")' in text

    (tmp_path / "elsewhere").mkdir()
    assert "replacement" in paste(printed(text, "decide"), cwd="elsewhere").partition("Reply\n")[2]
    assert payouts(folder) == [[REFUND, REPLACEMENT]]


def test_the_demo_gives_the_same_results_again(cli):
    assert [cli(*DEMO).code for _ in range(2)] == [0, 0]
    assert statuses(cli) == ["waiting", "done", "done"] * 2
    for request in cli("inbox", "--json").json:
        assert cli("decide", request["id"], "approve_replacement").code == 0
    assert payouts() == [[REFUND, REPLACEMENT]] * 2


def test_demos_with_a_message_share_a_shop_that_remembers(cli):
    first, second = cli(*DEMO, MOUSE), cli(*DEMO, MOUSE)
    assert first.says("refund(") and not second.says("refund(")
    assert payouts() == [[REFUND]]


def test_another_customer_cannot_claim_the_order(cli):
    assert cli(*DEMO, MOUSE, "--customer", "C-200").says("cannot find order")
    assert payouts() == [[]]


def test_the_store_comes_from_the_option_then_the_environment(cli, monkeypatch):
    monkeypatch.setenv("REMIT_STORE", "from-env.db")
    cli(*DEMO, STATUS)
    cli(*DEMO, LAPTOP, "--store", "given.db")
    assert statuses(cli) == ["done"]
    assert len(cli("inbox", "--json", "--store", "given.db").json) == 1
    assert not Path(".remit").exists()


def test_the_demo_can_use_an_apps_store(app):
    app(*DEMO, LAPTOP)
    [request] = app("inbox", "--json").json
    assert app("decide", request["id"], "approve_replacement").code == 0
    assert payouts(".") == [[REPLACEMENT]]


def test_commands_name_the_program_as_the_shell_can_find_it(cli, monkeypatch):
    cli(*DEMO, LAPTOP)
    as_module = subprocess.run([sys.executable, "-m", "remit", "inbox"], capture_output=True, text=True)
    assert "Reply" in paste(printed(as_module.stdout, "decide"))
    monkeypatch.setenv("PATH", os.path.dirname(PROGRAM))
    assert "\n  remit decide req_" in cli(*DEMO, "Where is my order?", "--customer", "C-200").out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([""], "The message is empty"),
        ([" \n"], "The message is empty"),
        (["x" * 100_000], "100,000 characters, and the limit is"),
        (["caf\udce9"], "not valid UTF-8"),
        (["--model", "gpt"], "Unknown model 'gpt'"),
        (["--model", ""], "Unknown model ''"),
    ],
    ids=["empty", "blank", "huge", "bytes", "model", "no model"],
)
def test_bad_arguments_are_refused_before_anything_is_stored(cli, arguments, said):
    result = cli("demo", *arguments)
    assert result.code != 0 and result.says(said)
    assert not Path(".remit").exists()


def test_a_model_that_cannot_load_starts_no_run(cli):
    result = cli("demo", "--model", "local:./nowhere")
    assert result.code == 1 and (result.says("no folder ./nowhere") or result.says("pip install 'mistralrs"))
    assert statuses(cli) == [] and not any(payouts())


def test_a_failed_demo_run_says_how_to_retry(cli):
    Path("down").touch()
    result = cli("demo", MOUSE, "--model", "scripted:flaky")
    assert result.code == 1 and result.says("The provider is down")
    Path("down").unlink()
    assert "Reply" in paste(printed(result.err, "retry"))
    assert payouts() == [[REFUND]]


def test_a_missing_shop_is_not_seeded_again_and_the_decision_is_kept(cli):
    cli(*DEMO, LAPTOP)
    [request] = cli("inbox", "--json").json
    shop = Path(".remit/technova-shop.db")
    shop.rename("moved")
    result = cli("decide", request["id"], "approve_replacement")
    assert result.code == 1 and result.says("shop is missing") and not shop.exists()
    Path("moved").rename(shop)
    paste(printed(result.err, "resume"))
    assert payouts() == [[REPLACEMENT]]


@pytest.mark.parametrize(
    ("part", "value", "said"),
    [("shop", "../other.db", "does not name a demo shop"), ("model", "billing:runtime", "Unknown model")],
)
def test_names_in_the_store_open_no_other_file_and_import_nothing(cli, app, part, value, said):
    cli(*DEMO, LAPTOP)
    with closing(sqlite3.connect(".remit/demo.db")) as db, db:
        db.execute("UPDATE runs SET context = json_set(context, ?, ?)", (f"$.remit_demo.{part}", value))
    result = cli("resume", cli("runs", "--json").json[0]["id"])
    assert result.code == 1 and result.says(said)
    assert not result.says("billing was imported") and not Path("other.db").exists()


def test_the_samples_end_by_pointing_to_the_agent_desk(cli):
    assert cli(*DEMO).says("remit demo --agents")


@pytest.mark.long
def test_the_agent_desk_shows_its_steps_and_the_printed_command_confirms_the_refund(spawn):
    code, text = spawn("demo", "--agents", "--model", "scripted:team", MOUSE).finish()
    assert (code, payouts()) == (0, [[]])
    assert "Plan: order by order" in text and "Refund $45.00 for the mouse" in text
    without_reject = "\n".join(line for line in text.splitlines() if " reject" not in line)
    assert "We have refunded $45.00" in paste(printed(without_reject, "decide"))
    assert payouts() == [[REFUND]]
