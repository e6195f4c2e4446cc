"""Holding an agent to what it retrieved."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from pydantic_core import to_json

from remit import Agent, Step, Stopped, StopReason, Tool, ask, escalate, keep, note

UNKNOWN = "unknown"
RULE = (
    "Search first, and answer only from what you find. Cite each passage that you use by its id in square "
    f'brackets. If nothing that you find applies, answer "{UNKNOWN}".'
)

_CITATION = re.compile(r"[^\s\[\](),;\"'`*\\]+#\d+\b")
_HALF_CITATION = re.compile(r"[\[,;]\s*([^\s\[\],;@\"]+@v?\d[\w.-]*|#\d+)\s*(?=\]|[,;][^\[\]]{0,200}\])")


def citation_fault(answer: Any, retrieved: set[str]) -> str | None:
    text = answer if isinstance(answer, str) else to_json(answer).decode()
    # Names are in lower case, so `Order#1042` is prose unless it is put as a citation.
    cited = [id for id in _CITATION.findall(text) if "@" in id or id == id.casefold() or f"[{id}" in text]
    cited += _HALF_CITATION.findall(text)
    if invented := [id for id in cited if id not in retrieved]:
        return f"You cite {invented[0]}, which you did not retrieve."
    if not retrieved:
        return "You have retrieved nothing that supports an answer."
    return None if cited else f"Cite the passages that you use by id, such as [{min(retrieved)}]."


def grounded(agent: Agent[Any], search: Tool[..., Any], check: Callable[..., str | None]) -> Step[Any, Any]:
    def cites(answer: Any, observations: list[dict[str, Any]]) -> str | None:
        return None if _is_unknown(answer) else check(answer, observations)

    held = agent.replace(
        instructions=_with_rule(agent.instructions),
        tools=[*(each for each in agent.tools if each is not search), search],
        require=[*agent.require, search],
        check=[cites, *agent.check],
    )

    async def run(input: Any) -> Any:
        try:
            answer = await held(input)
            if not _is_unknown(answer):
                return answer
            stop = Stopped(StopReason.UNSUPPORTED, "Nothing relevant was found.")
        except Stopped as error:
            if error.reason.is_budget:
                raise
            stop = error
        keep(stop.partial)
        note(f"There is no grounded answer. {stop}")
        facts = {"input": input, "why": str(stop)}
        if (
            await escalate("The documents do not settle this.", ["answer", "stop"], facts=facts)
        ).choice == "stop":
            raise stop
        return await ask("What is the answer?", agent.output)

    return Step(
        run,
        name=agent.name,
        kind="grounded",
        description=agent.description,
        input=agent.input,
        output=agent.output,
        parts=[held],
        shape=[(held, 1)],
    )


def _with_rule(own: str | Callable[..., Any]) -> str | Callable[..., Any]:
    if not callable(own):
        return f"{own}\n\n{RULE}".strip()
    if not any(map(inspect.iscoroutinefunction, (own, type(own).__call__))):
        return wraps(own)(lambda *args, **kwargs: f"{own(*args, **kwargs)}\n\n{RULE}")

    @wraps(own)
    async def fetch(*args: Any, **kwargs: Any) -> str:
        return f"{await own(*args, **kwargs)}\n\n{RULE}"

    return fetch


def _is_unknown(answer: Any) -> bool:
    return answer is None or (isinstance(answer, str) and answer.strip(" \n.\"'").lower() == UNKNOWN)
