"""The SQL in the Skill `omop-cohort-sql` finds the right people, in both dialects."""

from datetime import date

import pytest
import requests

from support import cohort_sql
from support.bigquery import BigQuery
from support.bigquery.credentials import METADATA_PATH
from support.postgres import Postgres


def in_postgresql(statements):
    with Postgres() as postgres:
        postgres.load_eunomia()
        return {
            name: [line.split("|") for line in postgres.sql(sql).splitlines()]
            for name, sql in statements.items()
        }


def in_bigquery(statements):
    found = {}
    with BigQuery() as mock, requests.Session() as web:
        mock.load_eunomia()
        web.trust_env = False
        grant = web.get(mock.endpoint + METADATA_PATH, headers={"Metadata-Flavor": "Google"})
        web.headers["Authorization"] = f"Bearer {grant.json()['access_token']}"
        project = f"{mock.endpoint}/bigquery/v2/projects/{mock.payer}"
        dataset = {"projectId": mock.project, "datasetId": mock.dataset}
        for name, sql in statements.items():
            query = {"query": sql, "useLegacySql": False, "defaultDataset": dataset}
            job = {"jobReference": {"jobId": name}, "configuration": {"query": query}}
            web.post(f"{project}/jobs", json=job)
            reply = web.get(f"{project}/queries/{name}")
            assert reply.ok, reply.text
            found[name] = [[cell["v"] for cell in row["f"]] for row in reply.json()["rows"]]
    return found


@pytest.fixture(scope="module")
def expected():
    return cohort_sql.expected()


@pytest.mark.parametrize(
    ("dialect", "run"), [("postgresql", in_postgresql), ("bigquery", in_bigquery)]
)
def test_the_cohort_and_its_attrition_are_right(expected, dialect, run):
    found = run(cohort_sql.statements(dialect))
    cohort = sorted(
        (int(person), date.fromisoformat(index), int(age), had_bleed in ("t", "true"), int(days))
        for person, index, age, had_bleed, days in found["cohort"]
    )
    assert cohort == expected["cohort"]
    assert [int(count) for _, count in found["attrition"]] == expected["attrition"]


def test_every_criterion_removes_someone_and_some_have_the_outcome(expected):
    counts = expected["attrition"]
    assert counts == sorted(set(counts), reverse=True)
    assert {had_bleed for *_, had_bleed, _ in expected["cohort"]} == {True, False}


def test_no_example_is_left_untested():
    names = ["steps", "cohort in PostgreSQL", "cohort in BigQuery", "attrition"]
    assert list(cohort_sql.examples()) == names
    assert cohort_sql.SKILL.read_text().count("```") == 2 * len(names)
