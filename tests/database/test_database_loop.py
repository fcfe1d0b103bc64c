"""From a question about a database to a released answer, in both engines."""

import datetime
import json
from decimal import Decimal

import pytest

from heartwood import Session
from support import cohort_sql
from support.data import kinds, leaked, reviewed
from support.databases import (
    READ,
    allowed,
    answered,
    invented_result,
    lookup,
    query,
    real_result,
    run_query,
)
from support.model import call, editor, say
from support.real import data_run, datasets, outputs, release, rested, runs
from support.study import exported, payloads

BLEEDS = f"""{READ}
people = read("cohort")
with open(os.environ["HEARTWOOD_OUTPUT"] + "/bleeds.csv", "w") as table:
    table.write("group,n\\n")
    table.write(f"bleed,{{sum(it['had_bleed'] for it in people)}}\\n")
    table.write(f"none,{{sum(not it['had_bleed'] for it in people)}}\\n")
"""
BY_SITE = "SELECT site, COUNT(DISTINCT person_id) AS n_people FROM member GROUP BY site ORDER BY 2"


def test_a_cohort_is_built_in_sql_analysed_in_python_released_and_reproduced(study, model, eunomia):
    eunomia.declare(study, "--reference", "concept")
    sql, expected = cohort_sql.statements(eunomia.dialect)["cohort"], cohort_sql.expected()
    model.script(
        call(lookup(table="concept", column="concept_name", text="gastrointestinal Hemorrhage")),
        call(
            query(sql, "cohort"),
            editor("create", "bleeds.py", file_text=BLEEDS),
            data_run("python bleeds.py"),
        ),
        say("Here is the answer."),
    )
    shown = study.ask("How many bleed after acetaminophen?")["pending"]["actions"][0]["preview"]
    assert "Gastrointestinal hemorrhage | 192671" in model.requests[1].tool_results[0]
    assert shown["command"] == sql
    assert {"person", "drug_exposure"} < set(shown["query"]["tables"])
    assert (shown["query"]["cost"] is None) == eunomia.is_postgres
    assert study.json("allow")["quarantined"] == [3]

    rows = [tuple(row.values()) for row in real_result(study, "cohort").to_pylist()]
    assert sorted(rows) == expected["cohort"]
    release(study, runs(study)[0], "bleeds.csv", flags=())
    assert rested(study)["answer"] == "Here is the answer."
    bleeds = sum(row[3] for row in rows)
    assert f"| bleed,{bleeds}" in model.requests[2].messages[-1]["content"]
    assert len(model.requests) == 3
    sent = b"".join(request.raw for request in model.requests).decode()
    assert [day for _, day, *_ in rows if str(day) in sent and day.year > 1970] == []
    assert f"{len(rows)} rows" not in sent

    steps = study.json("why", "released/bleeds.csv")["steps"]
    assert [step["command"] for step in steps] == [sql, "python bleeds.py"]
    assert study.json("reproduce", "released/bleeds.csv")["matches"]
    assert study.json("audit", "verify")["valid"]


def test_a_summary_goes_to_release_through_the_checks_and_wakes_the_agent(study, model, eunomia):
    eunomia.declare(study)
    _, run = allowed(study, model, query(cohort_sql.statements(eunomia.dialect)["attrition"]))
    assert study.json("status")["quarantined"] == [1]
    counts = [
        int(line.split(",")[1]) for line in outputs(study, run)["result.csv"].split("\n")[1:-1]
    ]
    assert counts == cohort_sql.expected()["attrition"]
    assert reviewed(study)["result.csv"]["verdict"] == "clear"
    assert invented_result(study)["step"] == real_result(study)["step"]
    model.script(say("279 remain."))
    release(study, run, "result.csv", flags=())
    assert rested(study)["answer"] == "279 remain."
    assert "No earlier peptic ulcer,279" in model.requests[-1].messages[-1]["content"]
    assert study.json("reproduce", "released/result.csv")["matches"]


