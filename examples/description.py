"""refine: a product description of at most 155 characters. Code counts, and a critic reads."""

from common import MODEL, main

from remit import Agent
from remit.patterns import refine

INPUT = "Trailhead 20: a 20-litre backpack. 540 grams. Recycled nylon. Has a laptop sleeve."


def fits(draft: str) -> str | None:
    return None if len(draft) <= 155 else f"It has {len(draft)} characters. Use at most 155."


def names_the_product(draft: str, facts: str) -> str | None:
    name = facts.split(":")[0]
    return None if name in draft else f"Name the product: {name}."


flow = refine(
    Agent(
        "writer",
        MODEL,
        instructions="Describe the product in one sentence of under 20 words.",
        max_output_tokens=100,
    ),
    Agent(
        "critic",
        MODEL,
        instructions="Judge the draft by the rules. Give one sentence of feedback.",
        max_output_tokens=150,
    ),
    checks=[fits, names_the_product],
    rules="It claims nothing that is not in the facts.",
    fallback="escalate",
    name="description",
)

if __name__ == "__main__":
    main(flow, INPUT)
