"""Questions that are answered from documents, with a citation."""

from remit import Agent, Stopped, note
from remit.knowledge import Passage
from remit.technova import outcomes
from remit.technova.replies import format_for_chat
from remit.technova.team import roles
from remit.technova.team.lookups import search_manual, search_policies
from remit.technova.team.statements import Resolution, keeps_to
from remit.technova.tickets import open_ticket


async def policy(message: str) -> str | Resolution:
    answer = await answer_from(await search_policies(message), message, roles.adviser)
    return answer or await ticket("care", message)


async def technical(message: str) -> str | Resolution:
    if answer := await answer_from(await search_manual(message), message, roles.technician):
        return f"{answer} If that does not help, tell us and we will open a ticket."
    return await ticket("technical", message)


async def ticket(team: str, message: str, *advice: str) -> Resolution:
    return Resolution(outcomes.handed_over(await open_ticket(team, message), *advice))


async def answer_from(passages: list[Passage], question: str, agent: Agent[roles.Answer]) -> str | None:
    """The agent's answer with its source, or None if the passages have none."""
    if not passages:
        return None
    numbered = [f"Passage {n}: {each.heading}\n{each.text}" for n, each in enumerate(passages, 1)]
    try:
        answer = await agent("\n\n".join([*numbered, f"The customer: {question}"]))
    except Stopped as stop:
        if stop.from_outer_budget:
            raise
        return None
    if not 0 < answer.passage <= len(passages):
        return None
    source = passages[answer.passage - 1]
    if answer.text.strip() and keeps_to(answer.text, source.text):
        return f"{format_for_chat(answer.text)} [{source.id}]"
    note("The answer goes beyond its passage, so the passage is quoted.")
    return f'Our documents say: "{format_for_chat(source.text)}" [{source.id}]'
