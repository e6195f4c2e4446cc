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
    """One run of one variant on one case.

    Attributes:
        variant: The variant's name.
        case: The case's id.
        repeat: Which repeat this is, counting from 1.
        run_id: The run's id in the evaluation's store.
        status: The run's status, such as "done" or "waiting".
        output: The run's output as plain JSON data, or None if it has none.
        passed: Whether it passed every check.
        problem: Why it did not pass, or None.
        escalated: Whether it was left waiting for a person.
        usage: What it used.
        seconds: How long it was active.
    """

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
    """How one variant did in an evaluation.

    Attributes:
        variant: The variant's name.
        runs: How many runs were scored.
        pass_rate: The share of those runs that passed, from 0 to 1.
        interval: The 95% Wilson interval of the pass rate. It counts cases and not runs, since a case's
            repeats are alike.
        all_pass_rate: The share of the cases whose every repeat passed.
        escalated: The share of the runs that were left waiting for a person.
        usage: What the runs used in total.
        median_seconds: The median time for which a run was active.
        p95_seconds: The 95th percentile of that time.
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
    """What `evaluate` returns.

    Attributes:
        scores: One for each variant. They cover only the cases for which every run of every variant was made,
            and the list is empty if there is no such case.
        trials: The result of each run.
        not_run: How many runs were left out because the budget ran out.
        notes: What to know before trusting the scores, such as which writes were simulated.
    """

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
