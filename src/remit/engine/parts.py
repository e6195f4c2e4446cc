"""Taking a value apart along its annotation, to see whether a copy of it is the same.

A part that is annotated `Any`, or not at all, is *untyped*. It is read back as plain JSON by design.
"""

import dataclasses
import typing
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from enum import Enum
from functools import lru_cache
from types import UnionType
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict
from typing_inspection.introspection import AnnotationSource, inspect_annotation

from remit.engine.values import ATOMS

Types = tuple[Any, ...]
"""The annotations that a part may fall under, with unions spread out. Empty if they are not known."""

SEQUENCES = (list, tuple, deque)


@lru_cache(4096)
def _spread(annotation: Any) -> Types:
    return _spread_unhashable(annotation)


def _spread_unhashable(annotation: Any) -> Types:
    if isinstance(annotation, str | typing.ForwardRef):
        return ()
    inner: Any = inspect_annotation(annotation, annotation_source=AnnotationSource.ANY).type
    if typing.get_origin(inner) in (typing.Union, UnionType):
        return spread(*typing.get_args(inner))
    if type(inner).__name__ == "TypeAliasType":
        return spread(inner.__value__)
    if isinstance(inner, TypeVar):
        return spread(*inner.__constraints__ or [inner.__bound__ or Any])
    return (Any,) if inner is object else (inner,)


def spread(*annotations: Any) -> Types:
    found: Types = ()
    for annotation in annotations:
        try:
            found += _spread(annotation)
        except TypeError:  # its metadata has no hash
            found += _spread_unhashable(annotation)
    return found


def is_untyped(types: Types) -> bool:
    return Any in types


