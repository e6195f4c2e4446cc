import os
import re
import subprocess
import sys
from decimal import Decimal
from importlib.metadata import version

from remit.technova import SAMPLES
from tests.cli.processes import DEMO, paste, printed

HOSTILE = "[/bold][link=x]:smile: it's $(true) \\ \x1b[2J\r\x08\x9b\u202e\nsecond line"


def test_version(cli):
    assert cli("--version").out == f"remit {version('remit')}\n"


def test_starting_up_loads_neither_the_desk_nor_a_model():
    code = "import sys, remit.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-E", "-c", code], text=True).split()
    assert "remit.cli.app" in loaded
    assert not {"remit.technova", "remit.testing", "mistralrs", "huggingface_hub"} & set(loaded)


def test_runs_are_filtered_and_limited_newest_first(app, start):
    first, done, last = start("pay"), start("costly"), start("pay")

    def listed(*options):
        return re.findall(r"^run_\w+", app("runs", *options).out, re.MULTILINE)

    assert listed() == [last.id, done.id, first.id]
    assert listed("--status", "waiting") == [last.id, first.id]
    assert listed("--limit", 1) == [last.id] and app("runs", "--limit", 1).says("older runs")
    assert app("runs", "--status", "failed").says("no failed runs")
    assert app("runs", "--status", "asleep").code == app("runs", "--limit", 0).code == 2


def test_json_is_all_that_goes_to_stdout_and_money_is_text(app, start):
    run = start("pay")
    [listed], [request] = app("runs", "--json").json, app("inbox", "--json").json
    shown = app("show", run.id, "--json").json
    assert listed["requests"] == [request] and request["arguments"]["amount"] == "740.10"
    assert shown == listed | {"trace": shown["trace"]}
    for usage in (listed["usage"], shown["trace"]["usage"]):
        assert isinstance(usage["usd"], str) and Decimal(usage["usd"]) == run.usage.usd > 0
        assert usage["tokens"] == run.usage.tokens


def test_the_inbox_shows_all_that_a_decision_rests_on(app, start):
    run = start("review", "A-1")
    result = app("inbox")
    expected = [run.requests[0].id, "calls 2", "balance 740.00", "Policy Refunds 3.2", "Confidence 0.45"]
    expected += ['pay refund(order="A-1", amount="12.50", parts=1)', "-A-1 (recommended)"]
    assert [text for text in expected if not result.says(text)] == []


def test_show_flags_estimates_overruns_and_unpriced_calls(app, start):
    text = app("show", start("costly").id).out
    assert re.search(r"overrun \[agent\] +90,010! +\$0.2702!", text)
    assert re.search(r"estimate \[agent\] +~[\d,]+ +~\$0\.\d+", text)
    assert re.search(r"unpriced \[agent\] +\d+ +\?", text)
    assert all(key in text for key in ("~ Estimate", "! Overrun", "? Unpriced"))
    assert not re.search("Estimate|Overrun|Unpriced", app("show", start("pay").id).out)


def test_show_fits_80_columns_and_gives_reasons_with_their_source(cli):
    cli(*DEMO, SAMPLES[2])
    [request] = cli("inbox", "--json").json
    waiting = cli("show", request["run_id"]).out
    cli("decide", request["id"], "approve_replacement", "--note", "a long reason " * 12)
    done = cli("show", request["run_id"]).out
    assert [line for line in (waiting + done).splitlines() if len(line) > 80] == [
        "  " + printed(waiting, "decide")
    ]
    assert "[code classify]" in done and "[code]" in done
    assert done.index("dana chose") < done.index("replace(") < done.index("Reply\n")


def test_ids_and_commands_stay_whole_in_a_narrow_window(spawn, start):
    run = start("review", id="ticket-" + "0123456789-" * 12)
    children = [
        spawn(*command, "--app", "billing:runtime", env=os.environ | {"COLUMNS": "18"})
        for command in (["runs"], ["inbox"], ["show", run.id])
    ]
    runs, inbox, show = (child.finish()[1] for child in children)
    assert run.id in runs and run.id in inbox and run.id in show
    assert show.count(run.requests[0].id) == 3  # in the tree, the request and its command
    assert printed(show, "decide").endswith(f"{run.requests[0].id} -A-1")


def test_stored_text_stays_text(app, start):
    run = start("review", HOSTILE)
    inbox = app("inbox")
    decided = paste(printed(inbox.out, "decide"), shell="bash")
    for text in (inbox.out, decided, app("show", run.id).out, app("show", HOSTILE).err):
        assert "[/bold][link=x]:smile:" in text and text.replace("\n", "").isprintable()
        assert not re.search("^second line", text, re.MULTILINE)
    shown = app("show", run.id, "--json")
    assert shown.out.isascii() and shown.json["output"] == HOSTILE


def test_output_that_is_not_utf8_gets_a_plain_tree(spawn, start):
    run = start("review", "café 日本")
    child = spawn("show", run.id, "--store", "billing.db", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    code, text = child.finish()
    assert code == 0 and r"| caf\xe9" in text and "` escalation" in text
