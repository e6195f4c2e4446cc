"""The search index: passages in SQLite with FTS5, and their vectors. It can always be built again."""

import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import combinations, groupby
from typing import Any

import numpy
from pydantic import BaseModel

from remit import StoreError
from remit.knowledge.documents import Document

APPLICATION_ID = int.from_bytes(b"Rmk1")
MAX_MATCHES = 20_000
"""Keyword search scores every match, so it takes a query's rarest words, up to this many matches."""

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS documents (
    path TEXT PRIMARY KEY, hash, name, version, effective, expires, metadata);
CREATE TABLE IF NOT EXISTS passages (num INTEGER PRIMARY KEY, id, path, heading, text, vector);
CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
CREATE INDEX IF NOT EXISTS passages_by_id ON passages (id);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    heading, text, content=passages, content_rowid=num, tokenize=porter);
PRAGMA application_id = {APPLICATION_ID};
COMMIT;
"""
_COMMON = (
    "a an and are as at be by can do does for from how i if in is it me my of on or our that the this to was "
    "we what when where which who why will with you your"
)


class Passage(BaseModel, frozen=True):
    """`id` is what an answer cites, such as `refunds@3.2#1`. `metadata` is the document's front matter."""

    id: str
    heading: str
    text: str
    document: str
    version: str
    effective: date | None
    metadata: dict[str, str]


