"""Steps: anything that takes one input and can be run, nested or composed."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar, overload

from remit.controls.budget import Budget, checked_budget
from remit.controls.context import Context
from remit.controls.contract import Contract
from remit.controls.definition import former_names
from remit.controls.scope import ReadOnly, Scope, current, in_workflow
from remit.controls.signature import VARIADIC, Parameter, Signature
from remit.controls.standalone import run_alone
from remit.engine.codec import Codec, Stored
from remit.errors import UsageError

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
A = TypeVar("A")
B = TypeVar("B")

# A type checker cannot infer `B` from this union, so whatever returns a `B` has an overload for each side.
StepLike = Callable[[A], Awaitable[B] | B]
"""The type of a step, a tool or a plain function of one input: `StepLike[Input, Output]`."""


class Steppable(ABC):
    """The common base class of `Step` and `Tool`."""

    name: str
    writes: bool
    """Whether it is or holds a write tool. For an agent, those of its sub-agents do not count."""

    @abstractmethod
    def as_step(self) -> "Step[Any, Any]": ...


class Step(Steppable, Generic[In, Out]):
    """A function of one input that runs in a scope of its own. Workflows, agents and patterns are steps.

    Most code makes one with `workflow` or `Agent`. Use this constructor to write a pattern of your own. A
    step is immutable, and `replace` makes a changed copy.

    Args:
        fn: A sync or async function of one input. It may also take a `Context`.
        name: Identifies the step in traces and stored runs. It defaults to the function's name.
        kind: What the trace calls this sort of step. Three kinds are reserved: "agent" puts the step under an
            agent's rules on writers and repeated writes, and "run" and "scope" are Remit's own.
        description: What an agent is told about the step when it has it as a tool. It defaults to the
            function's docstring.
        input: The type of the input. It defaults to the function's annotation.
        output: The type of the output. It defaults to the function's annotation.
        version: A stored run finds its code by name and version.
        budget: Limits on each call of the step. With None, only the enclosing budgets apply.
        writers: The agents inside it, or their names, that may write. With None, the enclosing list applies.
            Where there is none, the first agent that starts with a write tool is the only one.
        read_only: True refuses every write by the step and by whatever it calls. "unless_named" does so
            unless an enclosing step names it in `writers`.
        contract: Standing rules that come first in the prompt of every agent inside it.
        subject: The key in the run's context whose value says whom the run is about, such as "customer".
        formerly: The step's earlier name, or a list of them, so that stored runs still find it.
        parts: The steps and tools that it is made of.
        shape: For `remit.testing.explain`: pairs of something that the function can call and the most times
            that it does so. The first of a pair is a step, a tool or a function, or a list of those if each
            call is to any one of them. None means that this is not known.

    Raises:
        UsageError: The function does not take one input or is an async generator, or an option is not valid.
    """

    name: str
    kind: str
    description: str
    version: str
    budget: Budget | None
    writers: tuple[str, ...] | None
    read_only: ReadOnly
    contract: Contract | None
    subject: str | None
    formerly: tuple[str, ...]
    parts: tuple[Steppable, ...]
    shape: tuple[tuple[Any, float], ...] | None
    _given: dict[str, Any]
    _signature: Signature
    _parameter: str
    _validates_its_input = False

    def __init__(
        self,
        fn: Callable[..., Awaitable[Out] | Out],
        *,
        name: str | None = None,
        kind: str = "step",
        description: str | None = None,
        input: Any = None,
        output: Any = None,
        version: str | int = 1,
        budget: Budget | None = None,
        writers: Iterable["str | Steppable"] | None = None,
        read_only: ReadOnly = False,
        contract: Contract | None = None,
        subject: str | None = None,
        formerly: str | Iterable[str] = (),
        parts: Sequence[Steppable] = (),
        shape: Iterable[tuple[Any, float]] | None = None,
    ) -> None:
        signature = Signature(fn)
        names = [n for n, p in signature.parameters.items() if p.kind not in VARIADIC]
        required = [n for n in names if signature.parameters[n].default is Parameter.empty]
        if not names or len(required) > 1:
            advice = ""
            if signature.is_unbound_method:
                advice = f" Make a step of a bound method, as in `workflow(self.{signature.name})`."
            raise UsageError(
                f"A step takes one input, but {signature.name} takes ({', '.join(names)}).{advice}"
            )
        if signature.is_generator and signature.is_async:
            raise UsageError(
                f"{signature.name} yields, and a step returns one output. Use `return`, and report progress "
                "with `remit.note`."
            )
        checked_budget(budget)
        if writers is not None:
            listed = [writers] if isinstance(writers, str | Steppable) else writers
            writers = tuple(each if isinstance(each, str) else each.name for each in listed)
        settings = {
            "name": name or signature.name,
            "kind": kind,
            "description": signature.doc if description is None else description,
            "version": str(version),
            "budget": budget,
            "writers": writers,
            "read_only": read_only,
            "contract": contract,
            "subject": subject,
            "formerly": former_names(formerly),
            "parts": tuple(parts),
            "shape": None if shape is None else tuple(shape),
        }
        vars(self).update(
            settings,
            writes=any(part.writes for part in parts),
            _given={"fn": fn, "input": input, "output": output, **settings},
            _signature=signature,
            _parameter=(required or names)[0],
        )

    @overload
    @staticmethod
    def of(step: Callable[[A], Awaitable[B]]) -> "Step[A, B]": ...
    @overload
    @staticmethod
    def of(step: Callable[[A], B]) -> "Step[A, B]": ...
    @staticmethod
    def of(step: StepLike[Any, Any]) -> "Step[Any, Any]":
        """Turn a tool or a plain function into a step.

        Args:
            step: A step, a tool or a function of one input. As a step, a tool of several parameters takes
                them as a dict.

        Returns:
            The step. One that was a step already is returned as it is.

        Raises:
            UsageError: It is not callable, or it is a function that does not take one input.
        """
        return step.as_step() if isinstance(step, Steppable) else Step(step)

    def as_step(self) -> Self:
        return self

    def replace(self, **changes: Any) -> Self:
        """Make a changed copy, as in `agent.replace(max_turns=5)`.

        Args:
            **changes: New values for any of the arguments of this class's constructor.

        Returns:
            A new step of the same class. This one is not changed.

        Raises:
            TypeError: The constructor has no argument of that name.
            UsageError: A new value is not valid.
        """
        return type(self)(**self._given | changes)

    @property
    def input(self) -> Any:
        """The type of the step's input."""
        return self._given["input"] or self._signature.types[self._parameter]

    @property
    def output(self) -> Any:
        """The type of the step's output."""
        return self._given["output"] or self._signature.types["return"]

    @cached_property
    def _input_codec(self) -> Codec:
        return Codec(self.input)

    @cached_property
    def _output_codec(self) -> Codec:
        return Codec(self.output)

    async def __call__(self, input: In, /) -> Out:
        """Run the step as part of the current run.

        Outside any run, the step gets a run of its own in memory, which cannot wait for a person.

        Args:
            input: The step's one input.

        Returns:
            The step's output.

        Raises:
            Stopped: The step ended without finishing, or it has to wait and is outside any run.
            UsageError: The caller is a tool or a hook.
            Exception: Whatever else the step's code raised.
        """
        output: Out = await (self._run(input) if in_workflow() else run_alone(self, input))
        return output

    def _store_input(self, input: Any) -> Stored:
        """The input of a run of this step."""
        return self._input_codec.store(
            input, f"The input of {self.name}", maybe_valid=self._validates_its_input
        )

    def _load_input(self, data: Any, exact: Any) -> Any:
        return self._input_codec.load(data, exact)

    def _accept(self, input: Any) -> None:
        """Refuse an input that is a known mistake, before its stored form hides what it was."""

    async def _run(self, input: Any) -> Any:
        async with self._scope(input) as scope:
            output = self._signature.bound({self._parameter: input}, scope.run.context)()
            return await output if inspect.isawaitable(output) else output

    def _scope(self, input: Any, **options: Any) -> Scope:
        options.setdefault("read_only", self.read_only)
        if self.formerly:
            current().run.stored_calls.note_rename(self.name, self.formerly)
        if self.subject:
            created = current().run.created
            named = created.context.get(self.subject) if isinstance(created.context, dict) else None
            if named is not None and str(named) != created.subject:
                raise UsageError(
                    f"{self.name} is about the {self.subject} in the context, and this run is not. A run has "
                    f"one subject: give the outer workflow subject={self.subject!r}, or start another run."
                )
        return Scope(
            self.name,
            kind=self.kind,
            budget=self.budget,
            writers=self.writers,
            contract=self.contract,
            input=input,
            code=self._signature.fn,
            **options,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{self.name} is immutable. Use .replace({name}=...) to make a changed copy.")

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


class WorkflowDecorator(Protocol):
    """The decorator that `workflow(...)` returns when it is given options and no function."""

    @overload
    def __call__(self, fn: Callable[[A], Awaitable[B]], /) -> Step[A, B]: ...
    @overload
    def __call__(self, fn: Callable[[A, Context], Awaitable[B]], /) -> Step[A, B]: ...
    @overload
    def __call__(self, fn: Callable[[Context, A], Awaitable[B]], /) -> Step[A, B]: ...


@overload
def workflow(
    fn: Callable[[A], Awaitable[B]],
    /,
    *,
    budget: Budget | None = None,
    writers: Iterable[str | Steppable] | None = None,
    name: str | None = None,
    version: str | int = 1,
    contract: Contract | None = None,
    subject: str | None = None,
    formerly: str | Iterable[str] = (),
) -> Step[A, B]: ...
@overload
def workflow(
    fn: Callable[[A, Context], Awaitable[B]],
    /,
    *,
    budget: Budget | None = None,
    writers: Iterable[str | Steppable] | None = None,
    name: str | None = None,
    version: str | int = 1,
    contract: Contract | None = None,
    subject: str | None = None,
    formerly: str | Iterable[str] = (),
) -> Step[A, B]: ...
@overload
def workflow(
    fn: Callable[[Context, A], Awaitable[B]],
    /,
    *,
    budget: Budget | None = None,
    writers: Iterable[str | Steppable] | None = None,
    name: str | None = None,
    version: str | int = 1,
    contract: Contract | None = None,
    subject: str | None = None,
    formerly: str | Iterable[str] = (),
) -> Step[A, B]: ...
@overload
def workflow(
    *,
    budget: Budget | None = None,
    writers: Iterable[str | Steppable] | None = None,
    name: str | None = None,
    version: str | int = 1,
    contract: Contract | None = None,
    subject: str | None = None,
    formerly: str | Iterable[str] = (),
) -> WorkflowDecorator: ...
def workflow(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    budget: Budget | None = None,
    writers: Iterable[str | Steppable] | None = None,
    name: str | None = None,
    version: str | int = 1,
    contract: Contract | None = None,
    subject: str | None = None,
    formerly: str | Iterable[str] = (),
) -> Any:
    """Make a workflow of an async function of one input, so that a `Runtime` can run it and resume it.

    Use it as `@workflow`, or with options as `@workflow(budget=...)`. The function runs again from the top on
    every resume, and is handed the recorded results of its calls. So whatever touches the outside world must
    be a tool.

    Args:
        fn: The function, which may also take a `Context`. Leave it out to get a decorator.
        budget: Limits on each call of the workflow. With None, only the enclosing budgets apply.
        writers: The agents inside it, or their names, that may write. With None, the enclosing list applies.
            Where there is none, the first agent that starts with a write tool is the only one.
        name: Identifies the workflow in traces and stored runs. It defaults to the function's name.
        version: A stored run finds its code by name and version. Give changed code another version if waiting
            runs cannot go on with it, and list both in `Runtime(workflows=...)`.
        contract: Standing rules that come first in the prompt of every agent inside it.
        subject: The key in the run's context whose value says whom the run is about, such as "customer".
        formerly: The workflow's earlier name, or a list of them, so that stored runs still find it.

    Returns:
        The workflow as a `Step`, or a decorator that makes one if `fn` is left out.

    Raises:
        UsageError: The function does not take one input, or an option is not valid.
    """

    def decorate(fn: Callable[..., Any]) -> Step[Any, Any]:
        return Step(
            fn,
            kind="workflow",
            budget=budget,
            writers=writers,
            name=name,
            version=version,
            contract=contract,
            subject=subject,
            formerly=formerly,
        )

    return decorate if fn is None else decorate(fn)
