"""The commands that try a workflow out: `rehearse`, `export`, `replay`, `fork` and `explain`."""

import asyncio
import sys
from contextlib import redirect_stdout
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from remit import Budget
from remit.cli import application, setting, shell
from remit.cli.connection import connect
from remit.cli.failure import Failure
from remit.cli.options import App, Json, PositionalApp, RunId, Store
from remit.cli.output import out
from remit.cli.setting import Allow, Deps, ModelName, StandIn
from remit.cli.views import layout, outcome, tree
from remit.display import words
from remit.engine.values import plain

if TYPE_CHECKING:
    from remit.testing import Outcome
    from remit.testing.explanation import Explanation

JournalFile = Annotated[Path, Argument(metavar="FILE", help="A journal from `remit export`.")]

_MAX_BROKEN = 10


def rehearse(
    *,
    positional_app: PositionalApp = None,
    input: Annotated[
        str, Argument(metavar="INPUT", help="The workflow's input: text, or JSON for any other type.")
    ],
    app: App = None,
    context: Annotated[str | None, Option(metavar="JSON", help="The run's context.")] = None,
    subject: Annotated[str | None, Option(metavar="ID", help="Whom the run is about.")] = None,
    trust_input: Annotated[bool, Option(help="Whether the input is a source for `needs_source`.")] = True,
    invariant: Annotated[
        list[str] | None,
        Option(
            metavar="MODULE:FUNCTION",
            help="A function that is given each outcome, and returns None or True if it is acceptable. "
            "Can be repeated.",
        ),
    ] = None,
    decide: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="A function that decides each request in place of a person."),
    ] = None,
    model: ModelName = None,
    live: Annotated[
        bool,
        Option(
            "--live", help="Call the model when a fault leads to a prompt that the first run did not record."
        ),
    ] = False,
    orders: Annotated[
        int, Option(min=0, metavar="N", help="How many different finishing orders to try for parallel calls.")
    ] = 5,
    only: Annotated[
        str | None, Option(metavar="FAULT", help="Try only the fault with this id, and show its steps.")
    ] = None,
    fooled: Annotated[bool, Option(help="Also try a model that obeys text planted in each read.")] = True,
    deps: Deps = None,
    allow: Allow = None,
    stand_in: StandIn = None,
    json: Json = False,
) -> None:
    """Run a workflow, and then again with each possible fault, one at a time. Needs --app.

    Write tools are simulated unless you name them with --allow.

    --app names the workflow itself, as in desk:support, or a Runtime that has only one.
    """
    from remit import testing
    from remit.testing.evaluation.cases import input_for
    from remit.testing.rehearsal.rehearse import fooled_lines

    workflow = _workflow(app, positional_app)
    with setting.progress() as progress, redirect_stdout(sys.stderr):
        work = testing.rehearse(
            workflow.step,
            input_for(workflow.step, input),
            context=setting.json_option("--context", context),
            subject=subject,
            trust_input=trust_input,
            fooled=fooled,
            invariants=list(map(setting.function, invariant or ())),
            decide=setting.function(decide) if decide else None,
            models=setting.model(model) or workflow.models,
            live=live,
            orders=orders,
            only=only,
            progress=progress if out.is_terminal else None,
            **setting.setting(deps, allow, stand_in),
        )
        found = asyncio.run(work)
    if json:
        outcomes = list(map(_as_json, found.outcomes))
        out.json({"ok": found.ok, "notes": found.notes, "fooled": plain(found.fooled), "outcomes": outcomes})
    else:
        rows = [[each.id, _ending(each), _writes(each)] for each in found.outcomes]
        layout.table(["fault", "ending", "writes"], rows, text_columns=3)
        out.line()
        if only:
            tree.draw(found.outcomes[-1].trace)
        for note in (*found.notes, *fooled_lines(found.fooled)):
            out.say(note, "yellow")
        if off := sum(bool(each.off_recording) for each in found.outcomes):
            then = "The model was called." if live else "Those runs end there. Add --live to call the model."
            out.say(
                f"{words.count(off, 'fault')} went off the recording, "
                f"to a prompt that the first run did not send. {then}"
            )
        for each in found.broken[:_MAX_BROKEN]:
            out.say(f"{each.id} ({each.fault})", "red")
            for problem in each.problems:
                out.say(problem, lead=("  ", ""))
    summary = f"{words.count(len(found.outcomes), 'run')}, {len(found.broken):,} broken."
    if found.broken:
        again = shell.command("rehearse", [], [*sys.argv[2:], "--only", found.broken[0].id])
        raise Failure(summary, advice=() if only else ("To repeat the first:", again))
    if not json:
        out.say(summary, "green")


