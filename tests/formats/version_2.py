"""The program that made store_2/, with `python -m tests.formats.version_2`.

Users have stores like it, so once format 2 is released neither this file nor that folder may change. It uses
only the public API. Beside the store, the folder has:

    effects.txt   what the tools really did, one line each, written by the tools and not by Remit
    journal.json  the exported journal of the run "claimed"
    notes.json    when the store was made, and two of the console's cookies
"""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from pydantic import BaseModel

from remit import (
    Agent,
    Approval,
    Budget,
    Cap,
    Context,
    Pool,
    Runtime,
    ToolError,
    ask,
    escalate,
    saga,
    tool,
    wait_for_event,
    workflow,
)
from remit.console import User, create_app
from remit.memory import recall, remember
from remit.models import Price, ToolResult
from remit.testing import Call, ScriptedModel

FOLDER = Path(__file__).with_name("store_2")
MAKING = __name__ == "__main__"
TOKENS = {"a-made-up-token": User("dana", "decide")}
MANUAL = " ".join(f"Rule {number} is short." for number in range(200))
"""Long enough to be stored apart from the journal."""
MANY_CALLS = 500
"""A worker adds spend up by day once there are this many model calls."""

model_requests = []


def record(ctx, effect):
    with open(ctx.deps, "a", encoding="utf-8") as effects:
        print(effect, file=effects)


# Tools


class Order(BaseModel):
    id: str
    paid: Decimal
    placed: date


def order(id):
    return Order(id=id, paid="740.50", placed=date(2026, 1, 2))


@tool(effect="read", vouches=lambda result: result.id)
async def look_up(ctx: Context, order_id: str) -> Order:
    record(ctx, f"look up {order_id}")
    return order(order_id)


@tool(effect="write", once=lambda order_id: order_id, needs_source=["order_id"])
async def refund(ctx: Context, order_id: str, amount: Decimal) -> str:
    record(ctx, f"refund {order_id} {amount}")
    return f"Refunded ${amount} on {order_id}."


@tool(effect="write", needs_approval=False)
async def open_case(ctx: Context, title: str) -> str:
    record(ctx, f"open case {title}")
    return "Opened."


@tool(effect="write")
async def replace(ctx: Context, order: Order) -> str:
    record(ctx, f"replace {order.id} worth {order.paid}")
    return "Replaced."


@tool(effect="write", approvals=[Approval("lead"), Approval("finance", count=2)])
async def wire(ctx: Context, amount: Decimal) -> str:
    record(ctx, f"wire {amount}")
    return "Wired."


DAILY = Cap("credits", 500, amount="amount", per="subject", window=timedelta(days=1), unit="$")


@tool(effect="write", needs_approval=False, caps=[DAILY])
async def credit(ctx: Context, amount: Decimal) -> str:
    record(ctx, f"credit {amount}")
    return "Credited."


@tool(effect="write", needs_approval=False, lock=lambda parcel: parcel, once=lambda parcel: parcel)
async def post(ctx: Context, parcel: str) -> str:
    if MAKING and parcel == "lost":
        raise TimeoutError("The courier did not answer.")
    record(ctx, f"post {parcel}")
    if MAKING:
        os._exit(0)
    return "Posted."


@tool(effect="write", needs_approval=False, lock=lambda parcel: parcel)
async def relabel(ctx: Context, parcel: str) -> str:
    record(ctx, f"relabel {parcel}")
    return "Relabelled."


@tool(effect="read")
async def weigh(parcel: str) -> float:
    if MAKING:
        raise ToolError("The scales are broken.")
    return 2.5


@tool(effect="read")
async def read_manual() -> str:
    return MANUAL if MAKING else "The manual has changed."


async def release(ctx: Context, item: str, result: str) -> None:
    record(ctx, f"release {item} ({result})")


@tool(effect="write", needs_approval=False, undo=release)
async def reserve(ctx: Context, item: str) -> str:
    record(ctx, f"reserve {item}")
    return f"hold on {item}"


@tool(effect="write", audience="user", summary=lambda amount: f"Take a voucher for ${amount}?")
async def send_voucher(ctx: Context, amount: int) -> str:
    record(ctx, f"voucher {amount}")
    return f"Sent a voucher for ${amount}."


