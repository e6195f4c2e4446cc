"""The commands that keep running: `serve` and `worker`."""

import asyncio
import logging
import os
import secrets
import signal
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from remit.cli import application
from remit.cli.connection import Connection, connect
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.options import App, Port, PositionalApp, Temporal
from remit.cli.output import out
from remit.display.words import clean

if TYPE_CHECKING:
    from fastapi import FastAPI

Concurrency = Annotated[int, Option(min=1, metavar="N", help="The most runs to work on at once.")]
TaskQueue = Annotated[str, Option(metavar="NAME", help="The task queue to use with --temporal.")]
Drain = Annotated[
    float,
    Option(min=0, metavar="SECONDS", help="How long runs in progress may continue after SIGTERM or Ctrl-C."),
]


def serve(
    positional_app: PositionalApp = None,
    app: App = None,
    port: Port = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    tokens: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file with each person's token and role.")
    ] = None,
    prefix: Annotated[
        str, Option(metavar="PATH", help="Serve under this URL path, for use behind a proxy.")
    ] = "",
    concurrency: Concurrency = 32,
    drain: Drain = 30,
    temporal: Temporal = None,
    task_queue: TaskQueue = "remit",
) -> None:
    """Run a worker, the HTTP API and the web console. Needs --app."""
    with connect(None, application.named(app, positional_app), create=True) as connection:
        run_console(
            connection,
            host,
            port,
            tokens,
            prefix=prefix,
            temporal=temporal,
            task_queue=task_queue,
            concurrency=concurrency,
            drain=drain,
        )


def worker(
    positional_app: PositionalApp = None,
    app: App = None,
    concurrency: Concurrency = 32,
    drain: Drain = 30,
    temporal: Temporal = None,
    task_queue: TaskQueue = "remit",
) -> None:
    """Start and resume runs as they become ready, with no console. Needs --app."""
    with connect(None, application.named(app, positional_app), create=True) as connection:
        work_beside(
            connection,
            [f"Working on {connection.runtime.store}."],
            temporal=temporal,
            task_queue=task_queue,
            concurrency=concurrency,
            drain=drain,
        )


def run_console(
    connection: Connection,
    host: str,
    port: int,
    tokens_file: Path | None = None,
    extend: Callable[["FastAPI"], None] = lambda app: None,
    prefix: str = "",
    **options: Any,
) -> None:
    with console(connection, host, port, tokens_file, extend, prefix) as served:
        work_beside(connection, [served.greeting], served.serve, **options)


class Served(NamedTuple):
    greeting: str
    serve: Callable[[asyncio.Event], Coroutine[Any, Any, None]]
    """Serves until the event is set."""
    tokens: Collection[str] = ()


@contextmanager
def console(
    connection: Connection,
    host: str,
    port: int,
    tokens_file: Path | None,
    extend: Callable[["FastAPI"], None] = lambda app: None,
    prefix: str = "",
    agents_tokens: Collection[str] = (),
) -> Iterator[Served]:
    from remit.console import User, server
    from remit.console.app import build_app
    from remit.console.tokens import Tokens

    prefix, given = server.checked_prefix(prefix), os.environ.get("REMIT_TOKEN", "").strip()
    made = "" if given or tokens_file else secrets.token_urlsafe(24)
    tokens = Tokens({given or made: User("operator", "admin")} if given or made else {}, tokens_file)
    if tokens.current().keys() & set(agents_tokens):
        raise Failure(
            "An agent's token is also the console's, so it could approve its own calls. "
            "Give the agent and the console different tokens."
        )
    tokens.barred = agents_tokens
    app = build_app(connection.runtime, tokens)
    extend(app)
    with server.listen(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}{prefix}"
        said = f"Sign in: {url}/sign-in?token={made}" if made else f"Sign in with your token: {url}"
        yield Served(said, partial(server.serve, server.under(prefix, app), listener))


def work_beside(
    connection: Connection,
    greeting: list[str],
    beside: Callable[[asyncio.Event], Coroutine[Any, Any, Any]] = asyncio.Event.wait,
    temporal: str | None = None,
    task_queue: str = "remit",
    **options: Any,
) -> None:
    if not connection.runtime.workflows:
        raise Failure("This runtime has no workflows to run. List them in Runtime(workflows=[...]).")
    if temporal and not connection.remote:
        raise Failure("Temporal dispatch needs a store that all workers share. Use a postgresql:// URL.")
    if temporal:
        greeting = [*greeting, f"Taking runs from the queue {task_queue} of Temporal at {temporal}."]
    elif task_queue != "remit":
        raise Failure("--task-queue only works with Temporal. Add --temporal ADDRESS.", code=BAD_ARGUMENTS)
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # the worker says it once, with the cause
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])

    async def main() -> None:
        work: Any = connection.runtime.work
        if temporal:
            from remit.integrations import temporal as dispatch

            work = partial(
                dispatch.work, connection.runtime, await dispatch.connect(temporal), task_queue=task_queue
            )
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def on_signal(*_: object) -> None:
            signal.signal(signal.SIGINT, before)  # a second Ctrl-C cuts the drain short
            loop.call_soon_threadsafe(stop.set)

        before = signal.signal(signal.SIGINT, on_signal)
        signal.signal(signal.SIGTERM, on_signal)
        for line in greeting:
            out.line((line, "bold"))
        other = asyncio.create_task(beside(stop))
        try:
            await work(stop=stop, **options)
        finally:
            stop.set()
            await other

    connection.wait(main())


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n  ".join(map(clean, super().format(record).split("\n")))
