"""The arguments that several commands share."""

from typing import Annotated

from typer import Argument, Option

Store = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="The store: a file or a Postgres URL. Default: $REMIT_STORE, or else .remit/demo.db.",
    ),
]
App = Annotated[
    str | None,
    Option(metavar="MODULE:RUNTIME", help="Your Runtime object, which brings its own store and code."),
]
MAX_DAYS = 36_500
Days = Annotated[int | None, Option(min=1, max=MAX_DAYS, metavar="N", help="Only the last N days.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, from `remit runs`.")]
AppArgument = Annotated[str, Argument(metavar="MODULE:RUNTIME", help="Your Runtime object.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="The console's port. 0 picks a free one.")]
Temporal = Annotated[str | None, Option(metavar="ADDRESS", help="Let Temporal hand out the runs.")]
