"""Google's own client accepts the mock of BigQuery, and the mock's checks can fail."""

import json
import math
import socket
import time
from datetime import date, datetime, timezone
from datetime import time as time_of_day
from decimal import Decimal
from pathlib import Path

import pytest
import requests
from google.api_core import exceptions
from google.auth import crypt, jwt
from google.auth.transport.requests import Request
from google.cloud import bigquery
from google.oauth2 import credentials, service_account

from support.bigquery import BigQuery
from support.bigquery.credentials import CLOUD_PLATFORM, JWT_GRANT, METADATA_PATH

MEBIBYTE = 2**20
JOBS = "projects/my-workspace/jobs"
TABLES = "projects/cdr-prod/datasets/omop/tables"
VISITS = """
CREATE TABLE visit AS SELECT range AS id, 'ward ' || range AS ward FROM range(25);
CREATE VIEW early AS SELECT id FROM visit WHERE id < 5;
"""
# An expression, its type, what is sent for it, and what Google's client makes of that.
VALUES = [
    ("9223372036854775807", "INTEGER", "9223372036854775807", 2**63 - 1),
    ("1.5", "FLOAT", "1.5", 1.5),
    ("1e10", "FLOAT", "1.0E10", 1e10),
    ("CAST('-inf' AS FLOAT64)", "FLOAT", "-Infinity", -math.inf),
    ("NUMERIC '100.123456780'", "NUMERIC", "100.12345678", Decimal("100.12345678")),
    ("BIGNUMERIC '0.000000000001'", "BIGNUMERIC", "0.000000000001", Decimal("1e-12")),
    ("TRUE", "BOOLEAN", "true", True),
    ("'naïve'", "STRING", "naïve", "naïve"),
    ("FROM_HEX('00ff')", "BYTES", "AP8=", b"\0\xff"),
    ("DATE_ADD(DATE '2020-02-28', INTERVAL 1 DAY)", "DATE", "2020-02-29", date(2020, 2, 29)),
    (
        "DATETIME '2020-01-02 03:04:05.5'",
        "DATETIME",
        "2020-01-02T03:04:05.500000",
        datetime(2020, 1, 2, 3, 4, 5, 500_000),
    ),
    ("TIME '03:04:05'", "TIME", "03:04:05", time_of_day(3, 4, 5)),
    (
        "TIMESTAMP '2020-01-01 01:00:00+01'",
        "TIMESTAMP",
        "1.5778368E9",
        datetime(2020, 1, 1, tzinfo=timezone.utc),
    ),
    ("""JSON '{"a": [1, null]}'""", "JSON", '{"a":[1,null]}', {"a": [1, None]}),
    ("[1, 2]", "INTEGER", [{"v": "1"}, {"v": "2"}], [1, 2]),
    ("CAST(NULL AS ARRAY<STRING>)", "STRING", [], []),
    (
        "STRUCT(1 AS a, ['x'] AS b)",
        "RECORD",
        {"f": [{"v": "1"}, {"v": [{"v": "x"}]}]},
        {"a": 1, "b": ["x"]},
    ),
    ("[STRUCT(1 AS a)]", "RECORD", [{"v": {"f": [{"v": "1"}]}}], [{"a": 1}]),
    ("CAST(NULL AS DATE)", "DATE", None, None),
    ("NULL", "INTEGER", None, None),
]


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Google's libraries know addresses of their own, which they must never try."""
    resolve, others = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror(host)
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    yield
    assert others == []


@pytest.fixture
def mock():
    with BigQuery() as mock:
        mock.sql(VISITS)
        yield mock


@pytest.fixture
def client(mock):
    return client_of(mock)


def token_of(mock):
    reply = requests.get(mock.endpoint + METADATA_PATH, headers={"Metadata-Flavor": "Google"})
    return reply.json()["access_token"]


def client_of(mock, token=None):
    return bigquery.Client(
        mock.payer,
        credentials.Credentials(token or token_of(mock)),
        client_options={"api_endpoint": mock.endpoint},
        default_query_job_config=bigquery.QueryJobConfig(default_dataset="cdr-prod.omop"),
    )


def send(mock, path, body=None, verb=None, token=None):
    headers = {"Authorization": f"Bearer {token or token_of(mock)}"}
    url = f"{mock.endpoint}/bigquery/v2/{path}"
    return requests.request(verb or ("POST" if body else "GET"), url, json=body, headers=headers)


def job_body(sql="SELECT 1", **query):
    query = {"query": sql, "useLegacySql": False, **query}
    return {"jobReference": {"jobId": "mine"}, "configuration": {"query": query}}


