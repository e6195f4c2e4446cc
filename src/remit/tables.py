"""CSV files as spreadsheets save them, and the amounts and dates in them."""

import csv
import io
import os
import re
from collections.abc import Collection, Mapping
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

from charset_normalizer import from_bytes
from dateutil import parser

from remit.errors import UsageError

__all__ = ["parse_amount", "parse_date", "read_table", "read_text"]

MAX_BYTES = 200_000_000
HEADER_WITHIN = 20
"""Rows."""


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252, whichever it is in.

    Args:
        path: The file, of up to 200,000,000 bytes.

    Returns:
        Its text, with each line ending as a single newline character.

    Raises:
        UsageError: The file cannot be read, is too large or is not text.
    """
    try:
        if (size := os.path.getsize(path)) > MAX_BYTES:
            raise UsageError(f"{path} has {size:,} bytes, and the limit is {MAX_BYTES:,}.")
        readings = from_bytes(
            Path(path).read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
        )
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    # Valid UTF-8 is UTF-8. The library's best guess for English with a few Chinese words can be cp1252.
    valid = (each for each in readings if "utf_8" in each.could_be_from_charset and "\0" not in str(each))
    text = next(valid, readings.best())
    if text is None or "\0" in str(text):
        raise UsageError(f"{path} is not text. Save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def read_table(
    path: str | os.PathLike[str], required: Collection[str], aliases: Mapping[str, str] | None = None
) -> dict[int, dict[str, str]]:
    """Read a CSV file as a spreadsheet saves it, with commas, semicolons, tabs or bars between the cells.

    Column names are put in lower case, with `_` between words, so "Order ID" is `order_id`. The header is the
    first of the top 20 rows that has every required column. Rows above it, and blank rows, are left out.

    Args:
        path: The file, which is read with `read_text`.
        required: The names of the columns that it must have.
        aliases: Maps other names for a column to the right one, such as `{"total": "paid"}`.

    Returns:
        Each row by its line number, as a dict of its cells by column name. Spaces around a cell are removed.

    Raises:
        UsageError: The file cannot be read, it has no such header, two columns have one name, or a row is
            malformed.
    """
    text = read_text(path)
    nearest: list[str] = []
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for _, row in zip(range(HEADER_WITHIN), rows, strict=False):
                names = [re.sub(r"\W+", "_", cell.casefold()).strip("_") for cell in row]
                names = [(aliases or {}).get(name, name) for name in names]
                nearest = max(nearest, names, key=lambda found: len(set(found) & set(required)))
                if set(required) <= set(names) and (len(names) > 1 or not re.search("[,;\t|]", row[0])):
                    break
            else:
                continue
        except csv.Error:
            continue  # the wrong separator
        return _body(path, rows, names)
    missing = ", ".join(name for name in required if name not in nearest)
    raise UsageError(
        f"{path} has no header row with these columns: {missing}. "
        f"Name the columns in one of its first {HEADER_WITHIN} rows."
    )


def _body(path: object, rows: "csv.Reader", names: list[str]) -> dict[int, dict[str, str]]:  # type: ignore[name-defined]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise UsageError(f"{path}, row {rows.line_num}: there are two columns named {twice[0]}.")
    table, line = {}, rows.line_num + 1
    try:
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (len(names) - len(row))
            if any(cells[len(names) :]):
                raise csv.Error(
                    "it has more cells than the header. Put quotes around a cell that has the separator"
                )
            if any(cells):
                table[line] = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            line = rows.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, row {line}: {error}.") from None
    return table


def parse_amount(text: str) -> Decimal:
    """Read an amount of dollars and cents.

    Args:
        text: An amount of zero or more, such as `1299`, `$1,299.00` or `1.299,00`.

    Returns:
        The amount, with two decimal places.

    Raises:
        ValueError: It is not an amount, or is ambiguous, as `1.299` is.
    """
    number = re.sub(r"(?i)^(usd|us\$|\$)|(usd|\$)$", "", text.strip()).strip()
    number = re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}\b)", "", number)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number) and not re.match(r"\s*\$\s*\d+,", text):
        raise ValueError(f"{text!r} could be thousands or a fraction. Write it with two decimals")
    for group, point in (",.", ".,"):
        pattern = rf"(\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{point}](\d\d?)0*)?"
        if (match := re.fullmatch(pattern, number, re.ASCII)) and any(match.groups()):
            return Decimal(f"{match[1].replace(group, '') or 0}.{match[2] or '':0<2}")
    raise ValueError(f"{text!r} is not an amount of dollars and cents, such as 1299.00")


def parse_date(text: str) -> date:
    """Read a date in any usual format, as long as it can mean only one day.

    Args:
        text: A date, such as `2026-01-31`, `31/01/2026` or `31 January 2026`.

    Returns:
        The date.

    Raises:
        ValueError: It is not a date, lacks a part, or is ambiguous, as `01/02/2026` is.
    """
    year_first = bool(re.match(r"\s*\d{4}", text))
    try:
        readings = {
            parser.parse(text, default=default, dayfirst=day_first and not year_first, ignoretz=True).date()
            for day_first, default in ((False, datetime(2000, 1, 1)), (True, datetime(2004, 3, 3)))
        }
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a date. Write it as YYYY-MM-DD") from None
    if len(readings) > 1 or not re.search(r"\d{4}|[^\W\d]", text):
        raise ValueError(f"{text!r} could be more than one date. Write it as YYYY-MM-DD")
    return readings.pop()
