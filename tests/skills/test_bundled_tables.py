"""The table profile and Table 1."""

from pathlib import Path

from support.bundled import (
    SHOW_ALL,
    printed,
    refusal,
    repeated,
    run_skill,
    section,
    write_columns,
    write_table,
)


def test_the_profile_counts_each_planted_fault(tmp_path: Path) -> None:
    header = ["visit_id", "pulse", "sex", "admit_date", "discharge_date", "site", "spare"]
    rows = [
        [i, 60 + i % 45, "FM"[i % 2], f"2020-03-{1 + i % 9:02}", f"2020-04-{1 + i % 9:02}", "A", ""]
        for i in range(200)
    ]
    write_table(tmp_path / "clean.csv", [header[:5], *(row[:5] for row in rows)])
    unchanged = iter(rows)
    for column, value, count in [
        (0, 199, 1),
        (0, "", 2),
        (1, "<5", 3),
        (1, -999, 4),
        (1, 400, 5),
        (1, "n/a", 6),
        (2, "f", 1),
        (3, "2020-02-30", 7),
        (4, "2190-01-01", 8),
        (3, "1900-01-01", 9),
        (3, "1850-06-01", 10),
        (3, "2020-05-01", 11),
    ]:
        for _ in range(count):
            next(unchanged)[column] = value
    write_table(tmp_path / "visit.csv", [header, *rows, *rows[-12:]])
    write_table(tmp_path / "headless.csv", rows)

    result = run_skill("table-profile", ".", *SHOW_ALL, cwd=tmp_path)
    assert [row[1:] for row in section(result, "Findings")] == [
        ["", "Copy of an earlier row", "12"],
        ["visit_id", "Key of an earlier row, with other values", "1"],
        ["visit_id", "Key is missing", "2"],
        ["pulse", "Mixed types: not a number", "3"],
        ["pulse", "Placeholder number, like -999", "4"],
        ["pulse", "Outlier, over 3 IQR past a quartile", "5"],
        ["sex", "Some values differ only in letter case", ""],
        ["admit_date", "Date before 1900", "10"],
        ["admit_date", "Impossible date", "7"],
        ["admit_date", "Placeholder date, like 1900-01-01 or 2099-12-31", "9"],
        ["discharge_date", "Date in the future", "8"],
        ["admit_date", "Later than `discharge_date`", "11"],
        ["site", "Constant", ""],
    ]
    columns = section(result, "Columns")
    assert ["visit", "pulse", "number", "6 (2.8%)", "48"] in columns
    assert ["visit", "spare", "empty", "all", "0"] in columns
    assert "NOT READ: line 1 of `headless.csv`" in result.stdout


def test_the_profile_checks_a_key_of_several_columns(tmp_path: Path) -> None:
    write_columns(tmp_path / "t.csv", {"Person ID": "11222", "Wave": "12122", "Score": "12345"})
    result = run_skill(
        "table-profile", "t.csv", "--key", "person_id", "wave", *SHOW_ALL, cwd=tmp_path
    )
    assert section(result, "Findings") == [
        ["t", "Person ID, Wave", "Key of an earlier row, with other values", "1"]
    ]


def test_the_profile_does_not_guess_the_order_of_day_and_month(tmp_path: Path) -> None:
    write_columns(
        tmp_path / "t.csv",
        {"start": ["01/02/2020", "01/03/2020"], "end": ["02/01/2020", "03/01/2020"]},
    )
    command = ("table-profile", "t.csv", *SHOW_ALL)
    unsettled = printed(run_skill(*command, cwd=tmp_path))
    assert "whether the day or the month comes first" in unsettled
    assert "Later than" not in unsettled
    day_first = run_skill(*command, "--date-format", "%d/%m/%Y", cwd=tmp_path)
    assert section(day_first, "Findings") == [["t", "start", "Later than `end`", "2"]]
    month_first = run_skill(*command, "--date-format", "%m/%d/%Y", cwd=tmp_path)
    assert section(month_first, "Findings") == []


def test_table_one_gives_known_statistics(tmp_path: Path) -> None:
    # The expected values are from NumPy.
    write_columns(
        tmp_path / "t.csv",
        {
            "arm": repeated(a=100, b=80),
            "age": [30 + i * 7 % 41 + i // 20 for i in range(180)],
            "stay": [(i * 11 % 23) ** 2 if i % 9 else -999 for i in range(180)],
            "smoker": [1] * 30 + [0] * 70 + ["1.0"] * 40 + ["0.0"] * 40,
            "stage": repeated(I=50, II=30, III=20) + repeated(I=16, II=24, III=40),
        },
    )
    options = ("--by", "ARM", "--median", "stay", "--missing=-999", *SHOW_ALL)
    assert section(run_skill("table-one", "t.csv", *options, cwd=tmp_path), "Table 1") == [
        ["N", "", "180", "100", "80", ""],
        ["age", "mean (SD)", "53.7 (12.2)", "51.7 (12.1)", "56.2 (11.9)", "0.37"],
        [
            "stay",
            "median [IQR]",
            "121.0 [25.0, 289.0]",
            "121.0 [36.0, 289.0]",
            "110.5 [25.0, 264.2]",
            "0.09",
        ],
        ["stay", "(missing)", "20 (11.1%)", "12 (12.0%)", "8 (10.0%)", ""],
        ["smoker", "0", "110 (61.1%)", "70 (70.0%)", "40 (50.0%)", "0.42"],
        ["smoker", "1", "70 (38.9%)", "30 (30.0%)", "40 (50.0%)", ""],
        ["stage", "I", "66 (36.7%)", "50 (50.0%)", "16 (20.0%)", "0.77"],
        ["stage", "II", "54 (30.0%)", "30 (30.0%)", "24 (30.0%)", ""],
        ["stage", "III", "60 (33.3%)", "20 (20.0%)", "40 (50.0%)", ""],
    ]


def test_table_one_gives_the_largest_difference_among_three_groups(tmp_path: Path) -> None:
    scores = [*range(7), *range(1, 8), *range(4, 11)]
    arms = repeated(a=7, b=7, c=7)
    write_columns(tmp_path / "t.csv", {"arm": arms, "score": scores, "drug": arms})
    rows = section(
        run_skill("table-one", "t.csv", "--by", "arm", *SHOW_ALL, cwd=tmp_path), "Table 1"
    )
    assert [row[-1] for row in rows[1:3]] == [f"{4 / (28 / 6) ** 0.5:.2f}", "no overlap"]


def test_table_one_does_not_take_rows_for_people(tmp_path: Path) -> None:
    write_columns(tmp_path / "t.csv", {"patient_id": [7, "7.0", 8] * 10, "sex": "FFM" * 10})
    message = refusal(run_skill("table-one", "t.csv", "--columns", "sex", cwd=tmp_path))
    assert "line 3, repeats a person" in message
    result = run_skill("table-one", "t.csv", "--count-rows", cwd=tmp_path)
    assert "Counts are of rows" in printed(result)
