"""This checkout's speed beside an earlier commit's: `python benchmarks/against_commit.py COMMIT`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]
TRIALS = {
    "Durable turn": ["runs", True, 1, 300],
    "The same, with a write and a money budget": ["runs", True, 1, 300, "strict_looper"],
    "In-memory turn": ["runs", False, 1, 300],
    "Resuming 1,000 turns": ["resumed", 1000],
}


def seconds(source, trial, *arguments):
    command = [
        sys.executable,
        ROOT / "benchmarks/peers/trial.py",
        "remit",
        trial,
        *map(json.dumps, arguments),
    ]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(source)}
        return float(
            subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True).stdout
        )


def one_round(old, trial, number):
    """Seconds for the earlier commit and for this checkout. They take turns to go first."""
    order = (old, ROOT) if number % 2 else (ROOT, old)
    times = {each: seconds(each / "src", *trial) for each in order}
    return times[old], times[ROOT]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.run(
            ["git", "archive", options.commit, "src"], cwd=ROOT, capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
        for name, trial in TRIALS.items():
            rounds = [one_round(Path(old), trial, number) for number in range(options.rounds)]
            ratio = median(now / before for before, now in rounds)
            before, now = map(median, zip(*rounds, strict=True))
            print(f"{name}: {ratio:.2f} times as long ({now * 1000:.0f} ms, from {before * 1000:.0f})")
