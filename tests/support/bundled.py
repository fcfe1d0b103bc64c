"""Runs the bundled Skills' scripts, and reads what they print."""

import csv
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from support.workbench import INSTALLED

BUNDLED = Path(__file__).parents[2] / "rust/skills/bundled"
SCRIPTS = {
    "table-profile": "table_profile.py",
    "omop-cohort-summary": "cohort_summary.py",
    "table-one": "table_one.py",
    "baseline-model": "baseline_model.py",
}
SHOW_ALL = ("--suppress-up-to", "0")

Result = subprocess.CompletedProcess[str]


def run_skill(name: str, *arguments: str | Path, cwd: Path) -> Result:
    """As an action would: the installed copy, in the sandbox, with the standard library alone."""
    script = f'exec "$0" -S "$HEARTWOOD_SKILLS/{name}/scripts/{SCRIPTS[name]}" "$@"'
    command = [INSTALLED, "sandbox", "run", "--skill", name, "--", "sh", "-c", script]
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            [*command, "python3", *arguments],
            cwd=cwd,
            env={"HOME": home, "PATH": f"{INSTALLED.parent}:/usr/bin:/bin", "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )


def write_table(path: Path, rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)


def write_columns(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    write_table(path, [list(columns), *zip(*columns.values(), strict=True)])


def repeated(**counts: int) -> list[str]:
    return [value for value, count in counts.items() for _ in range(count)]


def printed(result: Result) -> str:
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def section(result: Result, title: str) -> list[list[str]]:
    """The rows below a table's header. An empty first cell takes the one above it."""
    table = printed(result).split(f"## {title}\n\n")[1].split("\n\n")[0]
    rows: list[list[str]] = []
    for line in table.splitlines()[2:]:
        first, *rest = (cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1])
        rows.append([first or rows[-1][0], *rest])
    return rows


def refusal(result: Result) -> str:
    assert (result.returncode, result.stdout) == (64, "")
    assert re.fullmatch(r"error: .+ \[HW-SKILL-020\]\nhint: .+\n", result.stderr)
    assert "unexpected" not in result.stderr
    return result.stderr
