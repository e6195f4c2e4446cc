"""A stored conversation, in which each message is a run."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Protocol

from remit.controls import lifecycle
from remit.controls.budget import Budget, budget_of, checked_budget
from remit.controls.step import Step, StepLike
from remit.engine.codec import ANY
from remit.engine.values import digest
from remit.errors import NotFound, UsageError
from remit.journal import chats
from remit.journal.chat_content import StaffSaid
from remit.journal.new_runs import NewRun
from remit.journal.requests import USER, Decision, Request, is_for_a_chats_user
from remit.journal.rows import RunRow
from remit.runtime.chat_view import ChatMessage, check_size, read_messages
from remit.runtime.readers import Readers, checked_cursor
from remit.runtime.run import Run
from remit.runtime.runner import HEAD_START, Runner, refuse_workflow_code
from remit.runtime.stream import Event
from remit.runtime.turns import in_order, see_through


class _Host(Protocol):
    """What a chat needs of its runtime."""

    _runner: Runner
    _readers: Readers

    def _view(self, row: RunRow) -> Run[Any]: ...
    def _tell_of_news(self, run_id: str) -> None: ...
    async def get(self, id: str) -> Run[Any]: ...
    async def decide(self, request_id: str, choice: str, *, by: str) -> Decision: ...
    async def request(self, id: str) -> Request: ...


class Chat:
    """A stored conversation, in which each of the user's messages is a run. Get one from `Runtime.chat`.

    Any number of processes may have a handle on the same chat. Every method raises `Conflict` if the handle
    was given a subject and the chat is about another.

    Attributes:
        id: The chat's id.
    """

    def __init__(
        self,
        runtime: _Host,
        step: StepLike[Any, Any],
        id: str,
        subject: str | None,
        context: Any,
        budget: Budget | None,
    ) -> None:
        self.id = lifecycle.checked_name(id, "A chat's id")
        self._runtime, self._runner, self._db = runtime, runtime._runner, runtime._runner.store.db
        self._step, self._context, self._budget = step, context, checked_budget(budget)
        named = lifecycle.subject_of(Step.of(step), context, subject) if context is not None else subject
        self._address = chats.Address(self.id, None if named is None else lifecycle.checked_subject(named))

    async def send(self, text: Any, *, id: str | None = None) -> Run[Any]:
        """Send the user's message, and return once its run has finished or has to wait.

        Messages are answered in the order in which they were stored. If a question to the user is open, the
        message is taken as its answer.

        Args:
            text: Text of up to 100,000 characters, a `File`, a list of those, or whatever else the chat's
                step takes.
            id: An id for the message. The same id again is the same message, so it is safe to send it again
                after a lost connection. With None, Remit makes one.

        Returns:
            The message's run, whose `output` is the reply. For an answer, it is the run that asked.

        Raises:
            UsageError: The message is empty, too large or not of the type that the step takes.
            Conflict: A different message has this id, or 200 messages are already waiting to be answered.
        """
        run_id = await self._post(text, id)
        return self._runtime._view(await see_through(self._runner, self.id, run_id, as_starter=True))

    async def stream(self, text: Any, *, id: str | None = None, after: int = -1) -> AsyncIterator[Event]:
        """Send the user's message as `send` does, and yield its run's events.

        The run goes on in the background, so a reader that leaves does not stop it.

        Args:
            text: Text of up to 100,000 characters, a `File`, a list of those, or whatever else the chat's
                step takes.
            id: An id for the message. The same id again is the same message, so it is safe to send it again
                after a lost connection. With None, Remit makes one.
            after: To go on where an earlier stream of this message ended, the `cursor` of its last event. -1
                yields every event.

        Yields:
            The events of `remit.events`, in order. The last is always `Finished`, which has the `Run`.

        Raises:
            UsageError: The message is empty, too large or not of the type that the step takes.
            Conflict: A different message has this id, or 200 messages are already waiting to be answered.
        """
        checked_cursor(after)
        async with aclosing(self._follow(await self._post(text, id), after, as_starter=True)) as events:
            async for event in events:
                yield event

    async def messages(self) -> list[ChatMessage]:
        """Read the conversation as its user sees it, without tool calls or requests for staff.

        Returns:
            What the user, the agent and staff have said, oldest first. It is empty for a new chat.
        """
        return await self._db.run(partial(read_messages, address=self._address), writes=False)

    async def requests(self) -> list[Request]:
        """List what the user has yet to answer or decide.

        Returns:
            The chat's open requests for the audience "user", oldest first.
        """
        found = await self._db.run(partial(chats.requests_of, address=self._address), writes=False)
        return [each for each in found if is_for_a_chats_user(each)]

    async def decide(self, request_id: str, choice: str) -> Run[Any]:
        """Store the user's choice on a request, and continue its run.

        Args:
            request_id: The id of a request from `requests`.
            choice: One of the request's `options`, such as "approve" or "reject".

        Returns:
            The run that asked, once it has finished or has to wait again.

        Raises:
            NotFound: This chat has no such request for its user.
            UsageError: The choice is not one of the options, or the request is a question, which `send`
                answers.
            Conflict: The request is closed, or was decided otherwise.
        """
        run_id = await self._decide(request_id, choice)
        return self._runtime._view(await see_through(self._runner, self.id, run_id))

    async def take_over(self, *, by: str) -> None:
        """Let a member of staff answer in place of the agent. No model call starts until `hand_back`.

        Args:
            by: The name of the member of staff.

        Raises:
            UsageError: `by` is not a valid name.
        """
        await self._db.run(
            partial(chats.take_over, address=self._address, by=lifecycle.checked_signature(by))
        )

    async def say(self, text: str, *, by: str, id: str | None = None) -> None:
        """Send the user a message from a member of staff.

        Args:
            text: The message, of up to 100,000 characters.
            by: The name of the member of staff.
            id: An id for the message. The same id again is the same message. With None, every message is new.

        Raises:
            UsageError: The message is empty or too large, or `by` is not a valid name.
            Conflict: A different message from staff has this id.
        """
        id = None if id is None else lifecycle.checked_name(id, "A message's id")
        await self._db.run(partial(chats.say, address=self._address, said=staff_message(text, by), id=id))

    async def hand_back(self, *, by: str | None = None) -> None:
        """Let the agent answer again after `take_over`. It sees what was said meanwhile.

        Args:
            by: The name of the member of staff who hands the chat back, for the record. None records nobody.

        Raises:
            UsageError: `by` is not a valid name.
        """
        by = None if by is None else lifecycle.checked_signature(by)
        for run_id in await self._db.run(partial(chats.hand_back, address=self._address, by=by)):
            self._runtime._tell_of_news(run_id)

    async def _post(self, message: Any, id: str | None) -> str:
        """Store a message, and return the id of its run."""
        refuse_workflow_code()
        id = f"msg_{secrets.token_hex(8)}" if id is None else lifecycle.checked_name(id, "A message's id")
        if isinstance(message, str):
            check_size(message)
        check_size(value := ANY.dump(message, "The message"))
        step = self._runner.steps.step_for(self._step)
        async with in_order(self._runner, self.id, "post"):
            new: NewRun | UsageError
            try:
                new = await self._new_run(step, message, id)
            except UsageError as error:  # an answer need not be of the type that the step takes
                new = error
            self._runner.steps.add(step)
            posted = chats.Message(id, value, new, self._runner.steps.keys)
            run_id = await self._db.run(
                lambda db: chats.post(db, self._address, posted, remote=self._db.remote)
            )
        if isinstance(new, NewRun) and run_id == new.id:
            self._runner.remember(run_id, step)
        else:
            self._runner.nudge(run_id)
        return run_id

    async def _new_run(self, step: Step[Any, Any], message: Any, id: str) -> NewRun:
        subject, context, budget = self._address.subject, self._context, self._budget
        last = await self._db.run(partial(chats.latest_settings, chat=self._address), writes=False)
        if last:
            subject, context = subject or last.subject, last.context if context is None else context
            budget = budget or next(map(budget_of, last.budgets[1:]), None)
        created, fingerprint = lifecycle.creation(step, message, context, budget, subject)
        created.chat = self.id
        if last and self._context is None:
            created.exact_context = last.exact_context
        return NewRun(f"run_{digest(self.id, id)[:20]}", created, digest(self.id, fingerprint), HEAD_START)

    async def _decide(self, request_id: str, choice: str) -> str:
        """Store the user's choice, and return the id of its run."""
        refuse_workflow_code()
        row = await self._db.run(partial(chats.find, chat=self._address), writes=False)
        request = None
        with suppress(NotFound):
            request = await self._runtime.request(request_id)
        if not (row and request and request.chat == self.id and is_for_a_chats_user(request)):
            raise NotFound(
                f"The chat has no request {request_id!r} for its user. `chat.requests()` lists those that "
                "are open, and a request for staff is decided with `runtime.decide`."
            )
        if request.kind == "question":
            raise UsageError("To answer a question, send the answer as a message.")
        self._runner.steps.add(self._runner.steps.step_for(self._step))
        await self._runtime.decide(request_id, choice, by=row["subject"] or USER)
        return request.run_id

    def _follow(
        self, run_id: str, after: int = -1, *, as_starter: bool = False
    ) -> AsyncGenerator[Event, None]:
        start = partial(self._take_on, run_id, as_starter=as_starter)
        return self._runtime._readers.follow(run_id, after, self._runtime.get, start)

    def _take_on(self, run_id: str, *, as_starter: bool = False) -> "asyncio.Task[RunRow]":
        self._runner.steps.add(self._runner.steps.step_for(self._step))
        return self._runner.keep_going(see_through(self._runner, self.id, run_id, as_starter=as_starter))


async def post_message(chat: Chat, text: str, id: str | None) -> str:
    """Send a message, and return its run's id without waiting for the reply. The run goes on meanwhile."""
    async with aclosing(chat._follow(await chat._post(text, id), as_starter=True)) as events:
        return (await anext(events)).run_id


def staff_message(text: object, by: object) -> StaffSaid:
    if not isinstance(text, str):
        raise UsageError(f"A message from staff is text, not a {type(text).__name__}.")
    check_size(text)
    return StaffSaid(ANY.dump(text, "The message"), lifecycle.checked_signature(by))
