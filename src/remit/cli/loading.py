"""Loading an object that the user named on the command line. Never pass a name read from a store."""

import os
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from types import ModuleType
from typing import Any

from remit.cli.failure import BAD_ARGUMENTS, Failure


def load(spec: str, noun: str, fits: Callable[[object], bool]) -> Any:
    """The object at MODULE:NAME, which `fits` must accept. Errors call it a `noun`."""
    module, found = find(spec, example=noun.lower())
    if not fits(found):
        raise not_found(spec, noun, names_in(module, fits))
    return found


def find(spec: str, example: str) -> tuple[ModuleType, Any]:
    """Import MODULE, looking first in the current folder. Returns it, and its NAME or None."""
    module, _, name = spec.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)) or module.endswith(".py"):
        raise Failure(
            f"{spec!r} is not MODULE:NAME. For the variable `{example}` in desk.py, write desk:{example}.",
            code=BAD_ARGUMENTS,
        )
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):  # what it prints must not end up in JSON
            loaded = import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise Failure(
                f"There is no module {module} in {os.getcwd()}, and none is installed. "
                "Check the name, or run the command in the folder that has the module."
            ) from None
        raise Failure(
            f"Importing {module} raised {type(error).__name__}: {error}",
            advice=("To see the traceback:", shlex.join([sys.executable, "-c", f"import {module}"])),
        ) from None
    return loaded, getattr(loaded, name, None)


def names_in(module: ModuleType, fits: Callable[[object], bool]) -> list[str]:
    """The MODULE:NAME of each of the module's variables that `fits` accepts."""
    return [f"{module.__name__}:{name}" for name, value in vars(module).items() if fits(value)]


def not_found(spec: str, noun: str, choices: list[str]) -> Failure:
    module, _, name = spec.partition(":")
    advice = f"Try {' or '.join(choices)}." if choices else "Define one at the top level of the module."
    return Failure(f"{module} has no {noun} named {name}. {advice}")
