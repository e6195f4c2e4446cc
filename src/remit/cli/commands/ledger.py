"""The commands that list writes, and what they add up to."""

from collections.abc import Callable, Coroutine, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Annotated, Any

from typer import Option

from remit.cli.connection import Connection, connect
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.options import App, Days, Json, Store
from remit.cli.output import out
from remit.cli.views import layout
from remit.controls.caps import in_window, shown
from remit.display import words
from remit.display.data import as_json
from remit.display.ledger import csv_lines
from remit.journal.ledger import LedgerEntry
from remit.journal.write_log import WriteState

_SHOWN = 20
_PAGE = 1000


def writes(
    run: Annotated[str | None, Option("--run", metavar="RUN", help="Only the writes of this run.")] = None,
    subject: Annotated[str | None, Option(metavar="ID", help="Only the writes about this subject.")] = None,
    tool: Annotated[str | None, Option(metavar="NAME", help="Only the writes of this tool.")] = None,
    state: Annotated[WriteState | None, Option(help="Only the writes in this state.")] = None,
    days: Days = None,
    limit: Annotated[
        int | None,
        Option(min=1, metavar="N", help=f"The most to list. Default: {_SHOWN}, or all for --json and --csv."),
    ] = None,
    before: Annotated[
        str | None, Option(metavar="WRITE", help="Only the writes older than the one with this id.")
    ] = None,
    json: Json = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV, in UTF-8.")] = False,
    store: Store = None,
    app: App = None,
) -> None:
    """List the calls that write tools have made (the ledger), newest first."""
    if json and csv:
        raise Failure("Give --json or --csv, not both.", code=BAD_ARGUMENTS)
    since = datetime.now(UTC) - timedelta(days) if days else None
    with connect(store, app) as connection:
        read = partial(
            connection.runtime.writes, run_id=run, subject=subject, tool=tool, state=state, since=since
        )
        found = _paged(connection, read, before)
        if csv:
            out.raw(csv_lines(islice(found, limit)))
        elif json:
            out.json(as_json(list(islice(found, limit))))
        else:
            _table(list(islice(found, (limit or _SHOWN) + 1)), limit or _SHOWN)


def caps(
    name: Annotated[str | None, Option(metavar="CAP", help="Only the cap with this name.")] = None,
    key: Annotated[
        str | None, Option("--key", metavar="KEY", help="Only the totals for this subject or key.")
    ] = None,
    json: Json = False,
    store: Store = None,
    app: App = None,
) -> None:
    """Show how much of each cap is used, and how much is left."""
    with connect(store, app) as connection:
        found = connection.wait(connection.runtime.caps(name=name, key=key))
    if json:
        out.json(as_json(found))
    elif not found:
        filtered = name is not None or key is not None
        out.say(
            "No cap matches. Leave out --name and --key to see all."
            if filtered
            else "Nothing is counted under a cap."
        )
    else:
        rows = [
            [
                each.name,
                each.key or "",
                shown(each.limit, each.unit) + in_window(each.window),
                shown(each.used, each.unit),
                shown(each.left, each.unit),
            ]
            for each in found
        ]
        layout.table(["cap", "for", "limit", "used", "left"], rows, text_columns=3)


def _paged(
    connection: Connection, read: Callable[..., Coroutine[Any, Any, list[LedgerEntry]]], before: str | None
) -> Iterator[LedgerEntry]:
    while page := connection.wait(read(limit=_PAGE, before=before)):
        yield from page
        before = page[-1].id


def _table(found: list[LedgerEntry], most: int) -> None:
    if not found:
        out.say("There are no such writes.")
        return
    rows = [
        [
            f"{write.at.astimezone():%Y-%m-%d %H:%M}",
            write.state,
            write.run_id or "(deleted)",
            ", ".join(write.approved_by),
            write.tool
            if write.arguments is None
            else words.shorten(words.call(write.tool, write.arguments), 200),
        ]
        for write in found[:most]
    ]
    layout.table(["started", "state", "run", "approved by", "call"], rows, text_columns=5)
    if len(found) > most:
        out.say(f"There are older writes. Raise --limit, or pass --before {found[most - 1].id}.", "dim")
