"""Large values are stored once, under a hash of their content, and deleted with the last run that uses them.

A column that may hold one has plain JSON, or else `@` and a pair: the JSON with null in place of each large
part, and the path and hash of each such part. So nothing in a user's value can pass for a reference.
"""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from remit.errors import StoreError
from remit.journal import deflate
from remit.journal.batches import LOCKED, SHARED, Connection
from remit.journal.encoding import dumps, parse

LARGE = 2048
"""In characters of JSON."""
LARGE_IN_A_CHAT = 256
"""A chat's runs repeat their instructions and tools, and each holds a message in several places."""

_Path = list[str | int]


@dataclass(slots=True)
class Packed:
    """A value that is ready to be stored. It can be made outside the transaction."""

    text: str
    parts: dict[str, str] = field(default_factory=dict)
    """The JSON of each large part, by its hash."""

    def save(self, db: Connection, run: int) -> str:
        """Store the large parts for this run, and return the text for the column."""
        for hash in sorted(self.parts):
            insert = "INSERT INTO large_uses VALUES (?, ?) ON CONFLICT DO NOTHING"
            if db.execute(insert, (run, hash)).rowcount:
                _keep(db, hash, self.parts[hash])
        return self.text


def pack(value: Any, *, in_a_chat: bool = False, whole: range = range(1)) -> Packed:
    """Set aside each long text, and each large list or object at one of the depths in `whole`."""
    text, least = dumps(value), LARGE_IN_A_CHAT if in_a_chat else LARGE
    if len(text) < least:
        return Packed(text)
    parts: dict[str, str] = {}
    places: list[tuple[_Path, str]] = []

    def set_aside(body: str, path: _Path) -> None:
        hash = base64.urlsafe_b64encode(hashlib.sha256(body.encode()).digest()[:24]).decode()
        parts[hash] = body
        places.append((path, hash))

    def visit(item: Any, path: _Path) -> Any:
        if isinstance(item, str):
            return set_aside(dumps(item), path) if len(item) >= least else item
        if isinstance(item, dict):
            item = {
                key: visit(each, [*path, key]) if may_be_large(each) else each for key, each in item.items()
            }
        elif isinstance(item, list):
            item = [visit(each, [*path, n]) if may_be_large(each) else each for n, each in enumerate(item)]
        if len(path) in whole and len(body := dumps(item)) >= least:
            return set_aside(body, path)
        return item

    def may_be_large(item: Any) -> bool:
        return len(item) >= least if isinstance(item, str) else isinstance(item, dict | list)

    rest = visit(parse(text), [])
    return Packed(f"@{dumps([rest, places[::-1]])}", parts) if places else Packed(text)


def unpack(db: Connection, text: str, known: dict[str, str] | None = None) -> Any:
    """The value of a column. `known` keeps the parts that have been read, for further calls."""
    if text.startswith(deflate.MARK):
        text = deflate.inflate(text)
    if not text.startswith("@"):
        return parse(text)
    known = {} if known is None else known
    rest, places = parse(text[1:])
    root = [rest]
    for path, hash in places:
        if hash not in known:
            if not (row := db.execute("SELECT body FROM large WHERE hash = ?", (hash,)).fetchone()):
                raise StoreError("The store is corrupt: a large value is missing. Restore a backup.")
            known[hash] = row[0]
        holder: Any = root
        steps = [0, *path]
        for step in steps[:-1]:
            holder = holder[step]
        holder[steps[-1]] = parse(known[hash])
    return root[0]


def release(db: Connection, runs: Iterable[int]) -> None:
    """These runs are being deleted."""
    delete = "DELETE FROM large_uses WHERE run = ? RETURNING hash"
    for hash in sorted({row[0] for run in runs for row in db.execute(delete, (run,)).fetchall()}):
        # With the row locked, any run that was about to use it has been committed, and is seen below.
        db.execute(f"SELECT 1 FROM large WHERE hash = ?{LOCKED}", (hash,))
        unused = "NOT EXISTS (SELECT 1 FROM large_uses WHERE hash = ?)"
        db.execute(f"DELETE FROM large WHERE hash = ? AND {unused}", (hash, hash))


def _keep(db: Connection, hash: str, body: str) -> None:
    while not db.execute(f"SELECT 1 FROM large WHERE hash = ?{SHARED}", (hash,)).fetchone():
        db.execute("INSERT INTO large VALUES (?, ?) ON CONFLICT DO NOTHING", (hash, body))
