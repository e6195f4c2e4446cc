"""The application that the cluster runs. Its effects are lines in files, outside Remit."""

import asyncio
import os
from pathlib import Path

from remit import Agent, Budget, Pool, Runtime, ask, saga, tool, wait_for_event, workflow
from remit.testing import ScriptedModel

POOL = int(os.environ.get("BANK_POOL", "1000000"))
CALLS_A_RUN = 3


def did(what, line):
    with open(what, "a") as file:
        file.write(f"{line}\n")


def lines(what):
    return Path(what).read_text().splitlines() if Path(what).exists() else []


async def respond(request):
    did("asked", request.messages[0].text)
    await asyncio.sleep(0.02)
    return "Fine."


@tool(effect="write", lock=lambda account: account, reconcile=lambda account: account in lines("paid"))
async def pay(account: str) -> None:
    await asyncio.sleep(0.05)
    did("paid", account)
    await asyncio.sleep(0.05)


@tool(effect="read", timeout=600)
async def held() -> int:
    did("holding", os.getpid())
    while Path(f"hold-{os.getpid()}").exists() or not Path("go").exists():
        await asyncio.sleep(0.02)
    return os.getpid()


clerk = Agent("clerk", ScriptedModel(respond))


@workflow(budget=Budget(model_calls=CALLS_A_RUN))
async def claim(account: str) -> str:
    await clerk(account)
    await pay(account)
    return await clerk(account)


@workflow
async def slow(_: None) -> int:
    return await held()


@workflow
async def question(seconds: float) -> str:
    return await ask("Is it wombat?", deadline=seconds, fallback="nobody")


@workflow
async def chatter(times: int) -> int:
    return len([await ask("More?") for _ in range(times)])


@tool(effect="write", needs_approval=False, undo=lambda invoice: did("released", invoice))
async def hold(invoice: str) -> None:
    did("held", invoice)


@workflow
async def collect(invoice: str) -> str:
    async with saga():
        await hold(invoice)
        return await wait_for_event(f"paid:{invoice}", str)


runtime = Runtime(
    os.environ.get("BANK_STORE", ":memory:"),
    [claim, slow, question, chatter, collect],
    pools=[Pool("all", model_calls=POOL)],
)
