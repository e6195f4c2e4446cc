"""A file as a document: its name, version, dates and passages."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from remit.knowledge.passages import Cut, cut
from remit.knowledge.readers import READERS
from remit.tables import parse_date

_IN_NAME = re.compile(
    r"(?P<name>.+?)(?:[-_ ](?:v(?P<marked>\d+(?:\.\d+)*)|(?P<bare>\d+(?:\.\d+)+)))?"
    r"(?:[-_ ](?P<date>\d{4}-\d\d-\d\d))?",
    re.IGNORECASE,
)
_IS_A_PART = re.compile(
    r"(?<![a-z])(appendix|article|ch|chap|chapter|clause|exercise|figure|lecture|lesson|module|page|part|sec"
    r"|section|step|table|topic|unit|vol|volume|week)$",
    re.IGNORECASE,
)
"""A number after one of these is no version."""


@dataclass(frozen=True)
class Document:
    name: str
    version: str
    effective: date | None
    expires: date | None
    metadata: dict[str, str]
    passages: list[Cut]
    is_guessed: bool
    """Whether only a bare number or date in its file's name makes it a version."""


def read_document(path: Path, folder: Path) -> Document:
    """What it says about itself wins over its file's name, such as `refunds-v3.2-2025-06-01.pdf`."""
    said, blocks = READERS[path.suffix.lower()](path)
    metadata = {re.sub(r"\W+", "_", key.strip().casefold()): value.strip() for key, value in said.items()}
    named = _IN_NAME.fullmatch(path.stem)
    assert named
    stem, bare = named["name"], named["bare"]
    if bare and _IS_A_PART.search(stem):
        stem, bare = path.stem[: named.end("bare")], None
    dated = _date_in_a_name(named["date"])
    if named["date"] and not dated:
        stem, bare = path.stem, None
    name = metadata.get("id") or (path.parent.relative_to(folder) / stem).as_posix()
    version = metadata.get("version") or named["marked"]
    effective = metadata.get("effective") or metadata.get("effective_date")
    return Document(
        name=citable(name.casefold()),
        version=citable((version or bare or "").removeprefix("v")),
        effective=parse_date(effective) if effective else dated,
        expires=parse_date(metadata["expires"]) if metadata.get("expires") else None,
        metadata=metadata,
        passages=cut(blocks, metadata.get("title", "")),
        is_guessed=not (version or effective),
    )


def _date_in_a_name(text: str | None) -> date | None:
    """Such digits need not be a date, as in `form-1234-56-78`."""
    try:
        return date.fromisoformat(text or "")
    except ValueError:
        return None


def citable(text: str) -> str:
    return re.sub(r"[\s\[\]()@#,;\"'`*\\]+", "-", text).strip("-")
