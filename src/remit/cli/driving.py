"""Continuing a run in this process, and showing its steps as they happen."""

import asyncio
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from remit import NotFound, RemitError, Run, Runtime, StoreError
from remit.cli.connection import Connection
from remit.cli.failure import Failure, explained
from remit.cli.output import out
from remit.cli.views import outcome
from remit.cli.views.progress import Progress

POLL_SECONDS = 0.1


def follow(connection: Connection, id: str, work: Coroutine[Any, Any, Run[Any]]) -> Run[Any]:
    """Wait for `work`, which continues run `id`. If it is cut short, the run is left ready to resume."""
    return connection.wait(_follow(connection.runtime, id, work))


async def _follow(runtime: Runtime, id: str, work: Coroutine[Any, Any, Run[Any]]) -> Run[Any]:
    task = None
    try:
        progress = Progress()
        with suppress(NotFound):  # a new run is not stored yet
            progress.skip(await runtime.trace(id))
        task, pause = asyncio.create_task(work), POLL_SECONDS
        with out.spinner() as doing:
            while True:
                ended, _ = await asyncio.wait([task], timeout=pause)
                began = time.monotonic()
                with suppress(NotFound, StoreError):  # the work itself reports these
                    doing(progress.show(await runtime.trace(id)))
                if ended:
                    return task.result()
                pause = max(POLL_SECONDS, 10 * (time.monotonic() - began))  # a long trace is slow to build
    finally:
        if task is None:
            work.close()
        else:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


@contextmanager
def resumable(connection: Connection, id: str) -> Iterator[None]:
    """If the block fails or is interrupted while run `id` is unfinished, say how to continue."""
    try:
        with explained():
            yield
    except Failure as failure:
        if not failure.advice:
            with suppress(RemitError):
                run = connection.wait(connection.runtime.get(id))
                failure.advice = outcome.how_to_continue(connection, run)
        raise
