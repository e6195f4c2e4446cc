"""The script that every framework's model follows, and the effects that are counted outside them.

Each `with_*.py` offers those of these things that its trials need:

    looper(store)   an async context that gives `run(id, turns)`; with no store, nothing is kept
    resumer(store)  one that gives `start(id, turns)`, which returns a question, and `resume(id, question)`
    waiter(store)   one that gives `run(id, count)`, which answers a run's questions and returns their number
    payer(store)    one that gives `start()`, which returns an approval's id, `approve(id)` and `recover(id)`
    chatter(store)  one that gives `send(text)`, which returns the reply
    plain(tool)     an async function that gives a task to a new agent with that tool
    team(limit)     runs 20 sub-agents at once, under the widest limit on model calls that it has
"""

import asyncio
import os
import secrets
import signal
from collections import Counter

SUB_AGENTS = 20
counts = Counter()
model_seconds = 0.01
"""How long the model takes to answer a lead or a sub-agent. In every other task it is instant."""


def chat_text(number, length):
    """No two are alike, so that a store cannot share them."""
    return f"{number} ".ljust(length, "x")


def chat_reply(history):
    counts["history"] = len(history)
    return chat_text(len(history), 900)


async def fetch(page: int) -> str:
    """Fetch a page."""
    counts["fetch"] += 1
    return f"{page:>1024}"


async def pay(amount: int) -> str:
    """Pay an amount."""
    await asyncio.sleep(0.5)
    with open("payments", "a") as file:
        file.write(f"{amount}\n")
    if os.environ.get("DIE_AFTER_PAYING"):
        os.kill(os.getpid(), signal.SIGKILL)
    return "Paid."


async def calls(task, turn):
    """The tool calls that a model makes, as (id, name, arguments). With none, it answers.

    `task` is the first message, and `turn` is the number of its earlier replies.
    """
    if task.isdigit():
        return [(f"c{turn}", "fetch", {"page": turn})] * (turn < int(task))
    if task == "pay":  # only the first of the two is ever approved
        return [(f"c{turn}", "pay", {"amount": 100 * (turn + 1)})] * (turn < 2)
    if task.startswith("Refund"):
        return [(f"c{secrets.token_hex(4)}", "refund", {"order_id": "A-1", "amount": 740})] * (turn == 0)
    if task == "pay once":
        return [(f"c{secrets.token_hex(4)}", "pay", {"amount": 100})] * (turn == 0)
    counts["model"] += 1
    await asyncio.sleep(model_seconds)
    if task == "lead":
        return [(f"c{n}", "helper", {"task": f"part {n}"}) for n in range(SUB_AGENTS)] * (turn == 0)
    return [(f"c{turn}", "fetch", {"page": turn})] * (turn < 4)
