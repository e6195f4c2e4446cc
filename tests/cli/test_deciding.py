from pathlib import Path

import pytest

from tests.cli.processes import paste, printed


def ledger():
    return Path("ledger").read_text().splitlines() if Path("ledger").exists() else []


def waiting(app):
    [request] = app("inbox", "--json").json
    return request["id"]


def test_decide_takes_the_run_on_and_the_same_decision_again_changes_nothing(app, start):
    run = start("pay")
    for _ in range(2):
        result = app("decide", run.requests[0].id, "approve", "--note", "photos seen")
        assert result.code == 0 and result.says("by dana") and result.says("Dealt with.")
    assert ledger() == ["A-1 740.10 1"]
    assert app("show", run.id).says("dana chose approve · photos seen")


def test_a_conflicting_decision_is_refused(app, start):
    id = start("pay_directly").requests[0].id
    assert app("decide", id, "reject", "--by", "lee").code == 0
    result = app("decide", id, "approve")
    assert result.code == 1 and result.says("already decided: reject, by lee") and ledger() == []


def test_edits_change_the_call_and_money_keeps_its_digits(app, start):
    edits = ["--edit", "amount=40.10", "--edit", "parts=2"]
    assert app("decide", start("pay").requests[0].id, "approve", *edits).code == 0
    assert ledger() == ["A-1 40.10 2"]


def test_an_edit_that_is_not_valid_is_refused_before_it_is_stored(app, start):
    [request] = start("pay").requests
    result = app("decide", request.id, "approve", "--edit", "amount=lots")
    assert result.says("The edit was refused") and "Decided" not in result.out
    assert (waiting(app), ledger()) == (request.id, [])


def test_an_answer_is_text_or_json_as_its_question_needs(app, start):
    run = start("survey")
    assert app("decide", waiting(app), "answer").says("add --value")
    assert app("decide", waiting(app), "answer", "--value", "10115").says("Stars?")
    assert app("decide", waiting(app), "answer", "--value", "4").code == 0
    assert app("show", run.id, "--json").json["output"] == {"postcode": "10115", "stars": 4}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["maybe"], "Choose one of: approve, reject"),
        (["approve", "--edit", "amount"], "NAME=VALUE"),
        (["approve", "--edit", "colour=red"], "no argument 'colour'"),
        (["reject", "--edit", "amount=1"], "Only an approval"),
        (["approve", "--value", "1"], "use --edit"),
        (["approve", "--by", ""], "A decision is signed"),
    ],
)
def test_a_bad_decision_leaves_the_request_open(app, start, arguments, said):
    id = start("pay").requests[0].id
    result = app("decide", id, *arguments)
    assert result.code != 0 and result.says(said)
    assert waiting(app) == id and ledger() == []


@pytest.mark.parametrize("command", ["show x", "resume x", "retry x", "cancel x", "decide x approve"])
def test_an_unknown_id_is_named(app, start, command):
    start("pay")
    result = app(*command.split())
    assert result.code == 1 and result.says("'x' in this store") and result.out == ""


@pytest.mark.parametrize("where", [("--store", "billing.db"), ("--app", "billing:bare")])
def test_without_the_code_decide_stores_the_decision_and_says_how_to_resume(cli, app, start, where):
    run = start("pay")
    result = cli("decide", run.requests[0].id, "approve", *where)
    assert result.code == 0 and result.says(f"resume {run.id} --app MODULE:RUNTIME")
    assert cli("resume", run.id, *where).code == 1 and ledger() == []
    assert app("resume", run.id).says("Dealt with.") and len(ledger()) == 1


def test_drift_keeps_the_run_and_the_decision(app, start):
    run = start("track")
    Path("deployed").touch()
    result = app("decide", run.requests[0].id, "answer", "--value", "yes")
    assert result.code == 1 and result.says("no longer matches its code")
    Path("deployed").unlink()
    assert "shipped" in paste(printed(result.err, "resume"))


def test_a_failed_run_exits_with_an_error_until_it_is_retried(app, start):
    run = start("track")
    Path("down").touch()
    results = [app("decide", run.requests[0].id, "answer", "--value", "yes"), app("resume", run.id)]
    Path("down").unlink()
    for result in results:
        assert result.code == 1 and result.says("warehouse is down") and printed(result.err, "retry")
    assert printed(app("show", run.id).out, "retry")
    result = app("retry", run.id)
    assert result.code == 0 and result.says("shipped")


def test_a_run_that_hits_a_limit_does_not_look_like_success(app, start):
    result = app("decide", start("thrifty").requests[0].id, "answer", "--value", "yes")
    assert result.code == 1 and result.says("was stopped (tool_call_budget)")


def test_cancel_needs_no_code_and_closes_the_requests(cli, app, start):
    run = start("pay")
    result = cli("cancel", run.id, "--store", "billing.db")
    assert result.code == 0 and result.says("was cancelled")
    assert app("decide", run.requests[0].id, "approve").says("is closed") and ledger() == []


def test_a_finished_run_cannot_be_cancelled(app, start):
    result = app("cancel", start("costly").id)
    assert result.code == 1 and result.says("already ended (done)")
