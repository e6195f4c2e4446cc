"""The program that made store_1_writes/ on commit 5a76889: a write in each state that format 1 could reach.

Neither this file nor that folder may change.
"""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from remit import Runtime, ToolError, ask, escalate, tool, workflow

FOLDER = Path(__file__).with_name("store_1_writes")
paid = []
errors = {}
down = [True]


@tool(
    effect="write",
    needs_approval=lambda amount: amount < 3,
    reconcile=lambda amount: {3: "Found.", 5: False}.get(amount),
)
def pay(amount: int) -> str:
    if amount in errors:
        raise errors.pop(amount)
    paid.append(amount)
    return "Paid."


@tool(effect="read")
async def stock(attempt: int) -> None:
    await asyncio.sleep(0.2)
    if attempt == 0 and down:
        raise ToolError("The warehouse is down.")


@workflow
async def chosen(amount: int) -> str:
    await escalate("Pay?", {"yes": pay.propose(amount)})
    return await pay(amount)


@workflow
async def refund(amount: int) -> None:
    await pay(amount)
    await asyncio.sleep(0.5)


@workflow
async def orphan(amount: int) -> str:
    """Its first try's child has paid, and is still running, when the second try begins."""
    attempts = iter(range(2))

    @workflow
    async def claim(amount: int) -> None:
        await asyncio.gather(refund(amount), stock(next(attempts)))

    with suppress(ToolError):
        await claim(amount)
    await claim(amount)
    return await ask("Anything else?")


@workflow
async def retried(amount: int) -> None:
    [error] = await asyncio.gather(stock(0), return_exceptions=True)
    await pay(amount)
    if error:
        raise error


WORKFLOWS = [pay, chosen, orphan, retried]


async def make(path):
    errors.update(dict.fromkeys([3, 4, 5, 7], ConnectionError()) | {6: ToolError("No.")})
    async with Runtime(path, WORKFLOWS) as runtime:

        async def decided(step, amount, id, choice, **options):
            run = await runtime.run(step, amount, id=id)
            await runtime.decide(run.requests[0].id, choice, **options)
            await runtime.resume(id)

        await decided(pay, 1, "edited", "approve", by="dana", arguments={"amount": "100"})
        await decided(chosen, 2, "chosen", "yes", by="lee")
        await runtime.run(pay, 3, id="reconciled")
        await decided(pay, 4, "confirmed", "happened", by="dana", value="Seen.")
        await runtime.run(pay, 5, id="second time")
        await runtime.run(pay, 6, id="refused")
        await runtime.cancel((await runtime.run(pay, 7, id="cancelled")).id)
        await runtime.run(orphan, 8, id="orphan")
        await runtime.start(orphan, 8, id="queued", queue=True)
        await runtime.run(retried, 9, id="retried")
        down.clear()
        await runtime.retry("retried")


if __name__ == "__main__":
    FOLDER.mkdir()
    with TemporaryDirectory() as scratch:
        asyncio.run(make(Path(scratch, "runs.db")))
        shutil.copyfile(Path(scratch, "runs.db"), FOLDER / "runs.db")
