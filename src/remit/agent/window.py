"""Keeps a conversation inside its model's window, and asks the model for each next reply."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Any

from remit.agent import checkpoints
from remit.agent.archive import Archive, as_history, read_spec
from remit.agent.chat_messages import in_turns
from remit.agent.chat_thread import ChatThread
from remit.agent.content import as_text, user_message
from remit.agent.dispatch import Dispatcher
from remit.agent.model_call import Tries, call_model
from remit.agent.settings import AgentSettings, setup_of
from remit.agent.sizes import fair_share, first_tokens, size_of, tokens_in, window_stated_in
from remit.agent.transcript import Transcript, without_counts
from remit.agent.written import Written
from remit.controls.scope import Scope
from remit.engine.values import plain
from remit.errors import ModelError
from remit.models import Message, Model, ModelRequest, Reply, ToolResult, UserMessage
from remit.models.names import with_fallbacks

SUMMARISE = (
    "Call no tool now. Summarise what you have found and done so far, with every fact that you still need."
)

MAX_FAILED_SUMMARIES = 3
"""After this many in a row, the conversation is compacted without asking for one."""

SHORT_SUMMARY = 40
"""One of fewer characters may be only "OK", so an excerpt goes with it."""


class Window:
    """It shortens new results that would not fit, and then compacts what came before them."""

    def __init__(
        self,
        agent: AgentSettings,
        scope: Scope,
        model: Model,
        tools: Dispatcher,
        messages: Iterable[Message],
        thread: ChatThread | None,
    ) -> None:
        self._agent, self._scope, self._model, self._tools = agent, scope, model, tools
        self._setup, self._given = setup_of(scope), list(messages)
        self._thread = thread
        if thread:
            self._given = list(in_turns([*thread.news(), *thread.answers(), *self._given]))
        start = 0 if thread else checkpoints.last_checkpoint(self._given)
        self._archive = tools.archive = Archive(self._given[:start], is_readable=bool(self._setup.tools))
        if thread and thread.starts_from_a_summary:
            self._archive.read_oldest = thread.set_aside
        self.transcript = Transcript(agent, scope, self._given[start:])
        self.tries = Tries()
        self.compactions = 0
        self._task = self._given[-1]
        self._tokens: int | None = None
        """The window, once the conversation has come near it."""
        self._largest_taken = 0
        """The largest request that the provider has taken, with its output cap."""
        self._whole: dict[str, str] = {}
        """The latest results as they were before any shortening, by the ids of their calls."""
        self._summary = self._excerpt = ""
        self._failed_summaries = 0
        self._summarises_as_text = False
        self._written = Written(self._given, scope, tools, thread)

    @property
    def messages(self) -> list[Message]:
        """The whole conversation, for a later turn to go on from."""
        return checkpoints.trimmed(self._archive.earlier, self._tools.was_a_write) + self.transcript.messages

    async def next_reply(self, turn: int, must_call: tuple[str, ...]) -> Reply:
        """Raises `ModelError` if the prompt is too long and nothing in it can be shortened."""
        if self._scope.run.created.format == 1:
            await self._compact_as_in_format_1(turn)
            return self.transcript.add(await self._call(self.transcript.request(must_call), str(turn)))
        self._whole = {}
        self._catch_up()
        self._look_at_the_window(turn)
        await self._fit(turn)
        while True:
            size = self.transcript.size
            request = self._capped(self.transcript.request(must_call), size)
            self._post_latest_turn(turn)
            try:
                reply = await self._call(request, str(turn), partial(self._newer_request, must_call))
            except ModelError as error:
                if not error.too_long:
                    raise
                self._learn_from(error, size + request.max_output_tokens)
                await self._fit(turn)
                # Some providers count the output cap as part of the prompt.
                cap_was_at_fault = (
                    size < (window_stated_in(str(error)) or 0) < size + request.max_output_tokens
                )
                lower = self._capped(request, size).max_output_tokens < request.max_output_tokens
                is_smaller = self.transcript.size < size or (cap_was_at_fault and lower)
                asks_again = is_smaller and not self.tries.are_spent
                if not self._scope.run.as_recorded(f"{self._scope.id}/asks again", asks_again):
                    raise
            else:
                self._largest_taken = max(self._largest_taken, size + request.max_output_tokens)
                return self.transcript.add(reply)

    async def _call(
        self, request: ModelRequest, name: str, newer: Callable[[], ModelRequest | None] | None = None
    ) -> Reply:
        return await call_model(self._scope, self._model, request, name, self.tries, newer)

    # In a chat

    def _catch_up(self) -> bool:
        """What was said while this run waited goes before its latest turn, which is the one to answer."""
        if not (news := self._thread and self._thread.news()):
            return False
        messages = self.transcript.messages
        at = min(self._start_of_latest_turn(), len(messages) - 1)
        self.transcript = self.transcript.restarted(list(in_turns([*messages[:at], *news, *messages[at:]])))
        self.transcript.forget_counts()
        return True

    def _newer_request(self, must_call: tuple[str, ...]) -> ModelRequest | None:
        if not self._catch_up():
            return None
        self._offer_the_archive()
        return self._capped(self.transcript.request(must_call), self.transcript.size)

    def _post_latest_turn(self, turn: int) -> None:
        latest = self.transcript.messages[self._start_of_latest_turn() :] if self._thread else []
        if self._thread and latest and isinstance(latest[0], Reply) and latest[0].calls:
            self._thread.post_turn(turn, latest)

    # How much room there is

    def _look_at_the_window(self, turn: int) -> None:
        """It is recorded when it first matters, as a deploy or a newer price list may change it."""
        if self._tokens is not None:
            return
        execution, id = self._scope.run.execution, f"{self._scope.id}/window#{turn}"
        if id in execution.history.values or execution.replaying:
            self._tokens = execution.history.values.get(id)
        elif (
            tokens := self._model._window()
        ) and self.transcript.size + self._agent.max_output_tokens > tokens:
            self._tokens = execution.recorded(id, lambda: tokens)

    def _learn_from(self, refusal: ModelError, refused: int) -> None:
        """Take a window that is smaller than the request that was refused, with its output cap."""
        stated = window_stated_in(str(refusal))
        if stated and stated < min(refused, self._tokens or inf):
            tokens = stated
        elif self._largest_taken < refused:
            tokens = max(self._largest_taken, refused // 2)
        else:
            tokens = refused * 3 // 4
        execution = self._scope.run.execution
        self._tokens = execution.recorded(execution.number(f"{self._scope.id}/window found"), lambda: tokens)
        self._limit_tries()

    def _limit_tries(self) -> None:
        """The calls that are made here come out of the most that `explain` gives for the agent."""

        def most() -> int:
            turns = self._setup.max_turns * (1 if self._setup.compact_after is None else 2)
            return turns * sum(model.max_attempts for model in with_fallbacks(self._model))

        if self.tries.most is None:
            self.tries.most = self._scope.run.execution.recorded(f"{self._scope.id}/most tries", most)

    @property
    def _room(self) -> float:
        """For the prompt. The rest is for the reply."""
        return self._tokens - min(self._output_cap, self._tokens // 4) if self._tokens else inf

    @cached_property
    def _output_cap(self) -> int:
        """As it was when it first decided what fits."""
        id = f"{self._scope.id}/output cap"
        return int(self._scope.run.execution.recorded(id, lambda: self._agent.max_output_tokens))

    @property
    def _free(self) -> int:
        """The room that the instructions, the tools and the task leave."""
        room = int(self._room) if self._tokens else max(4 * (self._setup.compact_after or 0), 4000)
        return max(room - self.transcript.preamble_size - size_of([self._task]), room // 4)

    def _capped(self, request: ModelRequest, size: int) -> ModelRequest:
        if not self._tokens:
            return request
        cap = max(self._tokens - size, self._tokens // 4, self._model._least_output(request))
        return replace(request, max_output_tokens=min(request.max_output_tokens, cap))

    # Making it fit

    async def _fit(self, turn: int) -> None:
        if self._tokens and self.transcript.size > self._room:
            self._shorten_latest_results()
        if self._tokens and self.transcript.size > self._room:
            await self._compact(turn, self._start_of_latest_turn())
        elif self._is_past_compact_after():
            tokens = self._tokens
            await self._compact(turn, len(self.transcript.messages))
            if self._tokens != tokens and self._is_past_compact_after():
                await self._fit(turn)
        self._offer_the_archive()

    def _offer_the_archive(self) -> None:
        if self._archive.is_readable and not self._archive.is_empty:
            self._archive.page_tokens = max(self._free // 3, 50)
            self.transcript.offer(read_spec())

    def _is_past_compact_after(self) -> bool:
        limit = self._setup.compact_after
        return limit is not None and self.transcript.turns >= 2 and self.transcript.size > limit

    def _start_of_latest_turn(self) -> int:
        """The index of the last reply, or the end if the model has yet to reply to the task."""
        messages = self.transcript.messages
        replies = (index for index in reversed(range(len(messages))) if isinstance(messages[index], Reply))
        return len(messages) if messages[-1] is self._task else next(replies, len(messages))

    def _shorten_latest_results(self) -> None:
        messages, start = self.transcript.messages, self._start_of_latest_turn()
        results = {n: each for n, each in enumerate(messages[start:], start) if isinstance(each, ToolResult)}
        whole = {n: self._whole.setdefault(each.call_id, each.text) for n, each in results.items()}
        others = size_of(messages[start:]) - sum(tokens_in(each.text) for each in results.values())
        total = self._free * 7 // 10 - others - tokens_in(self._writes())
        share = fair_share([tokens_in(text) for text in whole.values()], total)
        for index, result in results.items():
            if (text := self._archive.shortened(whole[index], share)) != result.text:
                messages[index] = replace(result, text=text)
                self._scope.note(
                    f"Shortened a result of {result.name} from {len(whole[index]):,} characters."
                )

    async def _compact(self, turn: int, end: int) -> None:
        """Go on from a checkpoint that stands for the messages before `end`."""
        old = self.transcript
        dropped, kept = old.messages[:end], old.messages[end:]
        if len(dropped) > 1:
            tokens = self._tokens
            summary = await self._summarise(
                [each for each in dropped if each is not self._task], dropped, turn
            )
            if not (summary or kept) and self._tokens != tokens and dropped[-1] is not self._task:
                return  # the model has not seen the latest results, which are to be shortened first
            self._set_aside(dropped, summary)
            self._scope.note(f"Compacted a conversation of {old.size:,} tokens.")
        elif not self.compactions:
            return
        carried = {
            checkpoints.SUMMARY: self._archive.shortened(
                self._summary, self._free // (10 if self._excerpt else 5)
            ),
            checkpoints.EXCERPT: self._archive.shortened(
                self._excerpt, self._free // (10 if self._summary else 5)
            ),
            checkpoints.PLAN: as_text(self._tools.plan) if self._tools.plan else "",
            checkpoints.WRITES: self._writes(),
        }
        kept = without_counts(kept)
        if self._thread:
            self._thread.post_summary(self.compactions, plain(checkpoints.checkpoint([], carried).content))
            carried[checkpoints.PENDING] = as_history(self._thread.pending())
        self.transcript = old.restarted([checkpoints.checkpoint(self._task_parts(), carried), *kept])

    def _set_aside(self, dropped: list[Message], summary: str) -> None:
        self.compactions += 1
        self._summary, self._excerpt = summary, ""
        if len(summary) < SHORT_SUMMARY:
            first, said = dropped[0], [each for each in dropped if not checkpoints.is_checkpoint(each)]
            earlier_summary = checkpoints.part_of(first, checkpoints.SUMMARY)
            self._summary = earlier_summary if len(earlier_summary) >= SHORT_SUMMARY else summary
            self._excerpt = as_history([each for each in said if each is not self._task])
        self._archive.earlier += [replace(m, raw=None) if isinstance(m, Reply) else m for m in dropped]

    def _task_parts(self) -> list[Any]:
        return list(plain(self._task.content)) if isinstance(self._task, UserMessage) else []

    def _writes(self) -> str:
        return self._written.within(self._free // 4)

    # Summaries

    async def _summarise(self, said: list[Message], dropped: list[Message], turn: int) -> str:
        """Empty if none could be had. If it fits, the request goes on the end of the cached prompt."""
        self._limit_tries()
        old, tokens = self.transcript, self._tokens
        messages = dropped[:-1] if dropped[-1] is self._task else dropped
        size = old.size - size_of(old.messages[len(messages) :])
        if not self._archive.is_readable and (
            missed := checkpoints.unsummarised(self._archive.earlier, dropped[0])
        ):
            said = [*missed, *said]  # a summary is the only way in which this model can get them back
        elif size <= self._room and not self._summarises_as_text:
            request = replace(old.request(), messages=(*messages, UserMessage(SUMMARISE)))
            if summary := await self._ask_for_summary(request, size, turn):
                return summary
            if self._tokens != tokens and len(dropped) == len(old.messages) and messages is dropped:
                return ""
            self._summarises_as_text = self._tokens == tokens
        return await self._summarise_as_text(as_history(said), turn)

    async def _summarise_as_text(self, text: str, turn: int) -> str:
        """A page at a time, and with no tools that the model could call in place of answering."""
        pages, page_tokens, at = [], max(self._free * 7 // 10, 50), 0
        while at < len(text):
            pages.append(first_tokens(text[at : at + 4 * page_tokens], page_tokens))
            at += len(pages[-1])
        summary = ""
        for page in pages[-max(self._spare_tries(turn), 1) :]:
            so_far = summary and f"{checkpoints.SUMMARY}: {self._archive.shortened(summary, self._free // 5)}"
            parts = [self._task.text, so_far, f"{checkpoints.EXCERPT}:\n{page}", SUMMARISE]
            asked = UserMessage("\n\n".join(filter(None, parts)))
            request = replace(self.transcript.request(), messages=(asked,), tools=(), examples=())
            summary = await self._ask_for_summary(
                request, self.transcript.preamble_size + size_of([asked]), turn
            )
            if not summary:
                break
        return summary

    def _spare_tries(self, turn: int) -> int:
        """Those that are left once each later turn has had one."""
        return (self.tries.most or 0) - self.tries.made - (self._setup.max_turns - turn)

    async def _ask_for_summary(self, request: ModelRequest, size: int, turn: int) -> str:
        if self._spare_tries(turn) < 1 or self._failed_summaries >= MAX_FAILED_SUMMARIES:
            return ""
        replies = sum(isinstance(each, Reply) for each in request.messages)
        request = self._capped(replace(request, output_schema=None, on_text=None, turn=replies), size + 50)
        try:
            reply = await self._call(request, f"summary before {turn}")
        except ModelError as error:
            if error.too_long:
                self._learn_from(error, size + request.max_output_tokens)
            summary = ""
        else:
            summary = reply.text.strip() if reply.stop in ("end", "cut_off") and not reply.calls else ""
        self._failed_summaries = 0 if summary else self._failed_summaries + 1
        return summary

    async def _compact_as_in_format_1(self, turn: int) -> None:
        """Its runs must replay the same calls, and return the same conversations."""
        old, limit = self.transcript, self._setup.compact_after
        if limit is None or old.tokens <= limit or old.turns < 2:
            return
        old.messages.append(UserMessage(SUMMARISE))
        reply = await self._call(
            replace(old.request(), output_schema=None, on_text=None), f"summary before {turn}"
        )
        usable = reply.stop in ("end", "cut_off") and reply.text.strip() and not reply.calls
        parts = {
            checkpoints.SUMMARY: reply.text if usable else None,
            "Your latest results": None if usable else self._tools.observations[-3:],
            checkpoints.PLAN: self._tools.plan,
            checkpoints.WRITES: [each.write for each in self._scope.block.writes],
        }
        carried = [f"{title}: {as_text(part)}" for title, part in parts.items() if part]
        self.transcript = Transcript(
            self._agent, self._scope, [user_message([*self._task_parts(), *carried])]
        )
        self.compactions += 1
        self._scope.note(f"Compacted a conversation of {old.tokens:,} tokens.")
