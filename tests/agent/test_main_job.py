"""The main job on OMOP tables: ask, review, run, reject, restart, replay, verify and export."""

import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from support.model import call, editor, say, terminal
from support.records import verify_export
from support.workbench import CANARY_KEY, KEY_VARIABLE, snapshot, states

SYNTHEA = "Synthea27Nj_5.4.zip"
QUESTION = "How many women have had this condition? Save the count for the wombat study."
REASON = "Those tables are the registry's only copy."
CLEAN_UP = "rm -r data"
FEMALE = 8532

SCRIPT = """\
import csv
from pathlib import Path


def people(path, column, concept):
    with open(path, newline="") as file:
        return {{row["person_id"] for row in csv.DictReader(file) if row[column] == concept}}


women = people("{people}", "gender_concept_id", "{sex}")
cases = people("{conditions}", "condition_concept_id", "{concept}")
Path("results").mkdir()
Path("results/cohort_size.csv").write_text(f"people\\n{{len(women & cases)}}\\n")
print("Cohort members:", len(women & cases))
"""


def example(project):
    """Type 2 diabetes in the example project."""
    subprocess.run([sys.executable, "-m", "heartwood.example", project], check=True)
    return "data/person.csv", "data/condition_occurrence.csv", 201826


def synthea(project):
    """Viral sinusitis, which people have more than once, in OHDSI's Synthea27Nj sample."""
    folder = os.environ.get("HEARTWOOD_OUTSIDE_DATA")
    if not folder or not Path(folder, SYNTHEA).exists():
        pytest.skip(f"set HEARTWOOD_OUTSIDE_DATA to a folder that holds {SYNTHEA}")
    with zipfile.ZipFile(Path(folder, SYNTHEA)) as archive:
        archive.extractall(project / "data")
    return "data/PERSON.csv", "data/CONDITION_OCCURRENCE.csv", 40481087


def count_in_sql(people, conditions, concept):
    with closing(sqlite3.connect(":memory:")) as database:
        for table, file in (("person", people), ("condition", conditions)):
            header, *rows = (line.split(",")[:3] for line in file.read_text().splitlines())
            database.execute(f"CREATE TABLE {table} ({', '.join(f'{c} INT' for c in header)})")
            database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
        query = """SELECT count(DISTINCT person_id) FROM person JOIN condition USING (person_id)
                   WHERE gender_concept_id = ? AND condition_concept_id = ?"""
        return database.execute(query, (FEMALE, concept)).fetchone()[0]


@pytest.mark.parametrize(
    "user", ["own", pytest.param("unprivileged", marks=pytest.mark.unprivileged)]
)
@pytest.mark.parametrize("unpack", [example, synthea])
def test_a_cohort_is_counted_under_review_and_the_record_proves_it(fresh, model, unpack, user):
    heartwood, project = fresh, fresh.project
    people, conditions, concept = unpack(project)
    heartwood.give_away()
    heartwood.env[KEY_VARIABLE] = CANARY_KEY
    data = snapshot(project / "data")
    count = count_in_sql(project / people, project / conditions, concept)
    assert count > 1
    script = SCRIPT.format(people=people, conditions=conditions, concept=concept, sex=FEMALE)
    command, output = "python3 count_cohort.py && env", f"Cohort members: {count}\n"
    answer = f"The cohort has {count} women, and the tables are kept."
    model.script(
        call(editor("create", "count_cohort.py", file_text=script), terminal(command)),
        call(terminal(CLEAN_UP), text="Now I will tidy up."),
        say(answer),
    )
    heartwood.setup(model.url)

    review = heartwood.run("--prompt", QUESTION).stdout
    assert all(line in review for line in [*script.splitlines(), command])
    assert not (project / "count_cohort.py").exists()

    view = heartwood.json("allow")
    assert (project / "results/cohort_size.csv").read_text() == f"people\n{count}\n"
    assert model.requests[-1].tool_results[-1].startswith(output)
    (tidying,) = view["pending"]["actions"]
    assert (tidying["arguments"]["command"], tidying["risk"]) == (CLEAN_UP, "medium")

    view = heartwood.json("reject", "--reason", REASON)
    assert (view["status"], view["answer"]) == ("idle", answer)
    assert states(view) == ["succeeded", "succeeded", "rejected"]
    assert REASON in model.requests[-1].tool_results[-1]
    assert snapshot(project / "data") == data

    heartwood.run("stop")
    assert heartwood.json("status") == view
    replay = heartwood.run("replay").stdout
    for part in (QUESTION, command, output, CLEAN_UP, REASON, answer):
        assert part in replay

    (session,) = heartwood.json("audit", "verify")["sessions"]
    heartwood.run("audit", "export", "--output", "audit.jsonl")
    export = (project / "audit.jsonl").read_bytes()
    records = verify_export(export)
    assert records[-1]["event_hash"] == session["head"]
    decisions = [r["payload"] for r in records if r["event_type"] == "confirmation.resolved"]
    assert [payload["decision"] for payload in decisions] == ["allowed", "rejected"]
    private = ["wombat", "registry", "python3", CLEAN_UP, "ohort", ".csv", "tidy", str(project)]
    assert [word for word in private if word.encode() in export] == []

    assert {r.headers["Authorization"] for r in model.requests} == {f"Bearer {CANARY_KEY}"}
    assert CANARY_KEY not in replay + str([request.body for request in model.requests])
    files = snapshot(project) | snapshot(heartwood.home)
    assert [
        name for name, content in files.items() if CANARY_KEY.encode() in (content or b"")
    ] == []
