"""Chat with the retail agent, or replay the recorded episodes through it."""

import argparse
import asyncio
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from remit import RemitError, Runtime
from retail.agent import BUDGET, desk
from retail.replay import episodes, replay
from retail.shop import Shop


def show(text):
    print("\n".join(repr(line)[1:-1] for line in str(text).splitlines()))  # no control characters


def read(prompt):
    try:
        return input(prompt)
    except EOFError:
        return ""


async def talk(folder, model):
    shop = Shop(folder)
    async with Runtime(":memory:", deps=shop, models=model, strict=True) as runtime:
        chat = runtime.chat(desk, "terminal", context={"policy": shop.policy}, budget=BUDGET)
        while (message := read("You: ")).strip():
            run = await chat.send(message)
            while requests := await chat.requests():
                show(requests[0].message)
                agreed = read("Type yes to confirm: ").strip().lower() == "yes"
                run = await chat.decide(requests[0].id, "approve" if agreed else "reject")
            show("That is with our staff." if run.requests else run.output or run.error or run.stop)


async def replay_all(folder):
    writes, changes = [], 0
    for number, messages in enumerate(episodes(folder)):
        made, shop = await replay(folder, number, messages)
        writes, changes = writes + made, changes + len(shop.changes)
    for write in writes:
        if write.refusal:
            show(f"Episode {write.episode}, {write.call.name}: {write.refusal}")
    print(
        f"{len(writes)} writes: {sum(bool(w.refusal) for w in writes)} refused, {changes} reached the shop."
    )
    print(f"{sum(w.lacked_a_source for w in writes if not w.refusal)} of those had an id with no source.")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="holds users.json, orders.json, products.json and policy.md")
parser.add_argument("--model", help="a model string")
parser.add_argument("--replay", action="store_true", help="use the folder's gpt-4o-episodes.json")
given = parser.parse_args()
try:
    asyncio.run(replay_all(given.folder) if given.replay else talk(given.folder, given.model))
except (RemitError, OSError) as error:
    sys.exit(str(error))
