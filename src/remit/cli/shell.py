"""Commands that work when they are pasted into a shell."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence

from remit.display.words import UNSAFE


def command(name: str, arguments: Sequence[str], options: Sequence[str]) -> str:
    dashed = any(argument.startswith("-") for argument in arguments)
    words = [*options, "--", *arguments] if dashed else [*arguments, *options]
    return " ".join(map(_quote, [*_program(), name, *words]))


def _program() -> list[str]:
    """This very program. It is plain `remit` only if the shell would find it by that name."""
    script, found = os.path.abspath(sys.argv[0]), shutil.which("remit")
    if os.path.basename(script) != "remit":
        return [sys.executable, "-m", "remit"]
    return ["remit" if found and os.path.realpath(found) == os.path.realpath(script) else script]


def _quote(word: str) -> str:
    if not UNSAFE.search(word):
        return shlex.quote(word)
    spelled = UNSAFE.sub(_octal, word.replace("\\", "\\\\").replace("'", "\\'"))
    return f"$'{spelled}'"


def _octal(found: re.Match[str]) -> str:
    return "".join(f"\\{byte:03o}" for byte in found[0].encode(errors="surrogateescape"))
