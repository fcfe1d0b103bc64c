"""The checks of a column's values. Each row counts towards one fault at most."""

import bisect
import itertools
from collections import Counter
from datetime import date

from column_names import names_code, names_date, names_identifier
from column_values import Column
from input_errors import InputError
from profile_scan import Pairs

_NUMBER_CODES = frozenset(
    sign * int(digit * length) for sign in (1, -1) for digit in "789" for length in range(2, 9)
) | {-1, -7, -8, -9}
_DATE_CODES = frozenset(
    {date.min, date(1800, 1, 1), date(1899, 12, 30), date(1899, 12, 31), date(1900, 1, 1)}
    | {date(2099, 12, 31), date(2999, 12, 31), date(9999, 1, 1), date.max}
)
_FIRST_LIKELY_YEAR = 1900
# Tukey's fence for values that are far out, in interquartile ranges.
_FENCE = 3


def check_column(column: Column) -> tuple[Counter[str], list[str]]:
    """Count the rows with each fault, and remark on the column as a whole."""
    faults: Counter[str] = Counter()
    remarks = []
    faults[f"Mixed types: not a {column.kind}"] = column.total(column.strays())
    try:
        if column.kind == "date":
            faults += _date_faults(column)
        elif column.kind == "number" and names_date(column.name):
            remarks.append("Named as a date, but holds numbers")
        elif column.kind == "number":
            if not names_identifier(column.name) and not names_code(column.name):
                faults += _number_faults(column)
        elif column.has_case_variants():
            remarks.append("Some values differ only in letter case")
    except InputError as error:
        remarks.append(f"NOT CHECKED: {error.problem}; {error.hint}")
    return faults, remarks


def count_reversed(start: Column, end: Column, pairs: Pairs) -> tuple[int, int]:
    """Count the rows that start after they end, and the rows that have both dates."""
    if not start.kind == end.kind == "date":
        return 0, 0
    try:
        starts, ends = start.dates(), end.dates()
    except InputError:
        # `check_column` reports it.
        return 0, 0
    is_reversed: Counter[bool] = Counter()
    for (first, last), count in pairs.items():
        if first in starts and last in ends:
            is_reversed[starts[first] > ends[last]] += count
    return is_reversed[True], is_reversed.total() if is_reversed[True] else 0


def _date_faults(column: Column) -> Counter[str]:
    dates, today = column.dates(), date.today()
    faults: Counter[str] = Counter()
    faults["Impossible date"] = column.present - column.total(column.strays()) - column.total(dates)
    for text, day in dates.items():
        if day in _DATE_CODES:
            faults["Placeholder date, like 1900-01-01 or 2099-12-31"] += column.counts[text]
        elif day > today:
            faults["Date in the future"] += column.counts[text]
        elif day.year < _FIRST_LIKELY_YEAR:
            faults[f"Date before {_FIRST_LIKELY_YEAR}"] += column.counts[text]
    # In the order found, they would tell which fault comes first in the file.
    return Counter(dict(sorted(faults.items())))


def _number_faults(column: Column) -> Counter[str]:
    counts: Counter[float] = Counter()
    for text, number in column.numbers().items():
        counts[number] += column.counts[text]
    values = sorted(counts.keys() - _NUMBER_CODES)
    if not values:
        return Counter()

    ranks = list(itertools.accumulate(counts[value] for value in values))
    low, high = (values[bisect.bisect_left(ranks, ranks[-1] * share)] for share in (0.25, 0.75))
    reach = _FENCE * (high - low)
    # 99 is a fair pulse: a code is suspect only if it lies well apart from the other values.
    gap = (values[-1] - values[0]) / 4
    codes = {
        code
        for code in counts.keys() & _NUMBER_CODES
        if code < 0 <= values[0] or not values[0] - gap <= code <= values[-1] + gap
    }
    outliers = [v for v in counts.keys() - codes if reach and not low - reach <= v <= high + reach]
    return Counter(
        {
            "Placeholder number, like -999": sum(counts[code] for code in codes),
            f"Outlier, over {_FENCE} IQR past a quartile": sum(counts[v] for v in outliers),
        }
    )
