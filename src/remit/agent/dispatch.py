"""Running the calls of a model's turn. Each gets exactly one result, a refused one too."""

import asyncio
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import Field

from remit.agent.archive import READ_TOOL, Archive
from remit.agent.arguments import as_declared, is_plain
from remit.agent.content import as_text, declares_files, split_files
from remit.agent.delegate import Delegate
from remit.agent.settings import setup_of
from remit.controls.definition import NO_RESULT, Proposal
from remit.controls.deploys.removed import GoneCall
from remit.controls.gate.flow import call_tool
from remit.controls.gate.turn import Turn
from remit.controls.scope import Scope
from remit.controls.signature import Untitled
from remit.controls.tools import Tool
from remit.controls.validation import Invalid, NoLongerValid, refusal_on_record, validate_once
from remit.engine.codec import Codec
from remit.engine.parts import Types
from remit.engine.values import digest, explain, plain
from remit.errors import Stopped, ToolError
from remit.journal.encoding import dumps
from remit.models import ToolCall, ToolResult, ToolSpec
from remit.models.deferred import Deferred

PLAN_TOOL = "update_plan"

T = TypeVar("T")


class OwnPlan(Deferred, extra="forbid"):
    done: list[str] = Field(max_length=100)
    to_do: list[str] = Field(max_length=100)


def plan_spec() -> ToolSpec:
    description = "Write down your whole plan, and again whenever you finish a step or change your mind."
    return ToolSpec(PLAN_TOOL, description, OwnPlan.model_json_schema(schema_generator=Untitled))


