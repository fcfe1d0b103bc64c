"""The bundled Skills hide small counts, and whatever would give one away."""

from pathlib import Path
from typing import Any

from support.bundled import SHOW_ALL, repeated, run_skill, section, write_columns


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
