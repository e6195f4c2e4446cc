"""Every command names its application with `--app`, and some also take it as a positional argument."""

import signal
import sys
from pathlib import Path

import pytest
import typer

from remit.cli.app import app as program

# In each, APP stands where the positional argument goes.
SERVERS = {
    "serve APP --port 0": "Sign in",
    "worker APP": "Working on",
    "mcp APP --port 0": "Serving MCP at",
}
ON_A_WORKFLOW = {
    "rehearse APP A-1 --orders 0": "0 broken",
    "replay APP run.json": "makes the same calls",
    "fork APP run.json --at clerk": "Dealt with.",
    "explain APP": "refund write, needs approval",
    "eval cases.csv APP": "escalated 100%",
}
NEED_AN_APP = [*SERVERS, "check APP", *ON_A_WORKFLOW]
ON_A_STORE = [
    "demo",
    "runs",
    "inbox",
    "show x",
    "writes",
    "caps",
    "decide x y",
    "send-event x",
    "resume x",
    "retry x",
    "cancel x",
    "export x",
    "costs",
    "erase x",
    "prune --days 1",
    "backup x",
]
ALL = [*NEED_AN_APP, *ON_A_STORE]

both_forms = pytest.mark.parametrize("form", ["option", "positional"])


def arguments(command, spec, form="option"):
    if form == "positional":
        return command.replace("APP", spec).split()
    return [*command.replace("APP", "").split(), "--app", spec]


@pytest.fixture
def files(app, start):
    """The application, an exported run, a file of cases, and a runtime with only the workflow `pay`."""
    Path("run.json").write_text(app("export", start("pay").id).out)
    Path("cases.csv").write_text("input\nA-1\n")
    with open("billing.py", "a") as module:
        print('single = Runtime("billing.db", [pay])', file=module)
        print('swapped = Runtime("billing.db", [pay], models=ScriptedModel(["Swapped."]))', file=module)
        print('gateway = Runtime("billing.db", [refund])', file=module)


def test_every_command_but_new_and_migrate_has_the_same_option():
    commands = typer.main.get_command(program).commands
    assert commands.keys() - {command.split()[0] for command in ALL} == {"new", "migrate"}
    helps = set()
    for command in ALL:
        [option] = [each for each in commands[command.split()[0]].params if "--app" in each.opts]
        helps.add(option.help)
    assert len(helps) == 1


@pytest.mark.parametrize("command", NEED_AN_APP)
def test_help_shows_only_the_option(cli, command):
    shown = cli(command.split()[0], "--help").out
    assert [line for line in shown.splitlines() if "Usage:" in line and "MODULE" in line] == []
    assert "positional" not in shown.lower()
    assert "Needs --app" in " ".join(shown.split())


@both_forms
@pytest.mark.parametrize("command", SERVERS)
@pytest.mark.long
def test_a_server_starts(spawn, files, command, form):
    child = spawn(*arguments(command, "billing:gateway", form))
    assert SERVERS[command] in child.process.stdout.readline()
    child.process.send_signal(signal.SIGTERM)
    assert child.finish()[0] == 0


@both_forms
def test_check_replays_the_runs(cli, files, form):
    assert cli(*arguments("check APP", "billing:runtime", form)).says("Replayed 1 unfinished run")


@both_forms
@pytest.mark.parametrize("spec", ["billing:pay", "billing:single"])
@pytest.mark.parametrize("command", ON_A_WORKFLOW)
def test_a_workflow_is_named_itself_or_by_a_runtime_that_has_no_other(cli, files, command, spec, form):
    result = cli(*arguments(command, spec, form))
    assert result.code == 0, result.err
    assert result.says(ON_A_WORKFLOW[command])


def test_a_runtime_s_models_are_used_unless_a_model_is_given(cli, files):
    fork = arguments("fork run.json --at clerk", "billing:swapped")
    assert cli(*fork).says("Swapped.")
    assert cli(*arguments("eval cases.csv", "billing:swapped")).says("escalated 0%")
    Path("other.py").write_text("from remit.testing import ScriptedModel\nmodel = ScriptedModel(['Given.'])")
    result = cli(*fork, "--model", "other:model")
    del sys.modules["other"]
    assert result.says("Given.")


@pytest.mark.parametrize("command", ON_A_WORKFLOW)
def test_a_runtime_with_several_workflows_or_none_is_explained(cli, app, command):
    several = cli(*arguments(command, "billing:runtime"))
    assert several.code == 2
    assert several.says("has 7 workflows") and several.says("--app billing:pay or billing:pay_directly")
    assert cli(*arguments(command, "billing:bare")).says("has no workflows")


@pytest.mark.parametrize("command", NEED_AN_APP)
def test_a_missing_application_is_explained(cli, command):
    result = cli(*command.replace("APP", "").split())
    assert result.code == 2
    assert result.says("needs an application. Add --app MODULE:NAME")


@pytest.mark.parametrize("command", [each for each in ALL if not each.startswith("eval")])
def test_two_applications_are_refused(cli, command):
    twice = [*arguments(command, "a:one"), "--app", "b:two"]
    mixed = [*arguments(command, "a:one", "positional"), "--app", "b:two"]
    for given in [twice, mixed] if command in NEED_AN_APP else [twice]:
        result = cli(*given)
        assert result.code == 2
        assert result.says("was given both a:one and b:two")


def test_one_application_may_be_named_twice(cli, files):
    assert cli("check", "billing:runtime", "--app", "billing:runtime").code == 0


def test_eval_compares_all_the_applications_that_it_is_given(cli, files):
    apps = ["billing:pay", "--app", "billing:pay_directly", "--app", "billing:single"]
    scores = cli("eval", "cases.csv", *apps, "--json").json["scores"]
    assert [score["variant"] for score in scores] == ["billing:pay", "billing:pay_directly", "billing:single"]


def test_an_input_without_its_quotes_is_not_taken_for_an_application(cli):
    result = cli("rehearse", "Refund", "me", "--app", "billing:pay")
    assert result.code == 2
    assert result.says("unexpected argument, 'Refund'. Put quotes")


@pytest.mark.parametrize("command", ALL)
def test_a_bad_name_gets_the_same_error_from_every_command(cli, app, command):
    for form in ["option", "positional"] if "APP" in command else ["option"]:
        assert cli(*arguments(command, "billing.py", form)).says("'billing.py' is not MODULE:NAME")
        assert cli(*arguments(command, "nowhere:runtime", form)).says("There is no module nowhere")
        assert cli(*arguments(command, "billing:missing", form)).says("named missing. Try billing:")
