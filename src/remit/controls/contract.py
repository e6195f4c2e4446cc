"""Operating contracts: standing rules that come first in every prompt of their scope."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from remit.errors import UsageError

_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_VERSION = re.compile(r"^\s*version\s*:\s*[\"']?([^\"'\s#]+)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Contract:
    """Standing rules that come first in the prompt of every agent in a workflow or a `scope`.

    A model can disobey a prompt, so a rule that must hold also needs a guard or a check.

    Attributes:
        name: What the trace calls the contract.
        version: The version of the rules, which the trace records.
        text: The rules, as the model reads them.
    """

    name: str
    version: str
    text: str

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        """Read a contract from a Markdown file.

        Args:
            path: A UTF-8 file that starts with front matter, such as the lines `---`, `version: 1` and `---`.

        Returns:
            The contract. Its name is the file's name without the extension.

        Raises:
            UsageError: The file cannot be read, or has no `version` or no rules.
        """
        path = Path(path)
        try:
            content = path.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise UsageError(f"Cannot read the contract {path} as UTF-8 text: {error}") from None
        front = _FRONT_MATTER.match(content)
        if not (
            front and (version := _VERSION.search(front[1])) and (text := content[front.end() :].strip())
        ):
            raise UsageError(
                f"{path} must start with the lines `---`, `version: 1` and `---`, and then its rules."
            )
        return cls(path.stem, version[1], text)
