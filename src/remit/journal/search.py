"""Parts of the queries with which people look for runs, requests, writes and chats."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from remit.journal.batches import Connection

MAX_LENGTH = 200
"""Of a search. It is also that of the longest id."""


@dataclass(frozen=True)
class RunFilter:
    """None matches any run."""

    status: str | None = None
    workflow: str | None = None
    subject: str | None = None
    search: str | None = None
    """A part of its id or subject."""
    since: float | None = None
    until: float | None = None
    audiences: Collection[str] | None = None
    """Only the runs that have asked one of these."""

    def conditions(self) -> tuple[list[str], list[Any]]:
        given = {
            "status = ?": self.status,
            "workflow = ?": self.workflow,
            "subject = ?": self.subject,
            "created_at >= ?": self.since,
            "created_at < ?": self.until,
        }
        used = {condition: value for condition, value in given.items() if value not in (None, "")}
        conditions, values = ["TRUE", *used], list(used.values())
        if self.search:
            condition, patterns = containing(["id", "subject"], self.search)
            conditions.append(condition)
            values += patterns
        if self.audiences is not None:
            conditions.append(f"num IN ({runs_for(self.audiences)})")
            values += self.audiences
        return conditions, values


def marks(values: Collection[Any]) -> str:
    return ", ".join("?" for _ in values) or "NULL"


def runs_for(audiences: Collection[str]) -> str:
    """A query for the numbers of the runs that have asked one of these audiences, which are its values."""
    return f"SELECT run FROM requests WHERE audience IN ({marks(audiences)})"


def containing(columns: Sequence[str], text: str) -> tuple[str, list[str]]:
    """A condition that one of the columns holds the text, and its values.

    Databases ignore the case of ASCII letters alone, so the usual cases of any others are spelled out.
    """
    spellings = [text] if text.isascii() else sorted({text, text.lower(), text.upper(), text.title()})
    patterns = ["%" + re.sub(r"[%_!]", r"!\g<0>", printable(each)) + "%" for each in spellings]
    condition = " OR ".join(f"{column} LIKE ? ESCAPE '!'" for column in columns for _ in patterns)
    return f"({condition})", patterns * len(columns)


def distinct(db: Connection, table: str, column: str) -> list[str]:
    """The values of an indexed column, other than "". It takes one step for each, and reads no more."""
    found, query = [""], f"SELECT min({column}) FROM {table} WHERE {column} > ?"
    while value := db.execute(query, (found[-1],)).fetchone()[0]:
        found.append(value)
    return found[1:]


def printable(text: str) -> str:
    """With a space for each character that is not. Postgres cannot store some of those."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
