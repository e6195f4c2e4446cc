"""Saying how a run's code differs from its journal."""

import asyncio
from collections.abc import Collection, Iterable
from typing import Any

from remit.engine.faults import describe
from remit.engine.frames import waiting_line
from remit.errors import Drift


def drift(
    run_id: str,
    expected: Collection[str],
    started: Collection[str],
    error: BaseException | None,
    tasks: "Iterable[asyncio.Task[Any]]",
) -> Drift:
    """The error for an input that has led to other calls than it first did.

    Args:
        run_id: The run's id.
        expected: The ids of the calls that the journal has.
        started: Those of the calls that the code has made.
        error: What the code has raised.
        tasks: Its tasks, with the likeliest to be at fault first.
    """
    was, now = _only_in(expected, started), _only_in(started, expected)
    if was == now:
        change = f"{was.removeprefix('check ')} has other arguments or types than were recorded"
    else:
        change = f"it recorded {was}, but the code now starts {now}"
    if error:
        change += f" and raises {describe(error)}"
    where = f" at {line}" if (line := next(filter(None, map(waiting_line, tasks)), None)) else ""
    found = Drift(
        f"Run {run_id} no longer matches its code{where}: {change}. The run is intact. "
        "Put the change under `if patched(...)`, or restore the old code and register the new code "
        "beside it with another `version`. If the code has not changed, it reads a clock, a random "
        "value or outside state: move that into a tool."
    )
    found._finding = f"{where}: {change}"
    return found


def _only_in(ids: Collection[str], others: Collection[str]) -> str:
    """The kinds and names of the calls that are not among the others."""
    calls = [id.rpartition(":")[0].replace(":", " ", 1) for id in ids if id not in others]
    return ", ".join(dict.fromkeys(calls)) or "nothing more"
