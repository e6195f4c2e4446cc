"""Kernel ridge regression over a text's meaning and its wording.

It suits a classifier that must know when it is sure, since one fit gives the exact prediction that each
example would get if it were left out of the training data.
"""

import hashlib
import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import inf, log
from pathlib import Path
from random import Random
from typing import Any
from zipfile import BadZipFile

import numpy

from remit.models import Embedder

MAX_EXAMPLES = 12_000
"""Memory grows with the square of this. Past it, the largest routes are sampled."""

WORDING, SHARPNESS, RIDGE, SHRINKAGE = 0.25, 2, 0.1, 4
STRANGEST = 0.01
"""A text that is further from every example than all but this share of examples are fits no route."""
FEWEST_STRANGE = 5
"""In a small set that share would be one example, and one odd example would let anything in."""

Example = tuple[str, str | None]
_BLOCK = 500


class Ridge:
    def __init__(
        self,
        examples: Sequence[Example],
        precision: float,
        embedder: Embedder,
        cache: str | os.PathLike[str] | None,
    ) -> None:
        examples = _sampled(examples)
        self._routes = list(dict.fromkeys(route for _, route in examples))
        names = [
            (route.replace("_", " "), route) for route in self._routes if route
        ]  # each is an example too
        texts, routes = zip(*examples, *names, strict=True)
        self._embedder, self._wording = embedder, Wording(texts)
        settings = (texts, routes, precision, embedder.name, WORDING, SHARPNESS, RIDGE, SHRINKAGE, STRANGEST)
        key = hashlib.sha256(ascii(settings).encode()).hexdigest()
        self._fit = _load(cache, key) if cache else {}
        if not self._fit:
            self._train(texts, numpy.array([self._routes.index(r) for r in routes]), len(examples), precision)
            if cache:
                _save(Path(cache), {**self._fit, "key": key})
        self.threshold, self.precision, self._floor = map(float, self._fit["bars"])

    def predict(self, text: str) -> tuple[str | None, float, bool]:
        """The likeliest route, its lead over the next, and whether the text is like any example."""
        meaning = self._fit["vectors"] @ self._projected(self._embedder.embed([text]))[0]
        scores = self._kernel(meaning, text) @ self._fit["weights"]
        second, best = numpy.argsort(scores)[-2:]
        return self._routes[best], float(scores[best] - scores[second]), bool(meaning.max() >= self._floor)

    def _projected(self, vectors: Any) -> Any:
        moved = (vectors - self._fit["centre"]) @ self._fit["whitening"]
        return moved / (numpy.linalg.norm(moved, axis=1, keepdims=True) + 1e-9)

    def _kernel(self, meaning: Any, text: str) -> Any:
        return numpy.exp(SHARPNESS * ((1 - WORDING) * meaning + WORDING * self._wording.similarity(text) - 1))

    def _train(self, texts: Sequence[str], labels: Any, real: int, wanted: float) -> None:
        raw, fit = numpy.asarray(self._embedder.embed(texts), numpy.float32), self._fit
        targets = numpy.eye(len(self._routes), dtype=numpy.float32)[labels]
        fit["centre"], fit["whitening"] = raw.mean(0), _whitening(raw, targets)
        vectors = fit["vectors"] = self._projected(raw)
        matrix = vectors @ vectors.T
        nearest = numpy.array([numpy.partition(row, -2)[-2] for row in matrix[:real]])
        for number, text in enumerate(texts):
            matrix[number] = self._kernel(matrix[number], text)
            matrix[number, number] += RIDGE
        _invert(matrix)
        fit["weights"] = matrix @ targets
        held_out = (targets - fit["weights"] / matrix.diagonal()[:, None])[:real]

        strange = min(max(STRANGEST, FEWEST_STRANGE / real), 0.5)
        guesses, top, floor = held_out.argmax(1), numpy.sort(held_out), numpy.quantile(nearest, strange)
        answered = numpy.array([self._routes[guess] is not None for guess in guesses]) & (nearest >= floor)
        margins, right = (top[:, -1] - top[:, -2])[answered], (guesses == labels[:real])[answered]
        order = numpy.argsort(-margins)
        # Counting one more answer, a wrong one, keeps a few lucky examples from proving anything.
        precisions = right[order].cumsum() / numpy.arange(2, len(order) + 2)
        enough = numpy.flatnonzero(precisions >= wanted)
        bars = (margins[order[enough[-1]]], precisions[enough[-1]]) if len(enough) else (inf, 0)
        fit["bars"] = numpy.array([*bars, floor])


