"""The one way a Skill refuses its input."""

import unicodedata

LONGEST_NAME = 120


class InputError(Exception):
    """What is wrong and what to do next. It may name a file, line or column, but never a value."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.hint = hint


def visible(text: str) -> str:
    """Spell out the characters that would break a line or steer a terminal."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character
        for character in text
    )


def quoted(name: object) -> str:
    text = str(name).replace("`", "'")
    return f"`{text}`" if len(text) <= LONGEST_NAME else f"`...{text[-LONGEST_NAME:]}`"


def listed(names: list[str], most: int = 40) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more
