"""What Remit tells a tool, hook or step about the run that called it."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from remit.errors import UsageError


@dataclass(frozen=True)
class Write:
    """A write that has happened in this run."""

    tool: str
    arguments: dict[str, Any]
    result: Any


@dataclass(frozen=True)
class Context:
    """A parameter of this type is filled in by Remit and hidden from the model.

    `data` is the JSON stored with the run, and `deps` the runtime's live objects. `idempotency_key` is the
    same for every attempt at one tool call. `writes` are the run's finished writes, oldest first.
    """

    data: Any = field(default_factory=dict)
    deps: Any = None
    run_id: str = ""
    idempotency_key: str = ""
    writes: tuple[Write, ...] = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> NoReturn:
        # Otherwise a model could write its own, with another customer in it.
        raise UsageError("A Context comes only from Remit. Make it a parameter of its own: `ctx: Context`.")
