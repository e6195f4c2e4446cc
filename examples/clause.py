"""vote: five lenses judge a clause. Three votes accept it, unless the liability lens objects."""

from common import MODEL, main

from remit import Agent
from remit.patterns import branch, vote

INPUT = "The buyer pays a fixed $900 a month, may leave at any time, and bears all losses without limit."

LENSES = {
    "price": "Is the price clear and fixed?",
    "exit": "Can the buyer leave on fair terms?",
    "privacy": "Is the buyer's data left alone?",
    "clarity": "Is the wording plain?",
    "liability": "Are the buyer's losses limited?",
}

lawyer = Agent(
    "lawyer",
    MODEL,
    instructions="Judge the clause on one question only. Give a reason of one short sentence.",
    max_output_tokens=150,
)

flow = vote(
    {
        lens: branch(lawyer, task=f"{question} If so, accept. If not, reject.")
        for lens, question in LENSES.items()
    },
    ["accept", "reject"],
    threshold=3,
    veto={"liability": "reject"},
    name="clause",
)

if __name__ == "__main__":
    main(flow, INPUT)