class Index:
    def __init__(self, path: str) -> None:
        self._db = db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
        if not ours and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError(f"{path} is not a knowledge index. Give the index a file of its own.")
        db.executescript(_SCHEMA)
        self._loaded: Any = None
        self._in_force: tuple[Any, Any] = (None, None)

    def hashes(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT path, hash FROM documents"))

    def put(self, path: str, hash: str, document: Document, vectors: Any) -> None:
        label = document.version or document.effective
        with self._db as db:
            self._delete(path)
            dates = [day and day.isoformat() for day in (document.effective, document.expires)]
            row = (path, hash, document.name, document.version, *dates, json.dumps(document.metadata))
            db.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            for number, (heading, text) in enumerate(document.passages, 1):
                id = f"{document.name}{f'@{label}' if label else ''}#{number}"
                vector = (
                    None if vectors is None else numpy.asarray(vectors[number - 1], numpy.float32).tobytes()
                )
                db.execute(
                    "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", (id, path, heading, text, vector)
                )
            db.execute(
                "INSERT INTO words (rowid, heading, text)"
                " SELECT num, heading, text FROM passages WHERE path = ?",
                [path],
            )

    def remove(self, path: str) -> None:
        with self._db:
            self._delete(path)

    def _delete(self, path: str) -> None:
        self._db.execute(
            "INSERT INTO words (words, rowid, heading, text)"
            " SELECT 'delete', num, heading, text FROM passages WHERE path = ?",
            [path],
        )
        self._db.execute("DELETE FROM passages WHERE path = ?", [path])
        self._db.execute("DELETE FROM documents WHERE path = ?", [path])

    def clashes(self) -> Iterator[str]:
        """Files of one name whose passages would have the same ids, or of which the later is unclear."""
        query = "SELECT name, version, effective, path FROM documents ORDER BY name, effective, path"
        for _, files in groupby(self._db.execute(query), lambda row: row[0]):
            for (_, one, day, path), (_, two, other_day, other) in combinations(files, 2):
                numeric = all(re.fullmatch(r"[\d.]*", each) for each in (one, two))
                if (one or day) == (two or other_day):
                    yield f"{path} and {other}: they have the same name and version"
                elif (day == other_day and not numeric) or (
                    other_day and not day and _numbers(one) > _numbers(two)
                ):
                    yield f"{path} and {other}: it is unclear which is later. Give each an `effective` date"

    def passages(self, nums: Sequence[int] | None = None) -> Iterator[Passage]:
        query = (
            "SELECT id, heading, text, name, version, effective, metadata"
            " FROM passages JOIN documents USING (path)"
        )
        rows = (
            self._db.execute(query)
            if nums is None
            else (self._db.execute(f"{query} WHERE num = ?", [n]).fetchone() for n in nums)
        )
        for *fields, metadata in filter(None, rows):
            yield Passage(**dict(zip(Passage.model_fields, [*fields, json.loads(metadata)], strict=True)))

    def by_meaning(self, vector: Any, on: date, floor: float, limit: int) -> list[int]:
        nums, _, vectors, allowed = self._view(on)
        if not len(nums):
            return []
        similarity = numpy.where(allowed, vectors @ vector, -1)
        best = numpy.argpartition(-similarity, min(limit, len(nums) - 1))[:limit]
        return [
            int(nums[i])
            for i in sorted(best, key=lambda i: -similarity[i])
            if similarity[i] >= floor and allowed[i]
        ]

    def by_id(self, ids: Sequence[str], on: date) -> list[int]:
        found = [
            row[0] for id in ids for row in self._db.execute("SELECT num FROM passages WHERE id = ?", [id])
        ]
        return self._allowed(found, on)

    def by_words(self, query: str, on: date, limit: int) -> tuple[list[int], set[int]]:
        """The best matches for any of the query's words, and those of them that have all its words."""
        words = [
            f'"{word}"'
            for word in dict.fromkeys(re.findall(r"[^\W_]+", query.casefold()))
            if word not in _COMMON.split()
        ][:32]
        count = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
        matches = {word: self._db.execute(count, (word, MAX_MATCHES + 1)).fetchone()[0] for word in words}
        rare, total = [], 0
        for word in sorted(matches, key=matches.__getitem__):
            if (total := total + matches[word]) <= MAX_MATCHES:
                rare.append(word)
        if not rare:
            return [], set()
        ranked = self._db.execute(
            "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank", [" OR ".join(rare)]
        )
        best = self._allowed([row[0] for row in ranked], on)[:limit]
        whole = self._db.execute("SELECT rowid FROM words WHERE words MATCH ?", [" ".join(words)])
        return best, {row[0] for row in whole}.intersection(best)

    def _allowed(self, found: list[int], on: date) -> list[int]:
        nums, _, _, allowed = self._view(on)
        return [num for num, kept in zip(found, numpy.isin(found, nums[allowed]), strict=True) if kept]

    def _view(self, on: date) -> tuple[Any, Any, Any, Any]:
        """Each passage's number, file and vector, and whether it is in force. Kept until a change."""
        state = (self._db.total_changes, self._db.execute("PRAGMA data_version").fetchone())
        if self._loaded is None or self._loaded[0] != state:
            self._loaded = None
            nums, paths, data = [], [], bytearray()
            for num, path, vector in self._db.execute("SELECT num, path, vector FROM passages"):
                nums.append(num)
                paths.append(path)
                data += vector or b""
            vectors = numpy.frombuffer(data, numpy.float32).reshape(len(nums), -1) if data else None
            self._loaded = (state, numpy.array(nums, int), paths, vectors)
        _, nums, paths, vectors = self._loaded
        if self._in_force[0] != (state, on):
            current = self._paths_in_force(on.isoformat())
            self._in_force = ((state, on), numpy.array([path in current for path in paths], bool))
        return nums, paths, vectors, self._in_force[1]

    def _paths_in_force(self, on: str) -> set[str]:
        """For each name, the latest to have taken effect. When it expires, no older one comes back."""
        rows = self._db.execute("SELECT name, coalesce(effective, ''), version, expires, path FROM documents")
        started = sorted(
            (row for row in rows if row[1] <= on),
            key=lambda row: (row[1], _numbers(row[2])),
        )
        latest = {name: (expires, path) for name, _, _, expires, path in started}
        return {path for expires, path in latest.values() if not expires or on < expires}


def _numbers(version: str) -> list[int]:
    return [int(n) for n in re.findall(r"\d+", version)]
