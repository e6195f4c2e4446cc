"""One of four processes that pay under caps: `capped_bank.py STORE NUMBER`. The bank is a plain file."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from random import Random

from remit import Cap, Context, Runtime, ToolError, tool, workflow
from remit.journal import clock

RUNS, PROCESSES, DAYS = 2000, 4, 5
DAY = timedelta(days=1)
EACH, ALL = 3000, 8000
"""The daily limits. Three customers ask for about 9,000 each."""


def lines(name):
    return [line.split() for line in Path(name).read_text().splitlines()] if Path(name).exists() else []


def add(name, *words):
    with open(name, "a") as file:
        file.write(" ".join(map(str, words)) + "\n")


def now():
    """Six hours pass with each hundred finished runs, for the bank and for Remit."""
    finished = os.stat("finished").st_size // len("0000\n")
    return time.time() + min(finished // 100, DAYS * 4 - 1) * 6 * 3600


def is_paid(key):
    return key in Path("bank").read_text()


@tool(
    effect="write",
    needs_approval=False,
    caps=[
        Cap("each", EACH, amount="amount", per="subject", window=DAY, when_reached="refuse"),
        Cap("all", ALL, amount="amount", window=DAY),
    ],
    reconcile=lambda ctx, amount: is_paid(ctx.idempotency_key) if amount % 2 else None,
    settles_within=0,
)
async def pay(ctx: Context, customer: str, part: int, amount: int) -> None:
    [fault] = Random().choices(["none", "declined", "unknown", "killed"], [86, 4, 8, 2])
    if fault == "declined":
        raise ToolError("Declined.")
    await asyncio.sleep(0.002)
    if fault == "none" or Random().random() < 0.5:
        add("bank", now(), customer, amount, ctx.idempotency_key)
    add("faults", fault)
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "unknown":
        raise ConnectionError("The line dropped.")


@workflow
async def claim(number: int) -> None:
    random = Random(number)
    amounts = [random.randint(10, 60) for _ in range(random.randint(1, 3))]
    parts = (pay(customer_of(number), part, amount) for part, amount in enumerate(amounts))
    if number % 2:
        await asyncio.gather(*parts, return_exceptions=True)
    else:
        for part in parts:
            with suppress(ToolError):
                await part


def customer_of(number):
    return f"C-{number % 3}"


async def see_through(runtime, numbers):
    """A person tells the truth about each unknown outcome, and lets nothing pass a cap."""
    for number in numbers:
        run = await runtime.run(claim, number, id=str(number), subject=customer_of(number))
        while run.status != "done":
            assert run.status in ("running", "waiting"), run
            for request in run.requests:
                key = request.details.get("idempotency_key")
                choice = "reject" if key is None else "happened" if is_paid(key) else "did_not_happen"
                await runtime.decide(request.id, choice, by="dana")
            await asyncio.sleep(0.001)
            run = await runtime.resume(run.id)
        add("finished", f"{number:04}")


async def main(store, process):
    finished = {int(number) for [number] in lines("finished")}
    numbers = (each for each in range(process, RUNS, PROCESSES) if each not in finished)
    async with Runtime(store, [claim]) as runtime:
        await asyncio.gather(*(see_through(runtime, numbers) for _ in range(4)))


if __name__ == "__main__":
    clock.now = now
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
