"""Knowing the same call again, whatever id a model gives it."""

from collections.abc import Container, Mapping
from typing import Any

from pydantic import BaseModel

from remit.controls.definition import Proposal
from remit.engine.values import classes_in, digest, is_default


def key_of(call: Proposal, given: Container[str]) -> str:
    """A default is no part of it, and nor is one such as `uuid4` that differs each time.

    Args:
        call: The valid call.
        given: The names of the arguments that the caller gave.
    """
    tool = call.tool
    values = _without_defaults(call.values, tool._fields, given)
    first_name = (*tool.formerly, tool.name)[0]
    return "call " + digest(first_name, values, classes_in(list(call.values.values())), defaults=False)


def _without_defaults(values: Mapping[str, Any], fields: Mapping[str, Any], given: Container[str]) -> Any:
    def is_left_out(name: str) -> bool:
        field = fields.get(name)
        return bool(
            field and (is_default(values[name], field) or (field.default_factory and name not in given))
        )

    return {name: _as_given(value) for name, value in values.items() if not is_left_out(name)}


def _as_given(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _without_defaults(dict(value), type(value).model_fields, value.model_fields_set)
    if isinstance(value, dict):
        return {key: _as_given(each) for key, each in value.items()}
    return list(map(_as_given, value)) if isinstance(value, list | tuple) else value
