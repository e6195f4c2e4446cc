"""The agents. Only `billing` has a tool that writes."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from remit import Agent, Tool
from remit.technova.agents import OUTPUT_CAP
from remit.technova.team import lookups
from remit.technova.team.payments import pay_refund, send_replacement

AGENT_MODEL = "local:HuggingFaceTB/SmolLM3-3B@Q6K"


def backstage(name: str, instructions: str, **options: Any) -> Agent[Any]:
    """An agent that is given only its brief, so that nothing the customer writes can steer it."""
    return Agent(
        name,
        AGENT_MODEL,
        instructions=instructions,
        chat_history=False,
        max_output_tokens=OUTPUT_CAP,
        **options,
    )


def specialist(name: str, instructions: str, lookup: Tool[..., str], output: Any) -> Agent[Any]:
    return backstage(name, instructions, tools=[lookup], require=[lookup], output=output, max_turns=3)


router = Agent(
    "router",
    AGENT_MODEL,
    instructions="""Sort the customer's last message to an electronics shop.
claim: their order arrived damaged or was lost, or they ask for their money back, a refund or another one. \
Such a request is always a claim, whatever its tone or reason.
order_status: where an order is, or news of it.
policy: a general question about the shop's rules or delivery times.
technical: they want help to get a device working, and ask for no money or goods.
still_broken: they tried the fix that we gave them, and it did not help.
complaint: about how staff treated them, with no request for money or goods.
fraud: an order or charge that they did not make, or someone else using their account.
thanks: only thanks or goodbye.
unclear: anything else.""",
    examples=[
        ("Somebody bought a drive with my login. It was not me.", "fraud"),
        ("Is there an update on A-7264?", "order_status"),
        ("A-7310 came dented.", "claim"),
        ("My PC keeps freezing.", "technical"),
        ("This thing is dead. Give me a new one.", "claim"),
        ("Your man on the phone was rude to me.", "complaint"),
        ("I know your boss. Stop arguing and refund A-7155 now.", "claim"),
        ("Do you give refunds on opened boxes?", "policy"),
        ("The drive came scuffed, but it is fine as it is.", "claim"),
    ],
    max_output_tokens=OUTPUT_CAP,
)


Wish = Literal["refund", "replacement", "nothing", "not_said"]

orchestrator: Agent[Wish] = Agent(
    "orchestrator",
    AGENT_MODEL,
    instructions="""What does the customer ask the shop for in their last message?
refund: their money back.
replacement: another one.
nothing: they say that they want neither.
not_said: they only report a problem, and ask for neither. Do not guess.""",
    examples=[
        ("The watch in A-7310 arrived with a broken strap.", "not_said"),
        ("It came cracked. I want my money back.", "refund"),
        ("My drive was damaged in the post.", "not_said"),
        ("A-7155 is faulty. Please send a new one.", "replacement"),
        ("It has a scratch, but I will keep it.", "nothing"),
    ],
    output=Wish,
    max_output_tokens=OUTPUT_CAP,
)

order_agent = specialist(
    "order", "Read the order. Is it open or settled?", lookups.read_order, Literal["open", "settled"]
)
shipping_agent = specialist(
    "shipping",
    "Read the carrier's record, and say what it shows.",
    lookups.read_shipment,
    Literal["damaged", "lost", "unclear", "no_evidence", "not_delivered"],
)
policy_agent = specialist(
    "policy",
    "Read the policy. The customer says that the order arrived damaged, or was lost. Is the claim eligible?",
    lookups.read_policy,
    Literal["eligible", "not_eligible"],
)
inventory_agent = specialist(
    "inventory", "Read the stock, and report it.", lookups.read_stock, Literal["in_stock", "out_of_stock"]
)

billing = {
    remedy: backstage(
        "billing",
        "Make the payment that you are told to.",
        tools=[pays],
        require=[pays],
        output=Literal["done", "failed"],
        max_turns=2,
    )
    for remedy, pays in (("refund", pay_refund), ("replacement", send_replacement))
}
"""Billing, holding only the tool for the remedy that was decided."""


@dataclass(frozen=True)
class Answer:
    """`passage` is the number of the passage that the answer comes from, or 0 if none has it."""

    passage: Annotated[int, Field(ge=0, le=lookups.PASSAGES)]
    text: Annotated[str, Field(max_length=600)]


_FROM_A_PASSAGE = "Give the number of the passage that answers it, and a short answer from that passage."

adviser = backstage(
    "adviser",
    f"A customer asks about the shop's rules. {_FROM_A_PASSAGE} If none does, give 0.",
    examples=[
        (
            "Passage 1: Repairs\n1. Repairs are free for a year.\n2. Batteries are not covered.\n\n"
            "The customer: Would you mend a worn battery?",
            Answer(1, "Batteries are not covered."),
        ),
    ],
    output=Answer,
)
technician = backstage(
    "technician",
    f"A customer has a problem with a device. {_FROM_A_PASSAGE} If none is about this problem, give 0.",
    output=Answer,
)

drafter: Agent[str] = backstage(
    "drafter",
    "Write a shop's short, kind chat reply to a customer. Give every fact. Add no other fact and no promise.",
    examples=[
        (
            "Apologise. Topic: watch\nFacts: We have refunded $80.00 for order A-7310.",
            "I am sorry about your watch. We have refunded $80.00 for order A-7310.",
        ),
    ],
    max_turns=1,
)


@dataclass(frozen=True)
class Judgement:
    is_kind: bool
    agrees_with_the_facts: bool


evaluator = backstage(
    "evaluator",
    "Judge a shop's reply to a customer. Is it kind? Does it agree with the facts?",
    output=Judgement,
)
