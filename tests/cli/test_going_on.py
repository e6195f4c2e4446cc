"""Outside events, new budgets and sagas, from the command line."""

import runpy
import sys
from pathlib import Path

import pytest

from remit import Budget

APP = """
from remit import Runtime, saga, tool, wait_for_event, workflow

@tool(effect="write", needs_approval=False, undo=lambda item: None)
def hold(item: str) -> None: ...

@workflow
async def collect(item: str):
    async with saga():
        await hold(item)
        return await wait_for_event(f"paid:{item}")

@workflow
async def twice(item: str) -> str:
    await hold(item)
    await hold(item * 2)
    return "held"

runtime = Runtime("runs.db", [collect, twice])
"""


@pytest.fixture
def begin(folder):
    def begin(name, **options):
        app = runpy.run_path("trips.py")
        with app["runtime"].sync as runtime:
            return runtime.run(app[name], "A", id="run", **options)

    Path("trips.py").write_text(APP)
    yield begin
    sys.modules.pop("trips", None)


def test_send_event_takes_the_run_on_and_ignores_a_repeat(cli, begin):
    begin("collect")
    assert cli("show", "run", "--store", "runs.db").says("waiting for the event paid:A")
    assert cli("send-event", "paid:A", "{amount: 5}", "--store", "runs.db").says("is not valid")
    sent = cli("send-event", "paid:A", '{"amount": 5}', "--id", "e1", "--app", "trips:runtime")
    assert sent.code == 0 and sent.says("Sent the event to run run") and sent.says("amount 5")
    assert cli("send-event", "paid:A", "--id", "e1", "--store", "runs.db").says("is ignored")
    assert cli("send-event", "paid:B", "--store", "runs.db").says("kept for 30 days")


def test_a_long_number_is_not_rounded(cli, begin):
    begin("collect")
    assert cli("send-event", "paid:A", "12345678901234567.10", "--app", "trips:runtime").says(
        "12345678901234567.10"
    )


def test_retry_takes_a_new_budget(cli, begin):
    begin("twice", budget=Budget(tool_calls=1))
    assert cli("retry", "run", "--app", "trips:runtime").says("--budget tool_calls=TOTAL")
    assert cli("retry", "run", "--budget", "calls=2", "--app", "trips:runtime").says("The names are")
    done = cli("retry", "run", "--budget", "tool_calls=2", "--app", "trips:runtime")
    assert done.code == 0 and done.says("held")


def test_cancel_says_when_a_saga_is_left_to_a_worker(cli, begin):
    begin("collect")
    assert cli("cancel", "run", "--store", "runs.db").says("saga has yet to be undone")
    assert cli("cancel", "run", "--app", "trips:runtime").says("was cancelled")
    assert [each["state"] for each in cli("writes", "--json", "--store", "runs.db").json] == [
        "done",
        "undone",
    ]
