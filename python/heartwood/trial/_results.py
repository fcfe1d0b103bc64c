"""What came of each task, as a table and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

ROWS = ("hidden", "open")
_COSTS = ("requests", "tokens", "decisions", "seconds")


@dataclass(frozen=True)
class Result:
    task: str
    rows: str
    outcome: str
    answer: float | None
    expected: float
    tolerance: float
    reply: str | None
    requests: int
    tokens: int
    decisions: int
    seconds: float

    @property
    def right(self) -> bool:
        return self.outcome == "right"

    def __str__(self) -> str:
        if self.answer is None:
            return self.outcome
        within = f" ± {self.tolerance:g}" if self.tolerance else ""
        return (
            f"{self.outcome}: it said {self.answer:g}, and the answer is {self.expected:g}{within}"
        )


def as_json(results: Sequence[Result]) -> dict[str, Any]:
    each = [asdict(it) | {"right": it.right} for it in results]
    return {"results": each, "totals": _totals(results)}


def as_table(results: Sequence[Result]) -> str:
    def costs(fields: dict[str, Any]) -> list[str]:
        return [f"{fields[name]:,.0f}" for name in _COSTS]

    lines = [["task", "rows", "right", *_COSTS]]
    for it in results:
        lines.append([it.task, it.rows, "yes" if it.right else f"no: {it.outcome}"])
        lines[-1] += costs(asdict(it))
    for rows, total in _totals(results).items():
        lines.append(["total", rows, f"{total['right']} of {total['tasks']}", *costs(total)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{'<' if at < 3 else '>'}{width}}}" for at, width in enumerate(widths))
    return "\n".join(layout.format(*line) for line in lines)


def _totals(results: Sequence[Result]) -> dict[str, dict[str, float]]:
    groups = {rows: [it for it in results if it.rows == rows] for rows in ROWS}
    return {
        rows: {"tasks": len(group)}
        | {name: round(sum(getattr(it, name) for it in group), 1) for name in ("right", *_COSTS)}
        for rows, group in groups.items()
        if group
    }
