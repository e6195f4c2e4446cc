"""What is particular to one local model. Most of it is read from the model's own files."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from remit.models.local.formats import AtSign, Tagged, ToolFormat
from remit.models.local.tokens import ControlTokens

_FORMATS_BY_NAME = {
    # Unless it is told to answer, it goes on calling tools with invented arguments.
    "smollm2": AtSign("Now answer in {form}, using this result."),
}
_SWITCHES = ("/think", "/no_think", "/system_override")
"""Words that some templates act on, and remove, if they are in the system prompt."""


def _bytes_in(text: str) -> int:
    return len(text.encode())


@dataclass(frozen=True)
class Traits:
    """The defaults are for a model that has yet to be loaded."""

    format: ToolFormat = field(default_factory=AtSign)
    controls: ControlTokens = field(default_factory=lambda: ControlTokens({}))
    switches: tuple[str, ...] = ()
    can_think: bool = False
    window: int | None = None
    count_tokens: Callable[[str], int] = _bytes_in


def traits_of(source: str, folder: Path, window: int) -> Traits:
    """Read a model's traits.

    Args:
        source: Its name.
        folder: Where its files are.
        window: Its context length, as the engine reports it.
    """
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    controls = ControlTokens(tokenizer)
    files = [*folder.glob("chat_template.*"), *folder.glob("tokenizer_config.json")]
    template = "".join(_template_in(path) for path in files)
    format: ToolFormat = next(
        (each for name, each in _FORMATS_BY_NAME.items() if name in source.lower()), AtSign()
    )
    if Tagged.OPEN in template and {Tagged.OPEN, Tagged.CLOSE} <= controls.spellings:
        format = Tagged()
    return Traits(
        format=format,
        controls=controls,
        switches=tuple(each for each in _SWITCHES if f'"{each}"' in template),
        can_think="enable_thinking" in template and {"<think>", "</think>"} <= controls.spellings,
        window=window,
        count_tokens=_counter(tokenizer),
    )


def _template_in(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    return str(json.loads(text).get("chat_template") or "") if path.suffix == ".json" else text


def _counter(tokenizer: dict[str, Any]) -> Callable[[str], int]:
    if not find_spec("tokenizers"):
        return _bytes_in
    from tokenizers import Tokenizer

    # A tokenizer.json may cut or pad each text to a fixed length, which would falsify the count.
    loaded: Any = Tokenizer.from_str(json.dumps(tokenizer | {"truncation": None, "padding": None}))
    if hasattr(loaded, "compile"):  # from tokenizers 1.0, only a compiled tokenizer encodes
        loaded = loaded.compile()
    return lambda text: len(loaded.encode(text, add_special_tokens=False))
