"""A run's journal as a stream of typed events. Model text is in them only if its agent opts in."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from remit.journal import events as journal
from remit.journal.requests import Request
from remit.journal.store import POLL_SECONDS
from remit.models.usage import Usage
from remit.runtime.run import Run
from remit.runtime.trace import HIDDEN, Node, Tracer


@dataclass(frozen=True)
class Event:
    """The base class of everything that `Runtime.stream` yields.

    Attributes:
        run_id: The id of the run.
        cursor: The event's place in the run. Pass it to `Runtime.stream` as `after` to go on from here.
        path: The names of the steps around the event, outermost first.
    """

    run_id: str
    cursor: int
    path: tuple[str, ...]


@dataclass(frozen=True)
class Started(Event):
    """A step, model call or tool call began.

    Attributes:
        id: The same as the `id` of its `Ended` event.
        kind: What began, such as "agent", "model" or "tool". The values are those of `Node.kind`.
        name: The name of the step, model or tool.
    """

    id: str
    kind: str
    name: str


@dataclass(frozen=True)
class Ended(Event):
    """A step, call or request ended.

    Attributes:
        id: The same as the `id` of its `Started` event, if it had one.
        kind: What ended, such as "agent", "model" or "tool". The values are those of `Node.kind`.
        name: Its name, as in the run's trace.
        status: How it ended, such as "done" or "failed". The values are those of `Node.status`.
        usage: What it used, including everything that it called.
        seconds: How long it took, in wall time.
    """

    id: str
    kind: str
    name: str
    status: str
    usage: Usage
    seconds: float


@dataclass(frozen=True)
class Asked(Event):
    """A request to a person has opened.

    Attributes:
        request: The request. Pass its `id` to `Runtime.decide`.
    """

    request: Request


@dataclass(frozen=True)
class Noted(Event):
    """Something was noted in the trace: a decision, a limit that was hit, a retry or a cancellation.

    Attributes:
        kind: What was noted, such as "note", "limit" or "retry". The values are those of `Node.kind`.
        message: What happened, in words.
        source: Who or what decided it.
    """

    kind: str
    message: str
    source: str


@dataclass(frozen=True)
class TextDelta(Event):
    """A piece of text from an agent with `stream=True`, before any check has seen it.

    It is not stored, so only a live reader gets it.

    Attributes:
        text: The new piece, to add to those before it.
    """

    text: str


@dataclass(frozen=True)
class Finished(Event):
    """The last event of a stream: the run has ended or is waiting.

    Attributes:
        run: The run at that moment, with its status and its output or open requests.
    """

    run: Run[Any]


class Reader:
    """One reader's place in a run. The run's owner may tell it of news from any thread."""

    def __init__(self, run_id: str, after: int) -> None:
        self.run_id, self._after = run_id, after
        self.read_to = self._stored = -1
        self._tracer = Tracer(run_id)
        self._deltas: list[TextDelta] = []
        self._news, self._loop = asyncio.Event(), asyncio.get_running_loop()

    def stored(self, seq: int) -> None:
        self._stored = seq
        self.wake()

    def heard(self, path: tuple[str, ...], text: str) -> None:
        self._deltas.append(TextDelta(self.run_id, self._stored, path, text))
        self.wake()

    def wake(self, *_: object) -> None:
        with suppress(RuntimeError):  # the reader's loop has closed
            self._loop.call_soon_threadsafe(self._news.set)

    async def wait(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), POLL_SECONDS)
        self._news.clear()

    def read(self, events: list[journal.Event]) -> Iterator[Event]:
        for event in events:
            yield from self._due()
            self.read_to = event.seq
            node = self._tracer.feed(event)
            if node and self.read_to > self._after and node.kind not in HIDDEN and node.kind != "run":
                yield self._event(node, event)
        yield from self._due()

    def _due(self) -> Iterator[TextDelta]:
        while self._deltas and self._deltas[0].cursor <= self.read_to:
            delta = self._deltas.pop(0)
            yield TextDelta(self.run_id, max(self.read_to, self._after), delta.path, delta.text)

    def _event(self, node: Node, event: journal.Event) -> Event:
        where = (self.run_id, self.read_to, node.path)
        if isinstance(event, journal.Note | journal.LimitHit | journal.Retry | journal.Cancelled):
            return Noted(*where, node.kind, node.message, node.source)
        if node.seconds is not None:
            return Ended(*where, node.id, node.kind, node.name, node.status, node.usage, node.seconds)
        if isinstance(event, journal.Call) and event.request:
            return Asked(*where, event.request)
        return Started(*where, node.id, node.kind, node.name)
