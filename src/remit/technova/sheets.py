"""A shop's own data: three CSV files and a folder of policies."""

import os
import re
import shutil
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

from remit import UsageError
from remit.tables import parse_amount, parse_date, read_table

SAMPLE = Path(__file__).with_name("data")

Row = dict[str, Any]


def name(cell: str) -> str:
    if not cell:
        raise ValueError("it is empty")
    return " ".join(cell.split())


def code(cell: str) -> str:
    return name(cell).upper()


def item(cell: str) -> str:
    return name(cell).lower()


def count(cell: str) -> int:
    if not re.fullmatch(r"\d{1,9}([.,]00?)?|\d{1,3}([, ]\d{3}){1,2}", cell, re.ASCII):
        raise ValueError(f"{cell!r} is not a whole number")
    return int(re.sub(r"[.,]00?$|[, ]", "", cell))


def one_of(*choices: str, **spellings: Any) -> Callable[[str], Any]:
    known = {choice: choice for choice in choices} | spellings

    def read(cell: str) -> Any:
        if (word := re.sub(r"[\s-]+", "_", cell.lower())) not in known:
            raise ValueError(f"{cell!r} is not one of: {', '.join(filter(None, known))}")
        return known[word]

    return read


COLUMNS: dict[str, dict[str, Callable[[str], Any]]] = {
    "orders": {"id": code, "customer": code, "item": item, "paid": lambda cell: str(parse_amount(cell))},
    "shipments": {
        "order_id": code,
        "item": item,
        "status": one_of("preparing", "in_transit", "delivered", "lost"),
        "damage": one_of("confirmed", "unclear", "none", **{"": "none"}),
        "signed_for": one_of(yes=1, no=0, true=1, false=0, y=1, n=0, **{"1": 1, "0": 0, "": 0}),
    },
    "stock": {"item": item, "units": count},
}
OPTIONAL: dict[str, Callable[[str], Any]] = {
    "days_since_delivery": count,
    "delivered_on": lambda cell: parse_date(cell).isoformat(),
}
ALIASES = {
    "orders": {"order_id": "id", "order": "id", "customer_id": "customer", "amount": "paid", "total": "paid"},
    "shipments": {"order": "order_id", "id": "order_id"},
    "stock": {"quantity": "units"},
}


def read_shop(folder: Path) -> dict[str, list[Row]]:
    """Each table's rows. What is wrong or unclear is an error with the file, the row and the cause."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. To start one, use `remit demo --export-data`.")
    files = {path.name.lower(): path for path in folder.iterdir()}
    tables: dict[str, list[Row]] = {}
    for table in COLUMNS:
        path = files.get(f"{table}.csv", folder / f"{table}.csv")
        rows: dict[str, Row] = {}
        for line, cells in read_table(path, COLUMNS[table], ALIASES[table]).items():
            try:
                row = _row(table, cells)
                if rows.setdefault(key := next(iter(row.values())), row) is not row:
                    raise ValueError(f"{key} is already listed")
            except ValueError as error:
                raise UsageError(f"{path}, row {line}: {error}.") from None
        tables[table] = list(rows.values())
    return tables


def _row(table: str, cells: dict[str, str]) -> Row:
    optional = {c: read for c, read in OPTIONAL.items() if cells.get(c)} if table == "shipments" else {}
    row = {}
    for column, read in (COLUMNS[table] | optional).items():
        try:
            row[column] = read(cells[column])
        except ValueError as error:
            raise ValueError(f"in the column {column}, {error}") from None
    if row.get("status") == "delivered" and not optional:
        raise ValueError("a delivered order needs delivered_on or days_since_delivery")
    if row.get("delivered_on", "") > date.today().isoformat():
        raise ValueError(f"delivered_on is {row['delivered_on']}, which is in the future")
    return row


def export_data(folder: str | os.PathLike[str]) -> None:
    """Copy the sample shop's files into a folder, to edit and then pass to `Shop` as `data`.

    Args:
        folder: A new or empty folder.

    Raises:
        UsageError: The folder is not empty, or cannot be written.
    """
    try:
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise UsageError(f"{folder} is not empty. Name a new folder, so that nothing is overwritten.")
        own = shutil.ignore_patterns("contract.md", "routes.csv")  # these are the desk's, not the shop's
        shutil.copytree(SAMPLE, folder, ignore=own, copy_function=shutil.copyfile, dirs_exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error}") from None
