"""The baseline model and its leakage checks."""

import random
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pytest

from support.bundled import SHOW_ALL, Result, printed, refusal, run_skill, section, write_columns

ROWS = range(400)


def study() -> dict[str, list[Any]]:
    draw = random.Random(1).random
    age = [20 + int(70 * draw()) for _ in ROWS]
    # Test rows lie higher, so the scores change if they help to scale or fill the column.
    bmi = [round(18 + 15 * draw() + 10 * (i % 4 == 0), 1) for i in ROWS]
    site = ["abc"[int(3 * draw())] for _ in ROWS]
    risk = [age[i] / 30 + bmi[i] / 10 + (site[i] == "a") + 4 * draw() for i in ROWS]
    index = [date(2020, 1, 1) + timedelta(i) for i in ROWS]
    return {
        "person_id": [1000 + 7 * i for i in ROWS],
        "age": age,
        "bmi": [value if draw() > 0.2 else "" for value in bmi],
        "site": site,
        "index_date": index,
        "lab_date": [day - timedelta(i % 3) for i, day in enumerate(index)],
        "side": ["train" if i % 4 else "test" for i in ROWS],
        "event": [int(value > 7) for value in risk],
        "cost": [round(value, 2) for value in risk],
    }


def model(folder: Path, columns: dict[str, list[Any]], *options: str) -> Result:
    write_columns(folder / "t.csv", columns)
    return run_skill("baseline-model", "t.csv", *options, cwd=folder)


def leakage(folder: Path, columns: dict[str, list[Any]], *options: str) -> dict[str, str]:
    """The checks that did not pass."""
    usual = ("--outcome", "event", "--exclude", "cost", "side", "--index-date", "index_date")
    rows = section(model(folder, columns, *usual, *options), "Leakage")
    assert len(rows) == 6
    return {check: f"{result} {detail}" for check, result, detail in rows if result != "passed"}


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (
            "event",
            [
                ["AUC (95% interval)", "0.643 (0.534 to 0.753)", "0.500"],
                ["Brier", "0.2275", "0.2643"],
            ],
        ),
        ("cost", [["RMSE", "1.378", "1.752"], ["R2", "0.232", "-0.241"]]),
    ],
)
def test_scores_match_scikit_learn(outcome: str, expected: list[list[str]], tmp_path: Path) -> None:
    options = ("--features", "age", "bmi", "site", "--split-column", "side", "--penalty", "30")
    result = model(tmp_path, study(), "--outcome", outcome, *options, *SHOW_ALL)
    assert section(result, "Performance") == expected


def test_the_seed_alone_decides_the_split(tmp_path: Path) -> None:
    options = ("--outcome", "event", "--features", "age")
    first, again, other = (model(tmp_path, study(), *options, "--seed", seed) for seed in "112")
    assert printed(first) == printed(again)
    assert section(first, "Performance") != section(other, "Performance")
    assert [row[1] for row in section(first, "Data")] == ["300", "100"]


def test_clean_data_pass_every_check(tmp_path: Path) -> None:
    assert leakage(tmp_path, study(), "--id", "person_id") == {}


def test_each_leaking_column_is_flagged(tmp_path: Path) -> None:
    columns = study()
    events = columns["event"]
    columns |= {
        "bill": [-100 * event - i % 90 for i, event in enumerate(events)],
        "ward": [(1, 3)[i % 2] if event else 2 for i, event in enumerate(events)],
        "status": ["gone" if event else "here" for event in events],
        "cause": ["xy"[i % 2] if event and i % 3 == 0 else "" for i, event in enumerate(events)],
        "row": list(ROWS),
        "barcode_text": [f"Q{i:x}" for i in ROWS],
        "lab_date": [day + timedelta(i < 30) for i, day in enumerate(columns["index_date"])],
    }
    flagged = leakage(tmp_path, columns, "--id", "person_id")
    assert {check: detail.split(": ")[0] for check, detail in flagged.items()} == {
        "One feature nearly predicts the outcome": "FLAGGED `bill`, `ward`, `status`",
        "Missingness predicts the outcome": "FLAGGED `cause`",
        "Identifier-like features": "FLAGGED `row`, `barcode_text`",
        "Dates after the index date": "FLAGGED `lab_date` (rows",
    }
    assert "(rows: 30)" in flagged["Dates after the index date"]


def test_a_curved_copy_of_a_numeric_outcome_is_flagged(tmp_path: Path) -> None:
    columns = study()
    columns["charge"] = [round(10**cost) for cost in columns["cost"]]
    result = model(tmp_path, columns, "--outcome", "cost", "--features", "age", "charge")
    assert section(result, "Leakage")[0][1:] == ["FLAGGED", "`charge`: R2 0.9 or more on its own"]


def test_people_and_copies_on_both_sides_are_flagged_until_split_by_id(tmp_path: Path) -> None:
    columns = {name: values * 2 for name, values in study().items()}
    assert {"Same person on both sides", "Duplicate rows on both sides"} <= {
        check for check, detail in leakage(tmp_path, columns).items() if "FLAGGED" in detail
    }
    assert leakage(tmp_path, columns, "--id", "person_id") == {}


def test_rows_that_are_equal_by_chance_are_not_called_copies(tmp_path: Path) -> None:
    found = leakage(tmp_path, study(), "--id", "person_id", "--features", "site", "lab_date")
    assert list(found) == ["Duplicate rows on both sides"]
    assert found["Duplicate rows on both sides"].startswith("not checked")


@pytest.mark.parametrize(("events", "shown"), [(80, "hidden"), (84, "21")])
def test_scores_of_few_events_are_hidden(events: int, shown: str, tmp_path: Path) -> None:
    columns = study() | {"event": ["yes" if i < events else "no" for i in ROWS]}
    result = model(tmp_path, columns, "--outcome", "event", "--features", "age")
    assert section(result, "Data")[1] == ["Test", "100", shown]
    scores = [cell for row in section(result, "Performance") for cell in row[1:]]
    assert [cell == "hidden" for cell in scores] == [shown == "hidden"] * 4


def test_one_of_several_outcomes_is_predicted_when_named(tmp_path: Path) -> None:
    columns, options = study(), ("--outcome", "site", "--features", "age")
    assert "--positive" in refusal(model(tmp_path, columns, *options))
    data = section(model(tmp_path, columns, *options, "--positive", "B"), "Data")
    assert sum(int(row[2]) for row in data) == columns["site"].count("b")
