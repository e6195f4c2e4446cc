"""What Remit tells a tool, hook or step about the run that called it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NoReturn, Protocol, TypeAlias, cast

from typing_extensions import TypeVar

from remit.errors import UsageError

_Untyped: TypeAlias = Any
"""With a bare `Any` in `Context`, mypy would not choose among the overloads of `tool` and `workflow`."""

Deps = TypeVar("Deps", covariant=True, default=_Untyped)
Data = TypeVar("Data", covariant=True, default=_Untyped)


@dataclass(frozen=True)
class Write:
    """A write that has happened in this run, or earlier in its chat. `Context.writes` lists them.

    Attributes:
        tool: The tool's name.
        arguments: The call's arguments, by name.
        result: What the tool returned.
    """

    tool: str
    arguments: dict[str, Any]
    result: Any


@dataclass(frozen=True)
class Read:
    """A read that has finished in this run, or earlier in its chat. `Context.reads` lists them.

    Attributes:
        tool: The tool's name.
        arguments: The call's arguments, by name.
        result: What the tool returned.
    """

    tool: str
    arguments: dict[str, Any]
    result: Any


@dataclass(frozen=True)
class Context(Generic[Deps, Data]):
    """What a tool, a hook or a step is told about its run. Ask for it with a parameter: `ctx: Context`.

    Remit fills the parameter in, and hides it from the model. `Context[Deps, Data]` gives the types of `deps`
    and `data`, which both default to `Any`.

    Attributes:
        data: The JSON that was given as `context=` when the run started. It is validated as `Data`, if that
            type is given.
        deps: The live objects that were given as `Runtime(deps=...)`, such as a database client.
        run_id: The run's id.
        idempotency_key: A key that is the same for every attempt at one tool call. Pass it to a service that
            deduplicates requests.
        writes: The run's finished writes, oldest first, without those that a saga has undone. In a chat,
            `writes`, `reads` and `said` cover the whole conversation.
        reads: The run's finished reads, oldest first.
        said: The user's own messages: the text of the run's input if that is trusted, and of the answers to
            questions that were for no audience or for "user".
        subject: Whom the run is about, such as the signed-in customer, or None if it was given no subject.
    """

    data: Data = field(default_factory=cast(Any, dict))
    deps: Deps = cast(Any, None)  # noqa: RUF009
    run_id: str = ""
    idempotency_key: str = ""
    writes: tuple[Write, ...] = ()
    reads: tuple[Read, ...] = ()
    said: tuple[str, ...] = ()
    subject: str | None = field(default=None, kw_only=True)
    _exact_data: Any = field(default=None, repr=False, compare=False, kw_only=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> NoReturn:
        # Otherwise a model could write its own, with another customer in it.
        raise UsageError(
            "A Context comes only from Remit, so it cannot be part of another type. Make it a parameter of "
            "its own: `ctx: Context`."
        )


class Earlier(Protocol):
    """What the other runs of a chat have done."""

    @property
    def writes(self) -> tuple[Write, ...]: ...
    @property
    def reads(self) -> tuple[Read, ...]: ...
    @property
    def said(self) -> tuple[str, ...]: ...


class LazyContext(Context):
    """In a chat. Most hooks never look at its past, so that is read only when one does."""

    _own: Context
    _earlier: Earlier

    @classmethod
    def of(cls, own: Context, earlier: Earlier) -> Context:
        context = cls.__new__(cls)
        eager = {name: value for name, value in vars(own).items() if name not in ("writes", "reads", "said")}
        vars(context).update(eager, _own=own, _earlier=earlier)
        return context

    @cached_property
    def writes(self) -> tuple[Write, ...]:
        return self._earlier.writes + self._own.writes

    @cached_property
    def reads(self) -> tuple[Read, ...]:
        return self._earlier.reads + self._own.reads

    @cached_property
    def said(self) -> tuple[str, ...]:
        return self._earlier.said + self._own.said