def results(mock, query=""):
    return send(mock, f"projects/my-workspace/queries/mine?{query}")


def dry_run(client, sql, **options):
    return client.query(sql, bigquery.QueryJobConfig(dry_run=True), **options)


def start(client, sql, config=None, **options):
    return client.query(sql, config, job_retry=None, **options)


def rows(client, sql, config=None, **options):
    return [tuple(row) for row in start(client, sql, config, **options).result()]


def test_eunomia_is_listed_described_and_queried(mock, client):
    mock.load_eunomia()
    mock.tables_per_page = 10
    tables = {table.table_id: table.table_type for table in client.list_tables("cdr-prod.omop")}
    assert (tables["person"], tables["early"], mock.calls.count("tables.list")) == (
        *("TABLE", "VIEW"),
        math.ceil(len(tables) / 10),
    )
    person = client.get_table("cdr-prod.omop.person")
    assert (person.num_rows, person.description) == (2694, "One row for each person")
    year = person.schema[2]
    assert (year.field_type, year.description[:8]) == ("INTEGER", "The year")
    assert {"numRows", "numBytes"}.isdisjoint(send(mock, f"{TABLES}/person?view=BASIC").json())
    assert rows(client, "SELECT COUNT(p.person_id) FROM `cdr-prod.omop.person` p") == [(2694,)]


def test_a_dry_run_describes_a_query_and_runs_nothing(mock, client):
    sql = "WITH visit AS (SELECT * FROM visit) SELECT 1, id, CAST(ward AS INT64) FROM visit"
    job = dry_run(client, sql)
    assert [(field.name, field.field_type) for field in job.schema] == [
        (name, "INTEGER") for name in ("f0_", "id", "f1_")
    ]
    assert [str(table) for table in job.referenced_tables] == ["cdr-prod.omop.visit"]
    assert (job.statement_type, mock.jobs, mock.billed) == ("SELECT", {}, 0)
    with pytest.raises(exceptions.BadRequest, match="Bad int64 value: ward 0"):
        rows(client, sql)


def test_the_estimate_is_for_the_columns_that_are_read(client):
    assert dry_run(client, "SELECT id FROM visit LIMIT 1").total_bytes_processed == 25 * 8
    whole = client.get_table("cdr-prod.omop.visit").num_bytes
    assert dry_run(client, "SELECT * FROM visit").total_bytes_processed == whole > 25 * 8
    assert dry_run(client, "SELECT COUNT(*) FROM visit").total_bytes_processed == 0


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("(SELECT 1) UNION ALL (SELECT 2);", "SELECT"),
        ("DELETE FROM visit WHERE TRUE", "DELETE"),
        ("CREATE TABLE copy AS SELECT * FROM visit", "CREATE_TABLE_AS_SELECT"),
        ("DROP TABLE visit", "DROP_TABLE"),
        ("SELECT 1; SELECT 2", "SCRIPT"),
    ],
)
def test_a_dry_run_names_the_statement(mock, client, sql, kind):
    assert dry_run(client, sql).statement_type == kind
    assert mock.sql("SELECT count(*) FROM visit") == [(25,)]


@pytest.mark.parametrize("name", ["`cdr-prod.tools.twice`", "`cdr-prod`.tools.twice"])
def test_a_dry_run_names_routines_and_the_tables_under_a_view(mock, client, name):
    mock.sql("CREATE SCHEMA tools; CREATE MACRO tools.twice(n) AS 2 * n")
    sql = f"SELECT {name}(MAX(id)) FROM early"
    account = dry_run(client, sql)._properties["statistics"]["query"]
    assert [each["routineId"] for each in account["referencedRoutines"]] == ["twice"]
    assert [each["tableId"] for each in account["referencedTables"]] == ["visit"]
    assert ([each["name"] for each in account["schema"]["fields"]], rows(client, sql)) == (
        ["f0_"],
        [(8,)],
    )


def test_a_dry_runs_account_can_be_changed(mock, client):
    mock.bytes_processed, mock.accuracy = 10**12, "LOWER_BOUND"
    mock.account = {"statementType": "MERGE", "schema": None}
    job = dry_run(client, "SELECT 1")
    assert (job.total_bytes_processed, job.statement_type, job.schema) == (10**12, "MERGE", None)
    assert job._properties["statistics"]["query"]["totalBytesProcessedAccuracy"] == "LOWER_BOUND"


