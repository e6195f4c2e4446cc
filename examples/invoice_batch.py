"""Books a folder of invoices, one run for each: `python examples/invoice_batch.py FOLDER [MODEL]`.

It can be started again at any time, as by this line of a crontab. Only the failures are then tried again.

    0 2 * * * cd /srv/books && python invoice_batch.py inbox
"""

import asyncio
import hashlib
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

from common import MODEL
from pydantic import BaseModel
from rich.progress import track

from remit import Agent, Budget, Runtime, tool, workflow

AT_ONCE = 8


class Invoice(BaseModel):
    vendor: str
    number: str
    total: Decimal


reader = Agent("reader", MODEL, instructions="Give this invoice's vendor, number and total.", output=Invoice)


@tool(effect="write", needs_approval=lambda total: total > 1000, once=lambda vendor, number: [vendor, number])
def book(vendor: str, number: str, total: Decimal) -> None:
    """Enter an invoice in the books. One that comes in two files is entered once."""
    with open("books.txt", "a") as books:
        print(f"{vendor!r} {number!r} {total}", file=books)


@workflow(budget=Budget(model_calls=10))
async def book_invoice(text: str) -> Invoice:
    invoice = await reader(text)
    await book(invoice.vendor, invoice.number, invoice.total)
    return invoice


async def book_all(runtime, folder):
    """Returns each file's run."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(path):
        async with slots:
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            # The id comes from the invoice and not from the date, so no night books it again.
            id = f"invoice-{hashlib.sha256(text.encode()).hexdigest()[:20]}"
            await runtime.run(book_invoice, text, id=id, trust_input=False, queue=True)
            run = await runtime.retry(id)  # starts a new run, retries a failed one, and leaves a finished one
            while run.status == "running":  # a copy of the file, or another start of this program, has it
                await asyncio.sleep(0.1)
                run = await runtime.resume(id)
            return path.name, run

    tasks = [one(path) for path in sorted(Path(folder).iterdir()) if path.suffix.lower() == ".txt"]
    return dict([await each for each in track(asyncio.as_completed(tasks), "Booking", total=len(tasks))])


async def main(folder, model=None):
    async with Runtime("invoices.db", [book_invoice], models=model) as runtime:
        runs = await book_all(runtime, folder)
    for name, run in sorted(runs.items()):
        if run.status != "done":
            print(f"{name!a} is {run.status} as {run.id}: {run.error or run.stop or 'it needs approval'!a}")
    counts = Counter(run.status for run in runs.values())
    print(", ".join(f"{count} {status}" for status, count in sorted(counts.items())) or "No invoices.")
    return int(bool(counts["failed"] or counts["stopped"]))


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:3])) if sys.argv[1:] else __doc__)
