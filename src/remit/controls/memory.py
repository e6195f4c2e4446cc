"""Memory: the facts of the current case, and what is kept about its subject from one run to the next."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self, TypeVar, overload

from pydantic import BaseModel

from remit.controls.people import _NO_FALLBACK, ask
from remit.controls.requests import Deadline, as_timedelta
from remit.controls.scope import Scope, current, must_be_awaited
from remit.controls.validation import validate_once
from remit.engine.codec import ANY, Codec
from remit.engine.parts import is_record
from remit.engine.pending import Answer
from remit.engine.values import digest
from remit.errors import ToolError, UsageError
from remit.journal.calls import Failed, Succeeded
from remit.journal.clock import is_readable, moment
from remit.journal.events import Forgot, Remembered

T = TypeVar("T")

MAX_KEY_LENGTH = 200


class Facts(BaseModel, validate_assignment=True):
    """The facts of the case that a run is working on. Subclass it with a field, and a default, for each fact.

    The facts that are not None are shown with every approval and escalation of the run.
    """

    @classmethod
    def current(cls) -> Self:
        """Get this run's one instance of the class, which all its steps share.

        Returns:
            The instance. The first call makes it, with each field at its default.

        Raises:
            UsageError: It is called outside a run.
        """
        known = current().run.facts
        if cls not in known:
            known[cls] = cls()
        facts: Self = known[cls]
        return facts

    async def need(
        self,
        name: str,
        question: str,
        *,
        deadline: Deadline | None = None,
        fallback: Any = _NO_FALLBACK,
        audience: str | None = None,
    ) -> Any:
        """Get a fact, and first ask a person for it if it is still None.

        The answer is validated as the field's type. If several branches need the same fact, it is asked for
        once.

        Args:
            name: The name of the field.
            question: What to ask.
            deadline: When to stop waiting: a number of seconds, a timedelta or a datetime. With None, there
                is no limit.
            fallback: The value that the fact gets at the deadline.
            audience: Who may answer, as for `ask`.

        Returns:
            The fact's value.

        Raises:
            UsageError: The class has no such field, or this is called outside a run.
            Stopped: The deadline passed, and there is no `fallback`.
        """
        if name not in type(self).model_fields:
            raise UsageError(
                f"{type(self).__name__} has no fact {name!r}. "
                f"Its fields are: {', '.join(type(self).model_fields) or 'none'}."
            )
        async with current().run.locks[f"fact {type(self).__qualname__}.{name}"]:  # two branches ask once
            if getattr(self, name) is None:
                annotation = type(self).model_fields[name].rebuild_annotation()
                answer = await ask(
                    question, annotation, deadline=deadline, fallback=fallback, audience=audience
                )
                setattr(self, name, answer)
        return getattr(self, name)


@dataclass(frozen=True)
class Memory:
    """One thing that is kept about a subject.

    Attributes:
        key: The name that it is kept under.
        value: The value, as plain JSON data.
        source: Where it came from, as given to `remember`.
        run_id: The id of the run that stored it.
        stored_at: When it was stored.
        expires_at: When it expires, or None if it is kept until it is forgotten.
    """

    key: str
    value: Any
    source: str
    run_id: str
    stored_at: datetime | None
    expires_at: datetime | None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        times: dict[str, Any] = {name: moment(data[name]) for name in ("stored_at", "expires_at")}
        return cls(**data | times)


@must_be_awaited
async def remember(key: str, value: Any, *, source: str, expires: timedelta | float | None) -> None:
    """Keep a value about the run's subject for later runs, replacing any that has the same key.

    It is stored in one commit with the run's journal, so a replay never writes it again.

    Args:
        key: The name to keep it under: printable text of 1 to 200 characters.
        value: Anything that can be stored as JSON.
        source: Where the value came from, such as "the customer".
        expires: How long to keep it, as a timedelta or in seconds. With None, it is kept until it is
            forgotten.

    Raises:
        UsageError: It is called outside a run, or the run has no subject. Or the key, the value or the expiry
            cannot be stored.
        ToolError: It is called in a read-only step.
    """
    scope = _writable(key)
    execution = scope.run.execution
    now = execution.loop.wall
    expires_at = None if expires is None else now + as_timedelta(expires).total_seconds()
    if expires_at is not None and not is_readable(expires_at) and scope.run.created.format > 1:
        raise UsageError(f"The expiry {expires} is too far off to store. To keep it for good, pass None.")
    memory = Remembered(
        key=key,
        value=_stored(value, f"The memory {key}", is_new=not execution.replaying),
        source=str(source),
        run_id=execution.run_id,
        stored_at=now,
        expires_at=expires_at,
    )
    execution.change_memory(memory)
    scope.note(f"Remembered {key}.", source=str(source))


def _stored(value: Any, what: str, *, is_new: bool) -> Any:
    """A memory is plain JSON, which `recall` validates. So that must give a model back as it was."""
    data = ANY.dump(value, what)
    if is_new and is_record(value) and (change := Codec(type(value)).change_through_json(value, data)):
        raise UsageError(
            f"{what} cannot be stored, as {change} would be recalled as another value. Keep plain data."
        )
    return data


@must_be_awaited
async def forget(key: str) -> None:
    """Delete one memory of the run's subject, if there is one with this key.

    Args:
        key: The name that it is kept under.

    Raises:
        UsageError: It is called outside a run, or the run has no subject, or the key is not valid.
        ToolError: It is called in a read-only step.
    """
    scope = _writable(key)
    scope.run.execution.change_memory(Forgot(key=key))
    scope.note(f"Forgot {key}.")


@overload
async def recall(key: str) -> Any: ...
@overload
async def recall(key: str, type: type[T]) -> T | None: ...
async def recall(key: str, type: Any = Any) -> Any:
    """Read one memory of the run's subject.

    Args:
        key: The name that it is kept under.
        type: A type to validate the value as. Without one, the value is plain JSON data.

    Returns:
        The value, or None if there is none or it has expired.

    Raises:
        UsageError: It is called outside a run, or the run has no subject.
        ValueError: The value is not valid as `type`.
    """
    found = await _read(key)
    codec = Codec(type)
    if not (found and codec.traits.runs_code):
        return codec.load(found[0].value) if found else None
    return validate_once(current().run.execution, f"memory/{key}", codec, lambda: codec.load(found[0].value))


async def memories() -> list[Memory]:
    """Read every memory of the run's subject.

    Returns:
        Those that have not expired, in order of key.

    Raises:
        UsageError: It is called outside a run, or the run has no subject.
    """
    return await _read(None)


async def _read(key: str | None) -> list[Memory]:
    scope = _with_subject()
    execution = scope.run.execution
    while True:
        result = await execution.call(
            "recall", key or "all", digest(key), scope.id, partial(_fetch, scope, key)
        )
        if isinstance(result.outcome, Failed):
            raise execution.error_of(result)
        if isinstance(result.outcome, Succeeded):
            return [Memory.from_json(each) for each in ANY.load(result.outcome.value)]


async def _fetch(scope: Scope, key: str | None) -> Answer:
    store = scope.run.store
    subject = (await store.get(scope.run.execution.run_id)).subject  # the one that writes are stored under
    assert subject
    return Answer(Succeeded(await store.memories(subject, key)))


def _with_subject() -> Scope:
    scope = current()
    if scope.run.created.subject is None:
        raise UsageError(
            "Memory belongs to a subject, such as a customer, and this run has none. "
            'Use run(..., subject=ID), or @workflow(subject="key") to take it from that key of the context.'
        )
    return scope


def _writable(key: str) -> Scope:
    scope = _with_subject()
    if not (isinstance(key, str) and key.isprintable() and 0 < len(key) <= MAX_KEY_LENGTH):
        raise UsageError(f"A memory's key is printable text of 1 to {MAX_KEY_LENGTH} characters.")
    if scope.read_only:
        raise ToolError(f"Memory cannot be changed here: {scope.name} is read-only.")
    return scope
