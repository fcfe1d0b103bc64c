"""Small counts are hidden, and what is shown leaves more than one value open for each."""

import itertools
import runpy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pytest

from support.bundled import BUNDLED, SHOW_ALL, repeated, run_skill, section, write_columns

LIMIT = 3
Counts = tuple[int, ...]


@pytest.fixture(scope="module")
def suppression() -> Any:
    return runpy.run_path(str(BUNDLED / "common/small_counts.py"))["Suppression"](LIMIT)


def is_small(count: int) -> bool:
    return 0 < count <= LIMIT


def assert_none_derivable(
    worlds: Iterable[Counts],
    figures: Callable[[Counts], Sequence[int]],
    show: Callable[[Counts], Sequence[int | None]],
    is_tested: Callable[[Counts], bool],
) -> None:
    """For each small count, some world with another value there has the same shown figures."""
    everything = {world: figures(world) for world in worlds}
    by_mask: dict[Counts, dict[Counts, list[Counts]]] = {}
    for world in filter(is_tested, everything):
        shown = show(world)
        mask = tuple(i for i, figure in enumerate(shown) if figure is not None)
        assert all(shown[i] == everything[world][i] for i in mask)
        if mask not in by_mask:
            by_mask[mask] = defaultdict(list)
            for other, its in everything.items():
                by_mask[mask][tuple(its[i] for i in mask)].append(other)
        alike = by_mask[mask][tuple(shown[i] for i in mask)]
        for i, count in enumerate(world):
            if is_small(count):
                assert any(other[i] not in (0, count) for other in alike), (world, shown)
        if not any(map(is_small, world)):
            assert None not in shown


def test_no_small_part_follows_from_the_total(suppression: Any) -> None:
    assert_none_derivable(
        itertools.product(range(10), repeat=4),
        lambda world: [sum(world), *world],
        lambda world: [sum(world), *suppression.parts(world)],
        lambda world: max(world) < 8 and sum(world) > LIMIT,
    )


def test_no_small_step_follows_from_an_attrition_table(suppression: Any) -> None:
    def remaining(world: Counts) -> list[int]:
        return [sum(world[i:]) for i in range(len(world))]

    assert_none_derivable(
        itertools.product(range(8), repeat=4),
        remaining,
        lambda world: suppression.funnel(remaining(world)),
        lambda world: max(world) < 6,
    )


@pytest.mark.parametrize(("height", "width"), [(3, 2), (2, 3)])
def test_no_small_cell_follows_from_the_margins(height: int, width: int, suppression: Any) -> None:
    def rows(world: Counts) -> list[Counts]:
        return [world[i * width : (i + 1) * width] for i in range(height)]

    def totals(world: Counts) -> list[int]:
        return [sum(world[j::width]) for j in range(width)]

    assert_none_derivable(
        itertools.product(range(LIMIT + 3), repeat=height * width),
        lambda world: [*totals(world), *(n for row in rows(world) for n in (sum(row), *row))],
        lambda world: [*totals(world), *itertools.chain(*suppression.crosstab(rows(world)))],
        lambda world: set(world) <= {0, 1, LIMIT, LIMIT + 1} and min(totals(world)) > LIMIT,
    )


def table_one(folder: Path, columns: dict[str, Any], *options: str) -> list[list[str]]:
    write_columns(folder / "t.csv", columns)
    return section(run_skill("table-one", "t.csv", *options, cwd=folder), "Table 1")[1:]


def test_20_is_hidden_while_21_and_0_are_shown(tmp_path: Path) -> None:
    columns = {
        "arm": repeated(a=100, b=100),
        "edge": repeated(x=20, y=30, z=50) + repeated(x=21, y=29, z=50),
        "past": repeated(x=21, y=79) + repeated(y=100),
    }
    assert table_one(tmp_path, columns, "--by", "arm") == [
        ["edge", "x", "41 (20.5%)", "hidden", "hidden", "hidden"],
        ["edge", "y", "59 (29.5%)", "hidden", "hidden", ""],
        ["edge", "z", "100 (50.0%)", "50 (50.0%)", "50 (50.0%)", ""],
        ["past", "x", "21 (10.5%)", "21 (21.0%)", "0", "0.73"],
        ["past", "y", "179 (89.5%)", "79 (79.0%)", "100 (100.0%)", ""],
    ]
    assert (
        table_one(tmp_path, columns, "--by", "arm", "--suppress-up-to", "19")[0][3] == "20 (20.0%)"
    )
    assert "Suppression is off" in run_skill("table-one", "t.csv", *SHOW_ALL, cwd=tmp_path).stdout


def test_a_name_does_not_give_away_the_count_beside_it(tmp_path: Path) -> None:
    # Were `y` named and hidden, it would be at least 21 of the 22 that are left.
    assert table_one(tmp_path, {"site": repeated(x=78, y=21, z=1), "n": [1] * 100})[:2] == [
        ["site", "x", "78 (78.0%)"],
        ["site", "(other values)", "22 (22.0%)"],
    ]


def test_statistics_of_few_people_are_hidden(tmp_path: Path) -> None:
    columns = {
        "arm": repeated(a=50, b=50, c=5),
        "few": [*range(20), *[""] * 30, *range(55)],
        "enough": [*range(21), *[""] * 29, *range(55)],
        "flag": [1, *[0] * 49, *[0, 1] * 25, *[0] * 5],
    }
    rows = table_one(tmp_path, columns, "--by", "arm", "--continuous", "flag")
    assert [row[2:] for row in rows if row[1] == "mean (SD)"] == [
        ["hidden", "hidden", "24.5 (14.6)", "hidden"],
        ["20.2 (14.3)", "10.0 (6.2)", "24.5 (14.6)", "1.29"],
        ["hidden", "hidden", "0.50 (0.51)", "hidden"],
    ]


def test_a_quartile_that_is_the_minimum_of_a_few_is_hidden(tmp_path: Path) -> None:
    columns = {"few": [3] * 20 + [*range(10, 50)], "many": [3] * 21 + [*range(11, 50)]}
    assert [row[2] for row in table_one(tmp_path, columns, "--median", "few,many")] == [
        "19.5 [hidden, 34.2]",
        "19.5 [3.0, 34.2]",
    ]


def test_a_profile_does_not_give_away_a_count_by_subtraction(tmp_path: Path) -> None:
    columns = {
        "person_id": [*range(97), 0, 1, 2],
        "few_missing": [""] * 20 + [*range(80)],
        "few_present": [""] * 80 + [*range(20)],
        "enough": [""] * 21 + [*range(79)],
    }
    write_columns(tmp_path / "t.csv", columns)
    result = run_skill("table-profile", "t.csv", cwd=tmp_path)
    assert [row[3:] for row in section(result, "Columns")] == [
        ["0", "hidden"],
        ["hidden", "hidden"],
        ["hidden", "hidden"],
        ["21 (21.0%)", "hidden"],
    ]
    assert [row[3] for row in section(result, "Findings")] == ["hidden"]
