"""What all the bundled Skills share: their instructions, reading, output and discretion."""

import csv
import gzip
import re
import shlex
import zipfile
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import pytest

from support.bundled import (
    BUNDLED,
    SCRIPTS,
    SHOW_ALL,
    printed,
    refusal,
    repeated,
    run_skill,
    section,
    write_columns,
    write_table,
)

DAYS = [date(2020, 1, 1) + timedelta(9 * i) for i in range(60)]
CLEAN = "person_id,site,weight,start_date,end_date\n" + "".join(
    f"{8500 + i},{('Zürich', 'Lyon')[i % 2]},{f'{60 + i / 4:.2f}' if i % 10 else ''},"
    f"{day},{day + timedelta(40 if i % 3 else -40)}\n"
    for i, day in enumerate(DAYS)
)


def dated(spelling: str) -> Callable[[str], bytes]:
    def respell(match: re.Match[str]) -> str:
        return date.fromisoformat(match[0]).strftime(spelling)

    return lambda text: re.sub(r"\d{4}-\d\d-\d\d", respell, text).encode()


SAVED_AS: dict[str, Callable[[str], bytes]] = {
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16-tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "windows-1252-pipes": lambda text: text.replace(",", "|").encode("cp1252"),
    "decimal-commas": lambda text: ("sep=;\n" + text.translate({44: ";", 46: ","})).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "title-and-blanks": lambda text: ("Export,,,,\n\n" + text.replace("\n", "\n\n,,,,\n")).encode(),
    "na-and-float-ids": lambda text: re.sub(
        r"(?m)^\d+", r"\g<0>.0", text.replace(",,", ",NA,")
    ).encode(),
    "day-first": dated("%d.%m.%Y"),
    "month-first-with-time": dated("%m/%d/%Y 1:30 PM"),
    "month-names": dated("%d%b%Y"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_instructions_are_short_and_name_real_options(name: str, tmp_path: Path) -> None:
    _, front, body = (BUNDLED / name / "SKILL.md").read_text().split("---\n", 2)
    fields = dict(re.findall(r"(?m)^ *([\w.-]+): (.+)$", front))
    assert fields["name"] == name
    assert len(fields["description"]) <= 90
    assert fields["heartwood.entrypoint"] == f'"scripts/{SCRIPTS[name]}"'
    assert len(body.encode()) <= 1800
    assert "!`" not in body
    assert f'python3 "$HEARTWOOD_SKILLS/{name}/scripts/{SCRIPTS[name]}" ' in body
    offered = re.findall(r"--[a-z-]+", printed(run_skill(name, "--help", cwd=tmp_path)))
    assert set(re.findall(r"--[a-z-]+", body)) <= set(offered)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form: str, tmp_path: Path) -> None:
    name = "VISITS.CSV.GZ" if form == "gzip" else "Visits.csv"
    (tmp_path / name).write_bytes(SAVED_AS[form](CLEAN))
    profile = run_skill("table-profile", ".", *SHOW_ALL, cwd=tmp_path)
    assert section(profile, "Tables") == [["visits", "60", "5", "person_id"]]
    assert section(profile, "Findings") == [["visits", "start_date", "Later than `end_date`", "20"]]
    assert section(run_skill("table-one", name, *SHOW_ALL, cwd=tmp_path), "Table 1") == [
        ["N", "", "60"],
        ["site", "Lyon", "30 (50.0%)"],
        ["site", "Zürich", "30 (50.0%)"],
        ["weight", "mean (SD)", "67.5 (4.4)"],
        ["weight", "(missing)", "6 (10.0%)"],
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header row and no data"),
        (b"PK\x03\x04\0\0CANARY", "is not text"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged or cut short"),
        (b"name,age\nCANARY,1\nCANARY,2,3\n", "line 3 of `t.csv` has 3 cells"),
        (b'name,age\nCANARY,1\n"CANARY,2\nx,3\n', "line 3 of `t.csv` has a stray quotation"),
        (b"name,age\nCANARY,1\nTotal,1\n", "line 3 of `t.csv` is a row of totals"),
        (b"CANARY,51\nBo,62\n", "line 1 of `t.csv` does not look like a header"),
        (b"CANARY,NA\nBo,62\nCy,40\n", "does not look like a header"),
        (b"CANARY,Oslo\nBo,Rome\n", "does not look like a header"),
        (b"CANARY,F,pending\nBo,F,62\nCy,M,40\n", "does not look like a header"),
        (b"CANARY7,pending\nCANARY8,62\n", "does not look like a header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_cause(content: bytes, cause: str, tmp_path: Path) -> None:
    (tmp_path / "t.csv").write_bytes(content)
    message = refusal(run_skill("table-profile", "t.csv", cwd=tmp_path))
    assert cause in message
    assert "CANARY" not in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv", "cannot read `absent.csv`"),
        ("book.xlsx", "save or export it as CSV"),
        ("broken.zip", "damaged"),
        ("huge.csv", "larger than the limit of 2 GB"),
        ("t.csv --by arm", "has no column `arm`"),
        ("t.csv --suppress-up-to=-1", "expected a whole number"),
        ("t.csv --date-format dd/mm/yyyy", "`--date-format` does not describe"),
        ("t.csv --output t.csv/below.csv", "cannot write"),
    ],
)
def test_a_bad_command_is_refused_by_cause(arguments: str, cause: str, tmp_path: Path) -> None:
    for name in ("t.csv", "book.xlsx", "broken.zip"):
        (tmp_path / name).write_bytes(CLEAN.encode())
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.write(CLEAN.encode() * 20)
        sparse.truncate(3 * 10**9)
    assert cause in refusal(run_skill("table-one", *shlex.split(arguments), cwd=tmp_path))
    (tmp_path / "huge.csv").unlink()


def test_names_that_look_like_data_are_taken_when_vouched_for(tmp_path: Path) -> None:
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("export/t.csv", "Counts\n2019,2020\n1,2\n")
    result = run_skill("table-profile", "t.zip", "--header-line", "2", *SHOW_ALL, cwd=tmp_path)
    assert [row[1] for row in section(result, "Columns")] == ["2019", "2020"]


def test_a_mark_that_could_mean_thousands_is_not_guessed(tmp_path: Path) -> None:
    write_columns(tmp_path / "t.csv", {"arm": "a" * 6, "cost": [f"{i},000" for i in range(1, 7)]})
    command = ("table-one", "t.csv", "--columns", "cost", *SHOW_ALL)
    assert "--decimal" in refusal(run_skill(*command, cwd=tmp_path))
    for mark, mean in (("point", "3500.0 (1870.8)"), ("comma", "3.5 (1.9)")):
        assert mean in printed(run_skill(*command, "--decimal", mark, cwd=tmp_path))


def test_text_stays_text_in_markdown_and_in_spreadsheets(tmp_path: Path) -> None:
    levels = ["=1+1", "@x", "a|b\n\x1b[31m", "![x](y)<b>"]
    write_columns(tmp_path / "t.csv", {"+dose|mg": levels * 25, "change": range(-200, 0, 2)})
    result = run_skill("table-one", "t.csv", "--output", "results/one.csv", cwd=tmp_path)
    assert [row[:2] for row in section(result, "Table 1")[1:5]] == [
        [r"+dose\|mg", level] for level in (r"![x\](y)\<b>", "=1+1", "@x", r"a\|b\n\x1b[31m")
    ]
    with (tmp_path / "results/one.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[3:] == [
            ["'+dose|mg", "'=1+1", "25 (25.0%)"],
            ["'+dose|mg", "'@x", "25 (25.0%)"],
            ["'+dose|mg", r"a|b\n\x1b[31m", "25 (25.0%)"],
            ["change", "mean (SD)", "'-101.0 (58.0)"],
        ]


@pytest.mark.parametrize("output", ["columns.csv", "link.csv", "new/../columns.csv", "."])
def test_output_never_overwrites_an_input(output: str, tmp_path: Path) -> None:
    (tmp_path / "columns.csv").write_bytes(CLEAN.encode())
    (tmp_path / "link.csv").symlink_to("columns.csv")
    result = run_skill("table-profile", "columns.csv", "--output", output, cwd=tmp_path)
    assert "would overwrite the input" in refusal(result)
    assert (tmp_path / "columns.csv").read_bytes() == CLEAN.encode()
    assert not (tmp_path / "tables.csv").exists()


@pytest.fixture(scope="module")
def canaries(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Every column holds `CANARY`, or a value with 7351 or 1931 in it, that must not be shown."""
    folder, rows = tmp_path_factory.mktemp("canaries"), range(240)
    columns = {
        "person_id": [7351000 + i for i in rows],
        "gender_concept_id": [7351] + [8507] * 239,
        "year_of_birth": [1931] + [1960 + i % 30 for i in rows[1:]],
        "race_concept_id": [73511] * 20 + [8527] * 220,
        "last_name": repeated(CANARYa=120, CANARYb=120),
        "token": [f"CANARY{i}" for i in rows],
        "story": [f"CANARY said {i}" for i in rows],
        "comment": repeated(CANARYc=120, CANARYd=120),
        "disease": repeated(CANARY=20, flu=220),
        "dirty": ["CANARY", *rows[1:]],
        "peak": [7351.5] + [i % 50 for i in rows[1:]],
        "seen_date": ["1931-07-03", "1931-02-30", *DAYS * 4][:240],
        "event": [i % 2 for i in rows],
    }
    write_columns(folder / "person.csv", columns)
    concepts = [["concept_id", "concept_name"], [7351, "CANARY"], [73511, "CANARY"], [1, "flu"]]
    write_table(folder / "concept.csv", [*concepts, [73512, "CANARY flu"]])
    write_columns(
        folder / "condition_occurrence.csv",
        {
            "person_id": columns["person_id"],
            "condition_concept_id": [73512] * 20 + [1] * 220,
            "condition_start_date": DAYS * 4,
        },
    )
    header = ["person_id", "drug_concept_id", "drug_exposure_start_date"]
    write_table(folder / "drug_exposure.csv", [header, [7351000, 1, "CANARY"]])
    return folder


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("table-profile .", 0),
        ("table-one person.csv --median peak year_of_birth", 0),
        ("table-one person.csv --by disease", 0),
        ("table-one person.csv --by event --categorical peak", 0),
        ("table-one person.csv --by last_name", 64),
        ("table-one person.csv --categorical token", 64),
        ("table-one person.csv --columns dirty", 64),
        ("omop-cohort-summary . --condition flu", 0),
        ("omop-cohort-summary . --drug 1", 64),
        ("baseline-model person.csv --outcome event --exclude dirty", 0),
        ("baseline-model person.csv --outcome disease --features peak", 0),
        ("baseline-model person.csv --outcome story", 64),
        ("baseline-model person.csv --outcome event --split-column token", 64),
        ("baseline-model person.csv --outcome event --features peak --index-date seen_date", 64),
    ],
)
def test_no_value_is_shown(command: str, status: int, canaries: Path, tmp_path: Path) -> None:
    result = run_skill(*command.split(), "--output", "out", cwd=_copy(canaries, tmp_path))
    saved = [path.read_text(encoding="utf-8") for path in tmp_path.glob("out/*")]
    assert bool(saved) == (status == 0)
    shown = refusal(result) if status else printed(result) + "".join(saved)
    assert not re.search("(?i)canary|7351|1931", shown)


def _copy(source: Path, target: Path) -> Path:
    for path in source.iterdir():
        (target / path.name).write_bytes(path.read_bytes())
    return target
