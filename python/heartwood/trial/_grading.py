"""Finds the one number that a reply gives as its answer."""

import math
import re

_ANSWER = re.compile(r"\banswer[*_\s]*:[*_\s]*(.*)", re.IGNORECASE)
# Not the digits in a word, such as HbA1c.
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?")


def stated(reply: str, question: str) -> float | None:
    """What follows "Answer:", or else the reply's only number. `None` for several, or for none.

    Numbers that only repeat the question do not count as further answers.
    """
    numbers = _numbers("\n".join(_ANSWER.findall(reply)) or reply)
    if len(numbers) > 1:
        numbers -= _numbers(question)
    return numbers.pop() if len(numbers) == 1 and all(map(math.isfinite, numbers)) else None


def is_right(answer: float, expected: float, tolerance: float) -> bool:
    return round(abs(answer - expected), 9) <= tolerance


def _numbers(text: str) -> set[float]:
    found = _NUMBER.findall(text.replace("\N{MINUS SIGN}", "-").replace("_", " "))
    return {float(number.replace(",", "")) for number in found}
