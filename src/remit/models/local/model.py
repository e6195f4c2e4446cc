"""`LocalModel`, the adapter itself."""

import asyncio
import hashlib
import json
import threading
from concurrent.futures import Future
from typing import Any

from remit.errors import ModelError
from remit.models.base import Model
from remit.models.files import File
from remit.models.local.process import worker_for
from remit.models.local.prompt import Turn, grammar, read_call, turns
from remit.models.local.tokens import TEMPLATE_TOKENS, most_tokens
from remit.models.messages import ModelRequest, Reply
from remit.models.usage import FREE, Usage

# The other options of mistralrs would replace the prompt, exceed the budget or run tools outside Remit.
_SETTINGS = (
    *("temperature", "top_p", "top_k", "min_p", "stop_seqs", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_sequence_breakers"),
    *("enable_thinking", "reasoning_effort", "ignore_eos"),
)
_LOADING_SECONDS = 24 * 60 * 60


class LocalModel(Model):
    """A chat model run on this computer by mistralrs. `source` is a Hugging Face id or a folder.

    Nothing is read or downloaded until `load` or the first call. Calls to one source run one at a time.
    `timeout` is in seconds, and is a day longer for a call that has to load the model first.
    """

    def __init__(self, source: str, *, timeout: float = 600) -> None:
        self.source = source
        self.name = f"local:{source}"
        self.price = FREE
        self._timeout = timeout

    @property
    def timeout(self) -> float:
        return self._timeout + (0 if worker_for(self.source).ready else _LOADING_SECONDS)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self._timeout = seconds

    def load(self) -> None:
        """Download, quantise and load the model, as far as each is needed. Blocks; safe from any thread."""
        worker_for(self.source).load()

    async def respond(self, request: ModelRequest) -> Reply:
        if any(isinstance(part, File) for each in request.messages for part in getattr(each, "parts", ())):
            raise ModelError(f"{self.name} reads only text. Use a hosted model for images and PDFs.")
        prompt = turns(request, request.messages)
        result = await self._run(
            {
                "turns": prompt,
                "grammar": grammar(request),
                "max_tokens": request.max_output_tokens,
                "settings": _settings(request),
            }
        )
        usage = Usage(result["input_tokens"], result["output_tokens"], result["cached_tokens"])
        if result["finish"] == "length":
            return Reply(result["text"], stop="cut_off", usage=usage, raw=_digest(prompt))
        if result["finish"] != "stop":
            raise ModelError(f"{self.name} stopped for an unknown reason: {result['finish']}.")
        if call := read_call(request, result["text"]):
            return Reply(calls=(call,), usage=usage, raw=_digest(prompt))
        return Reply(result["text"], usage=usage, raw=_digest(prompt))

    def input_bound(self, request: ModelRequest) -> int:
        prompt = turns(request, request.messages)
        for index, message in reversed(list(enumerate(request.messages))):
            if isinstance(message, Reply) and message.usage and message.model == self.name:
                # That reply's count holds only if its prompt is still how this one begins.
                earlier = prompt[: len(turns(request, request.messages[:index]))]
                if message.raw == _digest(earlier):
                    return message.usage.input_tokens + most_tokens(prompt[len(earlier) :])
                break
        return TEMPLATE_TOKENS + most_tokens(prompt)

    async def _run(self, job: dict[str, Any]) -> dict[str, Any]:
        future: Future[dict[str, Any]] = Future()
        cancelled = threading.Event()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(worker_for(self.source).run(job, cancelled))
                except Exception as error:
                    future.set_exception(error)

        # An executor's threads are joined at exit, which would make Ctrl-C wait for a download.
        threading.Thread(target=run, name=self.name, daemon=True).start()
        try:
            return await asyncio.wrap_future(future)
        finally:
            cancelled.set()


def _settings(request: ModelRequest) -> dict[str, Any]:
    for name in request.settings:
        if name not in _SETTINGS:
            raise ModelError(f"A local model has no setting {name!r}. It takes: {', '.join(_SETTINGS)}.")
    return dict(request.settings)


def _digest(prompt: list[Turn]) -> str:
    return hashlib.sha256(json.dumps(prompt).encode()).hexdigest()[:16]
