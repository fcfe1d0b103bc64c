"""What is particular to PostgreSQL: logging in, TLS, the server's own account, and cancelling."""

import functools
from decimal import Decimal

import pytest

from support.databases import query, real_result, refused_query, run_query
from support.hosts import own_etc
from support.jobs import jobs, wait_for_end
from support.model import call, say
from support.network import Authority
from support.postgres import Postgres
from support.real import datasets, runs
from support.study import write
from support.workbench import wait_until

ENDLESS = "SELECT COUNT(*) AS {} FROM concept_ancestor a, concept_ancestor b, member c"
OWN = """
CREATE SCHEMA own;
CREATE TYPE own.mood AS ENUM ('calm');
CREATE DOMAIN own.age AS smallint;
CREATE TABLE own.t (n int, mood own.mood, age own.age, spot point);
INSERT INTO own.t VALUES (1, 'calm', 3, '(1,2)');
CREATE FUNCTION own.lower(int) RETURNS int AS 'SELECT 1' LANGUAGE sql;
CREATE FUNCTION own.secret(own.t) RETURNS int AS 'SELECT 1' LANGUAGE sql;
CREATE FUNCTION own.plus(int, bool) RETURNS int AS 'SELECT 1' LANGUAGE sql;
CREATE OPERATOR own.+ (LEFTARG = int, RIGHTARG = bool, FUNCTION = own.plus);
CREATE FUNCTION own.write() RETURNS int AS 'DELETE FROM own.t RETURNING 1' LANGUAGE sql;
CREATE VIEW own.writing AS SELECT own.write();
CREATE VIEW own.sites AS SELECT site FROM cdm.member;
"""


@pytest.fixture
def own(study, postgres):
    """A schema with functions, operators and types of its own."""
    postgres.server.sql(f"DROP SCHEMA IF EXISTS own CASCADE; {OWN}")
    postgres.url = postgres.server.url(schema="own")
    postgres.declare(study)
    return postgres


def test_padding_is_dropped_as_the_server_ignores_it_and_a_time_past_the_day_fails(study, postgres):
    postgres.declare(study)
    run_query(study, "SELECT 'A419'::char(7) AS code, 'a '::text AS words")
    assert real_result(study).to_pylist() == [{"code": "A419", "words": "a "}]
    assert run_query(study, "SELECT TIME '24:00' AS t", status=None)["status"] != 0


def test_the_servers_own_account_refuses_what_the_parser_cannot_see(study, own):
    for sql, named in [
        ("SELECT lower(n) FROM t", "own function `lower`"),
        ("SELECT t.secret FROM t", "own function `secret`"),
        ("SELECT n + true FROM t", "own operator `+`"),
        ("SELECT f.pg_read_file FROM unnest(ARRAY['/etc/passwd']) f", "`pg_read_file`"),
        ("SELECT f.current_setting FROM unnest(ARRAY['port']) f", "`current_setting`"),
        ("SELECT 1 AS a FROM unnest(ARRAY['x']) f WHERE f.regrole IS NULL", "`regrole`"),
        ("SELECT spot FROM t", "cannot hold `spot`"),
    ]:
        assert named in refused_query(study, sql), sql
    run_query(study, "SELECT lower(mood::text), mood, age, ARRAY[mood, NULL] AS moods FROM t")
    expected = {"lower": "calm", "mood": "calm", "age": 3, "moods": ["calm", None]}
    assert real_result(study).to_pylist() == [expected]
    assert run_query(study, "SELECT * FROM sites")["ending"] == "returned 137 rows"


def test_the_transaction_is_read_only_whatever_a_view_does(study, own):
    assert "read-only" in run_query(study, "SELECT * FROM writing", status=1)["cautions"][0]
    assert own.server.sql("SELECT count(*) FROM own.t") == "1"


def test_the_sql_that_analysts_write_is_accepted(study, postgres):
    postgres.declare(study)
    run = run_query(
        study,
        """-- A comment; with a semicolon
        SELECT DISTINCT ON (site) site, trim(both 'Z' from site) AS a,
          substring(site from 2 for 3) AS b, position('z' in site) AS c,
          extract(year from age(now(), birth_date))::int AS d, now() AT TIME ZONE 'UTC' AS e,
          birth_date + interval '1 year' AS f, site || 1 AS g, site ILIKE '%east' AS h,
          site SIMILAR TO 'Z%' AS i, site ~* 'west' AS j, round(income::numeric, 1) AS k,
          (birth_date, birth_date) OVERLAPS (current_date, current_date) AS l,
          lag(income) OVER (PARTITION BY site ORDER BY person_id) AS m,
          person_id = ANY (ARRAY[1, 2]) AS n,
          (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY income)
            FILTER (WHERE true) FROM member) AS o,
          date_trunc('month', birth_date)::date AS p, to_char(birth_date, 'YYYY') AS q,
          s.step, (1, 2) < (1, 3) AS r, '{"a": 1}'::jsonb AS json,
          age(DATE '2001-03-04', DATE '2000-01-01') AS gap
        FROM cdm.member CROSS JOIN LATERAL generate_series(1, 2) AS s(step) ORDER BY site;""",
    )
    assert run["ending"] == "returned 3 rows"
    row = real_result(study).to_pylist()[0]
    assert (row["json"], row["gap"]) == ('{"a": 1}', "P14M3DT0S")


