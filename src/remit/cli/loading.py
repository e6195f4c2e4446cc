"""Loading an object that the user named on the command line. Never pass a name read from a store."""

import os
import shlex
import sys
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, TypeVar

from remit.cli.failure import BAD_ARGUMENTS, Failure

T = TypeVar("T")


def load(spec: str, kind: type[T] | tuple[type[Any], ...], noun: str = "") -> T:
    """The object at MODULE:NAME, looked for first in the current folder."""
    noun = noun or getattr(kind, "__name__", "")
    module, _, name = spec.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)) or module.endswith(".py"):
        example = f"desk:{noun.lower()}"
        raise Failure(f"{spec!r} is not MODULE:NAME. For desk.py, write {example}.", code=BAD_ARGUMENTS)
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):  # what it prints must not end up in JSON
            loaded = import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise Failure(f"There is no module {module} in {os.getcwd()}, and none is installed.") from None
        raise Failure(
            f"Importing {module} raised {type(error).__name__}: {error}",
            advice=("To see where:", shlex.join([sys.executable, "-c", f"import {module}"])),
        ) from None
    found = getattr(loaded, name, None)
    if not isinstance(found, kind):
        fitting = [f"{module}:{each}" for each, value in vars(loaded).items() if isinstance(value, kind)]
        advice = f"Try {' or '.join(fitting)}." if fitting else "Make one at the top level of the module."
        raise Failure(f"{module} has no {noun} named {name}. {advice}")
    return found
