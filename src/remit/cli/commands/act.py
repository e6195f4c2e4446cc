"""The commands that move a run: `decide`, `resume`, `retry` and `cancel`."""

from typing import Annotated

from typer import Argument, Option

from remit import NotFound
from remit.cli import answers
from remit.cli.connection import Connection, connect
from remit.cli.desk import Desk
from remit.cli.driving import follow, resumable
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.options import App, RunId, Store
from remit.cli.output import out
from remit.cli.views import outcome


class _NoCode(Failure):
    """This process does not have the run's workflow."""


def decide(
    id: Annotated[str, Argument(metavar="REQUEST", help="A request's id, from `remit inbox`.")],
    choice: Annotated[str, Argument(metavar="CHOICE", help="One of its options.")],
    by: Annotated[str | None, Option(metavar="NAME", help="Who decided. Default: your user name.")] = None,
    note: Annotated[str, Option(metavar="TEXT", help="Why.")] = "",
    value: Annotated[
        str | None, Option(metavar="TEXT", help="An answer, a new limit, or a write's result.")
    ] = None,
    edit: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Change an argument of the approved call.")
    ] = None,
    store: Store = None,
    app: App = None,
) -> None:
    """Decide a request for good, and take its run on."""
    with connect(store, app) as connection:
        request = connection.wait(connection.runtime.request(id))
        if value is not None and request.kind == "approval":
            raise Failure("An approval takes no --value. To change the call, use --edit.", code=BAD_ARGUMENTS)
        decision = connection.wait(
            connection.runtime.decide(
                id,
                choice,
                by=answers.system_user() if by is None else by,
                note=note,
                value=answers.value_for(request, value),
                arguments=answers.edits_for(request, edit or []),
            )
        )
        try:
            with resumable(connection, request.run_id):
                out.say(f"Decided {id}: {decision.choice}, by {decision.by}.", "green")
                _take_on(connection, request.run_id)
        except _NoCode as missing:
            out.say(str(missing))
            out.advise(missing.advice)


def resume(id: RunId, store: Store = None, app: App = None) -> None:
    """Take a run on until it ends or waits."""
    with connect(store, app) as connection, resumable(connection, id):
        _take_on(connection, id)


def retry(id: RunId, store: Store = None, app: App = None) -> None:
    """Take a failed run on from the call that failed, keeping its finished work."""
    with connect(store, app) as connection, resumable(connection, id):
        _take_on(connection, id, retry=True)


def cancel(id: RunId, store: Store = None, app: App = None) -> None:
    """End a run for good, and close its requests."""
    with connect(store, app) as connection:
        run = connection.wait(connection.runtime.cancel(id))
        if run.status == "cancelled":
            outcome.draw(connection, run)
        elif run.status in ("running", "waiting"):
            out.say(f"Run {id} will end once the process that has it has finished any write in flight.")
        else:
            raise Failure(f"Run {id} has already ended ({run.status}), so there is nothing to cancel.")


def _take_on(connection: Connection, id: str, *, retry: bool = False) -> None:
    run = connection.wait(connection.runtime.get(id))
    if run.stop:
        out.say("The run had already ended, and only a failed run can be retried. Start a new one.")
    if run.status in ("running", "waiting") or (retry and run.status == "failed"):
        if desk := Desk.of(run):
            desk.open(connection)
        elif not connection.app:
            raise _NoCode(f"The code of {run.workflow} is not loaded here. A worker that has it will go on.")
        runtime = connection.runtime
        try:
            run = follow(connection, id, runtime.retry(id) if retry else runtime.resume(id))
        except NotFound as error:
            raise _NoCode(str(error), advice=outcome.way_on(connection, run, has_code=False)) from None
    out.line()
    outcome.conclude(connection, run)
