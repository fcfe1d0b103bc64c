"""What is particular to BigQuery, against the mock: credentials, pages, retries and money."""

import re

import pytest

from support.data import leaked
from support.databases import (
    allowed,
    answered,
    lookup,
    query,
    real_result,
    refused_query,
    run_query,
)
from support.jobs import jobs, wait_for_end
from support.model import call, say
from support.real import next_request, release, runs
from support.study import exported, set_policy
from support.workbench import wait_until

GB = 10**9
PEOPLE = "SELECT person_id FROM member ORDER BY 1"


@pytest.fixture
def mock(study, bigquery):
    bigquery.declare(study)
    return bigquery.server


@pytest.mark.parametrize("kind", ["service-account", "user", "metadata"])
def test_each_kind_of_default_credentials(study, bigquery, kind):
    study.env |= bigquery.server.environment(study.home, kind)
    study.run("data", "add", "omop", bigquery.url, "--yes")
    run_query(study, PEOPLE)
    assert [job.payer for job in bigquery.server.jobs.values()] == ["my-workspace"]


def test_an_emulator_on_another_computer_is_sent_nothing(study, bigquery, nothing_leaves):
    bigquery.log_in(study)
    add = ["data", "add", "omop", bigquery.url, "--yes"]
    study.refused("HW-DATA-013", *add, env={"BIGQUERY_EMULATOR_HOST": "https://bq.test"}, status=1)
    assert bigquery.server.calls == []


def test_the_workspaces_database_is_offered_until_it_is_declared(study, bigquery):
    bigquery.log_in(study)
    assert study.json("data", "list")["offered_source"] is None
    study.env["WORKSPACE_CDR"] = "cdr-prod.omop"
    study.run("stop")
    assert "heartwood data add cdr bigquery://cdr-prod/omop" in study.run("data", "list").stdout
    assert study.json("data", "add", "cdr", bigquery.url, "--yes")["offered_source"] is None


def test_pages_unfinished_jobs_rate_limits_and_lost_replies_give_one_job(study, mock):
    mock.page_rows, mock.unfinished_polls = 20, 3
    mock.fail("jobs.dryRun", 403, "rateLimitExceeded")
    mock.fail("jobs.insert", 503, "backendError", after_effect=True)
    mock.fail("jobs.getQueryResults", 429, "rateLimitExceeded", times=2)
    run_query(study, PEOPLE)
    assert real_result(study)["person_id"].to_pylist() == [7310577000 + n for n in range(137)]
    assert (len(mock.jobs), mock.calls.count("jobs.insert")) == (1, 2)


def test_a_token_that_expires_during_a_job_is_renewed(study, mock):
    mock.held = True
    run_query(study, PEOPLE, "result", "--job")
    wait_until(lambda: "jobs.getQueryResults" in mock.calls)
    mock.expire_tokens()
    before = mock.calls.count("token")
    wait_until(lambda: mock.calls.count("token") > before)
    mock.held = False
    assert wait_for_end(study)["detail"] == "returned 137 rows"


def test_a_job_is_cancelled_at_the_engine(study, mock):
    mock.held = True
    run_query(study, PEOPLE, "result", "--job")
    wait_until(lambda: mock.jobs)
    assert study.json("jobs", "cancel", jobs(study)[0]["name"])["job"]["state"] == "cancelled"
    assert [job.cancelled for job in mock.jobs.values()] == [True]
    mock.held = False
    assert run_query(study, PEOPLE)["status"] == 0


def test_after_a_crash_the_same_statement_gets_its_job_back_and_is_billed_once(study, mock):
    mock.held = True
    run_query(study, PEOPLE, "result", "--job")
    wait_until(lambda: mock.jobs)
    study.kill_service()
    mock.held = False
    assert wait_for_end(study)["state"] == "outcome-unknown"
    assert mock.calls.count("jobs.insert") == 1
    billed = mock.billed
    assert run_query(study, PEOPLE)["ending"] == "returned 137 rows"
    assert (len(mock.jobs), mock.billed) == (1, billed)
    run_query(study, PEOPLE)
    assert len(mock.jobs) == 2


def test_rows_that_could_not_be_fetched_are_not_paid_for_again(study, mock):
    mock.fail("jobs.getQueryResults", 403, "quotaExceeded")
    assert run_query(study, PEOPLE, status=None)["status"] != 0
    assert run_query(study, PEOPLE)["ending"] == "returned 137 rows"
    assert len(mock.jobs) == 1


def test_twin_jobs_are_apart_and_a_cancelled_ones_bill_is_asked_for_again(study, mock):
    study.limit(project_query_gb=10, query_gb=5)
    mock.held, mock.accuracy, mock.bytes_processed = True, "LOWER_BOUND", GB
    for name in ("one", "two"):
        run_query(study, PEOPLE, name, "--job")
    wait_until(lambda: len(mock.jobs) == 2)
    for job in jobs(study):
        mock.fail("jobs.get", 403, "accessDenied")
        study.run("jobs", "cancel", job["name"])
    mock.held = False
    assert run_query(study, PEOPLE)["status"] == 0