@tool(effect="write", needs_approval=lambda amount: amount > 100)
async def pay(ctx: Context, amount: int) -> str:
    record(ctx, f"pay {amount}")
    return f"Paid ${amount}."


# Agents


def agent(name, reply, **options):
    def respond(request):
        model_requests.append((name, request))
        return reply(request)

    return Agent(name, ScriptedModel(respond, price=Price(3, 15)), **options)


def billing_reply(request):
    id = request.messages[0].text.split()[1]
    calls = [Call("look_up", order_id=id), Call("refund", order_id=id, amount="740.50")]
    return calls[request.turn] if request.turn < len(calls) else request.messages[-1].text


def desk_reply(request):
    last = request.messages[-1]
    if isinstance(last, ToolResult):
        return last.text
    if "$" in last.text:
        return Call("send_voucher", amount=int(last.text.partition("$")[2].rstrip(".")))
    return "I hear you."


billing = agent("billing", billing_reply, tools=[look_up, refund])
desk = agent("desk", desk_reply, tools=[send_voucher])
talker = agent("talker", lambda request: "Yes.")


# Workflows


@workflow(budget=Budget(usd=1))
async def claim(message: str) -> str:
    await open_case(message.split()[1])
    return await billing(message)


@workflow
async def damage(order_id: str) -> str:
    await open_case("damage")
    options = {"replace": replace.propose(order(order_id)), "deny": None}
    decision = await escalate("The photo is unclear.", options, deadline=timedelta(days=3), fallback="deny")
    return await replace(order(order_id)) if decision.choice == "replace" else "Denied."


@workflow
async def survey(town: str) -> str:
    await remember("town", town, source="the customer", expires=timedelta(days=365))
    manual = await read_manual()
    return f"{await ask('How many parcels came?', int)} came. {manual}"


@workflow
async def deliver(item: str) -> str:
    return f"The {item} goes to {await recall('town', str)}."


@workflow
async def payment(key: str) -> int:
    return await wait_for_event(key, type=int)


@workflow
async def trip(town: str) -> str:
    async with saga():
        await reserve(f"flight to {town}")
        await reserve(f"room in {town}")
        if not await wait_for_event(f"paid:{town}", type=bool, deadline=timedelta(days=3)):
            raise ValueError("The card was declined.")
    return "Booked."


@workflow
async def ship(parcel: str) -> float:
    await open_case("shipping")
    return await weigh(parcel)


@workflow(budget=Budget(model_calls=1, when_spent="ask"))
async def think_twice(text: str) -> str:
    return await talker(await talker(text))


@workflow
async def nap(seconds: int) -> str:
    return await asyncio.sleep(seconds, "Awake.")


@workflow(budget=Budget(model_calls=MANY_CALLS))
async def chatter(calls: int) -> None:
    for _ in range(calls):
        await talker("Hi")


WORKFLOWS = [claim, damage, survey, deliver, payment, trip, ship, think_twice, nap, chatter, desk, talker]
TOOLS = [refund, wire, credit, post, relabel, pay]
POOLS = [Pool("monthly", usd=1000, per="month"), Pool("each", model_calls=12, per="subject")]


def open_runtime(store, effects):
    return Runtime(store, [*WORKFLOWS, *TOOLS], deps=effects, pools=POOLS)


# Making the store


async def decide(runtime, run, choice, by):
    await runtime.decide(run.requests[0].id, choice, by=by)
    return await runtime.resume(run.id)


async def make_daily_totals(runtime, folder):
    """The long run only makes the worker add spend up. It is then erased, to keep the store small."""
    await runtime.run(chatter, 12, id="chatter", subject="talkative")
    async with Runtime(folder / "runs.db", [chatter]) as without_pools:
        await without_pools.run(chatter, MANY_CALLS, subject="passing")
        stop = asyncio.Event()
        asyncio.get_running_loop().call_later(3, stop.set)
        await without_pools.work(stop=stop)
    await runtime.erase("passing")


