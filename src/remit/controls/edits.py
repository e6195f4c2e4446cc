"""Keeping what an approver left alone inside an argument that they edited.

The edit comes as the whole argument's JSON. Validated again, an untouched field could change, as cents that
were made from dollars would, and a secret would become the stars that stand for it.
"""

from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from remit.errors import ToolError


class Part(NamedTuple):
    value: Any
    json: Any


def with_kept_parts(old: Part, new: Part) -> Any:
    """The new value, with the old one's own parts wherever their JSON is the same. It may change `new`.

    Raises:
        ToolError: It cannot be told which items of a list were changed.
    """
    if ascii(old.json) == ascii(new.json):
        return old.value
    if type(old.value) is not type(new.value) or type(old.json) is not type(new.json):
        return new.value
    if isinstance(old.json, dict):
        return _mapping(old, new) if isinstance(old.value, dict) else _record(old, new)
    if type(old.value) in (list, tuple) and isinstance(old.json, list):
        return type(new.value)(_items(old, new))
    return new.value


def _record(old: Part, new: Part) -> Any:
    keys: dict[str, str] = {}
    if isinstance(old.value, BaseModel):
        keys = {name: each.serialization_alias or name for name, each in type(old.value).model_fields.items()}
    elif is_dataclass(old.value):
        keys = {each.name: each.name for each in fields(old.value)}
    for name, key in keys.items():
        if key in old.json and key in new.json:
            parts = [Part(getattr(each.value, name), each.json[key]) for each in (old, new)]
            object.__setattr__(new.value, name, with_kept_parts(*parts))
        elif key not in old.json and key not in new.json:  # it is left out of the JSON
            object.__setattr__(new.value, name, getattr(old.value, name))
    return new.value


def _mapping(old: Part, new: Part) -> Any:
    for key in old.value.keys() & new.value.keys():
        if (name := str(getattr(key, "value", key))) in old.json and name in new.json:
            new.value[key] = with_kept_parts(*(Part(each.value[key], each.json[name]) for each in (old, new)))
    return new.value


def _items(old: Part, new: Part) -> list[Any]:
    if len(old.value) != len(old.json) or len(new.value) != len(new.json):
        return list(new.value)
    before, after = list(map(Part, old.value, old.json)), list(map(Part, new.value, new.json))
    unmatched: dict[str, list[int]] = {}
    for place, each in enumerate(before):
        unmatched.setdefault(ascii(each.json), []).append(place)
    origins = {
        place: same.pop(0) for place, each in enumerate(after) if (same := unmatched.get(ascii(each.json)))
    }
    gone = sorted(place for places in unmatched.values() for place in places)
    come = [place for place in range(len(after)) if place not in origins]
    if len(gone) == len(come):
        origins |= zip(come, gone, strict=True)
    elif gone and any(isinstance(after[place].json, dict | list) for place in come):
        raise ToolError("In this list, change items or add and remove them, but not both in one edit.")
    return [
        with_kept_parts(before[origins[place]], each) if place in origins else each.value
        for place, each in enumerate(after)
    ]
