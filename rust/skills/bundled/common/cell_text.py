"""Spellings of missing values and of identifiers."""

import re

MISSING_MARKS = frozenset(
    {"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "(null)", "#null!", r"\n"}
)
# Missing among numbers or dates, but an answer in its own right among categories.
NO_ANSWER = frozenset({"none", "unknown", "missing", "-", "--", "\N{EM DASH}", "\N{EN DASH}", "?"})
YES = frozenset({"1", "true", "yes", "y", "t", "positive", "case"})
NO = frozenset({"0", "false", "no", "n", "f", "negative", "control"})

_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?[eE]\+(\d\d)")
# From 12 digits on, a spreadsheet saves only the first six.
_FIRST_ROUNDED_EXPONENT = 11


def identifier(text: str) -> str | None:
    """One spelling for `8507`, `8507.0` and `8.507e+03`, or `None` if digits were rounded away."""
    if text.isdecimal():
        return text
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if scientific := _SCIENTIFIC.fullmatch(text):
        is_exact = int(scientific[1]) < _FIRST_ROUNDED_EXPONENT
        return f"{float(text.replace(',', '.')):.0f}" if is_exact else None
    return text
