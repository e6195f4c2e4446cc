"""Validating a value once for the whole life of a run.

Workflow code validates what models and people write each time that it is replayed. A default factory or a
limit on a date would then give another answer, so the first is recorded.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from remit.engine.codec import Codec
from remit.engine.execution import Execution
from remit.engine.parts import Change, Types, changes
from remit.engine.values import explain
from remit.errors import UsageError

T = TypeVar("T")


class Invalid(ValueError):
    """The message says what is wrong, on one line."""


class NoLongerValid(Invalid):
    """The journal has no refusal of this value, so earlier code may have taken it."""


def validate_once(
    execution: Execution, name: str, codec: Codec, validate: Callable[[], T], types: Types | None = None
) -> T:
    """The value that `validate` gave when the run first came to this point.

    Args:
        execution: The run.
        name: Tells this value from the run's others.
        codec: That of its type.
        validate: It is called on replay too, since it may draw on the run's random numbers.
        types: In place of the codec's own.

    Raises:
        Invalid: It raised `ValueError`.
        UsageError: The type gives another value each time, and the first cannot be stored.
    """
    id = execution.number(f"valid/{name}")
    record = execution.history.values.get(id)
    problem = None
    try:
        value = validate()
    except UsageError:
        raise
    except ValueError as error:
        problem = explain(error)
    if record and "refused" in record:
        raise Invalid(record["refused"])
    if record:
        with suppress(ValueError):  # a deploy has changed the type
            first: T = codec.load(None, record)
            return first
    if problem is not None:
        if execution.replaying:
            raise NoLongerValid(problem)
        raise Invalid(execution.recorded(id, lambda: {"refused": problem})["refused"])
    if codec.traits.runs_code and not record:
        _record(execution, id, codec, value, validate, codec.types if types is None else types)
    return value


def refusal_on_record(execution: Execution, name: str) -> bool:
    """Whether `validate_once` refused the first value of this name."""
    return "refused" in execution.history.values.get(f"valid/{name}#1", ())


def _record(
    execution: Execution, id: str, codec: Codec, value: Any, validate: Callable[[], Any], types: Types
) -> None:
    form = codec.exact_form(value, types)
    if not isinstance(form, Change):
        execution.recorded(id, lambda: form)
    elif not execution.replaying and (change := next(changes(value, validate(), types), None)):
        raise UsageError(
            f"A replay would not give the same value: {change} is different each time that it is validated, "
            f"and {form} cannot be stored. Set it in a tool."
        )
