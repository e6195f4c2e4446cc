"""Colours, and values in columns."""

from collections.abc import Mapping
from typing import Any

from rich.cells import cell_len

from remit import Node, Usage
from remit.cli.output import out
from remit.display.steps import REMARKS
from remit.display.words import as_text, clean, marks

STATUS_STYLES = {
    "done": "green",
    "running": "cyan",
    "waiting": "yellow",
    "stopped": "red",
    "failed": "red",
    "lost": "red",
    "unknown": "red",
}


def explain_marks(usage: Usage) -> None:
    for mark, meaning in marks(usage):
        out.say(meaning, lead=(f"{mark} ", "yellow"))


def style(node: Node) -> str:
    if node.status != "done" or node.kind == "limit":
        return STATUS_STYLES.get(node.status if node.kind != "limit" else "stopped", "dim")
    return "italic" if node.kind in REMARKS else "bold" if node.children else ""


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


def table(headings: list[str], rows: list[list[str]], *, text_columns: int) -> None:
    """The columns after the first `text_columns` hold figures, and are aligned on the right."""
    cleaned = [[clean(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cleaned, strict=True)]
    for row in cleaned:
        spans = []
        for number, (cell, width) in enumerate(zip(row, widths, strict=True)):
            gap = " " * (width - cell_len(cell))
            text = f"{cell}{gap}  " if number < text_columns else f"{gap}{cell}  "
            spans.append((text, "dim" if row is cleaned[0] else STATUS_STYLES.get(cell, "")))
        out.line(*spans)
