"""What waiting runs cost a server: `python benchmarks/waiting.py [--runs 100000]`. Linux only."""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from remit import Runtime, tool, workflow


@tool(effect="write")
async def refund(order: str) -> float:
    return time.time()


@workflow
async def claim(order: str) -> float:
    return await refund(order)


runtime = Runtime(os.environ.get("WAITING_STORE", ":memory:"), [claim])


async def fill(store: Path, runs: int) -> None:
    async with Runtime(store) as filling:
        for start in range(0, runs, 500):
            await asyncio.gather(
                *(filling.run(claim, f"A-{n}") for n in range(start, min(start + 500, runs)))
            )


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


async def measure(store: Path, runs: int) -> dict[str, float]:
    await fill(store, runs)
    server = subprocess.Popen(
        [sys.executable, "-m", "remit", "serve", "waiting:runtime", "--port", "0"],
        cwd=Path(__file__).parent,
        env=os.environ | {"WAITING_STORE": str(store), "REMIT_TOKEN": "benchmark"},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        server.stdout.readline()
        await asyncio.sleep(3)
        before = cpu_seconds(server.pid)
        await asyncio.sleep(20)
        found = {"idle, % of a core": (cpu_seconds(server.pid) - before) / 20 * 100}
        status = Path(f"/proc/{server.pid}/status").read_text()
        found["memory, MB"] = int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024
        async with Runtime(store) as other:
            moved = []
            for number, request in enumerate(await other.requests(limit=30)):
                await asyncio.sleep(number * 0.007)  # so as to meet every phase of the worker's poll
                began = time.time()
                await other.decide(request.id, "approve", by="benchmark")
                while (run := await other.get(request.run_id)).status != "done":
                    await asyncio.sleep(0.01)
                moved.append((run.output - began) * 1000)
        return found | (
            {"decision to write, median ms": median(moved), "the same, worst ms": max(moved)} if moved else {}
        )
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        empty, full = (asyncio.run(measure(Path(folder, f"{n}.db"), n)) for n in (0, runs))
    print(f"{'':34}{'empty':>10}{runs:>10,}")
    for name, value in full.items():
        print(f"{name:34}{format(empty[name], '.2f') if name in empty else '':>10}{value:>10.2f}")
