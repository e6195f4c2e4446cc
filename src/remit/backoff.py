"""Exponential backoff."""


def backoff(failures: int, first: float, longest: float) -> float:
    """The seconds to wait before the next try.

    Args:
        failures: How many tries in a row have failed, from 1.
        first: The wait after the first failure. Each later one doubles it.
        longest: The most that a wait can be.
    """
    return min(first * 2.0 ** min(failures - 1, 30), longest)
