"""The exact form of a value: JSON from which it is rebuilt without running its validators again.

Plain values stand for themselves. Anything else is a list whose first item says what it is. A class is
looked for among those that the type is made of and their subclasses, and is never imported.
"""

import dataclasses
import json
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from pydantic import BaseModel, PydanticUserError, TypeAdapter

from remit.engine.losses import describe_rename
from remit.engine.parts import (
    Types,
    entry_types,
    field_types,
    fields_of,
    is_record,
    is_untyped,
    item_types,
    zone_of,
)
from remit.engine.traits import traits_of
from remit.engine.values import ATOMS, WHOLE, plain

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_COMMON = (Decimal, datetime, date, time, timedelta, UUID, bytes, PurePath)


def encode(value: Any, types: Types) -> Any:
    """Excluded fields and private attributes are left out, as they are from the value's ordinary JSON.

    Raises:
        ValueError: A part of it has no exact form.
    """
    kind: Any = type(value)
    if kind in ATOMS:
        return value
    if is_untyped(types):
        return ["json", plain(value, inf_nan="constants")]
    if is_record(value):
        return _encode_record(value, types)
    if kind in _COLLECTIONS.values():
        return [kind.__name__, [encode(item, item_types(types, n)) for n, item in enumerate(value)]]
    if kind in _MAPPINGS.values():
        entries = []
        for key, item in value.items():
            of_key, of_item = entry_types(types, key)
            entries.append([encode(key, of_key), encode(item, of_item)])
        return [kind.__name__, entries]
    if kind is datetime and (zone := zone_of(value)):
        return ["zoned", value.replace(tzinfo=None).isoformat(), zone, value.fold]
    if isinstance(value, Enum) and value.name in kind.__members__:
        return ["member", _name_of(kind), value.name]
    return ["leaf", _name_of(kind), json.loads(_adapter(kind).dump_json(value))]


def _encode_record(record: Any, types: Types) -> Any:
    declared = getattr(type(record), "__pydantic_fields__", {})
    fields = {
        name: encode(item, field_types(record, name, types))
        for name, item in fields_of(record).items()
        if not (name in declared and declared[name].exclude)
    }
    if isinstance(record, BaseModel):
        return ["record", _name_of(type(record)), fields, sorted(record.model_fields_set)]
    return ["record", _name_of(type(record)), fields, []]


class Decoder:
    """Rebuilds values of one type.

    Args:
        classes: Those that the type is made of.
    """

    def __init__(self, classes: Iterable[type]) -> None:
        self._declared = dict.fromkeys(classes)
        self._found: dict[str, type] = {}

    def decode(self, data: Any) -> Any:
        """Raises `ValueError` if today's classes cannot hold it."""
        match data:
            case ["json", value]:
                return json.loads(json.dumps(value))  # a copy, as the journal keeps the original
            case ["record", name, fields, given]:
                return self._record(self._class(name, fields), fields, given)
            case ["member", name, member]:
                members = getattr(self._class(name, [member]), "__members__", {})
                if member not in members:
                    raise ValueError(f"{name} no longer has the member {member}")
                return members[member]
            case ["zoned", local_time, zone, fold]:
                return datetime.fromisoformat(local_time).replace(tzinfo=ZoneInfo(zone), fold=fold)
            case ["leaf", name, value]:
                return _adapter(self._class(name)).validate_json(json.dumps(value))
            case [name, items] if name in _COLLECTIONS:
                return _COLLECTIONS[name](map(self.decode, items))
            case [name, entries]:
                return _MAPPINGS[name]({self.decode(key): self.decode(item) for key, item in entries})
        return data

    def _record(self, kind: Any, stored: dict[str, Any], given: list[str]) -> Any:
        def read() -> dict[str, Any]:
            return {name: self.decode(item) for name, item in stored.items()}

        declared = getattr(kind, "__pydantic_fields__", {})
        names = {name for name in _members_of(kind) if not (name in declared and declared[name].exclude)}
        if (gone := stored.keys() - names) and (new := names - stored.keys()) and not _allows_extra(kind):
            raise ValueError(describe_rename(min(gone), min(new)))
        if issubclass(kind, BaseModel):
            return _model(kind, read(), set(given))
        if dataclasses.is_dataclass(kind):
            return _dataclass(kind, read())
        try:
            return kind(**read())
        except TypeError as error:
            raise ValueError(str(error)) from None

    def _class(self, name: str, members: Collection[str] = ()) -> type:
        if name not in self._found:
            self._found[name] = kind = self._look_for(name) or self._renamed(name, members)
            if kind not in self._declared:  # a subclass brings its own parts
                with suppress(ValueError):
                    self._declared |= traits_of(_adapter(kind).core_schema).classes
        return self._found[name]

    def _look_for(self, name: str) -> type | None:
        declared = [*self._declared, *_COMMON, pydantic.AnyUrl]
        subclasses = [each for kind in declared if kind not in ATOMS for each in _subclasses(kind)]
        known = [*declared, *reversed(subclasses)]
        # A class may have moved, as when the script that started a run is a module in the worker.
        for same in (
            lambda kind: _name_of(kind) == name,
            lambda kind: kind.__qualname__ == name.rpartition(":")[2],
            lambda kind: kind.__name__ == name.replace(":", ".").rpartition(".")[2],
        ):
            if found := next(filter(same, known), None):
                return found
        return None

    def _renamed(self, name: str, members: Collection[str]) -> type:
        """The one declared class that has all these fields, or this member of an enum."""
        fitting = [kind for kind in self._declared if members and set(members) <= set(_members_of(kind))]
        if len(fitting) != 1:
            raise ValueError(f"the class {name} is not one that this type is made of")
        return fitting[0]


