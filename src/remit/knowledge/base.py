"""A folder of documents that can be searched."""

import hashlib
import logging
import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Protocol, TypeVar

from remit import Agent, Step, StoreError, UsageError, tool
from remit.knowledge import grounding, versions
from remit.knowledge.documents import read_document
from remit.knowledge.index import Index, Passage
from remit.knowledge.readers import READERS
from remit.models import Embedder, LocalEmbedder

T = TypeVar("T")

CANDIDATES = 50
"""From each of the two searches."""

_log = logging.getLogger("remit")


class VectorStore(Protocol):
    """Your own search by meaning, in place of the built-in one."""

    def nearest(self, query: str, limit: int) -> Iterable[tuple[str, float]]:
        """Find the passages that are nearest in meaning to a query.

        Args:
            query: What to search for.
            limit: The most passages to return.

        Returns:
            Pairs of a `Passage.id` and its similarity, best first. Those below the `min_similarity` of the
            `Knowledge` are ignored.
        """


@dataclass
class Refreshed:
    """What `Knowledge.refresh` found. Each path is relative to the folder.

    Attributes:
        indexed: The files that were new or had changed.
        removed: The files that are gone.
        skipped: The files of a kind that is not read.
        empty: The files that have no text, such as a scan.
        not_in_force: The files that a search leaves out today, each with the reason.
    """

    indexed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    not_in_force: dict[str, str] = field(default_factory=dict)


