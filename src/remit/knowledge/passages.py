"""A document's blocks as passages. None crosses a heading, and a table's row is never cut."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

PASSAGE_CHARACTERS = 600
"""About what the embedding model reads."""
MAX_HEADING = 200
"""One that is longer is taken for a paragraph."""
MAX_ROW = 10_000
"""One that is longer is a page's layout, and is taken for a paragraph."""

_STOPS = "\u3002\u3001\uff01\uff0c\uff1b\uff1f"
"""The full stop, commas and like marks of Chinese and Japanese."""


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Lines:
    """Text whose line breaks may matter, such as code."""

    text: str


@dataclass(frozen=True)
class Table:
    header: list[list[str]]
    rows: list[list[str]]


Block = Heading | Paragraph | Lines | Table


@dataclass
class Cut:
    """The text of one passage."""

    headings: tuple[str, ...]
    """From the outermost in."""
    text: str


def cut(blocks: Iterable[Block], title: str) -> list[Cut]:
    cuts: list[Cut] = []
    for headings, body in _sections(blocks, _one_line(title)[:MAX_HEADING]):
        may_join = False
        for block in body:
            for piece in _pieces(block):
                is_a_table = isinstance(block, Table)
                if may_join and not is_a_table and len(cuts[-1].text) + len(piece) <= PASSAGE_CHARACTERS:
                    cuts[-1].text += f"\n{piece}"
                else:
                    cuts.append(Cut(headings, piece))
                may_join = not is_a_table
    return cuts


def _sections(blocks: Iterable[Block], title: str) -> Iterator[tuple[tuple[str, ...], list[Block]]]:
    """A heading with nothing under it is its own text, so that its words can still be found."""
    above, body = [Heading(0, title)] if title else [], list[Block]()
    for block in [*blocks, Heading(0, "the end")]:
        if not isinstance(block, Heading):
            body.append(block)
        elif len(text := _one_line(block.text)) > MAX_HEADING:
            body.append(Paragraph(text))
        elif text:
            if not body and above and 0 < above[-1].level >= block.level:
                body = [Paragraph(above[-1].text)]
            yield tuple(dict.fromkeys(each.text for each in above)), body
            above, body = (
                [*(each for each in above if each.level < block.level), Heading(block.level, text)],
                [],
            )


def _pieces(block: Block) -> Iterator[str]:
    if isinstance(block, Table):
        header = [_row(each) for each in block.header if any(each)]
        rows = [_row(each) for each in block.rows if any(each)]
        if max(map(len, [*header, *rows]), default=0) > MAX_ROW:
            yield from _wrapped(" ".join([*header, *rows]))
        elif header or rows:
            opening = "\n".join(header)
            # A wide header still leaves room for several rows.
            room = max(PASSAGE_CHARACTERS - len(opening), PASSAGE_CHARACTERS // 2)
            yield from (f"{opening}\n{each}".strip() for each in list(_packed(rows, room)) or [""])
    elif isinstance(block, Lines):
        lines = [each.rstrip() for each in _readable(block.text).split("\n") if each.strip()]
        short = (
            part for each in lines for part in ([each] if len(each) <= PASSAGE_CHARACTERS else _wrapped(each))
        )
        yield from _packed(short, PASSAGE_CHARACTERS)
    else:
        yield from _wrapped(block.text)


def _wrapped(text: str) -> Iterator[str]:
    """At spaces. Chinese and Japanese have none, and are cut after a sentence or a clause."""
    text = _one_line(text)
    if len(text) > PASSAGE_CHARACTERS and re.search(f"[{_STOPS}]", text):
        clauses = re.split(f"(?<=[{_STOPS}])", text)
        parts = (
            part
            for each in clauses
            for part in textwrap.wrap(each, PASSAGE_CHARACTERS, drop_whitespace=False)
        )
        yield from _packed(parts, PASSAGE_CHARACTERS, "")
    else:
        yield from textwrap.wrap(text, PASSAGE_CHARACTERS, break_on_hyphens=False)


def _packed(parts: Iterable[str], most: int, between: str = "\n") -> Iterator[str]:
    text = ""
    for part in parts:
        if text and len(text) + len(between) + len(part) > most:
            yield text
            text = ""
        text = f"{text}{between}{part}" if text else part
    if text:
        yield text


def _row(cells: list[str]) -> str:
    return " | ".join(_one_line(each).replace("|", "\\|") for each in cells)


def _one_line(text: str) -> str:
    return " ".join(_readable(text).split())


def _readable(text: str) -> str:
    """With ligatures as their letters, and without soft hyphens or half a character."""
    text = re.sub("[\ufb00-\ufb06]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return re.sub("[\x00\xad\ud800-\udfff]", "", text)
