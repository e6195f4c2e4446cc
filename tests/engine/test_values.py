import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from remit.engine.codec import Codec
from remit.engine.values import digest
from remit.journal.encoding import dumps
from tests.properties import JSON, QUICK


def reordered(value, rng):
    if isinstance(value, dict):
        return {key: reordered(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [reordered(item, rng) for item in value] if isinstance(value, list) else value


@QUICK
@given(JSON, st.randoms())
def test_a_digest_ignores_the_order_of_keys_and_survives_storage(value, rng):
    assert digest(value) == digest(reordered(value, rng)) == digest(json.loads(dumps(value)))


@QUICK
@given(JSON, JSON)
def test_json_values_share_a_digest_only_if_they_are_the_same(one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (digest(one) == digest(other)) == same
    assert digest([one], other) != digest([one, other])


@QUICK
@given(st.decimals(-(10**9), 10**9, places=4).filter(bool), st.integers(1, 6))
def test_an_amount_has_one_digest_however_many_zeros_it_ends_in(amount, zeros):
    assert digest(amount) == digest(Decimal(f"{amount:f}{'0' * zeros}")) == digest(amount.normalize())
    assert digest(amount) != digest(amount * 10)


def test_a_digest_is_the_same_in_every_process_and_release():
    code = "from remit.engine.values import digest; print(digest({'a', 'b', 'c'}, {'n': 1.5}, None))"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )
        assert printed.stdout.strip() == "9807e1ca4fbc9bc79b53236b"


@dataclass
class Item:
    name: str
    count: int


class Order(BaseModel):
    id: UUID
    items: list[Item]
    note: str | None


ATOMS = {
    str: st.text(max_size=8),
    int: st.integers(),
    bool: st.booleans(),
    float: st.floats(allow_nan=False),
    bytes: st.binary(max_size=8),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False),
    date: st.dates(),
    datetime: st.datetimes(),
    timedelta: st.timedeltas(timedelta(days=-9999), timedelta(days=9999)),
    frozenset[str]: st.frozensets(st.text(max_size=3), max_size=3),
    Order: st.builds(Order, items=st.lists(st.builds(Item), max_size=2)),
}


def containers(typed):
    """Each is a type, with a strategy for its values."""
    return st.one_of(
        typed.map(lambda pair: (list[pair[0]], st.lists(pair[1], max_size=3))),
        typed.map(
            lambda pair: (dict[str, pair[0]], st.dictionaries(st.text(max_size=3), pair[1], max_size=3))
        ),
        typed.map(lambda pair: (pair[0] | None, st.none() | pair[1])),
        st.tuples(typed, typed).map(
            lambda two: (tuple[two[0][0], two[1][0]], st.tuples(two[0][1], two[1][1]))
        ),
    )


@QUICK
@given(st.recursive(st.sampled_from(list(ATOMS.items())), containers, max_leaves=4), st.data())
def test_a_value_comes_back_through_its_type_as_it_was(typed, data):
    codec, value = Codec(typed[0]), data.draw(typed[1])
    loaded = codec.load(json.loads(dumps(codec.dump(value, "It"))))
    assert loaded == value
    assert digest(loaded) == digest(value)
