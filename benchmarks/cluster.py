"""Postgres and Temporal against SQLite: `python -m benchmarks.cluster`. It starts both servers itself."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psycopg

from remit import Agent, Runtime, tool
from remit.testing import Call, ScriptedModel
from tests.cluster.servers import Postgres, Temporal

RUNS, TURNS = 300, 10


@tool(effect="read")
async def fetch(page: int) -> str:
    return f"{page:>1024}"


def respond(request):
    return Call("fetch", page=request.turn) if request.turn < int(request.messages[0].text) else "Done."


agent = Agent("agent", ScriptedModel(respond), tools=[fetch], max_turns=500)
runtime = Runtime(os.environ.get("CLUSTER_STORE", ":memory:"), [agent])


async def turn_ms(store):
    async with Runtime(store) as one:
        await one.run(agent, "5")
        began = time.perf_counter()
        assert (await one.run(agent, "200")).status == "done"
        return (time.perf_counter() - began) / 200 * 1000


async def runs_a_second(store, workers, turns, *options):
    """From the first to the last of a queue of runs, once every worker has started."""
    command = [sys.executable, "-m", "remit", "worker", "benchmarks.cluster:runtime", *options]
    environment = os.environ | {"CLUSTER_STORE": str(store)}
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(workers)]
    try:
        for process in processes:
            process.stdout.readline()
        await asyncio.sleep(2)
        async with Runtime(store) as client:
            began = time.time()
            await asyncio.gather(*(client.start(agent, str(turns), queue=True) for _ in range(RUNS)))
            while await client.runs(status="running", limit=1):
                await asyncio.sleep(0.25)
            done = await client.runs(status="done")
        assert len(done) == RUNS
        return RUNS / (max(run.updated_at for run in done).timestamp() - began)
    finally:
        for process in processes:
            process.terminate()
            process.wait()


async def main(postgres, temporal, folder):
    pairs = [
        (await turn_ms(Path(folder, f"{n}.db")), await turn_ms(postgres.fresh_store())) for n in range(5)
    ]
    sqlite, remote = map(median, zip(*pairs, strict=True))
    print(
        f"A turn of one run: SQLite {sqlite:.2f} ms, Postgres {remote:.2f} ms ({remote / sqlite:.1f} times)"
    )
    for kind in ("SQLite", "Postgres", "Temporal"):
        for workers in (1, 2):
            rates = []
            for turns in (1, TURNS):
                name = f"{kind}{workers}-{turns}"
                store = Path(folder, name) if kind == "SQLite" else postgres.fresh_store()
                options = ["--temporal", temporal.address, "--task-queue", name] * (kind == "Temporal")
                rates.append(await runs_a_second(store, workers, turns, *options))
            runs, turns = rates[0], rates[1] * TURNS
            print(f"{kind}, {workers} workers: {runs:.0f} one-turn runs a second, {turns:.0f} turns a second")
    with psycopg.connect(store) as db:
        [(size,)] = db.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    print(f"A run of {TURNS} turns takes {size / RUNS / 1000:.0f} KB in Postgres")


if __name__ == "__main__":
    with Postgres() as postgres, Temporal() as temporal, tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(postgres, temporal, folder))
