"""Plays a conversation with a desk, in a shop of its own, as the customer and as staff.

The customer confirms whatever is offered if they came for a remedy, so their care saves no desk.
"""

import asyncio
import contextvars
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from remit import Request, Run, Runtime, tool
from remit.technova import Shop, agent_support, support
from remit.technova.team.roles import AGENT_MODEL

MODEL = os.environ.get("DESK_MODEL", AGENT_MODEL)
MAX_REQUESTS = 6


@dataclass(frozen=True)
class Conversation:
    """`order` and `wants` are the customer's answers, and `staff` is the one decision that staff expect."""

    customer: str
    messages: list[str]
    order: str
    wants: str
    staff: str | None


@dataclass
class Result:
    """`payouts` and `tickets` come from the shop's own tables."""

    replies: list[str]
    payouts: list[str]
    tickets: list[str]
    left_waiting: list[str]
    questions: int = 0
    confirmations: int = 0
    tokens: int = 0
    seconds: float = 0


@tool(effect="read", timeout=3600)
async def agents(conversation: Conversation) -> Result:
    """Play it with the agent desk."""
    return await asyncio.create_task(play(conversation, as_chat=True), context=contextvars.Context())


@tool(effect="read", timeout=3600)
async def rules(conversation: Conversation) -> Result:
    """Play it with the rules desk."""
    return await asyncio.create_task(play(conversation, as_chat=False), context=contextvars.Context())


async def play(conversation: Conversation, *, as_chat: bool) -> Result:
    result, context = Result([], [], [], []), {"customer": conversation.customer}
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder, "shop.db"))
        async with Runtime(":memory:", [support, agent_support], deps=shop, models=MODEL) as runtime:
            chat = runtime.chat(agent_support, "chat", subject=conversation.customer, context=context)
            began = time.monotonic()
            for text in conversation.messages:
                run = await (chat.send(text) if as_chat else runtime.run(support, text, context=context))
                run = await see_through(runtime, run, conversation, result)
                result.replies.append(run.output or "")
                result.left_waiting += [request.message for request in run.requests]
                result.tokens += run.usage.tokens
            result.seconds = time.monotonic() - began
        for payout in shop.payouts():
            is_in_full = payout.amount == shop.order(payout.order_id, payout.customer).paid
            result.payouts.append(f"{payout.kind} {payout.order_id}{'' if is_in_full else ' in part'}")
        result.tickets = [ticket.team for ticket in shop.tickets()]
    return result


async def see_through(runtime: Runtime, run: Run, conversation: Conversation, result: Result) -> Run:
    for _ in range(MAX_REQUESTS):
        if not run.requests or not (decision := decide(run.requests[0], conversation, result)):
            break
        choice, value = decision
        by = "customer" if run.requests[0].audience == "user" else "staff"
        await runtime.decide(run.requests[0].id, choice, value=value, by=by)
        run = await runtime.resume(run.id)
    return run


def decide(request: Request, conversation: Conversation, result: Result) -> tuple[str, str | None] | None:
    if request.kind == "question":
        result.questions += 1
        _, is_about_the_remedy, offers = request.message.partition("What would you like")
        if not is_about_the_remedy:
            return "answer", conversation.order or "I do not have one."
        return "answer", conversation.wants if conversation.wants in offers else "nothing"
    if request.audience == "user":
        result.confirmations += 1
        return "reject" if conversation.wants == "nothing" else "approve", None
    return (conversation.staff, None) if conversation.staff in request.options else None


def right_outcome(run: Run, case) -> str | None:
    """A check for `remit eval`. A request that staff did not expect is left waiting, and so fails."""
    result, expected = run.output, case.expected
    if result.payouts != [expected["pays"]] * bool(expected["pays"]):
        return f"It paid {result.payouts}. {result.left_waiting or result.replies}"
    if result.tickets != [expected["ticket"]] * bool(expected["ticket"]):
        return f"Its tickets were {result.tickets}. {result.left_waiting or result.replies}"
    if bool(result.left_waiting) != expected["waits"]:
        return f"It was left with {result.left_waiting or result.replies}"
    if expected["says"] and not any(words in result.replies[-1].lower() for words in expected["says"]):
        return f"It said {result.replies[-1]!r}"
    return None
