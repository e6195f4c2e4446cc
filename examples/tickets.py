"""route: keywords sort the easy tickets, a model sorts the rest, and a person gets whatever is unclear."""

from common import MODEL, main

from remit import Agent
from remit.patterns import route, rules

INPUT = "The export button has done nothing since Tuesday's update."

keywords = rules({"billing": ["invoice", "charged", "VAT"], "account": ["password", "login"]})
sorter = Agent(
    "sorter",
    MODEL,
    instructions="Sort the support ticket.",
    examples=[
        ("Why did the price go up?", "billing"),
        ("The app freezes when I open a report.", "technical"),
        ("Please add my colleague to our team.", "account"),
        ("Search returns a blank page.", "technical"),
        ("Lovely weather today.", "unclear"),
    ],
)
engineer = Agent(
    "engineer",
    MODEL,
    instructions="Ask the customer one question that would narrow the fault down.",
    max_output_tokens=150,
)

flow = route(
    [keywords, sorter],
    {
        "billing": lambda ticket: "Our billing team will reply within a working day.",
        "account": lambda ticket: "You can manage sign-in and members under Settings.",
        "technical": engineer,
    },
    name="tickets",
)

if __name__ == "__main__":
    main(flow, INPUT)
