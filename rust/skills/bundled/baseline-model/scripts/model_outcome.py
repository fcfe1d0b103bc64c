"""Reads the column to predict."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from cell_text import NO, YES, identifier
from input_errors import InputError, quoted
from loaded_table import Variable


@dataclass
class Outcome:
    # By row, for the rows that have one.
    values: dict[int, float]
    is_binary: bool
    description: str

    def at(self, rows: Iterable[int]) -> list[float]:
        return [self.values[row] for row in rows]

    def strata(self, rows: list[int]) -> list[list[int]]:
        """The rows without the outcome and those with it, or all together if it is a number."""
        if not self.is_binary:
            return [rows]
        return [[row for row in rows if self.values[row] == value] for value in (0, 1)]


def read_outcome(variable: Variable, positive: str | None) -> Outcome:
    name = quoted(variable.name)
    labels = {row: label.casefold() for row, label in enumerate(variable.labels()) if label}
    counts = Counter(labels.values())
    if len(counts) < 2:
        raise InputError(f"the outcome {name} does not vary", "name a column with several values")

    if positive is not None:
        events = {(identifier(positive.strip()) or positive).casefold()}
        meaning = "the value given"
        if events.isdisjoint(counts):
            raise InputError(
                f"the outcome {name} never has the value of `--positive`", "check its spelling"
            )
    elif counts.keys() <= YES | NO and counts.keys() & YES and counts.keys() & NO:
        events, meaning = set(YES), "yes, true or 1"
    elif len(counts) == 2:
        events = {min(sorted(counts), key=counts.__getitem__)}
        meaning = "the less common of its two values"
    elif variable.column.kind == "number":
        numbers = {row: x for row, x in enumerate(variable.numbers()) if x is not None}
        return Outcome(numbers, False, f"The outcome {name} is taken as a number.")
    else:
        raise InputError(
            f"the outcome {name} is neither a number nor a choice of two values",
            "name the value to predict with `--positive`, or an unknown one with `--missing`",
        )
    values = {row: float(label in events) for row, label in labels.items()}
    return Outcome(values, True, f"The outcome is that {name} is {meaning}.")
