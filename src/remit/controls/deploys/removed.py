"""Replaying a model's finished call to a tool that has since been removed, or no longer takes that call."""

from collections.abc import Mapping
from typing import Any

from remit.controls.definition import Effect, Proposal, ToolDefinition, ToolOptions
from remit.errors import ToolError


class _GoneTool(ToolDefinition):
    is_gone = True

    def __init__(self, name: str, effect: Effect) -> None:
        def refuse() -> Any:
            raise ToolError(f"{name} has been changed or removed, and was not run.")

        super().__init__(refuse, ToolOptions(effect, name, needs_approval=False, hooks={"guard": refuse}))


class GoneCall(Proposal):
    """It goes through the gate, where the journal has every answer. Its arguments are not validated."""

    def __init__(self, name: str, effect: Effect, arguments: Mapping[str, Any]) -> None:
        self.tool = _GoneTool(name, effect)
        self.values, self.json = dict(arguments), dict(arguments)

    def edited(self, changes: Mapping[str, Any], *, keep_parts: bool = True) -> Proposal:
        return GoneCall(self.tool.name, self.tool.effect, {**self.json, **changes})
