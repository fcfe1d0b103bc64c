"""The OMOP cohort summary, against the same questions asked in SQL."""

import csv
import io
import os
import shlex
import shutil
import sqlite3
import statistics
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest

from support.bundled import SHOW_ALL, Result, printed, refusal, run_skill, section, write_table

SYNTHEA = "Synthea27Nj_5.4.zip"
TABLES = (
    *("person", "observation_period", "concept", "concept_ancestor"),
    *("condition_occurrence", "drug_exposure", "procedure_occurrence", "measurement"),
)
FACTS = """
    WITH entry AS ({entry}),
    first AS (SELECT person_id, min(day) AS day, count(DISTINCT day) AS days FROM entry GROUP BY 1)
    SELECT days, gender_concept_id AS gender,
        (strftime('%Y%m%d', day) - year_of_birth * 10000 - month_of_birth * 100 - day_of_birth)
            / 10000 AS age,
        julianday(day) - julianday(observation_period_start_date) AS before,
        julianday(observation_period_end_date) - julianday(day) AS after,
        person_id, day
    FROM first JOIN person USING (person_id) LEFT JOIN observation_period USING (person_id)
"""
NAMED = "(SELECT concept_id FROM concept WHERE concept_name LIKE '%{}%')"
CONDITIONS = "SELECT person_id, condition_start_date AS day FROM condition_occurrence"
DRUGS = "SELECT person_id, drug_exposure_start_date AS day FROM drug_exposure"
PROCEDURES = "SELECT person_id, procedure_date AS day FROM procedure_occurrence"
MEASUREMENTS = "SELECT person_id, measurement_date AS day FROM measurement"


class Question(NamedTuple):
    options: str
    entry: str
    steps: list[str]


def lacks(records: str, when: str = "r.day <= facts.day") -> str:
    return (
        f"NOT EXISTS (SELECT 1 FROM ({records}) r WHERE r.person_id = facts.person_id AND {when})"
    )


QUESTIONS = {
    "example": [
        Question(
            "--condition 'type 2 diabetes' --drug 1308216 --min-occurrences 3 --min-age 45 "
            "--max-age 79 --sex female --prior-days 30 --follow-up-days 1000 "
            "--exclude-condition hyperlipidemia",
            f"{CONDITIONS} WHERE condition_concept_id = 201826 "
            f"UNION {DRUGS} WHERE drug_concept_id = 1308216",
            [
                *("days >= 3", "age BETWEEN 45 AND 79", "gender = 8532"),
                *("before >= 30", "after >= 1000"),
                lacks(f"{CONDITIONS} WHERE condition_concept_id = 432867"),
            ],
        ),
        Question(
            "--measurement 3004410,3027114 --exclude-drug metformin --exclude-ever",
            f"{MEASUREMENTS} WHERE measurement_concept_id IN (3004410, 3027114)",
            [lacks(f"{DRUGS} WHERE drug_concept_id = 1503297", "1")],
        ),
    ],
    "synthea": [
        Question(
            "--condition sinusitis --min-occurrences 2 --min-age 10 --sex male "
            "--follow-up-days 3000",
            f"{CONDITIONS} WHERE condition_concept_id IN {NAMED.format('sinusitis')}",
            ["days >= 2", "age >= 10", "gender = 8507", "after >= 3000"],
        ),
        Question(
            "--procedure 762506 --max-age 40 --exclude-drug acetaminophen",
            f"{PROCEDURES} WHERE procedure_concept_id = 762506",
            [
                "age <= 40",
                lacks(f"{DRUGS} WHERE drug_concept_id IN {NAMED.format('acetaminophen')}"),
            ],
        ),
    ],
}


class Export(NamedTuple):
    questions: list[Question]
    original: Path
    resaved: Path
    database: sqlite3.Connection


@pytest.fixture(scope="module", params=QUESTIONS)
def export(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Export]:
    if request.param == "synthea":
        if not (outside := os.environ.get("HEARTWOOD_OUTSIDE_DATA")):
            pytest.skip(f"set HEARTWOOD_OUTSIDE_DATA to a folder that holds {SYNTHEA}")
        original = Path(shutil.copy(Path(outside) / SYNTHEA, tmp_path_factory.mktemp("synthea")))
        with zipfile.ZipFile(original) as archive:
            texts = {name: archive.read(f"{name.upper()}.csv").decode() for name in TABLES}
    else:
        project = tmp_path_factory.mktemp("example")
        command = [sys.executable, "-m", "heartwood.example", str(project), "--people", "600"]
        subprocess.run(command, check=True, capture_output=True)
        original = project / "data"
        texts = {path.stem: path.read_text() for path in original.iterdir() if path.stem in TABLES}

    resaved = tmp_path_factory.mktemp("resaved")
    with closing(sqlite3.connect(":memory:")) as database:
        for name, text in texts.items():
            header, *rows = csv.reader(io.StringIO(text))
            database.execute(f"CREATE TABLE {name} ({', '.join(f'{c} NUMERIC' for c in header)})")
            database.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(header))})", rows)
            with (resaved / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file, delimiter=";").writerows([map(str.upper, header), *rows])
        yield Export(QUESTIONS[request.param], original, resaved, database)


def cohort(path: Path, options: str = "") -> Result:
    folder, name = (path, ".") if path.is_dir() else (path.parent, path.name)
    return run_skill("omop-cohort-summary", name, *shlex.split(options), cwd=folder)


