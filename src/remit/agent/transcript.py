"""What an agent's model is sent. It only ever grows, because providers reject an edited past."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

from remit.agent.settings import AgentSettings, setup_of
from remit.agent.sizes import size_of, tokens_in
from remit.controls.scope import Scope
from remit.models import Message, ModelRequest, Reply, ToolCall, ToolSpec
from remit.models.base import preamble

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


class Transcript:
    def __init__(self, agent: AgentSettings, scope: Scope, messages: Iterable[Message]) -> None:
        setup = setup_of(scope)
        self.messages = list(messages)
        replies = [message for message in self.messages if isinstance(message, Reply)]
        self.turns = len(replies)
        self._on_text = partial(scope.run.on_text, scope.path) if agent.stream else None
        self.tokens = replies[-1].usage.tokens if replies and replies[-1].usage else 0
        """Its size at the last reply, as the provider reported it."""
        self._counted = 0
        """How many of the messages `tokens` covers."""
        if self.tokens:
            self._counted = max(n for n, each in enumerate(self.messages, 1) if isinstance(each, Reply))
        self._agent, self._scope, self._setup = agent, scope, setup
        self._instructions = "\n\n".join(filter(None, [*scope.contracts, setup.instructions]))
        self._effort = (scope.mode and scope.mode.effort) or agent.effort
        self._tools = tuple(ToolSpec(*spec) for spec in setup.tools)
        self._examples = tuple((input, output) for input, output in setup.examples)
        self._call_ids = {call.id for reply in replies for call in reply.calls}

    def restarted(self, messages: list[Message]) -> "Transcript":
        """Another for the same conversation, in which no call takes an id that this one has used."""
        other = Transcript(self._agent, self._scope, messages)
        other._call_ids = self._call_ids
        return other

    @property
    def size(self) -> int:
        """In tokens: what the provider has counted, and an estimate of the rest."""
        return (self.tokens if self._counted else self.preamble_size) + size_of(
            self.messages[self._counted :]
        )

    @cached_property
    def preamble_size(self) -> int:
        return sum(map(tokens_in, preamble(self.request())))

    def offer(self, tool: ToolSpec) -> None:
        """Add a tool, unless one has its name. The replies' counts of tokens then bound no later prompt."""
        if all(each.name != tool.name for each in self._tools):
            self._tools += (tool,)
            self.messages[:] = without_counts(self.messages)

    def forget_counts(self) -> None:
        """For when messages have been put in among those that the provider counted."""
        self.messages[:] = without_counts(self.messages)
        self.tokens = self._counted = 0

    def request(self, must_call: tuple[str, ...] = ()) -> ModelRequest:
        return ModelRequest(
            tuple(self.messages),
            self._instructions,
            self._examples,
            self._tools,
            self._setup.schema,
            must_call,
            self._agent.max_output_tokens,
            self._agent.settings,
            self._agent.name,
            self.turns,
            self._effort,
            self._on_text,
        )

    def add(self, reply: Reply) -> Reply:
        """Add a reply, giving a new id to each call whose own is taken, or would not suit every provider."""
        calls = list(reply.calls)
        for index, call in enumerate(calls):
            if not _PORTABLE_ID.fullmatch(call.id) or call.id in self._call_ids:
                id = f"call_{self.turns}_{index}"
                if id in self._call_ids and self._scope.run.created.format > 1:
                    id += f"_{len(self._call_ids)}"
                calls[index] = ToolCall(id, call.name, call.arguments)
            self._call_ids.add(calls[index].id)
        reply = reply if tuple(calls) == reply.calls else replace(reply, calls=tuple(calls))
        self.messages.append(reply)
        self.turns += 1
        self.tokens = reply.usage.tokens if reply.usage else sum(len(m.text) for m in self.messages) // 4
        self._counted = len(self.messages) if reply.usage else 0
        return reply


def without_counts(messages: list[Message]) -> list[Message]:
    """A reply's count of tokens holds only for the prompt that it was made with."""
    return [
        replace(each, usage=None) if isinstance(each, Reply) and each.usage else each for each in messages
    ]
