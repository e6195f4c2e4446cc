"""The ledger as CSV that a spreadsheet can open without running or changing any of it."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from remit.display.words import UNSAFE, clean
from remit.journal.ledger import LedgerEntry

HEADINGS = ["id", "at", "state", "tool", "run_id", "subject", "approved_by", "arguments", "result"]

_NOT_TEXT = re.compile(r"\s*[=+\-@'\uff1d\uff0b\uff0d\uff20]|(?=.*\d)[\d\s.,/:eE%$+-]+$")
"""What a spreadsheet would take for a formula, a number or a date, and the mark that prevents that."""


def csv_lines(writes: Iterable[LedgerEntry]) -> Iterator[str]:
    """A heading, and then one line for each write. Arguments and results are JSON."""
    yield _line(HEADINGS)
    for write in writes:
        names = [write.tool, write.run_id or "", write.subject or "", "; ".join(write.approved_by)]
        at = write.at.isoformat(timespec="seconds")
        yield _line(
            [
                _text(write.id),
                at,
                write.state,
                *map(_text, names),
                _json(write.arguments),
                _json(write.result),
            ]
        )


def _text(text: str) -> str:
    text = clean(text)
    return f"'{text}" if _NOT_TEXT.match(text) else text


def _json(value: Any) -> str:
    """JSON text starts with a quote or a bracket, or is a real number, so it is never a formula."""
    if value is None:
        return ""
    return UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _line(cells: list[str]) -> str:
    line = io.StringIO()
    # With every cell quoted, a spreadsheet that splits at semicolons cannot find a formula inside one.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()