class Dispatcher:
    def __init__(self, scope: Scope, tools: dict[str, Tool[..., Any] | Delegate]) -> None:
        self._scope = scope
        offered = [name for name, *_ in setup_of(scope).tools]
        renamed = {name: each for each in tools.values() for name in each.formerly}
        self._offered = offered
        self._tools = {name: found for name in offered if (found := tools.get(name) or renamed.get(name))}
        self._plans = PLAN_TOOL in offered and PLAN_TOOL not in tools
        self._files: list[Any] = []
        self.archive = Archive([])
        self.plan: OwnPlan | None = None
        self.succeeded: set[str] = set()
        self.observations: list[dict[str, Any]] = []
        """What the calls found. It is the partial work of an agent that stops."""

    def was_a_write(self, result: ToolResult) -> bool:
        """For a result from an earlier run. A tool that has since been removed may have been one."""
        target = self._tools.get(result.name)
        if isinstance(target, Delegate):
            return target.step.writes  # even one that did not finish may have made some
        return not result.is_error and (
            target.writes if target else result.name not in (PLAN_TOOL, READ_TOOL)
        )

    def take_files(self) -> list[Any]:
        files, self._files = self._files, []
        return files

    async def call_all(self, calls: tuple[ToolCall, ...]) -> list[ToolResult]:
        if len(calls) == 1:
            return [await self._call(calls[0], None)]
        turn = Turn(self._scope) if self._scope.run.created.format > 1 else None
        tasks = [asyncio.create_task(self._call_or_stop(call, turn)) for call in calls]
        try:
            results = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if stops := [result for result in results if isinstance(result, Stopped)]:
            stops[0].gaps = [gap for stop in stops for gap in stop.gaps]
            raise stops[0]
        return [result for result in results if isinstance(result, ToolResult)]

    async def _call_or_stop(self, call: ToolCall, turn: Turn | None) -> ToolResult | Stopped:
        """A limit on one call leaves the others in its turn to finish."""
        try:
            return await self._call(call, turn)
        except Stopped as stop:
            return stop

    async def _call(self, call: ToolCall, turn: Turn | None) -> ToolResult:
        target = self._tools.get(call.name)
        arguments = (call.arguments or "{}") if isinstance(call.arguments, str) else dumps(call.arguments)
        is_valid = False
        try:
            if call.name == PLAN_TOOL and self._plans:
                return ToolResult(call.id, call.name, self._keep_plan(arguments))
            if (
                call.name == READ_TOOL
                and target is None
                and self.archive.is_readable
                and not self.archive.is_empty
            ):
                return ToolResult(call.id, call.name, self.archive.read(arguments))
            if target and not is_plain(call.arguments) and self._scope.run.created.format > 1:
                arguments = self._as_declared(call, arguments, target)
            if isinstance(target, Delegate):
                input = self._valid(call, target.input, lambda: target.input_from(arguments))
                self._scope.run.note_validated(target.input)
                value, remark = await self._delegate_in(turn, target, input), None
            else:
                proposal, is_valid = self._proposal(call, target, arguments), True
                returned = await call_tool(self._scope, proposal, by_model=True, turn=turn)
                value = returned.result.value if returned.result.has_value else NO_RESULT
                remark = returned.remark
        except ToolError as refusal:
            if turn and not is_valid:
                self._hold_back_the_rest(turn, call.name, target)
            return ToolResult(call.id, call.name, str(refusal), is_error=True)
        self.succeeded.add(call.name)
        if not isinstance(value, str):
            named, files = split_files(value)
            if files and target and declares_files(target.result):
                value, self._files = named, self._files + files
        self.observations.append({"tool": call.name, "arguments": call.arguments, "result": value})
        text = value if isinstance(value, str) else dumps(value)
        return ToolResult(call.id, call.name, f"{text}\n\n{remark}" if remark else text)

    def _hold_back_the_rest(self, turn: Turn, name: str, target: Tool[..., Any] | Delegate | None) -> None:
        may_ask = isinstance(target, Tool) and target.writes and target.may_ask
        if self._scope.run.as_recorded(f"holds back/{self._scope.id}", may_ask):
            turn.refuse(name)

    def _as_declared(self, call: ToolCall, arguments: str, target: Tool[..., Any] | Delegate) -> str:
        try:
            # An adapter's note, in place of arguments that it could not pass on.
            if arguments.startswith("("):
                raise ValueError(arguments[:1000])
            writes = isinstance(target, Tool) and target.writes
            return as_declared(arguments, target.spec.parameters, for_a_write=writes)
        except ValueError as error:
            refusal = ToolError(f"Invalid arguments for {call.name}: {error}")
            self._scope.note(f"Refused: {refusal}")
            raise refusal from None

    def _proposal(self, call: ToolCall, tool: Tool[..., Any] | None, arguments: str) -> Proposal:
        if tool is None:
            was_refused = refusal_on_record(self._scope.run.execution, f"{self._scope.id}/{call.id}")
            if call.name in self._offered and not was_refused and (gone := self._gone(call)):
                return gone
            self._scope.note(f"Refused {call.name}: it is not one of this agent's tools.")
            raise ToolError(f"You have no tool named {call.name}. Yours: {', '.join(self._tools) or 'none'}.")
        try:
            values = self._valid(call, tool.arguments, lambda: tool.validate(arguments), ())
        except ToolError as refusal:
            # Format 1 did not record a refusal, so there the journal cannot say that it was once valid.
            was_valid = isinstance(refusal.__cause__, NoLongerValid) and self._scope.run.created.format > 1
            if was_valid and (gone := self._gone(call)):
                return gone
            raise
        if tool.arguments.traits.runs_code:
            written = digest(json.loads(arguments, parse_float=Decimal, parse_int=Decimal))
            values = self._scope.run.as_first_validated(tool, written, values)
        return Proposal.of_valid(tool, values)

    def _gone(self, call: ToolCall) -> Proposal | None:
        """On replay, a call that is over and that today's code could not make."""
        run = self._scope.run
        if not (run.allows_other_calls and run.execution.replaying and isinstance(call.arguments, dict)):
            return None
        effect = run.stored_calls.effect_if_finished(call.name)
        return GoneCall(call.name, effect, call.arguments) if effect else None

    def _valid(
        self, call: ToolCall, codec: Codec, validate: Callable[[], T], types: Types | None = None
    ) -> T:
        try:
            return validate_once(
                self._scope.run.execution, f"{self._scope.id}/{call.id}", codec, validate, types
            )
        except Invalid as error:
            refusal = ToolError(f"Invalid arguments for {call.name}: {error}")
            self._scope.note(f"Refused: {refusal}")
            raise refusal from error

    async def _delegate_in(self, turn: Turn | None, delegate: Delegate, input: Any) -> Any:
        step = delegate.step
        # Plain code does not say what it calls.
        may_write = step.writes or (step.kind != "agent" and step.shape is None and not step.read_only)
        if not (turn and self._scope.run.as_recorded(f"may write/{self._scope.id}", may_write)):
            return await self._delegate(delegate, input)
        with turn.place(delegate.name, None) as place:
            await turn.wait(place, None)
            return await self._delegate(delegate, input)

    async def _delegate(self, delegate: Delegate, input: Any) -> Any:
        try:
            return plain(await delegate.step(input))
        except Stopped as stop:
            report = {"stopped": stop.reason, "why": stop.message, "partial": stop.partial, "gaps": stop.gaps}
            self.observations.append({"tool": delegate.name, **plain(report)})
            if stop.from_outer_budget:
                stop.partial, stop.gaps = self.observations, [delegate.name]
                raise
            raise ToolError(f"{delegate.name} did not finish: {as_text(report)}") from None

    def _plan_as_declared(self, arguments: str) -> str:
        return (
            as_declared(arguments, plan_spec().parameters)
            if self._scope.run.created.format > 1
            else arguments
        )

    def _keep_plan(self, arguments: str) -> str:
        try:
            plan = self.plan = OwnPlan.model_validate_json(self._plan_as_declared(arguments))
        except ValueError as error:
            raise ToolError(f"Invalid arguments for {PLAN_TOOL}: {explain(error)}") from None
        steps = [*(f"{step} (done)" for step in plan.done), *plan.to_do]
        self._scope.note(f"Plan: {'; '.join(steps)}", source=f"model {self._scope.name}")
        return "Noted."
