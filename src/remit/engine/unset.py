"""Which fields of a value's models were left unset. `exclude_unset` needs that, and JSON does not say."""

from typing import Any

from pydantic import BaseModel

from remit.engine.parts import walk

Unset = list[list[Any]]
"""For each model that has such fields, its path and their names."""


def unset_fields(value: Any) -> Unset:
    found = []
    for path, part in walk(value):
        if isinstance(part, BaseModel) and not type(part).__module__.startswith("remit."):
            names = [name for name in type(part).model_fields if name not in part.model_fields_set]
            if names:
                found.append([list(path), names])
    return found


def mark_unset(value: Any, unset: Unset) -> None:
    """Change a value that has just been read from JSON."""
    names_at = {tuple(path): names for path, names in unset}
    for path, part in walk(value):
        if isinstance(part, BaseModel):
            part.model_fields_set.difference_update(names_at.get(path, ()))
