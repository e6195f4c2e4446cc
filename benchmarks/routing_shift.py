"""Whether a wanted precision holds when traffic is unlike the examples. DIR is as for routing.py.

In each split a fifth of the routes are left out of training, and their messages are off-topic. Every test
message is cut short and misspelt. Half of them calibrate the classifier, and the rest score it.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import median

from routing import examples

from remit.models import LocalEmbedder
from remit.patterns import Classifier

WANTED = 0.95


class Remembering:
    """The default embedder, asked once for each text."""

    def __init__(self):
        self._embedder, self._known = LocalEmbedder(), {}
        self.name = self._embedder.name

    def embed(self, texts):
        import numpy

        new = [text for text in texts if text not in self._known]
        self._known |= zip(new, self._embedder.embed(new), strict=True)
        return numpy.array([self._known[text] for text in texts])


def roughened(text, random):
    """Keeps a run of at least half of its words, and misspells one word in six."""
    words = text.lower().rstrip("?.!").split()
    length = max(random.randint((len(words) + 1) // 2, len(words)), min(len(words), 3))
    start = random.randint(0, len(words) - length)
    return " ".join(
        misspelt(word, random) if random.random() < 1 / 6 else word for word in words[start:][:length]
    )


def misspelt(word, random):
    if len(word) < 4:
        return word
    at = random.randrange(1, len(word) - 1)
    swapped, dropped, doubled = word[at + 1] + word[at], word[at + 1], word[at] * 2 + word[at + 1]
    return word[:at] + random.choice([swapped, dropped, doubled]) + word[at + 2 :]


def score(classifier, messages):
    answers = [(classifier.classify(text).route, route) for text, route in messages]
    right = [said == route for said, route in answers if said]
    return sum(right) / len(right) if right else None, len(right) / len(messages)


def split(train, test, seed, embedder, most_examples):
    random, by_route = Random(seed), defaultdict(list)
    for text, route in train:
        by_route[route].append((text, route))
    known = random.sample(sorted(by_route), len(by_route) * 4 // 5)
    taught = [
        each
        for route in known
        for each in random.sample(by_route[route], min(len(by_route[route]), most_examples))
    ]
    traffic = [(roughened(text, random), route if route in known else None) for text, route in test]
    random.shuffle(traffic)
    sample, later = traffic[::2], traffic[1::2]
    classifier = Classifier(taught, precision=WANTED, embedder=embedder)
    before = score(classifier, later)
    classifier.calibrate(sample)
    return before, score(classifier, later)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--examples", type=int, default=1000, help="the most to train on, for each route")
    options = parser.parse_args()
    data, embedder = [examples(options.folder / name) for name in ("train.csv", "test.csv")], Remembering()
    results = [split(*data, seed, embedder, options.examples) for seed in range(options.splits)]
    for name, scores in zip(("Not calibrated", "Calibrated"), zip(*results, strict=True), strict=True):
        precisions = [precision for precision, _ in scores if precision is not None]
        near = sum(precision >= WANTED - 0.02 for precision in precisions)
        print(
            f"{name}: it answered in {len(precisions)} of {len(scores)} splits, within two points in {near}."
        )
        if precisions:
            print(f"  precision: median {median(precisions):.3f}, lowest {min(precisions):.3f}")
        print(f"  coverage: median {median(coverage for _, coverage in scores):.3f}")
