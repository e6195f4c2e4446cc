"""A person's decision, from arguments or from the keyboard."""

import getpass
import os
from typing import Any

from remit import Request
from remit.cli.failure import BAD_ARGUMENTS, Failure
from remit.cli.output import out
from remit.display.requests import typed_argument, typed_value


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def value_for(request: Request, text: str | None) -> Any:
    if text is None and request.kind == "question":
        raise Failure("A question needs its answer: add --value.", code=BAD_ARGUMENTS)
    return None if text is None else typed_value(request, text)


def edits_for(request: Request, choice: str, edits: list[str]) -> dict[str, Any]:
    arguments = {}
    for edit in edits:
        name, equals, text = edit.partition("=")
        if not (name and equals):
            raise Failure(f"--edit takes NAME=VALUE, such as amount=40, not {edit!r}.", code=BAD_ARGUMENTS)
        arguments[name] = typed_argument(request, choice, name, text)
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
