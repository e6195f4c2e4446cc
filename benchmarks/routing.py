"""How well and how fast the shipped classifier routes. DIR has train.csv and test.csv (text,category).

Accuracy is that of the likeliest route over every test message. Coverage is the share that the classifier
answers at a wanted precision of 98%, and precision is the share of those answers that are right. If DIR has
train_10shot_rows.json, a list of row numbers from zero, it is also trained on those rows alone.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

from remit import RemitError
from remit.patterns import Classifier
from remit.tables import read_table


def examples(path):
    return [(row["text"], row["category"] or None) for row in read_table(path, ("text", "category")).values()]


def accuracy(classifier, test):
    return statistics.fmean(classifier.guess(text) == route for text, route in test)


def measure(folder):
    train, test = examples(folder / "train.csv"), examples(folder / "test.csv")
    if not test:
        sys.exit(f"{folder / 'test.csv'} has no rows.")
    classifier, began = Classifier(train, precision=0.98), time.perf_counter()
    classifier.train()
    trained = time.perf_counter()
    answers = [(classifier.classify(text).route, route) for text, route in test]
    seconds = time.perf_counter() - trained
    right = [said == route for said, route in answers if said is not None]
    figures = {
        "accuracy": accuracy(classifier, test),
        "coverage": len(right) / len(test),
        "precision": statistics.fmean(right) if right else 0.0,
        "ms_per_message": 1000 * seconds / len(test),
        "training_seconds": trained - began,
    }
    if (shots := folder / "train_10shot_rows.json").exists():
        few = Classifier([train[row] for row in json.loads(shots.read_text())])
        figures["ten_shot_accuracy"] = accuracy(few, test)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    try:
        figures = measure(arguments.folder)
    except RemitError as error:
        sys.exit(str(error))
    print(json.dumps(figures) if arguments.json else "\n".join(f"{k}: {v:.4f}" for k, v in figures.items()))
