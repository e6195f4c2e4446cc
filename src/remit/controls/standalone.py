"""The run in memory that a step gets when it is awaited outside any run."""

from functools import partial
from typing import Any

from remit.controls import lifecycle
from remit.controls.run_state import RunState
from remit.engine.driver import Driver, outlast_cancellation
from remit.errors import RemitError, Stopped, StopReason
from remit.journal.transient import Transient
from remit.models import Model
from remit.models.names import model_named
from remit.spawn import spawn


async def run_alone(step: lifecycle.Runnable, input: Any) -> Any:
    """The step's output.

    Raises:
        Stopped: It stopped, or would have to wait.
        Exception: Whatever it failed with.
    """
    store, id = Transient(), lifecycle.new_run_id()
    await store.create(id, *lifecycle.creation(step, input))
    row, events = await store.claim(id)
    assert events
    driver = Driver(store, row, events)
    state = RunState(driver.execution, store, _own_model, has_a_store_of_its_own=True)
    task = spawn(driver.drive(lifecycle.main(state, step), partial(lifecycle.ending, state)))
    row = await outlast_cancellation(task, driver.interrupt)
    if row.status == "waiting":
        waits_for = row.requests[0].message if row.requests else "an event or a long sleep."
        raise Stopped(
            StopReason.NEEDS_PERSON, f"{step.name} has to wait, so run it with a Runtime: {waits_for}"
        )
    if row.summary.stop:
        raise lifecycle.stop_error(row.summary.stop)
    if row.status != "done":
        raise row.exception or RemitError(row.summary.error)
    return lifecycle.output_of(step, row)


def _own_model(agent: str, model: str | Model) -> Model:
    return model_named(model) if isinstance(model, str) else model
