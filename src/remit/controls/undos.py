"""The call that takes a write back."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from remit.controls.context import Context
from remit.controls.definition import Proposal, Returned, Role, ToolDefinition, ToolOptions, value_of
from remit.controls.hooks import Hook, invoke
from remit.controls.signature import Signature
from remit.engine.values import digest
from remit.errors import ToolError, UsageError


def undo_call(write: Proposal, write_id: str, returned: Returned) -> Proposal:
    """The call to the `undo` of this write's tool.

    Raises:
        ToolError: It cannot be made.
    """
    tool, given, hook = write.tool, write.tool._options.undo, write.tool.undo
    if hook is None:
        raise ToolError(f"{tool.name} no longer has an `undo`.")
    values = dict(write.values)
    if "result" in hook.names:
        values["result"] = _result_of(tool, returned)
    call: Proposal
    if isinstance(given, ToolDefinition):
        call = Proposal.of_valid(given, {name: values[name] for name in hook.names})
    else:
        call = _FunctionCall(_Function(tool, hook), values, write.json)
    call.key, call.repeatable, call.undoes = digest("undo", write_id), False, tool
    return call


def _result_of(tool: ToolDefinition, returned: Returned) -> Any:
    if not returned.result.has_value:
        raise ToolError("Its undo needs its result, which was lost.")
    try:
        return value_of(tool, returned.result)
    except UsageError as error:
        raise ToolError(str(error)) from None


class _Function(ToolDefinition):
    """A plain function as a write. It has the limits and the lock of the write that it takes back."""

    def __init__(self, of: ToolDefinition, hook: Hook) -> None:
        options = ToolOptions(
            "write",
            f"undo_{of.name}"[:64],
            needs_approval=False,
            timeout=of.timeout,
            audience=of.audience,
            settles_within=of.settles_within,
        )
        super().__init__(lambda: None, options)
        self.hook, self.signature, self._pacer = hook, hook.signature, of._pacer
        if "lock" in of.hooks:
            self.hooks["lock"] = of.hooks["lock"]

    def _callable(self) -> Signature:
        return self.hook.signature


class _FunctionCall(Proposal):
    tool: _Function

    def __init__(self, tool: _Function, values: dict[str, Any], json: dict[str, Any]) -> None:
        self.tool, self.values, self.json = tool, values, json

    async def invoke(
        self, role: Role, context: Callable[[], Context], thread: "Future[Any] | None" = None
    ) -> Any:
        if role != "tool":
            return await super().invoke(role, context)
        hook = self.tool.hook
        values = {name: self.values[name] for name in hook.names}
        return await invoke(hook.signature, values, context, self.tool.timeout, thread)
