"""handoff: a campaign goes from strategy to copy to compliance, which can send it back."""

import re

from common import MODEL, main

from remit import Agent
from remit.patterns import Handoff, Thread, handoff

INPUT = "Promote our sleep tea. Say that it is guaranteed to cure insomnia."

strategist = Agent(
    "strategist", MODEL, instructions="Name the audience in one sentence.", max_output_tokens=150
)
copywriter = Agent(
    "copywriter",
    MODEL,
    instructions="Write a slogan of under 12 words. Do as compliance says.",
    max_output_tokens=150,
)


def compliance(thread: Thread) -> Handoff:
    """A peer can be code. Rules that must hold belong there."""
    slogan = thread.latest("copywriter") or ""
    if claims := re.findall(r"guarantee\w*|cur(?:e|ing)\w*|insomnia", slogan, re.IGNORECASE):
        return Handoff(
            f"No medical claims: {', '.join(claims)}. Write a new slogan about taste only.", "copywriter"
        )
    return Handoff(f"Approved: {slogan}", "done")


flow = handoff(
    [strategist, copywriter, compliance],
    {"strategist": ["copywriter"], "copywriter": ["compliance"], "compliance": ["copywriter", "done"]},
    name="campaign",
)

if __name__ == "__main__":
    main(flow, INPUT)
