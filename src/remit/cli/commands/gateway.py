"""`remit mcp`: the gate as an MCP server."""

import asyncio
import os
import secrets
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from remit.cli import application
from remit.cli.commands.service import Drain, Served, console, work_beside
from remit.cli.connection import connect
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.options import App, PositionalApp
from remit.controls.lifecycle import checked_subject

LOOPBACK = "127.0.0.1"


def mcp(
    positional_app: PositionalApp = None,
    app: App = None,
    port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", help="Serve over HTTP on this port, instead of stdio."),
    ] = None,
    tokens: Annotated[
        Path | None, Option(metavar="FILE", help="With --port: a TOML file with each subject's token.")
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Whom the calls are about, such as a customer's id.")
    ] = None,
    conversation: Annotated[
        str | None, Option(metavar="NAME", help="The conversation of calls that do not name their own.")
    ] = None,
    wait: Annotated[
        float,
        Option(
            min=0,
            metavar="SECONDS",
            help="How long a call waits for a decision before it answers that it is pending.",
        ),
    ] = 0,
    console_port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="Also serve the web console, on this port.")
    ] = None,
    console_tokens: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file with each console user's token and role.")
    ] = None,
    drain: Drain = 30,
) -> None:
    """Serve your tools over MCP, with their approvals and caps, and run a worker. Needs --app.

    It serves the tools that are listed in the Runtime's `workflows`.
    """
    from remit.integrations import _gateway, _http
    from remit.integrations import _gateway_transports as transports

    apps = application.named(app, positional_app)
    if tokens and (port is None or subject):
        raise Failure(
            "--tokens is for HTTP, and its file names the subjects. "
            "Use it with --port and without --subject.",
            code=BAD_ARGUMENTS,
        )
    if console_tokens and console_port is None:
        raise Failure("--console-tokens is for the console. Add --console-port N.", code=BAD_ARGUMENTS)
    with ExitStack() as stack:
        wire = stack.enter_context(transports.taken_stdio()) if port is None else None
        connection = stack.enter_context(connect(None, apps, create=True))
        gateway = _gateway.Gateway(connection.runtime, subject, conversation, wait)
        if wire:
            servers = [Served("Serving MCP on stdio.", partial(transports.serve_stdio, gateway, wire))]
        else:
            subjects, said = _subjects(tokens, subject)
            listener = stack.enter_context(_http.listen(LOOPBACK, port or 0))
            said = f"Serving MCP at http://{LOOPBACK}:{listener.getsockname()[1]}/mcp{said}"
            servers = [Served(said, partial(transports.serve_http, gateway, subjects, listener), subjects)]
        if console_port is not None:
            beside = console(
                connection, LOOPBACK, console_port, console_tokens, agents_tokens=servers[0].tokens
            )
            servers.append(stack.enter_context(beside))

        async def serve(stop: asyncio.Event) -> None:
            await asyncio.gather(*(each.serve(stop) for each in servers))

        work_beside(connection, [each.greeting for each in servers], serve, drain=drain)


def _subjects(file: Path | None, subject: str | None) -> tuple[dict[str, str | None], str]:
    """The subject of each token, and what to say of a token that was made up."""
    if file:
        return _read_tokens(file), ""
    if given := os.environ.get("REMIT_MCP_TOKEN", "").strip():
        return {given: subject}, ""
    made = secrets.token_urlsafe(24)
    return {made: subject}, f" with the bearer token {made}"


def _read_tokens(file: Path) -> dict[str, str | None]:
    from remit.integrations._tokens import is_a_token, read_tables

    subjects: dict[str, str | None] = {}
    for subject, fields in read_tables(file).items():
        token = fields.pop("token", None)
        if fields or not is_a_token(token):
            raise Failure(f'{file}: [{subject}] takes only token = "...", in ASCII with no spaces.')
        if token in subjects:
            raise Failure(f"{file}: {subject} has the same token as {subjects[token]}. Give each its own.")
        subjects[token] = checked_subject(subject)
    if not subjects:
        raise Failure(f"{file} names nobody. Add a table for each subject, such as [ann], with a token.")
    return subjects
