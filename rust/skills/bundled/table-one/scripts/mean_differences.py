"""Absolute standardised mean differences between two groups."""

import math
from collections import Counter

from linear_systems import dot, factorise, solve
from safe_summaries import mean, variance


def between_numbers(first: list[float], second: list[float]) -> float:
    difference = abs(mean(first) - mean(second))
    spread = math.sqrt((variance(first) + variance(second)) / 2)
    if not spread:
        return math.inf if difference else 0
    return difference / spread


def between_categories(first: Counter[str], second: Counter[str]) -> float:
    """Yang and Dalton's Mahalanobis distance, which for two levels is the usual difference."""
    if first.keys().isdisjoint(second):
        return math.inf
    # The shares add up to 1, so the last level adds nothing.
    levels = sorted(first.keys() | second.keys())[:-1]
    p, q = ([tally[level] / tally.total() for level in levels] for tally in (first, second))
    covariance = [
        [((p[i] + q[i]) * (i == j) - p[i] * p[j] - q[i] * q[j]) / 2 for j in range(i + 1)]
        for i in range(len(levels))
    ]
    difference = [a - b for a, b in zip(p, q, strict=True)]
    return math.sqrt(dot(difference, solve(factorise(covariance), difference)))
