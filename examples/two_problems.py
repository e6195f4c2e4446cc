"""supervise: one ticket holds two problems, so it needs two specialists, where `route` would pick one."""

from common import MODEL, main

from remit import Agent, Budget, tool
from remit.patterns import Subtask, supervise

INPUT = "Nobody here can get in through single sign-on since Monday, and you charged us twice for March."


@tool(effect="read")
def read_sign_ins() -> str:
    """Read the account's sign-in log."""
    return "Every SAML sign-in since Monday failed: the customer's signing certificate has expired."


@tool(effect="read")
def read_charges() -> str:
    """Read the account's charges."""
    return "ch_1: $240 for March, on 1 March. ch_2: $240 for March, on 1 March, a duplicate of ch_1."


def specialist(name, lookup):
    """Each has only its own tool, and neither can move money."""
    return Agent(
        name,
        MODEL,
        instructions="Read the records. Report one finding, with the records as its source.",
        tools=[lookup],
        require=[lookup],
        max_output_tokens=200,
    )


lead = Agent(
    "lead",
    MODEL,
    instructions="Answer both of the customer's problems in three sentences. Promise no refund.",
    max_output_tokens=200,
)

flow = supervise(
    lead,
    [specialist("identity", read_sign_ins), specialist("billing", read_charges)],
    template=[
        Subtask("identity", "Find why single sign-on fails.", ["the cause"], "Charges."),
        Subtask("billing", "Check for a double charge.", ["the duplicate's id and amount"], "Sign-in."),
    ],
    slices=Budget(model_calls=3),
    budget=Budget(model_calls=8),
    name="two_problems",
)

if __name__ == "__main__":
    main(flow, INPUT)
