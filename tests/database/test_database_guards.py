"""What a statement may not do, and what a model may not hear of one."""

import json
import re
import shutil

import pytest

from support.data import leaked
from support.databases import allowed, answered, lookup, query, refused_query, run_query
from support.model import call, say, terminal
from support.real import data_run, next_request, outputs, runs
from support.study import BOTH_TIERS, exported, payloads, settle, write
from support.workbench import snapshot

CAST = "SELECT CAST(surname AS INTEGER) AS n FROM member"
REFUSED = {
    "SELECT 'marker' AS a; SELECT 2": "one SELECT",
    "UPDATE member SET note = 'marker' WHERE true": "one SELECT",
    "CREATE TABLE marker AS SELECT * FROM member": "one SELECT",
    "EXPLAIN SELECT 'marker' FROM member": "one SELECT",
    "SELECT 'marker' FROM other.member": "no table",
    "SELECT 'marker' FROM information_schema.tables": "no table",
    "SELECT 'marker' FROM omop.INFORMATION_SCHEMA.PARTITIONS": "no table",
    "SELECT 'marker', most_common_vals FROM pg_stats": "no table",
    "SELECT 'marker', n_live_tup FROM pg_catalog.pg_stat_user_tables": "no table",
    "SELECT 'marker', row_count FROM omop.__TABLES__": "no table",
    "SELECT 'marker', pg_relation_size('member')": "harmless",
    "SELECT set_config('marker', surname, false) FROM member": "harmless",
    "SELECT 'marker' FROM EXTERNAL_QUERY('a', 'b')": "harmless",
    "SELECT AI.GENERATE(surname, 'marker') FROM member": "harmless",
}


def test_what_the_parser_refuses_goes_back_to_the_model_and_never_to_the_engine(
    study, model, source
):
    source.declare(study)
    told = answered(study, model, *map(query, REFUSED))
    assert [why for why, said in zip(REFUSED.values(), told, strict=True) if why not in said] == []
    assert not source.has_heard("marker")
    assert runs(study) == []


def test_a_mistake_goes_straight_back_with_no_review_and_is_recorded(study, model, source):
    source.declare(study)
    column, other, taken, unknown = answered(
        study,
        model,
        query("SELECT surnam FROM member"),
        query(
            "SELECT site, site FROM member" if source.is_postgres else "SELECT * FROM omop.member"
        ),
        query("SELECT 1 AS a", name="omop"),
        query("SELECT 1 AS a", source="other"),
    )
    assert "says" in column
    assert "surnam" in column
    assert ("two columns" if source.is_postgres else "name alone") in other
    assert "was declared" in taken
    assert "one of: omop" in unknown
    assert len(payloads(exported(study, "--project"), "query.checked")) == 1 + source.is_postgres


def test_no_row_is_read_before_a_query_is_allowed(study, model, source):
    before = len(source.server.log()) if source.is_postgres else 0
    source.declare(study)
    model.script(call(query(CAST)), say("I see."))
    assert study.ask()["status"] == "waiting-for-review"
    study.json("reject")
    if source.is_postgres:
        run = [it for it in source.server.log()[before:].splitlines() if "execute" in it]
        assert run
        assert [it for it in run if "member" in it] == []
    else:
        assert source.server.jobs == {}
        tables = [it for it in source.server.requests if it.path.endswith("/tables/member")]
        assert [it.query["view"] for it in tables] == ["BASIC"]


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_the_model_hears_the_same_however_a_query_goes(fresh, model, source, host):
    source.declare(settle(fresh, model, host, data="guarded"))
    look = terminal("cd $HEARTWOOD_DATA && ls -RL && cksum result/*")
    heard = []
    for condition in ("income > 0", "income < 0", "CAST(surname AS INTEGER) > 0"):
        allowed(fresh, model, query(f"SELECT person_id FROM member WHERE {condition}"), look)
        heard.append(model.requests[-1].tool_results[-2:])
    assert heard[0] == heard[1] == heard[2]
    failed, empty, full = runs(fresh)
    assert (full["ending"], empty["ending"]) == ("returned 137 rows", "returned 0 rows")
    assert "Quillfeather" in failed["cautions"][0]
    assert outputs(fresh, failed) == {
        "failure.txt": "The run failed on a value that could not be cast.\n"
    }
    assert not re.search(r"\b137\b|returned|be cast", next_request(fresh, model))
    assert leaked(model) == set()
    assert b"Quill" not in exported(fresh) + exported(fresh, "--project")


