"""`python -m heartwood.example` makes a project whose tables a researcher could believe."""

import csv
import hashlib
import os
import resource
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

COLUMN_COUNTS = {
    "concept": 10,
    "condition_occurrence": 16,
    "death": 7,
    "drug_exposure": 23,
    "measurement": 23,
    "observation_period": 5,
    "person": 18,
    "visit_occurrence": 17,
}
EVENT_DATES = {
    "condition_occurrence": ("condition_start_date", "condition_end_date"),
    "drug_exposure": ("drug_exposure_start_date", "drug_exposure_end_date"),
    "measurement": ("measurement_date", "measurement_date"),
    "visit_occurrence": ("visit_start_date", "visit_end_date"),
}
DIABETES = 201826
CYSTIC_FIBROSIS = 441267
METFORMIN = 1503297
HBA1C = 3004410


def run(*arguments: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "heartwood.example", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def make(folder: Path, *arguments: str) -> Path:
    result = run(folder, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return folder


def assert_refused(result: subprocess.CompletedProcess[str], reason: str) -> None:
    assert (result.returncode, result.stdout) == (64, "")
    error, blank, hint = result.stderr.splitlines()
    assert error.startswith("error: ")
    assert reason in error
    assert error.endswith(" [HW-EXAMPLE-001]")
    assert blank == ""
    assert hint.startswith("hint: ")


def digest(project: Path) -> str:
    tables = sorted((project / "data").iterdir())
    return hashlib.sha256(b"".join(table.read_bytes() for table in tables)).hexdigest()


def columns(db: sqlite3.Connection, table: str) -> list[str]:
    return [row[1] for row in db.execute(f"PRAGMA table_info({table})")]


def value(db: sqlite3.Connection, query: str) -> Any:
    return db.execute(query).fetchone()[0]


@pytest.fixture(scope="module")
def example(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return make(tmp_path_factory.mktemp("example") / "project")


@pytest.fixture(scope="module")
def db(example: Path) -> Iterator[sqlite3.Connection]:
    """The default tables, with NULL for an empty field, and each diabetes diagnosis."""
    with closing(sqlite3.connect(":memory:")) as db:
        for path in (example / "data").iterdir():
            with path.open(newline="", encoding="utf-8") as file:
                header, *rows = csv.reader(file)
            db.execute(f"CREATE TABLE {path.stem} ({', '.join(f'{c} NUMERIC' for c in header)})")
            marks = ", ".join("nullif(?, '')" for _ in header)
            db.executemany(f"INSERT INTO {path.stem} VALUES ({marks})", rows)
        db.execute(
            f"""CREATE TABLE diabetes AS SELECT person_id, condition_start_date AS onset
            FROM condition_occurrence WHERE condition_concept_id = {DIABETES}"""
        )
        yield db


def test_the_project_holds_a_readme_notes_and_tables(example: Path) -> None:
    files = {str(path.relative_to(example)) for path in example.rglob("*") if path.is_file()}
    assert files == {
        "README.md",
        "AGENTS.md",
        "ask.ipynb",
        *(f"data/{name}.csv" for name in COLUMN_COUNTS),
    }


def test_the_notes_are_short_and_name_only_real_columns(
    example: Path, db: sqlite3.Connection
) -> None:
    notes = (example / "AGENTS.md").read_text()
    assert len(notes.split()) < 120
    assert "`results/`" in notes
    for table in COLUMN_COUNTS:
        (line,) = (line for line in notes.splitlines() if line.startswith(f"- `{table}.csv`"))
        named = {name for name in line.split("`")[3::2] if "*" not in name}
        assert named <= set(columns(db, table))


def test_tables_have_as_many_columns_as_cdm_5_4(db: sqlite3.Connection) -> None:
    assert {table: len(columns(db, table)) for table in COLUMN_COUNTS} == COLUMN_COUNTS


def test_there_are_3000_people_each_observed_once(db: sqlite3.Connection) -> None:
    assert value(db, "SELECT count(*) FROM person") == 3000
    assert (
        value(db, "SELECT count(*) FROM person JOIN observation_period USING (person_id)") == 3000
    )


@pytest.mark.parametrize("table", COLUMN_COUNTS)
def test_keys_are_unique_and_join(db: sqlite3.Connection, table: str) -> None:
    names = columns(db, table)
    assert value(db, f"SELECT count(*) > 0 AND count(*) = count(DISTINCT {names[0]}) FROM {table}")
    for name in names:
        for target in ("person", "visit_occurrence", "concept"):
            if name.endswith(f"{target}_id"):
                known = f"SELECT {target}_id FROM {target}"
                assert value(db, f"SELECT count(*) FROM {table} WHERE {name} NOT IN ({known})") == 0


@pytest.mark.parametrize("table", EVENT_DATES)
def test_events_lie_in_the_observation_period_and_start_before_death(
    db: sqlite3.Connection, table: str
) -> None:
    start, end = EVENT_DATES[table]
    strays = f"""SELECT count(*) FROM {table}
        JOIN observation_period USING (person_id) LEFT JOIN death USING (person_id)
        WHERE {start} NOT BETWEEN observation_period_start_date AND observation_period_end_date
        OR {end} NOT BETWEEN {start} AND observation_period_end_date
        OR {start} >= death_date OR observation_period_end_date != death_date"""
    assert value(db, strays) == 0


@pytest.mark.parametrize("table", ["condition_occurrence", "drug_exposure", "measurement"])
def test_events_start_during_a_visit_of_the_same_person(db: sqlite3.Connection, table: str) -> None:
    matched = f"""SELECT count(*) FROM {table}
        JOIN visit_occurrence USING (visit_occurrence_id, person_id)
        WHERE {EVENT_DATES[table][0]} BETWEEN visit_start_date AND visit_end_date"""
    assert value(db, matched) == value(db, f"SELECT count(*) FROM {table}")


@pytest.mark.parametrize("outcome", ["diabetes", "death"])
def test_diabetes_and_death_rise_with_age(db: sqlite3.Connection, outcome: str) -> None:
    young, middle, old = (
        value(
            db,
            f"""SELECT avg(person_id IN (SELECT person_id FROM {outcome})) FROM person
            WHERE 2020 - year_of_birth BETWEEN {ages}""",
        )
        for ages in ("0 AND 39", "40 AND 64", "65 AND 120")
    )
    assert young < middle < old < 0.4


def test_metformin_follows_a_diagnosis_of_diabetes(db: sqlite3.Connection) -> None:
    share = f"""SELECT avg(coalesce(onset <= drug_exposure_start_date, 0))
        FROM drug_exposure LEFT JOIN diabetes USING (person_id)
        WHERE drug_concept_id = {METFORMIN}"""
    assert value(db, share) == 1


def test_hba1c_is_high_in_diabetes_and_lower_on_metformin(db: sqlite3.Connection) -> None:
    means = f"""SELECT avg(value_as_number) FROM measurement
        LEFT JOIN diabetes USING (person_id)
        LEFT JOIN (
            SELECT person_id, min(drug_exposure_start_date) AS treated FROM drug_exposure
            WHERE drug_concept_id = {METFORMIN} GROUP BY person_id
        ) USING (person_id)
        WHERE measurement_concept_id = {HBA1C}
        GROUP BY coalesce(onset <= measurement_date, 0) + coalesce(treated < measurement_date, 0)
        ORDER BY coalesce(onset <= measurement_date, 0) + coalesce(treated < measurement_date, 0)"""
    healthy, untreated, treated = (mean for (mean,) in db.execute(means))
    assert healthy < 5.7
    assert 6.5 < treated < untreated


def test_one_condition_is_rare_enough_for_a_small_cell(db: sqlite3.Connection) -> None:
    rare = """SELECT condition_concept_id FROM condition_occurrence
        GROUP BY 1 HAVING count(DISTINCT person_id) <= 10"""
    assert db.execute(rare).fetchall() == [(CYSTIC_FIBROSIS,)]


def test_the_default_tables_are_the_same_bytes_everywhere(example: Path) -> None:
    assert digest(example) == "f0efd30c8a075194daedd803abaa56aae76edce69b61f6ef6cd16442de3ac288"


def test_the_seed_decides_the_tables(tmp_path: Path) -> None:
    first, again, other = (
        digest(make(tmp_path / name, "--people", "20", "--seed", seed))
        for name, seed in (("first", "7"), ("again", "7"), ("other", "8"))
    )
    assert first == again != other


@pytest.mark.parametrize("name", [".", "new/and nested", "caf\udce9"])
def test_an_empty_or_new_folder_is_filled(tmp_path: Path, name: str) -> None:
    project = make(tmp_path / name, "--people", "1")
    assert len((project / "data" / "person.csv").read_text().splitlines()) == 2


def test_a_folder_that_is_not_empty_is_refused_and_untouched(tmp_path: Path) -> None:
    (tmp_path / "README.md").write_text("mine")
    assert_refused(run(tmp_path), "is not empty")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"README.md": "mine"}


def test_a_file_is_refused_as_the_folder_or_above_it(tmp_path: Path) -> None:
    file = tmp_path / "notes.txt"
    file.write_text("mine")
    assert_refused(run(file), "is not a folder")
    assert_refused(run(file / "project"), "cannot write")
    assert file.read_text() == "mine"


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write to a read-only folder")
def test_a_read_only_place_is_refused(tmp_path: Path) -> None:
    (tmp_path / "locked").mkdir(mode=0o500)
    assert_refused(run(tmp_path / "locked" / "project"), "cannot write")


def test_running_out_of_room_is_refused_and_leaves_nothing(tmp_path: Path) -> None:
    def limit_file_size() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert_refused(run(tmp_path / "new" / "project", preexec_fn=limit_file_size), "cannot write")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("option", "number"),
    [
        *(("--people", number) for number in ("0", "-5", "100001", "2.5", "many", "")),
        *(("--seed", number) for number in ("-1", "4294967296", "lucky")),
    ],
)
def test_a_silly_number_is_refused(tmp_path: Path, option: str, number: str) -> None:
    assert_refused(run(tmp_path / "project", option, number), option)
    assert list(tmp_path.iterdir()) == []
