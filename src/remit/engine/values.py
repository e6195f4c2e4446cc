"""Hashes and plain JSON copies of values."""

import dataclasses
import json
from collections import deque
from collections.abc import Iterator, Mapping
from copy import deepcopy
from decimal import Decimal
from hashlib import blake2b
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json, to_jsonable_python

from remit.engine.foreign import as_plain_data
from remit.errors import UsageError

ATOMS = frozenset({str, int, float, bool, type(None)})
_SEQUENCES, _MAPPINGS = (list, tuple, deque), (dict, Mapping)
_EMPTY_FACTORIES = (list, dict, set, tuple)

WHOLE = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")


def copied(values: Mapping[str, Any]) -> dict[str, Any]:
    return dict(values) if ATOMS.issuperset(map(type, values.values())) else deepcopy(dict(values))


def explain(error: Exception) -> str:
    """A validation error on one line, without the value, which may be huge or private."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems = error.errors(include_url=False, include_input=False)[:10]
    return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}".removeprefix(": ") for p in problems)


def plain(value: Any, inf_nan: Literal["strings", "constants"] = "strings") -> Any:
    """A JSON copy of anything, for showing to people."""
    try:
        return to_jsonable_python(value, fallback=_data_or_repr, bytes_mode="base64", inf_nan_mode=inf_nan)
    except ValueError:
        return ascii(value)


def _data_or_repr(value: Any) -> Any:
    try:
        return as_plain_data(value)
    except ValueError:
        return repr(value)


def mended(value: Any) -> Any:
    """Text, lists and dicts with U+FFFD for each half of a surrogate pair, which has no UTF-8 form.

    A value that needs no mending is returned as it is.
    """
    try:
        to_json(value, fallback=repr)
    except ValueError:
        return _mend(value)
    return value


def _mend(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_mend(key): _mend(item) for key, item in value.items()}
    return [_mend(item) for item in value] if isinstance(value, list) else value


def readable(value: Any, *, by_item: bool = True) -> Any:
    """Like `plain`, for what is stored to be shown. What JSON could not read back is described instead.

    With `by_item`, a dict keeps those of its items that can be read back.
    """
    try:
        copy = plain(value)
        json.loads(json.dumps(copy))
    except (ValueError, RecursionError):
        if isinstance(value, dict) and by_item:
            return {str(name): readable(item, by_item=False) for name, item in value.items()}
        return f"(a {type(value).__name__} that is too large or too deep to store)"
    return copy


def digest(*values: Any, defaults: bool = True) -> str:
    """A hash that equal values share in every process: 740 and 740.00, or a set in any order.

    It leaves out dataclass fields marked `metadata={"wording": True}`, so that editing those is not drift.
    Without `defaults` it leaves out fields that hold their default too, so that adding one is not.
    """
    return blake2b(ascii(_canonical(values, defaults)).encode(), digest_size=12).hexdigest()


def is_default(value: Any, field: Any) -> bool:
    """Whether a field of a model or a dataclass holds a default that is always the same."""
    default = field.default_factory() if field.default_factory in _EMPTY_FACTORIES else field.default
    return value is default or (type(value) is type(default) and (value == default) is True)


def classes_in(value: Any) -> list[str]:
    """The names of the models and dataclasses in a value. `digest` goes by their fields alone."""
    if type(value) in ATOMS or (type(value) is list and ATOMS.issuperset(map(type, value))):
        return []
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        names = [name for name, _ in value] if isinstance(value, BaseModel) else value.__dataclass_fields__
        return [type(value).__name__, *classes_in([getattr(value, name, None) for name in names])]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [name for item in items for name in classes_in(item)]


def _canonical(value: Any, defaults: bool) -> Any:
    if type(value) in ATOMS:
        return value
    if isinstance(value, _SEQUENCES):
        return [item if type(item) in ATOMS else _canonical(item, defaults) for item in value]
    if isinstance(value, _MAPPINGS):
        entries = [
            (ascii(_canonical(key, defaults)), _canonical(item, defaults)) for key, item in value.items()
        ]
        return {"": sorted(entries)}
    if isinstance(value, set | frozenset):
        return sorted(ascii(_canonical(item, defaults)) for item in value)
    if isinstance(value, Decimal):
        text = str(value) if abs(value.adjusted()) > 100 else f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text
    if hasattr(value, "get_secret_value"):
        return _canonical(value.get_secret_value(), defaults)
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return _canonical(_fields(value, defaults), defaults)
    try:
        if isinstance(value, Iterator):
            raise ValueError("reading it would use it up")
        return json.loads(to_json(value, bytes_mode="base64", fallback=as_plain_data))
    except ValueError:
        raise UsageError(f"A {type(value).__name__} cannot be stored as JSON. Pass plain data.") from None


def _fields(record: Any, defaults: bool) -> dict[str, Any]:
    declared: Mapping[str, Any]
    if isinstance(record, BaseModel):
        declared, fields = type(record).model_fields, dict(record)
    else:
        declared = {f.name: f for f in dataclasses.fields(record) if not f.metadata.get("wording")}
        fields = {name: getattr(record, name) for name in declared}
    if defaults:
        return fields
    return {
        name: item
        for name, item in fields.items()
        if not (name in declared and is_default(item, declared[name]))
    }
