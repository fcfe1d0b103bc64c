"""Random tables of counts, each with the structure that ties its cells together.

A table's unknowns are its innermost counts. Every printed count is a sum of some of them,
written as a set of their indices, and every share is one such sum over another.
"""

import csv
import io
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass

LARGEST_SMALL = 20


@dataclass(frozen=True)
class Share:
    part: frozenset[int]
    whole: frozenset[int]
    scale: int
    decimals: int


@dataclass(frozen=True)
class Cell:
    """A count, a share, or both as `n (pct)`."""

    count: frozenset[int] | None = None
    share: Share | None = None


@dataclass
class Table:
    """Its rows hold labels and cells. `unprinted` are other sums that a reader may be after."""

    unknowns: list[int]
    rows: list[list[str | Cell]]
    unprinted: Sequence[frozenset[int]] = ()

    def value(self, indices):
        return sum(self.unknowns[index] for index in indices)

    def counts(self):
        cells = [cell for row in self.rows for cell in row if isinstance(cell, Cell)]
        return [cell.count for cell in cells if cell.count]

    def small(self):
        sums = [*self.counts(), *self.unprinted]
        return [each for each in sums if 0 < self.value(each) <= LARGEST_SMALL]

    def parts(self, cell):
        """The count and the share as they are written. Either may be None."""
        count = cell.count and str(self.value(cell.count))
        if not (share := cell.share):
            return count, None
        ratio = share.scale * self.value(share.part) / self.value(share.whole)
        return count, f"{ratio:.{share.decimals}f}"

    def written(self, cell):
        if isinstance(cell, str):
            return cell
        count, share = self.parts(cell)
        return f"{count} ({share})" if count and share else count or share

    def text(self):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(self.written, row) for row in self.rows)
        return text.getvalue()


