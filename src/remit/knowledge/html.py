"""HTML as blocks. Word files and the HTML inside Markdown are read through this too."""

from collections.abc import Iterator

from bs4 import BeautifulSoup
from bs4.element import NavigableString, PageElement, Tag

from remit.knowledge.passages import Block, Heading, Lines, Paragraph, Table

MAX_SPAN = 100

_NOT_TEXT = "title, script, style, nav, template, [hidden], del, s, strike"
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BREAKS = frozenset(
    [
        "p",
        "div",
        "li",
        "tr",
        "td",
        "th",
        "br",
        "hr",
        "blockquote",
        "section",
        "article",
        "header",
        "footer",
        "main",
        "aside",
        "dt",
        "dd",
        "caption",
        "figcaption",
        "summary",
        "details",
        "address",
    ]
)


def read_html(text: str) -> tuple[dict[str, str], list[Block]]:
    """What the page says about itself, and its blocks."""
    page = BeautifulSoup(text, "lxml")
    metadata = {str(tag["name"]): str(tag["content"]) for tag in page.select("meta[name][content]")}
    if title := page.select_one("head title"):
        metadata["title"] = title.get_text()
    for tag in page.select(_NOT_TEXT):
        tag.extract()
    for tag in page.select("sup"):  # or 10 to the power of 3 would read as 103
        tag.insert(0, "^")
    return metadata, list(_blocks(page))


def _blocks(page: Tag) -> Iterator[Block]:
    """It keeps a stack of its own, since unclosed tags can nest a page thousands deep."""
    waiting: list[PageElement | None] = [page]
    words: list[str] = []
    while waiting or words:
        part = waiting.pop() if waiting else None
        if type(part) is NavigableString:
            words.append(part)
        elif part is None or isinstance(part, Tag):
            whole = _whole(part) if part else []
            is_a_break = part is None or part.name in _BREAKS
            if whole or is_a_break:
                yield from [Paragraph("".join(words))] if "".join(words).strip() else []
                words = []
            yield from whole
            if part and not whole:
                waiting += [*[None] * is_a_break, *reversed(part.contents)]


def _whole(tag: Tag) -> list[Block]:
    """The blocks of a tag that is read in one piece. Empty for any other."""
    if tag.name in _HEADINGS:
        return [Heading(_HEADINGS[tag.name], _text_of(tag).strip().rstrip("¶#"))]
    if tag.name == "pre":
        return [Lines(tag.get_text())]
    if tag.name == "table" and not tag.find(["table", *_HEADINGS]):  # otherwise it only lays the page out
        caption = tag.find("caption")
        return [*([Paragraph(_text_of(caption))] if isinstance(caption, Tag) else []), _table(tag)]
    return []


def _text_of(tag: Tag) -> str:
    for inner in tag.find_all(list(_BREAKS)):
        inner.insert_after(" ")
    return tag.get_text()


def _table(tag: Tag) -> Table:
    """A merged cell's text is in every row and column that it covers. The header has the first row."""
    rows: list[list[str]] = []
    from_above: dict[tuple[int, int], str] = {}
    header_rows = 1
    for number, row in enumerate(tag.find_all("tr")):
        cells: list[str] = []
        own = row.find_all(["td", "th"], recursive=False)
        for cell in [*own, None]:
            while (number, len(cells)) in from_above:
                cells.append(from_above.pop((number, len(cells))))
            if cell is not None:
                text, columns = _text_of(cell).strip(), range(len(cells), len(cells) + _span(cell, "colspan"))
                below = range(number + 1, number + _span(cell, "rowspan"))
                from_above |= {(later, column): text for later in below for column in columns}
                cells += [text] * len(columns)
        if number == header_rows and number < 3 and own and all(cell.name == "th" for cell in own):
            header_rows += 1
        rows.append(cells)
    return Table(rows[:header_rows], rows[header_rows:])


def _span(cell: Tag, name: str) -> int:
    given = str(cell.get(name, "")).strip()
    return min(max(int(given[:6]), 1), MAX_SPAN) if given.isdecimal() else 1
