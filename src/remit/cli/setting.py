"""The options of the commands that run a workflow outside its application."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.loading import load
from remit.cli.output import err
from remit.models import Model
from remit.models.names import is_model_string, model_named

if TYPE_CHECKING:
    from remit.testing.effects import Setting

ModelName = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        help="Use this model for every agent: a model string, or the MODULE:NAME of a Model.",
    ),
]
Deps = Annotated[
    str | None, Option(metavar="MODULE:FUNCTION", help="A function that returns new `deps` for each run.")
]
Allow = Annotated[
    list[str] | None, Option(metavar="TOOL", help="Let this write tool really run. Can be repeated.")
]
StandIn = Annotated[
    list[str] | None,
    Option(metavar="TOOL=MODULE:FUNCTION", help="Call FUNCTION in place of TOOL. Can be repeated."),
]


def function(spec: str) -> Any:
    return load(spec, "function", callable)


def model(spec: str | None) -> Model | None:
    if spec is None:
        return None
    if is_model_string(spec) or ":" not in spec:
        return model_named(spec)
    found: Model = load(spec, "Model", lambda value: isinstance(value, Model))
    return found


def setting(deps: str | None, allow: list[str] | None, stand_ins: list[str] | None) -> "Setting":
    pairs = [each.partition("=") for each in stand_ins or ()]
    if not all(name and equals for name, equals, _ in pairs):
        raise Failure(
            "--stand-in takes TOOL=MODULE:FUNCTION, such as refund=fakes:refund.", code=BAD_ARGUMENTS
        )
    given = {name: function(spec) for name, _, spec in pairs}
    return {"deps": function(deps) if deps else None, "allow": allow or (), "stand_ins": given}


def json_option(name: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Failure(f"{name} is not valid JSON: {error}.", code=BAD_ARGUMENTS) from None


@contextmanager
def progress() -> Iterator[Callable[[int, int], None]]:
    """A spinner at a terminal, and elsewhere a line for each tenth."""
    with err.spinner() as show:

        def tell(done: int, total: int) -> None:
            show(f"{done:,} of {total:,} runs")
            if not err.is_terminal and done and done * 10 // total > (done - 1) * 10 // total:
                err.say(f"{done:,} of {total:,} runs", "dim")

        yield tell
