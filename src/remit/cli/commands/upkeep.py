"""The commands that look after a store: `check`, `costs`, `erase`, `prune`, `backup` and `migrate`."""

import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from remit.cli import application
from remit.cli.connection import connect
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.options import MAX_DAYS, App, Days, Json, PositionalApp, Store
from remit.cli.output import out
from remit.cli.views import layout
from remit.display import words
from remit.display.data import as_json
from remit.journal.sqlite import SQLite
from remit.journal.store import database

_MAX_SHOWN = 20


def check(positional_app: PositionalApp = None, app: App = None) -> None:
    """Check that every unfinished run can continue with the current code. Needs --app.

    Run it before a deploy. It replays each run's journal, and calls no model or tool.
    """
    with connect(None, application.named(app, positional_app)) as connection:
        found = connection.wait(connection.runtime.check())
    problems = [problem for problem in found.values() if problem]
    for problem in problems[:_MAX_SHOWN]:
        out.say(problem, lead=("- ", "red"))
    checked = words.count(len(found), "unfinished run")
    if problems:
        raise Failure(
            f"{len(problems):,} of {checked} could not go on with this code. "
            "Before you deploy it, let those runs finish, cancel them, "
            "or keep their old steps with `patched` or `version`."
        )
    out.say(f"Replayed {checked}, and found nothing wrong.", "green")


def costs(
    days: Days = None,
    json: Json = False,
    store: Store = None,
    app: App = None,
) -> None:
    """Show what runs spent on models, by workflow, route, agent and model."""
    since = datetime.now(UTC) - timedelta(days) if days else None
    with connect(store, app) as connection:
        found = connection.wait(connection.runtime.costs(since=since))
    if json:
        out.json(as_json(found))
        return
    out.say(
        f"{words.count(found.runs, 'run')} · {words.tokens(found.total)} tokens · {words.cost(found.total)}"
    )
    for title, shares in words.cost_tables(found):
        out.line()
        cells = [
            [
                name,
                f"{use.model_calls:,}",
                words.tokens(use),
                words.cached(use),
                words.cost(use),
                f"{share:.0%}",
            ]
            for name, use, share in shares
        ]
        layout.table([title, "calls", "tokens", "cached", "cost", "share"], cells, text_columns=1)
    layout.explain_marks(found.total)


def erase(
    subject: Annotated[str, Argument(metavar="SUBJECT", help="Whom to erase, such as a customer's id.")],
    store: Store = None,
    app: App = None,
) -> None:
    """Permanently delete every run, chat and memory about one subject."""
    with connect(store, app) as connection:
        count = connection.wait(connection.runtime.erase(subject))
    out.say(f"Erased {words.count(count, 'run')}, and any memories, about {subject}.")


def prune(
    days: Annotated[
        int, Option(min=0, max=MAX_DAYS, metavar="N", help="Keep the runs that ended in the last N days.")
    ],
    store: Store = None,
    app: App = None,
) -> None:
    """Permanently delete the runs that ended more than --days ago."""
    with connect(store, app) as connection:
        count = connection.wait(connection.runtime.prune(timedelta(days)))
    out.say(f"Pruned {words.count(count, 'run')}.")


def backup(
    path: Annotated[Path, Argument(metavar="FILE", help="Where to write the copy. It must not exist.")],
    store: Store = None,
    app: App = None,
) -> None:
    """Copy a SQLite store to a new file. This is safe while the store is in use."""
    with connect(store, app) as connection:
        connection.wait(connection.runtime.backup(path))
    out.say(f"Copied the store to {path}.")


def migrate(
    source: Annotated[str, Argument(metavar="FROM", help="A SQLite store. It cannot be used afterwards.")],
    target: Annotated[str, Argument(metavar="TO", help="The URL of an empty Postgres store.")],
) -> None:
    """Copy a SQLite store to Postgres, waiting runs included, and verify the copy."""
    from remit.journal.moving import move
    from remit.journal.postgres import Postgres

    old, new = database(source), database(target)
    if not (isinstance(old, SQLite) and old.path and isinstance(new, Postgres)):
        raise Failure("FROM must be a SQLite file, and TO must be a postgresql:// URL.", code=BAD_ARGUMENTS)
    if not old.path.is_file():
        raise Failure(f"There is no store at {old.path}. Give the path of the SQLite file as FROM.")
    with asyncio.Runner() as runner:
        try:
            counts = runner.run(move(old, new))
        finally:
            runner.run(old.close())
            runner.run(new.close())
    copied = f"{words.count(counts['runs'], 'run')} and {words.count(counts['requests'], 'request')}"
    out.say(f"Copied {copied} to {new.name}, and verified every row.", "green")
