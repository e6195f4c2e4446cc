"""Fields from types. A value is right if pydantic makes of it what the person meant."""

import datetime as dt
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter

from remit.console.forms.decision import call_in_words
from remit.console.forms.fields import Reader, Slot
from remit.console.forms.shapes import MISSING
from remit.journal.requests import OfferedCall
from tests.properties import JSON, QUICK


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Card(BaseModel):
    kind: Literal["card"]
    last_four: str


class Bank(BaseModel):
    kind: Literal["bank"]
    iban: str


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []
    parent: "Tree | None" = None


class Order(BaseModel):
    lines: dict[str, int]
    paid_by: Card | Bank
    sizes: set[Size]
    at: dt.datetime
    on: dt.date | None
    pair: tuple[int, str]
    total: Decimal
    note: str = "none"
    extra: Any = None


def field_of(kind, posted, first=MISSING):
    schema = TypeAdapter(kind).json_schema()
    return Reader(schema, posted).read(schema, Slot("value", "Answer", first))


@pytest.mark.parametrize(
    ("kind", "posted", "meant"),
    [
        (Decimal, {"value": " $1,299.50 "}, Decimal("1299.50")),
        (Decimal, {"value": "1.299,50"}, Decimal("1299.50")),
        (Decimal, {"value": "12,5 €"}, Decimal("12.5")),
        (Decimal, {"value": "-$5"}, Decimal(-5)),
        (Decimal, {"value": "12345678901234567.89"}, Decimal("12345678901234567.89")),
        (int, {"value": "10,000"}, 10_000),
        (float, {"value": ".5"}, 0.5),
        (str, {"value": "12345"}, "12345"),
        (str | None, {"value": "null"}, "null"),
        (str | None, {"value": ""}, None),
        (bool, {"value": "false"}, False),
        (Size, {"value": "2"}, Size.LARGE),
        (Literal[1, "1"], {"value": '"1"'}, "1"),
        (dt.date, {"value": "1 March 2027"}, dt.date(2027, 3, 1)),
        (dt.time, {"value": "14:30"}, dt.time(14, 30)),
        (dt.timedelta, {"value": "3 days, 00:00:00"}, dt.timedelta(3)),
        (
            dt.datetime,
            {"value": "2027-03-01T09:00", "value#zone": "+05:30"},
            dt.datetime(2027, 3, 1, 3, 30, tzinfo=dt.UTC),
        ),
        (UUID, {"value": "0" * 32}, UUID(int=0)),
        (list[int], {"value#rows": "0 1 2", "value.0": "1", "value.1": "", "value.2": "3"}, [1, 3]),
        (list[int], {"value#rows": ""}, []),
        (list[Size], {"value#rows": "", "value.1": "on"}, [Size.LARGE]),
        (dict[str, int], {"value.0.name": "a.b", "value.0.value": "2"}, {"a.b": 2}),
        (Card | Bank, {"value#as": "1", "value.iban": "DE44"}, Bank(kind="bank", iban="DE44")),
        (Card | None, {}, None),
        (Tree, {"value.name": "oak"}, Tree(name="oak")),
        (Any, {"value#as": "1", "value": "7"}, 7),
        (Card, {"value": '{"kind": "card", "last_four": "4242"}'}, Card(kind="card", last_four="4242")),
    ],
    ids=str,
)
def test_what_is_typed_becomes_what_was_meant(kind, posted, meant):
    field = field_of(kind, posted)
    assert not field.has_errors
    assert TypeAdapter(kind).validate_python(field.value) == meant


