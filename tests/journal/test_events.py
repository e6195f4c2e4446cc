import json
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from remit import Request, StopReason, Usage
from remit.journal import calls, events
from remit.journal.encoding import decode, dumps, encode
from tests.properties import JSON, QUICK

ROOT = Path(__file__).parents[2]

text, count = st.text(max_size=8), st.integers(0, 10**6)
seconds = st.floats(0, 4e9)
objects = st.dictionaries(text, JSON, max_size=3)
moments = st.datetimes(datetime(2000, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
money = st.decimals(0, 1000, places=8) | st.just(Decimal("1E-12"))
usages = st.builds(Usage, count, count, usd=money, model_calls=count, overrun_usd=money)


def maybe(strategy):
    return st.none() | strategy


intents = st.builds(
    calls.Intent,
    st.sampled_from(["write", "idempotent"]),
    text,
    st.booleans(),
    maybe(text),
    maybe(st.tuples(text)),
    undoes=maybe(text),
)
requests = st.builds(
    Request,
    text,
    text,
    st.sampled_from(["approval", "escalation", "question", "unknown_outcome", "budget"]),
    text,
    st.lists(text, max_size=2),
    objects,
    maybe(text),
    maybe(objects),
    maybe(moments),
    maybe(text),
    maybe(text),
    moments,
    chat=maybe(text),
    schemas=objects,
    follows=maybe(text),
)
actions = st.one_of(
    st.builds(calls.ToolUse, objects, maybe(intents), maybe(objects)),
    st.builds(calls.EventWait, text, maybe(seconds), maybe(objects), st.booleans()),
    st.builds(calls.ModelUse, text, usages),
    requests,
    st.sampled_from(get_args(calls.Helper)),
)
errors = st.recursive(
    st.builds(
        calls.StoredError,
        st.lists(text, max_size=2),
        text,
        st.lists(JSON, max_size=2),
        objects,
        lost=st.dictionaries(text, objects, max_size=1),
        traceback=maybe(text),
    ),
    lambda inner: st.builds(calls.StoredError, st.just([]), text, st.just([]), st.just({}), st.lists(inner)),
    max_leaves=3,
)
successes = st.builds(calls.Succeeded, JSON, problem=maybe(text), exact=maybe(objects)) | st.builds(
    calls.Succeeded, has_value=st.just(False)
)
next_steps = st.one_of(
    st.builds(calls.Pause, seconds),
    st.just(calls.FallBack()),
    st.just(calls.TakenOver()),
    st.builds(calls.PoolSpent, st.sampled_from(StopReason), text),
)
outcomes = st.one_of(
    successes,
    st.builds(calls.Failed, errors, maybe(next_steps)),
    st.builds(calls.Unknown, maybe(text), st.sampled_from(calls.Doubt)),
    st.just(calls.NotRun()),
    st.builds(calls.Reconciled, st.just(True), successes),
    st.builds(calls.Reconciled, maybe(st.just(False)), st.none(), maybe(text), st.booleans(), maybe(seconds)),
)
an_input = {"at": seconds, "active": seconds}
an_output = {"after": count}
FIELDS = {
    events.Created: {
        "at": seconds,
        "input": JSON,
        "context": JSON,
        "exact_input": maybe(objects),
        "exact_context": maybe(objects),
        "budgets": st.lists(objects, max_size=2),
        "chat": maybe(text),
        "is_guarded": ...,
    },
    events.Cancelled: an_input,
    events.CaughtUp: {"at": seconds, "taken_over": ...},
    events.Posted: an_output,
    events.Wake: an_input,
    events.Result: an_input
    | {
        "outcome": outcomes,
        "usage": maybe(usages),
        "frees": maybe(text),
        "reused": ...,
        "original": maybe(count),
    },
    events.Retry: an_input | {"budget": st.just({"tokens": 5}), "spent": ..., "by": ...},
    events.Call: an_output | {"action": actions, "reused": ...},
    events.Dropped: an_output | {"usage": maybe(usages)},
    events.Settled: an_output,
    events.CarriedOut: an_output | {"write": ..., "reused": ..., "error": ...},
    events.Entered: an_output | {"setup": objects},
    events.Exited: an_output | {"status": ..., "message": ...},
    events.Recorded: an_output | {"value": JSON},
    events.Note: an_output | {"details": objects},
    events.LimitHit: an_output,
    events.Warned: an_output,
    events.Remembered: an_output | {"value": JSON, "stored_at": seconds, "expires_at": maybe(seconds)},
    events.Forgot: an_output,
    events.End: an_input
    | {
        "status": st.just("done"),
        "output": JSON,
        "exact_output": maybe(objects),
        "stop": maybe(st.builds(events.Stop, text, text, JSON, st.lists(text))),
        "error": ...,
        "traceback": ...,
        "remark": ...,
        "retry": maybe(st.builds(events.RetryPoint, handler_writes=..., undone=..., spent=...)),
    },
}


def test_the_property_covers_every_kind_of_event():
    assert set(FIELDS) == set(get_args(events.Event))


@QUICK
@given(st.tuples(*(st.builds(kind, seq=count, **fields) for kind, fields in FIELDS.items())))
def test_every_event_comes_back_from_the_store_as_it_was(one_of_each):
    for event in one_of_each:
        assert decode(json.loads(dumps(encode(event)))) == event


def test_the_events_of_format_1_keep_all_that_they_held():
    for stored in json.loads((ROOT / "tests/formats/journal_1.json").read_text())["events"]:
        again = encode(decode(stored))
        assert {name: again[name] for name in stored} == stored


TYPOS = """
from remit.controls.verdicts import Og
from remit.journal.calls import Doubt, Intent, Unknown
from remit.journal.events import Result

def mistyped(result: Result, intent: Intent, unknown: Unknown) -> None:
    result.freees = intent.key
    print(intent.efect)
    print(intent.effect == "writ")
    print(unknown.doubt is Doubt.RUNING)
"""


def test_a_typo_in_what_the_promises_rest_on_fails_the_type_checker(tmp_path):
    (tmp_path / "typos.py").write_text(TYPOS)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", tmp_path / "typos.py"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert {int(line.split(":")[1]) for line in found.splitlines() if ": error:" in line} == {2, 7, 8, 9, 10}
