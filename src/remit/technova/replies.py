"""From an outcome to the words that the customer reads."""

from remit import Step, note
from remit.patterns import Revision, chain, gate, refine
from remit.technova.agents import drafter
from remit.technova.outcomes import Outcome
from remit.technova.wording import adds_nothing, kind_tone, omits_nothing


def summarise(revision: Revision[Outcome]) -> str:
    """The drafter never sees the customer's message, so nothing in it can steer the reply."""
    outcome = revision.input
    opening = "Apologise" if outcome.apologise else "Thank them"
    faults = "".join(f"{attempt.feedback}\n" for attempt in revision.attempts)
    return f"{faults}{opening}. Topic: {outcome.topic}\nFacts: {' '.join(outcome.facts)}"


def format_for_chat(draft: str) -> str:
    """The chat window shows one paragraph of plain text."""
    return " ".join(draft.replace("*", "").split())


def template(outcome: Outcome) -> str:
    note("The reply is the approved template.")
    opening = "We are sorry for the trouble." if outcome.apologise else "Thank you for your message."
    return " ".join([opening, *outcome.facts])


check_tone: Step[str, str] = gate(kind_tone)

# The evaluator is code, because a small model passes bad drafts.
reply: Step[Outcome, str] = refine(
    chain(summarise, drafter, check_tone, format_for_chat, name="draft"),
    checks=[adds_nothing, omits_nothing],
    max_rounds=3,
    fallback=template,
    name="reply",
)
