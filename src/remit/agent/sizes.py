"""Estimates of a prompt's size. They use no tokenizer, so that a replay comes to the same ones."""

import json
import re
from collections.abc import Iterable, Sequence

from remit.models import File, Message, Reply, UserMessage

BYTES_IN_A_TOKEN = 3
"""English has about four, and JSON and other scripts about three."""

_MESSAGE_TOKENS = 8
_STATED_WINDOW = re.compile(
    r"(?:maximum (?:context|prompt|model) length|context(?: size| window| length| limit)?|tokens allowed)"
    r"(?: is| of)? \(?(\d[\d,]{2,12})|> (\d[\d,]{2,12})",
    re.IGNORECASE,
)


def tokens_in(text: str) -> int:
    return len(text if text.isascii() else text.encode(errors="replace")) // BYTES_IN_A_TOKEN


def size_of(messages: Iterable[Message]) -> int:
    size = 0
    for message in messages:
        size += _MESSAGE_TOKENS + tokens_in(message.text)
        if isinstance(message, Reply):
            size += sum(tokens_in(call.name + json.dumps(call.arguments)) for call in message.calls)
        elif isinstance(message, UserMessage):
            # A file's own figure is a budget's allowance, which is several times the usual cost.
            size += sum(part.tokens // 4 for part in message.parts if isinstance(part, File))
    return size


def first_tokens(text: str, tokens: int) -> str:
    """The start of a text."""
    most = max(tokens, 1) * BYTES_IN_A_TOKEN
    return text[: len(text[:most].encode(errors="replace")[:most].decode(errors="ignore")) or 1]


def last_tokens(text: str, tokens: int) -> str:
    return first_tokens(text[-max(tokens, 1) * BYTES_IN_A_TOKEN :][::-1], tokens)[::-1]


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The most that each may keep, if the small ones stay whole and all must fit in `total`."""
    for taken, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - taken)):
            return share
        total -= size
    return max(sizes, default=0)


def window_stated_in(message: str) -> int | None:
    """The model's window, if a provider's refusal of a long prompt gives it."""
    found = _STATED_WINDOW.search(message)
    return int((found[1] or found[2]).replace(",", "")) if found else None
