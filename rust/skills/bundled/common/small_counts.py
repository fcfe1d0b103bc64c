"""Which counts to show. Heartwood decides that wherever one count could give another away.

`None` stands for a hidden count.
"""

import functools
import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

DEFAULT_LIMIT = 20
HIDDEN = "hidden"


@dataclass(frozen=True)
class Suppression:
    limit: int

    def note(self) -> str:
        if not self.limit:
            return "Suppression is off: small counts are shown and may identify people."
        return (
            f"`{HIDDEN}` is a count from 1 to {self.limit}, or a figure that would reveal one "
            "or describe so few. Do not try to work it out."
        )

    def is_small(self, count: int) -> bool:
        return 0 < count <= self.limit

    def alone(self, count: int) -> int | None:
        """A count that is part of no shown total."""
        return None if self.is_small(count) else count

    def share(self, count: int, total: int) -> int | None:
        """A count whose complement follows from a shown total."""
        return None if self.is_small(total - count) else self.alone(count)

    def parts(self, counts: Sequence[int], unlisted: int = 0) -> list[int | None]:
        """Counts that, with an `unlisted` remainder, add up to a shown total."""
        return self._shown(parts=[counts, unlisted])

    def crosstab(self, rows: Sequence[Sequence[int]]) -> list[list[int | None]]:
        """Each row's total, then its cells. The column totals are shown, and none is small."""
        return self._shown(crosstab=rows)

    def funnel(self, remaining: Sequence[int]) -> list[int | None]:
        """Counts that never rise."""
        return self._shown(funnel=remaining)

    def _shown(self, **question: object) -> list[Any]:
        heartwood = _heartwood()
        assert heartwood.stdin
        assert heartwood.stdout
        print(json.dumps([self.limit, question]), file=heartwood.stdin, flush=True)
        return list(json.loads(heartwood.stdout.readline()))


@functools.cache
def _heartwood() -> "subprocess.Popen[str]":
    command = [os.environ.get("HEARTWOOD_EXECUTABLE", "heartwood"), "__suppress"]
    try:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    except OSError:
        # No `InputError`, which a script may take for the fault of one column, and go on.
        raise SystemExit(
            "error: Heartwood, which hides the small counts, cannot be started\n\n"
            "hint: install it in a Python environment, and have `heartwood` on the PATH"
        ) from None


def count_text(count: int | None) -> str:
    return HIDDEN if count is None else str(count)


def percent_text(count: int | None, total: int) -> str:
    return f"{count} ({count / total:.1%})" if count else count_text(count)