def test_a_script_that_needs_a_failed_result_does_not_run_and_only_the_researcher_knows(
    study, model, source
):
    source.declare(study)
    model.script(call(query(CAST), data_run("cat $HEARTWOOD_DATA/result/* | wc -c")))
    study.ask()
    study.json("allow")
    assert "has no real files" in runs(study)[0]["ending"]
    assert "real files" not in next_request(study, model)


def test_no_action_or_file_has_the_credentials(study, model, source):
    source.declare(study)
    write(study, study.home / ".pgpass", f"*:*:*:*:{source.secrets[0]}").chmod(0o600)
    search = f"env; cat /proc/*/environ; grep -r '' {study.home}"
    allowed(study, model, query("SELECT site FROM member"), terminal(search))
    assert "PATH=" in model.requests[-1].tool_results[-1]
    stored = [it for it in snapshot(study.project).values() if it]
    everything = b"".join([*stored, *(request.raw for request in model.requests)])
    assert [it for it in source.secrets if it.encode() in everything] == []


def test_credentials_that_an_action_could_reach_are_refused(study, source):
    if source.is_postgres:
        file = write(study, "pgpass", f"*:*:*:*:{source.server.password}")
        file.chmod(0o600)
        study.env["PGPASSFILE"] = str(file)
    else:
        study.env |= source.server.environment(study.project)
    error = study.refused("HW-DATA-014", "data", "add", "omop", source.url, "--yes")
    assert "could reach" in error["message"]


def test_a_table_of_participants_is_no_reference(study, source):
    source.log_in(study)
    add = ["data", "add", "omop", source.url, "--yes", "--reference"]
    assert "person_id" in study.refused("HW-DATA-001", *add, "member")["message"]
    study.refused("HW-DATA-001", *add, "member", "--participant", "member:none")
    study.refused("HW-DATA-001", *add, "nothing")


def test_taking_a_reference_back_withdraws_what_was_looked_up(study, model, eunomia):
    eunomia.declare(study, "--reference", "concept")
    answered(study, model, lookup(table="concept", column="concept_name", text="sinusitis"))
    assert not eunomia.declare(study)["withdrew"]
    assert "Viral sinusitis" in next_request(study, model)
    assert eunomia.declare(study, "--reference", "none")["withdrew"]
    assert "Viral sinusitis" not in next_request(study, model)


def test_the_policy_lists_the_sources_at_declaring_and_at_each_use(fresh, model, source):
    policy = fresh.root / "policy.toml"
    fresh.env["HEARTWOOD_POLICY"] = str(policy)

    def allow(*sources):
        policy.write_text(f"version = 1\n[data]\nsources = {json.dumps(sources)}\n")

    allow(source.url)
    fresh.setup(model.url)
    source.declare(fresh)
    run_query(fresh, "SELECT 1 AS a")
    allow(source.url + "2")
    refused_query(fresh, "SELECT 1 AS a", "HW-POLICY-002")
    fresh.refused("HW-POLICY-002", "data", "add", "again", source.url, "--yes")


def test_a_copy_of_the_project_sends_no_credentials_to_its_address(study, source):
    source.declare(study)
    study.run("stop")
    study.project = shutil.copytree(study.project, study.root / "copy")
    study.run("setup", "--non-interactive", "--yes")
    assert "moved or copied" in refused_query(study, "SELECT 'copied' AS a", "HW-DATA-004")
    assert not source.has_heard("copied")


def test_a_password_in_the_address_is_refused_and_kept_nowhere(study):
    address = "postgresql://me:hunter2@127.0.0.1:1/omop"
    error = study.refused("HW-DATA-001", "data", "add", "omop", address, "--yes")
    assert "PGPASSWORD" in error["hint"]
    assert "hunter2" not in str([error, snapshot(study.project)])
