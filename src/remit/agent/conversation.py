"""What an agent's model is sent. It only ever grows, because providers reject an edited past."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from remit.engine.values import plain
from remit.journal.events import dumps
from remit.models import Message, ModelRequest, Reply, ToolSpec, UserMessage

if TYPE_CHECKING:
    from remit.agent.agent import Agent


def as_text(value: Any, *, quoted: bool = False) -> str:
    """A value as a model reads it: text as it is, the parts that its `__prompt__` returns, or JSON."""
    if hasattr(value, "__prompt__") and not quoted:
        return "\n\n".join(as_text(part) for part in value.__prompt__())
    return value if isinstance(value, str) and not quoted else dumps(plain(value))


class Transcript:
    def __init__(self, agent: "Agent[Any]", setup: dict[str, Any], opening: str) -> None:
        self.messages: list[Message] = [UserMessage(opening)]
        self.turns = 0
        self.tokens = 0
        """Its size at the last reply, as the provider reported it."""
        self._agent, self._setup = agent, setup
        self._tools = tuple(ToolSpec(*spec) for spec in setup["tools"])
        self._examples = tuple((input, output) for input, output in setup["examples"])
        self._call_ids: set[str] = set()

    def request(self, must_call: tuple[str, ...] = ()) -> ModelRequest:
        return ModelRequest(
            tuple(self.messages),
            self._setup["instructions"],
            self._examples,
            self._tools,
            self._setup["schema"],
            must_call,
            self._agent.max_output_tokens,
            self._agent.settings,
            self._agent.name,
            self.turns,
        )

    def add(self, reply: Reply) -> Reply:
        """Add a reply, giving a new id to each call whose own is empty or taken."""
        calls = list(reply.calls)
        for index, call in enumerate(calls):
            if not call.id or call.id in self._call_ids:
                calls[index] = replace(call, id=f"call_{self.turns}_{index}")
            self._call_ids.add(calls[index].id)
        reply = reply if tuple(calls) == reply.calls else replace(reply, calls=tuple(calls))
        self.messages.append(reply)
        self.turns += 1
        self.tokens = reply.usage.tokens if reply.usage else sum(len(m.text) for m in self.messages) // 4
        return reply
