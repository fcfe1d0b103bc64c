"""How well predictions match outcomes."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from linear_systems import dot
from safe_summaries import mean

_Z_95 = 1.959964


def mean_squared_error(predicted: Sequence[float], actual: Sequence[float]) -> float:
    return math.dist(predicted, actual) ** 2 / len(actual)


def r_squared(predicted: Sequence[float], actual: Sequence[float]) -> float:
    spread = mean_squared_error([mean(actual)] * len(actual), actual)
    return 1 - mean_squared_error(predicted, actual) / spread


def squared_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    a, b = _centred(first), _centred(second)
    scale = math.hypot(*a) * math.hypot(*b)
    return (dot(a, b) / scale) ** 2 if scale else 0


def ranks(values: Sequence[float]) -> list[float]:
    ordered = sorted(values)
    return [_share_below(ordered, value) for value in values]


def auc(scores: Sequence[float], actual: Sequence[float]) -> float:
    controls, cases = _classes(scores, actual)
    return mean([_share_below(controls, score) for score in cases])


def auc_interval(
    scores: Sequence[float], actual: Sequence[float], people: Sequence[str]
) -> tuple[float, float, float]:
    """DeLong's interval, in Obuchowski's form that allows several rows for a person."""
    controls, cases = _classes(scores, actual)
    area = auc(scores, actual)
    as_case: dict[str, float] = defaultdict(float)
    as_control: dict[str, float] = defaultdict(float)
    for score, value, person in zip(scores, actual, people, strict=True):
        if value:
            as_case[person] += (_share_below(controls, score) - area) / len(cases)
        else:
            as_control[person] += (1 - _share_below(cases, score) - area) / len(controls)

    def corrected(total: float, size: int) -> float:
        return total * size / (size - 1)

    shared = sum(part * as_control.get(person, 0) for person, part in as_case.items())
    variance = 2 * corrected(shared, len(set(people))) + sum(
        corrected(dot(parts.values(), parts.values()), len(parts))
        for parts in (as_case, as_control)
    )
    margin = _Z_95 * math.sqrt(max(variance, 0))
    return area, max(area - margin, 0), min(area + margin, 1)


def _classes(scores: Sequence[float], actual: Sequence[float]) -> list[list[float]]:
    return [sorted(s for s, y in zip(scores, actual, strict=True) if y == own) for own in (0, 1)]


def _share_below(ordered: list[float], value: float) -> float:
    """A tie counts as half."""
    return (bisect_left(ordered, value) + bisect_right(ordered, value)) / (2 * len(ordered))


def _centred(values: Sequence[float]) -> list[float]:
    centre = mean(values)
    return [value - centre for value in values]
