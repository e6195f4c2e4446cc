"""`remit demo`: the TechNova support desk."""

import secrets
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from remit import Conflict, Run
from remit.cli import answers, shell
from remit.cli.commands.service import run_console
from remit.cli.connection import Connection, connect
from remit.cli.desk import Desk
from remit.cli.driving import follow, resumable
from remit.cli.failure import BAD_ARGUMENTS, INTERRUPTED, Failure
from remit.cli.options import App, Port, Store, Temporal
from remit.cli.output import out
from remit.cli.views import outcome, request
from remit.display import words
from remit.runtime.chat import post_message


def demo(
    message: Annotated[
        str | None, Argument(metavar="MESSAGE", help="A customer's message. Default: three samples.")
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="A model string. Default: a small local model.")
    ] = None,
    agents: Annotated[
        bool,
        Option(
            "--agents",
            help="Use the desk in which agents do the work, not rules. Its default model is larger.",
        ),
    ] = False,
    customer: Annotated[
        str | None, Option(metavar="ID", help="The customer who is writing. Default: C-100.")
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Your own shop: three CSV files and a folder of policies.")
    ] = None,
    export_data: Annotated[
        Path | None, Option(metavar="DIR", help="Write the sample shop's files there, and stop.")
    ] = None,
    serve: Annotated[
        bool, Option("--serve", help="Serve the web console, with a box for writing as a customer.")
    ] = False,
    port: Port = 8000,
    temporal: Temporal = None,
    store: Store = None,
    app: App = None,
) -> None:
    """Run a sample application, the TechNova support desk, on a message, or on three samples."""
    from remit.technova import CUSTOMER, DEFAULT_MODEL, SAMPLES, agent_support, sheets, support
    from remit.technova.team.roles import AGENT_MODEL

    if export_data:
        sheets.export_data(export_data)
        out.say(f"Wrote the sample shop to {export_data}.")
        out.advise(("Edit it, and then run:", shell.command("demo", [], ["--data", str(export_data)])))
        return
    if temporal and not serve:
        raise Failure("--temporal only works with the console. Add --serve.", code=BAD_ARGUMENTS)
    if message is not None and serve:
        raise Failure(
            "--serve takes no MESSAGE. Leave it out, and write it in the console.", code=BAD_ARGUMENTS
        )
    if message is not None:
        _check(message)
    if model is None:
        model = AGENT_MODEL if agents else DEFAULT_MODEL
    desk = Desk.new(model, fresh_shop=message is None and not serve, data=data)
    messages = SAMPLES if message is None else [message]
    with connect(store, app, create=True) as connection:
        try:
            customers = desk.open(connection, create=True, data=data).customers()
        except KeyboardInterrupt:
            said = "Interrupted before any run began. Run the same command again to continue."
            raise Failure(said, code=INTERRUPTED) from None
        if serve:
            from remit.console.customer import add_customer_box
            from remit.console.customer_chat import add_customer_chat

            first = _customer(customer, customers) if customer else CUSTOMER
            customers.sort(key=lambda each: each != first)
            samples = () if data else SAMPLES
            add_page, step = (add_customer_chat, agent_support) if agents else (add_customer_box, support)
            box = partial(add_page, desk=step, context=desk.context, customers=customers, samples=samples)
            run_console(connection, "127.0.0.1", port, extend=box, temporal=temporal)
            return
        context = desk.context(_customer(customer or CUSTOMER, customers) if customer or data else CUSTOMER)
        chat = connection.runtime.chat(agent_support, f"demo-{secrets.token_hex(4)}", context=context)
        for number, text in enumerate(messages, 1):
            out.line()
            out.quote(f"Message {number} of {len(messages)}" if message is None else "Message", text)
            out.line()
            if agents:
                id = connection.wait(post_message(chat, text, id=str(number)))
                work = chat.send(text, id=str(number))  # the same id, so this only waits for it
            else:
                id = f"run_{secrets.token_hex(8)}"  # chosen here, to follow the run from its first step
                work = connection.runtime.run(support, text, id=id, context=context)
            with resumable(connection, id):
                _see_through(connection, follow(connection, id, work))
        if message is None and not agents:
            out.line()
            out.advise(
                ("Rules run this desk. For one that agents run:", shell.command("demo", [], ["--agents"]))
            )


def _customer(given: str, known: list[str]) -> str:
    if given.strip().upper() not in known:
        some = ", ".join(known[:5]) or "nobody"
        raise Failure(f"The shop has no customer {given}. Use --customer with one such as: {some}.")
    return given.strip().upper()


def _check(message: str) -> None:
    from remit.technova.reading import MAX_MESSAGE

    if not message.strip():
        raise Failure("The message is empty. Write one, or leave it out for the samples.", code=BAD_ARGUMENTS)
    if len(message) > MAX_MESSAGE:
        problem = f"The message has {len(message):,} characters, and the limit is {MAX_MESSAGE:,}."
        raise Failure(f"{problem} Shorten it.", code=BAD_ARGUMENTS)


def _see_through(connection: Connection, run: Run[Any]) -> None:
    """At a terminal, put each of the run's requests to the person. Anywhere else, leave it waiting."""
    while run.requests and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        asked = run.requests[0]
        out.line()
        request.draw(asked, numbered=True)
        out.line()
        try:
            choice, value = answers.ask(asked)
            by = run.subject if asked.audience == "user" and run.subject else answers.system_user()
            connection.wait(connection.runtime.decide(asked.id, choice, by=by, value=value))
        except EOFError:
            out.line()
            out.say("Nothing was decided, and the case is still waiting.")
            out.advise(request.how_to_decide(connection, asked))
            return
        except Conflict as error:  # someone else got there first
            out.say(str(error), "yellow")
        out.line()
        run = follow(connection, run.id, connection.runtime.resume(run.id))
    out.line()
    outcome.conclude(connection, run)
    if run.status == "done":
        out.say(f"{run.id} · {words.totals(run.usage)}", "dim")