class Wording:
    """TF-IDF cosine similarity to each of some texts, over words, pairs of words and parts of words."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._size = len(texts)
        frequency = Counter(term for text in texts for term in _terms(text))
        self._rarity = {term: log((1 + self._size) / (1 + n)) + 1 for term, n in frequency.items()}
        postings: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        for number, text in enumerate(texts):
            for term, weight in self._weights(text).items():
                postings[term][0].append(number)
                postings[term][1].append(weight)
        self._postings = {
            term: (numpy.array(rows), numpy.array(weights, numpy.float32))
            for term, (rows, weights) in postings.items()
        }

    def _weights(self, text: str) -> dict[str, float]:
        unseen = log(1 + self._size) + 1
        weights = {term: (1 + log(n)) * self._rarity.get(term, unseen) for term, n in _terms(text).items()}
        length = sum(weight**2 for weight in weights.values()) ** 0.5
        return {term: weight / length for term, weight in weights.items() if term in self._rarity}

    def similarity(self, text: str) -> Any:
        total = numpy.zeros(self._size, numpy.float32)
        for term, weight in self._weights(text).items():
            rows, weights = self._postings[term]
            total[rows] += weight * weights
        return total


def _terms(text: str) -> Counter[str]:
    words = re.findall(r"\w+", text[:2000].casefold())
    parts = (f"<{word}>"[i : i + n] for word in words for n in (3, 4) for i in range(len(word) + 3 - n))
    pairs = map(" ".join, zip(["", *words], words, strict=False))
    return Counter([*(f"={word}" for word in words), *pairs, *parts])


def _whitening(vectors: Any, targets: Any) -> Any:
    """Plays down the directions in which examples of one route differ. With few examples it does little."""
    spread = vectors - targets @ (targets.T @ vectors / targets.sum(0)[:, None])
    variances, axes = numpy.linalg.eigh(spread.T @ spread)
    shrinkage = SHRINKAGE * max(1, 10 * vectors.shape[1] / len(vectors)) ** 2
    return (axes / numpy.sqrt(variances / (variances.mean() + 1e-9) / shrinkage + 1)).astype(numpy.float32)


def _invert(matrix: Any) -> None:
    """Gauss-Jordan by blocks, in place. NumPy's own inverse would take seven times the memory."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(matrix), _BLOCK)]
    for pivot in blocks:
        inverse, column = numpy.linalg.inv(matrix[pivot, pivot]), matrix[:, pivot].copy()
        matrix[:, pivot] = 0
        row = inverse @ matrix[pivot]
        row[:, pivot] = inverse
        for block in blocks:
            matrix[block] -= column[block] @ row
        matrix[pivot] = row


def _sampled(examples: Sequence[Example]) -> list[Example]:
    """Taken from each route in turn, so that a rare route keeps all of its own."""
    taken: Counter[str | None] = Counter()
    ranks = {}
    for example in Random(0).sample(examples, len(examples)):
        ranks[example] = taken[example[1]] = taken[example[1]] + 1
    return sorted(ranks, key=ranks.__getitem__)[:MAX_EXAMPLES]


def _load(cache: str | os.PathLike[str], key: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), numpy.load(cache) as stored:
        if stored["key"] == key:
            return dict(stored)
    return {}


def _save(cache: Path, fit: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile(dir=cache.parent, delete=False) as file:
        numpy.savez(file, **fit)
    os.replace(file.name, cache)
