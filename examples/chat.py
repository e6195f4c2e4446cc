"""An airline desk that remembers its chat: `python examples/chat.py [MODEL]`. Stop it, and start it again."""

import sys
from decimal import Decimal

from common import MODEL

from remit import Agent, Approval, Context, Runtime, tool


def is_over_150_in_all(ctx: Context, amount: Decimal) -> bool:
    return amount + sum(write.arguments["amount"] for write in ctx.writes) > 150


@tool(
    effect="write",
    guard=lambda amount: amount > 0,
    approvals=[Approval("user"), Approval("supervisor", when=is_over_150_in_all)],
    summary=lambda booking, amount: f"Send a voucher for ${amount} on booking {booking}?",
)
def send_voucher(booking: str, amount: Decimal) -> str:
    """Send the passenger a voucher."""
    return f"A voucher for ${amount} is on its way."


desk = Agent("desk", MODEL, instructions="You help an airline's passengers. Be brief.", tools=[send_voucher])
runtime = Runtime("chat.db", [desk])


def talk(runtime, read=input):
    chat, shown = runtime.sync.chat(desk, "ann/1", subject="ann"), set()
    while True:
        for message in chat.messages():
            if message.id not in shown:
                shown.add(message.id)
                print(f"{message.role}: {ascii(message.text)[1:-1]}")  # no control characters
        if requests := chat.requests():
            run = chat.decide(
                requests[0].id, "approve" if read("Type yes to confirm: ") == "yes" else "reject"
            )
        elif text := read("> ").strip():
            run = chat.send(text)
        else:
            return
        if any(request.audience == "supervisor" for request in run.requests):
            print("A supervisor will decide. You can talk on, or be them: remit inbox --app chat:runtime")
        elif run.error or run.stop:
            print(f"That message was not answered: {run.error or run.stop.message!a}")


if __name__ == "__main__":
    talk(Runtime("chat.db", [desk], models=sys.argv[1] if sys.argv[1:] else None))