def people(result: Result) -> list[str]:
    return [row[1] for row in section(result, "Attrition")]


@pytest.mark.parametrize("number", [0, 1])
def test_counts_match_sql(number: int, export: Export) -> None:
    options, entry, steps = export.questions[number]
    query = export.database.execute
    expected = [query("SELECT count(*) FROM person").fetchone()[0]]
    for count in range(len(steps) + 1):
        where = " AND ".join(["1", *steps[:count]])
        kept = query(
            f"SELECT age FROM ({FACTS.format(entry=entry)}) facts WHERE {where}"
        ).fetchall()
        expected.append(len(kept))
    assert expected == sorted(set(expected), reverse=True), "every step should remove someone"
    ages = [age for (age,) in kept]

    result = cohort(export.original, f"{options} {shlex.join(SHOW_ALL)}")
    assert people(result) == list(map(str, expected))
    mean, deviation = section(result, "Demographics")[0][2].strip(")").split(" (")
    assert float(mean) == pytest.approx(statistics.mean(ages), abs=0.051)
    assert float(deviation) == pytest.approx(statistics.stdev(ages), abs=0.051)
    assert "Descendant concepts are NOT included" in result.stdout
    assert printed(cohort(export.resaved, f"{options} {shlex.join(SHOW_ALL)}")) == result.stdout


def test_no_criteria_describe_everyone(export: Export) -> None:
    total, women, white = export.database.execute(
        "SELECT count(*), sum(gender_concept_id = 8532), sum(race_concept_id = 8527) FROM person"
    ).fetchone()
    result = cohort(export.original, shlex.join(SHOW_ALL))
    assert people(result) == [str(total)]
    rows = section(result, "Demographics")
    assert ["Sex", "Female", f"{women} ({women / total:.1%})"] in rows
    assert ["Race", "White", f"{white} ({white / total:.1%})"] in rows


@pytest.fixture
def small(tmp_path: Path) -> Path:
    """200 people born on 2 March 1980. Concept 1 has 100 of them, and its descendant 2 has 50."""
    header = "person_id gender_concept_id year_of_birth month_of_birth day_of_birth"
    persons = [[i, 8507 if i < 5 else "8532.0", 1980, 3, 2] for i in range(200)]
    write_table(tmp_path / "person.csv", [header.split(), *persons])
    write_conditions(tmp_path, ["2020-03-01"] * 30 + ["2020-03-02"] * 120)
    header = "person_id observation_period_start_date observation_period_end_date"
    spans = [("2000-01-01", "2010-01-01"), ("2020-02-21", "2020-03-12")]
    periods = [[i, *span] for i in range(200) for span in spans]
    write_table(tmp_path / "observation_period.csv", [header.split(), *periods])
    ancestors = [["ancestor_concept_id", "descendant_concept_id"], [1, 2]]
    write_table(tmp_path / "concept_ancestor.csv", ancestors)
    (tmp_path / "CONCEPT.csv").write_text(
        'concept_id\tconcept_name\tdomain_id\n1\t"Brittle" asthma\tCondition\n'
        "2\tWheeze\tCondition\n3\tRash\tDrug\n"
    )
    return tmp_path


def write_conditions(folder: Path, days: list[str]) -> None:
    header = ["person_id", "condition_concept_id", "condition_start_date"]
    rows = [[f"{i}.0", 1 + (i >= 100), day] for i, day in enumerate(days)]
    write_table(folder / "condition_occurrence.csv", [header, *rows])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--condition asthma", "200 150"),
        ("--condition asthma --no-descendants", "200 100"),
        ("--condition 1 --min-age 40", "200 150 120"),
        ("--condition 1 --prior-days 10 --follow-up-days 10", "200 150 120 120"),
        ("--condition 1 --follow-up-days 11", "200 150 30"),
        ("--exclude-condition 2", "200 150"),
        ("--condition 99", "200 0"),
        # 5 men leave, so the counts on either side of them cannot both be shown.
        ("--condition 1 --sex female", "200 hidden 145"),
        ("--condition 1 --sex male", "200 150 hidden"),
    ],
)
def test_criteria_at_their_edges(options: str, expected: str, small: Path) -> None:
    rows = section(cohort(small, options), "Attrition")
    assert [row[1] for row in rows] == expected.split()
    assert not {"5", "145"} & {row[2] for row in rows}


def test_a_small_cohort_is_not_described(small: Path) -> None:
    assert section(cohort(small, "--sex male"), "Demographics") == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--condition rash", "no name in the `concept` table matches"),
        ("--condition type 2 diabetes", "put a name in quotes"),
        ("--drug 1", "has no `drug_exposure` table"),
        ("--prior-days 365", "need a record that people enter with"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(
    options: str, cause: str, small: Path
) -> None:
    assert cause in refusal(cohort(small, options))


def test_day_and_month_are_settled_by_the_column_or_by_the_option(small: Path) -> None:
    options, days = "--condition 1 --no-descendants --min-age 40", ["01/04/2020"] * 100
    write_conditions(small, days)
    assert "whether the day or the month comes first" in refusal(cohort(small, options))
    assert people(cohort(small, f"{options} --date-format %m/%d/%Y"))[-1] == "0"
    # The row that settles it is of another concept.
    write_conditions(small, [*days, "13/04/2020"])
    assert people(cohort(small, options))[-1] == "100"
