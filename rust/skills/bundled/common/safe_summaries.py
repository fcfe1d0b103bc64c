"""Summaries of numbers and of categories that single nobody out."""

import math
from collections import Counter
from collections.abc import Sequence

from small_counts import HIDDEN, Suppression

OTHER = "(other values)"
MISSING = "(missing)"


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def variance(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.fsum((value - centre) ** 2 for value in values) / max(len(values) - 1, 1)


def quantile(ordered: Sequence[float], share: float) -> float:
    """Interpolate as R and NumPy do by default."""
    index, weight = divmod((len(ordered) - 1) * share, 1)
    below = ordered[int(index)]
    return below + weight * (ordered[int(index) + 1] - below) if weight else below


def can_summarise(values: Sequence[float], suppression: Suppression) -> bool:
    if len(values) <= suppression.limit:
        return False
    counts = Counter(values).values()
    # With three values or fewer, the size, mean and SD give the count of each.
    if len(counts) <= 3:
        return not any(map(suppression.is_small, counts))
    # Where nearly everybody shares one value, they describe the few who do not.
    commonest = max(counts)
    return suppression.is_small(commonest) or not suppression.is_small(len(values) - commonest)


def mean_text(values: Sequence[float]) -> str:
    centre, spread = mean(values), math.sqrt(variance(values))
    places = _places(spread or centre)
    return f"{centre:.{places}f} ({spread:.{places}f})"


def median_text(values: Sequence[float], suppression: Suppression) -> str:
    ordered = sorted(values)
    quartiles = [quantile(ordered, share) for share in (0.25, 0.5, 0.75)]
    places = _places(quartiles[2] - quartiles[0] or quartiles[1])
    extremes = [end for end in (ordered[0], ordered[-1]) if suppression.is_small(values.count(end))]
    low, middle, high = (HIDDEN if q in extremes else f"{q:.{places}f}" for q in quartiles)
    return f"{middle} [{low}, {high}]"


def pool_rare(labels: Sequence[str | None], suppression: Suppression) -> list[str]:
    """Replace each label that few share, since its name could identify them."""
    counts = Counter(label for label in labels if label is not None)
    named = {label for label, count in counts.items() if not suppression.is_small(count)}
    unnamed = counts.total() - sum(counts[label] for label in named), len(labels) - counts.total()
    # A name tells that its count is over the limit: hidden counts that add up to 22, one of them
    # named, are 21 and 1. A label that is this close to the limit loses its name as well.
    if small := sum(filter(suppression.is_small, unnamed)):
        named = {label for label in named if counts[label] + small > 2 * suppression.limit}
    return [MISSING if label is None else label if label in named else OTHER for label in labels]


def level_order(label: str) -> tuple[bool, bool, float, str]:
    # Not by count, which would tell which of two hidden counts is the smaller.
    number = float(label) if label.removeprefix("-").replace(".", "", 1).isdecimal() else math.inf
    return label == MISSING, label == OTHER, number, label


def _places(spread: float) -> int:
    """Give the spread two significant digits, and at least one decimal place."""
    return min(max(1, 1 - math.floor(math.log10(abs(spread)))), 12) if spread else 1
