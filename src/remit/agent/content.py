"""Values as a model reads them."""

from contextlib import suppress
from typing import Any

from remit.engine.codec import Codec
from remit.engine.values import plain
from remit.journal.encoding import dumps
from remit.models import File, UserMessage


def as_text(value: Any, *, quoted: bool = False) -> str:
    return dumps(plain(value)) if quoted else user_message(as_parts(value)).text


def as_parts(value: Any) -> list[Any]:
    """Text as it is, the parts that a `__prompt__` method returns, or JSON. Files are parts of their own."""
    if isinstance(value, str):
        return [value]
    if hasattr(value, "__prompt__"):
        return [part for each in value.__prompt__() for part in as_parts(each)]
    data, files = split_files(plain(value))
    if files and isinstance(value, list | tuple):
        return [part for each in value for part in as_parts(each)]
    return files if files and isinstance(data, str) else [dumps(data), *files]


def split_files(data: Any) -> tuple[Any, list[Any]]:
    """JSON with each file's name in its place, and the files."""
    files = []

    def visit(item: Any) -> Any:
        if isinstance(item, list):
            return [visit(each) for each in item]
        if not isinstance(item, dict):
            return item
        if item.get("kind") == "remit.file":
            with suppress(ValueError):
                name = File.model_validate(item).name
                files.append(item)
                return f"(the file {name})"
        return {key: visit(each) for key, each in item.items()}

    return visit(data), files


def declares_files(result: Codec) -> bool:
    """JSON from outside must not pass for a file, which states its own reservation."""
    try:
        return '"remit.file"' in dumps(result.adapter.json_schema())
    except Exception:  # a type with no schema
        return False


def user_message(parts: list[Any]) -> UserMessage:
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    if parts == [text]:
        return UserMessage(text)
    return UserMessage(text, tuple(part if isinstance(part, str) else File(**part) for part in parts))
