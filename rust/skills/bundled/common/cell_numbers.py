"""Reads numbers written with a decimal point or a decimal comma."""

import re

_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
# Squares of anything larger overflow.
_LARGEST = 1e100


class _Style:
    def __init__(self, decimal: str, thousands: str) -> None:
        whole = rf"[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+|\d+"
        self._pattern = re.compile(
            rf"[-+\N{{MINUS SIGN}}]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)"
            r"(?:[eE][-+]?\d+)?",
            re.ASCII,
        )
        self._plain = str.maketrans(f"{decimal}\N{MINUS SIGN}", ".-", thousands + _SPACES)

    def read(self, text: str) -> float | None:
        if not self._pattern.fullmatch(text):
            return None
        number = float(text.translate(self._plain))
        return number if abs(number) < _LARGEST else None


_POINT = _Style(".", ",")
_COMMA = _Style(",", ".")


def number_readings(text: str) -> tuple[float | None, float | None] | None:
    """The value with a decimal point and with a decimal comma, or `None` if it is no number."""
    if text.isdecimal() and len(text) < 100:
        number = float(text)
        return number, number
    readings = _POINT.read(text), _COMMA.read(text)
    return None if readings == (None, None) else readings
