"""Where a run stands, and what to do about it."""

from datetime import UTC, datetime
from typing import Any

from remit import Run, StopReason
from remit.cli import shell
from remit.cli.connection import Connection
from remit.cli.desk import is_demo
from remit.cli.failure import Failure
from remit.cli.output import Advice, out
from remit.cli.views import layout, request
from remit.controls.budget import spent_dimension
from remit.display import words
from remit.display.words import as_text
from remit.engine.values import plain


def draw(connection: Connection, run: Run[Any]) -> None:
    """The run's output, its open requests, or why it has neither."""
    for warning in run.warnings:
        out.say(warning, lead=("Warning: ", "yellow"))
    if run.cancelling:
        out.say(f"Run {run.id} is being cancelled.")
    if run.status == "waiting" and run.error:
        out.say(run.error, "red")
    if run.status == "done":
        value("Reply" if is_demo(run) else "Output", run.output)
    elif run.stop:
        why = "" if run.status == "cancelled" else f" ({run.stop.reason}): {run.stop.message}"
        out.say(f"Run {run.id} was {run.status}{why or '.'}", "red")
        for gap in run.stop.gaps:
            out.say(as_text(gap), lead=("  Gap: ", "dim"))
        if run.stop.partial not in (None, []):
            value("Partial work", run.stop.partial)
        if limit := spent_dimension(run.stop.reason):
            command = connection.command("retry", run.id, "--budget", f"{limit}=TOTAL")
            out.advise(("To continue from there with a higher limit:", command))
    elif run.requests:
        request.draw_all(connection, run.requests)
    else:
        if run.status == "failed":
            out.say(_failed(run), "red")
        out.advise(how_to_continue(connection, run))


def conclude(connection: Connection, run: Run[Any]) -> None:
    """Like `draw`, for a command that continued the run: it fails if the run failed or was stopped."""
    if run.status == "failed":
        raise Failure(_failed(run), advice=how_to_continue(connection, run))
    if run.status == "running":
        out.say(f"Another process is working on run {run.id}.")
        out.advise(("To see how it is going:", connection.command("show", run.id)))
        return
    draw(connection, run)
    if run.stop and run.stop.reason != StopReason.REJECTED:  # a rejection is what the person asked for
        raise Failure("")


def how_to_continue(connection: Connection, run: Run[Any], *, has_code: bool = True) -> Advice:
    """The command that continues the run, unless it has ended for good."""
    if run.status == "done" or run.stop:
        return ()
    is_ready = run.wake_at and run.wake_at <= datetime.now(UTC)
    if run.status == "waiting" and run.requests and not is_ready:
        advice, *commands = request.how_to_decide(connection, run.requests[0])
        return f"The run is waiting for a person. {advice}", *commands
    if run.status == "waiting" and run.waiting_for and not is_ready:
        key = run.waiting_for[0]
        command = connection.command("send-event", key, "VALUE")
        return f"The run is waiting for the event {key}. To send it:", command
    if run.status == "failed":
        name, advice = "retry", "Its finished work is kept. To try again from the call that failed"
    elif run.status == "waiting" and run.wake_at and run.wake_at > datetime.now(UTC):
        name, advice = "resume", f"The run is waiting until {words.moment(run.wake_at)}. To resume it"
    else:
        name, advice = "resume", "The run is saved. To resume it"
    if has_code and (connection.app or is_demo(run)):
        return f"{advice}:", connection.command(name, run.id)
    command = shell.command(name, [run.id], ["--app", "MODULE:RUNTIME"])
    return f"{advice}, name the Runtime that has its code:", command


def value(title: str, content: Any) -> None:
    content = plain(content)
    if isinstance(content, dict) and content:
        out.say(title, "bold")
        layout.fields(content)
    else:
        out.quote(title, as_text(content))


def _failed(run: Run[Any]) -> str:
    return f"Run {run.id} failed: {run.error}"
