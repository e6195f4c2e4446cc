"""The commands that only read: `runs`, `inbox` and `show`."""

from datetime import UTC, datetime
from typing import Annotated, Any

from typer import Option

from remit import Run, Usage
from remit.cli.connection import connect
from remit.cli.options import App, Json, RunId, Store
from remit.cli.output import out
from remit.cli.views import layout, outcome, request, tree
from remit.display import words
from remit.display.data import as_json
from remit.display.words import as_text, shorten
from remit.runtime.run import Status

_MAX_INPUT = 2000


def runs(
    status: Annotated[Status | None, Option(help="Only the runs with this status.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="The most runs to list.")] = 20,
    json: Json = False,
    store: Store = None,
    app: App = None,
) -> None:
    """List runs, newest first."""
    with connect(store, app) as connection:
        found = connection.wait(connection.runtime.runs(status=status, limit=limit + 1))
    if json:
        out.json(as_json(found[:limit]))
    elif found:
        _table(found[:limit])
        if len(found) > limit:
            out.say("There are older runs. Raise --limit to see them.", "dim")
    else:
        out.say(f"There are no {status} runs." if status else "There are no runs.")


def inbox(json: Json = False, store: Store = None, app: App = None) -> None:
    """Show the requests that are waiting for a person, oldest first."""
    with connect(store, app) as connection:
        requests = connection.wait(connection.runtime.requests())
        if json:
            out.json(as_json(requests))
        elif requests:
            request.draw_all(connection, requests)
        else:
            out.say("Nothing is waiting for a decision.")
        if not json:
            for run in connection.wait(connection.runtime.runs(status="waiting", limit=1000)):
                if run.wake_at and run.wake_at <= datetime.now(UTC):
                    out.advise(outcome.how_to_continue(connection, run))


def show(id: RunId, json: Json = False, store: Store = None, app: App = None) -> None:
    """Show a run's steps, with their reasons, tokens, cost and time."""
    with connect(store, app) as connection:
        run, trace = (
            connection.wait(connection.runtime.get(id)),
            connection.wait(connection.runtime.trace(id)),
        )
        if json:
            out.json(as_json(run) | {"trace": as_json(trace)})
            return
        status = (f"  {run.status}", layout.STATUS_STYLES.get(run.status, ""))
        out.line((run.id, "bold"), status, (f"  started {words.moment(run.created_at)}", "dim"))
        out.line()
        given = trace.details["input"]
        outcome.value(
            "Input", given if len(as_text(given)) <= _MAX_INPUT else shorten(as_text(given), _MAX_INPUT)
        )
        out.line()
        tree.draw(trace)
        out.line()
        outcome.draw(connection, run)


def _table(found: list[Run[Any]]) -> None:
    rows = []
    for run in found:
        started = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}"
        rows.append(
            [run.id, run.workflow, run.status, started, words.tokens(run.usage), words.cost(run.usage)]
        )
    layout.table(["run", "workflow", "status", "started", "tokens", "cost"], rows, text_columns=4)
    layout.explain_marks(sum((run.usage for run in found), Usage()))
