"""What each host and model accepts. The adapters ask this table, and have no conditions of their own."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from remit.models.deferred import Deferred


class Profile(Deferred, frozen=True, extra="forbid"):  # type: ignore[misc]
    """What a host and model accept. The defaults are the cautious choices for a host that is not known.

    Given to a model as `profile=`, the fields that you name replace Remit's own, and the others stay.
    """

    enforces_schema: bool = True
    """It has a field for the schema of a typed output."""
    schema_in_prompt: bool = True
    """The instructions give the schema even when that field does, as the host may ignore the field."""
    schema_with_tools: bool = False
    """That field can be sent beside tools. On many servers it makes tool calls impossible."""
    recursive_schemas: bool = True
    """That field takes a schema that refers to itself."""
    max_unions: int | None = None
    """How many unions, such as `str | None`, that field takes."""
    takes_effort: bool = True
    """If not, an agent's `effort` is left out."""
    effort_with_tools: bool = True
    """Chat Completions: it can reason in a request that has tools."""
    encrypted_reasoning: bool = False
    """Responses: it returns its reasoning in encrypted form when asked."""
    takes_reasoning_back: bool = True
    """Chat Completions: the reasoning that it sent goes back in later turns."""
    binds_thinking: bool = False
    """Messages: it refuses signed thinking once the start of the prompt has changed."""
    think_tags: Literal["none", "both", "closing"] = "both"
    """Whether a reply may open with thinking in tags. With "closing", the opening tag may be absent."""
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """Chat Completions: the field for the output cap."""
    stream_options: bool = True
    """Chat Completions: a stream's usage must be asked for."""
    short_call_ids: bool = False
    """Chat Completions: the id of a tool call must be nine letters or digits."""
    user_after_tool: bool = True
    """Chat Completions: a user's message may come straight after a tool's result."""
    automatic_cache: bool = False
    """Messages: it takes `cache_control` for the whole request."""
    parses_calls: bool = False
    """It always parses the model's tool calls, so text that looks like one is only text."""
    reports_cut_offs: bool = False
    """Responses: it never calls a reply complete when the output cap has cut it short."""
    counts_whole_prompt: bool = False
    """Its count of input tokens always covers the whole prompt, so one call can bound another's."""
    cuts_long_prompts: bool = False
    """It drops a part of a prompt that is too long, in silence. So one over `context_window` is not sent."""


class _Rule(NamedTuple):
    providers: tuple[str, ...]
    """Empty for any host."""
    model: str
    """A pattern that is searched for in the model's name."""
    entries: dict[str, Any]


_ANY: tuple[str, ...] = ()
_OPENAI = ("openai", "azure")
_CLAUDE = ("anthropic", "bedrock", "vertex")
_FIRST_PARTY = {
    "think_tags": "none",
    "parses_calls": True,
    "reports_cut_offs": True,
    "counts_whole_prompt": True,
}
_ENFORCED = {"schema_in_prompt": False, "schema_with_tools": True}
_OPENAI_REASONER = r"(^|/)(o\d|codex|gpt-[5-9](?!.*chat))"
_CLAUDE_BEFORE_4_5 = r"claude-([23]|(sonnet|opus)-4(-[01])?($|[-@]20))"

_RULES = (
    # Hosts
    _Rule(_OPENAI, "", _FIRST_PARTY | _ENFORCED | {"cap_field": "max_completion_tokens"}),
    _Rule(_CLAUDE, "", _FIRST_PARTY),
    _Rule(("anthropic",), "", _ENFORCED | {"automatic_cache": True}),
    _Rule(("bedrock", "vertex"), "", {"enforces_schema": False}),  # it varies by model and by account
    _Rule(("gemini",), "", {"schema_in_prompt": False, "counts_whole_prompt": True}),
    _Rule(("deepseek",), "", {"enforces_schema": False, "counts_whole_prompt": True}),
    _Rule(("groq",), "", {"takes_reasoning_back": False, "enforces_schema": False, "takes_effort": False}),
    _Rule(("groq",), "gpt-oss", {"enforces_schema": True, "takes_effort": True}),
    _Rule(("mistral",), "", {"takes_reasoning_back": False, "stream_options": False}),
    _Rule(("azure",), "deepseek|llama|phi|grok|stral", {"think_tags": "both", "schema_in_prompt": True}),
    # Models, on any host
    _Rule(_ANY, r"^(gpt-\d|o\d)", {"cap_field": "max_completion_tokens"}),
    _Rule(_ANY, _OPENAI_REASONER, {"encrypted_reasoning": True}),
    _Rule(_ANY, r"(^|/)(gpt-[34]|chatgpt|gpt-5-chat)", {"takes_effort": False}),
    _Rule(_ANY, r"(^|/)(gpt-3|gpt-4($|-))", {"enforces_schema": False}),
    _Rule(_ANY, r"^gpt-(5\.[4-9]|[6-9])", {"effort_with_tools": False}),
    _Rule(_ANY, "claude", {"recursive_schemas": False, "max_unions": 16}),
    _Rule(_ANY, _CLAUDE_BEFORE_4_5, {"enforces_schema": False, "takes_effort": False}),
    _Rule(_ANY, "claude-(haiku|sonnet)-4-5", {"takes_effort": False}),
    _Rule(_ANY, r"claude-(fable|mythos|[a-z]+-(5-[5-9]|[6-9])\b)", {"binds_thinking": True}),
    _Rule(_ANY, "deepseek-r1|qwq|qwen.*thinking", {"think_tags": "closing"}),
    _Rule(("ollama",), "", {"cap_field": "max_tokens", "cuts_long_prompts": True}),
    _Rule(_ANY, "stral", {"short_call_ids": True, "user_after_tool": False}),
    _Rule(("mistral",), "", {"short_call_ids": True, "user_after_tool": False}),
)
"""A later rule wins."""


@lru_cache(256)
def profile_of(provider: str | None, model: str, override: tuple[tuple[str, Any], ...]) -> Profile:
    """The entries for a model.

    Args:
        provider: None for a host that is not known.
        model: Its name there.
        override: The user's own entries.
    """
    entries: dict[str, Any] = {}
    for rule in _RULES:
        if (not rule.providers or provider in rule.providers) and re.search(rule.model, model, re.IGNORECASE):
            entries |= rule.entries
    return Profile(**entries | dict(override))