def _workflow(app: list[str] | None, positional_app: list[str] | None) -> application.Workflow:
    return application.workflow(application.only(application.named(app, positional_app)))


def _ending(each: "Outcome") -> str:
    off = " (off the recording)" * bool(each.off_recording and each.run.status != "running")
    return "BROKEN " * bool(each.problems) + words.shorten(each.ending, 60) + off


def _writes(each: "Outcome") -> str:
    return ", ".join(write.tool for write in each.writes) or "none"


def _as_json(each: "Outcome") -> dict[str, Any]:
    named = {
        name: plain(getattr(each, name))
        for name in ("id", "fault", "ending", "writes", "off_recording", "problems")
    }
    return named | {"status": each.run.status, "output": plain(each.run.output)}


def export(id: RunId, store: Store = None, app: App = None) -> None:
    """Print a run's journal as JSON, to keep as a regression test."""
    with connect(store, app) as connection:
        out.json(connection.wait(connection.runtime.export(id)))


def replay(*, positional_app: PositionalApp = None, file: JournalFile, app: App = None) -> None:
    """Check that the current code still does what an exported run did. Needs --app.

    It calls no model or tool.

    --app names the workflow itself, as in desk:support, or a Runtime that has only one.
    """
    from remit import testing

    testing.replay(_workflow(app, positional_app).step, file)
    out.say("The code makes the same calls, and ends in the same way.", "green")


def fork(
    *,
    positional_app: PositionalApp = None,
    file: JournalFile,
    app: App = None,
    at: Annotated[
        str,
        Option(
            metavar="CALL",
            help="Where to continue from, as NAME.N: a tool's Nth call, or an agent's Nth turn.",
        ),
    ],
    model: ModelName = None,
    deps: Deps = None,
    allow: Allow = None,
    stand_in: StandIn = None,
) -> None:
    """Continue an exported run from one of its calls, with another model or new prompts. Needs --app.

    Write tools are simulated unless you name them with --allow.

    --app names the workflow itself, as in desk:support, or a Runtime that has only one.
    """
    from remit import testing

    workflow = _workflow(app, positional_app)
    options = setting.setting(deps, allow, stand_in)
    models = setting.model(model) or workflow.models
    found = asyncio.run(testing.fork(workflow.step, file, at, models=models, **options))
    tree.draw(found.trace)
    out.say(f"Writes after the fork: {_writes(found)}. Only those given with --allow really ran.")
    if found.problems or found.run.status != "done":
        raise Failure(" ".join([f"The fork ended as {found.ending}.", *found.problems]))
    outcome.value("Output", found.run.output)


def explain(
    positional_app: PositionalApp = None,
    app: App = None,
    model: ModelName = None,
    mermaid: Annotated[bool, Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
) -> None:
    """Show who may call what, what needs approval, and the most that a run can use. Needs --app.

    --app names the workflow itself, as in desk:support, or a Runtime that has only one.
    """
    from remit import testing

    workflow = _workflow(app, positional_app)
    found = testing.explain(workflow.step, models=setting.model(model) or workflow.models)
    if mermaid:
        for line in found.mermaid().split("\n"):
            out.line((line, ""))
        return
    _outline(found, 0)
    out.line()
    out.say("The most that one run can use", "bold")
    layout.fields(_bounds(found.bound))
    if found.caps:
        out.say("The most that all runs together can move without approval", "bold")
        layout.fields({each.cap.name: str(each) for each in found.caps})
    if found.unbounded:
        out.say("Writes with no bound", "bold yellow")
        layout.fields(found.unbounded)
    if any(node.hidden for node in found.walk()):
        out.say(
            "For plain code, this lists only the steps and tools that it names. Only its budget bounds it.",
            "dim",
        )
    out.say("After a crash or a retry, only the budgets and caps hold.", "dim")


def _outline(node: "Explanation", depth: int) -> None:
    times = "" if node.times in (1, inf) else f", up to {node.times:,} times"
    out.line(("  " * depth + node.name, "bold"), (f"  {', '.join([node.kind, *node.notes])}{times}", "dim"))
    for child in node.children:
        _outline(child, depth + 1)


def _bounds(bound: Budget) -> dict[str, str]:
    shown = {
        name: words.dollars(most) if name == "usd" else f"{most:,}" for name, most in bound.limits.items()
    }
    names = {"model_calls": "model calls", "tool_calls": "tool calls", "tokens": "tokens", "usd": "money"}
    return {label: shown.get(name, f"no bound: set Budget({name}=...)") for name, label in names.items()}
