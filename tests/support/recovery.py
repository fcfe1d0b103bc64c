"""Works hidden counts out of a suppressed copy with an integer solver, as a reader could."""

import csv
import re
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from support.count_tables import LARGEST_SMALL, Share, Table

HIDDEN = "suppressed"
SOLVED, INFEASIBLE = 0, 2
MOST_PEOPLE = 100_000


@dataclass(frozen=True)
class Reading:
    """What a copy tells one who knows how the table is built."""

    table: Table
    shown: list[frozenset[int]]
    hidden: list[frozenset[int]]
    shares: list[tuple[Share, str]]

    @classmethod
    def of(cls, table, copy):
        """Fails if the copy differs from the table by anything but hidden numbers."""
        reading = cls(table, [], [], [])
        for row, line in zip(table.rows, csv.reader(copy.splitlines()), strict=True):
            for cell, text in zip(row, line, strict=True):
                if isinstance(cell, str):
                    assert text == cell, f"the label {cell} became {text}"
                else:
                    reading.note(cell, text)
        return reading

    def note(self, cell, text):
        count, share = self.table.parts(cell)
        if both := re.fullmatch(r"(\S+) \((\S+)\)", text):
            left_count, left_share = both.groups()
        else:
            left_count, left_share = text, HIDDEN if count else text
        if count:
            assert left_count in (count, HIDDEN), f"{count} became {text}"
            (self.hidden if left_count == HIDDEN else self.shown).append(cell.count)
        if share and left_share != HIDDEN:
            assert left_share == share, f"{share} became {text}"
            self.shares.append((cell.share, share))

    def terms(self, indices):
        return np.bincount(list(indices), minlength=len(self.table.unknowns))

    def limits(self):
        """Rows of coefficients, each with its least and its greatest value."""
        value = self.table.value
        limits = [(self.terms(each), value(each), value(each)) for each in self.shown]
        limits += [(self.terms(each), min(1, value(each)), np.inf) for each in self.hidden]
        for share, text in self.shares:
            # In halves of the last digit, so that every coefficient is an integer.
            part = self.terms(share.part) * 2 * share.scale * 10**share.decimals
            halves, whole = 2 * int(text.replace(".", "")), self.terms(share.whole)
            limits.append((part - (halves - 1) * whole, 0, np.inf))
            limits.append((part - (halves + 1) * whole, -np.inf, 0))
        return limits

    def could_be_large(self, indices):
        limits = [*self.limits(), (self.terms(indices), LARGEST_SMALL + 1, np.inf)]
        coefficients, least, greatest = map(np.array, zip(*limits, strict=True))
        result = milp(
            np.zeros(len(self.table.unknowns)),
            integrality=1,
            bounds=Bounds(0, MOST_PEOPLE),
            constraints=LinearConstraint(coefficients, least, greatest),
        )
        assert result.status in (SOLVED, INFEASIBLE), result.message
        return result.status == SOLVED

    def recovered(self):
        """The counts that can only be small. For a large one, the true table is the proof."""
        small = self.table.small()
        return sorted(self.table.value(each) for each in small if not self.could_be_large(each))

    def needed(self):
        """How many counts stay hidden when, with no share shown, all that can be are put back."""
        reading, small = replace(self, shares=[]), self.table.small()
        for count in sorted(self.hidden, key=self.table.value, reverse=True):
            others = [each for each in reading.hidden if each != count]
            trial = replace(reading, shown=[*reading.shown, count], hidden=others)
            if count not in small and all(map(trial.could_be_large, small)):
                reading = trial
        return len(reading.hidden)
