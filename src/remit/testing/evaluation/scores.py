"""The figures of an evaluation."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import fmean, median
from typing import Any

from remit import Usage

_Z = 1.96


@dataclass(frozen=True)
class Trial:
    """One run of one variant on one case. `problem` is why it did not pass."""

    variant: str
    case: str
    repeat: int
    run_id: str
    status: str
    output: Any
    passed: bool
    problem: str | None
    escalated: bool
    usage: Usage
    seconds: float


@dataclass(frozen=True)
class Score:
    """`interval` is Wilson's at 95%. It counts cases and not runs, since a case's repeats are alike.

    `all_pass_rate` is the share of cases whose every repeat passed. `usage` is the total of the `runs`.
    """

    variant: str
    runs: int
    pass_rate: float
    interval: tuple[float, float]
    all_pass_rate: float
    escalated: float
    usage: Usage
    median_seconds: float
    p95_seconds: float


@dataclass(frozen=True)
class Evaluation:
    """`not_run` counts the runs that the budget left out. Scores cover only the cases that all finished."""

    scores: list[Score]
    trials: list[Trial]
    not_run: int
    notes: list[str]


def score(variant: str, trials: list[Trial]) -> Score:
    by_case = defaultdict(list)
    for trial in trials:
        by_case[trial.case].append(trial.passed)
    rate, n = fmean(trial.passed for trial in trials), len(by_case)
    middle, spread = rate + _Z**2 / (2 * n), _Z * sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n * n))
    seconds = sorted(trial.seconds for trial in trials)
    return Score(
        variant,
        len(trials),
        rate,
        (max((middle - spread) / (1 + _Z**2 / n), 0), min((middle + spread) / (1 + _Z**2 / n), 1)),
        fmean(map(all, by_case.values())),
        fmean(trial.escalated for trial in trials),
        sum((trial.usage for trial in trials), Usage()),
        median(seconds),
        seconds[ceil(0.95 * len(seconds)) - 1],
    )
