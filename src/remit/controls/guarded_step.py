"""The step of a run that is one call by another framework's agent."""

from typing import Any

from remit.controls.definition import NO_RESULT, Proposal, ToolDefinition, invalid_arguments
from remit.controls.gate.flow import ALREADY_DONE, call_tool
from remit.controls.scope import current
from remit.controls.step import Step, Steppable
from remit.engine.codec import Codec, Stored
from remit.engine.parts import Change
from remit.errors import Stopped, StopReason, ToolError
from remit.journal.encoding import dumps

VERSION = "guarded"
"""It sets these runs apart from those that an application starts with the same tool."""


class GuardedStep(Step[Any, Any]):
    """Its input is the call's valid arguments, and its output is the tool's result."""

    _validates_its_input = True
    _tool: ToolDefinition

    def __init__(self, tool: ToolDefinition) -> None:
        async def call(values: dict[str, Any]) -> Stored:
            scope = current()
            try:
                returned = await call_tool(scope, Proposal.of_valid(tool, values), by_model=True)
            except Stopped:
                raise
            except ToolError as refusal:
                raise Stopped(StopReason.REFUSED, str(refusal)) from refusal
            result, edit = returned.result, (returned.remark or "").removeprefix(ALREADY_DONE).strip()
            scope.run.remark = " ".join(filter(None, ["" if result.has_value else NO_RESULT, edit])) or None
            return Stored(result.value, result.exact)

        assert isinstance(tool, Steppable)
        super().__init__(
            call, name=tool.name, version=VERSION, formerly=tool.formerly, input=Any, parts=[tool]
        )
        vars(self).update(_tool=tool)

    @property
    def _output_codec(self) -> Codec:
        return self._tool.result

    def _load_input(self, data: Any, exact: Any) -> Any:
        if exact:
            return self._tool.arguments.load(None, exact)
        try:
            return self._tool.validate(dumps(data))
        except ValueError as error:
            raise invalid_arguments(self._tool, error) from None


def exact_arguments(call: Proposal) -> Any:
    """What rebuilds its values, if validating its JSON might not.

    Raises:
        ToolError: Nothing can.
    """
    traits = call.tool.arguments.traits
    if not (traits.runs_code or traits.reshapes or traits.has_times or traits.classes):
        return None
    form = call.tool.arguments.exact_form(call.values, ())
    if isinstance(form, Change):
        raise ToolError(f"{call.tool.name} was not run, as {form} cannot be stored as it is.")
    return form
