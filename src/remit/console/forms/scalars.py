"""Reading one typed value. Each function raises `ValueError` with a sentence for whoever typed it."""

import operator
import re
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from remit.console.forms.shapes import Schema
from remit.display.requests import exact_number
from remit.tables import parse_amount, parse_date

MAX_DIGITS = 60

NO_ZONE = "none"

_BOUNDS = [
    ("minimum", operator.ge, "at least"),
    ("exclusiveMinimum", operator.gt, "more than"),
    ("maximum", operator.le, "at most"),
    ("exclusiveMaximum", operator.lt, "less than"),
]


def read_number(text: str, schema: Schema) -> int | float | str:
    """As its JSON. A `Decimal`, and any number that a float would round, is text."""
    number = _whole_number(text) if schema["type"] == "integer" else _number(text)
    for keyword, holds, words in _BOUNDS:
        if type(bound := schema.get(keyword)) in (int, float) and not holds(number, Decimal(str(bound))):
            raise ValueError(f"It must be {words} {Decimal(str(bound)).normalize():,f}.")
    if schema["type"] == "decimal":
        return f"{number:f}"
    return int(number) if "." not in f"{number:f}" else exact_number(f"{number:f}")


def read_cents(text: str, schema: Schema) -> int | float | str:
    if re.search(r"[$€£¥.]|,[0-9]{1,2}$", text):
        raise ValueError("This is in cents. Enter a whole number, such as 1200 for 12.00.")
    return read_number(text, schema)


def _number(text: str) -> Decimal:
    sign, unsigned = ("-", text[1:].strip()) if text[0] in "-\N{MINUS SIGN}" else ("", text)
    bare = unsigned.strip("$€£¥ ")
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", bare):
        raise ValueError(f"That could be thousands or a fraction. Write {bare.replace('.', '')} or {bare}0.")
    if len(bare) <= MAX_DIGITS and re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", bare):
        return Decimal(sign + bare)
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", bare) and not unsigned.startswith("$"):
        whole, fraction = bare.replace(",", ""), bare.replace(",", ".")
        raise ValueError(f"That could be thousands or a fraction. Write {whole} or {fraction}0.")
    with suppress(ValueError):
        if len(bare) <= MAX_DIGITS:
            return Decimal(f"{sign}{parse_amount(unsigned.strip('€£¥ '))}")
    raise ValueError("Enter a number, such as 1299.50.")


def _whole_number(text: str) -> Decimal:
    bare = text.replace("\N{MINUS SIGN}", "-").strip("$€£¥ ")
    if len(bare) > MAX_DIGITS or not re.fullmatch(r"-?([0-9]+|[1-9][0-9]{0,2}([, ][0-9]{3})+)(\.00?)?", bare):
        raise ValueError("Enter a whole number, such as 12.")
    return Decimal(re.sub(r"[, ]|\..*", "", bare))


def read_text(text: str, schema: Schema) -> str:
    if len(text) < schema.get("minLength", 0):
        raise ValueError(f"It must have at least {schema['minLength']:,} characters.")
    if len(text) > schema.get("maxLength", len(text)):
        raise ValueError(f"It may have at most {schema['maxLength']:,} characters.")
    return text


def read_date(text: str) -> str:
    try:
        return parse_date(text).isoformat()
    except ValueError as error:
        raise ValueError(f"{error}.") from None


def read_time(text: str) -> str:
    try:
        return time.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError("Enter a time, such as 14:30.") from None


def read_moment(text: str, zone: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None and zone != NO_ZONE:
            moment = datetime.fromisoformat(moment.isoformat() + zone)
    except ValueError:
        raise ValueError("Enter a date and a time, such as 2026-03-01 14:30.") from None
    return moment.isoformat()


def split_moment(value: Any) -> tuple[str, str] | None:
    """The text and the zone to show for a stored moment. None if it is not one."""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    whole = moment.isoformat(timespec="seconds")
    return whole[:19], whole[19:] or NO_ZONE


def is_a_plain_time(value: Any) -> bool:
    """Whether a browser's picker can show it whole."""
    return isinstance(value, str) and bool(re.fullmatch(r"\d\d:\d\d(:\d\d)?", value))


def zones(own: str) -> dict[str, str]:
    """Offsets from UTC, with their names."""
    offsets = [f"{hours:+03}:00" for hours in range(-12, 15)]
    offsets += ["-03:30", "+03:30", "+04:30", "+05:30", "+05:45", "+06:30", "+09:30", "+10:30"]
    offsets += [own] if own not in (*offsets, NO_ZONE) else []
    offsets.sort(key=lambda each: int(each[:6].replace(":", "")))
    return {each: f"UTC{each}".removesuffix("+00:00") for each in offsets} | {NO_ZONE: "No time zone"}