class Knowledge:
    """A folder of versioned documents that an agent can search, by keyword and by meaning.

    Nothing is read until `refresh` or the first search. A passage is relevant if it has every word of the
    query, or is near enough to it in meaning.

    Args:
        folder: The folder of Markdown, text, HTML, Word (.docx) and PDF files. Its subfolders are read too.
        index: A SQLite file that keeps the index between processes. By default it is built again in each.
        name: The name of the search tool.
        limit: The most passages that one search returns.
        min_similarity: How similar in meaning a passage must be to count as relevant, where 1 is the same.
        embedder: What turns texts into vectors. The default is `LocalEmbedder()`.
        vectors: Your own search by meaning. With one, nothing is embedded here.

    Attributes:
        search: The read tool to give an agent. It takes a query and returns the passages that `find` gives.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        index: str | os.PathLike[str] = ":memory:",
        *,
        name: str = "search",
        limit: int = 4,
        min_similarity: float = 0.3,
        embedder: Embedder | None = None,
        vectors: VectorStore | None = None,
    ) -> None:
        self.folder, self._path = Path(folder).absolute(), os.fspath(index)
        self._limit, self._floor, self._vectors = limit, min_similarity, vectors
        self._embedder = embedder or LocalEmbedder()
        self._index: Index | None = None
        self._fresh = False
        self._mutex = threading.RLock()

        def search(query: str) -> list[Passage]:
            """Search the documents in force. An empty list means that none is relevant."""
            return self.find(query)

        self.search = tool(effect="read", name=name, timeout=600)(search)

    def refresh(self) -> Refreshed:
        """Index the files that are new or changed, and drop those that are gone. The first search does this.

        Files that cannot be read are named in a `UsageError`, once the rest are indexed. Until they are
        mended searches fail too, since the missing file might be the version in force.

        Returns:
            What was indexed, removed and left out.

        Raises:
            UsageError: The folder is missing, or has documents that cannot be indexed.
            StoreError: The index file cannot be used.
        """
        if not self.folder.is_dir():
            raise UsageError(f"There is no folder of documents at {self.folder}.")
        with self._open() as index:
            self._fresh = False
            report, problems, known = Refreshed(), [], index.hashes()
            for path in sorted(self.folder.rglob("*")):
                name = path.relative_to(self.folder).as_posix()
                ours = str(path).removesuffix("-journal") == os.path.abspath(self._path)
                if ours or path.is_dir() or "/." in f"/{name}" or path.name.startswith("~$"):
                    continue
                if path.suffix.lower() not in READERS:
                    _log.warning(
                        "%r is not Markdown, text, HTML, .docx or PDF, so it is not indexed", str(path)
                    )
                    report.skipped.append(name)
                elif problem := self._update(index, path, name, known.pop(name, None), report):
                    problems.append(f"{path}: {problem}")
            for name in known:
                index.remove(name)
                report.removed.append(name)
            problems += versions.clashes(index.files().values())
            if problems:
                raise UsageError("Cannot index these documents. " + "; ".join(problems))
            self._fresh = True
            self._tell_what_is_left_out(list(index.files().values()), report)
            return report

    def _tell_what_is_left_out(self, files: list[versions.File], report: Refreshed) -> None:
        report.empty = [each.path for each in files if each.is_empty]
        for path in report.empty:
            _log.warning("%r has no text, so no search finds it. A scan needs a text layer.", path)
        for each, why in versions.not_in_force(files, date.today().isoformat()).items():
            report.not_in_force[each.path] = why
            if each.is_guessed and not each.expires:
                advice = "If it is a document of its own, rename it or give it an `id`."
                _log.warning("%r is not searched, as by its name %s. %s", each.path, why, advice)
            else:
                _log.info("%r is not searched, as %s.", each.path, why)

    def _update(self, index: Index, path: Path, name: str, old: str | None, report: Refreshed) -> str | None:
        try:
            with path.open("rb") as file:
                hash = hashlib.file_digest(file, "sha256").hexdigest()
            hash += "" if self._vectors else self._embedder.name
            if hash == old:
                return None
            document = read_document(path, self.folder)
        except Exception as error:  # each parser has errors of its own
            return " ".join(str(error).split()) or type(error).__name__
        texts = [f"{' > '.join(each.headings[-3:])}. {each.text}" for each in document.passages]
        index.put(name, hash, document, self._embedder.embed(texts) if texts and not self._vectors else None)
        report.indexed.append(name)
        return None

    def find(self, query: str, *, on: date | None = None) -> list[Passage]:
        """Search the documents. This blocks and reads the disk, so in a run call it from a tool.

        Args:
            query: What to search for. Only its first 2,000 characters are used.
            on: Search the versions that are in force on this day. With None, it is today.

        Returns:
            Up to `limit` relevant passages, best first. The list is empty if none is relevant.

        Raises:
            UsageError: `on` is not a date, or the documents cannot be indexed.
            StoreError: The index file cannot be used.
        """
        if not isinstance(on, date | None):
            raise UsageError(f"`on` is a date, such as date(2026, 1, 31), not {on!r}.")
        day, query = on or date.today(), query[:2000]
        with self._ready() as index:
            if self._vectors:
                nearest = self._vectors.nearest(query, 4 * CANDIDATES)
                by_meaning = index.by_id([id for id, similarity in nearest if similarity >= self._floor], day)
            else:
                by_meaning = index.by_meaning(self._embedder.embed([query])[0], day, self._floor, CANDIDATES)
            by_words, relevant = index.by_words(query, day, CANDIDATES)
            relevant.update(by_meaning)
            scores: Counter[int] = Counter()
            for ranking in (by_meaning, by_words):  # reciprocal rank fusion
                scores.update(
                    {num: 1000_000 // (60 + rank) for rank, num in enumerate(ranking) if num in relevant}
                )
            return list(index.passages([num for num, _ in scores.most_common(self._limit)]))

    def passages(self) -> list[Passage]:
        """List the passages, as for filling a vector store of your own.

        Returns:
            Every passage of every version, whether or not it is in force.

        Raises:
            UsageError: The folder is missing, or has documents that cannot be indexed.
            StoreError: The index file cannot be used.
        """
        with self._ready() as index:
            return list(index.passages())

    def check(self, answer: Any, observations: list[dict[str, Any]]) -> str | None:
        """Check that an answer cites at least one passage that its agent retrieved, and no other.

        Pass this method to an agent as its `check`.

        Args:
            answer: The agent's answer, as text or a typed value.
            observations: The agent's tool calls with their results, which the agent supplies.

        Returns:
            What is wrong with the citations, or None.
        """
        found = {p["id"] for each in observations if each["tool"] == self.search.name for p in each["result"]}
        return grounding.citation_fault(answer, found)

    def grounded(self, agent: Agent[T]) -> Step[object, T]:
        """Make a step in which an agent must search these documents and cite what it finds.

        If the agent finds nothing relevant, or stops for any reason but a budget, a person is asked to answer
        or to stop.

        Args:
            agent: The agent. A copy is made, with the `search` tool, `check` and a rule on citing.

        Returns:
            A step with the agent's name, input and output.
        """
        return grounding.grounded(agent, self.search, self.check)

    @contextmanager
    def _ready(self) -> Iterator[Index]:
        with self._open() as index:
            if not self._fresh:
                self.refresh()
            yield index

    @contextmanager
    def _open(self) -> Iterator[Index]:
        with self._mutex:
            try:
                if not self._index:
                    self._index = Index(self._path)
                    if self._index.was_outdated and self._vectors:
                        _log.warning(
                            "The passages are cut anew, so fill your vector store again from `passages()`."
                        )
                yield self._index
            except sqlite3.Error as error:
                raise StoreError(
                    f"Cannot use the index {self._path}: {error}. It is safe to delete."
                ) from None
