"""The columns by which requests are sorted and searched, so that no list has to read their bodies."""

from collections.abc import Iterator
from typing import Any

from remit.journal.batches import Connection
from remit.journal.requests import Request
from remit.journal.search import printable

MAX_WORDS = 2000
"""In characters, of a request's message and values together."""

# In place of a deadline. An unknown outcome holds its locks and a part of its caps until it is decided.
_UNKNOWN_OUTCOME, _NO_DEADLINE = 1e17, 1e18


def columns(request: Request, subject: str | None) -> tuple[str, float, str]:
    """Its `kind`, `due` and `words`."""
    due = _UNKNOWN_OUTCOME if request.kind == "unknown_outcome" else _NO_DEADLINE
    if request.deadline:
        due = request.deadline.timestamp()
    calls = request.details.get("calls")
    values = _texts([request.arguments, request.message, calls, request.details.get("facts")])
    said = " ".join(each[:MAX_WORDS] for each in values)[:MAX_WORDS]
    names = filter(None, [request.id, request.run_id, subject, request.chat, request.tool])
    return request.kind, due, folded(" ".join([*names, said]))


def add_decision(db: Connection, id: str, decision: dict[str, Any]) -> None:
    said = folded(f" {decision['by']} {decision['choice']} {decision.get('note', '')}"[:MAX_WORDS])
    query = "UPDATE requests SET decided_at = ?, words = words || ? WHERE id = ?"
    db.execute(query, (decision["at"], said, id))


def folded(text: str) -> str:
    return printable(text).casefold()


def _texts(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict | list):
            waiting += reversed(each.values() if isinstance(each, dict) else each)
        elif each is not None:
            yield str(each)
