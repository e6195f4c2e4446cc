"""What a prompt may hold: how many tokens at most, and no control tokens."""

import re
from collections.abc import Iterable
from typing import Any

from remit.models.base import FRAMING_TOKENS
from remit.models.local.prompt import Turn

TEMPLATE_TOKENS = 256
"""Allowed for what a chat template adds once, such as its default system prompt."""


def most_tokens(turns: Iterable[Turn]) -> int:
    """A token for each byte, and the template's markers. The worker refuses a turn that would exceed it."""
    return sum(len(turn["content"].encode()) + FRAMING_TOKENS for turn in turns)


class ControlTokens:
    """The tokens of a `tokenizer.json` that give a conversation its structure."""

    def __init__(self, tokenizer: dict[str, Any]) -> None:
        # Some models leave markers such as <tool_call> unflagged, among added words and runs of spaces.
        added = [t for t in tokenizer.get("added_tokens", ()) if t["special"] or t["content"][0] in "<["]
        self.ids = {token["id"] for token in added}
        spellings = "|".join(re.escape(token["content"]) for token in added) or "(?!)"
        self._first_character = re.compile(f"(?={spellings}).", re.DOTALL)

    def defuse(self, text: str) -> str:
        """Put a space after the first character of each, so that the tokenizer reads it as plain text."""
        return self._first_character.sub(r"\g<0> ", text)
