"""Each page's time on a full store against an empty one: `python benchmarks/console.py [--runs 100000]`.

The runs are real, and spread over 30 days. Each makes a model call under two pools and a write under two
caps. A tenth wait for approval, a tenth were approved, and a tenth are chats' messages.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from statistics import median
from unittest.mock import patch

import httpx2

from remit import Agent, Cap, Pool, Runtime, tool, workflow
from remit.models import Price
from remit.testing import ScriptedModel

BATCH = 250
DAYS = 30
CAPS = [
    Cap("refunds", 10**9, amount="amount", window=timedelta(days=1), unit="$"),
    Cap("refunds each", 10**5, amount="amount", per="subject", window=timedelta(days=7), unit="$"),
]
POOLS = [Pool("daily", usd=10**4, per="day"), Pool("each", tokens=10**7, per="subject")]


@tool(
    effect="write",
    caps=CAPS,
    needs_approval=lambda amount: amount > 500,
    summary=lambda order, amount: f"Refund ${amount} on order {order}",
    approval_deadline=timedelta(days=DAYS + 1),
)
async def refund(order: str, amount: Decimal) -> str:
    return "Paid."


reader = Agent(
    "reader", ScriptedModel(lambda request: "It is a claim.", price=Price(3, 15)), instructions="Read it."
)


@workflow
async def claim(number: int) -> str:
    await reader(f"Order A-{number} arrived broken.")
    cents = number * 7919 % 49_000 + (50_001 if number % 10 < 2 else 100)
    return await refund(f"A-{number}", Decimal(cents) / 100)


runtime = Runtime(os.environ.get("CONSOLE_STORE", ":memory:"), [claim], pools=POOLS)


async def fill(store: str, runs: int) -> None:
    async def one(number: int) -> None:
        subject = f"customer-{number % 20_011}"
        if number % 10 == 9:
            await filling.chat(claim, f"chat-{number}", subject=subject).send(number)
            return
        run = await filling.run(claim, number, id=f"run_{number}", subject=subject)
        if number % 10 == 1:
            await filling.decide(run.requests[0].id, "approve", by="dana", note="The photo is clear.")
            await filling.resume(run.id)

    real_time, ago = time.time, 0.0
    async with Runtime(store, pools=POOLS) as filling:
        with patch("time.time", lambda: real_time() - ago):
            for start in range(0, runs, BATCH):
                ago = DAYS * 86_400 * max(1 - (start + BATCH) / runs, 0)
                await asyncio.gather(*map(one, range(start, min(start + BATCH, runs))))


async def costs_in_seconds(store: str) -> float:
    async with Runtime(store) as reading:
        began = time.perf_counter()
        await reading.costs()
        return time.perf_counter() - began


@contextmanager
def served(store: str) -> Iterator[httpx2.Client]:
    server = subprocess.Popen(
        [sys.executable, "-m", "remit", "serve", "console:runtime", "--port", "0"],
        cwd=Path(__file__).parent,
        env=os.environ | {"CONSOLE_STORE": store, "REMIT_TOKEN": "benchmark"},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        url, headers = server.stdout.readline().split()[-1], {"Authorization": "Bearer benchmark"}
        with httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=120) as client:
            yield client
    finally:
        server.terminate()
        server.wait()


def milliseconds(store: str) -> dict[str, float]:
    """The median of 11. Pages of one request, run or chat are timed on whichever the store has."""
    day = (datetime.now(UTC) - timedelta(DAYS - 5)).date()
    with served(store) as client:
        paths = [
            "/",
            "/?q=nowhere",
            "/?kind=question",
            "/history",
            "/history?q=nowhere",
            "/chats",
            "/chats?q=nowhere",
        ]
        paths += ["/writes", "/writes?tool=refund&state=done", f"/writes?first={day}&last={day}"]
        paths += ["/runs", "/runs?q=nowhere", f"/runs?first={day}&last={day}"]
        paths += ["/costs", "/costs?days=3660", f"/costs?first={day}&last={day}"]
        pages = {path: path for path in paths}
        client.get("/costs")  # it sums what the filling left, as a worker would have done meanwhile
        for entry in client.get("/api/inbox?limit=1").json()["entries"]:
            pages |= {"a request": f"/requests/{entry['request']['id']}", "a run": "/runs/run_1"}
            pages["a chat"] = "/chats/chat-9"
        found = {}
        for name, path in pages.items():
            times = []
            for _ in range(11):
                began = time.perf_counter()
                client.get(path).raise_for_status()
                times.append((time.perf_counter() - began) * 1000)
            found[name] = median(times)
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--store", help="A SQLite file to fill and keep, or to use again.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = os.path.abspath(options.store or f"{folder}/full.db")
        if not os.path.exists(store):
            asyncio.run(fill(store, options.runs))
            print(
                f"Runtime.costs, before a worker has summed any: {asyncio.run(costs_in_seconds(store)):.2f} s"
            )
        empty, full = milliseconds(f"{folder}/empty.db"), milliseconds(store)
    print(f"{'page':45} {'empty':>8} {'full':>8}")
    for name, taken in full.items():
        ratio = f"{empty[name]:8.1f} {taken:8.1f} ms {taken / empty[name]:5.1f}x" if name in empty else ""
        print(f"{name:45} {ratio or f'{taken:17.1f} ms'}")


if __name__ == "__main__":
    main()
