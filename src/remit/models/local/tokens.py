"""The tokens that give a conversation its structure, which nobody's text may hold."""

import re
from typing import Any

TEMPLATE_TOKENS = 256
"""Allowed for what a chat template adds once, and as much again for each of thinking and tools."""


class ControlTokens:
    """Those of a `tokenizer.json`."""

    def __init__(self, tokenizer: dict[str, Any]) -> None:
        # Some models leave markers such as <tool_call> unflagged, among added words and runs of spaces.
        added = [t for t in tokenizer.get("added_tokens", ()) if t["special"] or t["content"][0] in "<["]
        self.ids = {token["id"] for token in added}
        self.spellings = {token["content"] for token in added}
        any_of_them = "|".join(map(re.escape, sorted(self.spellings))) or "(?!)"
        self._first_character = re.compile(f"(?={any_of_them}).", re.DOTALL)

    def defuse(self, text: str) -> str:
        """Put a space after the first character of each, so that the tokenizer reads it as plain text."""
        return self._first_character.sub(r"\g<0> ", text)

    def count_in(self, text: str) -> int:
        return len(self._first_character.findall(text))
