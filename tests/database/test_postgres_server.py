"""The PostgreSQL that the tests start is like a hospital's."""

import subprocess

import pytest

from support.network import Authority
from support.postgres import Postgres


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        postgres.load_eunomia()
        yield postgres


def as_researcher(postgres, sql, **variables):
    command = [*postgres.psql_command("omop"), "-At", "-c", sql]
    environment = postgres.psql_environment | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return (done.stdout + done.stderr).strip()


def test_eunomia_has_omops_types_and_comments(postgres):
    columns = "measurement_id measurement_concept_id measurement_datetime value_as_number"
    types = ", ".join(f"pg_typeof({name})" for name in columns.split())
    found = postgres.sql(f"SELECT {types} FROM measurement LIMIT 1")
    assert found == "bigint|integer|timestamp without time zone|numeric"
    assert postgres.sql("SELECT count(death_date) FROM death") == "0"
    about = "SELECT reltuples, obj_description(oid) FROM pg_class WHERE relname = 'person'"
    assert postgres.sql(about) == "2694|One row for each person"


def test_the_researcher_needs_a_password_and_can_write_but_is_no_superuser(postgres):
    assert "authentication failed" in as_researcher(postgres, "SELECT 1", PGPASSWORD="wrong")
    assert as_researcher(postgres, "SHOW is_superuser") == "off"
    postgres.sql("CREATE SCHEMA later; CREATE TABLE later.notes (n integer)")
    assert as_researcher(postgres, "INSERT INTO later.notes VALUES (7) RETURNING n") == "7"
    log = postgres.log()
    assert ("INSERT INTO later.notes" in log, postgres.password in log) == (True, False)


def test_it_serves_tls(tmp_path):
    authority = Authority(tmp_path, "hospital")
    authority.issue("IP:127.0.0.1")
    with Postgres(tls=(tmp_path / "server.pem", tmp_path / "server.key")) as postgres:
        trust = {"PGSSLMODE": "verify-full", "PGSSLROOTCERT": str(authority.file)}
        assert as_researcher(postgres, "SELECT 1", **trust) == "1"
