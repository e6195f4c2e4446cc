"""An agent: a model, its instructions, its tools and its limits."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, overload

from typing_extensions import TypedDict, TypeVar

from remit.agent.chat_thread import ChatThread
from remit.agent.content import as_parts, as_text, user_message
from remit.agent.conversation import Conversation
from remit.agent.delegate import Delegate
from remit.agent.dispatch import PLAN_TOOL, plan_spec
from remit.agent.identity import conversation_identity
from remit.agent.instructions import Instructions, fetch_instructions, work_out_instructions
from remit.agent.loop import ToolLoop
from remit.agent.settings import setup_of
from remit.controls.budget import Budget
from remit.controls.caps import KnownCaps
from remit.controls.definition import former_names
from remit.controls.provenance.sources import mark_of
from remit.controls.scope import ReadOnly, Scope, current
from remit.controls.setup import AgentSetup
from remit.controls.signature import Untitled
from remit.controls.step import Step
from remit.controls.tools import Tool
from remit.controls.validation import Invalid, validate_once
from remit.controls.writers import admit_writer
from remit.engine.values import digest, plain
from remit.errors import Stopped, StopReason, UsageError
from remit.models import Message, Model, Reply, UserMessage

Out = TypeVar("Out", covariant=True, default=str)
T = TypeVar("T")


class AgentOptions(TypedDict, total=False):
    """Keyword arguments of `Agent`, for annotating a dict of them. `Agent` describes each key."""

    instructions: Instructions
    description: str
    tools: Iterable[Tool[..., Any] | Step[Any, Any]]
    input: Any
    examples: Iterable[tuple[Any, Any]]
    require: Iterable[str | Tool[..., Any] | Step[Any, Any]]
    check: Callable[..., Any] | Iterable[Callable[..., Any]] | None
    planning: bool
    compact_after: int | None
    max_turns: int
    max_repeats: int | None
    max_output_tokens: int
    max_depth: int
    budget: Budget | None
    read_only: ReadOnly
    effort: str | None
    stream: bool
    chat_history: bool
    settings: Mapping[str, Any] | None
    version: str | int
    formerly: str | Iterable[str]


class Agent(Step[object, Out]):
    """A model with its instructions, tools and limits.

    `await agent(input)` starts a fresh conversation, runs the tool calls that the model asks for, and returns
    the model's answer as the type `output`. If no answer is accepted within the agent's limits, it raises
    `Stopped`. An agent is immutable, and `replace` makes a changed copy.

    Args:
        name: Identifies the agent in traces and stored runs, and is its name as another agent's tool.
        model: A model string, such as "anthropic:claude-haiku-4-5", or a `Model`.
        instructions: The system prompt: text, or a function that returns it and may take a `Context`. An
            async function may do I/O, and is called once for each conversation.
        description: What another agent is told about this one, when it has this one as a tool.
        tools: The tools, agents and workflows that the model may call.
        input: The type that the agent takes. With None it takes any value, and as a sub-agent a `Brief`.
        output: The type of the answer: `str`, or any type that pydantic validates.
        examples: Pairs of an input and the right output, shown to the model before the real input.
        require: The tools, or their names, that must have succeeded before an answer is accepted.
        check: A function that is given the answer, or a list of them. The model is told what a check finds
            wrong, and tries again. `run_check` says how to write one. It may also take a parameter named
            `observations`, which lists the agent's successful tool calls and their results.
        planning: Whether the model is offered an `update_plan` tool, in which it keeps its own plan.
        compact_after: The size in tokens past which the conversation goes on from a summary. With None, that
            happens only near the model's context window.
        max_turns: The most replies that the model may give in one conversation.
        max_repeats: How many turns in a row may have only calls and results that were seen before. None is no
            limit, which allows polling.
        max_output_tokens: The most tokens in each reply.
        max_depth: How many levels of sub-agent may start below this one. The outermost agent's value applies.
        budget: Limits on each conversation. With None, only the enclosing budgets apply.
        read_only: True refuses every write by the agent and by whatever it calls. "unless_named" does so
            unless an enclosing workflow names the agent in `writers`.
        effort: How hard a reasoning model thinks, such as "low" or "high". None leaves that to the model.
        stream: Whether its text reaches readers of `Runtime.stream` as it is written, before any check.
        chat_history: Whether it sees the earlier messages when it runs in a chat. If False, it sees only its
            input, as a sub-agent does.
        settings: Further settings for the model's provider, which are passed on as they are.
        version: A stored run finds its code by name and version. Give changed code another version if waiting
            runs cannot go on with it, and list both in `Runtime(workflows=...)`.
        formerly: The agent's earlier name, or a list of them, so that stored runs still find it.

    Raises:
        UsageError: An argument is not valid, two tools have one name, or `require` names a tool that is not
            in `tools`.
    """

    model: str | Model
    instructions: Instructions
    tools: tuple[Tool[..., Any] | Step[Any, Any], ...]
    examples: tuple[tuple[Any, Any], ...]
    require: tuple[str, ...]
    check: tuple[Callable[..., Any], ...]
    planning: bool
    compact_after: int | None
    max_turns: int
    max_repeats: int | None
    max_output_tokens: int
    max_depth: int
    effort: str | None
    stream: bool
    chat_history: bool
    settings: Mapping[str, Any]
    _callable: dict[str, Tool[..., Any] | Delegate]
    _validates_its_input = True

    @overload
    def __init__(
        self: "Agent[str]",
        name: str,
        model: str | Model,
        *,
        instructions: Instructions = "",
        description: str = "",
        tools: Iterable[Tool[..., Any] | Step[Any, Any]] = (),
        input: Any = None,
        examples: Iterable[tuple[Any, Any]] = (),
        require: Iterable[str | Tool[..., Any] | Step[Any, Any]] = (),
        check: Callable[..., Any] | Iterable[Callable[..., Any]] | None = None,
        planning: bool = False,
        compact_after: int | None = None,
        max_turns: int = 20,
        max_repeats: int | None = 3,
        max_output_tokens: int = 4096,
        max_depth: int = 1,
        budget: Budget | None = None,
        read_only: ReadOnly = False,
        effort: str | None = None,
        stream: bool = False,
        chat_history: bool = True,
        settings: Mapping[str, Any] | None = None,
        version: str | int = 1,
        formerly: str | Iterable[str] = (),
    ) -> None: ...
    @overload
    def __init__(
        self: "Agent[T]",
        name: str,
        model: str | Model,
        *,
        instructions: Instructions = "",
        description: str = "",
        tools: Iterable[Tool[..., Any] | Step[Any, Any]] = (),
        input: Any = None,
        output: type[T],
        examples: Iterable[tuple[Any, Any]] = (),
        require: Iterable[str | Tool[..., Any] | Step[Any, Any]] = (),
        check: Callable[..., Any] | Iterable[Callable[..., Any]] | None = None,
        planning: bool = False,
        compact_after: int | None = None,
        max_turns: int = 20,
        max_repeats: int | None = 3,
        max_output_tokens: int = 4096,
        max_depth: int = 1,
        budget: Budget | None = None,
        read_only: ReadOnly = False,
        effort: str | None = None,
        stream: bool = False,
        chat_history: bool = True,
        settings: Mapping[str, Any] | None = None,
        version: str | int = 1,
        formerly: str | Iterable[str] = (),
    ) -> None: ...
    @overload
    def __init__(
        self: "Agent[Any]",
        name: str,
        model: str | Model,
        *,
        instructions: Instructions = "",
        description: str = "",
        tools: Iterable[Tool[..., Any] | Step[Any, Any]] = (),
        input: Any = None,
        output: Any,
        examples: Iterable[tuple[Any, Any]] = (),
        require: Iterable[str | Tool[..., Any] | Step[Any, Any]] = (),
        check: Callable[..., Any] | Iterable[Callable[..., Any]] | None = None,
        planning: bool = False,
        compact_after: int | None = None,
        max_turns: int = 20,
        max_repeats: int | None = 3,
        max_output_tokens: int = 4096,
        max_depth: int = 1,
        budget: Budget | None = None,
        read_only: ReadOnly = False,
        effort: str | None = None,
        stream: bool = False,
        chat_history: bool = True,
        settings: Mapping[str, Any] | None = None,
        version: str | int = 1,
        formerly: str | Iterable[str] = (),
    ) -> None: ...
    def __init__(
        self,
        name: str,
        model: str | Model,
        *,
        instructions: Instructions = "",
        description: str = "",
        tools: Iterable[Tool[..., Any] | Step[Any, Any]] = (),
        input: Any = None,
        output: Any = str,
        examples: Iterable[tuple[Any, Any]] = (),
        require: Iterable[str | Tool[..., Any] | Step[Any, Any]] = (),
        check: Callable[..., Any] | Iterable[Callable[..., Any]] | None = None,
        planning: bool = False,
        compact_after: int | None = None,
        max_turns: int = 20,
        max_repeats: int | None = 3,
        max_output_tokens: int = 4096,
        max_depth: int = 1,
        budget: Budget | None = None,
        read_only: ReadOnly = False,
        effort: str | None = None,
        stream: bool = False,
        chat_history: bool = True,
        settings: Mapping[str, Any] | None = None,
        version: str | int = 1,
        formerly: str | Iterable[str] = (),
    ) -> None:
        tools = (tools,) if isinstance(tools, Tool | Step) else tuple(tools)
        if not (isinstance(name, str) and name):
            raise UsageError('An agent\'s first argument is its name: Agent("billing", model=...).')
        if not isinstance(model, str | Model):
            raise UsageError(
                f"The model of {name} must be a model string or a Model, not {model!r}. A model string has "
                'the form "PROVIDER:NAME", such as "anthropic:claude-haiku-4-5".'
            )
        if max_turns < 1 or max_output_tokens < 1 or max_depth < 0:
            raise UsageError(
                f"{name} needs max_turns and max_output_tokens of 1 or more, and max_depth of 0 or more. It "
                f"was given max_turns={max_turns}, max_output_tokens={max_output_tokens} and "
                f"max_depth={max_depth}."
            )
        for each in tools:
            if not isinstance(each, Tool | Step):
                raise UsageError(
                    f'{each!r} is not a tool. Wrap it with @tool(effect="read") or another effect.'
                )
        by_name = {each.name: each if isinstance(each, Tool) else Delegate(each) for each in tools}
        if len(by_name) < len(tools):
            raise UsageError(
                f"Two tools of {name} share a name: {', '.join(each.name for each in tools)}. Remove one, or "
                "give it another `name`."
            )
        caps = KnownCaps()
        for each in tools:
            caps.add(each.name, each.caps if isinstance(each, Tool) else ())
        required = tuple(each if isinstance(each, str) else each.name for each in require)
        if unknown := set(required) - by_name.keys():
            raise UsageError(f"{name} requires a result from {min(unknown)}. Add that to its tools.")
        if planning and PLAN_TOOL in by_name:
            raise UsageError(f"With planning=True, the name {PLAN_TOOL} is taken. Rename that tool.")
        shared: dict[str, Any] = {
            "name": name,
            "description": description,
            "budget": budget,
            "read_only": read_only,
            "version": version,
            "formerly": former_names(formerly),
        }
        super().__init__(self._run, kind="agent", input=input, output=output, parts=tools, **shared)
        own = {
            "model": model,
            "instructions": instructions,
            "tools": tools,
            "examples": tuple(examples),
            "require": required,
            "check": (check,) if callable(check) else tuple(check or ()),
            "planning": planning,
            "compact_after": compact_after,
            "max_repeats": max_repeats,
            "max_turns": max_turns,
            "max_output_tokens": max_output_tokens,
            "max_depth": max_depth,
            "effort": effort,
            "stream": stream,
            "chat_history": chat_history,
            "settings": MappingProxyType(dict(settings or {})),
        }
        vars(self).update(own, writes=any(map(_is_write_tool, tools)))
        vars(self).update(_callable=by_name, _given={"input": input, "output": output, **shared, **own})

    @cached_property
    def chat(self) -> Step[Conversation, Conversation]:
        """A step that answers a `Conversation`'s last message, and returns it with the new turns.

        Use it to keep the history yourself. To have Remit store the history, use `Runtime.chat`.
        """

        async def chat(conversation: Conversation) -> Conversation:
            if not (conversation.messages and isinstance(conversation.messages[-1], UserMessage)):
                raise UsageError("There is nothing to answer. Use `conversation.add(message)` first.")
            async with self._entered(conversation, conversation.messages[-1].text) as scope:
                recorded = setup_of(scope)
                setup: list[Any] = [recorded.instructions, recorded.tools, recorded.examples, recorded.schema]
                setup += [scope.contracts, plain(dict(self.settings))]
                messages = conversation.messages
                answered = max((n for n, m in enumerate(messages, 1) if isinstance(m, Reply)), default=0)
                # Signed thinking and token counts hold only for the prefix that they were made with.
                if digest(setup, plain(messages[:answered])) != conversation.setup.partition(" ")[0]:
                    messages = tuple(
                        replace(m, raw=None, usage=None) if isinstance(m, Reply) else m for m in messages
                    )
                loop = ToolLoop(self, scope, messages)
                await loop.run()
                messages = tuple(loop.window.messages)
                marks = _marks_of_the_user(scope, conversation, messages)
                return Conversation(
                    messages=messages, setup=" ".join([digest(setup, plain(messages)), *marks])
                )

        return Step(
            chat,
            name=f"{self.name}_chat",
            kind="conversation",
            version=self.version,
            formerly=[f"{name}_chat" for name in self.formerly],
            parts=[self],
            shape=[(self, 1)],
        )

    def _accept(self, input: Any) -> None:
        if isinstance(input, Conversation) and self.input is not Conversation:
            raise UsageError(f"To go on with a conversation, give it to the `.chat` of {self.name}.")

    async def _run(self, input: Any) -> Any:
        self._accept(input)
        if self._given["input"]:
            input = self._valid_input(input)
        async with self._entered(input, input) as scope:
            is_a_sub_agent = len(scope.agents) > 1
            chat = scope.run.chat if self.chat_history and not is_a_sub_agent else None
            thread = ChatThread(scope, chat, self.formerly) if chat else None
            return await ToolLoop(self, scope, [user_message(setup_of(scope).input)], thread).run()

    def _valid_input(self, input: Any) -> Any:
        """It may have been valid when the conversation began, and be so no longer."""
        codec, run = self._input_codec, current().run
        if not codec.traits.runs_code or run.created.format == 1:
            return codec.validate(input)
        try:
            return validate_once(
                run.execution, f"input/{digest(input)}", codec, lambda: codec.validate(input)
            )
        except Invalid:
            codec.validate(input)  # for pydantic's own error
            raise

    @asynccontextmanager
    async def _entered(self, input: Any, said: Any) -> AsyncIterator[Scope]:
        caller = current()
        # A sub-agent with tools of its own that only read is a worker, and so is whatever it delegates to.
        worker = (
            caller.depth_left is not None and not self.writes and any(isinstance(t, Tool) for t in self.tools)
        )
        caller.run.stored_calls.note_rename(self.name, self.formerly)
        fetched = await fetch_instructions(caller, self.name, self.instructions)
        scope = self._scope(
            input,
            read_only=self.read_only or ("unless_named" if worker else False),
            identity=conversation_identity(caller, self, input, said),
            agent_setup=lambda: self._setup(caller, said, fetched),
        )
        async with scope:
            self._admit(scope)
            yield scope

    def _admit(self, scope: Scope) -> None:
        if scope.depth_left == 0:
            raise Stopped(
                StopReason.DEPTH_LIMIT,
                f"{self.name} was not started: sub-agents may not delegate this deep. "
                "Raise `max_depth` on the outermost agent to allow it.",
            )
        scope.depth_left = setup_of(scope).max_depth if scope.depth_left is None else scope.depth_left - 1
        if self.writes and not scope.read_only:
            admit_writer(scope, holds_tool=True)

    def _setup(self, caller: Scope, input: Any, instructions: str | None) -> AgentSetup:
        """What a conversation keeps for its whole life, whatever is deployed meanwhile."""
        if instructions is None:
            instructions = work_out_instructions(caller, self.name, self.instructions)
        return replace(self._fixed_setup, input=as_parts(input), instructions=instructions)

    @cached_property
    def _fixed_setup(self) -> AgentSetup:
        """The part that is the same for every conversation."""
        typed = self.output is not str
        specs = [each.spec for each in self._callable.values()]
        if self.planning:
            specs.append(plan_spec())
        return AgentSetup(
            input=[],
            instructions="",
            tools=[[spec.name, spec.description, spec.parameters] for spec in specs],
            schema=self._output_codec.adapter.json_schema(schema_generator=Untitled) if typed else None,
            examples=[[as_text(input), as_text(output, quoted=typed)] for input, output in self.examples],
            require=list(self.require),
            compact_after=self.compact_after,
            max_turns=self.max_turns,
            max_repeats=self.max_repeats,
            max_depth=self.max_depth,
        )


def _marks_of_the_user(scope: Scope, given: Conversation, messages: Iterable[Message]) -> list[str]:
    """For the messages that a later run may take as the user's own words."""
    if scope.run.created.format == 1:
        return []
    known = {*given.setup.split(), *map(mark_of, scope.run.sources.said)}
    marks = (mark_of(each.text) for each in messages if isinstance(each, UserMessage))
    return list(dict.fromkeys(mark for mark in marks if mark in known))


def _is_write_tool(part: Any) -> bool:
    """Wrapping one in a pattern does not hide it. A sub-agent answers for its own."""
    if isinstance(part, Tool):
        return part.writes
    return not isinstance(part, Agent) and any(map(_is_write_tool, part.parts))
