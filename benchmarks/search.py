"""Search time and peak memory over a large index of made-up passages.

Embedding the passages for real would take most of an hour, so their stored vectors are random. That does not
change the work of a search. Queries are embedded by the real model, in a fresh process.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from random import Random

import numpy

from remit.knowledge import Knowledge
from remit.models import LocalEmbedder

WORDS = [f"w{number}" for number in range(30_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


class RandomVectors:
    name = LocalEmbedder().name

    def embed(self, texts):
        vectors = numpy.random.default_rng(len(texts[0])).standard_normal((len(texts), 384))
        return vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True)


def text(random, words):
    return " ".join(random.choices(WORDS, cum_weights=ZIPF, k=words))


def build(folder, passages):
    random = Random(0)
    for number in range(passages // 100):
        (folder / f"doc{number}.md").write_text(
            "\n\n".join(f"# Part\n{text(random, 80)}" for _ in range(100))
        )
    Knowledge(folder, folder / "index.db", embedder=RandomVectors()).refresh()


def search(folder):
    knowledge, random, times = Knowledge(folder, folder / "index.db", min_similarity=0), Random(1), []
    knowledge.find("load the model and the vectors")
    for _ in range(200):
        query, began = text(random, 8), time.perf_counter()
        assert knowledge.find(query)
        times.append(1000 * (time.perf_counter() - began))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"median_ms": statistics.median(times), "worst_ms": max(times), "peak_mb": peak}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--built", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.built:
        search(given.built)
    else:
        with tempfile.TemporaryDirectory() as name:
            build(Path(name), given.passages)
            subprocess.run([sys.executable, __file__, "--built", name], check=True)
