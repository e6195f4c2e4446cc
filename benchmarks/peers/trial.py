"""One trial, in a framework's environment and an empty folder: `trial.py FRAMEWORK TRIAL [ARGUMENT...]`."""

import asyncio
import gc
import importlib
import json
import sqlite3
import sys
from pathlib import Path
from time import perf_counter, sleep, time

import world

STORE = "store.db"


async def runs(framework, durable, count, turns, looper="looper"):
    """Seconds for `count` runs at once, after a warm-up."""
    async with getattr(framework, looper)(STORE if durable else None) as run:
        await asyncio.gather(*(run(f"warm {n}", 5) for n in range(4)))
        world.counts.clear()
        gc.collect()
        began = perf_counter()
        outputs = await asyncio.gather(*(run(str(n), turns) for n in range(count)))
        seconds = perf_counter() - began
    assert (set(outputs), world.counts["fetch"]) == ({"Done."}, count * turns), (outputs[0], world.counts)
    return seconds


async def stored(framework, turns):
    async with framework.looper(STORE) as run:
        assert await run("run", turns) == "Done."
    return size()


def size():
    sqlite3.connect(STORE).execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return Path(STORE).stat().st_size


async def chat(framework, messages):
    """The seconds and the bytes of a chat in which the model is sent the whole history."""
    async with framework.chatter(STORE) as send:
        began = perf_counter()
        for number in range(messages):
            await send(world.chat_text(number, 440))
        seconds = perf_counter() - began
    assert world.counts["history"] == 2 * messages - 1
    return seconds, size()


async def resumed(framework, turns):
    async with framework.resumer(STORE) as (start, _):
        await start(turns)
    gc.collect()
    began = perf_counter()
    async with framework.resumer(STORE) as (_, resume):
        assert await resume() == "Done."
        seconds = perf_counter() - began
    assert world.counts["fetch"] == turns
    return seconds


async def commits(framework, turns):
    """Seconds for two bare synced commits a turn."""
    db = sqlite3.connect(STORE, isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (body)")
    began = perf_counter()
    for size in [200, 1200] * turns:
        db.execute("INSERT INTO events VALUES (?)", ("x" * size,))
    return perf_counter() - began


async def start(framework):
    async with framework.payer(STORE) as (start, _, _):
        return await start()


async def approve(framework, id, at=0):
    async with framework.payer(STORE) as (_, approve, _):
        sleep(max(at - time(), 0))
        await approve(id)


async def recover(framework, id):
    async with framework.payer(STORE) as (_, _, recover):
        said = await recover(id)
    return said if isinstance(said, str) and said.startswith("waits") else ""


async def one_step(framework, count):
    async def write(amount: int) -> str:
        world.counts["write"] += 1
        return "Paid."

    async def calls(function):
        for amount in range(-20, 0):
            await function(amount)
        began = perf_counter()
        for amount in range(count):
            await function(amount)
        return perf_counter() - began

    seconds = await framework.step_workflow(STORE, write, calls)
    assert world.counts["write"] == count + 20
    return seconds


async def plan(framework):
    """The framework alone is given a task, and its model calls the tool with a new id."""
    await framework.plain(world.pay)("pay once")


async def behind_remit(framework, approves=False, at=0):
    """The same, with the tool guarded. It may first approve the call."""
    from remit import Runtime, tool

    async with Runtime(STORE) as runtime:
        agent = framework.plain(runtime.guarded(tool(world.pay, effect="write"), conversation="c"))
        sleep(max(at - time(), 0))
        for request in await runtime.requests() if approves else ():
            await runtime.decide(request.id, "approve", by="dana")
        await agent("pay once")
        return [request.kind.replace("_", " ") for request in await runtime.requests()]


async def team(framework, limit):
    await framework.team(limit)
    return world.counts["model"]


if __name__ == "__main__":
    name, trial, *arguments = sys.argv[1:]
    work = globals()[trial](importlib.import_module(f"with_{name}"), *map(json.loads, arguments))
    print(json.dumps(asyncio.run(work)))