def is_record(value: Any) -> bool:
    """Whether it is an instance of a model, a dataclass or a named tuple."""
    if isinstance(value, tuple):
        return hasattr(value, "_fields")
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def fields_of(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        declared = type(record).model_fields
        return {name: item for name, item in vars(record).items() if name in declared} | (
            record.model_extra or {}
        )
    names = getattr(type(record), "_fields", None) if isinstance(record, tuple) else None
    if names is None:
        names = [field.name for field in dataclasses.fields(record)]
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def children(value: Any) -> Iterable[tuple[str | int, Any]]:
    """A record's fields by name, or a collection's items by position."""
    if type(value) in ATOMS:
        return ()
    if is_record(value):
        return fields_of(value).items()
    if isinstance(value, Mapping):
        return enumerate(value.values())
    return enumerate(value) if isinstance(value, SEQUENCES) else ()


def walk(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """A value and each part of it, with its path. It does not look inside a set."""
    yield path, value
    for key, part in children(value):
        if type(part) not in ATOMS:
            yield from walk(part, (*path, key))


def field_types(record: Any, name: str, types: Types) -> Types:
    kind = type(record)
    if not types:
        return ()
    if isinstance(record, BaseModel):
        return spread(kind.model_fields[name].annotation if name in kind.model_fields else Any)
    return _hinted(next((each for each in types if _class_of(each) is kind), kind), name)


def item_types(types: Types, index: int) -> Types:
    """For an item of a list, a tuple or a set."""
    found: Types = ()
    for each in types:
        origin, arguments = _class_of(each), typing.get_args(each)
        if _is_collection(origin) and not issubclass(origin, Mapping):
            is_fixed = origin is tuple and ... not in arguments and index < len(arguments)
            found += spread(arguments[index if is_fixed else 0] if arguments else Any)
    return found


def entry_types(types: Types, key: Any) -> tuple[Types, Types]:
    """For a key of a mapping, and for its value."""
    keys: Types = ()
    values: Types = ()
    for each in types:
        origin, arguments = _class_of(each), typing.get_args(each)
        if is_typeddict(origin):
            values += _hinted(each, key)
        elif isinstance(origin, type) and issubclass(origin, Mapping):
            keys += spread(arguments[0] if arguments else Any)
            values += spread(arguments[1] if len(arguments) > 1 else Any)
    return keys, values


def _class_of(annotation: Any) -> Any:
    return typing.get_origin(annotation) or annotation


def _is_collection(kind: Any) -> bool:
    return (
        isinstance(kind, type) and hasattr(kind, "__iter__") and not issubclass(kind, str | bytes | BaseModel)
    )


@lru_cache(1024)
def _hints(kind: type) -> dict[str, Any] | None:
    try:
        return get_type_hints(kind)
    except NameError:
        return None


def _hinted(annotation: Any, name: str) -> Types:
    kind = _class_of(annotation)
    hints = _hints(kind)
    if hints is None:
        return ()
    hint = hints.get(name, Any)
    given = dict(zip(getattr(kind, "__parameters__", ()), typing.get_args(annotation), strict=False))
    if isinstance(hint, TypeVar):
        hint = given.get(hint, hint)
    elif typing.get_origin(hint) and (variables := getattr(hint, "__parameters__", ())):
        hint = hint[tuple(given.get(each, each) for each in variables)]
    return spread(hint)


@dataclasses.dataclass(slots=True)
class Change:
    """A part of a value that its copy does not keep."""

    path: tuple[Any, ...]
    untyped: bool
    """It is untyped, and has become text or None."""

    def __str__(self) -> str:
        return f"`{'.'.join(map(str, self.path))}`" if self.path else "it"


def changes(made: Any, copy: Any, types: Types, path: tuple[Any, ...] = ()) -> Iterator[Change]:
    if is_untyped(types):
        yield from _turned_to_text(made, copy, path)
    elif is_record(made):
        yield from _record_changes(made, copy, types, path)
    elif isinstance(made, Mapping) and isinstance(copy, Mapping) and len(made) == len(copy):
        for (key, item), (copied_key, copied_item) in zip(made.items(), copy.items(), strict=True):
            of_key, of_item = entry_types(types, key)
            if key not in copy:
                yield from changes(key, copied_key, of_key, (*path, key))
            yield from changes(item, copy.get(key, copied_item), of_item, (*path, key))
    elif isinstance(made, SEQUENCES) and isinstance(copy, SEQUENCES) and len(made) == len(copy):
        for index, (item, copied_item) in enumerate(zip(made, copy, strict=True)):
            yield from changes(item, copied_item, item_types(types, index), (*path, index))
    elif isinstance(made, set | frozenset) and is_untyped(item_types(types, 0)):
        yield from _turned_to_text(made, copy, path)
    elif not _is_same(made, copy):
        yield Change(path, untyped=False)


def _record_changes(made: Any, copy: Any, types: Types, path: tuple[Any, ...]) -> Iterator[Change]:
    if type(made) is not type(copy):
        yield Change(path, untyped=False)
        return
    copied = fields_of(copy)
    for name, item in fields_of(made).items():
        yield from changes(item, copied.get(name, ...), field_types(made, name, types), (*path, name))
    copied = _other_attributes(copy)
    for name, item in _other_attributes(made).items():
        if _is_data(item):  # a lock or a client is made afresh
            yield from changes(item, copied.get(name, ...), (), (*path, name))


def _other_attributes(record: Any) -> dict[str, Any]:
    """A model's private attributes, or what a dataclass has set beside its fields."""
    if isinstance(record, BaseModel):
        return record.__pydantic_private__ or {}
    return {
        name: item
        for name, item in getattr(record, "__dict__", {}).items()
        if name not in record.__dataclass_fields__ and not hasattr(type(record), name)
    }


def _is_data(value: Any) -> bool:
    compare: object = type(value).__eq__
    return compare is not object.__eq__


def zone_of(value: Any) -> str | None:
    """The name of a datetime's time zone, if that is more than an offset."""
    is_zoned = isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo)
    return value.tzinfo.key if is_zoned and value.tzinfo.key != "UTC" else None


def _is_same(made: Any, copy: Any) -> bool:
    if made is copy or isinstance(made, Iterator):
        return True
    if zone_of(made) != zone_of(copy):  # they are equal, but adding a day to each may not be
        return False
    with suppress(Exception):  # it may hold itself, or have no plain equality
        if type(made) is type(copy) and not (_is_data(made) or isinstance(made, Enum)):
            return not any(changes(getattr(made, "__dict__", {}), getattr(copy, "__dict__", {}), ()))
        return bool(made == copy or (made != made and copy != copy))
    return False


def _turned_to_text(made: Any, copy: Any, path: tuple[Any, ...]) -> Iterator[Change]:
    """An amount that has become text still adds and compares, and gives a wrong result in silence."""
    is_lost = copy is None and isinstance(made, float)  # it was not finite
    if is_lost or (isinstance(copy, str) and not isinstance(made, str)):
        yield Change(path, untyped=True)
    elif isinstance(made, Mapping) and isinstance(copy, Mapping):
        for key, item in made.items():
            if key in copy:
                yield from _turned_to_text(item, copy[key], (*path, key))
            else:
                yield Change((*path, key), untyped=True)
    elif isinstance(made, set | frozenset) and isinstance(copy, set | frozenset | list):
        if sum(isinstance(each, str) for each in copy) > sum(isinstance(each, str) for each in made):
            yield Change(path, untyped=True)
    elif isinstance(made, SEQUENCES) and isinstance(copy, list):
        for index, (item, copied_item) in enumerate(zip(made, copy, strict=False)):
            yield from _turned_to_text(item, copied_item, (*path, index))