class Inventor:
    """No two of its tables share a label, so that none can be subtracted from another."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        syllables = [first + second for first in "bdfgklmprvz" for second in "aiou"]
        self.words = ["".join(each) for each in itertools.product(syllables, repeat=3)]
        self.chance.shuffle(self.words)

    def word(self):
        return self.words.pop().title()

    def maybe(self, likelihood=0.5):
        return self.chance.random() < likelihood

    def large(self):
        return self.chance.randint(21, self.chance.choice([60, 400, 3000]))

    def small(self):
        return self.chance.randint(1, LARGEST_SMALL)

    def unknowns(self, length):
        counts = [self.large() for _ in range(length)]
        for index in self.chance.sample(range(length), self.chance.choice([0, 1, 1, 1, 1, 2, 2])):
            counts[index] = self.small()
        return counts

    def precision(self, *, is_percent=False):
        """A share's scale and decimals."""
        if is_percent or self.maybe(0.65):
            return 100, self.chance.randint(0, 2)
        return 1, self.chance.randint(2, 4)

    def share_heading(self):
        return self.chance.choice(["pct", "percent", "%", "prevalence", self.word(), self.word()])

    def count_heading(self):
        return self.chance.choice(["n_{}", "{} count", "{}"]).format(self.word())

    def columns(self, style, precision, count, whole):
        """The cells that show one count."""
        share = Share(count, whole, *precision)
        return {
            "counts": [Cell(count)],
            "beside": [Cell(count), Cell(share=share)],
            "within": [Cell(count, share)],
        }[style]

    def style(self):
        style = self.chance.choice(["counts", "beside", "within"])
        return style, self.precision(is_percent=style == "within")

    def one_way(self):
        length, (style, precision) = self.chance.randint(3, 8), self.style()
        everyone = frozenset(range(length))
        lines = [(self.word(), frozenset([index])) for index in range(length)]
        lines += [("Total", everyone)] * self.maybe(0.7)
        heading = [self.word(), self.count_heading()] + [self.share_heading()] * (style == "beside")
        rows = [[name, *self.columns(style, precision, count, everyone)] for name, count in lines]
        return Table(self.unknowns(length), [heading, *rows])

    def two_way(self):
        height, width = self.chance.randint(3, 6), self.chance.randint(2, 4)
        (style, precision), is_by_row = self.style(), self.maybe()
        everyone = frozenset(range(height * width))
        across = [(self.word(), {n for n in everyone if n // width == k}) for k in range(height)]
        down = [(self.word(), {n for n in everyone if n % width == k}) for k in range(width)]
        across += [("Total", everyone)] * self.maybe(0.7)
        down += [("Total", everyone)] * self.maybe(0.7)
        rows, suffix = [[self.word()]], self.share_heading()
        for name, _ in down:
            rows[0] += [name] + [f"{name} {suffix}"] * (style == "beside")
        for name, row in across:
            rows.append([name])
            for _, column in down:
                whole = frozenset(row if is_by_row else column)
                rows[-1] += self.columns(style, precision, frozenset(row & column), whole)
        unknowns = self.unknowns(height * width)
        if width > 2 and self.maybe(0.2):
            unknowns[unknowns.index(max(unknowns))] = 0
        return Table(unknowns, rows)

    def prevalence(self):
        """Each group's size, and its cases. The others are not printed."""
        height, precision = self.chance.randint(3, 6), self.precision()
        unknowns = [n for cases in self.unknowns(height) for n in (cases, 30 + 4 * self.large())]
        lines = [(self.word(), {2 * k}, {2 * k, 2 * k + 1}) for k in range(height)]
        lines += [("Total", range(0, 2 * height, 2), range(2 * height))] * self.maybe()
        rows = [[self.word(), f"n_{self.word()}", f"{self.word()} cases", self.share_heading()]]
        for name, cases, size in lines:
            cases, size = frozenset(cases), frozenset(size)
            rows.append([name, Cell(size), *self.columns("beside", precision, cases, size)])
        return Table(unknowns, rows)

    def table_one(self):
        """Under a row of N, one variable with levels, and one trait that is had or not."""
        levels, arms = self.chance.randint(3, 5), self.chance.randint(1, 3)
        precision, unknowns = self.precision(is_percent=True), []
        # An arm's unknowns are those with the trait at each level, then those without.
        for _ in range(arms):
            counts = self.unknowns(levels)
            counts[counts.index(max(counts))] += 100
            having = [round(count * self.chance.uniform(0.35, 0.65)) for count in counts]
            unknowns += having + [count - n for count, n in zip(counts, having, strict=True)]
        everyone = range(len(unknowns))
        columns = [{n for n in everyone if n // (2 * levels) == arm} for arm in range(arms)]
        heading = ["Characteristic", *(self.word() for _ in columns)]
        if arms > 1 and self.maybe():
            heading, columns = [*heading, "Total"], [*columns, set(everyone)]
        variable = self.word()
        lines = [(self.word(), {n for n in everyone if n // levels % 2 == 0})] + [
            (f"{variable}: {self.word()}", {n for n in everyone if n % levels == level})
            for level in range(levels)
        ]
        rows = [heading, ["N", *(Cell(frozenset(column)) for column in columns)]]
        for name, row in lines:
            rows.append([f"{name}, n (%)"])
            for column in map(frozenset, columns):
                rows[-1] += self.columns("within", precision, column & row, column)
        return Table(unknowns, rows)

    def attrition(self):
        """The unknowns are those who leave at each step, and last those who stay."""
        length, precision = self.chance.randint(4, 7), self.precision(is_percent=True)
        style = self.chance.choice(["counts", "counts", "beside"])
        unknowns = [*self.unknowns(length - 1), 100 + self.large()]
        rows = [[f"{self.word()} step", f"n_{self.word()}"] + ["pct"] * (style == "beside")]
        for step in range(length):
            words = self.chance.choice(["With", "No earlier", "After excluding"]) if step else "All"
            left, everyone = frozenset(range(step, length)), frozenset(range(length))
            rows.append([f"{words} {self.word()}", *self.columns(style, precision, left, everyone)])
        return Table(unknowns, rows, [frozenset([step]) for step in range(length - 1)])

    def tables(self):
        mix = {self.one_way: 40, self.two_way: 55, self.prevalence: 15}
        mix |= {self.table_one: 20, self.attrition: 20}
        return {
            f"{make.__name__}-{number}.csv": make()
            for make, times in mix.items()
            for number in range(times)
        }
