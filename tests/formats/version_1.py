"""The program that made store_1/, with `python -m tests.formats.version_1`.

Users have stores like it, so neither this file nor that folder may change. A new format gets its own pair.
"""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

import remit
from remit import (
    Agent,
    Budget,
    Contract,
    Conversation,
    Pool,
    Runtime,
    ask,
    escalate,
    patterns,
    tool,
    workflow,
)
from remit.memory import remember
from remit.models import Price
from remit.technova import CUSTOMER, SAMPLES, Shop, support
from remit.testing import Call, ScriptedModel
from tests.technova.script import desk_model

FOLDER = Path(__file__).with_name("store_1")
MAKING = __name__ == "__main__"
effects = []


class Order(BaseModel):
    id: str
    paid: Decimal
    weight: float
    tags: set[str]
    placed: date


@tool(effect="write", lock=lambda order: order.id, snapshot=lambda order: order)
def refund(order: Order) -> str:
    effects.append(f"refund {order.id}")
    return "Refunded."


@tool(effect="write", needs_approval=False)
def post(parcel: str) -> str:
    if MAKING:
        os._exit(0) if parcel == "crash" else 1 / 0
    effects.append(f"post {parcel}")
    return "Posted."


@tool(effect="read")
def weigh(parcel: str) -> float:
    return 1 / 0 if MAKING else 2.5


def order(id):
    return Order(id=id, paid="740.50", weight=1e-7, tags={"é", "b"}, placed=date(2026, 1, 2))


def agent(name, *script, **options):
    def respond(request):
        effects.append(f"{name} turn {request.turn}")
        return script[min(request.turn, len(script) - 1)]

    return Agent(name, ScriptedModel(respond, price=Price(3, 15)), **options)


billing = agent("billing", Call("refund", order=order("A-1")), "It is paid.", tools=[refund])
lead = agent("lead", Call("billing", objective="Refund", must_find=["it"]), "Done.", tools=[billing])
talker = agent("talker", "yes")
REPORT = patterns.Report([patterns.Finding("A fact.", "a file", 1)])
PATTERNS = [
    patterns.chain(talker, patterns.gate(bool), talker),
    patterns.route(agent("sorter", "one"), {"one": talker, "two": talker}),
    patterns.parallel({"a": talker, "b": agent("other", "no")}),
    patterns.vote([agent(name, patterns.Vote("yes")) for name in "xyz"]),
    patterns.plan(agent("planner", patterns.Plan([patterns.PlanStep("s", "talker", "Talk")])), [talker]),
    patterns.refine(talker, agent("critic", patterns.Verdict("Fine.", True))),
    patterns.supervise(
        talker, [agent("finder", REPORT)], template=[patterns.Subtask("finder", "Find", ["it"], "The rest")]
    ),
    patterns.handoff([agent("peer", patterns.Handoff("Over.", "done")), talker]),
    patterns.swarm([agent("member", patterns.Contribution("Fixed."))]),
]


@workflow(budget=Budget(usd=1), contract=Contract("rules", "1", "Be brief."))
async def approval(text: str) -> str:
    return await lead(text)


@workflow
async def escalation(id: str) -> str:
    await escalate("Unclear.", {"refund": refund.propose(order(id)), "deny": None})
    return await refund(order(id))


@workflow
async def question(text: str) -> str:
    for pattern in PATTERNS:
        await pattern(text)
    await talker.chat(Conversation().add(text))
    await remember("city", "Leeds", source="them", expires=timedelta(days=36_500))
    return f"{await ask(f'Is it {remit.random().random()} at {remit.now()}?', int)} it is"


@workflow(budget=Budget(model_calls=1, when_spent="ask"))
async def budget(text: str) -> str:
    return await talker(await talker(text))


@workflow
async def sleep(seconds: int) -> str:
    return await asyncio.sleep(seconds, "Awake.")


def runtime(folder):
    workflows = [approval, escalation, question, budget, sleep, post, weigh, talker, support]
    models = dict.fromkeys(["router", "reader", "drafter"], desk_model())
    pools = [Pool("all", model_calls=1000)]
    return Runtime(folder / "runs.db", workflows, deps=Shop(folder / "shop.db"), models=models, pools=pools)


async def make(folder):
    store = runtime(folder)
    runs = {
        "approval": (approval, "Refund me, Zoë said."),
        "escalation": (escalation, "A-2"),
        "question": (question, "Hello"),
        "budget": (budget, "Hello"),
        "sleep": (sleep, 61),
        "unknown": (post, "parcel"),
        "failed": (weigh, "parcel"),
        "done": (talker, "Hello"),
    }
    for id, (step, input) in runs.items():
        await store.run(step, input, id=id, subject="C-1")
    await store.run(support, SAMPLES[2], id="desk", context={"customer": CUSTOMER})
    await store.start(talker, "Hello", id="queued", queue=True)
    await store.run(post, "crash", id="crashed")


if MAKING and sys.argv[1:]:
    asyncio.run(make(Path(sys.argv[1])))
elif MAKING:
    FOLDER.mkdir()
    with TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", __spec__.name, scratch], check=True)
        for name in ("runs.db", "shop.db"):
            sqlite3.connect(Path(scratch, name)).execute("PRAGMA wal_checkpoint(TRUNCATE)")
            shutil.copyfile(Path(scratch, name), FOLDER / name)
