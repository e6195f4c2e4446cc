"""All that the command line prints goes through here, so that stored text stays text."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from remit.display.words import clean

if TYPE_CHECKING:
    from rich.console import Console

Span = tuple[str, str]
"""Text and its style."""

Advice = tuple[str, ...]
"""A sentence and then the commands that it introduces, or nothing."""

MAX_WIDTH = 100

_ASCII = str.maketrans("│├└─·…", "||`-,~")


def wrap(text: str, width: int) -> list[str]:
    """Clean lines, broken only at spaces, so that an id or a path stays whole."""
    lines = []
    for paragraph in re.split(r"\r?\n", text.replace("\t", " ")):
        line, *words = clean(paragraph).split(" ")
        for word in words:
            if line.strip() and cell_len(f"{line} {word}") > width:
                lines.append(line.rstrip())
                line = word
            else:
                line += f" {word}"
        lines.append(line.rstrip())
    return lines


class Printer:
    def __init__(self, *, stderr: bool = False) -> None:
        self._stderr = stderr

    @cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        class Loud(Console):
            def on_broken_pipe(self) -> None:  # rich would exit, with no word of a run under way
                raise BrokenPipeError

        return Loud(stderr=self._stderr, markup=False, emoji=False, highlight=False)

    @property
    def width(self) -> int:
        return min(self._console.width, MAX_WIDTH)

    @property
    def is_terminal(self) -> bool:
        return self._console.is_interactive and self._console.file.isatty()

    def line(self, *spans: Span) -> None:
        """One line, never wrapped or cut."""
        from rich.text import Text

        text = Text.assemble(*((self._encodable(clean(part)), style) for part, style in spans))
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def say(self, text: str, style: str = "", *, lead: Span = ("", ""), hang: Span | None = None) -> None:
        """Wrapped text. `lead` begins the first line, and `hang` the others."""
        indent = cell_len(clean(lead[0]))
        if not indent:  # stored text must not be able to begin a line at the margin
            text = text.replace("\n", " ")
        for number, line in enumerate(wrap(text, max(self.width - indent, 20))):
            self.line((hang or (" " * indent, "")) if number else lead, (line, style))

    def quote(self, title: str, text: str) -> None:
        """Someone else's words, behind a bar so that they cannot pass for Remit's own."""
        self.say(title, "bold")
        self.say(text, lead=("│ ", "dim"), hang=("│ ", "dim"))

    def advise(self, advice: Advice) -> None:
        if advice:
            self.say(advice[0])
        for command in advice[1:]:
            self.line((f"  {command}", "cyan"))

    def json(self, value: Any) -> None:
        print(json.dumps(value, indent=2), file=self._console.file, flush=True)

    def raw(self, lines: Iterable[str]) -> None:
        """Lines that are already safe, as UTF-8 and with their own line ends."""
        sys.stdout.buffer.writelines(line.encode() for line in lines)
        sys.stdout.buffer.flush()

    def ask(self, prompt: str) -> str:
        """A line from the keyboard. Raises `EOFError` at the end of input."""
        print(clean(prompt), end="", file=self._console.file, flush=True)
        if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
            raise EOFError
        return line.decode(sys.stdin.encoding, "replace").strip()

    @contextmanager
    def spinner(self) -> Iterator[Callable[[str], None]]:
        """Gives a function that says what is going on. It shows only at a terminal."""
        from rich.text import Text

        if not self.is_terminal:
            yield lambda text: None
            return
        with self._console.status("", spinner="line", refresh_per_second=6) as status:
            yield lambda text: status.update(Text(self._encodable(clean(text)), "dim"))

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        if encoding.startswith("utf"):
            return text
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)


out, err = Printer(), Printer(stderr=True)
