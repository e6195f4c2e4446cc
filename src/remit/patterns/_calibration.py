"""Choosing a threshold at which a precision holds, with a stated confidence, on messages like a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import exp, inf, lgamma, log

STARTS = {0.1: 0.9, 0.5: 0.1}
"""Where testing starts, as a share of the answers from the surest down, and that start's share of the risk.

From a start, lower thresholds are tested until one fails. That is fixed-sequence testing, which needs no
correction for the number of tests. The first start finds a small sure core in hard traffic. The second finds
a large one whose few errors happen to be among the surest answers.
"""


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
    ranked = sorted(answers, key=lambda each: -each[0])
    errors = list(accumulate((not is_right for _, is_right in ranked), initial=0))
    # Answers with one score are taken or left together.
    counts = [n for n in range(1, len(ranked) + 1) if n == len(ranked) or ranked[n][0] < ranked[n - 1][0]]
    taken = 0
    for start, share_of_risk in STARTS.items():
        for count, errors_allowed in _tests(counts, 1 - wanted, share_of_risk * (1 - confidence)):
            if count < start * len(ranked):
                continue
            if errors[count] > errors_allowed:
                break
            taken = max(taken, count)
    if not taken:
        return inf, Calibration(None, 0.0, confidence, messages)
    found = Calibration(1 - errors[taken] / taken, taken / messages, confidence, messages)
    return ranked[taken - 1][0], found


def _tests(counts: Sequence[int], error_rate: float, risk: float) -> Iterator[tuple[int, int]]:
    """The counts of answers that are worth testing, each with the most errors that pass.

    A count is skipped if it allows no more errors than the one before: it could only end the sequence early.
    The choice does not depend on which answers are right, so it adds no risk.
    """
    allowed, tries = -1, 0
    chance = 1.0  # of at most one error more than is allowed, in this many tries
    for count in counts:
        while tries < count:
            chance -= error_rate * _chance_of_exactly(allowed + 1, tries, error_rate)
            tries += 1
        before = allowed
        while chance <= risk:
            allowed += 1
            chance += _chance_of_exactly(allowed + 1, tries, error_rate)
        if allowed > before or count == counts[-1]:
            yield count, allowed


def _chance_of_exactly(errors: int, tries: int, rate: float) -> float:
    ways = lgamma(tries + 1) - lgamma(errors + 1) - lgamma(tries - errors + 1)
    return exp(ways + errors * log(rate) + (tries - errors) * log(1 - rate))
