"""A JSON Schema as fields, which hold what was typed and the value that it stands for.

A field that was left as it was shown keeps its first value exactly, whatever a browser did to its text.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal
from urllib.parse import quote

from remit.console.forms import scalars
from remit.console.forms.shapes import MISSING, Schema, fits, shape_of
from remit.display.requests import json_or_text
from remit.display.words import as_text, label, visible

MAX_FIELDS = 1000
MAX_DEPTH = 10
MAX_ITEMS = 100
MAX_TEXT = 20_000
"""A value that is past any of these limits is shown, and cannot be edited."""

Kind = Literal[
    "text",
    "lines",
    "number",
    "date",
    "time",
    "datetime-local",
    "select",
    "checks",
    "group",
    "list",
    "union",
    "fixed",
]

_VARIANT_NAMES = {
    "string": "Text",
    "integer": "A whole number",
    "number": "A number",
    "decimal": "A number",
    "boolean": "Yes or no",
    "array": "A list",
    "object": "A record",
}
_REQUIRED = "Fill this in."


@dataclass
class Field:
    """`text` is what its control holds. For a list that is its rows' numbers, and for a union the choice."""

    name: str
    label: str
    kind: Kind
    text: str = ""
    value: Any = MISSING
    is_required: bool = True
    hint: str = ""
    error: str = ""
    choices: dict[str, str] = field(default_factory=dict)
    """The label of each."""
    zone: str = ""
    children: list["Field"] = field(default_factory=list)

    def walk(self) -> Iterator["Field"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def has_errors(self) -> bool:
        return any(each.error for each in self.walk())

    def as_posted(self) -> dict[str, str]:
        """What a browser would send for it."""
        posted = {}
        for each in self.walk():
            suffix = {"list": "#rows", "checks": "#rows", "union": "#as"}.get(each.kind, "")
            if each.kind not in ("group", "fixed"):
                posted[each.name + suffix] = each.text
            if each.zone:
                posted[f"{each.name}#zone"] = each.zone
            if each.kind == "checks":
                posted |= {f"{each.name}.{number}": "on" for number in each.text.split()}
        return posted


@dataclass(frozen=True)
class Slot:
    """A place for a value."""

    name: str
    label: str
    first: Any = MISSING
    """What it holds before anything is typed."""
    is_required: bool = True
    depth: int = 0
    nullable: bool = False
    is_left_out: bool = False
    """Whether the record around it has a first value, and that does not have it."""

    def inner(self, key: object, label: str, first: Any, *, is_required: bool = True) -> "Slot":
        name = f"{self.name}.{quote(str(key), safe='').replace('.', '%2E')}"
        return Slot(name, label, first, is_required, self.depth + 1)

    @property
    def when_empty(self) -> Any:
        """None, or `MISSING` to leave it out. Raises `ValueError` if neither will do."""
        if self.first is MISSING and not self.is_required:
            return MISSING
        if not self.nullable:
            raise ValueError(_REQUIRED)
        return None

    @property
    def may_be_empty(self) -> bool:
        return self.nullable or (self.first is MISSING and not self.is_required)


class Reader:
    """Makes the fields of one schema. With nothing `posted`, they are as they are first shown."""

    def __init__(self, root: Schema, posted: Mapping[str, str]) -> None:
        self._root, self._posted, self._count = root, posted, 0

    def read(self, schema: Any, slot: Slot) -> Field:
        shape = shape_of(schema, self._root, slot.first)
        slot = replace(slot, nullable=shape.nullable)
        has_a_default = shape.default not in (MISSING, None) and slot.depth < MAX_DEPTH / 2
        if slot.first is MISSING and has_a_default and not slot.is_left_out:
            slot = replace(slot, first=shape.default)
        self._count += 1
        if not shape.variants:
            return Field(slot.name, slot.label, "fixed", value=None if slot.is_required else slot.first)
        if self._count > MAX_FIELDS or slot.depth > MAX_DEPTH or _is_too_large(slot.first):
            return _fixed(slot)
        [variant, *others] = shape.variants
        is_compound = variant.get("type") in ("object", "array") and "enum" not in variant
        if others or (is_compound and slot.may_be_empty):
            found = self._union(shape.variants, slot)
        else:
            found = self._variant(variant, slot)
        if found.kind in ("group", "list", "union", "checks") and slot.name in self._posted and not others:
            # Scripts post a whole value as JSON, under the field's own name.
            found.value, found.children, found.error = json_or_text(self._posted[slot.name]), [], ""
        found.hint = " ".join(filter(None, [shape.description[:500], found.hint]))
        return found

    def _variant(self, schema: Schema, slot: Slot) -> Field:
        if "enum" in schema:
            return self._select([each for each in schema["enum"] if each is not None], slot)
        match schema["type"], schema.get("format"):
            case "boolean", _:
                return self._select([True, False], slot)
            case "integer" | "number" | "decimal", _:
                return self._number(schema, slot)
            case "object", _ if schema.get("properties") or schema.get("additionalProperties") is False:
                return self._record(schema, slot)
            case "object", _:
                return self._mapping(schema, slot)
            case "array", _:
                return self._tuple(schema, slot) if "prefixItems" in schema else self._array(schema, slot)
            case _, "date" if not slot.first or _reads_as(scalars.read_date, str(slot.first)) == slot.first:
                return self._scalar("date", slot, scalars.read_date)
            case _, "time" if not slot.first or scalars.is_a_plain_time(slot.first):
                return self._scalar("time", slot, scalars.read_time)
            case _, "date-time" if not slot.first or scalars.split_moment(slot.first):
                return self._moment(slot)
        return self._text(schema, slot)

    # Single values

    def _scalar(self, kind: Kind, slot: Slot, read: Callable[[str], Any], shown: str | None = None) -> Field:
        if shown is None:
            shown = "" if slot.first is MISSING or slot.first is None else visible(as_text(slot.first))
        text = self._posted.get(slot.name, shown)
        found = Field(slot.name, slot.label, kind, text, is_required=not slot.may_be_empty)
        try:
            if text == shown and slot.first is not MISSING:
                found.value = slot.first
            elif not text.strip():
                found.value = slot.when_empty
            else:
                found.value = read(text.strip())
                if kind in ("time", "datetime-local") and found.value == _reads_as(read, shown):
                    found.value = slot.first  # a browser drops zero seconds
        except ValueError as error:
            found.error = str(error)
        return found

    def _text(self, schema: Schema, slot: Slot) -> Field:
        is_prose = isinstance(slot.first, str) and (len(slot.first) > 60 or "\n" in slot.first)
        kind: Kind = "lines" if is_prose or (slot.depth == 0 and "format" not in schema) else "text"
        found = self._scalar(kind, slot, lambda text: scalars.read_text(text, schema))
        may_be_blank = isinstance(slot.first, str) and not (schema.get("minLength") or "format" in schema)
        if found.error == _REQUIRED and may_be_blank:
            found.error, found.value = "", ""
        if schema.get("format") == "duration":
            found.hint = "Such as 01:30:00, or 3 days, 00:00:00."
        return found

    def _number(self, schema: Schema, slot: Slot) -> Field:
        is_in_cents = schema["type"] == "integer" and re.search(r"\bcents\b|Cents", slot.label)
        read = scalars.read_cents if is_in_cents else scalars.read_number
        found = self._scalar("number", slot, lambda text: read(text, schema))
        numbers = [_reads_as(Decimal, str(each)) for each in (found.value, slot.first)]
        if numbers[0] is not MISSING and numbers[0] == numbers[1]:
            found.value = slot.first
        return found

    def _moment(self, slot: Slot) -> Field:
        shown, first_zone = scalars.split_moment(slot.first) or ("", "+00:00")
        zone = self._posted.get(f"{slot.name}#zone", first_zone)
        if zone != first_zone and shown:
            slot = replace(
                slot,
                first=scalars.read_moment(shown, zone if zone in scalars.zones(first_zone) else first_zone),
            )
        found = self._scalar("datetime-local", slot, lambda text: scalars.read_moment(text, zone), shown)
        found.zone, found.choices = zone, scalars.zones(first_zone)
        return found

    def _select(self, members: list[Any], slot: Slot) -> Field:
        if slot.first not in (MISSING, None, *members):
            members = [*members, slot.first]
        by_key = _keyed(members)
        if len(members) == 1 and not slot.may_be_empty and slot.depth:
            return Field(slot.name, slot.label, "fixed", _choice_label(members[0]), members[0])

        def read(text: str) -> Any:
            if text not in by_key:
                raise ValueError("Pick one of the choices.")
            return by_key[text]

        shown = next((key for key, each in by_key.items() if _is(each, slot.first)), "")
        found = self._scalar("select", slot, read, shown)
        found.choices = {key: _choice_label(each) for key, each in by_key.items()}
        return found

    # Compound values

    def _union(self, variants: list[Schema], slot: Slot) -> Field:
        choices = {"": "None"} if slot.may_be_empty else {}
        choices |= {str(number): _variant_name(each) for number, each in enumerate(variants)}
        fitting = (str(number) for number, each in enumerate(variants) if fits(each, slot.first))
        first_choice = next(fitting, "0" if slot.first or not slot.may_be_empty else "")
        chosen = self._posted.get(
            f"{slot.name}#as", "0" if self._posted.get(slot.name) and not first_choice else first_choice
        )
        chosen = chosen if chosen in choices else first_choice
        found = Field(slot.name, slot.label, "union", chosen, choices=choices)
        if not chosen:
            found.value = slot.when_empty
            return found
        first = slot.first if chosen == first_choice and slot.first is not None else MISSING
        inner = Slot(slot.name, slot.label, first, depth=slot.depth + 1)
        found.children = [self._variant(variants[int(chosen)], inner)]
        found.value = found.children[0].value
        return found

    def _record(self, schema: Schema, slot: Slot) -> Field:
        first = slot.first if isinstance(slot.first, dict) else {}
        required, value, children = schema.get("required", ()), dict(first), []
        for key, each in schema.get("properties", {}).items():
            inner = slot.inner(key, label(key), first.get(key, MISSING), is_required=key in required)
            if isinstance(slot.first, dict) and key not in first:
                inner = replace(inner, is_required=False, is_left_out=True)
            children.append(self.read(each, inner))
            if children[-1].value is not MISSING:
                value[key] = children[-1].value
        return Field(slot.name, slot.label, "group", value=value, children=children)

    def _tuple(self, schema: Schema, slot: Slot) -> Field:
        first = slot.first if isinstance(slot.first, list) else []
        children = [
            self.read(each, slot.inner(number, f"{slot.label} {number + 1}", _item(first, number)))
            for number, each in enumerate(schema["prefixItems"])
        ]
        value = [each.value for each in children] + first[len(children) :]
        return Field(slot.name, slot.label, "group", value=value, children=children)

    def _array(self, schema: Schema, slot: Slot) -> Field:
        first, items = slot.first if isinstance(slot.first, list) else [], schema.get("items", {})
        variants = shape_of(items, self._root, MISSING).variants
        members = variants[0].get("enum", []) if len(variants) == 1 else []
        if members and all(each in members and first.count(each) == 1 for each in first):
            found = self._checks(members, first, slot)
        else:
            found = self._rows(items, first, slot, schema.get("minItems", 0))
        if len(found.value) < schema.get("minItems", 0):
            found.error = f"It needs at least {schema['minItems']:,}."
        elif len(found.value) > schema.get("maxItems", len(found.value)):
            found.error = f"It may have at most {schema['maxItems']:,}."
        return found

    def _checks(self, members: list[Any], first: list[Any], slot: Slot) -> Field:
        picked = first
        if f"{slot.name}#rows" in self._posted:
            ticked = [each for number, each in enumerate(members) if f"{slot.name}.{number}" in self._posted]
            picked = [each for each in first if each in ticked] + [
                each for each in ticked if each not in first
            ]
        text = " ".join(str(members.index(each)) for each in picked)
        choices = {str(number): _choice_label(each) for number, each in enumerate(members)}
        return Field(slot.name, slot.label, "checks", text, picked, choices=choices)

    def _rows(self, items: Any, first: list[Any], slot: Slot, least: int) -> Field:
        """A row keeps its number, and so its first value, when others are removed."""
        starts_with = len(first) or min(max(least, int(slot.depth == 0)), MAX_ITEMS)
        posted = self._posted.get(f"{slot.name}#rows")
        rows = list(range(starts_with))
        if posted is not None:
            rows = [int(each) for each in posted.split()[:MAX_ITEMS] if each.isdecimal() and len(each) < 6]
        rows = [each for each in dict.fromkeys(rows) if self._posted.get("remove") != f"{slot.name}.{each}"]
        if self._posted.get("add") == slot.name and len(rows) < MAX_ITEMS:
            rows.append(max([len(first) - 1, *rows]) + 1)
        children = []
        for place, row in enumerate(rows, 1):
            children.append(self.read(items, slot.inner(row, f"{slot.label} {place}", _item(first, row))))
            if children[-1].error == _REQUIRED and row >= len(first):  # a new row that was left blank
                children[-1].error = ""
        value = [each.value for each in children if each.value is not MISSING]
        return Field(slot.name, slot.label, "list", " ".join(map(str, rows)), value, children=children)

    def _mapping(self, schema: Schema, slot: Slot) -> Field:
        first = slot.first if isinstance(slot.first, dict) else {}
        properties = {"name": {"type": "string"}, "value": schema.get("additionalProperties", {})}
        entry = {"type": "object", "properties": properties, "required": list(properties)}
        found = self._rows(entry, [{"name": name, "value": each} for name, each in first.items()], slot, 0)
        entries = [each for each in found.value if each.keys() == properties.keys()]
        found.value = {each["name"]: each["value"] for each in entries}
        # The schema does not say whether names are read as numbers, which would make 1 and 01 the same.
        new = [each["name"] for each in entries if each["name"] not in first]
        names = Counter(_reads_as(int, each["name"]) or each["name"] for each in entries)
        if len(found.value) < len(entries) or any(names[_reads_as(int, each) or each] > 1 for each in new):
            found.error = "Two of these have the same name."
        return found


def _is_too_large(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) > MAX_TEXT
    return isinstance(value, list | dict) and len(value) > MAX_ITEMS


def _fixed(slot: Slot) -> Field:
    found = Field(slot.name, slot.label, "fixed", "This is too large to edit here.", slot.first)
    if slot.first is MISSING and slot.is_required:
        found.error = "It is too large to fill in here. Use the API."
    return found


def _item(items: list[Any], number: int) -> Any:
    return items[number] if number < len(items) else MISSING


def _is(one: Any, other: Any) -> bool:
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _reads_as(read: Callable[[str], Any], text: str) -> Any:
    try:
        return read(text)
    except (ValueError, ArithmeticError):
        return MISSING


def _keyed(members: list[Any]) -> dict[str, Any]:
    """By their text, or by their JSON if a browser would not send that back as it is."""
    keyed = {as_text(each): each for each in members}
    is_safe = len(keyed) == len(members) and all(
        key and key == key.strip() and key.isprintable() for key in keyed
    )
    return keyed if is_safe else {json.dumps(each): each for each in members}


def _choice_label(member: Any) -> str:
    if isinstance(member, bool):
        return "Yes" if member else "No"
    return as_text(member) or "(empty)"


def _variant_name(variant: Schema) -> str:
    if "enum" in variant:
        return " or ".join(map(_choice_label, variant["enum"][:5])) + " …" * (len(variant["enum"]) > 5)
    if variant["type"] == "string" and "format" in variant:
        return label(variant["format"].replace("date-time", "date and time"))
    return label(variant.get("title") or _VARIANT_NAMES.get(variant["type"], "Other"))
