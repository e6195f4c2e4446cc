"""Values in their stored form. Code sees what was read back, both live and on replay."""

import dataclasses
import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from functools import cache, cached_property
from hashlib import blake2b
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from remit.errors import UsageError

MAX_BYTES = 4_000_000
"""The largest input, tool result or output, as JSON."""

MAX_FILE_BYTES = 32_000_000
_FILE_DATA = re.compile(rb'"remit\.file","media_type":"[^"]*","data":"[^"]*')

ATOMS = frozenset({str, int, float, bool, type(None)})
_SEQUENCES, _MAPPINGS = (list, tuple, deque), (dict, Mapping)

WHOLE = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")


class TooLarge(UsageError):
    """A value is over the limit on what can be stored."""


class Codec:
    """Passes values through a type. Bad values raise `ValueError`."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        try:
            common = self.annotation is str or self.annotation is Any
            if common:
                return _shared(self.annotation)
            with suppress(PydanticUserError):  # a model or dataclass has a config of its own
                return TypeAdapter(self.annotation, config=WHOLE)
            return TypeAdapter(self.annotation)
        except PydanticUserError as error:
            raise UsageError(
                f"{self.annotation!r} cannot be stored as JSON. Use a type that pydantic can validate."
            ) from error

    def dump(self, value: Any, what: str) -> Any:
        if type(value) is str and self.annotation in (str, Any) and len(value) < 100_000 and value.isascii():
            return value
        try:
            valid = self.adapter.validate_python(value)
            text = self.adapter.dump_json(valid, by_alias=True, round_trip=True)
            if b'"**********"' in text and digest(valid) != digest(self.adapter.validate_json(text)):
                raise ValueError("a secret would be stored as asterisks. Pass secrets in `deps`.")
        except ValueError as error:
            raise UsageError(f"{what} is not valid: {explain(error)}") from None
        if len(text) > MAX_BYTES and (
            len(text) > MAX_FILE_BYTES or len(_FILE_DATA.sub(b"", text)) > MAX_BYTES
        ):
            raise TooLarge(
                f"{what} is too large: {len(text):,} bytes, and the limit is {MAX_BYTES:,}, "
                f"or {MAX_FILE_BYTES:,} with images and PDFs. "
                "Keep it elsewhere and pass a reference."
            )
        try:
            return json.loads(text)
        except ValueError as error:  # a number of thousands of digits
            raise UsageError(f"{what} could not be read back from JSON: {error}") from None

    def load(self, data: Any) -> Any:
        if self.annotation is str and isinstance(data, str):
            return data
        return self.adapter.validate_json(json.dumps(data))


_shared = cache(TypeAdapter[Any])
ANY = Codec(Any)


def copied(values: Mapping[str, Any]) -> dict[str, Any]:
    return dict(values) if ATOMS.issuperset(map(type, values.values())) else deepcopy(dict(values))


def explain(error: Exception) -> str:
    """A validation error on one line, without the value, which may be huge or private."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems = error.errors(include_url=False, include_input=False)[:10]
    return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}".removeprefix(": ") for p in problems)


def plain(value: Any) -> Any:
    """A JSON copy of anything, for showing to people."""
    try:
        return to_jsonable_python(value, fallback=repr, bytes_mode="base64", inf_nan_mode="strings")
    except ValueError:
        return ascii(value)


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


def digest(*values: Any) -> str:
    """A hash that equal values share in every process: 740 and 740.00, or a set in any order.

    It leaves out dataclass fields marked `metadata={"wording": True}`, so that editing those is not drift.
    """
    return blake2b(ascii(_canonical(values)).encode(), digest_size=12).hexdigest()


def classes_in(value: Any) -> list[str]:
    """The names of the models and dataclasses in a value. `digest` goes by their fields alone."""
    if type(value) in ATOMS:
        return []
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        names = [name for name, _ in value] if isinstance(value, BaseModel) else value.__dataclass_fields__
        return [type(value).__name__, *classes_in([getattr(value, name, None) for name in names])]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [name for item in items for name in classes_in(item)]


def _canonical(value: Any) -> Any:
    if type(value) in ATOMS:
        return value
    if isinstance(value, _SEQUENCES):
        return [item if type(item) in ATOMS else _canonical(item) for item in value]
    if isinstance(value, _MAPPINGS):
        return {"": sorted([(ascii(_canonical(key)), _canonical(item)) for key, item in value.items()])}
    if isinstance(value, set | frozenset):
        return sorted(ascii(_canonical(item)) for item in value)
    if isinstance(value, Decimal):
        text = str(value) if abs(value.adjusted()) > 100 else f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text
    if hasattr(value, "get_secret_value"):
        return _canonical(value.get_secret_value())
    if isinstance(value, BaseModel):
        return _canonical(dict(value))
    if dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value) if not field.metadata.get("wording")]
        return _canonical({name: getattr(value, name) for name in fields})
    try:
        if isinstance(value, Iterator):
            raise ValueError("reading it would use it up")
        return json.loads(to_json(value, bytes_mode="base64"))
    except ValueError:
        raise UsageError(f"A {type(value).__name__} cannot be stored as JSON. Pass plain data.") from None
