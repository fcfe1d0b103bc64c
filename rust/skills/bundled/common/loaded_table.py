"""Holds chosen columns of a table in memory, as variables to analyse."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal, TypeVar

from cell_text import NO, YES, identifier
from column_names import names_code, names_free_text, names_identifier, names_person
from column_values import Column
from input_errors import InputError
from table_reader import Table

MOST_GIGABYTES = 2
MOST_CELLS = 50_000_000
MOST_CATEGORIES = 100
LONGEST_CATEGORY = 80
# Among fewer values than this, being all different says nothing.
_ENOUGH_VALUES = 20
_MOST_NUMBERED_CATEGORIES = 10

Role = Literal["number", "category", "date", "identifier", "free text", "empty"]
T = TypeVar("T")


class Variable:
    def __init__(self, table: Table, name: str, cells: list[str], lines: list[int]) -> None:
        self.name = name
        self.cells = cells
        self.column = Column(table, name, Counter(cells))
        self._table = table
        self._lines = lines

    def role(self) -> Role:
        column = self.column
        if column.kind == "empty" or column.kind == "date":
            return column.kind
        if (names_identifier(self.name) and not self._is_flag()) or self._has_identifier_values():
            return "identifier"
        if column.kind == "number" and not names_code(self.name):
            # As in 0, 1, 2 and "3 or more".
            is_scale = column.strays() and len(column.counts) <= _MOST_NUMBERED_CATEGORIES
            return "category" if is_scale else "number"
        is_long = max(map(len, column.counts)) > LONGEST_CATEGORY
        has_many = len(column.counts) > MOST_CATEGORIES
        return "free text" if is_long or has_many or names_free_text(self.name) else "category"

    def is_person(self) -> bool:
        return names_person(self.name) and not self._is_flag()

    def numbers(self) -> list[float | None]:
        values = self.column.numbers() if self.column.kind == "number" else {}
        return self._each(values, "a number", "correct it, or name it with `--missing`")

    def dates(self) -> list[date | None]:
        values = self.column.dates() if self.column.kind == "date" else {}
        return self._each(values, "a date", "correct it, or pass `--date-format` or `--missing`")

    def labels(self) -> list[str | None]:
        numbers = self.column.numbers() if self.column.kind == "number" else {}
        values = {t: f"{numbers[t]:.15g}" if t in numbers else t for t in self.column.counts}
        return [values.get(cell.strip()) for cell in self.cells]

    def identifiers(self) -> list[str | None]:
        values = {text: found for text in self.column.counts if (found := identifier(text))}
        return self._each(values, "a whole identifier", "export it again, as text")

    def refusal(self, row: int, problem: str, hint: str) -> InputError:
        return InputError(f"{self._table.place(self.name, self._lines[row])} {problem}", hint)

    def _each(self, values: Mapping[str, T], kind: str, hint: str) -> list[T | None]:
        if unread := self.column.counts.keys() - values.keys():
            row = next(i for i, cell in enumerate(self.cells) if cell.strip() in unread)
            raise self.refusal(row, f"is not {kind}", hint)
        return [values.get(cell.strip()) for cell in self.cells]

    def _is_flag(self) -> bool:
        """Columns named `patient`, `phone` or `PID` may hold only yes and no."""
        answers = YES | NO
        return all((identifier(text) or text).lower() in answers for text in self.column.counts)

    def _has_identifier_values(self) -> bool:
        column = self.column
        distinct = len(column.counts)
        if distinct < _ENOUGH_VALUES or distinct < 0.95 * column.present:
            return False
        if column.kind == "text":
            return not any(" " in text for text in column.counts)
        digits = [identifier(text) or "" for text in column.counts]
        if not all(text.isdecimal() and len(text) < 40 for text in digits):
            return False
        lengths = set(map(len, digits))
        numbers = list(map(int, digits))
        counts_rows = min(numbers) <= 1 and max(numbers) <= distinct
        is_serial = distinct >= 5 * _ENOUGH_VALUES and max(numbers) - min(numbers) < 2 * distinct
        return counts_rows or is_serial or (len(lengths) == 1 and min(lengths) >= 7)


def load(table: Table, indices: Iterable[int], most_rows: int) -> dict[int, Variable]:
    table.file.require_at_most(MOST_GIGABYTES)
    cells: dict[int, list[str]] = {index: [] for index in indices}
    most_rows = min(most_rows, MOST_CELLS // max(len(cells), 1))
    lines: list[int] = []
    # Cells that are equal share one string, which most do.
    shared: dict[str, str] = {}
    for line, row in table.rows():
        if len(lines) == most_rows:
            raise InputError(
                f"{table.file} is over the limit of {most_rows} rows for {len(cells)} columns",
                "name fewer columns, or save a sample of the rows to another file",
            )
        lines.append(line)
        for index, column in cells.items():
            column.append(shared.setdefault(row[index], row[index]))
    if not lines:
        raise InputError(f"{table.file} has no rows", "name a file that holds data")
    return {i: Variable(table, table.names[i], column, lines) for i, column in cells.items()}
