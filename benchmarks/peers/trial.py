"""One trial, in a framework's environment and an empty folder: `trial.py FRAMEWORK TRIAL [ARGUMENT...]`."""

import asyncio
import gc
import importlib
import json
import os
import sqlite3
import sys
from pathlib import Path
from time import perf_counter, process_time, sleep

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
    return {"seconds": seconds, "bytes": size()}


async def continued(framework, turns, *options):
    """Seconds from a decision to the run's end, with the store and the objects that parked it still open."""
    async with framework.resumer(STORE, *options) as (start, resume):
        await resume("warm", await start("warm", 5))
        world.counts.clear()
        question = await start("run", turns)
        gc.collect()
        began = perf_counter()
        output = await resume("run", question)
        seconds = perf_counter() - began
    assert (output, world.counts["fetch"]) == ("Done.", turns)
    return seconds


async def park(framework, turns):
    """Leaves a run that waits after `turns` turns, and returns the id of its question."""
    async with framework.resumer(STORE) as (start, _):
        question = await start("run", turns)
    assert world.counts["fetch"] == turns
    return question


async def cold(framework, question):
    """Seconds to open the store, answer the question that `park` left, and finish the run."""
    world.counts.clear()
    gc.collect()
    began = perf_counter()
    async with framework.resumer(STORE) as (_, resume):
        output = await resume("run", question)
        seconds = perf_counter() - began
    assert (output, world.counts["fetch"]) == ("Done.", 0)
    return seconds


async def resumed(framework, turns):
    """`park` and `cold` in one process."""
    return await cold(framework, await park(framework, turns))


async def waits(framework, *options):
    """CPU seconds for a run with 20 waits, as the mean of five, and for one with 200."""
    async with framework.waiter(STORE, *options) as run:

        async def cpu_seconds(id, count):
            world.counts.clear()
            gc.collect()
            began = process_time()
            answered = await run(id, count)
            seconds = process_time() - began
            assert answered == world.counts["fetch"] == count
            return seconds

        await run("warm", 5)
        short = [await cpu_seconds(f"short {n}", 20) for n in range(5)]
        return {"20": sum(short) / len(short), "200": await cpu_seconds("long", 200)}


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


def wait_for_any_rival():
    """When two processes make a trial at once, neither goes on until both have started up."""
    if os.environ.get("WITH_A_RIVAL"):
        Path(f"ready-{os.getpid()}").touch()
        deadline = perf_counter() + 60
        while len(list(Path().glob("ready-*"))) < 2:
            assert perf_counter() < deadline, "The other process did not start."
            sleep(0.001)


async def approve(framework, id):
    async with framework.payer(STORE) as (_, approve, _):
        wait_for_any_rival()
        await approve(id)


async def recover(framework, id):
    """What the framework reports about the payment after a crash, if anything."""
    async with framework.payer(STORE) as (_, _, recover):
        return await recover(id)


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


async def behind_remit(framework, approves=False):
    """The same, with the tool guarded. It may first approve the call."""
    from remit import Runtime, tool

    async with Runtime(STORE) as runtime:
        agent = framework.plain(runtime.guarded(tool(world.pay, effect="write"), conversation="c"))
        wait_for_any_rival()
        for request in await runtime.requests() if approves else ():
            await runtime.decide(request.id, "approve", by="dana")
        await agent("pay once")
        kinds = [request.kind.replace("_", " ") for request in await runtime.requests()]
    return f"Remit asks a person: {', '.join(kinds)}" if kinds else None


async def team(framework, limit, model_milliseconds, repeats):
    """How many calls reached the model, in each repeat."""
    world.model_seconds = model_milliseconds / 1000
    calls = []
    for _ in range(repeats):
        world.counts.clear()
        await framework.team(limit)
        calls.append(world.counts["model"])
    return calls


if __name__ == "__main__":
    name, trial, *arguments = sys.argv[1:]
    work = globals()[trial](importlib.import_module(f"with_{name}"), *map(json.loads, arguments))
    print(json.dumps(asyncio.run(work)))
