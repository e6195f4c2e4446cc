"""`LocalModel`, the adapter itself."""

import asyncio
import hashlib
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from remit.errors import ModelError
from remit.models.base import FRAMING_TOKENS, Model
from remit.models.files import File
from remit.models.local.formats import AtSign, Tagged, read_call
from remit.models.local.process import worker_for
from remit.models.local.prompt import Turn, grammar, turns
from remit.models.local.tokens import TEMPLATE_TOKENS
from remit.models.local.traits import Traits
from remit.models.messages import ModelRequest, Reply
from remit.models.replies import without_thinking
from remit.models.usage import FREE, Usage

# The other options of mistralrs would replace the prompt, exceed the budget or run tools outside Remit.
_SETTINGS = (
    *("temperature", "top_p", "top_k", "min_p", "stop_seqs", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_sequence_breakers"),
    *("enable_thinking", "reasoning_effort", "ignore_eos"),
)
_LOADING_SECONDS = 24 * 60 * 60
_NO_THINKING = (None, "none", "minimal", "low")

T = TypeVar("T")


class LocalModel(Model):
    """A chat model that mistralrs runs on this computer. The model string `local:SOURCE` makes one.

    Nothing is read or downloaded until `load` or the first call. Calls to one source run one at a time, and
    are free. It needs the `local` extra.

    Args:
        source: A Hugging Face id or a folder. `@Q6K` or `@Q4K` after it chooses a smaller quantisation than
            Q8_0, which is often faster.
        timeout: The most seconds that one attempt may take. A call that has to load the model first gets a
            day more.
        context_window: A smaller window than the model's own, in tokens, since long prompts are slow to read.
            With None, it is the model's own.

    Raises:
        UsageError: `context_window` is not a number above zero.
    """

    def __init__(self, source: str, *, timeout: float = 600, context_window: int | None = None) -> None:
        super().__init__(context_window=context_window)
        self.source = source
        self.name = f"local:{source}"
        self.price = FREE
        self._timeout = timeout

    @property
    def timeout(self) -> float:
        """The most seconds that one attempt may take. It is a day longer until the model is loaded."""
        return self._timeout + (0 if worker_for(self.source).ready else _LOADING_SECONDS)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self._timeout = seconds

    def load(self) -> None:
        """Download, quantise and load the model, as far as each is needed.

        This blocks, and is safe to call from any thread.

        Raises:
            ModelError: A package is missing, or the model cannot be downloaded or loaded.
        """
        worker_for(self.source).load()

    async def respond(self, request: ModelRequest) -> Reply:
        if any(isinstance(part, File) for each in request.messages for part in getattr(each, "parts", ())):
            raise ModelError(f"{self.name} reads only text. Use a hosted model for images and PDFs.")
        settings, worker = _settings(request), worker_for(self.source)
        traits = worker.traits or await self._in_thread(lambda _: worker.load())
        thinks = traits.can_think and _asks_to_think(request)
        prompt, tools = turns(request, request.messages, traits), _for_template(request, traits)
        job = {
            "tools": tools,
            "turns": prompt,
            "grammar": grammar(request, traits, thinks=thinks),
            "max_tokens": request.max_output_tokens,
            "settings": {"enable_thinking": thinks} | settings,
        }
        result = await self._in_thread(lambda cancelled: worker.run(job, cancelled))
        text = without_thinking(result["text"]).lstrip() if thinks else result["text"]
        usage = Usage(result["input_tokens"], result["output_tokens"], result["cached_tokens"])
        if result["finish"] == "length":
            return Reply(text, stop="cut_off", usage=usage, raw=_digest(prompt, tools))
        if result["finish"] != "stop":
            raise ModelError(f"{self.name} stopped for an unknown reason: {result['finish']}.")
        if found := read_call(request, text, traits.format):
            return Reply(found[0], (found[1],), usage=usage, raw=_digest(prompt, tools))
        return Reply(text, usage=usage, raw=_digest(prompt, tools))

    def _window(self) -> int | None:
        traits = worker_for(self.source).traits
        return self.context_window or (traits.window if traits else None)

    def input_bound(self, request: ModelRequest) -> int:
        """Work out how many input tokens a budget must reserve for a request.

        Once the model is loaded, its own tokenizer counts the text. Until then, each byte counts as a token.

        Args:
            request: The request that is about to be sent.

        Returns:
            A number of input tokens that the request cannot exceed.
        """
        if traits := worker_for(self.source).traits:
            return self._bound(request, traits)
        return max(self._bound(request, Traits(format)) for format in (AtSign(), Tagged()))

    def _bound(self, request: ModelRequest, traits: Traits) -> int:
        def most_tokens(part: list[Turn]) -> int:
            return sum(traits.count_tokens(turn["content"]) + FRAMING_TOKENS for turn in part)

        prompt, tools = turns(request, request.messages, traits), _for_template(request, traits)
        for index, message in reversed(list(enumerate(request.messages))):
            if isinstance(message, Reply) and message.usage and message.model == self.name:
                # That reply's count holds only if its prompt is still how this one begins.
                earlier = prompt[: len(turns(request, request.messages[:index], traits))]
                if message.raw == _digest(earlier, tools):
                    return message.usage.input_tokens + most_tokens(prompt[len(earlier) :])
                break
        template = TEMPLATE_TOKENS * (1 + _asks_to_think(request) + bool(tools))
        # A template may write a tool's JSON with more spaces than it was given with.
        return template + 2 * sum(map(traits.count_tokens, tools)) + most_tokens(prompt)

    async def _in_thread(self, work: Callable[[threading.Event], T]) -> T:
        """`work` is given an event that is set once nobody waits for it."""
        future: Future[T] = Future()
        cancelled = threading.Event()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(cancelled))
                except Exception as error:
                    future.set_exception(error)

        # An executor's threads are joined at exit, which would make Ctrl-C wait for a download.
        threading.Thread(target=run, name=self.name, daemon=True).start()
        try:
            return await asyncio.wrap_future(future)
        finally:
            cancelled.set()


def _asks_to_think(request: ModelRequest) -> bool:
    return bool(request.settings.get("enable_thinking", request.effort not in _NO_THINKING))


def _settings(request: ModelRequest) -> dict[str, Any]:
    for name in request.settings:
        if name not in _SETTINGS:
            raise ModelError(f"A local model has no setting {name!r}. It takes: {', '.join(_SETTINGS)}.")
    return dict(request.settings)


def _for_template(request: ModelRequest, traits: Traits) -> list[str]:
    specs = traits.format.for_template(request.tools, traits.controls.defuse)
    return [spec.encode(errors="replace").decode() for spec in specs]


def _digest(prompt: list[Turn], tools: list[str]) -> str:
    return hashlib.sha256(json.dumps([*prompt, *tools]).encode()).hexdigest()[:16]
