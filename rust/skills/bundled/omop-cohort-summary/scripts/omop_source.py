"""The tables of an OMOP export, and the reading of their cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from functools import lru_cache
from pathlib import Path

from cell_dates import without_time
from cell_numbers import number_readings
from cell_text import NO_ANSWER, identifier
from column_values import read_dates
from input_errors import InputError, quoted
from table_files import find_tables
from table_reader import ReadOptions, Table, open_table

MOST_GIGABYTES = 50


class Source:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        self._options = options
        self._files = find_tables(path)
        self.paths = [file.path for file in self._files]
        self.notes: list[str] = []

    def has(self, name: str) -> bool:
        return any(file.name == name for file in self._files)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @contextmanager
    def open(self, name: str) -> Iterator[Table]:
        found = [file for file in self._files if file.name == name]
        if not found:
            raise InputError(
                f"{quoted(self._path)} has no `{name}` table",
                f"name the folder or zip that holds `{name}.csv` and the other OMOP tables",
            )
        if len(found) > 1:
            raise InputError(
                f"both {found[0]} and {found[1]} are the `{name}` table", "keep only one of them"
            )
        found[0].require_at_most(MOST_GIGABYTES)
        with open_table(found[0], self._options) as table:
            yield table


class Field:
    """One column's cells. An optional column that is absent reads as missing."""

    def __init__(self, table: Table, name: str, *, is_optional: bool = False) -> None:
        self._table = table
        self._name = name
        self._index = table.find(name) if is_optional else table.index(name)
        self._first_lines: dict[str, int] = {}
        # A format with a time in it needs the time to be there.
        self._keeps_time = ":" in (table.options.date_format or "")

    def text(self, row: list[str]) -> str | None:
        text = None if self._index is None else self._table.options.present(row[self._index])
        return None if text is None or text.lower() in NO_ANSWER else text

    def person(self, line: int, row: list[str]) -> str:
        text = self.text(row)
        if not text:
            raise self.refusal(line, "is missing", "give every row its person")
        found = identifier(text)
        if not found:
            raise self.refusal(line, "was rounded by a spreadsheet", "export the table again")
        return found.lstrip("0") or "0"

    def integer(self, line: int, row: list[str]) -> int | None:
        if self._index is not None and (found := _integer(row[self._index])) is not None:
            return None if self._table.options.missing and not self.text(row) else found
        if self.text(row):
            raise self.refusal(line, "is not a whole number", "correct it, or leave it empty")
        return None

    def day(self, line: int, row: list[str]) -> str | None:
        """A key into `days`, which can be known only once the whole column has been seen."""
        text = self.text(row)
        if text:
            text = text if self._keeps_time else without_time(text)
            self._first_lines.setdefault(text, line)
        return text

    def days(self) -> dict[str, date]:
        days = read_dates(self._table, self._name, self._first_lines)
        for text, line in self._first_lines.items():
            if text not in days:
                raise self.refusal(
                    line, "is not a date", "correct it, or pass `--date-format` or `--missing`"
                )
        return days

    def refusal(self, line: int, problem: str, hint: str) -> InputError:
        return InputError(f"{self._table.place(self._name, line)} {problem}", hint)


@lru_cache(maxsize=1 << 16)
def _integer(cell: str) -> int | None:
    readings = number_readings(cell.strip()) or ()
    return next((int(x) for x in readings if x is not None and x.is_integer()), None)
