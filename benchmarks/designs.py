"""A single call, one agent and a supervisor on the same questions: `python benchmarks/designs.py [MODEL]`.

The vendors are made up. Each question has one right answer, which needs two of their four files.
"""

import asyncio
import re
import sys
from itertools import combinations
from typing import Literal

from remit import Agent, Budget, tool
from remit.display.evaluation import HEADINGS, figures
from remit.patterns import Subtask, supervise
from remit.testing import Case, Variant, evaluate

MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
VENDORS = {"acme": (12, 24), "borealis": (9, 36), "cobalt": (20, 1), "dune": (15, 12)}
ANSWER = "Answer with the name of one vendor, and nothing else."


@tool(effect="read")
def read_file(vendor: Literal["acme", "borealis", "cobalt", "dune"]) -> str:
    """Read our file on a vendor."""
    price, months = VENDORS[vendor]
    return f"{vendor} costs ${price} a seat. Its contract lasts {months} months."


def cases():
    for pair in combinations(VENDORS, 2):
        for column, what in enumerate(["costs less", "has the shorter contract"]):
            yield Case(f"Which {what}, {pair[0]} or {pair[1]}?", min(pair, key=lambda v: VENDORS[v][column]))


def names_the_right_vendor_first(run, case):
    return re.findall("|".join(VENDORS), run.output.lower())[:1] == [case.expected]


reads = {"tools": [read_file], "require": [read_file], "max_turns": 5, "max_output_tokens": 300}
files = "\n".join(map(read_file.fn, VENDORS))
designs = {
    "single call": Agent("single", MODEL, instructions=f"{files}\n{ANSWER}", max_output_tokens=60),
    "one agent": Agent("agent", MODEL, instructions=f"Read both vendors' files. {ANSWER}", **reads),
    "supervisor": supervise(
        Agent("boss", MODEL, instructions=ANSWER, max_output_tokens=60),
        [Agent("researcher", MODEL, instructions="Read the vendor's file, and report.", **reads)],
        template=[
            Subtask(
                "researcher",
                f"Research the {place} vendor in the question.",
                ["the price", "the contract"],
                "Other vendors.",
            )
            for place in ("first", "second")
        ],
        budget=Budget(model_calls=12),
    ),
}

if __name__ == "__main__":
    variants = {name: Variant(step, *sys.argv[1:2]) for name, step in designs.items()}
    found = asyncio.run(evaluate(variants, cases(), checks=[names_the_right_vendor_first]))
    for row in zip(HEADINGS, *map(figures, found.scores), strict=True):
        print("".join(cell.ljust(20) for cell in row))
    for score in found.scores:
        unfinished = sum(t.variant == score.variant and t.status != "done" for t in found.trials)
        multiple = score.usage.tokens / found.scores[0].usage.tokens
        print(
            f"{score.variant}: {multiple:.1f} times the tokens of a single call; {unfinished} did not finish"
        )
