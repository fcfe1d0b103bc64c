"""Reads dates in their usual spellings. The time of day is dropped."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

from input_errors import InputError

Readings = tuple[date | None, date | None]

_TIME = re.compile(
    r"(?:T|,? +|(?<=[A-Za-z]\d{4}):)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AP]M)?"
    r" ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)")
_DAY_MONTH = re.compile(r"(?P<day>\d\d?)[-. ]*(?P<month>[A-Za-z]{3,9})[-., ]*(?P<year>\d{4})")
_MONTH_DAY = re.compile(r"(?P<month>[A-Za-z]{3,9})[-. ]+(?P<day>\d\d?)[-, ]+(?P<year>\d{4})")
_SHORT_YEAR = re.compile(r"\d\d?([-/.])\d\d?\1\d\d|\d\d?[- ]?[A-Za-z]{3}[- ]?\d\d")
_MONTH_NAMES = """
    january february march april may june july august september october november december
"""
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, None)
}


def check_format(date_format: str) -> None:
    day = date(2001, 2, 3)
    with suppress(ValueError, re.error):
        if datetime.strptime(day.strftime(date_format), date_format).date() == day:
            return
    raise InputError(
        "`--date-format` does not describe a day, a month and a year",
        "write it like `%d/%m/%Y` or `%m/%d/%y`",
    )


def without_time(text: str) -> str:
    return _TIME.sub("", text) if ":" in text else text


def lacks_century(text: str) -> bool:
    return bool(_SHORT_YEAR.fullmatch(without_time(text)))


def date_readings(text: str, date_format: str | None = None) -> Readings | None:
    """The date with the day first and with the month first, or `None` if it is spelled as none.

    A reading is `None` where the calendar has no such day, or where the century is not given.
    """
    return _readings(
        text if date_format and ":" in date_format else without_time(text), date_format
    )


@lru_cache(maxsize=1 << 16)
def _readings(text: str, date_format: str | None) -> Readings | None:
    if date_format:
        with suppress(ValueError):
            day = datetime.strptime(text, date_format).date()
            return day, day
        text = without_time(text)
    if match := _YEAR_FIRST.fullmatch(text):
        return _both(match[1], match[3], match[4])
    if match := _COMPACT.fullmatch(text):
        return _both(match[1], match[2], match[3])
    if match := _YEAR_LAST.fullmatch(text):
        if date_format:
            return None, None
        return _day(match[4], match[3], match[1]), _day(match[4], match[1], match[3])
    match = _DAY_MONTH.fullmatch(text) or _MONTH_DAY.fullmatch(text)
    if match and (month := _MONTHS.get(match["month"].lower())):
        return _both(match["year"], month, match["day"])
    return (None, None) if lacks_century(text) else None


def _both(year: str, month: str, day: str) -> Readings:
    found = _day(year, month, day)
    return found, found


def _day(year: str, month: str, day: str) -> date | None:
    try:
        return date(int(year), int(month), int(day))
    except ValueError:
        return None
