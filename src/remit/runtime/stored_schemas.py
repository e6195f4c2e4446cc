"""Checking a decision against its request's stored schema. It is imported only when that is needed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator, exceptions, validators
from pydantic import TypeAdapter, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from remit.journal.requests import Decision
from remit.runtime.inputs import Input

_SCALARS = {"integer": int, "number": float, "boolean": bool}


def check_against_schema(decision: Decision, wanted: Input) -> None:
    given, schema = decision.value, wanted.schema
    if wanted.part == "arguments":  # what was left alone has passed, though its stored form may not fit
        given = decision.arguments
        schema = {part: schema[part] for part in ("properties", "$defs") if part in schema}
    lenient = validators.extend(Draft202012Validator, {"type": _check_type})  # type: ignore[no-untyped-call]
    with suppress(re.error, Unresolvable, RecursionError):
        if error := exceptions.best_match(lenient(schema, registry=Registry()).iter_errors(given)):
            place = ".".join(map(str, error.absolute_path))
            raise ValueError(f"{place}: {_in_words(error)}".removeprefix(": "))


def _check_type(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[exceptions.ValidationError]:
    """It accepts what pydantic would convert, such as "5" for a whole number."""
    for name in [types] if isinstance(types, str) else types:
        if validator.is_type(value, name):
            return
        if name in _SCALARS:
            with suppress(ValidationError):
                TypeAdapter(_SCALARS[name]).validate_python(value)
                return
    yield exceptions.ValidationError(f"{value!r} is not of the type {types}")


def _in_words(error: exceptions.ValidationError) -> str:
    if error.validator in ("anyOf", "oneOf", "pattern"):
        return f"{error.instance!r:.100} is not a valid value."
    return f"{error.message:.300}."
