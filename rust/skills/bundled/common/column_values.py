"""Reads a column as a whole, since one value can settle how the others are spelled."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal, TypeVar

from cell_dates import date_readings, lacks_century
from cell_numbers import number_readings
from cell_text import NO_ANSWER
from column_names import names_date
from input_errors import InputError
from table_reader import Table

Kind = Literal["empty", "number", "date", "text"]
T = TypeVar("T")


class Column:
    """A column's distinct values, and the kind that most of its cells are."""

    def __init__(self, table: Table, name: str, cells: Mapping[str, int]) -> None:
        self.table = table
        self.name = name
        self.counts: Counter[str] = Counter()
        for cell, count in cells.items():
            if text := table.options.present(cell):
                self.counts[text] = self.counts.get(text, 0) + count

        answers = [text for text in self.counts if text.lower() not in NO_ANSWER]
        self.kind, self._fitting = self._kind(answers)
        if self.kind != "text":
            for text in self.counts.keys() - answers:
                del self.counts[text]
        self.present = self.counts.total()
        self.missing = sum(cells.values()) - self.present

    def total(self, texts: Iterable[str]) -> int:
        return sum(map(self.counts.__getitem__, texts))

    def strays(self) -> set[str]:
        """The values that are not of the column's kind."""
        return self.counts.keys() - self._fitting

    def has_case_variants(self) -> bool:
        return len({text.casefold() for text in self.counts}) < len(self.counts)

    def numbers(self) -> dict[str, float]:
        readings = {text: pair for text in self._fitting if (pair := number_readings(text))}
        decimal = self.table.options.decimal
        side = ("point", "comma").index(decimal) if decimal else _settled_side(readings.values())
        if side is None and (unclear := _unclear(readings)):
            # Semicolons go with decimal commas, and the other delimiters with decimal points.
            side = int(self.table.delimiter == ";")
            if any(".,"[side] not in text for text in unclear):
                raise InputError(
                    f"{self.table.place(self.name)} has a mark that may stand for decimals or "
                    "for thousands",
                    "pass `--decimal point` or `--decimal comma`",
                )
        return _choose(readings, side)

    def dates(self) -> dict[str, date]:
        return read_dates(self.table, self.name, self._fitting)

    def _kind(self, answers: list[str]) -> tuple[Kind, list[str]]:
        if not self.counts:
            return "empty", []
        date_format, is_named_date = self.table.options.date_format, names_date(self.name)
        kinds: dict[Kind, list[str]] = {"number": [], "date": []}
        for text in answers:
            # 20240131 is a date only where the name says so.
            if is_named_date and date_readings(text, date_format):
                kinds["date"].append(text)
            elif number_readings(text):
                kinds["number"].append(text)
            elif date_readings(text, date_format):
                kinds["date"].append(text)
        for kind, texts in kinds.items():
            if self.total(texts) * 2 > self.total(answers):
                return kind, texts
        return "text", list(self.counts)


def read_dates(table: Table, name: str, texts: Iterable[str]) -> dict[str, date]:
    """Read the distinct values of one column, leaving out those that are no real date."""
    date_format = table.options.date_format
    readings = {text: pair for text in texts if (pair := date_readings(text, date_format))}
    if not date_format and sum(map(lacks_century, readings)) * 2 > len(readings):
        raise InputError(
            f"{table.place(name)} has years of two digits",
            "save them with four, or pass a format such as `--date-format %m/%d/%y`, "
            "which reads years as 1969 to 2068",
        )
    side = _settled_side(readings.values())
    if side is None and _unclear(readings):
        raise InputError(
            f"{table.place(name)} does not show whether the day or the month comes first",
            "pass `--date-format %d/%m/%Y` or `--date-format %m/%d/%Y`",
        )
    return _choose(readings, side)


def _settled_side(readings: Iterable[tuple[T | None, T | None]]) -> int | None:
    """Which of two spellings the column uses, if some values need it and none needs the other."""
    needed = {int(a is None) for a, b in readings if (a is None) != (b is None)}
    return needed.pop() if len(needed) == 1 else None


def _unclear(readings: Mapping[str, tuple[T | None, T | None]]) -> list[str]:
    return [text for text, (a, b) in readings.items() if a is not None and b not in (None, a)]


def _choose(readings: Mapping[str, tuple[T | None, T | None]], side: int | None) -> dict[str, T]:
    chosen = {}
    for text, (first, second) in readings.items():
        value = second if first is None or (side and second is not None) else first
        if value is not None:
            chosen[text] = value
    return chosen