def test_a_value_that_would_be_changed_fails_the_query(study, postgres):
    postgres.declare(study)
    run_query(study, "SELECT 12345678901234567890::numeric AS id, 2 / 3.0 AS share")
    assert real_result(study).to_pylist() == [
        {"id": 12345678901234567890, "share": Decimal("0.666666666666666667")}
    ]
    for value in ("5e-30", "1e21", "'NaN'::numeric", "'infinity'::date", "ARRAY[[1], [2]]"):
        run = run_query(study, f"SELECT {value} AS odd", "other", status=1)
        assert "`odd`" in run["cautions"][0], value


def test_several_schemas_and_one_that_is_empty(study, postgres):
    postgres.server.sql("CREATE SCHEMA IF NOT EXISTS extra; CREATE TABLE extra.member (n int)")
    postgres.url = postgres.server.url(schema="cdm,extra")
    postgres.declare(study)
    run = run_query(study, "SELECT site, n FROM member LEFT JOIN extra.member e ON true")
    assert run["plan"]["tables"] == ["cdm.member", "extra.member"]
    error = study.refused("HW-DATA-001", "data", "add", "x", postgres.url.split("?")[0], "--yes")
    assert "cdm" in error["hint"]


def test_the_password_comes_from_the_variable_or_a_private_file(study, model, postgres):
    add, server = ["data", "add", "omop", postgres.url, "--yes"], postgres.server
    study.refused("HW-DATA-014", *add)
    study.refused("HW-DATA-014", *add, env={"PGPASSWORD": "wrong"})
    lines = f"other:*:*:*:x\r\n127.0.0.1:{server.port}:omop:researcher:{server.password}\r\n"
    file = write(study, study.home / ".pgpass", lines)
    assert "chmod" in study.refused("HW-DATA-014", *add)["hint"]
    file.chmod(0o600)
    study.run(*add)

    # The model can do nothing about it, so the researcher is told in its place.
    file.unlink()
    model.script(call(query("SELECT 1 AS a")), call(query("SELECT 1 AS a")))
    assert study.ask(status=None)["error"]["code"] == "HW-DATA-014"
    assert study.json("resume", env={"PGPASSWORD": server.password})["pending"]
    assert "password" not in str(model.requests[-1].messages)


def test_tls_is_verified_for_any_host_but_this_one(fresh, model, postgres, tmp_path):
    write(fresh, fresh.root / "etc/hosts", "127.0.0.1 localhost db.test other.test\n")
    fresh.start = functools.partial(fresh.start, prefix=own_etc(fresh))
    fresh.setup(model.url)
    authority = Authority(tmp_path, "A hospital")
    authority.issue("DNS:db.test")

    def add(server, host, **variables):
        arguments = ["data", "add", "omop", server.url(host=host, schema="public"), "--yes"]
        done = fresh.json(*arguments, env={"PGPASSWORD": server.password, **variables}, status=None)
        return done.get("error", {}).get("message", "")

    assert "TLS" in add(postgres.server, "db.test")
    with Postgres(tls=(tmp_path / "server.pem", tmp_path / "server.key")) as server:
        server.sql("CREATE TABLE public.t (n int)")
        trusted = {"PGSSLROOTCERT": str(authority.file)}
        assert "cannot be verified" in add(server, "db.test")
        assert "cannot be verified" in add(server, "other.test", **trusted)
        assert add(server, "db.test", **trusted) == ""
        assert add(server, "localhost") == ""


def running(postgres, marker):
    active = f"state = 'active' AND usename = 'researcher' AND query LIKE '%{marker}%'"
    return postgres.server.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {active}") != "0"


@pytest.mark.parametrize("how", ["cancel", "interrupt", "stop", "crash", "timeout"])
def test_a_long_query_ends_at_the_server_and_is_never_run_again(study, postgres, how):
    postgres.declare(study)
    sql = ENDLESS.format(f"by_{how}")
    if how == "timeout":
        study.limit(query_seconds=1)
    if how == "interrupt":
        waiting = study.start("data", "query", "result", "--source", "omop", sql)
    else:
        run_query(study, sql, "result", "--job")
    wait_until(lambda: how == "timeout" or running(postgres, f"by_{how}"))
    {
        "cancel": lambda: study.run("jobs", "cancel", jobs(study)[0]["name"]),
        "interrupt": lambda: waiting.kill(),
        "stop": lambda: study.run("stop"),
        "crash": study.kill_service,
        "timeout": lambda: None,
    }[how]()
    job = wait_for_end(study)
    wait_until(lambda: not running(postgres, f"by_{how}"))
    assert job["state"] == {"crash": "outcome-unknown", "timeout": "failed"}.get(how, "cancelled")
    lines = postgres.server.log().splitlines()
    assert sum("execute" in line and f"by_{how}" in line for line in lines) == 1
    assert runs(study)[0]["ending"]
    assert not datasets(study)["result"]["stage"]["has_real_files"]


def test_commands_and_jobs_go_on_beside_a_query(study, model, postgres):
    postgres.declare(study)
    run_query(study, ENDLESS.format("beside"), "result", "--job")
    model.script(call(("job", {"command": "true"})), say("Started."), say("It has ended."))
    study.ask()
    assert [it["state"] for it in study.json("allow")["actions"]] == ["succeeded"]
    assert [it["state"] for it in jobs(study) if it["place"] == "database"] == ["running"]
