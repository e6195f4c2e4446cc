"""What a step's write tools can do with nobody asked, worked out without running it."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from remit import Cap, Tool
from remit.controls.caps import KnownCaps, ToolCap, in_window, shown
from remit.controls.definition import ToolDefinition


@dataclass(frozen=True)
class CapBound:
    """The most that some tools can move unasked, for each of a cap's totals and in any one of its windows."""

    cap: Cap
    """The cap."""
    most: Decimal
    """The cap's limit, or zero if a person must approve every call."""
    tools: list[str]
    """The names of the write tools that have this cap."""

    def __str__(self) -> str:
        cap, tools = self.cap, ", ".join(self.tools)
        if not self.most:
            return f"nothing, through {tools}"
        each = "" if cap.per is None else " for each subject" if cap.per == "subject" else " for each key"
        return f"{shown(self.most, cap.unit)}{each}{in_window(cap.window) or ' in all'}, through {tools}"


def always_asks(tool: ToolDefinition) -> bool:
    by_rule = tool.needs_approval and "needs_approval" not in tool.hooks
    return by_rule or any(each.when is None for each in tool.approvals)


def cap_bounds(tools: Iterable[Tool[..., Any]]) -> list[CapBound]:
    """Raises `UsageError` if two caps differ and have one name."""
    known, users = KnownCaps(), dict[str, list[Tool[..., Any]]]()
    for tool in tools:
        known.add(tool.name, tool.caps)
        for each in tool.caps:
            users.setdefault(each.cap.name, []).append(tool)
    return [
        CapBound(
            cap,
            Decimal(0) if all(map(always_asks, users[cap.name])) else cap.limit,
            sorted({tool.name for tool in users[cap.name]}),
        )
        for cap in known.caps
    ]


def unbounded(tools: Iterable[Tool[..., Any]]) -> dict[str, str]:
    """Why nothing bounds each such write, by its name."""
    found = {}
    for tool in tools:
        if always_asks(tool) or not all(map(_has_a_key_from_the_call, tool.caps)):
            continue
        if tool.caps:
            found[tool.name] = "each of its caps has a total for every key, and the call chooses the key"
        elif tool.needs_approval or tool.approvals:
            found[tool.name] = "it has no cap, and its rule for approval may let any number of calls through"
        else:
            found[tool.name] = "it has no cap, and needs no approval"
    return found


def _has_a_key_from_the_call(cap: ToolCap) -> bool:
    return bool(cap.per and cap.per.takes_arguments)
