"""A model's JSON, read by the schema that it was asked for. No value is changed, added or left out."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from remit.models.replies import LongNumber, as_written, parse_strictly

Schema = dict[str, Any]

_ANY_TYPE = {"object", "array", "string"}


def as_declared(text: str, schema: Schema, *, for_a_write: bool = False) -> str:
    """The same JSON in the form that validation needs.

    An object or a list that was sent as text is decoded, where text would not be valid. A number that a float
    would round becomes text, where that is valid, as it is for a `Decimal`.

    Raises:
        ValueError: An object gives one name two values. For a write, also a value that validation would
            drop or change: a nested field that the schema does not have, or `true` for a number.
    """
    try:
        return as_written(_Reader(schema, for_a_write).read(parse_strictly(text), [schema]))
    except (json.JSONDecodeError, RecursionError):  # validation says what is wrong
        return text


def is_plain(arguments: dict[str, Any] | str) -> bool:
    """Whether `as_declared` could have nothing to do, as is so for most calls."""
    return isinstance(arguments, dict) and not any(
        isinstance(each, dict | list | bool) or (isinstance(each, str) and _opens_json(each))
        for each in arguments.values()
    )


def why_no_answer(text: str, schema: Schema) -> str | None:
    """If every field has a default, any object is valid. This finds one that is about something else."""
    fields = schema.get("properties", {})
    with suppress(ValueError, RecursionError):
        said = json.loads(text)
        if not (fields and said and isinstance(said, dict)):
            return None
        if said.get("type") == "object" and "properties" in said and "properties" not in fields:
            return "that is the schema itself"
        if _names_all_its_fields(schema) and not schema.get("required") and fields.keys().isdisjoint(said):
            return f"it has none of its fields: {', '.join(fields)}"
    return None


def _names_all_its_fields(schema: Schema) -> bool:
    others = schema.get("additionalProperties", False) is not False or schema.get("patternProperties")
    return bool(schema.get("properties")) and not others


def _opens_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


class _Reader:
    def __init__(self, root: Schema, for_a_write: bool) -> None:
        self._root, self._for_a_write = root, for_a_write
        self._definitions = root.get("definitions", {}) | root.get("$defs", {})

    def read(self, value: Any, schemas: list[Any]) -> Any:
        """`value` must match one of `schemas`."""
        if not isinstance(value, dict | list | str | LongNumber | bool):
            return value
        choices = [choice for schema in schemas for choice in self._choices(schema)]
        if isinstance(value, bool) and self._for_a_write:
            _refuse_as_a_number(value, choices)
        if isinstance(value, LongNumber):
            return value.text if any(choice.get("type") == "string" for choice in choices) else value
        if isinstance(value, str) and _opens_json(value):
            types = {each for choice in choices for each in _types_of(choice)}
            if "string" not in types and ("object" if value.lstrip()[0] == "{" else "array") in types:
                with suppress(json.JSONDecodeError):
                    value = parse_strictly(value)
        if isinstance(value, dict):
            objects = [choice for choice in choices if "object" in _types_of(choice)]
            if self._for_a_write and schemas[:1] != [self._root]:
                _refuse_unknown_fields(value, objects)
            return {name: self.read(each, [_field(o, name) for o in objects]) for name, each in value.items()}
        if isinstance(value, list):
            arrays = [choice for choice in choices if "array" in _types_of(choice)]
            return [self.read(each, [_item(a, index) for a in arrays]) for index, each in enumerate(value)]
        return value

    def _choices(self, schema: Any) -> Iterator[Schema]:
        if not isinstance(schema, dict):
            yield {}
        elif "$ref" in schema:
            yield from self._choices(self._definitions.get(schema["$ref"].rpartition("/")[2]))
        elif "type" not in schema and (options := schema.get("anyOf") or schema.get("oneOf")):
            for option in options:
                yield from self._choices(option)
        else:
            yield schema


def _refuse_as_a_number(value: bool, choices: list[Schema]) -> None:
    types = {each for choice in choices for each in _types_of(choice)}
    if (
        all("type" in choice for choice in choices)
        and "boolean" not in types
        and types & {"integer", "number"}
    ):
        raise ValueError(f"{json.dumps(value)} is not a number")


def _refuse_unknown_fields(value: dict[str, Any], objects: list[Schema]) -> None:
    """An object that lacks a required field is left to validation, which may know it by another name."""
    fitting = [each for each in objects if value.keys() >= set(each.get("required", ()))]
    if fitting and all(map(_names_all_its_fields, fitting)):
        known = dict.fromkeys(name for each in fitting for name in each["properties"])
        if unknown := value.keys() - known.keys():
            raise ValueError(f"there is no field {min(unknown)!r:.100}. The fields are: {', '.join(known)}")


def _types_of(schema: Schema) -> set[str]:
    declared = schema.get("type", _ANY_TYPE)
    return {declared} if isinstance(declared, str) else set(declared)


def _field(schema: Schema, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties"))


def _item(schema: Schema, index: int) -> Any:
    places = schema.get("prefixItems", ())
    return places[index] if index < len(places) else schema.get("items")
