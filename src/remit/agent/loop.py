"""The tool loop: one conversation, from its input to a checked answer or a named stop."""

import asyncio
import inspect
import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from remit.agent.delegate import Delegate
from remit.agent.model_call import call_model
from remit.controls import gate
from remit.controls.scope import Scope
from remit.controls.signature import Signature
from remit.controls.tools import Proposal
from remit.engine.values import explain, plain
from remit.errors import Stopped, StopReason, ToolError
from remit.journal.events import dumps
from remit.models import Message, ModelRequest, Reply, ToolCall, ToolResult, ToolSpec, UserMessage

if TYPE_CHECKING:
    from remit.agent.agent import Agent

MAX_CORRECTIONS = 2
"""How many bad turns in a row a model is told about. The next one stops the agent."""


def as_text(value: Any, *, quoted: bool = False) -> str:
    """A value as a model reads it: text as it is, the parts that its `__prompt__` returns, or JSON."""
    if hasattr(value, "__prompt__") and not quoted:
        return "\n\n".join(as_text(part) for part in value.__prompt__())
    return value if isinstance(value, str) and not quoted else dumps(plain(value))


class BadTurn(Exception):
    """The message is what the model is told."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ToolLoop:
    def __init__(self, agent: "Agent[Any]", scope: Scope) -> None:
        self.agent, self.scope, setup = agent, scope, scope.setup
        self.messages: list[Message] = [UserMessage(setup["input"])]
        self.tools = tuple(ToolSpec(*spec) for spec in setup["tools"])
        self.examples = tuple((input, output) for input, output in setup["examples"])
        self.callable = {
            spec.name: agent._callable[spec.name] for spec in self.tools if spec.name in agent._callable
        }
        self.call_ids: set[str] = set()
        self.observations: list[dict[str, Any]] = []
        """The calls that succeeded. They are the partial work of an agent that stops."""
        scope.partial = self.observations

    async def run(self) -> Any:
        agent, scope = self.agent, self.scope
        model = scope.run.pick_model(agent.name, agent.model)
        bad_turns = 0
        for turn in range(scope.setup["max_turns"]):
            reply = self._with_unique_ids(
                await call_model(scope, model, self._request(turn), str(turn)), turn
            )
            self.messages.append(reply)
            try:
                if reply.stop == "refused":
                    raise Stopped(
                        StopReason.REFUSED, f"The model of {agent.name} refused. {reply.text}".strip()
                    )
                if reply.stop == "cut_off":
                    raise BadTurn(
                        StopReason.CUT_OFF, "Your reply was cut off at the output limit. Be briefer."
                    )
                if reply.calls:
                    self.messages += await self._call_all(reply.calls)
                elif reply.stop == "end":
                    return await self._answer(reply.text, turn)
                bad_turns = 0
            except BadTurn as bad:
                bad_turns += 1
                if bad_turns > MAX_CORRECTIONS:
                    raise Stopped(
                        bad.reason, f"{agent.name} gave {bad_turns} bad replies in a row: {bad}"
                    ) from None
                scope.note(f"Sent back: {bad}")
                unrun = [
                    ToolResult(call.id, call.name, f"Not run. {bad}", is_error=True) for call in reply.calls
                ]
                self.messages += unrun or [UserMessage(str(bad))]
        raise Stopped(StopReason.TURN_LIMIT, f"{agent.name} has no answer after {turn + 1} turns, its limit.")

    def _request(self, turn: int) -> ModelRequest:
        return ModelRequest(
            tuple(self.messages),
            self.scope.setup["instructions"],
            self.examples,
            self.tools,
            self.scope.setup["schema"],
            max_output_tokens=self.agent.max_output_tokens,
            settings=self.agent.settings,
            agent=self.agent.name,
            turn=turn,
        )

    def _with_unique_ids(self, reply: Reply, turn: int) -> Reply:
        calls = list(reply.calls)
        for index, call in enumerate(calls):
            if not call.id or call.id in self.call_ids:
                calls[index] = replace(call, id=f"call_{turn}_{index}")
            self.call_ids.add(calls[index].id)
        return reply if tuple(calls) == reply.calls else replace(reply, calls=tuple(calls))

    async def _answer(self, text: str, turn: int) -> Any:
        if not text.strip():
            raise BadTurn(StopReason.UNFINISHED, "Your reply was empty. Call a tool or give your answer.")
        answer = text if self.scope.setup["schema"] is None else self._parse(text)
        if self.agent.check:
            fault = await self._check(answer)
            if fault := self.scope.run.execution.recorded(f"{self.scope.id}/check#{turn}", lambda: fault):
                raise BadTurn(StopReason.INVALID_REPLY, f"Your answer was not accepted: {fault}")
        return answer

    def _parse(self, text: str) -> Any:
        adapter, text = self.agent._codecs[1].adapter, text.strip()
        if text.startswith("```") and text.endswith("```"):
            text = text[3:-3].removeprefix("json").strip()
        try:
            # A bare word is taken as a string, since models leave the quotes off a one-word answer.
            return adapter.validate_json(
                json.dumps(text) if text.isidentifier() and text not in ("true", "false", "null") else text
            )
        except ValueError as error:
            problem = f"Your answer must be JSON that matches the schema: {explain(error)}"
            raise BadTurn(StopReason.INVALID_REPLY, problem) from None

    async def _check(self, answer: Any) -> str:
        assert self.agent.check
        signature = Signature(self.agent.check)
        name, *others = signature.parameters
        signature.context += [other for other in others if other in ("ctx", "context")]
        try:
            verdict = signature.bound({name: answer}, self.scope.run.context)()
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        except Stopped:
            raise
        except (ToolError, ValueError, AssertionError) as error:
            return str(error) or "it failed a check"
        return "" if verdict is None or verdict is True else str(verdict or "it failed a check")

    async def _call_all(self, calls: tuple[ToolCall, ...]) -> list[ToolResult]:
        if len(calls) == 1:
            return [await self._call(calls[0])]
        tasks = [asyncio.create_task(self._call_or_stop(call)) for call in calls]
        try:
            results = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for result in results:
            if isinstance(result, Stopped):
                raise result
        return [result for result in results if isinstance(result, ToolResult)]

    async def _call_or_stop(self, call: ToolCall) -> ToolResult | Stopped:
        """A limit on one call leaves the others in its turn to finish."""
        try:
            return await self._call(call)
        except Stopped as stop:
            return stop

    async def _call(self, call: ToolCall) -> ToolResult:
        target = self.callable.get(call.name)
        arguments = call.arguments if isinstance(call.arguments, str) else dumps(call.arguments)
        try:
            if target is None:
                self.scope.note(f"Refused {call.name}: it is not one of this agent's tools.")
                raise ToolError(
                    f"You have no tool named {call.name}. Yours: {', '.join(self.callable) or 'none'}."
                )
            if isinstance(target, Delegate):
                value, remark = await self._delegate(target, arguments), None
            else:
                result = await gate.call(
                    self.scope, self._validated(Proposal, target, arguments), by_model=True
                )
                value, remark = result.get("value", gate.NO_RESULT), result.get("remark")
        except ToolError as refusal:
            return ToolResult(call.id, call.name, str(refusal), is_error=True)
        self.observations.append({"tool": call.name, "arguments": call.arguments, "result": value})
        text = value if isinstance(value, str) else dumps(value)
        return ToolResult(call.id, call.name, f"{text}\n\n{remark}" if remark else text)

    def _validated(self, read: Any, target: Any, arguments: str) -> Any:
        try:
            return read(target, arguments or "{}")
        except ToolError as refusal:
            self.scope.note(f"Refused: {refusal}")
            raise

    async def _delegate(self, delegate: Delegate, arguments: str) -> Any:
        try:
            return plain(await delegate.step(self._validated(Delegate.input_from, delegate, arguments)))
        except Stopped as stop:
            report = {"stopped": stop.reason, "why": stop.message, "partial": stop.partial, "gaps": stop.gaps}
            self.observations.append({"tool": delegate.name, **plain(report)})
            raise ToolError(f"{delegate.name} did not finish: {as_text(report)}") from None
