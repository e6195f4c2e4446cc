"""What an agent's model is sent. It only ever grows, because providers reject an edited past."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from remit.agent.settings import AgentSettings, setup_of
from remit.controls.scope import Scope
from remit.models import Message, ModelRequest, Reply, ToolCall, ToolSpec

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
        self._agent, self._setup = agent, setup
        self._instructions = "\n\n".join(filter(None, [*scope.contracts, setup.instructions]))
        self._effort = (scope.mode and scope.mode.effort) or agent.effort
        self._tools = tuple(ToolSpec(*spec) for spec in setup.tools)
        self._examples = tuple((input, output) for input, output in setup.examples)
        self._call_ids = {call.id for reply in replies for call in reply.calls}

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
                calls[index] = ToolCall(f"call_{self.turns}_{index}", call.name, call.arguments)
            self._call_ids.add(calls[index].id)
        reply = reply if tuple(calls) == reply.calls else replace(reply, calls=tuple(calls))
        self.messages.append(reply)
        self.turns += 1
        self.tokens = reply.usage.tokens if reply.usage else sum(len(m.text) for m in self.messages) // 4
        return reply
