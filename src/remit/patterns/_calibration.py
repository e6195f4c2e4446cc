"""Choosing a threshold at which a precision holds, with a stated confidence, on messages like a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from math import exp, inf, lgamma, log

STARTS = 10
"""From each of this many thresholds, lower ones are tested until one fails. That is fixed-sequence testing.
Each start has an equal share of the risk, so trying them all does not raise it."""


@dataclass(frozen=True)
class Calibration:
    """What to expect on messages like those that a classifier was calibrated with.

    Attributes:
        precision: The share of its answers that were right. None if it answers nothing.
        coverage: The share of the messages that it answered.
        confidence: How sure it is that the true precision is at least the wanted one.
        examples: How many messages this rests on.
    """

    precision: float | None
    coverage: float
    confidence: float
    examples: int


def lowest_threshold(
    answers: Sequence[tuple[float, bool]], messages: int, wanted: float, confidence: float
) -> tuple[float, Calibration]:
    """By an exact binomial test at each threshold. If none passes, it is infinite.

    Args:
        answers: The score of each answer that could be given, and whether that answer is right.
        messages: How many there were, with those that no threshold would answer.
        wanted: The precision.
        confidence: The least chance that this procedure keeps it.
    """
    ranked, risk = sorted(answers, key=lambda each: -each[0]), (1 - confidence) / STARTS
    wrong = list(accumulate((not is_right for _, is_right in ranked), initial=0))
    # Answers with one score are taken or left together, and too few prove nothing even with no error.
    counts = [n for n in range(1, len(ranked) + 1) if n == len(ranked) or ranked[n][0] < ranked[n - 1][0]]
    counts = [n for n in counts if n >= log(risk) / log(wanted)]

    def holds(count: int) -> bool:
        return _chance_of_at_most(wrong[count], count, 1 - wanted) <= risk

    for start in reversed(range(STARTS)):
        if passed := list(takewhile(holds, counts[len(counts) * start // STARTS :])):
            count = passed[-1]
            found = Calibration(1 - wrong[count] / count, count / messages, confidence, messages)
            return ranked[count - 1][0], found
    return inf, Calibration(None, 0.0, confidence, messages)


def _chance_of_at_most(errors: int, tries: int, rate: float) -> float:
    def log_chance(k: int) -> float:
        ways = lgamma(tries + 1) - lgamma(k + 1) - lgamma(tries - k + 1)
        return ways + k * log(rate) + (tries - k) * log(1 - rate)

    return sum(exp(log_chance(k)) for k in range(errors + 1))
