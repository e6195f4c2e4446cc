"""Replaying a run while it is live, to find code that does not replay before anyone is asked."""

import datetime
import os
import random
import secrets
import time
import uuid
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any
from weakref import WeakKeyDictionary

from remit.controls import lifecycle
from remit.controls.run_state import RunState
from remit.controls.source import Source
from remit.controls.step import Step
from remit.engine.execution import Execution
from remit.engine.history import History
from remit.errors import Drift
from remit.journal.events import Event

_UNSTEADY = [
    *(uuid.uuid1, uuid.uuid4, time.time, time.time_ns, os.urandom),
    *(vars(datetime.datetime)["now"], vars(datetime.datetime)["utcnow"], vars(datetime.date)["today"]),
    *(getattr(module, name) for module in (random, secrets) for name in module.__all__ if name.islower()),
]
_suspects: "WeakKeyDictionary[Step[Any, Any], bool]" = WeakKeyDictionary()


def reads_a_clock_or_chance(step: Step[Any, Any]) -> bool:
    """Whether its code, or that of a step which it names, refers to one of the usual functions."""
    if step not in _suspects:
        _suspects[step] = False  # it may call itself
        named = Source([step._signature.fn]).references
        factories = [factory for each in named for factory in _default_factories(each)]
        named += [*factories, *Source(factories).references]
        steps = [each for each in (*named, *step.parts) if isinstance(each, Step)]
        is_suspect = any(_is_unsteady(each) for each in named)
        _suspects[step] = is_suspect or any(map(reads_a_clock_or_chance, steps))
    return _suspects[step]


def _is_unsteady(function: Any) -> bool:
    """A method of a class, such as `datetime.now`, is another object each time that it is looked up."""
    if isinstance(function, BuiltinMethodType) and function.__self__ in (datetime.datetime, datetime.date):
        return function.__name__ in ("now", "utcnow", "today")
    return any(function is each for each in _UNSTEADY)


def _default_factories(kind: Any) -> list[Callable[..., Any]]:
    if not isinstance(kind, type):
        return []
    fields = getattr(kind, "__pydantic_fields__", None) or getattr(kind, "__dataclass_fields__", {})
    return [field.default_factory for field in fields.values() if callable(field.default_factory)]


def try_replay(
    step: Step[Any, Any],
    state_of: Callable[[Execution], RunState],
    run_id: str,
    events: list[Event],
    *,
    strict: bool,
) -> str | None:
    """What a resume would find wrong, if anything.

    Without `strict`, a replay is made only for code that is suspect. It would repeat any I/O that Python's
    audit hooks cannot see.
    """
    if not (strict or reads_a_clock_or_chance(step)):
        return None
    execution = Execution(run_id, History(events), strict=True)
    try:
        execution.replay(lifecycle.main(state_of(execution), step))
    except Drift as drift:
        if strict or not execution.broke_the_rule:  # that has a warning of its own
            return (
                f"Workflow code does not replay{drift._finding}. It reads a clock, a random value or outside "
                "state: use `remit.now()` or `remit.random()`, or move that into a tool."
            )
    finally:
        execution.close()
    return None
