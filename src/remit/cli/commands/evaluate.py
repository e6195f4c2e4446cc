"""`remit eval`."""

import asyncio
import secrets
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from remit import Budget, Usage
from remit.cli import application, setting, shell
from remit.cli.failure import INTERRUPTED, Failure
from remit.cli.options import App, Json, PositionalApp
from remit.cli.output import out
from remit.cli.setting import Allow, Deps, StandIn
from remit.cli.views import layout
from remit.display import words
from remit.display.data import as_json

_MAX_FAILURES = 5


def eval(
    cases: Annotated[
        Path, Argument(metavar="CASES", help="A CSV or JSON Lines file in which each row has an `input`.")
    ],
    positional_app: PositionalApp = None,
    app: App = None,
    model: Annotated[
        list[str] | None,
        Option("--model", metavar="MODEL", help="Try each workflow on this model. Can be repeated."),
    ] = None,
    check: Annotated[
        list[str] | None,
        Option(
            metavar="MODULE:FUNCTION",
            help="A function of (run, case) that returns None or True if the run passes. Can be repeated.",
        ),
    ] = None,
    repeats: Annotated[
        int, Option(min=1, max=1000, metavar="N", help="How many times to run each case.")
    ] = 1,
    usd: Annotated[
        str | None, Option(metavar="AMOUNT", help="The most dollars that all runs together may cost.")
    ] = None,
    tokens: Annotated[
        int | None, Option(min=0, metavar="N", help="The most tokens that all runs together may use.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, metavar="N", help="The most runs to work on at once.")] = 1,
    store: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="The file for the evaluation's runs. Give the same one again to resume. "
            "Default: a new file in .remit.",
        ),
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a report that plots quality against cost.")
    ] = None,
    json: Json = False,
    deps: Deps = None,
    allow: Allow = None,
    stand_in: StandIn = None,
) -> None:
    """Compare workflows or models on a file of test cases. Needs --app, once for each workflow.

    Write tools are simulated unless you name them with --allow.

    --app names the workflow itself, as in desk:support, or a Runtime that has only one.
    """
    from remit import testing
    from remit.display import evaluation

    if html and (html.is_dir() or not html.absolute().parent.is_dir()):
        raise Failure(f"The report cannot be written to {html}. Name a file in a folder that exists.")
    variants = {}
    for spec in application.named(app, positional_app):
        workflow = application.workflow(spec)
        if not model:
            variants[spec] = testing.Variant(workflow.step, workflow.models)
        for name in model or ():
            variants[f"{spec} on {name}"] = testing.Variant(workflow.step, setting.model(name))
    path = store or Path(".remit", f"eval-{secrets.token_hex(4)}.db")
    path.parent.mkdir(parents=True, exist_ok=True)
    again = shell.command("eval", [], [*sys.argv[2:], *([] if store else ["--store", str(path)])])
    try:
        with setting.progress() as progress, redirect_stdout(sys.stderr):
            work = testing.evaluate(
                variants,
                cases,
                checks=list(map(setting.function, check or ())),
                repeats=repeats,
                budget=Budget(usd=usd, tokens=tokens),
                store=path,
                concurrency=concurrency,
                progress=progress,
                **setting.setting(deps, allow, stand_in),
            )
            found = asyncio.run(work)
    except KeyboardInterrupt:
        raise Failure("Interrupted.", code=INTERRUPTED, advice=("To resume:", again)) from None
    if html:
        html.write_text(evaluation.report(found), "utf-8", "backslashreplace")
    if json:
        out.json(as_json(found))
    else:
        columns = [evaluation.HEADINGS, *map(evaluation.figures, found.scores)]
        headings, *rows = map(list, zip(*columns, strict=True))
        layout.table(headings, rows, text_columns=1)
        layout.explain_marks(sum((score.usage for score in found.scores), Usage()))
        out.line()
        failures = [trial for trial in found.trials if not trial.passed]
        for trial in failures[:_MAX_FAILURES]:
            out.say(
                f"{trial.variant}, {trial.case}: {words.shorten(trial.problem or '', 200)}",
                lead=("- ", "red"),
            )
        if len(failures) > _MAX_FAILURES:
            out.say(f"--json and --html have all {len(failures):,} failures.", "dim")
        for note in found.notes:
            out.say(note, "yellow")
        out.advise(("To see the runs:", shell.command("runs", [], ["--store", str(path)])))
    if found.not_run:
        advice = ("To continue, raise the budget in this command:", again)
        raise Failure(f"The budget ran out with {words.count(found.not_run, 'run')} to go.", advice=advice)
