"""Errors in their stored form. Code catches what was read back, both live and on replay."""

import json
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from remit.errors import Stopped, StopReason
from remit.journal.calls import StoredError

MAX_LENGTH = 10_000


def message_of(error: BaseException) -> str:
    try:
        return str(error)[:MAX_LENGTH]
    except Exception:
        return ascii(error.args)[:MAX_LENGTH]


def describe(error: BaseException) -> str:
    """One line for a person: the error's class and message, or those of the errors in a group."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe, error.exceptions))
    return f"{type(error).__name__}: {message_of(error)}".removesuffix(": ")


def dump_error(error: BaseException) -> StoredError:
    """Its classes and message, and those of its arguments and attributes that are small JSON or `Decimal`."""
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, Exception) and kind is not Exception]
    state = {name: value for name, value in vars(error).items() if not name.startswith("_")}
    if isinstance(error, OSError):
        state |= {
            name: value for name in ("errno", "strerror", "filename") if (value := getattr(error, name))
        }
    message = message_of(error) if isinstance(error, Exception) else repr(error)
    stored = StoredError(
        types=[f"{kind.__module__}:{kind.__qualname__}" for kind in kinds],
        message=message,
        args=json.loads(_encoded(error.args) or "null") or [message],
        state={name: json.loads(text) for name, value in state.items() if (text := _encoded(value))},
    )
    for name, value in vars(error).items():
        if not name.startswith("__") and name not in stored.state and not _encoded(value):
            stored.lost[name] = _remains_of(value)
    if isinstance(error, ExceptionGroup):
        stored.message = error.message
        stored.members = [dump_error(each) for each in error.exceptions]
    return stored


def _remains_of(value: Any) -> dict[str, Any]:
    """Of an HTTP response, its status and its body. Its headers and its request may hold secrets."""
    kept: dict[str, Any] = {}
    with suppress(Exception):  # a streamed body may not have been read
        if type(value.status_code) is int:
            kept["status_code"] = value.status_code
            if isinstance(value.text, str) and len(value.text) < MAX_LENGTH:
                kept["text"] = value.text
    return kept


class Remains:
    """Stands for an attribute of an error that could not be stored."""

    def __init__(self, name: str, kept: dict[str, Any]) -> None:
        vars(self).update(kept, _name=name.lstrip("_"), _kept=list(kept))

    def json(self) -> Any:
        return json.loads(self.text)

    def __bool__(self) -> bool:
        return bool(self._kept)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        kept = f", and of `{self._name}` its {' and '.join(self._kept)}" if self._kept else ""
        raise AttributeError(
            f"`{self._name}.{name}` of this error was not stored. Workflow code gets an error's class, "
            f"message and JSON attributes{kept}. Catch it in the tool, and return or raise what the "
            "workflow needs."
        )

    def __repr__(self) -> str:
        return f"<{self._name}, which was not stored>"


def _encoded(value: Any) -> str | None:
    def decimal(item: Any) -> Any:
        if not isinstance(item, Decimal):
            raise TypeError
        return {"$decimal": str(item)}

    with suppress(TypeError, ValueError):
        if len(text := json.dumps(value, default=decimal)) < MAX_LENGTH:
            return text
    return None


def _decoded(data: Any) -> Any:
    return json.loads(
        json.dumps(data), object_hook=lambda d: Decimal(d["$decimal"]) if "$decimal" in d else d
    )


def load_error(data: StoredError) -> Exception:
    """Rebuild an error as the nearest class that is already loaded. Nothing is imported or initialised."""
    if data.members is not None:
        return ExceptionGroup(data.message, [load_error(each) for each in data.members])
    loaded = {f"{kind.__module__}:{kind.__qualname__}": kind for kind in _subclasses(Exception)}
    for name in data.types:
        module, _, qualified = name.partition(":")
        # The script that started a run may be an imported module in the process that resumes it.
        kind = loaded.get(name) or loaded.get(f"__main__:{qualified}")
        if kind is None and module == "__main__":
            kind = next((kind for kind in loaded.values() if kind.__qualname__ == qualified), None)
        if kind is not None:
            with suppress(Exception):
                return _build(kind, data)
    return Exception(data.message)


def _build(kind: type[Exception], data: StoredError) -> Exception:
    error = kind.__new__(kind)
    for name, value in _decoded({"args": data.args, **data.state}).items():
        Exception.__setattr__(error, name, value)  # its own __setattr__ may refuse, as a frozen class's does
    for name, kept in data.lost.items():
        if not hasattr(kind, name):  # otherwise the class has a default for it
            vars(error)[name] = Remains(name, kept)
    if isinstance(error, Stopped):
        error.reason = StopReason(error.reason)
    with suppress(Exception):
        if str(error) == data.message:
            return error
    # Its own __str__ needs something that was not stored.
    members = {"__str__": lambda _: data.message, "__module__": __name__}
    return _build(type(kind.__name__, (kind,), members), data)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, the members of its group, and whatever each was explicitly raised `from`."""
    seen: list[BaseException] = []
    while error is not None and not any(error is each for each in seen):
        seen.append(error)
        yield error
        if isinstance(error, BaseExceptionGroup):
            for member in error.exceptions:
                yield from causes(member)
        error = error.__cause__


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that led to it, whether it was raised `from` them or while they were handled."""
    seen: dict[int, BaseException] = {}
    waiting = [error]
    while waiting:
        if (each := waiting.pop()) is not None and id(each) not in seen:
            seen[id(each)] = each
            yield each
            waiting += [each.__cause__, each.__context__]


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
