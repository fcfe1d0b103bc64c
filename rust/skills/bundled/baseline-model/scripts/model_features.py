"""Turns columns into a model's terms. Whatever is learnt here comes from training rows alone."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from input_errors import InputError, listed
from linear_systems import Matrix
from loaded_table import Variable
from safe_summaries import mean, quantile

MOST_TERMS = 300
# Fitting takes time in proportion to the rows times the square of the terms.
MOST_WORK = 2_000_000_000
# A category with fewer training rows gets no term of its own.
FEWEST_ROWS = 5

_UNUSED = {
    "identifier": "identifiers",
    "free text": "free text or too many categories",
    "date": "dates",
    "empty": "empty",
}


@dataclass
class Numbers:
    name: str
    values: list[float | None]

    def width(self, train: list[int]) -> int:
        return 1 + any(self.values[row] is None for row in train)

    def terms(self, train: list[int]) -> Iterator[list[float]]:
        """The standardised value, with the median for a gap, and a mark for the gap."""
        known = sorted(x for row in train if (x := self.values[row]) is not None)
        median = quantile(known, 0.5)
        filled = [median if x is None else x for x in self.values]
        centre = mean([filled[row] for row in train])
        scale = math.sqrt(mean([(filled[row] - centre) ** 2 for row in train])) or 1
        yield [(x - centre) / scale for x in filled]
        if len(known) < len(train):
            yield [1.0 if x is None else 0.0 for x in self.values]


@dataclass
class Categories:
    name: str
    values: list[str | None]

    def levels(self, train: list[int]) -> list[str | None]:
        counts = Counter(self.values[row] for row in train)
        return [level for level, count in counts.items() if count >= FEWEST_ROWS]

    def width(self, train: list[int]) -> int:
        return len(self.levels(train))

    def terms(self, train: list[int]) -> Iterator[list[float]]:
        for level in self.levels(train):
            yield [1.0 if value == level else 0.0 for value in self.values]


Feature = Numbers | Categories


def read_features(
    variables: Sequence[Variable], categorical: set[str], train: list[int]
) -> tuple[list[Feature], list[str]]:
    """Return the features that a model can use, and notes on the other columns."""
    features: list[Feature] = []
    unused: dict[str, list[str]] = {}
    for variable in variables:
        role = variable.role()
        if role in _UNUSED:
            unused.setdefault(_UNUSED[role], []).append(variable.name)
            continue
        feature: Feature
        if role == "number" and variable.name not in categorical:
            feature = Numbers(variable.name, variable.numbers())
        else:
            feature = Categories(variable.name, variable.labels())
        if len({feature.values[row] for row in train}) > 1 and feature.width(train):
            features.append(feature)
        else:
            unused.setdefault("constant or too sparse", []).append(variable.name)
    notes = [f"Left out as {reason}: {listed(names)}." for reason, names in unused.items()]
    if not features:
        raise InputError(
            "no column can serve as a feature", "name numbers or categories with `--features`"
        )
    return features, notes


def encode(features: list[Feature], train: list[int], test: list[int]) -> tuple[Matrix, Matrix]:
    """Each side's terms as columns, the intercept first."""
    width = sum(feature.width(train) for feature in features)
    most = min(MOST_TERMS, math.isqrt(MOST_WORK // len(train)))
    if width > most:
        raise InputError(
            f"the features make {width} terms, one for each number or category, "
            "which is over the limit for a table of this length",
            f"use `--features` or `--exclude` to stay within {most // 10 * 10} terms",
        )
    sides = [[1.0] * len(train)], [[1.0] * len(test)]
    for feature in features:
        for term in feature.terms(train):
            for side, rows in zip(sides, (train, test), strict=True):
                side.append([term[row] for row in rows])
    return sides
