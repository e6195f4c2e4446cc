"""The form that `--json` prints and the HTTP API gives."""

from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from remit import Node, Run, Stopped, Usage
from remit.engine.values import plain
from remit.models import File


def as_json(value: Any) -> Any:
    """A run, request or trace with its Python field names. Money is text, and moments are ISO 8601."""
    match value:
        case list() | tuple():
            return [as_json(each) for each in value]
        case dict():
            return {name: as_json(each) for name, each in value.items()}
        case Decimal():
            return f"{value:f}"
        case datetime():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Stopped():
            return {name: plain(getattr(value, name)) for name in ("reason", "message", "partial", "gaps")}
        case Run():
            return _fields(value, "exception", "output") | {"output": plain(value.output)}
        case File():
            return plain(value)
        case Node():
            return _fields(value, "parent")
        case Usage():
            return {"tokens": value.tokens, **_fields(value)}
    return _fields(value) if is_dataclass(value) else value


def _fields(value: Any, *left_out: str) -> dict[str, Any]:
    return {f.name: as_json(getattr(value, f.name)) for f in fields(value) if f.name not in left_out}
