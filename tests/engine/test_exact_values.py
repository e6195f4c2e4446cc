"""What code receives equals what was made, on the first pass and on replay, or storing it is refused."""

import dataclasses
import json
import sqlite3
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from itertools import count
from typing import Annotated, Any, NamedTuple
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import numpy
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, FutureDatetime, computed_field, create_model
from typing_extensions import TypedDict

from remit import Runtime, UsageError, ask, block, tool, workflow
from remit.engine.codec import Codec
from remit.models import Reply, ToolCall
from remit.testing import Call
from tests.helpers import answer, scripted, seen
from tests.properties import QUICK

NUMBERS = count()


class Colour(Enum):
    RED = "red"
    GREEN = 2


@dataclasses.dataclass
class Kind:
    """A generated type, and how to make its values."""

    annotation: Any
    values: st.SearchStrategy
    may_be_refused: bool = False


LEAVES = [
    Kind(int, st.integers()),
    Kind(str, st.text(max_size=4)),
    Kind(float, st.floats(allow_nan=False, allow_infinity=False)),
    Kind(Decimal, st.decimals(-1000, 1000, places=2)),
    Kind(date, st.dates()),
    Kind(datetime, st.datetimes(timezones=st.just(UTC))),
    Kind(timedelta, st.timedeltas(timedelta(-99), timedelta(99))),
    Kind(UUID, st.uuids()),
    Kind(Colour, st.sampled_from(Colour)),
    Kind(frozenset[int], st.frozensets(st.integers(), max_size=2)),
    Kind(str | Decimal | date, st.sampled_from(["1", Decimal(1), "2026-01-01", date(2026, 1, 1)])),
]
FIELDS = {
    "plain": lambda: Field(),
    "alias": lambda: Field(alias="Other"),
    "validation alias": lambda: Field(None, validation_alias="Other"),
    "serialization alias": lambda: Field(serialization_alias="Shown"),
    "excluded": lambda: Field(None, exclude=True),
}


def a_model(inner, how, scales, has_id, computes, is_subclassed):
    fields = {"item": (inner.annotation, FIELDS[how]())}
    if scales:
        fields["cents"] = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    if has_id:
        fields["id"] = (UUID, Field(default_factory=uuid4))

    class Computing(BaseModel, extra="forbid"):
        @computed_field
        def size(self) -> int:
            return len(repr(self.item))

    declared = create_model(f"Model{next(NUMBERS)}", __base__=Computing if computes else BaseModel, **fields)
    made = create_model(f"Sub{next(NUMBERS)}", __base__=declared, more=int) if is_subclassed else declared
    name = "Other" if how in ("alias", "validation alias") else "item"
    given = {"cents": 7} if scales else {}
    given |= {"more": 1} if is_subclassed else {}
    values = inner.values.map(lambda item: made(**{name: item}, **given))
    return Kind(declared, values, inner.may_be_refused or how == "excluded")


def a_dataclass(inner, scales):
    def to_cents(self):
        self.cents *= 100

    made = dataclasses.make_dataclass(
        f"Data{next(NUMBERS)}",
        [("item", inner.annotation), ("cents", int)],
        namespace={"__post_init__": to_cents} if scales else {},
    )
    return Kind(made, inner.values.map(lambda item: made(item, 7)), inner.may_be_refused)


def containers(inner):
    of, values = inner.annotation, inner.values

    Row = NamedTuple(f"Row{next(NUMBERS)}", [("item", of)])  # noqa: UP014  # each needs its own name
    made = [
        (list[of], st.lists(values, max_size=2)),
        (tuple[of, int], st.tuples(values, st.integers())),
        (dict[int, of], st.dictionaries(st.integers(), values, max_size=2)),
        (of | None, values | st.none()),
        (TypedDict(f"Dict{next(NUMBERS)}", {"item": of}), st.fixed_dictionaries({"item": values})),
        (Row, values.map(Row)),
    ]
    return st.sampled_from([Kind(*each, inner.may_be_refused) for each in made])


KINDS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        st.builds(a_model, inner, st.sampled_from(list(FIELDS)), *[st.booleans()] * 4),
        st.builds(a_dataclass, inner, st.booleans()),
        inner.flatmap(containers),
    ),
    max_leaves=4,
)
TYPED_VALUES = KINDS.flatmap(lambda kind: st.tuples(st.just(kind), kind.values))


@settings(QUICK, max_examples=300)
@given(TYPED_VALUES)
def test_a_value_of_any_generated_type_reads_back_equal_or_is_refused_by_name(typed_value):
    kind, made = typed_value
    try:
        stored = Codec(kind.annotation).store(made, "It")
    except UsageError as refusal:
        assert kind.may_be_refused
        assert "item" in str(refusal)
    else:
        assert Codec(kind.annotation).load(*json.loads(json.dumps([stored.json, stored.exact]))) == made


@QUICK
@given(TYPED_VALUES.filter(lambda typed_value: not typed_value[0].may_be_refused))
def test_it_passes_through_a_whole_run_unchanged(typed_value):
    kind, made = typed_value
    received = []

    @tool(effect="write")
    async def echo(value: kind.annotation) -> kind.annotation:
        received.append(value)
        return value

    @workflow
    async def flow(value: kind.annotation) -> kind.annotation:
        received.extend([value, result := await echo(value)])
        await ask("Go on?", bool)
        return result

    async def run_it():
        async with Runtime(":memory:", strict=True) as runtime:
            run = await answer(runtime, await runtime.run(flow, made), "approve")
            return await answer(runtime, run, "answer", value=True)

    assert block(run_it()).output == made
    assert len(received) >= 5
    assert all(each == made for each in received)


