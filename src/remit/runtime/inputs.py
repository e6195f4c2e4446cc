"""What an option of a request takes from the person who chooses it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from remit.controls.budget import TIME
from remit.controls.definition import ToolDefinition, result_schema
from remit.controls.step import Step
from remit.journal.requests import Request, call_of
from remit.runtime.caps import tools_in


@dataclass(frozen=True)
class Input:
    """A call's arguments to edit, or a value to give.

    Attributes:
        part: The argument of `decide` that it goes in.
        schema: Its JSON Schema, which is empty if the type is not known.
        is_required: Whether the run needs it.
    """

    part: Literal["arguments", "value"]
    schema: dict[str, Any]
    is_required: bool = False


def tool_named(name: str | None, workflows: Iterable[Step[Any, Any]]) -> ToolDefinition | None:
    return next((each for each in tools_in(workflows) if each.name == name), None)


def input_of(request: Request, choice: str, workflows: Iterable[Step[Any, Any]]) -> Input | None:
    """None if the option takes nothing. A request of format 1 has no schemas, so `workflows` give those."""
    schema = request.schemas.get(choice)
    if call := call_of(request, choice):
        if schema is None:
            tool = tool_named(call.tool, workflows)
            schema = tool.spec.parameters if tool else {}
        return Input("arguments", schema)
    match request.kind, choice:
        case "question", "answer":
            return Input("value", request.details.get("schema", {}), is_required=True)
        case "budget", "raise":
            is_a_count = request.details["dimension"] not in ("usd", TIME)
            return Input("value", {"type": "integer" if is_a_count else "number"})
        case "unknown_outcome", "happened":
            if schema is None:
                tool = tool_named(request.tool, workflows)
                schema = result_schema(tool, is_for_code=True) if tool else {"default": None}
            return Input("value", schema, is_required="default" not in schema)
    return None
