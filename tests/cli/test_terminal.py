"""The real program at a real terminal, with real signals."""

import os
import signal
from pathlib import Path

import pytest

from remit.technova import SAMPLES
from tests.cli.processes import DEMO, paste, payouts, printed

pytestmark = pytest.mark.long

STATUS, MOUSE, LAPTOP = SAMPLES
PROMPT, CTRL_C, CTRL_D = "Your decision (1-5): ", "\x03", "\x04"


def test_the_prompt_has_no_default_and_goes_on_through_further_requests(spawn, cli):
    child = spawn(*DEMO, terminal=True)
    for keys in ("\n", "yes\n", "6\n"):
        child.expect(PROMPT)
        child.type(keys)
    child.expect(PROMPT)
    assert payouts() == [[("A-1043", "refund")]]
    child.type("request_more_evidence\n")
    child.expect("Your answer: ")
    child.type("The screen is cracked.\n")
    child.expect("The screen is cracked.")
    child.expect("Your decision")
    child.type("1\n")
    code, text = child.finish()
    assert (code, text.count("Reply\n")) == (0, 3)
    assert payouts() == [[("A-1043", "refund"), ("A-1042", "replacement")]]
    assert cli("show", cli("runs", "--json").json[0]["id"]).says("dana chose approve_replacement")


def test_the_end_of_input_leaves_the_case_waiting(spawn, cli):
    child = spawn(*DEMO, LAPTOP, terminal=True)
    child.expect(PROMPT)
    child.type(CTRL_D)
    code, text = child.finish()
    [request] = cli("inbox", "--json").json
    assert (code, payouts()) == (0, [[]])
    assert request["id"] in printed(text, "decide")


def test_a_decision_made_elsewhere_during_the_prompt_stands(spawn, cli):
    child = spawn(*DEMO, LAPTOP, terminal=True)
    child.expect(PROMPT)
    cli("decide", cli("inbox", "--json").json[0]["id"], "deny", "--by", "lee")
    child.type("1\n")
    code, text = child.finish()
    assert (code, payouts()) == (0, [[]])
    assert "already decided: deny, by lee" in text and "Reply" in text


def test_ctrl_c_at_the_prompt_says_how_to_decide_later(spawn):
    child = spawn(*DEMO, LAPTOP, terminal=True)
    child.expect(PROMPT)
    child.type(CTRL_C)
    code, text = child.finish()
    assert (code, payouts()) == (130, [[]])
    assert "Reply" in paste(printed(text, "decide"))


def test_ctrl_c_during_a_model_call_says_how_to_resume(spawn, cli):
    Path("hold").touch()
    child = spawn("demo", MOUSE, "--model", "scripted:held", terminal=True)
    child.expect("reader")  # the step at work is shown before it ends
    child.reaches("called")
    [run] = cli("runs", "--json").json
    assert cli("resume", run["id"]).says("Another process is working on")
    child.type(CTRL_C)
    code, text = child.finish()
    assert code == 130
    assert child.screen.rfind(b"\x1b[?25h") > child.screen.rfind(b"\x1b[?25l"), "the cursor is left hidden"
    Path("hold").unlink()
    assert "Reply" in paste(printed(text, "resume"))
    assert payouts() == [[("A-1043", "refund")]]


def test_ctrl_c_while_the_model_loads_starts_no_run(spawn, cli):
    Path("hold").touch()
    child = spawn("demo", "--model", "scripted:loading")
    child.reaches("loading")
    child.process.send_signal(signal.SIGINT)
    code, text = child.finish()
    assert code == 130 and "same command again" in text
    assert cli("runs", "--json").json == []


def test_ctrl_c_while_decide_loads_the_model_keeps_the_decision(spawn, cli):
    cli("demo", LAPTOP, "--model", "scripted:loading")
    Path("hold").touch()
    child = spawn("decide", cli("inbox", "--json").json[0]["id"], "approve_refund")
    child.reaches("loading")
    child.process.send_signal(signal.SIGINT)
    code, text = child.finish()
    assert code == 130
    Path("hold").unlink()
    paste(printed(text, "resume"))
    assert payouts() == [[("A-1042", "refund")]]


def test_a_pipe_that_closes_mid_run_loses_nothing(spawn, cli):
    Path("hold").touch()
    reader, writer = os.pipe()
    child = spawn("demo", LAPTOP, "--model", "scripted:held", stdout=writer)
    os.close(writer)
    child.reaches("called")
    os.close(reader)
    Path("hold").unlink()
    code, text = child.finish()
    [run] = cli("runs", "--json").json
    assert code == 141 and str(Path(".remit/demo.db").resolve()) in text
    assert cli("resume", run["id"]).says("approve_replacement (recommended)")


def test_a_listing_into_a_closed_pipe_ends_quietly(spawn, cli):
    cli(*DEMO, STATUS)
    reader, writer = os.pipe()
    os.close(reader)
    children = [spawn("runs", *flag, stdout=writer) for flag in ([], ["--json"])]
    os.close(writer)
    assert [child.finish() for child in children] == [(141, "")] * 2


def test_stored_text_sends_no_control_sequence_to_a_terminal(spawn, start):
    run = start("review", "[blink]hi \x1b]0;title\x07\x1b[2J\x9b31m")
    child = spawn("show", run.id, "--app", "billing:runtime", terminal=True)
    code, text = child.finish()
    assert code == 0 and b"\x1b[1m" in child.screen, "Remit's own styles are on"
    assert not any(sequence.encode() in child.screen for sequence in ("\x1b]", "\x07", "\x1b[2J", "\x9b"))
    assert r"[blink]hi \x1b]0;title\x07\x1b[2J\x9b31m" in text