class Booking(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    at: FutureDatetime


async def test_what_a_model_writes_is_validated_once_for_the_life_of_the_run(runtime):
    booked, at = [], datetime.now(UTC) + timedelta(days=1)

    @tool(effect="write")
    def book(booking: Booking) -> None:
        booked.append(booking)

    clerk = scripted(
        "clerk", [Call("book", booking={"cents": 7, "at": at.isoformat()}), "Done."], tools=[book]
    )
    run = await runtime.run(clerk, "Book it.")
    shown = run.requests[0].arguments["booking"]
    assert (await answer(runtime, run, "approve")).output == "Done."
    assert [(str(each.id), each.cents) for each in booked] == [(shown["id"], 700)]


async def test_a_limit_that_depends_on_the_time_is_not_applied_again_on_replay(runtime):
    is_open = [True]

    def while_open(seat):
        assert is_open, "too late"
        return seat

    class Seat(BaseModel):
        number: Annotated[int, AfterValidator(while_open)]

    reader = scripted("reader", ['{"number": 4}'], output=Seat)

    @workflow
    async def seat(asked: Seat) -> int:
        offered = await reader("Which seat?")
        await ask("Go on?", bool)
        return asked.number + offered.number

    run = await runtime.run(seat, Seat(number=3))
    is_open.clear()
    assert (await answer(runtime, run, "answer", value=True)).output == 7


async def test_an_amount_that_becomes_text_for_want_of_a_type_is_a_warning(runtime):
    price = tool(lambda sku: {"total": Decimal(5)}, effect="read", name="price")
    run = await runtime.run(price, "A")
    assert run.output == {"total": "5"}
    assert "`total` becomes text" in run.warnings[0]


def sqlite_rows():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    rows = db.execute("SELECT 'A-1' AS id, 7 AS total").fetchall()
    db.close()
    return rows


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: {"mean": numpy.float32(1.5), "n": numpy.int64(3)}, {"mean": 1.5, "n": 3}),
        (lambda: numpy.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        (lambda: numpy.array(["2026-01-02"], dtype="datetime64[D]"), ["2026-01-02"]),
        (
            lambda: pandas.DataFrame({"a": [1, 2], "b": ["x", None]}),
            [{"a": 1, "b": "x"}, {"a": 2, "b": None}],
        ),
        (lambda: pandas.DataFrame({"id": ["A"], "n": [1]}).set_index("id"), [{"id": "A", "n": 1}]),
        (lambda: pandas.Series({"a": 1.5, "b": None}), {"a": 1.5, "b": None}),
        (sqlite_rows, [{"id": "A-1", "total": 7}]),
    ],
)
async def test_arrays_frames_and_rows_reach_a_model_as_json(runtime, make, shown):
    analyst = scripted("analyst", [Call("query"), "Done."], tools=[tool(make, effect="read", name="query")])
    assert (await runtime.run(analyst, "Look.")).output == "Done."
    assert json.loads(seen(analyst).splitlines()[-1]) == shown


class Patch(BaseModel):
    city: str | None = None
    phone: str | None = None


@pytest.mark.parametrize("input", ["one", "several"])
async def test_a_field_that_was_left_unset_stays_unset(runtime, input):
    sent = []

    def one(patches: dict[str, list[Patch]]) -> None:
        sent.append(patches["C-1"][0].model_dump(exclude_unset=True))

    def several(patches: dict[str, list[Patch]], reason: str = "") -> None:
        one(patches)

    patches = {"C-1": [Patch(city="Leeds")]}
    given = (one, patches) if input == "one" else (several, {"patches": patches})
    await answer(runtime, await runtime.run(tool(given[0], effect="write"), given[1]), "approve")
    assert sent == [{"city": "Leeds"}]


async def test_a_time_keeps_its_zone_across_a_change_of_the_clocks(runtime):
    @workflow
    async def next_day(at: datetime) -> datetime:
        return at + timedelta(days=1)

    london = ZoneInfo("Europe/London")
    run = await runtime.run(next_day, datetime(2026, 3, 28, 9, tzinfo=london))
    assert run.output == datetime(2026, 3, 29, 9, tzinfo=london)


async def test_amounts_in_an_untyped_set_are_a_warning_too(runtime):
    run = await runtime.run(tool(lambda sku: {Decimal(5)}, effect="read", name="prices"), "A")
    assert "becomes text" in run.warnings[0]


def nested(depth):
    return {"in": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize("note", ["half \ud83d", nested(300)], ids=["surrogate", "deep"])
async def test_arguments_that_cannot_be_stored_go_back_to_the_model_and_not_to_the_tool(runtime, note):
    kept = []
    keep = tool(lambda note: kept.append(note), effect="write", name="keep", needs_approval=False)
    clerk = scripted(
        "clerk", [Reply("", (ToolCall("c", "keep", {"note": note}),)), "Done \ud83d"], tools=[keep]
    )
    assert (await runtime.run(clerk, "Go.")).output == "Done \ufffd"
    assert "Invalid arguments" in seen(clerk)
    assert kept == []
