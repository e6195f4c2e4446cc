"""The tool loop: one conversation, from its input to a checked answer or a named stop."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from remit.agent.arguments import as_declared, why_no_answer
from remit.agent.chat_thread import ChatThread
from remit.agent.content import user_message
from remit.agent.dispatch import Dispatcher
from remit.agent.settings import AgentSettings, setup_of
from remit.agent.window import Window
from remit.controls.checks import find_fault
from remit.controls.scope import Scope
from remit.controls.validation import Invalid, validate_once
from remit.errors import Stopped, StopReason, UsageError
from remit.models import Message, Reply, ToolResult, UserMessage
from remit.models.replies import json_in

MAX_CORRECTIONS = 2
"""How many bad turns in a row a model is told about. The next one stops the agent."""

_CUT_OFF = "Your reply was cut off at the output limit. Be briefer."
_ALL_REASONING = (
    "Your reply was cut off while you were still reasoning, which counts towards `max_output_tokens`. "
    "Think less."
)

_sorted_json = json.JSONEncoder(sort_keys=True).encode


class BadTurn(Exception):
    """The message is what the model is told."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ToolLoop:
    def __init__(
        self,
        agent: AgentSettings,
        scope: Scope,
        messages: Iterable[Message],
        thread: ChatThread | None = None,
    ) -> None:
        self.agent, self.scope, self.setup = agent, scope, setup_of(scope)
        model = scope.run.pick_model(agent.name, (scope.mode and scope.mode.model) or agent.model)
        self.tools = Dispatcher(scope, agent._callable)
        self.window = Window(agent, scope, model, self.tools, messages, thread)
        self.seen: set[tuple[str, str, str]] = set()
        self.bad_turns = self.idle_turns = 0
        scope.partial = self.tools.observations

    async def run(self) -> Any:
        for turn in range(self.setup.max_turns):
            if self.window.tries.are_spent:
                what = f"has made all {self.window.tries.made} of the calls that its `max_turns` allows."
                raise self._stop(StopReason.TURN_LIMIT, what)
            compactions = self.window.compactions
            reply = await self.window.next_reply(turn, self._missing())
            if self.window.compactions > compactions:
                self.seen.clear()  # what the summary dropped may be looked up again
            try:
                if reply.stop == "refused":
                    raise self._stop(StopReason.REFUSED, f"was refused by its model. {reply.text}".strip())
                if reply.stop == "cut_off":
                    raise BadTurn(
                        StopReason.CUT_OFF, _CUT_OFF if reply.text or reply.calls else _ALL_REASONING
                    )
                if reply.calls:
                    await self._act(reply)
                elif reply.stop == "end":
                    return await self._answer(reply.text, turn)
                self.bad_turns = 0
            except BadTurn as bad:
                self._correct(reply, bad)
        raise self._stop(
            StopReason.TURN_LIMIT, f"has no answer at its limit of {self.setup.max_turns} turns."
        )

    def _stop(self, reason: StopReason, what: str) -> Stopped:
        gaps = [f"a result from {name}" for name in self._missing()]
        to_do = self.tools.plan.to_do if self.tools.plan else []
        return Stopped(reason, f"{self.agent.name} {what}", gaps=[*gaps, *to_do])

    def _missing(self) -> tuple[str, ...]:
        return tuple(name for name in self.setup.require if name not in self.tools.succeeded)

    def _correct(self, reply: Reply, bad: BadTurn) -> None:
        self.bad_turns += 1
        if self.bad_turns > MAX_CORRECTIONS:
            raise self._stop(bad.reason, f"gave {self.bad_turns} bad replies in a row: {bad}") from None
        self.scope.note(f"Sent back: {bad}")
        unrun = [ToolResult(call.id, call.name, f"Not run. {bad}", is_error=True) for call in reply.calls]
        self.window.transcript.messages += unrun or [UserMessage(str(bad))]

    async def _act(self, reply: Reply) -> None:
        results = await self.tools.call_all(reply.calls)
        known = len(self.seen)
        for call, result in zip(reply.calls, results, strict=True):
            self.seen.add((call.name, _sorted_json(call.arguments), result.text))
        self.idle_turns = 0 if len(self.seen) > known else self.idle_turns + 1
        if (most := self.setup.max_repeats) is not None and self.idle_turns:
            if self.idle_turns > most:
                raise self._stop(
                    StopReason.NO_PROGRESS, f"repeated itself {self.idle_turns} times with nothing new."
                )
            if self.idle_turns == most:
                warning = (
                    "You have made this call before, with the same result. Do something else, or answer."
                )
                results[-1] = replace(results[-1], text=f"{results[-1].text}\n\n{warning}")
        self.window.transcript.messages += results
        if files := self.tools.take_files():  # few providers take a file inside a tool's result
            self.window.transcript.messages.append(user_message(["The files from those results:", *files]))

    async def _answer(self, text: str, turn: int) -> Any:
        if not text.strip():
            raise BadTurn(StopReason.UNFINISHED, "Your reply was empty. Call a tool or give your answer.")
        if missing := self._missing():
            raise BadTurn(
                StopReason.INVALID_REPLY, f"Before you answer, get a result from {', '.join(missing)}."
            )
        answer = text if self.setup.schema is None else self._parse(text)
        if fault := await self._fault_in(answer, turn):
            raise BadTurn(StopReason.INVALID_REPLY, f"Your answer was not accepted: {fault}")
        return answer

    async def _fault_in(self, answer: Any, turn: int) -> str | None:
        """A replay keeps the verdict that was given, whatever checks have been added or removed since."""
        execution, id = self.scope.run.execution, f"{self.scope.id}/check#{turn}"
        history = execution.history
        was_not_checked = id not in history.values and history.left.get(self.scope.id) == execution.input
        if not self.agent.check or was_not_checked:
            return str(history.values.get(id) or "")
        found = " ".join(filter(None, [await self._check(check, answer) for check in self.agent.check]))
        return str(execution.recorded(id, lambda: found))

    def _parse(self, text: str) -> Any:
        run, schema = self.scope.run, self.setup.schema or {}
        is_lenient = run.created.format > 1
        text = json_in(text) if is_lenient else text.strip()
        if text.startswith("```") and text.endswith("```"):
            text = text[3:-3].removeprefix("json").strip()
        if text.isidentifier() and text not in ("true", "false", "null"):
            text = json.dumps(text)  # models leave the quotes off a one-word answer
        codec = self.agent._output_codec

        def validate() -> Any:
            if is_lenient and (problem := why_no_answer(text, schema)):
                raise ValueError(problem)
            return codec.adapter.validate_json(as_declared(text, schema) if is_lenient else text)

        try:
            answer = validate_once(run.execution, self.scope.id, codec, validate)
        except Invalid as error:
            problem = f"Your answer must be JSON that matches the schema: {error}"
            raise BadTurn(StopReason.INVALID_REPLY, problem) from None
        run.note_validated(codec)
        if run.created.format > 1 and codec.traits.has_defaults:
            # A model may make up a field and leave out another. If it did not at first, a deploy did.
            renamed = codec.renamed_in(json.loads(text), answer)
            if not run.as_recorded(f"{self.scope.id}/made up a field", bool(renamed)) and renamed:
                raise UsageError(f"The answer of {self.agent.name} cannot be read back: {renamed}.")
        return answer

    async def _check(self, check: Callable[..., Any], answer: Any) -> str | None:
        named = {"observations": self.tools.observations, "context": self.scope.run.context()}
        return await find_fault(check, answer, self.scope.input, named, "it failed a check")
