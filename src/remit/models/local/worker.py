"""The child process that runs mistralrs. It reads and writes one JSON value a line.

A process of its own keeps the library's logging, threads, environment variables and crashes away from
the application, and can be ended at any moment.
"""

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from remit.errors import ModelError
from remit.models.base import FRAMING_TOKENS
from remit.models.local.files import INSTEAD, build_once, cache_entry, locate, split_quantisation
from remit.models.local.tokens import TEMPLATE_TOKENS, ControlTokens


def main(source: str, way: str) -> None:
    """Load the model, then answer jobs until stdin closes. A null line stops the job under way.

    Args:
        source: The model's id or folder, and perhaps its quantisation.
        way: "cached", or "in memory" to quantise it without saving a copy.
    """
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
    for descriptor in (1, 2):  # Native code writes straight to these.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            inbox.put(json.loads(line))
        os._exit(0)

    def send(**message: Any) -> None:
        try:
            print(json.dumps(message), file=replies)
        except OSError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        place, quantisation = split_quantisation(source)
        folder = locate(place)
        entry = cache_entry(folder, version("mistralrs"), quantisation)
        if way == "in memory":
            send(stage="load")
            engine = Engine(folder, quantisation)
            _check_template(source, engine)
        elif entry.exists():
            send(stage="load")
            engine = _cached(source, entry)
        else:

            def save(draft: Path) -> None:
                send(stage="save")
                _quantise(source, folder, quantisation, draft)

            build_once(entry, save)
            send(ready=False)  # Quantising takes twice the memory, which only a new process gives back.
            os._exit(0)
    except BaseException as error:  # A panic in native code is not an Exception.
        send(
            error=str(error)
            if isinstance(error, ModelError)
            else f"Could not load {source}: {error}. {INSTEAD}"
        )
        os._exit(1)
    send(ready=True, folder=str(folder), window=engine.window)
    while True:
        if job := inbox.get():
            try:
                for message in engine.generate(**job):
                    if not message and not inbox.empty():
                        send(error="The call was cancelled.")
                        break
                    send(**message)
            except Exception as error:
                send(error=str(error) if isinstance(error, ModelError) else f"{source} failed: {error}")


def _cached(source: str, entry: Path) -> "Engine":
    try:
        return Engine(entry, from_uqff=sorted(str(path) for path in entry.glob("*.uqff")))
    except Exception as error:
        raise ModelError(f"Could not load {source}: {error}. Delete {entry} to rebuild it.") from error


def _quantise(source: str, folder: Path, quantisation: str, draft: Path) -> None:
    print(f"Quantising {source} into {draft.parent}. This happens once.", file=sys.stderr)
    # mistralrs can deadlock as it saves if memory is short, and by default it reads weights as 32-bit.
    config = json.loads((folder / "config.json").read_bytes())
    stored_as = {"bfloat16": "BF16", "float16": "F16"}.get(config.get("torch_dtype") or config.get("dtype"))
    dtype = getattr(import_module("mistralrs").ModelDType, stored_as or "Auto")
    engine = Engine(folder, quantisation, write_uqff=str(draft / "model.uqff"), dtype=dtype)
    for template in folder.glob("chat_template.*"):
        shutil.copyfile(template, draft / template.name)
    _check_template(source, engine)


def _check_template(source: str, engine: "Engine") -> None:
    """Budgets rest on the allowances for the template, so a model that exceeds them is not used."""
    one, three = (
        [*engine.generate([{"role": role, "content": "a"} for role in roles], None, 1, {})][-1][
            "input_tokens"
        ]
        for roles in (["user"], ["user", "assistant", "user"])
    )
    if one > TEMPLATE_TOKENS or three - one > FRAMING_TOKENS:
        raise ModelError(f"The chat template of {source} adds more tokens than Remit allows for. {INSTEAD}")


class Engine:
    """One loaded model."""

    def __init__(self, folder: Path, quantise: str | None = None, **files: Any) -> None:
        self._library = import_module("mistralrs")
        which = self._library.Which.Plain(model_id=str(folder), **files)
        self._runner = self._library.Runner(which, in_situ_quant=quantise, token_source="none")
        self.window: int = self._runner.max_sequence_length()
        self._controls = ControlTokens(json.loads((folder / "tokenizer.json").read_bytes()))

    def generate(
        self,
        turns: list[dict[str, str]],
        grammar: str | None,
        max_tokens: int,
        settings: dict[str, Any],
        tools: Sequence[str] = (),
    ) -> Iterator[dict[str, Any]]:
        """Yield an empty message for each token, then the result. Dropping the iterator stops the work."""
        if bias := settings.get("logit_bias"):  # JSON has turned its keys into text.
            settings["logit_bias"] = {int(token): value for token, value in bias.items()}
        for text in (*tools, *(turn["content"] for turn in turns)):
            self._check_tokens(text)
        if tools:  # The template shows them, and the engine leaves the reading of a call to us.
            settings |= {"tool_schemas": list(tools), "tool_choice": self._library.ToolChoice.NoTools}
        request = self._library.ChatCompletionRequest(
            messages=turns,
            model="default",
            stream=True,
            max_tokens=max_tokens,
            grammar=grammar,
            grammar_type="lark" if grammar else None,
            **{"temperature": 0, "enable_thinking": False, **settings},
        )
        text = ""
        try:
            for chunk in self._runner.send_chat_completion_request(request):
                choice, usage = chunk.choices[0], chunk.usage
                text += choice.delta.content or ""
                if choice.finish_reason:
                    details = usage.prompt_tokens_details
                    yield {
                        "text": text,
                        "finish": choice.finish_reason,
                        "input_tokens": usage.prompt_tokens,
                        "output_tokens": usage.completion_tokens,
                        "cached_tokens": details.cached_tokens if details else 0,
                    }
                    return
                yield {}
        except ValueError as error:
            if "sequence length" not in str(error):
                raise
            raise ModelError(
                f"The prompt is longer than the model's context of {self.window:,} "
                "tokens. Shorten it, or use a model with a longer context."
            ) from error
        raise RuntimeError("the reply ended without a reason")

    def _check_tokens(self, text: str) -> None:
        """A tokenizer that normalises text could find more control tokens, or make more tokens than bytes."""
        ids = self._runner.tokenize_text(text, False, None) if text else []
        controls = sum(id in self._controls.ids for id in ids)
        if controls > self._controls.count_in(text) or len(ids) > len(text.encode()) + FRAMING_TOKENS // 2:
            raise ModelError(
                "The prompt has characters that this model cannot read as plain text. Remove them."
            )
