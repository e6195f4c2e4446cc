"""Knowing the same call again, whatever id a model gives it."""

import dataclasses
from collections.abc import Container, Mapping
from typing import Any

from pydantic import BaseModel

from remit.controls.definition import Proposal
from remit.engine.parts import is_record
from remit.engine.values import classes_in, digest, is_default
from remit.journal.guarded_calls import Identity


def identity_of(call: Proposal, given: Mapping[str, Any]) -> Identity:
    """It has one key without its defaults, so that a deploy can add one, and one with, so that it can change.

    A default such as `uuid4`, which differs each time, is in neither.

    Args:
        call: The valid call.
        given: Its arguments as the caller gave them.
    """
    tool, fields = call.tool, call.tool._fields
    full = {
        name: _as_given(value, given.get(name))
        for name, value in call.values.items()
        if not _is_made_up(value, fields[name], name in given)
    }
    least = {name: value for name, value in full.items() if not is_default(call.values[name], fields[name])}
    first_name, classes = (*tool.formerly, tool.name)[0], classes_in(list(call.values.values()))
    keys = [digest("call", first_name, tool.writes, values, classes) for values in (least, full)]
    hashes = {name: digest(value)[:8] for name, value in full.items()}
    return Identity(list(dict.fromkeys(keys)), hashes, [name for name in full if name in given])


def _is_made_up(value: Any, field: Any, is_given: bool) -> bool:
    """A list or a record from a factory may have been filled in since."""
    has_a_factory = field.default_factory not in (None, dataclasses.MISSING)
    return has_a_factory and not (is_given or isinstance(value, list | dict | set) or is_record(value))


def _as_given(value: Any, raw: Any) -> Any:
    parts = raw if isinstance(raw, Mapping) else {}
    if isinstance(value, BaseModel):
        return _fields_of(dict(value), type(value).model_fields, value.model_fields_set, parts)
    if dataclasses.is_dataclass(value):
        fields = {each.name: each for each in dataclasses.fields(value)}
        values = {name: getattr(value, name) for name in fields}
        return _fields_of(
            values,
            fields,
            parts if isinstance(raw, Mapping) and parts.keys() <= fields.keys() else fields,
            parts,
        )
    if isinstance(value, dict):
        return {key: _as_given(each, parts.get(key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        items = raw if isinstance(raw, list | tuple) and len(raw) == len(value) else [None] * len(value)
        return list(map(_as_given, value, items))
    return int(value) if type(value) is float and value.is_integer() else value


def _fields_of(
    values: Mapping[str, Any], fields: Mapping[str, Any], given: Container[str], raw: Mapping[str, Any]
) -> dict[str, Any]:
    def counts(name: str) -> bool:
        field = fields.get(name)
        return not (
            field and (is_default(values[name], field) or _is_made_up(values[name], field, name in given))
        )

    return {name: _as_given(value, raw.get(name)) for name, value in values.items() if counts(name)}
