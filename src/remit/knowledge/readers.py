"""Each kind of file as what it says about itself, and its blocks."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import yaml
from bs4.dammit import EncodingDetector
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from remit.knowledge.html import read_html
from remit.knowledge.passages import Block, Heading, Lines, Paragraph, Table
from remit.tables import read_text

MAX_UNPACKED = 200_000_000
"""In bytes, of the text of a Word file."""

Content = tuple[dict[str, str], list[Block]]

_WESTERN = ("iso-8859-1", "windows-1252", "us-ascii")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_FIELD = re.compile(r"^([\w -]{1,40}):(?:[ \t]+(.*))?$", re.MULTILINE)
_HEADING_MARK = re.compile(r"^(#{1,6})[\u00a0\u3000]", re.MULTILINE)
"""Before a no-break or a full-width space, which some keyboards type there and CommonMark does not allow."""


def _markdown(path: Path) -> Content:
    metadata, text = _front_matter(read_text(path))
    text = _HEADING_MARK.sub(r"\1 ", text)
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table").disable("reference")
    lines = text.split("\n")
    return metadata, list(_markdown_blocks(SyntaxTreeNode(parser.parse(text)), lines))


def _front_matter(text: str) -> tuple[dict[str, str], str]:
    """Text between two rules that does not begin with a field is part of the page."""
    if not (front := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        fields = yaml.load(front[1], yaml.BaseLoader)  # all text, so that version 3.10 does not become 3.1
    except yaml.YAMLError:  # as for `title: Refunds: a guide`
        fields = {name: value.strip("\"' ") for name, value in _FIELD.findall(front[1])}
        fields = fields if _FIELD.match(front[1].strip()) else None
    if not isinstance(fields, dict):
        return {}, text
    flat = {
        key: ", ".join(v for v in value if isinstance(v, str)) if isinstance(value, list) else value
        for key, value in fields.items()
    }
    return {key: value for key, value in flat.items() if isinstance(value, str)}, text[front.end() :]


def _markdown_blocks(parent: SyntaxTreeNode, lines: list[str]) -> Iterator[Block]:
    """A paragraph is its own lines, so that a list keeps its marks and numbers."""
    for node in parent.children:
        if node.type == "heading":
            yield Heading(int(node.tag[1]), node.children[0].content)
        elif node.type in ("fence", "code_block"):
            yield Lines(node.content)
        elif node.type == "html_block":
            yield from read_html(node.content)[1]
        elif node.type == "table":
            rows = [
                [cell.children[0].content for cell in row.children]
                for part in node.children
                for row in part.children
            ]
            yield Table(rows[:1], rows[1:])
        elif node.type == "paragraph" and node.map:
            yield Paragraph(" ".join(lines[slice(*node.map)]))
        else:
            yield from _markdown_blocks(node, lines)


def _html(path: Path) -> Content:
    metadata, blocks = read_html(_page_text(path))
    # In a page this is mostly advice to caches, such as "0", "never" or a date as HTTP writes it.
    for name in [each for each in metadata if each.casefold() == "expires"]:
        if re.fullmatch(r"-?\d{0,7}|[A-Za-z -]*|.* GMT", metadata[name].strip()):
            del metadata[name]
    return metadata, blocks


def _page_text(path: Path) -> str:
    """A page in a character set of Asia or eastern Europe can be read only by what it declares."""
    with path.open("rb") as file:
        declared = EncodingDetector.find_declared_encoding(file.read(4096), is_html=True)
    if declared is None or declared.startswith(("utf", "unicode")) or declared in _WESTERN:
        return read_text(path)
    try:
        return path.read_text(declared)
    except LookupError:
        raise ValueError(f"its character set {declared!r} is unknown. Save it as UTF-8") from None


def _word(path: Path) -> Content:
    import mammoth

    with ZipFile(path) as archive:
        if (
            sum(each.file_size for each in archive.infolist() if each.filename.endswith(".xml"))
            > MAX_UNPACKED
        ):
            raise ValueError(f"its text is over the limit of {MAX_UNPACKED:,} bytes")
        metadata = dict(_word_properties(archive))
    with path.open("rb") as file:
        converted = mammoth.convert_to_html(file, convert_image=lambda image: [])
    return metadata, read_html(converted.value)[1]


def _word_properties(archive: ZipFile) -> Iterator[tuple[str, str]]:
    for name in ("docProps/core.xml", "docProps/custom.xml"):
        for field in ElementTree.fromstring(archive.read(name)) if name in archive.namelist() else ():
            if value := "".join(field.itertext()).strip():
                yield field.get("name") or field.tag.rpartition("}")[2], value


def _pdf(path: Path) -> Content:
    """A line is a heading if the file's outline has it."""
    from pypdf import PdfReader

    reader = PdfReader(path)
    metadata = {key.lstrip("/"): str(value) for key, value in (reader.metadata or {}).items()}
    levels = {" ".join(title.split()).casefold(): level for level, title in _outline(reader.outline, 1)}
    blocks: list[Block] = []
    for page in reader.pages:
        lines: list[str] = []
        for line in [*page.extract_text().split("\n"), ""]:
            level = levels.get(" ".join(line.split()).casefold()) if line.strip() else None
            if level or not line.strip():
                blocks += [Lines("\n".join(lines))] if lines else []
                blocks += [Heading(level, line)] if level else []
                lines = []
            else:
                lines.append(line)
    return metadata, blocks


def _outline(items: list[Any], level: int) -> Iterator[tuple[int, str]]:
    for item in items:
        if isinstance(item, list):
            yield from _outline(item, level + 1)
        else:
            yield level, str(item.title)


READERS: dict[str, Callable[[Path], Content]] = {
    ".md": _markdown,
    ".markdown": _markdown,
    ".txt": _markdown,
    ".html": _html,
    ".htm": _html,
    ".docx": _word,
    ".pdf": _pdf,
}
