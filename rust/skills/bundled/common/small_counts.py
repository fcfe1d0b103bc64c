"""Decides which counts to hide, so that no small count is shown or can be worked out.

A small count and one hidden to protect it look the same, since telling them apart would narrow
down both. `None` stands for a hidden count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

DEFAULT_LIMIT = 20
HIDDEN = "hidden"


@dataclass(frozen=True)
class Suppression:
    limit: int

    def note(self) -> str:
        if not self.limit:
            return "Suppression is off: small counts are shown and may identify people."
        return (
            f"`{HIDDEN}` is a count from 1 to {self.limit}, or a figure that would reveal one "
            "or describe so few. Do not try to work it out."
        )

    def is_small(self, count: int) -> bool:
        return 0 < count <= self.limit

    def alone(self, count: int) -> int | None:
        """A count that is part of no shown total."""
        return None if self.is_small(count) else count

    def share(self, count: int, total: int) -> int | None:
        """A count whose complement follows from a shown total."""
        return None if self.is_small(total - count) else self.alone(count)

    def parts(self, counts: Sequence[int], unlisted: int = 0) -> list[int | None]:
        """Counts that, with an `unlisted` remainder, add up to a shown total."""
        hidden = {i for i, count in enumerate(counts) if self.is_small(count)}
        for count, i in sorted((count, i) for i, count in enumerate(counts)):
            total = unlisted + sum(counts[j] for j in hidden)
            # As many hidden parts as their total would each have to be 1.
            is_exposed = self.is_small(total) or 0 < total == len(hidden)
            if is_exposed and count:
                hidden.add(i)
        return [None if i in hidden else count for i, count in enumerate(counts)]

    def crosstab(self, rows: Sequence[Sequence[int]]) -> list[list[int | None]]:
        """Each row's total, then its cells. The column totals are shown, and none is small.

        The hidden cells form a rectangle, in which every column adds up to more than the limit.
        Any of them could then be larger than the limit without changing a shown figure.
        """
        columns = range(len(rows[0]))
        if len(columns) == 1:
            return [[count, count] for count in self.parts([row[0] for row in rows])]

        across = {j for j in columns if any(self.is_small(row[j]) for row in rows)}
        if len(across) == 1:
            across.add(min(set(columns) - across, key=lambda j: (sum(r[j] for r in rows), j)))
        down = {i for i, row in enumerate(rows) if any(map(self.is_small, row))}
        for j in sorted(across):
            for count, i in sorted((row[j], i) for i, row in enumerate(rows)):
                if count and sum(rows[k][j] for k in down) <= self.limit:
                    down.add(i)

        within = [sum(row[j] for j in across) if i in down else 0 for i, row in enumerate(rows)]
        return [
            [
                None if shown is None else sum(row),
                *(None if i in down and j in across else row[j] for j in columns),
            ]
            for i, (row, shown) in enumerate(zip(rows, self.parts(within), strict=True))
        ]

    def funnel(self, remaining: Sequence[int]) -> list[int | None]:
        """Counts that never rise. No two of those shown differ by a small count.

        The last is the result, so it is the last to be hidden, and after it the first.
        """
        shown: list[int] = []
        for count in (remaining[-1], remaining[0], *reversed(remaining)):
            if not any(self.is_small(abs(count - other)) for other in (0, *shown)):
                shown.append(count)
        return [count if count in shown else None for count in remaining]


def count_text(count: int | None) -> str:
    return HIDDEN if count is None else str(count)


def percent_text(count: int | None, total: int) -> str:
    return f"{count} ({count / total:.1%})" if count else count_text(count)