async def make_ended_runs(runtime):
    await runtime.run(talker, "Hi", id="stopped", subject="talkative")
    await runtime.run(talker, "Hello", id="done", subject="C-1")
    await runtime.run(ship, "box", id="failed", subject="C-1")
    await runtime.run(credit, 400, id="credited", subject="C-1")
    await runtime.run(trip, "Oslo", id="cancelled", subject="C-1")
    await runtime.cancel("cancelled", by="dana")
    for id, order_id, subject in [("refunded", "A-2", "C-1"), ("erased", "A-3", "C-gone")]:
        run = await runtime.run(refund, {"order_id": order_id, "amount": 25}, id=id, subject=subject)
        await decide(runtime, run, "approve", "dana")
    await runtime.erase("C-gone")
    run = await runtime.run(claim, "Refund A-6 please.", id="claimed", subject="C-1")
    await decide(runtime, run, "approve", "dana")


async def make_waiting_runs(runtime):
    runs = {
        "approval": (claim, "Refund A-1 please, said Zoë."),
        "escalation": (damage, "A-4"),
        "question": (survey, "Leeds"),
        "over the cap": (credit, 130),
        "unknown": (post, "lost"),
        "event": (payment, "invoice:1"),
        "saga": (trip, "Rome"),
        "budget": (think_twice, "Hello"),
        "sleep": (nap, 3600),
    }
    for id, (step, input) in runs.items():
        await runtime.run(step, input, id=id, subject="C-1")

    run = await runtime.run(wire, 5000, id="approvers", subject="C-1")
    run = await decide(runtime, run, "approve", "lee")
    await decide(runtime, run, "approve", "fay")

    run = await runtime.run(refund, {"order_id": "A-5", "amount": 90}, id="decided", subject="C-1")
    await runtime.decide(run.requests[0].id, "approve", by="dana", arguments={"amount": 60})

    await runtime.start(talker, "Hello", id="queued", subject="C-1", queue=True)
    await runtime.send_event("invoice:2", 55, id="evt_early")


async def make_chats(runtime):
    chat = runtime.chat(desk, "ann/1", subject="ann")
    await chat.send("My bag is late.", id="m1")
    run = await chat.send("I want $20.", id="m2")
    await chat.decide(run.requests[0].id, "approve")
    await chat.send("And $30.", id="m3")

    chat = runtime.chat(desk, "bob/1", subject="bob")
    await chat.send("I need a person.")
    await chat.take_over(by="dana")
    await chat.say("Dana here.", by="dana")


async def sign_in_twice_and_out_once(runtime):
    transport = httpx2.ASGITransport(create_app(runtime, tokens=TOKENS))
    cookies = {}
    for name in ("signed_in", "signed_out"):
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as browser:
            await browser.get("/sign-in?token=a-made-up-token")
            [cookies[name]] = [f"{key}={value}" for key, value in browser.cookies.items()]
            if name == "signed_out":
                await browser.post("/sign-out")
    return cookies


async def make_and_crash(folder):
    runtime = open_runtime(folder / "runs.db", folder / "effects.txt")
    await make_daily_totals(runtime, folder)
    await make_ended_runs(runtime)
    await make_waiting_runs(runtime)
    await make_chats(runtime)
    guarded = runtime.guarded(pay, conversation="ticket-7")
    await guarded(40)
    await guarded(740)

    notes = {"cookies": await sign_in_twice_and_out_once(runtime), "made_at": time.time()}
    (folder / "notes.json").write_text(json.dumps(notes, indent=2) + "\n")
    (folder / "journal.json").write_text(json.dumps(await runtime.export("claimed")) + "\n")
    await runtime.run(post, "sent", id="crashed", subject="C-1")


def remake():
    # The child loads this file by a relative path, so that no stored traceback names a folder of the machine.
    load = "import runpy; runpy.run_path('tests/formats/version_2.py', run_name='__main__')"
    with TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-c", load, scratch], cwd=FOLDER.parents[2], check=True)
        with closing(sqlite3.connect(Path(scratch, "runs.db"))) as db:
            db.execute("VACUUM")
        FOLDER.mkdir(exist_ok=True)
        for name in ("runs.db", "effects.txt", "journal.json", "notes.json"):
            shutil.copyfile(Path(scratch, name), FOLDER / name)


if MAKING and sys.argv[1:]:
    asyncio.run(make_and_crash(Path(sys.argv[1])))
elif MAKING:
    remake()
