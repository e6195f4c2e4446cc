import shlex
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from tests.cli.processes import printed


@pytest.mark.long
def test_rehearse_prints_a_table_and_a_way_to_repeat_what_broke(cli, app):
    result = cli("rehearse", "billing:pay", "Refund me.")
    assert result.code == 0 and result.says("budget.tool_calls.1") and result.says("off the recording")
    Path("rules.py").write_text("def always_pays(outcome): return bool(outcome.writes)")
    result = cli("rehearse", "billing:pay", "Refund me.", "--invariant", "rules:always_pays")
    words = shlex.split(printed(result.err, "rehearse"))
    again = cli(*words[words.index("rehearse") :])
    assert (result.code, again.code) == (1, 1) and again.says("2 runs, 1 broken")
    assert cli("rehearse", "billing:pay", "x", "--json").json["ok"] and not Path("ledger").exists()


def test_an_exported_run_replays_and_forks(cli, app, start):
    Path("run.json").write_text(app("export", start("pay").id).out)
    assert cli("replay", "billing:pay", "run.json").code == 0
    assert cli("replay", "billing:track", "run.json").code == 1
    assert cli("fork", "billing:pay", "run.json", "--at", "clerk").says("Dealt with.")
    assert not Path("ledger").exists()


def test_eval_reports_side_by_side_and_its_page_keeps_text_as_text(cli, app):
    Path("cases.csv").write_text("id,input\n<marquee>,A-1\n")
    result = cli("eval", "cases.csv", "billing:pay", "billing:pay_directly", "--html", "report.html")
    assert result.code == 0 and result.says("escalated 100% 100%")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    assert "<marquee>" in page.text and not page.marquee and len(page.select("circle")) == 2
    result = cli("eval", "cases.csv", "billing:pay", "--usd", "0", "--json")
    assert (result.code, result.json["not_run"]) == (1, 1) and result.says("--store .remit/eval-")


def test_explain_names_approvals_and_bounds(cli, app):
    assert cli("explain", "billing:clerk").says("refund write, needs approval")
    assert cli("explain", "billing:pay").says("plain code hides its shape")
    assert cli("explain", "billing:pay", "--mermaid").out.startswith("flowchart LR\n")
