"""From what was decided to the words that the customer reads."""

from remit import Step
from remit.patterns import Review, Revision, Verdict, chain, refine
from remit.technova import replies
from remit.technova.team.roles import drafter, evaluator
from remit.technova.team.statements import Resolution, gives_the_facts, is_in_the_books


def summarise(revision: Revision[Resolution]) -> str:
    return replies.summarise(Revision(revision.input.outcome, revision.attempts))


async def evaluate(review: Review[Resolution, str]) -> Verdict:
    judged = await evaluator(f"Facts: {' '.join(review.input.outcome.facts)}\nReply: {review.draft}")
    if not judged.agrees_with_the_facts:
        return Verdict("Keep to the facts.", False)
    return Verdict("", True) if judged.is_kind else Verdict("Be kinder.", False)


def template(resolution: Resolution) -> str:
    return replies.template(resolution.outcome)


draft: Step[Revision[Resolution], str] = chain(summarise, drafter, replies.format_for_chat, name="draft")

reply: Step[Resolution, str] = refine(
    draft,
    evaluate,
    checks=[is_in_the_books, gives_the_facts],
    max_rounds=3,
    fallback=template,
    name="reply",
)
