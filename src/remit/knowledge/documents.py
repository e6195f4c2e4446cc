"""A file as a document: its name, version, dates and passages."""

import re
import textwrap
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import yaml

from remit.tables import parse_date, read_text

PASSAGE_CHARACTERS = 600
"""About what the embedding model reads."""

SUFFIXES = {".md", ".markdown", ".txt", ".html", ".htm", ".pdf"}

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_IN_NAME = re.compile(
    r"(.+?)(?:[-_ ](?:v(\d+(?:\.\d+)*)|(\d+(?:\.\d+)+)))?(?:[-_ ](\d{4}-\d\d-\d\d))?", re.IGNORECASE
)
_BLOCKS = ["p", "div", "li", "tr", "br", "pre", "blockquote", "section", "dt", "dd"]


@dataclass(frozen=True)
class Document:
    name: str
    version: str
    effective: date | None
    expires: date | None
    metadata: dict[str, str]
    passages: list[tuple[str, str]]
    """Each with its heading."""


def read_document(path: Path, folder: Path) -> Document:
    """What it says about itself wins over its file's name, such as `refunds-v3.2-2025-06-01.pdf`."""
    suffix = path.suffix.lower()
    said, text = (
        _pdf(path) if suffix == ".pdf" else _html(path) if suffix.startswith(".htm") else _markdown(path)
    )
    metadata = {re.sub(r"\W+", "_", key.strip().casefold()): value.strip() for key, value in said.items()}
    named = _IN_NAME.fullmatch(path.stem)
    assert named
    name = metadata.get("id") or (path.parent.relative_to(folder) / named[1]).as_posix()
    effective = metadata.get("effective") or metadata.get("effective_date") or named[4]
    passages = _passages(text, metadata.get("title", ""))
    if not passages:
        raise ValueError("it has no text. A scanned PDF needs a text layer")
    return Document(
        _citable(name.casefold()),
        _citable((metadata.get("version") or named[2] or named[3] or "").removeprefix("v")),
        parse_date(effective) if effective else None,
        parse_date(metadata["expires"]) if metadata.get("expires") else None,
        metadata,
        passages,
    )


def _citable(text: str) -> str:
    return re.sub(r"[\s\[\]()@#,;\"'`*\\]+", "-", text).strip("-")


def _markdown(path: Path) -> tuple[dict[str, str], str]:
    text = read_text(path)
    if not (front := _FRONT_MATTER.match(text)):
        return {}, text
    fields = yaml.load(front[1], yaml.BaseLoader)  # all text, so that version 3.10 does not become 3.1
    if not isinstance(fields, dict):
        raise ValueError("its front matter must be lines such as `version: 3.2`")
    flat = {
        key: ", ".join(v for v in value if isinstance(v, str)) if isinstance(value, list) else value
        for key, value in fields.items()
    }
    return {key: value for key, value in flat.items() if isinstance(value, str)}, text[front.end() :]


def _html(path: Path) -> tuple[dict[str, str], str]:
    from bs4 import BeautifulSoup

    page = BeautifulSoup(read_text(path), "html.parser")
    metadata = {str(tag["name"]): str(tag["content"]) for tag in page.select("meta[name][content]")}
    metadata |= {"title": page.title.get_text()} if page.title else {}
    for tag in page.select("title, script, style, nav, template"):
        tag.extract()
    for tag in page.select("h1, h2, h3, h4, h5, h6"):
        tag.replace_with(f"\n\n# {' '.join(tag.get_text().split())}\n\n")
    for tag in page.find_all([*_BLOCKS, "td", "th"]):
        tag.insert_after("\n\n" if tag.name in _BLOCKS else " ")
    return metadata, page.get_text()


def _pdf(path: Path) -> tuple[dict[str, str], str]:
    from pypdf import PdfReader

    reader = PdfReader(path)
    metadata = {key.lstrip("/"): str(value) for key, value in (reader.metadata or {}).items()}
    return metadata, "\n\n".join(page.extract_text() for page in reader.pages)


def _passages(text: str, heading: str) -> list[tuple[str, str]]:
    """Whole paragraphs where they fit, and never across a heading."""
    passages: list[tuple[str, str]] = []
    fresh = True
    for block in re.split(r"\n\s*\n|^(#{1,6} .*)$|\n(?=\s*(?:[-*]|\d+\.) )", text, flags=re.MULTILINE):
        if re.match("#{1,6} ", block or ""):
            heading, fresh = block.strip("# ")[:200], True
            continue
        for piece in textwrap.wrap(
            " ".join((block or "").split()), PASSAGE_CHARACTERS, break_on_hyphens=False
        ):
            if fresh or len(passages[-1][1]) + len(piece) > PASSAGE_CHARACTERS:
                passages.append((heading, piece))
            else:
                passages[-1] = (heading, f"{passages[-1][1]}\n{piece}")
            fresh = False
    return passages