@pytest.mark.parametrize(
    ("kind", "text", "said"),
    [
        (Decimal, "1,200", "Write 1200 or 1.2000"),
        (Decimal, "1.200", "Write 1200 or 1.2000"),
        (Decimal, "NaN", "Enter a number"),
        (Decimal, "1e3", "Enter a number"),
        (Decimal, "-", "Enter a number"),
        (Decimal, "9" * 500, "Enter a number"),
        (int, "1.000", "whole number"),
        (Annotated[Decimal, Field(gt=0)], "0", "more than 0"),
        (Annotated[str, Field(max_length=2)], "abc", "at most 2"),
        (dt.date, "01/02/2027", "more than one date"),
        (Size, "3", "Pick one"),
        (str, "  ", "Fill this in"),
    ],
)
def test_what_is_unclear_or_wrong_is_named(kind, text, said):
    assert said in field_of(kind, {"value": text}).error


ORDER = {
    "lines": {"cable": 2, "a.b": 1},
    "paid_by": {"kind": "bank", "iban": " DE44\u200f "},
    "sizes": [2, 1],
    "at": "2027-03-01T09:00:00.123456+05:45",
    "on": None,
    "pair": [1, ""],
    "total": "740.10",
    "note": "one\r\ntwo",
    "extra": {"deep": [1, None, "x"]},
}


def test_an_edit_changes_only_what_was_edited():
    posted = field_of(Order, {}, ORDER).as_posted()
    edits = {"value.at": "2027-03-01T09:00", "value.total": "740.1", "value.lines.0.value": "3"}
    field = field_of(Order, posted | edits | {"remove": "value.extra.0.value.0"}, ORDER)
    assert not field.has_errors
    assert field.value == ORDER | {"lines": {"cable": 3, "a.b": 1}, "extra": {"deep": [None, "x"]}}


def test_a_default_is_not_added_to_a_record_that_was_shown_without_it():
    first = {name: each for name, each in ORDER.items() if name not in ("note", "total")}
    field = field_of(Order, field_of(Order, {}, first).as_posted(), first)
    assert (field.has_errors, field.value) == (False, first)


def test_a_field_that_is_emptied_does_not_keep_its_value_in_silence():
    assert field_of(Order, {"value.total": ""}, ORDER).has_errors
    assert field_of(Order, {"value.note": ""}, ORDER).value["note"] == ""


@QUICK
@given(JSON)
def test_a_form_that_is_sent_as_it_was_shown_changes_nothing(value):
    first = {"anything": value}
    field = field_of(Any, field_of(Any, {}, first).as_posted(), first)
    assert not field.has_errors
    assert repr(field.value) == repr(first)


@QUICK
@given(st.data())
def test_no_posted_text_breaks_a_form(data):
    names = [*field_of(Order, {}, ORDER).as_posted(), "add", "remove", "value.lines", "value.paid_by"]
    posted = data.draw(
        st.dictionaries(st.sampled_from(names), st.text("01 9,.:-$+TZ[]é²") | st.sampled_from(names))
    )
    field = field_of(Order, posted, ORDER)
    assert field.has_errors or field.value.keys() == ORDER.keys()


def test_a_value_that_is_too_large_to_edit_is_kept():
    field = field_of(list[int], {}, list(range(5000)))
    assert (field.kind, len(field.value)) == ("fixed", 5000)


class Credit(BaseModel):
    amount_cents: int
    by_year: dict[int, str] = {}


def test_dollars_are_not_taken_for_cents_nor_two_names_for_one():
    rows = {
        f"value.by_year.{row}.{part}": text
        for row, text in enumerate(["1", "01"])
        for part in ("name", "value")
    }
    field = field_of(Credit, {"value.amount_cents": "$12.00", "value.by_year#rows": "0 1", **rows})
    assert [each.error[:16] for each in field.walk() if each.error] == [
        "This is in cents",
        "Two of these hav",
    ]


def test_a_button_names_an_edit_that_is_deep_in_a_long_value():
    lines = [{"sku": f"SKU-{number}", "price": 10} for number in range(30)]
    call = OfferedCall("ship", {"lines": lines})
    assert (
        call_in_words(call, {"lines": [*lines[:29], lines[29] | {"price": 1000}]})
        == "ship: lines 30 price 1000 (was 10)"
    )
    assert call_in_words(call, {"lines": lines[:29]}) == "ship: lines without (sku: SKU-29, price: 10)"
