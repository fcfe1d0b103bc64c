"""Works out a table's delimiter and header row from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from cell_dates import date_readings
from cell_numbers import number_readings
from cell_text import MISSING_MARKS, NO_ANSWER
from column_names import is_usual_name
from input_errors import InputError
from table_files import SAVE_AS_CSV, TableFile

_DELIMITERS = "\t;|,"
_DECLARED = re.compile(r'"?sep=([\t;|,])"?[\s;,]*$', re.IGNORECASE)
_EMAIL = re.compile(r"[^\s@]+@[^\s@.]+\.\S+")
_DIGITS = re.compile(r"\d+")


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    lines_before_rows: int


class _Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]
    fields: int


def find_layout(file: TableFile, lines: list[str], header_line: int | None) -> Layout:
    if any("\0" in line for line in lines):
        raise InputError(f"{file} is not text, or is UTF-16 without its mark", SAVE_AS_CSV)
    declared = _DECLARED.match(lines[0]) if lines else None
    skipped = max((header_line or 1) - 1, 1 if declared else 0)
    delimiters = declared[1] if declared else _DELIMITERS
    splits = {delimiter: _split(lines, delimiter, skipped) for delimiter in delimiters}
    delimiter = max(splits, key=lambda delimiter: _regularity(splits[delimiter]))
    rows = splits[delimiter]
    if not rows:
        raise InputError(f"{file} has no header row and no data", "name a file that holds a table")

    if not header_line:
        width = median_low(len(row.cells) for row in rows[-len(rows) // 2 :])
        start = next((i for i, row in enumerate(rows) if not _is_title(row.cells, width)), 0)
        rows = rows[start:]
        if not _is_header(rows[0].cells, [row.cells for row in rows[1:]]):
            line = rows[0].first_line
            raise InputError(
                f"line {line} of {file} does not look like a header row of column names",
                f"add a header row, or ask the researcher and pass `--header-line {line}` "
                "if that line holds names and not data",
            )
    names = [" ".join(cell.split()) or f"column {i}" for i, cell in enumerate(rows[0].cells, 1)]
    return Layout(delimiter, names, rows[0].last_line)


def _split(lines: list[str], delimiter: str, skipped: int) -> list[_Row]:
    """The rows that are not blank, without their empty last cells."""
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    rows, previous = [], skipped
    for fields in reader:
        cells = [field.strip() for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(previous + 1, skipped + reader.line_num, cells, len(fields)))
        previous = skipped + reader.line_num
    return rows


def _regularity(rows: list[_Row]) -> tuple[int, int]:
    widths = Counter(row.fields for row in rows if row.fields > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return len(cells) * 2 <= width or filled * 2 < len(cells) or cells[0].startswith("# ")


def _is_header(cells: list[str], body: list[list[str]]) -> bool:
    """Names are printed, so a row is taken for them only on evidence."""
    stands_out, unique_among_categories = False, 0
    for i, cell in enumerate(cells):
        if not cell:
            continue
        below = [row[i] for row in body if row != cells and i < len(row) and row[i]]
        if _is_value(cell) or _resembles(cell, below):
            return False
        if any(map(str.isalpha, cell)) and cell.lower() not in NO_ANSWER | MISSING_MARKS:
            stands_out |= sum(map(_is_value, below)) * 2 > len(below)
            unique_among_categories += len(below) >= 10 * max(len(set(below)), 2)
    # One rare value can start a file. Two in the same row hardly do.
    stands_out |= unique_among_categories >= 2
    return stands_out or sum(map(is_usual_name, cells)) * 2 >= len(cells)


def _is_value(cell: str) -> bool:
    return bool(number_readings(cell) or date_readings(cell) or _EMAIL.fullmatch(cell))


def _resembles(cell: str, below: Sequence[str]) -> bool:
    shape = _DIGITS.sub("0", cell)
    return any(_DIGITS.sub("0", other) == shape for other in below)
