"""Streams a table's rows."""

import csv
import itertools
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from cell_dates import check_format
from cell_text import MISSING_MARKS
from column_names import words
from input_errors import InputError, listed, quoted
from table_files import SAVE_AS_CSV, TableFile
from table_layout import find_layout

MOST_COLUMNS = 5_000
LONGEST_LINE = 4_000_000
_SAMPLE_LINES = 200
_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Total:"})

csv.field_size_limit(LONGEST_LINE)


@dataclass(frozen=True)
class ReadOptions:
    date_format: str | None
    decimal: str | None
    header_line: int | None
    missing: frozenset[str]

    def __post_init__(self) -> None:
        if self.date_format:
            check_format(self.date_format)

    def present(self, cell: str) -> str | None:
        """The cell without its padding, or `None` if it stands for a missing value."""
        text = cell.strip()
        lower = text.lower()
        # `Na` is sodium.
        is_missing = (lower in MISSING_MARKS and text != "Na") or lower in self.missing
        return None if is_missing else text


class Table:
    def __init__(self, file: TableFile, stream: IO[str], options: ReadOptions) -> None:
        self.file = file
        self.options = options
        lines = self._lines(stream)
        sample = list(itertools.islice(lines, _SAMPLE_LINES + min(options.header_line or 0, 1000)))
        try:
            self.delimiter, self.names, self._start = find_layout(file, sample, options.header_line)
        except csv.Error as error:
            raise InputError(f"{file} has a quotation mark left open", SAVE_AS_CSV) from error
        if len(self.names) > MOST_COLUMNS:
            raise InputError(
                f"{file} has more than the limit of {MOST_COLUMNS} columns",
                "save the columns that you need to another file",
            )
        self.has_quoted_header = '"' in sample[self._start - 1]
        self._body = itertools.chain(sample[self._start :], lines)

    def place(self, column: str, line: int | None = None) -> str:
        return f"column {quoted(column)} of {self.file}" + (f", line {line}," if line else "")

    def find(self, name: str) -> int | None:
        """Match the name as given, or else regardless of case, spaces and underscores."""
        found = [i for i, own in enumerate(self.names) if own == name] or [
            i for i, own in enumerate(self.names) if "".join(words(own)) == "".join(words(name))
        ]
        if len(found) > 1:
            raise InputError(
                f"{self.file} has more than one column named {quoted(name)}",
                "give each column its own name",
            )
        return found[0] if found else None

    def index(self, name: str) -> int:
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.file} has no column {quoted(name)}", f"its columns are {listed(self.names)}"
            )
        return found

    def indices(self, names: list[str]) -> list[int]:
        """Also takes several names in one argument, with commas between them."""
        split = ([name] if name in self.names else name.split(",") for name in names)
        return list(dict.fromkeys(self.index(n.strip()) for part in split for n in part if n))

    def rows(self, *, has_quoting: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Yield each row with the line that it starts on."""
        reader = csv.reader(
            self._body,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        names, width = self.names, len(self.names)
        line, last_line, last = self._start + 1, 0, [""]
        try:
            for row in reader:
                # Files that were joined end to end repeat the header.
                if row and (row[0].strip() or "".join(row).strip()) and row != names:
                    last_line, last = line, row
                    yield line, row if len(row) == width else self._trimmed(row, line)
                line = self._start + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"line {line} of {self.file} has a stray quotation mark or is not text",
                "correct that line, or export the table again",
            ) from error
        if last[0] in _TOTALS:
            raise InputError(
                f"line {last_line} of {self.file} is a row of totals", "delete that line"
            )

    def _trimmed(self, row: list[str], line: int) -> list[str]:
        width = len(self.names)
        if len(row) < width or "".join(row[width:]).strip():
            raise InputError(
                f"line {line} of {self.file} has {len(row)} cells, where the header has {width}",
                "look there for a note, a row cut short or a delimiter that lacks its quotes",
            )
        return row[:width]

    def _lines(self, stream: IO[str]) -> Iterator[str]:
        while line := stream.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise InputError(
                    f"{self.file} has a line over the limit of {LONGEST_LINE} characters",
                    SAVE_AS_CSV,
                )
            # macOS may store an accent apart from its letter.
            yield unicodedata.normalize("NFC", line)


@contextmanager
def open_table(file: TableFile, options: ReadOptions) -> Iterator[Table]:
    with file.open() as stream:
        yield Table(file, stream, options)