def test_a_summary_that_tells_of_few_has_findings_and_rows_are_not_offered(study, source):
    source.declare(study)
    run_query(study, BY_SITE)
    assert "small-count" in kinds(reviewed(study)["result.csv"])
    # Many rows can be one person's, so the label is looked for like any of their values.
    run_query(study, "SELECT a.surname, COUNT(*) AS n FROM member a, member b GROUP BY 1 LIMIT 3")
    assert reviewed(study)["result.csv"]["verdict"] == "findings"
    run_query(study, "SELECT COUNT(*) AS n, MAX(birth_date) AS latest FROM member")
    assert reviewed(study)["result.csv"]["verdict"] != "clear"
    assert run_query(study, "SELECT surname FROM member LIMIT 3")["outputs"] == []
    assert run_query(study, "SELECT COUNT(*) AS n FROM member GROUP BY person_id")["outputs"] == []


BY_NAME = "SELECT surname AS label, COUNT(DISTINCT person_id) AS people"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT label, n FROM ({BY_NAME}, COUNT(*) + 50 AS n FROM member GROUP BY 1) g LIMIT 2",
        "SELECT a.surname AS label, COUNT(DISTINCT b.person_id) AS n FROM member a, member b "
        "GROUP BY 1 LIMIT 2",
        "WITH m AS (SELECT MAX(surname) AS last FROM member) "
        "SELECT last, COUNT(DISTINCT person_id) AS n FROM member, m GROUP BY 1",
        "SELECT ROUND(AVG(income)) AS mean_income FROM member WHERE surname = 'Quillfeather3'",
        "SELECT COUNT(*) AS n, ROUND(AVG(income) FILTER (WHERE surname = 'Quillfeather3')) AS mean "
        "FROM member",
        "SELECT COUNT(*) AS n, ROUND(MAX(income)) AS mean_income FROM member",
    ],
)
def test_a_summary_that_may_be_of_one_participant_is_not_clear(study, postgres, sql):
    postgres.declare(study)
    run_query(study, sql)
    assert reviewed(study)["result.csv"]["verdict"] != "clear"


def test_ordinary_summaries_are_clear_whatever_was_asked_before(study, postgres):
    postgres.declare(study, "--reference", "concept")
    run_query(study, "SELECT DISTINCT site FROM member", "sites")
    people = "COUNT(DISTINCT person_id) AS n_people"
    for sql in [
        f"SELECT site, {people} FROM member WHERE site <> 'Zzyzx-North' GROUP BY 1",
        f"SELECT condition_concept_id, {people} FROM condition_occurrence "
        "GROUP BY 1 HAVING COUNT(DISTINCT person_id) > 200 ORDER BY 2 LIMIT 5",
        "SELECT gender_concept_id, COUNT(*) AS n, AVG(year_of_birth) AS mean_year FROM person "
        "GROUP BY 1",
        f"SELECT concept_name, {people} FROM condition_occurrence JOIN concept "
        "ON concept_id = condition_concept_id GROUP BY 1 "
        "HAVING COUNT(DISTINCT person_id) > 200 ORDER BY 2 LIMIT 5",
    ]:
        run_query(study, sql)
        checked = reviewed(study)["result.csv"]
        assert checked["verdict"] == "clear", (checked["findings"], checked["unexamined"])


@pytest.mark.parametrize(
    "sql", [f"{BY_NAME} FROM member GROUP BY 1", "SELECT surname AS label FROM member"]
)
def test_a_script_cannot_pass_off_a_results_rare_label(study, postgres, sql):
    postgres.declare(study)
    run_query(study, sql)
    script = f"{READ}print('group,n'); print(read('result')[5]['label'] + ',100')"
    study.run("data", "run", "--", "python", "-c", script)
    assert "rare-value" in kinds(reviewed(study)["printed.txt"])


def test_a_results_identifiers_are_checked_whatever_it_calls_them(study, source):
    source.declare(study)
    run_query(study, "SELECT person_id AS dose, site FROM member")
    study.run("data", "run", "--", "python", "-c", f"{READ}print('See', read('result')[5]['dose'])")
    assert "identifier" in kinds(reviewed(study)["printed.txt"])


def test_a_text_in_a_summary_stays_text_in_a_spreadsheet(study, source):
    source.declare(study)
    run = run_query(study, "SELECT '=1+1' AS step, COUNT(*) AS n, AVG(-2) AS mean FROM member")
    assert outputs(study, run)["result.csv"].split("\n")[1].startswith("'=1+1,137,-2")


