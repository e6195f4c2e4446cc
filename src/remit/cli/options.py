"""The arguments that several commands share."""

from typing import Annotated

from typer import Argument, Option

Store = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="The SQLite file or Postgres URL that holds the runs, if you give no --app. "
        "Default: $REMIT_STORE, or else .remit/demo.db.",
    ),
]
App = Annotated[
    list[str] | None,
    Option(
        metavar="MODULE:NAME",
        help="Your application, such as desk:runtime for the Runtime named `runtime` in desk.py.",
    ),
]
"""A list, so that two different applications are an error and the last does not silently win."""
PositionalApp = Annotated[list[str] | None, Argument(metavar="MODULE:NAME", hidden=True)]
"""Means the same as `--app`. As a list, it takes only the words that the other arguments leave over."""
MAX_DAYS = 36_500
Days = Annotated[int | None, Option(min=1, max=MAX_DAYS, metavar="N", help="Only the last N days.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, from `remit runs`.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="The console's port. 0 picks a free one.")]
Temporal = Annotated[
    str | None, Option(metavar="ADDRESS", help="Get runs to work on from the Temporal server at HOST:PORT.")
]
