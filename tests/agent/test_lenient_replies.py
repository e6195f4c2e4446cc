import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from remit import Stopped, tool
from remit.models import Reply, ToolCall
from remit.models.replies import Thinking, without_thinking
from remit.testing import Call
from tests.helpers import payer, scripted


class Place(BaseModel):
    town: str
    fee: Decimal = Decimal(0)


@pytest.mark.parametrize(
    "text",
    [
        'Sure! {"town": "Leeds"} Anything else?',
        'As in [1]:\n```json\n{"town": "Leeds"}\n```\nDone.',
        '<think>Perhaps {"town": "York"}.</think>{"town": "Leeds"}',
        '```{"town": "Leeds"}```',
    ],
)
async def test_the_one_json_value_in_a_reply_is_the_answer(text):
    assert await scripted("a", [text], output=Place)("go") == Place(town="Leeds")


@pytest.mark.parametrize(
    "text",
    [
        'Either {"town": "Leeds"} or {"town": "York"}.',
        '```json\n{"town": "Leeds"}\n```\nNo, wait: {"town": "York"}',
        '{"old": {"town": "Leeds"}, "new": {"town": "Yo',
        'They are [{"town": "Leeds"}, "and more"].',
        '{"town": "Leeds", "town": "York"}',
    ],
)
async def test_an_answer_is_never_chosen_from_several_or_from_a_broken_one(text):
    with pytest.raises(Stopped, match="must be JSON"):
        await scripted("a", [text], output=Place)("go")


async def test_an_answer_keeps_every_digit():
    place = await scripted("a", ['{"town": "Leeds", "fee": 12345678901234567.89}'], output=Place)("go")
    assert place.fee == Decimal("12345678901234567.89")


async def test_nested_arguments_that_come_as_text_are_decoded_only_where_text_is_not_valid():
    got = []

    @tool(effect="read")
    def route(stops: list[Place], to: Place | None, note: str, either: str | list[int]) -> str:
        got.append((stops, to, note, either))
        return "ok"

    call = Call("route", stops=r'["{\"town\": \"York\"}"]', to='{"town": "[1]"}', note="[2]", either="[3]")
    await scripted("a", [call, "ok"], tools=[route])("go")
    assert got == [([Place(town="York")], Place(town="[1]"), "[2]", "[3]")]


@pytest.mark.parametrize(
    "arguments",
    ['{"amount": 5', '{"amount": 5,}', "{'amount': 5}", '{"amount": 5, "amount": 500}', 'Pay {"amount": 5}'],
)
async def test_a_writes_arguments_are_never_repaired(arguments):
    pay, paid = payer(needs_approval=False)
    agent = scripted("a", [Reply(calls=(ToolCall("c", "pay", arguments),)), "ok"], tools=[pay])
    await agent("go")
    assert paid == [] and "Invalid arguments" in agent.model.requests[-1].messages[-1].text


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</th", "ink>", "a", " ", "\n"])), st.booleans())
def test_streamed_text_is_the_same_however_it_is_split(pieces, may_lack_opening):
    shown = []
    thinking = Thinking(shown.append, may_lack_opening=may_lack_opening)
    for piece in pieces:
        thinking.feed(piece)
    thinking.end()
    assert "".join(shown) == without_thinking("".join(pieces), may_lack_opening=may_lack_opening)


async def test_a_schema_that_is_only_repeated_is_not_an_answer_of_defaults():
    class Verdict(BaseModel):
        fraud: bool = False

    with pytest.raises(Stopped, match="the schema itself"):
        await scripted("a", [json.dumps(Verdict.model_json_schema())], output=Verdict)("go")


class Findings(BaseModel):
    issues: list[str] = []


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (list[int], "Pay invoices [17, 23].\n\n[1] Payments policy"),
        (list[str], "Still to refund:\n[ ] order A"),
        (int, "The invoice says\n```\n5000\n```\nbut the right amount is 50."),
        (Place, 'Maybe {"town": "York"}? No.</think> I cannot say.'),
        (Place, '<thinking>{"town": "York"}</thinking>I cannot say.'),
        (Place, '"town": "Leeds", "was": {"town": "York"}}'),
        (Findings, "I found fraud, and the tool returned {}."),
        (Findings, '{"result": {"issues": ["fraud"]}}'),
    ],
)
async def test_json_that_is_not_the_answer_is_not_taken_for_it(output, text):
    with pytest.raises(Stopped, match="must be JSON"):
        await scripted("a", [text], output=output)("go")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"to": {"town": "York", "fees": 5}, "boxes": 1}, "no field 'fees'"),
        ({"to": {"town": "York"}, "boxes": True}, "true is not a number"),
    ],
)
async def test_a_write_does_not_run_with_a_value_that_validation_would_drop_or_change(arguments, problem):
    sent = []

    @tool(effect="write", needs_approval=False)
    def ship(to: Place, boxes: int, insured: bool = False) -> None:
        sent.append((to, boxes, insured))

    good = Call("ship", to={"town": "Leeds"}, boxes=2, insured=True)
    agent = scripted("a", [Call("ship", **arguments), good, "ok"], tools=[ship])
    await agent("go")
    assert sent == [(Place(town="Leeds"), 2, True)] and problem in agent.model.requests[1].messages[-1].text
