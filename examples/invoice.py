"""chain: extract an invoice, and hand it on only if its lines add up to its total."""

from common import MODEL, main
from pydantic import BaseModel, Field

from remit import Agent
from remit.patterns import chain, gate

INPUT = """Invoice INV-2041 from Northwind Cables
USB-C cables: 48.50
Docking station: 129.00
Postage: 7.25
Total due: 184.75"""


class Line(BaseModel):
    item: str
    amount: float


class Invoice(BaseModel):
    number: str
    lines: list[Line] = Field(max_length=20)
    total: float


def adds_up(invoice: Invoice) -> str | None:
    cents = sum(round(line.amount * 100) for line in invoice.lines)
    if cents != round(invoice.total * 100):
        return f"The lines add up to {cents / 100:.2f}, but the total is {invoice.total:.2f}."
    return None


def ledger_entry(invoice: Invoice) -> str:
    return f"{invoice.number}: {len(invoice.lines)} lines, {invoice.total:.2f} payable"


extract = Agent(
    "extract",
    MODEL,
    instructions="Copy out the invoice. The total is not a line.",
    output=Invoice,
    max_output_tokens=300,
)

# No repair step: a model that is told to make the numbers agree will do so, whatever the invoice says.
flow = chain(extract, gate(adds_up), ledger_entry, name="invoice")

if __name__ == "__main__":
    main(flow, INPUT)