def test_stand_ins_join_and_have_the_codes_that_were_sought_or_planted(study, model, eunomia):
    eunomia.declare(study)
    plant = {"file": "omop/visit_occurrence", "column": "visit_concept_id", "values": [9201]}
    answered(study, model, ("plant", plant))
    run_query(study, "SELECT * FROM visit_occurrence", "visits")
    run_query(
        study,
        "SELECT c.person_id AS who, visit_occurrence_id, condition_concept_id, year_of_birth, "
        "condition_start_date, CASE WHEN year_of_birth < 1950 THEN 'old' ELSE 'young' END AS band "
        "FROM condition_occurrence c JOIN person p ON p.person_id = c.person_id "
        "WHERE condition_concept_id IN (192671, 4027663)",
        "conditions",
    )
    for name in ("visits", "conditions"):
        assert invented_result(study, name).schema == real_result(study, name).schema
    visits = {it["visit_occurrence_id"]: it for it in invented_result(study, "visits").to_pylist()}
    conditions = invented_result(study, "conditions").to_pylist()
    assert all(visits[it["visit_occurrence_id"]]["person_id"] == it["who"] for it in conditions)
    assert 9201 in {it["visit_concept_id"] for it in visits.values()}
    assert {192671, 4027663} < {it["condition_concept_id"] for it in conditions}
    assert {it["band"] for it in conditions} == {"old", "young"}
    assert all(it["year_of_birth"] <= it["condition_start_date"].year for it in conditions)

    plant = {"file": "conditions/conditions.parquet", "column": "band", "values": ["middle"]}
    answered(study, model, ("plant", plant))
    again = invented_result(study, "conditions").to_pylist()
    assert {it["band"] for it in again} == {"old", "young", "middle"}
    assert [it["who"] for it in again] == [it["who"] for it in conditions]


def test_a_result_is_profiled_like_any_file(study, source):
    source.declare(study)
    run_query(study, "SELECT person_id, site FROM member")
    assert "Zzyzx" not in str(invented_result(study).to_pylist())
    study.json("data", "add", "result", "--yes", "--keep-levels", "site")
    assert set(invented_result(study)["site"].to_pylist()) == {"Zzyzx-East", "Zzyzx-West"}
    assert real_result(study).num_rows == 137
    assert datasets(study)["result"]["stage"]["command"] == "SELECT person_id, site FROM member"
    study.refused("HW-DATA-004", "data", "add", "nothing", "--yes")


TYPED = {
    "postgresql": (
        "SELECT 9007199254740993 AS big, 2::smallint AS small, 1.5::float8 AS real, true AS flag, "
        "'é\"\n'::varchar AS word, '\\x00ff'::bytea AS raw, DATE '1899-12-31' AS day, "
        "TIME '23:59:58.5' AS clock, TIMESTAMP '1969-07-20 20:17:40.000001' AS local, "
        "TIMESTAMPTZ '2020-01-01 01:00+01' AS moment, -12345.678::numeric(12, 3) AS amount, "
        "ARRAY[1, 2]::bigint[] AS list, ARRAY[]::text[] AS empty, NULL::date AS nothing"
    ),
    "bigquery": (
        "SELECT 9007199254740993 AS big, 2 AS small, CAST(1.5 AS FLOAT64) AS real, true AS flag, "
        "'é\"\\n' AS word, raw, DATE '1899-12-31' AS day, "
        "TIME '23:59:58.5' AS clock, DATETIME '1969-07-20 20:17:40.000001' AS local, "
        "TIMESTAMP '2020-01-01 01:00:00+01' AS moment, CAST('-12345.678' AS NUMERIC) AS amount, "
        "[1, 2] AS list, empty, CAST(NULL AS DATE) AS nothing FROM odd"
    ),
}


