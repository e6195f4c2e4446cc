"""How tools, calls and results are written for a local model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from remit.models.local.schemas import sketch
from remit.models.messages import ModelRequest, ToolCall, ToolResult, ToolSpec
from remit.models.replies import arguments_from

Defuse = Callable[[str], str]
"""Makes someone else's text safe to stand between control tokens."""


class ToolFormat(ABC):
    @abstractmethod
    def offer(self, tools: Sequence[ToolSpec], defuse: Defuse) -> str:
        """For the system prompt."""

    def for_template(self, tools: Sequence[ToolSpec], defuse: Defuse) -> list[str]:
        """The tools as JSON, if it is the model's own chat template that offers them."""
        return []

    @abstractmethod
    def call(self, call: ToolCall, defuse: Defuse) -> str: ...

    @abstractmethod
    def result(self, result: ToolResult, request: ModelRequest, defuse: Defuse) -> str: ...

    @abstractmethod
    def call_rule(self, name: str, arguments: str) -> str:
        """A call in a Lark grammar. `arguments` is the name of their rule."""

    @abstractmethod
    def text_rule(self, calls: str) -> str:
        """A reply that opens with free text. `calls` is the rule for any call, or empty."""

    @abstractmethod
    def read(self, text: str, tools: Sequence[ToolSpec]) -> tuple[str, str, str] | None:
        """The text before a reply's call, the tool's name and its arguments. None for an answer."""


@dataclass(frozen=True)
class AtSign(ToolFormat):
    """For a model with no format of its own. No JSON value starts with "@", so a call is never an answer."""

    after_result: str = "Use another tool if the task needs one. Otherwise answer in {form}."

    def offer(self, tools: Sequence[ToolSpec], defuse: Defuse) -> str:
        lines = "\n".join(f"@{tool.name} {sketch(tool.parameters)} - {tool.description}" for tool in tools)
        how = "To use a tool, reply with only @name and its JSON arguments. Otherwise answer."
        return defuse(f"Tools:\n{lines}\n\n{how}")

    def call(self, call: ToolCall, defuse: Defuse) -> str:
        return defuse(f"@{call.name} {_arguments(call)}")

    def result(self, result: ToolResult, request: ModelRequest, defuse: Defuse) -> str:
        if result.is_error:
            return defuse(f"{result.name} failed:\n{result.text}")
        form = "plain words" if request.output_schema is None else "JSON"
        return defuse(f"{result.name} returned:\n{result.text}\n\n{self.after_result.format(form=form)}")

    def call_rule(self, name: str, arguments: str) -> str:
        return f"{json.dumps(f'@{name} ')} {arguments}"

    def text_rule(self, calls: str) -> str:
        return r"/[^@\s](.|\n)*/"

    def read(self, text: str, tools: Sequence[ToolSpec]) -> tuple[str, str, str] | None:
        for tool in tools:
            if text.startswith(opening := f"@{tool.name} "):
                return "", tool.name, text.removeprefix(opening)
        return None


class Tagged(ToolFormat):
    """JSON between `<tool_call>` tokens, as SmolLM3, Qwen and Hermes are trained to write."""

    OPEN, CLOSE = "<tool_call>", "</tool_call>"

    def offer(self, tools: Sequence[ToolSpec], defuse: Defuse) -> str:
        return ""  # in any words but those of its own template, SmolLM3 only says that it will call them

    def for_template(self, tools: Sequence[ToolSpec], defuse: Defuse) -> list[str]:
        specs = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools]
        return [
            defuse(json.dumps({"type": "function", "function": spec}, ensure_ascii=False)) for spec in specs
        ]

    def call(self, call: ToolCall, defuse: Defuse) -> str:
        return f"{self.OPEN}{defuse(self._opening(call.name) + _arguments(call))}}}\n{self.CLOSE}"

    def result(self, result: ToolResult, request: ModelRequest, defuse: Defuse) -> str:
        text = f"Error: {result.text}" if result.is_error else result.text
        return f"<tool_response>\n{defuse(text)}\n</tool_response>"

    def call_rule(self, name: str, arguments: str) -> str:
        return f'{self.OPEN} {json.dumps(self._opening(name))} {arguments} "}}\\n" {self.CLOSE}'

    def text_rule(self, calls: str) -> str:
        return r"/\S(.|\n)*/" + (f" ({calls})?" if calls else "")

    def read(self, text: str, tools: Sequence[ToolSpec]) -> tuple[str, str, str] | None:
        before, opened, call = text.rpartition(self.OPEN)
        if not (opened and tools):
            return None
        for tool in tools:
            if call.startswith(opening := self._opening(tool.name)):
                return before.strip(), tool.name, call.removeprefix(opening).removesuffix(f"}}\n{self.CLOSE}")
        return before.strip(), "unknown", call  # it spelled the marker out, and so escaped the grammar

    def _opening(self, name: str) -> str:
        return f'\n{{"name": {json.dumps(name)}, "arguments": '


def read_call(request: ModelRequest, text: str, format: ToolFormat) -> tuple[str, ToolCall] | None:
    """The text before the call that a whole reply makes, and the call. None when the reply is an answer."""
    if not (found := format.read(text, request.tools)):
        return None
    before, name, arguments = found
    return before, ToolCall(f"call_{len(request.messages)}", name, arguments_from(arguments))


def _arguments(call: ToolCall) -> str:
    return (
        call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)
    )
