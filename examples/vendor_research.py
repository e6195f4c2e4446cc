"""supervise: one researcher for each vendor's file, each on its own slice of the budget."""

from pathlib import Path
from typing import Literal

from common import MODEL, main

from remit import Agent, Budget, tool
from remit.patterns import Subtask, supervise

INPUT = "Which helpdesk should we buy, if we must be able to leave within a year?"


@tool(effect="read")
def read_file(vendor: Literal["acme", "borealis"]) -> str:
    """Read our file on a vendor."""
    return (Path(__file__).with_name("vendors") / f"{vendor}.md").read_text("utf-8")


researcher = Agent(
    "researcher",
    MODEL,
    instructions="Read the vendor's file. Report two findings, each with the file as its source.",
    tools=[read_file],
    require=[read_file],
    max_output_tokens=300,
)

flow = supervise(
    Agent("buyer", MODEL, instructions="Recommend one vendor in two sentences.", max_output_tokens=200),
    [researcher],
    template=[
        Subtask("researcher", f"Research {vendor}.", ["the price", "the contract's length"], "Other vendors.")
        for vendor in ("acme", "borealis")
    ],
    slices=Budget(model_calls=3, tokens=6_000),
    hold_back=Budget(model_calls=1),
    budget=Budget(model_calls=8),
    name="vendors",
)

if __name__ == "__main__":
    main(flow, INPUT)
