"""Values and errors in their stored form. Code sees what was read back, both live and on replay."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from functools import cache, cached_property
from hashlib import blake2b
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from remit.errors import UsageError

MAX_BYTES = 4_000_000
"""The largest input, tool result or output, as JSON."""


class Codec:
    """Passes values through a type. Bad values raise `ValueError`."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        try:
            common = self.annotation is str or self.annotation is Any
            return _shared(self.annotation) if common else TypeAdapter(self.annotation)
        except PydanticUserError as error:
            raise UsageError(
                f"{self.annotation!r} cannot be stored as JSON. Use a type that pydantic can validate."
            ) from error

    def dump(self, value: Any, what: str) -> Any:
        try:
            text = self.adapter.dump_json(self.adapter.validate_python(value), by_alias=True, round_trip=True)
        except ValueError as error:
            raise UsageError(f"{what} is not valid: {explain(error)}") from None
        if len(text) > MAX_BYTES:
            raise UsageError(
                f"{what} is too large: {len(text):,} bytes, and the limit is {MAX_BYTES:,}. "
                "Keep it elsewhere and pass a reference."
            )
        return json.loads(text)

    def load(self, data: Any) -> Any:
        if self.annotation is str and isinstance(data, str):
            return data
        return self.adapter.validate_json(json.dumps(data))


_shared = cache(TypeAdapter[Any])
ANY = Codec(Any)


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


def digest(*values: Any) -> str:
    """A hash that equal values share in every process: 740 and 740.00, or a set in any order."""
    return blake2b(json.dumps(_canonical(values)).encode(), digest_size=12).hexdigest()


def _canonical(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, Mapping):
        return {"": sorted((json.dumps(_canonical(key)), _canonical(item)) for key, item in value.items())}
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(_canonical(item)) for item in value)
    if isinstance(value, Decimal):
        text = str(value) if abs(value.adjusted()) > 100 else f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text
    if isinstance(value, BaseModel):
        return _canonical(dict(value))
    if dataclasses.is_dataclass(value):
        return _canonical({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    try:
        return to_jsonable_python(value, bytes_mode="base64")
    except ValueError:
        raise UsageError(f"A {type(value).__name__} cannot be stored as JSON. Pass plain data.") from None


def dump_error(error: BaseException) -> dict[str, Any]:
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, Exception) and kind is not Exception]
    state = {name: value for name, value in vars(error).items() if not name.startswith("_") and _small(value)}
    if isinstance(error, OSError):
        state |= {name: getattr(error, name) for name in ("errno", "strerror") if getattr(error, name)}
    message = str(error)[:10_000] if kinds or type(error) is Exception else repr(error)
    stored = {
        "types": [f"{kind.__module__}:{kind.__qualname__}" for kind in kinds],
        "message": message,
        "args": list(error.args) if kinds and all(map(_small, error.args)) else [message],
        "state": state,
    }
    return dict(json.loads(json.dumps(stored)))


def _small(value: Any) -> bool:
    try:
        return len(json.dumps(value)) < 10_000
    except (TypeError, ValueError):
        return False


def load_error(data: dict[str, Any]) -> Exception:
    """Rebuild an error as the nearest class that is already loaded. Nothing is imported or initialised."""
    loaded = {f"{kind.__module__}:{kind.__qualname__}": kind for kind in _subclasses(Exception)}
    for name in data["types"]:
        module, _, qualified = name.partition(":")
        # The script that started a run may be an imported module in the process that resumes it.
        kind = loaded.get(name) or loaded.get(f"__main__:{qualified}")
        if kind is None and module == "__main__":
            kind = next((kind for kind in loaded.values() if kind.__qualname__ == qualified), None)
        if kind is not None:
            with suppress(Exception):
                return _build(kind, data)
    return Exception(data["message"])


def _build(kind: type[Exception], data: dict[str, Any]) -> Exception:
    error = kind.__new__(kind)
    error.args = tuple(data["args"])
    for name, value in data["state"].items():
        setattr(error, name, deepcopy(value))
    with suppress(Exception):
        if str(error) == data["message"]:
            return error
    # Its own __str__ needs something that was not stored.
    members = {"__str__": lambda _: data["message"], "__module__": __name__}
    return _build(type(kind.__name__, (kind,), members), data)


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def describe(error: BaseException) -> str:
    """One line for a person: the error's class and message, or those of the errors in a group."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe, error.exceptions))
    return f"{type(error).__name__}: {error}".removesuffix(": ")