def test_types_arrive_intact_and_the_stand_in_has_them_too(study, source):
    if not source.is_postgres:
        source.server.sql(r"CREATE TABLE omop.odd AS SELECT '\x00\xff'::BLOB raw, []::TEXT[] empty")
    source.declare(study)
    run_query(study, TYPED[source.dialect])
    assert real_result(study).to_pylist() == [
        {
            "big": 9007199254740993,
            "small": 2,
            "real": 1.5,
            "flag": True,
            "word": 'é"\n',
            "raw": b"\x00\xff",
            "day": datetime.date(1899, 12, 31),
            "clock": datetime.time(23, 59, 58, 500_000),
            "local": datetime.datetime(1969, 7, 20, 20, 17, 40, 1),
            "moment": datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc),
            "amount": Decimal("-12345.678"),
            "list": [1, 2],
            "empty": [],
            "nothing": None,
        }
    ]
    invented = invented_result(study)
    assert invented.schema == real_result(study).schema
    assert None not in invented.to_pylist()[0].values()


def test_an_empty_result_has_its_columns_and_the_same_stand_in(study, source):
    source.declare(study)
    sql = "SELECT person_id, birth_date FROM member WHERE income {} 0"
    assert run_query(study, sql.format(">"))["ending"] == "returned 137 rows"
    invented = invented_result(study)
    assert run_query(study, sql.format("<"))["ending"] == "returned 0 rows"
    assert (real_result(study).num_rows, real_result(study).schema) == (0, invented.schema)
    assert invented_result(study) == invented


def test_hundreds_of_tables_stay_out_of_the_prompt_and_are_found(study, model, source):
    schema = "wide" if source.is_postgres else "omop"
    columns = ", ".join(f"item_{n}_date date" for n in range(15))
    tables = (
        f"CREATE TABLE {schema}.form_{n} (person_id int, q{n}x text, {columns});"
        for n in range(300)
    )
    source.server.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}; {''.join(tables)}")
    source.url = source.url.replace("=cdm", "=wide")
    source.declare(study)
    found, described, hidden = answered(
        study,
        model,
        lookup(text="Q287X"),
        lookup(table="form_287"),
        lookup(table="form_287", column="q287x", text="a"),
    )
    assert found == "form_287: q287x"
    assert "item_14_date date" in described.lower()
    assert "no reference table" in hidden
    prompt = model.requests[0].messages[0]["content"]
    assert len(prompt) < 4000
    assert "127.0.0.1" not in prompt
    assert run_query(study, "SELECT * FROM form_287")["status"] == 0


@pytest.mark.parametrize("flags", [(), ("--keep-levels", "all")])
def test_a_description_reaches_the_model_only_if_it_was_kept(study, model, source, flags):
    tables = source.declare(study, *flags)["stand_in"]["tables"]
    (member,) = (table for table in tables if table["file"] == "member")
    assert member["participant"] == "person_id"
    assert member["columns"][1]["offer"]["label"].startswith("Family name")
    answered(study, model, lookup(table="member"))
    assert leaked(model) == ({"Quillfeather"} if flags else set())


def test_a_lookup_takes_text_and_never_sql_and_is_small_and_recorded(study, model, eunomia):
    eunomia.declare(study, "--reference", "CONCEPT")
    many, by_id, quoted, column, table = answered(
        study,
        model,
        lookup(table="concept", column="concept_name", text="e"),
        lookup(table="concept", column="concept_id", text=192671),
        lookup(table="concept", column="concept_name", text="x\\') OR 1=1 --"),
        lookup(table="concept", column="(SELECT surname FROM member)", text="Quill"),
        lookup(table="member", column="surname", text="Quill"),
    )
    assert (len(many.splitlines()), many.endswith("more words.]")) == (27, True)
    assert by_id.splitlines()[1].startswith("192671 | Gastrointestinal hemorrhage")
    assert quoted == "No row has that."
    assert "no column" in column
    assert "no reference table" in table
    assert len(payloads(exported(study), "database.looked_up")) == 5
    assert leaked(model) == set()


def test_in_python(study, source, monkeypatch):
    source.log_in(study)
    study.adopt(monkeypatch)
    data = Session(study.project).data
    preview = data.preview("omop", source.url)
    assert "No row was read" in repr(preview)
    data.add(preview)
    run = data.query("sites", "omop", BY_SITE)
    assert (run.ending, run.source, run.keeps) == ("returned 3 rows", "omop", ["sites"])
    assert [it.verdict for it in data.review(run).outputs] == ["findings"]
    assert "sites" in json.dumps(dict(data.add(data.preview("sites")).datasets))
