"""The rows of Table 1 for one variable: a level, everyone, each group, and the difference."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mean_differences import between_categories, between_numbers
from safe_summaries import MISSING, can_summarise, level_order, mean_text, median_text, pool_rare
from small_counts import HIDDEN, Suppression, percent_text

T = TypeVar("T")


@dataclass
class Groups:
    members: dict[str, list[int]]
    suppression: Suppression

    def header(self) -> list[str]:
        if len(self.members) == 1:
            return [next(iter(self.members)) or "Overall"]
        return ["Overall", *self.members, "SMD"]

    def sizes(self) -> list[str]:
        return self.row(list(map(str, self._sizes())))

    def counts(self, counts: list[int | None], difference: str = "") -> list[str]:
        return self.row(list(map(percent_text, counts, self._sizes())), difference)

    def row(self, cells: list[str], difference: str = "") -> list[str]:
        """A single group is everyone, and has nothing to differ from."""
        return [*cells, difference] if len(self.members) > 1 else cells[:1]

    def _sizes(self) -> list[int]:
        sizes = [len(rows) for rows in self.members.values()]
        return [sum(sizes), *sizes]


def category_rows(labels: Sequence[str | None], groups: Groups) -> list[list[str]]:
    kept = [labels[i] for rows in groups.members.values() for i in rows]
    pooled = iter(pool_rare(kept, groups.suppression))
    tallies = [Counter(itertools.islice(pooled, len(rows))) for rows in groups.members.values()]
    levels = sorted({level for tally in tallies for level in tally}, key=level_order)
    shown = groups.suppression.crosstab([[tally[level] for tally in tallies] for level in levels])
    is_complete = all(None not in counts for counts in shown)
    difference = _largest(between_categories, tallies) if is_complete else HIDDEN
    return [
        [level, *groups.counts(counts, difference if level == levels[0] else "")]
        for level, counts in zip(levels, shown, strict=True)
    ]


def number_rows(
    numbers: Sequence[float | None], groups: Groups, *, as_median: bool
) -> list[list[str]]:
    suppression, members = groups.suppression, groups.members.values()
    samples = [[x for i in rows if (x := numbers[i]) is not None] for rows in members]
    gaps = [len(rows) - len(sample) for rows, sample in zip(members, samples, strict=True)]
    missing, _ = suppression.crosstab([gaps, list(map(len, samples))])

    def summary(values: list[float]) -> str:
        if not can_summarise(values, suppression):
            return HIDDEN if values else ""
        return median_text(values, suppression) if as_median else mean_text(values)

    cells = list(map(summary, samples))
    # The overall mean is the groups' weighted by their sizes, so it gives away a hidden one.
    would_reveal = HIDDEN in cells or (len(samples) > 1 and None in missing and not as_median)
    overall = HIDDEN if would_reveal else summary(list(itertools.chain(*samples)))
    difference = HIDDEN if HIDDEN in cells else _largest(between_numbers, [s for s in samples if s])
    rows = [
        ["median [IQR]" if as_median else "mean (SD)", *groups.row([overall, *cells], difference)]
    ]
    if any(gaps):
        rows.append([MISSING, *groups.counts(missing)])
    return rows


def _largest(difference: Callable[[T, T], float], samples: list[T]) -> str:
    found = list(itertools.starmap(difference, itertools.combinations(samples, 2)))
    return f"{max(found):.2f}".replace("inf", "no overlap") if found else ""
