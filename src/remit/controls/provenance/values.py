"""The single values that an argument or a vouched record is made of."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from remit.engine.values import is_default, plain

Value = str | Decimal


def values_in(data: Any, field_names: Collection[str] = (), *, defaults: bool = True) -> Iterator[Value]:
    """Each text and number, at any depth. None, booleans and empty text say nothing that could be planted.

    Args:
        data: Anything that pydantic can store.
        field_names: The keys of mappings to leave out. Other keys are values, as in a payment to each payee.
        defaults: Whether to include the fields of a record that hold their default.
    """
    left = [data]
    while left:
        each = left.pop()
        if isinstance(each, Enum):
            left.append(each.value)
        elif isinstance(each, str):
            yield from [str(each)] if each else ()
        elif each is None or isinstance(each, bool):
            continue
        elif isinstance(each, int | float | Decimal):
            number = Decimal(str(each) if isinstance(each, float) else each)
            yield number if number.is_finite() else str(each)
        elif isinstance(each, Mapping):
            left += reversed([*(key for key in each if key not in field_names), *each.values()])
        elif isinstance(each, BaseModel) or dataclasses.is_dataclass(each):
            left += reversed(_fields_of(each, defaults))
        elif hasattr(each, "get_secret_value"):
            left.append(each.get_secret_value())
        elif isinstance(each, list | tuple) or not isinstance(as_json := plain(each), str):
            left += reversed(list(each)) if isinstance(each, Iterable) else [as_json]
        else:
            left.append(list(each) if type(each).__name__.startswith("dict_") else as_json)


def _fields_of(record: Any, defaults: bool) -> list[Any]:
    if isinstance(record, BaseModel):
        declared: Mapping[str, Any] = type(record).model_fields
        fields, others = vars(record), record.model_extra
    else:
        declared = {each.name: each for each in dataclasses.fields(record)}
        fields, others = {name: getattr(record, name) for name in declared}, None
    given = [fields[name] for name in declared if defaults or not is_default(fields[name], declared[name])]
    return [*given, others]


def as_text(value: Value) -> str:
    """A number has one form, whatever zeros it ends in."""
    if isinstance(value, str):
        return value
    text = f"{value:f}" if abs(value.adjusted()) <= 100 else str(value)
    return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text


def field_names_in(schema: Any) -> set[str]:
    """Those of every object in a JSON Schema."""
    names, left = set[str](), [schema]
    while left:
        if isinstance(each := left.pop(), dict):
            if isinstance(each.get("properties"), dict):
                names |= each["properties"].keys()
            left += each.values()
        elif isinstance(each, list):
            left += each
    return names
