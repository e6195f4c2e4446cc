"""The model's three jobs: sort a message, read it, and draft the reply. None of these agents has a tool."""

from typing import Literal

from remit import Agent

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
"""The model string of the desk's agents. To use another, pass `models` to `Runtime`."""
OUTPUT_CAP = 2048
"""The answers are short, but a reasoning model's thinking counts towards the cap too."""

router = Agent(
    "router",
    DEFAULT_MODEL,
    instructions="Sort the message that a customer sent to an electronics shop.",
    examples=[
        ("Has my parcel shipped yet?", "order_status"),
        ("The screen came cracked. I want my money back.", "refund_or_damage"),
        ("How do I pair the earbuds with my phone?", "technical"),
        ("Someone used my card for an order I never placed.", "fraud"),
        ("Your staff were rude and kept me on hold.", "complaint"),
        ("Order A-7310 was dented in the box. Send a new one.", "refund_or_damage"),
        ("Nice weather today", "unclear"),
        ("When will A-7264 get here?", "order_status"),
        ("My PC keeps freezing since the update.", "technical"),
        ("I think my account was hacked.", "fraud"),
        ("Awful service. I am very disappointed.", "complaint"),
        ("Can I return A-7155 for a refund?", "refund_or_damage"),
    ],
    max_output_tokens=OUTPUT_CAP,
)

reader = Agent(
    "reader",
    DEFAULT_MODEL,
    instructions="What does the customer ask the shop for?",
    output=Literal["refund", "replacement", "nothing"],
    examples=[
        ("It came cracked. I want my money back.", "refund"),
        ("The box was dented, just so you know.", "nothing"),
        ("A-7310 is broken. Please send a new one.", "replacement"),
        ("Do not refund A-7264, I will keep it.", "nothing"),
        ("A-7155 arrived smashed, please refund me.", "refund"),
        ("Could you replace the faulty drive?", "replacement"),
    ],
    max_output_tokens=OUTPUT_CAP,
)

drafter = Agent(
    "drafter",
    DEFAULT_MODEL,
    instructions="Write a shop's reply to a customer. Open with one kind sentence. "
    "Then give every fact in the same words. Add nothing else.",
    examples=[
        (
            "Thank them. Topic: drive\nFacts: Your order A-7264 is being prepared.",
            "Thank you for asking about your drive. Your order A-7264 is being prepared.",
        ),
        (
            "Apologise. Topic: watch\nFacts: We cannot approve your claim for order A-7310. "
            "This follows version 2.0 of our refund policy.",
            "I am sorry about the trouble with your watch. We cannot approve your claim for order A-7310. "
            "This follows version 2.0 of our refund policy.",
        ),
    ],
    max_turns=1,
    max_output_tokens=OUTPUT_CAP,
)
