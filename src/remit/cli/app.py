"""The list of commands."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from remit.cli.commands import act, demo, evaluate, gateway, ledger, look, new, rehearse, service, upkeep
from remit.cli.failure import BAD_ARGUMENTS, Failure, explained, report
from remit.cli.output import out

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer leaves a hidden argument out of the help's table, but not out of the usage line."""
        shown = [param for param in self.get_params(ctx) if not getattr(param, "hidden", False)]
        return ["[OPTIONS]", *(piece for param in shown for piece in param.get_usage_pieces(ctx))]


_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Start": (demo.demo, new.new),
    "Runs": (
        look.runs,
        look.inbox,
        look.show,
        ledger.writes,
        ledger.caps,
        act.decide,
        act.send_event,
        act.resume,
        act.retry,
        act.cancel,
    ),
    "Before shipping": (
        rehearse.rehearse,
        rehearse.export,
        rehearse.replay,
        rehearse.fork,
        evaluate.eval,
        rehearse.explain,
    ),
    "Service": (
        service.serve,
        service.worker,
        gateway.mcp,
        upkeep.check,
        upkeep.costs,
        upkeep.erase,
        upkeep.prune,
        upkeep.backup,
        upkeep.migrate,
    ),
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=panel)(explained()(command))


@explained()
def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        out.say(f"remit {version('remit')}")
        raise typer.Exit


@app.callback()
def _remit(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Inspect runs, decide what they are waiting for, test workflows and run workers.

    Start with `remit demo`, or with `remit new DIR`. Name your own application with --app MODULE:NAME.
    """


def run() -> None:
    try:
        try:
            "".join(sys.argv[1:]).encode()
        except UnicodeError:
            raise Failure(
                "An argument is not valid UTF-8 text. Check your terminal's encoding.", code=BAD_ARGUMENTS
            ) from None
        with explained():
            app(prog_name="remit")
    except Failure as failure:
        report(failure)
        sys.exit(failure.code)
