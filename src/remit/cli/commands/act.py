"""The commands that move a run: `decide`, `send-event`, `resume`, `retry` and `cancel`."""

from typing import Annotated, Any

from typer import Argument, Option

from remit import Budget, NotFound
from remit.cli import answers
from remit.cli.connection import Connection, connect
from remit.cli.desk import Desk
from remit.cli.driving import follow, resumable
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.options import App, RunId, Store
from remit.cli.output import out
from remit.cli.views import outcome
from remit.controls.budget import REASONS, spent_dimension
from remit.display.requests import json_or_text


class _NoCode(Failure):
    """This process does not have the run's workflow."""


def decide(
    id: Annotated[str, Argument(metavar="REQUEST", help="A request's id, from `remit inbox`.")],
    choice: Annotated[
        str, Argument(metavar="CHOICE", help="One of the request's options, such as approve or reject.")
    ],
    by: Annotated[str | None, Option(metavar="NAME", help="Who decided. Default: your user name.")] = None,
    note: Annotated[str, Option(metavar="TEXT", help="A reason to store with the decision.")] = "",
    value: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="The answer to a question, a new budget limit, or the result of a write that happened.",
        ),
    ] = None,
    edit: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Change an argument of the approved call. Can be repeated."),
    ] = None,
    store: Store = None,
    app: App = None,
) -> None:
    """Decide a request and resume its run. A decision is final.

    Without --app, the decision is stored, and a worker or `remit resume` continues the run.
    """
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
                arguments=answers.edits_for(request, choice, edit or []),
                validate=True,
            )
        )
        _announce_and_continue(
            connection, request.run_id, f"Decided {id}: {decision.choice}, by {decision.by}."
        )


def send_event(
    key: Annotated[str, Argument(metavar="KEY", help="The key of the event, as the workflow names it.")],
    value: Annotated[
        str | None, Argument(metavar="[VALUE]", help="JSON, or else text. For a number as text: '\"42\"'.")
    ] = None,
    id: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="An id for the event. A second event with the same key and id is ignored."
        ),
    ] = None,
    store: Store = None,
    app: App = None,
) -> None:
    """Send an outside event to the run that waits for it, or keep it until a run does."""
    with connect(store, app) as connection:
        is_new, run_id = connection.wait(connection.runtime._send_event(key, _event_value(value), id))
        if not is_new:
            out.say(f"An event for {key} with the id {id} has already come, so this one is ignored.")
        elif not run_id:
            out.say(f"No run is waiting for {key}. The event is kept for 30 days, for the first that does.")
        else:
            _announce_and_continue(connection, run_id, f"Sent the event to run {run_id}.")


def _event_value(text: str | None) -> Any:
    if text is None:
        return None
    value = json_or_text(text)
    if value == text and text.lstrip().startswith(("{", "[")):
        raise Failure("The value looks like JSON, but is not valid. Check its quotes.", code=BAD_ARGUMENTS)
    return value


def resume(id: RunId, store: Store = None, app: App = None) -> None:
    """Continue a run until it finishes or has to wait."""
    with connect(store, app) as connection, resumable(connection, id):
        _continue(connection, id)


def retry(
    id: RunId,
    budget: Annotated[
        list[str] | None, Option(metavar="NAME=TOTAL", help="A new limit, such as usd=2 or model_calls=50.")
    ] = None,
    store: Store = None,
    app: App = None,
) -> None:
    """Continue a run from the call that failed or that a budget refused, keeping its finished work."""
    limits = _budget_of(budget) if budget else None
    with connect(store, app) as connection, resumable(connection, id):
        _continue(connection, id, retry=True, budget=limits)


def _budget_of(given: list[str]) -> Budget:
    limits: dict[str, Any] = {}
    for each in given:
        name, _, total = each.partition("=")
        if not (total and (name := name.replace("-", "_")) in REASONS):
            said = f"--budget takes NAME=TOTAL, not {each!r}. The names are: {', '.join(REASONS)}."
            raise Failure(said, code=BAD_ARGUMENTS)
        limits[name] = total
    return Budget(**limits)


def cancel(
    id: RunId,
    undo: Annotated[bool, Option(help="Undo the writes of a saga that the run has not finished.")] = True,
    store: Store = None,
    app: App = None,
) -> None:
    """End a run permanently, and close its open requests."""
    with connect(store, app) as connection:
        run = connection.wait(connection.runtime.cancel(id, undo=undo, by=answers.system_user()))
        if run.status == "cancelled" or (run.status == "waiting" and (run.error or run.requests)):
            outcome.draw(connection, run)
        elif run.status in ("running", "waiting"):
            out.say(f"Run {id} will end once the process running it has finished any write in flight.")
        else:
            raise Failure(f"Run {id} has already ended ({run.status}), so there is nothing to cancel.")


def _announce_and_continue(connection: Connection, id: str, news: str) -> None:
    """Say what has been stored for a run, and continue it if its code is here."""
    try:
        with resumable(connection, id):
            out.say(news, "green")
            _continue(connection, id)
    except _NoCode as missing:
        out.say(str(missing))
        out.advise(missing.advice)


def _continue(connection: Connection, id: str, *, retry: bool = False, budget: Budget | None = None) -> None:
    run = connection.wait(connection.runtime.get(id))
    ran_out = bool(run.stop and spent_dimension(run.stop.reason))
    if run.stop and not ran_out:
        out.say("The run had already ended, and only a failed run can be retried. Start a new one.")
    if run.status in ("running", "waiting") or (retry and (run.status == "failed" or ran_out)):
        if desk := Desk.of(run):
            desk.open(connection)
        elif not connection.app:
            raise _NoCode(
                f"The code of {run.workflow} is not loaded here, because no --app was given. "
                "A worker that has the code will continue the run, if one is running."
            )
        runtime = connection.runtime
        try:
            work = runtime.retry(id, budget=budget, by=answers.system_user()) if retry else runtime.resume(id)
            run = follow(connection, id, work)
        except NotFound as error:
            raise _NoCode(
                str(error), advice=outcome.how_to_continue(connection, run, has_code=False)
            ) from None
    out.line()
    outcome.conclude(connection, run)