def _members_of(kind: type) -> Iterable[str]:
    names = ("__pydantic_fields__", "__dataclass_fields__", "_fields", "__members__")
    return next((getattr(kind, name) for name in names if hasattr(kind, name)), ())


def _allows_extra(kind: type) -> bool:
    return bool(getattr(kind, "model_config", {}).get("extra") == "allow")


def _model(kind: type[BaseModel], fields: dict[str, Any], given: set[str]) -> BaseModel:
    declared = kind.model_fields
    values: dict[str, Any] = {}
    for name, field in declared.items():
        if name in fields:
            values[name] = fields[name]
        elif field.is_required():
            raise ValueError(f"`{name}` of {kind.__name__} was not stored, and has no default")
        else:
            values[name] = field.get_default(call_default_factory=True, validated_data=values)
    extra = {name: item for name, item in fields.items() if name not in declared}
    model = kind.__new__(kind)
    state = {
        "__dict__": values,
        "__pydantic_fields_set__": given,
        "__pydantic_extra__": extra if _allows_extra(kind) else None,
        "__pydantic_private__": None,
    }
    model.__setstate__(state | {"__dict__": dict(values)})
    if kind.__private_attributes__:
        model.model_post_init(None)  # it sets those, and must not change the fields a second time
        model.__setstate__(state | {"__pydantic_private__": model.__pydantic_private__})
    return model


def _dataclass(kind: Any, fields: dict[str, Any]) -> Any:
    record = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in fields:
            value = fields[field.name]
        elif field.default is not dataclasses.MISSING:
            value = field.default
        elif field.default_factory is not dataclasses.MISSING:
            value = field.default_factory()
        else:
            raise ValueError(f"`{field.name}` of {kind.__name__} was not stored, and has no default")
        object.__setattr__(record, field.name, value)
    return record


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _subclasses(kind: type) -> Iterator[type]:
    direct: list[type] = type.__subclasses__(kind)
    for subclass in direct:
        yield subclass
        yield from _subclasses(subclass)


@lru_cache(256)
def _adapter(kind: type) -> TypeAdapter[Any]:
    with suppress(PydanticUserError):
        return TypeAdapter(kind, config=WHOLE | {"allow_inf_nan": True})
    try:
        return TypeAdapter(kind)
    except PydanticUserError:
        raise ValueError(f"a {kind.__name__} has no exact form") from None
