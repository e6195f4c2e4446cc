"""Memory: the facts of the current case, and what is kept about its subject from one run to the next."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self, TypeVar, overload

from pydantic import BaseModel

from remit.controls.people import ask
from remit.controls.requests import as_timedelta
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
    """Subclass this with a field, and a default, for each fact of a case.

    The facts that are set are shown with every approval and escalation of the run.
    """

    @classmethod
    def current(cls) -> Self:
        """This run's one instance, shared by all its steps."""
        known = current().run.facts
        if cls not in known:
            known[cls] = cls()
        facts: Self = known[cls]
        return facts

    async def need(self, name: str, question: str, **options: Any) -> Any:
        """A fact, asked for only if it is still None. `options` are those of `ask`."""
        if name not in type(self).model_fields:
            raise UsageError(f"{type(self).__name__} has no fact {name!r}.")
        async with current().run.locks[f"fact {type(self).__qualname__}.{name}"]:  # two branches ask once
            if getattr(self, name) is None:
                setattr(
                    self,
                    name,
                    await ask(question, type(self).model_fields[name].rebuild_annotation(), **options),
                )
        return getattr(self, name)


@dataclass(frozen=True)
class Memory:
    """One thing that is kept about a subject, with where it came from."""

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
    """Keep a JSON value about the run's subject, in place of any under that key.

    `source` says where it came from. `expires` is a timedelta or seconds, or None to keep it until forgotten.
    It is stored in one commit with the run's journal, so a replay never writes it again.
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
    """Delete one of the memories of the run's subject."""
    scope = _writable(key)
    scope.run.execution.change_memory(Forgot(key=key))
    scope.note(f"Forgot {key}.")


@overload
async def recall(key: str) -> Any: ...
@overload
async def recall(key: str, type: type[T]) -> T | None: ...
async def recall(key: str, type: Any = Any) -> Any:
    """What is kept about the run's subject under this key. None if nothing is, or it has expired."""
    found = await _read(key)
    codec = Codec(type)
    if not (found and codec.traits.runs_code):
        return codec.load(found[0].value) if found else None
    return validate_once(current().run.execution, f"memory/{key}", codec, lambda: codec.load(found[0].value))


async def memories() -> list[Memory]:
    """All that is kept about the run's subject, in order of key."""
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
        raise UsageError('Memory belongs to a subject. Use run(..., subject=ID) or @workflow(subject="key").')
    return scope


def _writable(key: str) -> Scope:
    scope = _with_subject()
    if not (isinstance(key, str) and key.isprintable() and 0 < len(key) <= MAX_KEY_LENGTH):
        raise UsageError(f"A memory's key is printable text of 1 to {MAX_KEY_LENGTH} characters.")
    if scope.read_only:
        raise ToolError(f"Memory cannot be changed here: {scope.name} is read-only.")
    return scope
