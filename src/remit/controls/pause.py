"""The wait between two tries of a model or a tool."""

import asyncio
import random
from functools import partial

from remit.backoff import backoff
from remit.controls.scope import Scope
from remit.engine.pending import Answer
from remit.journal.calls import Succeeded

BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30


def seconds_after(failures: int, first: float | None = None) -> float:
    """It is partly random, so that calls which failed together do not come back together."""
    return backoff(failures, first or BACKOFF_SECONDS, MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)


async def pause(scope: Scope, name: str, identity: str, seconds: float) -> None:
    await scope.run.execution.call("backoff", name, identity, scope.id, partial(_sleep, seconds))


async def _sleep(seconds: float) -> Answer:
    await asyncio.sleep(seconds)
    return Answer(Succeeded(has_value=False), internal=True)
