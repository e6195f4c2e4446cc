"""A scripted desk for the tests of chats. A message such as "pay 100" makes its model call that tool."""

from decimal import Decimal
from itertools import pairwise

from remit import Agent, Context, tool
from remit.models import ToolResult
from remit.testing import Call, ScriptedModel


def obey(request):
    last = request.messages[-1]
    if isinstance(last, ToolResult):
        return f"Outcome: {last.text}"
    name, _, amount = last.text.partition("\n")[0].partition(" ")
    if name in [each.name for each in request.tools] and amount:
        return Call(name, amount=amount)
    return f"You said: {last.text[:50]}"


def over_150(ctx: Context, amount):
    return amount + sum(write.arguments["amount"] for write in ctx.writes) > 150


def desk(script=obey, *, agent=None, **options):
    """The agent, and the amounts that it really paid."""
    paid = []

    @tool(**{"effect": "write", "needs_approval": over_150} | options)
    async def pay(amount: Decimal) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return Agent("desk", ScriptedModel(script), tools=[pay], **agent or {}), paid


async def said(chat):
    return [(each.role, each.text) for each in await chat.messages()]


def assert_well_formed(request):
    """As providers want it: a user first, no two replies in a row, and each call followed by its result."""
    roles = [message.role for message in request.messages]
    assert roles[0] == "user" and roles[-1] != "assistant"
    assert ("assistant", "assistant") not in pairwise(roles)
    open_calls, ids = [], set()
    for message in request.messages:
        if isinstance(message, ToolResult):
            assert message.call_id == open_calls.pop(0)
            continue
        assert not open_calls
        open_calls = [call.id for call in getattr(message, "calls", ())]
        assert ids.isdisjoint(open_calls)
        ids.update(open_calls)
