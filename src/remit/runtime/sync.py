"""A runtime's methods for sync code."""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

from remit.controls.budget import Budget
from remit.controls.step import StepLike
from remit.controls.tools import Tool
from remit.runtime.chat import Chat
from remit.runtime.guarded.functions import Guarded
from remit.runtime.keywords import suggests_keywords
from remit.runtime.loops import BackgroundLoop
from remit.runtime.methods import AsyncRuntime
from remit.runtime.run import Run
from remit.runtime.stream import Event
from remit.runtime.worker import on_sigterm

A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")


class _Twin:
    def __init__(self, original: object, background: BackgroundLoop) -> None:
        self._original, self._background, self._wait = original, background, background.wait_for


def _blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, B]],
) -> Callable[Concatenate[_Twin, P], B]:
    @wraps(method)
    def call(self: _Twin, /, *args: P.args, **kwargs: P.kwargs) -> B:
        result: B = self._wait(getattr(self._original, method.__name__)(*args, **kwargs))
        return result

    return call


class SyncRuntime(_Twin):
    """The type of `runtime.sync`: each method of `Runtime`, as a blocking one that any thread may call.

    Each method has the arguments, result and errors of the `Runtime` method of the same name, with these
    differences: `stream` gives a plain iterator, `chat` a `SyncChat` and `guarded` a sync function, and the
    `stop` of `work` is a `threading.Event`. `with runtime.sync:` closes the runtime at its end.

    The methods all run on one background event loop, which lives as long as the runtime. So a run from
    `start` goes on after the call returns, and async tools can share a client.
    """

    def __init__(self, runtime: AsyncRuntime) -> None:
        super().__init__(runtime, runtime._background)
        self._runtime = runtime

    @overload
    def run(
        self,
        step: Tool[..., B],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    def run(
        self,
        step: Callable[[A], Awaitable[B]],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    def run(
        self,
        step: Callable[[A], B],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @suggests_keywords
    def run(
        self,
        step: StepLike[Any, Any],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[Any]:
        """Run a step until it ends or waits. See `Runtime.run`."""
        running: Coroutine[Any, Any, Run[Any]] = self._runtime.run(
            step,
            input,
            id=id,
            context=context,
            budget=budget,
            subject=subject,
            trust_input=trust_input,
            queue=queue,
        )
        return self._wait(running)

    @overload
    def start(
        self,
        step: Tool[..., B],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    def start(
        self,
        step: Callable[[A], Awaitable[B]],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @overload
    def start(
        self,
        step: Callable[[A], B],
        input: A,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[B]: ...
    @suggests_keywords
    def start(
        self,
        step: StepLike[Any, Any],
        input: Any,
        *,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Run[Any]:
        """Store a run, and work on it in the background. See `Runtime.start`."""
        starting: Coroutine[Any, Any, Run[Any]] = self._runtime.start(
            step,
            input,
            id=id,
            context=context,
            budget=budget,
            subject=subject,
            trust_input=trust_input,
            queue=queue,
        )
        return self._wait(starting)

    @overload
    def stream(self, run_id: str, /, *, after: int = -1, resume: bool = True) -> Iterator[Event]: ...
    @overload
    def stream(
        self,
        step: Callable[..., Any],
        input: Any,
        /,
        *,
        after: int = -1,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Iterator[Event]: ...
    @suggests_keywords
    def stream(
        self,
        what: Any,
        /,
        *input: Any,
        after: int = -1,
        resume: bool = True,
        id: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
        subject: str | None = None,
        trust_input: bool | None = None,
        queue: bool = False,
    ) -> Iterator[Event]:
        """Yield a run's events until it ends or waits. See `Runtime.stream`."""
        stream: Callable[..., AsyncIterator[Event]] = (
            self._runtime.stream
        )  # no one overload takes all of these
        events = stream(
            what,
            *input,
            after=after,
            resume=resume,
            id=id,
            context=context,
            budget=budget,
            subject=subject,
            trust_input=trust_input,
            queue=queue,
        )
        yield from _iterate(self._runtime._background, events)

    def chat(
        self,
        step: StepLike[Any, Any],
        id: str,
        *,
        subject: str | None = None,
        context: Any = None,
        budget: Budget | None = None,
    ) -> "SyncChat":
        """A handle on a stored conversation. See `Runtime.chat`."""
        chat = self._runtime.chat(step, id, subject=subject, context=context, budget=budget)
        return SyncChat(chat, self._runtime._background)

    def guarded(
        self,
        tool: Tool[..., Any],
        *,
        conversation: str | Callable[[], str] | None = None,
        subject: str | Callable[[], str | None] | None = None,
        context: Any = None,
        wait: float = 0,
    ) -> Callable[..., Any]:
        """A plain function for another framework's agent. See `Runtime.guarded`."""
        return Guarded(self._runtime._runner, tool, conversation, subject, context, wait).as_sync(self._wait)

    def work(self, *, concurrency: int = 32, drain: float = 30, stop: threading.Event | None = None) -> None:
        """Take ready runs on until `stop` is set or SIGTERM comes. See `Runtime.work`."""
        event: Any = stop or threading.Event()  # a worker only sets it and looks at it
        with on_sigterm(event.set):
            self._wait(self._runtime.work(concurrency=concurrency, drain=drain, stop=event))

    resume = _blocking(AsyncRuntime.resume)
    retry = _blocking(AsyncRuntime.retry)
    decide = _blocking(AsyncRuntime.decide)
    send_event = _blocking(AsyncRuntime.send_event)
    cancel = _blocking(AsyncRuntime.cancel)
    get = _blocking(AsyncRuntime.get)
    runs = _blocking(AsyncRuntime.runs)
    requests = _blocking(AsyncRuntime.requests)
    request = _blocking(AsyncRuntime.request)
    trace = _blocking(AsyncRuntime.trace)
    export = _blocking(AsyncRuntime.export)
    check = _blocking(AsyncRuntime.check)
    writes = _blocking(AsyncRuntime.writes)
    caps = _blocking(AsyncRuntime.caps)
    costs = _blocking(AsyncRuntime.costs)
    spent = _blocking(AsyncRuntime.spent)
    memories = _blocking(AsyncRuntime.memories)
    forget = _blocking(AsyncRuntime.forget)
    erase = _blocking(AsyncRuntime.erase)
    prune = _blocking(AsyncRuntime.prune)
    backup = _blocking(AsyncRuntime.backup)
    close = _blocking(AsyncRuntime.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class SyncChat(_Twin):
    """What `runtime.sync.chat` returns: each method of `Chat` as a blocking one, with the same arguments."""

    def __init__(self, chat: Chat, background: BackgroundLoop) -> None:
        super().__init__(chat, background)
        self._chat, self.id = chat, chat.id

    def stream(self, text: Any, *, id: str | None = None, after: int = -1) -> Iterator[Event]:
        """Send a message, and yield its run's events. See `Chat.stream`."""
        yield from _iterate(self._background, self._chat.stream(text, id=id, after=after))

    send = _blocking(Chat.send)
    messages = _blocking(Chat.messages)
    requests = _blocking(Chat.requests)
    decide = _blocking(Chat.decide)
    take_over = _blocking(Chat.take_over)
    say = _blocking(Chat.say)
    hand_back = _blocking(Chat.hand_back)


def _iterate(background: BackgroundLoop, events: Any) -> Iterator[Event]:
    try:
        while event := background.wait_for(_next(events)):
            yield event
    finally:
        background.submit(events.aclose())


async def _next(events: AsyncIterator[Event]) -> Event | None:
    return await anext(events, None)