def test_reproducing_costs_no_more_than_was_allowed(study, mock):
    mock.bytes_processed = 400 * GB
    run = run_query(study, "SELECT COUNT(*) AS n FROM member")
    release(study, run, "result.csv", flags=())
    assert study.json("reproduce", "released/result.csv")["matches"]
    mock.bytes_processed = 900 * GB
    assert not study.json("reproduce", "released/result.csv", status=None)["matches"]
    assert len(mock.jobs) == 2


def test_the_review_shows_bytes_and_a_price_which_bound_the_job(study, model, mock):
    for growth, ending in [(1, "returned 137 rows"), (2, "was refused for its cost")]:
        mock.bytes_processed = 439_804_651_110
        model.script(call(query(PEOPLE)), say("Done."))
        card = study.run("--prompt", "Go on.").stdout
        assert "about 439.8 GB, which at the list price costs my-workspace $2.50" in card
        mock.bytes_processed *= growth
        study.json("allow")
        assert runs(study)[0]["ending"] == ending
    (job,) = mock.jobs.values()
    assert job.billed < job.maximum_bytes_billed < 500 * GB
    assert not re.search(r"439[.8]|\$2", next_request(study, model))


def test_a_refusal_for_cost_is_the_researchers_alone(study, model, mock):
    allowed(study, model, query(PEOPLE))
    cheap = model.requests[-1].tool_results[-1]
    mock.bytes_processed = 7_654_321 * 10**6
    shown, run = allowed(study, model, query(PEOPLE))
    assert "7.7 TB" in shown["preview"]["warning"]
    assert (run["ending"], len(mock.jobs)) == ("was refused for its cost", 1)
    assert model.requests[-1].tool_results[-1] == cheap
    everything = next_request(study, model) + exported(study, "--project").decode()
    assert [it for it in ("7654321", "7.7 TB", "its cost") if it in everything] == []


@pytest.mark.parametrize(
    "reason", ["bytesBilledLimitExceeded", "resourcesExceeded", "quotaExceeded"]
)
def test_only_a_dry_runs_validation_reaches_the_model(study, model, mock, reason):
    mock.fail("jobs.dryRun", 400, reason, message="Needs 58213.77 bytes")
    model.script(call(query(PEOPLE)))
    assert "58213.77" in study.ask(status=None)["error"]["message"]
    next_request(study, model)
    assert leaked(model) == set()


def test_the_policy_lowers_the_caps_for_a_query_and_for_the_project(fresh, model, bigquery):
    fresh.env["HEARTWOOD_POLICY"] = str(set_policy(fresh, {"query_gb": 5, "project_query_gb": 10}))
    fresh.setup(model.url)
    fresh.limit(query_gb=100)
    bigquery.declare(fresh)
    mock = bigquery.server
    mock.bytes_processed = 6 * GB
    assert "a query may read 5.0 GB" in refused_query(fresh, PEOPLE, "HW-DATA-016")
    mock.bytes_processed, mock.accuracy = 4 * GB, "LOWER_BOUND"
    for _ in range(2):
        run_query(fresh, PEOPLE)
    assert [job.maximum_bytes_billed for job in mock.jobs.values()] == [5 * GB] * 2
    fresh.run("stop")
    assert "2.0 GB left" in refused_query(fresh, PEOPLE, "HW-DATA-016")


def test_lookups_are_capped_apart_from_what_queries_have_cost(study, model, bigquery):
    mock = bigquery.server
    mock.sql("CREATE TABLE omop.codes AS SELECT 'gout' AS label")
    study.limit(project_query_gb=10)
    bigquery.declare(study, "--reference", "codes")
    mock.bytes_processed = 9_990_000_000
    run_query(study, PEOPLE)
    gout = lookup(table="codes", column="label", text="gout")
    assert "cost more" in answered(study, model, gout)[0]
    mock.bytes_processed = None
    assert answered(study, model, gout) == ["label\ngout"]
    assert list(mock.jobs.values())[-1].maximum_bytes_billed <= GB


def reference(dataset, table="member"):
    return {"projectId": "cdr-prod", "datasetId": dataset, "tableId": table}


def test_bigquerys_own_account_refuses_what_the_parser_cannot_see(study, mock):
    routine = {"projectId": "cdr-prod", "datasetId": "omop", "routineId": "remote"}
    for mock.account, why in [
        ({"statementType": "SCRIPT"}, "plain SELECT"),
        ({"statementType": None}, "plain SELECT"),
        ({"referencedTables": [reference("other")]}, "outside the source"),
        ({"referencedTables": [reference("omop", "__TABLES__")]}, "outside the source"),
        ({"referencedTables": [reference("omop")] * 50}, "50 tables"),
        ({"referencedRoutines": [routine]}, "routine"),
    ]:
        assert why in refused_query(study, PEOPLE)
    mock.account = {}
    assert "cannot hold" in refused_query(study, "SELECT STRUCT(site AS a) AS s FROM member")
    assert mock.jobs == {}
