"""The search index: passages in SQLite with FTS5, and their vectors. It can always be built again."""

import json
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy
from pydantic import BaseModel

from remit import StoreError
from remit.knowledge.documents import Document
from remit.knowledge.versions import File, not_in_force, told_apart

APPLICATION_ID = int.from_bytes(b"Rmk1")
MAX_MATCHES = 20_000
"""Keyword search scores every match, so it takes a query's rarest words, up to this many matches."""

_FORMAT = 2
_TABLES = {
    "documents": "TABLE documents (path TEXT PRIMARY KEY, name, version, effective, expires, is_guessed,"
    " is_empty, hash, metadata)",
    "passages": "TABLE passages (num INTEGER PRIMARY KEY, path, number, headings, text, vector,"
    " UNIQUE (path, number))",
    "words": "VIRTUAL TABLE words USING fts5 (headings, text, tokenize=porter)",
}
_UNSPACED = (
    "\u3005\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003134f"
)
"""Chinese, Japanese and Korean characters. Each is indexed as a word, and a word of theirs is a phrase."""
_COMMON = (
    "a an and are as at be by can do does for from how i if in is it me my of on or our that the this to was "
    "we what when where which who why will with you your"
)


class Passage(BaseModel, frozen=True):
    """A part of a document."""

    id: str
    """What an answer cites, such as `refunds@3.2#1`."""
    heading: str
    """The nearest heading above it, or empty text if there is none."""
    text: str
    """The passage itself."""
    document: str
    """The document's name, which all its versions share."""
    version: str
    """The document's version, or empty text if it has none."""
    effective: date | None
    """The day on which this version comes into force, or None if it does not say."""
    metadata: dict[str, str]
    """The document's front matter or properties."""
    headings: tuple[str, ...] = ()
    """All the headings that it stands under, from the outermost in."""


class Index:
    def __init__(self, path: str) -> None:
        self._db = db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
        if not ours and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError(f"{path} is not a knowledge index. Give the index a file of its own.")
        self.was_outdated = self._make_tables() and ours
        """Whether an index of another format was dropped."""
        self._loaded: Any = None
        self._in_force: tuple[Any, Any] = (None, None)
        self._files: tuple[Any, dict[str, File]] = (None, {})

    def _make_tables(self) -> bool:
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            if db.execute("PRAGMA user_version").fetchone()[0] == _FORMAT:
                return False
            for name, definition in _TABLES.items():
                db.execute(f"DROP TABLE IF EXISTS {name}")
                db.execute(f"CREATE {definition}")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {_FORMAT}")
        return True

    def hashes(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT path, hash FROM documents"))

    def put(self, path: str, hash: str, document: Document, vectors: Any) -> None:
        dates = [day.isoformat() if day else "" for day in (document.effective, document.expires)]
        file = (path, document.name, document.version, *dates, document.is_guessed, not document.passages)
        with self._db as db:
            self._delete(path)
            db.execute(
                "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*file, hash, json.dumps(document.metadata)),
            )
            for place, each in enumerate(document.passages):
                vector = None if vectors is None else numpy.asarray(vectors[place], numpy.float32).tobytes()
                values = (path, place + 1, json.dumps(each.headings), each.text, vector)
                num = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
                words = (_searchable(" ".join(each.headings)), _searchable(each.text))
                db.execute("INSERT INTO words (rowid, headings, text) VALUES (?, ?, ?)", (num, *words))

    def remove(self, path: str) -> None:
        with self._db:
            self._delete(path)

    def _delete(self, path: str) -> None:
        self._db.execute("DELETE FROM words WHERE rowid IN (SELECT num FROM passages WHERE path = ?)", [path])
        self._db.execute("DELETE FROM passages WHERE path = ?", [path])
        self._db.execute("DELETE FROM documents WHERE path = ?", [path])

    def files(self) -> dict[str, File]:
        """By path. Kept until a change."""
        if self._files[0] != (state := self._state()):
            rows = self._db.execute(f"SELECT {', '.join(File._fields)} FROM documents ORDER BY path")
            self._files = (state, {each.path: each for each in told_apart(File(*row) for row in rows)})
        return self._files[1]

    def _state(self) -> tuple[int, int]:
        return self._db.total_changes, self._db.execute("PRAGMA data_version").fetchone()[0]

    def passages(self, nums: Sequence[int] | None = None) -> Iterator[Passage]:
        query = "SELECT path, number, headings, text, metadata FROM passages JOIN documents USING (path)"
        rows = (
            self._db.execute(query)
            if nums is None
            else (self._db.execute(f"{query} WHERE num = ?", [n]).fetchone() for n in nums)
        )
        files = self.files()
        for path, number, stored_headings, text, metadata in filter(None, rows):
            headings, file = json.loads(stored_headings), files[path]
            yield Passage(
                id=f"{file.label}#{number}",
                heading=headings[-1] if headings else "",
                text=text,
                document=file.name,
                version=file.version,
                effective=date.fromisoformat(file.effective) if file.effective else None,
                metadata=json.loads(metadata),
                headings=headings,
            )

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
        paths, found = {each.label: path for path, each in self.files().items()}, []
        for label, _, number in (str(id).rpartition("#") for id in ids):
            if number.isdecimal() and len(number) < 10:
                query = "SELECT num FROM passages WHERE path = ? AND number = ?"
                found += [num for (num,) in self._db.execute(query, (paths.get(label), int(number)))]
        return self._allowed(found, on)

    def by_words(self, query: str, on: date, limit: int) -> tuple[list[int], set[int]]:
        """The best matches for any of the query's words, and those of them that have all its words."""
        words = _terms(query)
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
        state = self._state()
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
            hidden = {each.path for each in not_in_force(self.files().values(), on.isoformat())}
            self._in_force = ((state, on), numpy.array([path not in hidden for path in paths], bool))
        return nums, paths, vectors, self._in_force[1]


def _searchable(text: str) -> str:
    """In one form for each character, with those that have no spaces between words set apart."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(f"[{_UNSPACED}]", r" \g<0> ", text)


def _terms(query: str) -> list[str]:
    """As FTS5 phrases."""
    query = unicodedata.normalize("NFKC", query.replace("\xad", "")).casefold()
    words = re.findall(f"[{_UNSPACED}]+|[^\\W_{_UNSPACED}]+", query)
    return [f'"{_searchable(word)}"' for word in dict.fromkeys(words) if word not in _COMMON.split()][:32]
