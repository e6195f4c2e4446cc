"""Amounts, times, calls and nested values, as people read them."""

import json
from collections.abc import Mapping
from datetime import datetime
from decimal import ROUND_UP, Decimal
from typing import Any

from remit import Usage
from remit.cli.output import as_text, clean, out

STATUS_STYLES = {
    "done": "green",
    "running": "cyan",
    "waiting": "yellow",
    "stopped": "red",
    "failed": "red",
    "lost": "red",
}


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


def totals(usage: Usage) -> str:
    calls = [count(usage.model_calls, "model call"), count(usage.tool_calls, "tool call")]
    return " · ".join([*calls, f"{tokens(usage)} tokens", cost(usage)])


def explain_marks(usage: Usage) -> None:
    """Print the key to the marks that `tokens` and `cost` put on these figures."""
    if usage.estimated_calls:
        calls = count(usage.estimated_calls, "model call")
        out.say(f"Estimate: {calls} reported no usage, so the reservation counts.", lead=("~ ", "yellow"))
    if usage.overrun_tokens or usage.overrun_usd:
        over = f"{count(usage.overrun_tokens, 'token')} and {dollars(usage.overrun_usd)}"
        out.say(f"Overrun: the provider billed {over} above the reservations.", lead=("! ", "yellow"))
    if usage.unpriced_calls:
        calls = count(usage.unpriced_calls, "model call")
        out.say(f"Unpriced: the cost leaves out {calls} with no known price.", lead=("? ", "yellow"))


def duration(seconds: float | None) -> str:
    if seconds is None or seconds < 0.05:
        return ""
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.1f}s"


def moment(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M %Z}"


def call(tool: str, arguments: Mapping[str, Any]) -> str:
    given = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{tool}({', '.join(given)})"


def fields(values: Mapping[str, Any], indent: int = 2, style: str = "dim") -> None:
    """Print names and JSON values in two columns, in full. A nested value goes below its name."""
    labels = {name: clean(name) for name in values}
    column = min(max(map(len, labels.values()), default=0), 24)
    for name, value in values.items():
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            value = {f"{number}.": each for number, each in enumerate(value, 1)}
        if isinstance(value, dict) and value:
            out.line((" " * indent + labels[name], style))
            fields(value, indent + 2)
        else:
            out.say(as_text(value), lead=(f"{' ' * indent}{labels[name]:{column}}  ", style))
