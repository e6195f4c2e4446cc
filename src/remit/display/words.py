"""Text, amounts, times and calls, as people read them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from decimal import ROUND_UP, Decimal
from typing import Any

from remit import Usage
from remit.journal.amounts import Amount
from remit.runtime.costs import Costs

# Control characters, line separators, lone surrogates, and the marks that reorder text on screen.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """Text for one line, with each character that a terminal would act on spelled out."""
    return UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible(text: str) -> str:
    """As `clean`, for text that may keep its lines and tabs."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(clean, line.split("\t"))) for line in lines)


def as_text(value: Any) -> str:
    """A JSON value on one line. Text stands as it is."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_phrase(value: Any) -> str:
    """A JSON value on one line, for a reader who does not know JSON."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if value is None or value in ("", [], {}):
        return "none"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_bracketed(each)}" for name, each in value.items())
    return ", ".join(map(_bracketed, value)) if isinstance(value, list) else str(value)


def _bracketed(value: Any) -> str:
    return f"({as_phrase(value)})" if value and isinstance(value, dict | list) else as_phrase(value)


def label(name: object) -> str:
    """A name from code as a heading."""
    text = str(name).replace("_", " ")
    return text[:1].upper() + text[1:]


def shorten(text: str, most: int) -> str:
    """Text on one line, ending at a word's end where it has to be cut."""
    text = " ".join(text.split())
    return text if len(text) <= most else text[:most].rsplit(" ", 1)[0] + " …"


_JARGON = {
    r"Invalid arguments for [\w-]+: |Value error, |Assertion failed, |, unable to parse [^;.]*": "",
    r"\b(Input|String|List|Decimal input) should\b": "it must",
    r"\.\[key\]": "",
    r"\bField required\b": "it is missing",
    r"\bvalid decimal\b": "number",
    r"\bvalid integer\b": "whole number",
    r"\bvalid string\b": "text",
    r"\b(query|body|path)\.(?=\w+: )": "",
}


def without_jargon(message: str) -> str:
    """A message that may quote pydantic, for somebody who has never heard of that."""
    for pattern, plainly in _JARGON.items():
        message = re.sub(pattern, plainly, message)
    return message


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(usd: Decimal) -> str:
    """Rounded up, so that a cost never shows as less than it was."""
    return f"${usd.quantize(Decimal('0.01' if usd >= 10 else '0.0001'), ROUND_UP):,}" if usd else "$0"


def tokens(usage: Usage) -> str:
    return f"{'~' * bool(usage.estimated_calls)}{usage.tokens:,}{'!' * bool(usage.overrun_tokens)}"


def cost(usage: Usage) -> str:
    if usage.unpriced_calls and not usage.usd:
        return "?"
    marks = "!" * bool(usage.overrun_usd) + "+?" * bool(usage.unpriced_calls)
    return f"{'~' * bool(usage.estimated_calls and usage.usd)}{dollars(usage.usd)}{marks}"


def cached(usage: Usage) -> str:
    """The share of input that was read from a cache."""
    return f"{usage.cache_read_tokens / (usage.input_tokens or 1):.0%}"


def totals(usage: Usage) -> str:
    calls = [count(usage.model_calls, "model call"), count(usage.tool_calls, "tool call")]
    return " · ".join([*calls, f"{tokens(usage)} tokens", cost(usage)])


def duration(seconds: float | None) -> str:
    if seconds is None or seconds < 0.05:
        return ""
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.1f}s"


def roughly(seconds: float) -> str:
    """Rounded down, so that a deadline never seems further off than it is."""
    for unit, size in (("d", 86_400), ("h", 3600)):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds // 60:.0f} min" if seconds >= 60 else f"{max(seconds, 0) // 1:.0f} s"


def amount(given: Amount) -> str:
    """It has no currency sign, as only the tool knows what it counts."""
    unit = "" if given.name == "amount" else f"({given.name})"
    if re.search(r"(?<![a-z])cents|Cents", given.name):
        unit = "cents"
    number = re.sub(r"\.\d$", r"\g<0>0", f"{given.value:,f}")
    return " ".join(filter(None, [number, given.currency, unit]))


def moment(at: datetime) -> str:
    with suppress(OverflowError, ValueError):  # in this time zone it is past the year 9999
        at = at.astimezone()
    return f"{at:%Y-%m-%d %H:%M %Z}"


def call(tool: str, arguments: Mapping[str, Any]) -> str:
    given = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{tool}({', '.join(given)})"


def marks(usage: Usage) -> list[tuple[str, str]]:
    """The key to the marks that `tokens` and `cost` put on these figures."""
    key = []
    if usage.estimated_calls:
        calls = count(usage.estimated_calls, "model call")
        key.append(
            ("~", f"Estimate: {calls} reported no usage, so the amount reserved beforehand is counted.")
        )
    if usage.overrun_tokens or usage.overrun_usd:
        over = f"{count(usage.overrun_tokens, 'token')} and {dollars(usage.overrun_usd)}"
        key.append(("!", f"Overrun: the provider billed {over} more than was reserved."))
    if usage.unpriced_calls:
        calls = count(usage.unpriced_calls, "model call")
        key.append(("?", f"Unpriced: the cost leaves out {calls} with no known price."))
    return key


def cost_tables(costs: Costs) -> list[tuple[str, list[tuple[str, Usage, float]]]]:
    """Each split, dearest first, with shares of the money, or of the tokens if all was free."""

    def share(usage: Usage) -> float:
        return (
            float(usage.usd / costs.total.usd)
            if costs.total.usd
            else usage.tokens / (costs.total.tokens or 1)
        )

    splits = {
        "Workflow": costs.by_workflow,
        "Route": costs.by_route,
        "Agent": costs.by_agent,
        "Model": costs.by_model,
    }
    return [
        (
            title,
            sorted(
                ((name or "(none)", use, share(use)) for name, use in split.items()), key=lambda row: -row[2]
            ),
        )
        for title, split in splits.items()
        if any(split)
    ]
