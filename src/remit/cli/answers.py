"""A person's decision, from arguments or from the keyboard."""

import getpass
import json
import os
from typing import Any

from remit import Request
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.output import out


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def value_for(request: Request, text: str | None) -> Any:
    if text is None and request.kind == "question":
        raise Failure("A question needs its answer: add --value.", code=BAD_ARGUMENTS)
    schema = request.details.get("schema", {})
    wants_text = any(form.get("type") == "string" for form in schema.get("anyOf", [schema]))
    return text if text is None or wants_text else _json_or_text(text)


def edits_for(request: Request, edits: list[str]) -> dict[str, Any]:
    """An argument that is stored as text, as money is, stays text."""
    arguments = {}
    for edit in edits:
        name, equals, text = edit.partition("=")
        if not (name and equals):
            raise Failure(f"--edit takes NAME=VALUE, such as amount=40, not {edit!r}.", code=BAD_ARGUMENTS)
        is_text = isinstance((request.arguments or {}).get(name), str)
        arguments[name] = text if is_text else _json_or_text(text)
    return arguments


def ask(request: Request) -> tuple[str, Any]:
    """A choice and its value, asked for until one is given. Raises `EOFError` at the end of input."""
    if request.kind == "question":
        while not (text := out.ask("Your answer: ")):
            pass
        return "answer", value_for(request, text)
    choices = {str(number): option for number, option in enumerate(request.options, 1)}
    choices |= {option: option for option in request.options}
    while (text := out.ask(f"Your decision (1-{len(request.options)}): ")) not in choices:
        out.say("Type an option's number or name. Ctrl-D leaves the case waiting.")
    return choices[text], None


def _json_or_text(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value