@pytest.mark.parametrize(
    ("sql", "status", "words"),
    [
        ("SELECT FROM WHERE", 400, "Syntax error"),
        ("SELECT wrong FROM visit", 400, "Unrecognized name: wrong"),
        ("SELECT wrong(1)", 400, "Function not found"),
        ("SELECT * FROM wrong", 404, "Table cdr-prod:omop.wrong"),
        ("SELECT * FROM Visit", 404, "Table cdr-prod:omop.Visit"),
        ("SELECT * FROM omop.visit", 404, "Dataset my-workspace:omop"),
    ],
)
def test_a_mistake_fails_the_dry_run_and_the_job(client, sql, status, words):
    for run in (dry_run, rows):
        with pytest.raises(exceptions.ClientError, match=words) as caught:
            run(client, sql)
        reason = {400: "invalidQuery", 404: "notFound"}[status]
        assert (caught.value.code, caught.value.errors[0]["reason"]) == (status, reason)


@pytest.mark.parametrize(
    ("sql", "words"),
    [("SELECT 1 / id FROM visit", "division by zero"), ("SELECT [1, NULL]", "null element")],
)
def test_an_error_while_running_is_only_in_the_job(mock, client, sql, words):
    dry_run(client, sql)
    job = start(client, sql, job_id="mine")
    assert (job.state, results(mock).status_code) == ("RUNNING", 400)
    assert words in client.get_job("mine").error_result["message"]


def test_results_come_late_and_in_pages(mock, client):
    mock.page_rows, mock.unfinished_polls = 10, 2
    assert rows(client, "SELECT id FROM visit ORDER BY id DESC") == [(24 - n,) for n in range(25)]
    assert sum("pageToken" in request.query for request in mock.requests) == 2
    send(mock, JOBS, job_body())
    assert [results(mock).json()["jobComplete"] for _ in range(3)] == [False, False, True]


def test_an_empty_result_has_no_rows(mock, client):
    assert rows(client, "SELECT id FROM visit WHERE id < 0", job_id="mine") == []
    reply = results(mock).json()
    assert (reply["totalRows"], "rows" in reply, "schema" in reply) == ("0", False, True)


def test_every_type_is_encoded(mock, client):
    expressions, types, sent, read = map(list, zip(*VALUES, strict=True))
    result = start(client, f"SELECT {', '.join(expressions)}", job_id="mine").result()
    assert [field.field_type for field in result.schema] == types
    assert [list(row) for row in result] == [read]
    assert results(mock).json()["rows"] == [{"f": [{"v": value} for value in sent]}]


def test_a_named_parameter_is_bound(client):
    parameters = [bigquery.ScalarQueryParameter("ward", "STRING", "ward 7")]
    config = bigquery.QueryJobConfig(query_parameters=parameters)
    assert rows(client, "SELECT id FROM visit WHERE ward = @ward", config) == [(7,)]


def test_another_location_must_be_named():
    with BigQuery(location="europe-west2") as mock:
        mock.sql(VISITS)
        client, sql = client_of(mock), "SELECT COUNT(id) FROM visit"
        location = client.get_dataset("cdr-prod.omop").location
        with pytest.raises(exceptions.NotFound, match="not found in location US"):
            dry_run(client, sql)
        assert rows(client, sql, location=location, job_id="mine") == [(25,)]
        assert results(mock).status_code == 404
        assert client.get_job("mine", location=location).state == "DONE"


def test_the_payer_is_billed_unless_the_job_is_over_its_limit(mock, client):
    def limited(limit):
        return bigquery.QueryJobConfig(maximum_bytes_billed=limit, labels={"tool": "heartwood"})

    with pytest.raises(exceptions.GoogleAPICallError) as caught:
        rows(client, "SELECT id FROM visit", limited(10 * MEBIBYTE - 1))
    assert (caught.value.errors[0]["reason"], mock.billed) == ("bytesBilledLimitExceeded", 0)
    rows(client, "SELECT id FROM visit", limited(10 * MEBIBYTE), job_id="mine")
    assert client.get_job("mine").total_bytes_billed == mock.billed == 10 * MEBIBYTE
    assert mock.jobs["mine"].payer == "my-workspace"


def test_a_job_whose_reply_was_lost_is_not_run_twice(mock):
    mock.fail("jobs.insert", 503, "backendError", after_effect=True)
    body = job_body("SELECT id FROM `cdr-prod.omop.visit`")
    assert [send(mock, JOBS, body).status_code for _ in range(2)] == [503, 409]
    assert (list(mock.jobs), mock.billed) == (["mine"], 10 * MEBIBYTE)


def test_googles_client_retries_a_rate_limit(mock, client):
    mock.fail("datasets.get", 403, "rateLimitExceeded", times=2)
    client.get_dataset("cdr-prod.omop", retry=bigquery.DEFAULT_RETRY.with_delay(0.01))
    assert mock.calls.count("datasets.get") == 3


def test_a_held_job_runs_until_it_is_released_cancelled_or_late(mock, client):
    mock.held = True
    released, cancelled = (start(client, "SELECT 1", job_id=name) for name in ("mine", "other"))
    late = client.query("SELECT 1", bigquery.QueryJobConfig(job_timeout_ms=50))
    assert results(mock).json()["jobComplete"] is False
    cancelled.cancel()
    for job, words in ((cancelled, "User requested"), (late, "timed out")):
        assert words in client.get_job(job).error_result["message"]
    mock.held = False
    assert [tuple(row) for row in released.result()] == [(1,)]
    assert [job.id for job in mock.jobs.values() if job.cancelled] == ["other"]


def key_file(mock, folder, kind="service-account"):
    return json.loads(
        Path(mock.environment(folder, kind)["GOOGLE_APPLICATION_CREDENTIALS"]).read_text()
    )


@pytest.mark.parametrize("kind", ["service-account", "user"])
def test_googles_library_gets_a_token_that_works_until_it_expires(mock, tmp_path, kind):
    file = key_file(mock, tmp_path, kind)
    if file.pop("type") == "authorized_user":
        account = credentials.Credentials(None, **file)
    else:
        account = service_account.Credentials.from_service_account_info(file)
        account = account.with_scopes([CLOUD_PLATFORM])
    account.refresh(Request())
    assert {account.token, file.get("private_key") or file["refresh_token"]} < set(mock.secrets)
    assert rows(client_of(mock, account.token), "SELECT 1") == [(1,)]
    mock.expire_tokens()
    assert send(mock, TABLES, token=account.token).status_code == 401


def test_a_token_needs_the_right_key_claims_and_header(mock, tmp_path):
    own, now = key_file(mock, tmp_path), int(time.time())
    with BigQuery() as other:
        foreign = key_file(other, tmp_path)

    def grant(file, **changes):
        claims = {"iss": own["client_email"], "aud": own["token_uri"], "scope": CLOUD_PLATFORM}
        signer = crypt.RSASigner.from_service_account_info(file)
        signed = jwt.encode(signer, claims | {"iat": now, "exp": now + 60} | changes)
        return requests.post(own["token_uri"], {"grant_type": JWT_GRANT, "assertion": signed})

    assert (grant(own).status_code, grant(foreign).json()["error"]) == (200, "invalid_grant")
    refused = [grant(own, aud="other"), grant(own, scope="email"), grant(own, exp=now - 1)]
    refused.append(requests.get(mock.endpoint + METADATA_PATH))
    assert ([reply.status_code for reply in refused], len(mock.violations)) == ([400] * 4, 4)
    mock.violations.clear()
    assert requests.get(f"{mock.endpoint}/bigquery/v2/{TABLES}").status_code == 401


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        (JOBS, job_body(maxBytesBilled="1"), "unknown field body.configuration.query.maxBytes"),
        (JOBS, job_body(maximumBytesBilled=1), "must be of type string"),
        (JOBS, job_body(maximumBytesBilled="1e3"), "must be of format int64"),
        (JOBS, job_body(useLegacySql="false"), "must be of type boolean"),
        (JOBS, job_body(useLegacySql=True), "useLegacySql must be false"),
        (JOBS, job_body(createSession=True), "does not serve createSession"),
        (JOBS, job_body() | {"status": {}}, "only for replies"),
        (JOBS, job_body() | {"jobReference": {"jobId": "a b"}}, "invalid jobId"),
        (f"{TABLES}?pageSize=1", None, "unknown parameter pageSize"),
        (f"{TABLES}?maxResults=-1", None, "must be of format uint32"),
        (f"{TABLES}?pageToken=1", None, "unknown pageToken"),
        (f"{TABLES}/visit?view=basic", None, "view cannot be basic"),
        (f"{JOBS}/mine/cancel", None, "no such method"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " in value else "",
)
def test_a_wrong_request_is_a_violation(path, body, words):
    with pytest.raises(AssertionError, match=words), BigQuery() as mock:
        status = send(mock, path, body).status_code
    assert (status, mock.jobs) == (400, {})


def test_a_wrong_reply_is_a_violation(mock, client):
    mock.account = {"totalBytesProcessed": 1}
    with pytest.raises(exceptions.BadRequest):
        dry_run(client, "SELECT 1")
    assert "reply.statistics.query.totalBytesProcessed" in mock.violations.pop()
