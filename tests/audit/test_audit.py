"""The record as evidence: its export, what verification catches, and what it gives away."""

import json
import os
import pwd
import re
import shutil

import pytest

from support.model import call, say, terminal
from support.records import (
    canonical,
    digest,
    project_file,
    sql,
    stored,
    verify_export,
)
from support.workbench import snapshot, states


def export(heartwood, **options):
    with open(heartwood.json("audit", "export", **options)["path"], "rb") as file:
        return file.read()


def test_an_independent_verifier_accepts_the_export(heartwood, record):
    records = verify_export(export(heartwood))
    (session,) = heartwood.json("audit", "verify")["sessions"]
    assert (session["records"], session["head"]) == (len(records), records[-1]["event_hash"])
    for number, entry in enumerate(records):
        assert entry["event_id"] == f"session-main-audit-{number:06}"
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", entry["occurred_at"])
    path_of_an_action = [
        "tool_call.proposed",
        "confirmation.requested",
        "confirmation.resolved",
        "tool.execution.started",
        "tool.execution.recorded",
    ]
    kinds = [entry["event_type"] for entry in records]
    assert [kind for kind in kinds if kind in path_of_an_action] == path_of_an_action


def test_an_export_is_canonical_beyond_ascii(fresh, model):
    name = 'modèle "β" \\ 🧬'
    model.script(say("Done."))
    fresh.setup(model.url, model_id=name)
    fresh.ask()
    assert name in [entry["payload"].get("model") for entry in verify_export(export(fresh))]


def test_the_independent_verifier_refuses_a_changed_export(heartwood, record):
    content = export(heartwood)
    for changed, fault in [
        (content.replace(b'"allowed"', b'"rejected"'), "was changed"),
        (content.partition(b"\n")[2], "out of place"),
        (content.replace(b":", b": ", 1), "not canonical"),
    ]:
        with pytest.raises(AssertionError, match=fault):
            verify_export(changed)


def change(column, old, new, entry):
    value = f"replace({column}, '{old}', '{new}')"
    return f"UPDATE journal SET {column} = {value} WHERE sequence = {entry}"


@pytest.mark.parametrize(
    ("statements", "entry"),
    [
        pytest.param([change("event", "How many?", "How few?", 1)], 1, id="event-changed"),
        pytest.param([change("record", "allowed", "rejected", 8)], 8, id="record-changed"),
        pytest.param([change("record", '":', '": ', 2)], 2, id="record-respelled"),
        pytest.param(["DELETE FROM journal WHERE sequence = 0"], 0, id="first-removed"),
        pytest.param(
            [
                "DELETE FROM journal WHERE sequence = 7",
                "UPDATE journal SET sequence = sequence - 1 WHERE sequence > 7",
            ],
            7,
            id="removed-and-renumbered",
        ),
        pytest.param(
            [
                "UPDATE journal SET sequence = -sequence WHERE sequence IN (3, 4)",
                "UPDATE journal SET sequence = 7 + sequence WHERE sequence < 0",
            ],
            3,
            id="swapped",
        ),
        pytest.param(
            ["INSERT INTO journal SELECT -1, event, record FROM journal WHERE sequence = 7"],
            0,
            id="inserted-before",
        ),
    ],
)
def test_a_changed_record_names_the_entry_and_is_used_for_nothing(
    heartwood, record, statements, entry
):
    heartwood.run("audit", "verify")
    for statement in statements:
        sql(record, statement)
    before = record.read_bytes()
    for command in (["audit", "verify"], ["audit", "export"], ["replay"], ["--prompt", "Go."]):
        assert (
            f"entry {entry}:" in heartwood.refused("HW-AUDIT-001", *command, status=65)["message"]
        )
    assert record.read_bytes() == before
    assert list(heartwood.state.rglob("*.jsonl")) == []


def test_a_record_that_was_changed_and_hashed_again_breaks_the_next_link(heartwood, record):
    ((line,),) = sql(record, "SELECT record FROM journal WHERE sequence = 8")
    forged = json.loads(line.replace("allowed", "rejected")) | {"event_hash": None}
    forged["event_hash"] = digest(forged)
    sql(record, f"UPDATE journal SET record = '{canonical(forged).decode()}' WHERE sequence = 8")
    assert "entry 9:" in heartwood.refused("HW-AUDIT-001", "audit", "verify", status=65)["message"]


def test_a_record_cannot_pass_as_another_sessions(heartwood, record):
    shutil.copytree(record.parent, record.parent.with_name("other"))
    heartwood.run("audit", "verify", "--session-id", "session-main")
    error = heartwood.refused("HW-AUDIT-001", "audit", "verify", "--all", status=65)
    assert "belongs to another session" in error["message"]


def test_the_projects_own_chain_is_verified_too(heartwood):
    heartwood.run("audit", "verify")
    sql(project_file(heartwood.state), change("event", "scripted", "another", 2))
    assert "entry 2:" in heartwood.refused("HW-AUDIT-001", "audit", "verify", status=65)["message"]


def test_a_project_whose_own_chain_has_gone_is_not_called_intact(heartwood):
    heartwood.run("audit", "verify")
    project_file(heartwood.state).unlink()
    heartwood.run("audit", "verify", status=65)


DAMAGE = {
    "emptied": (lambda file: file.write_bytes(b""), "HW-AUDIT-002", 65),
    "overwritten": (lambda file: file.write_text("person_id\n" * 500), "HW-AUDIT-002", 65),
    "cut-short": (lambda file: os.truncate(file, file.stat().st_size // 2), "HW-AUDIT-002", 65),
    "no-table": (lambda file: sql(file, "DROP TABLE journal"), "HW-AUDIT-002", 65),
    "newer": (lambda file: sql(file, "PRAGMA user_version = 2"), "HW-PROJECT-008", 64),
}


@pytest.mark.parametrize(("damage", "code", "status"), DAMAGE.values(), ids=DAMAGE)
def test_an_unreadable_record_is_kept_untouched_and_other_sessions_go_on(
    heartwood, model, record, damage, code, status
):
    damage(record)
    before = snapshot(record.parent)
    for command in (["audit", "verify"], ["audit", "export"], ["replay"], ["--prompt", "Go."]):
        assert str(record) in heartwood.refused(code, *command, status=status)["message"]

    model.script(say("Afresh."))
    assert heartwood.ask("Go.", "--session-id", "new")["answer"] == "Afresh."
    listed = heartwood.json("sessions", "list")["sessions"]
    assert [row["error"] and row["error"]["code"] for row in listed] == [None, code]
    assert snapshot(record.parent) == before


def test_a_perfect_guess_at_an_event_does_not_match_its_hash_without_the_salt(heartwood, record):
    content, salts = export(heartwood), set()
    for row, entry in zip(stored(record), verify_export(content), strict=True):
        assert digest(row) == entry["payload"]["session_event_hash"]
        salt = row.pop("salt")
        assert digest(row).encode() not in content
        assert len(bytes.fromhex(salt)) >= 16
        assert salt.encode() not in content
        assert salt not in salts
        salts.add(salt)


@pytest.mark.parametrize(
    "user", ["own", pytest.param("unprivileged", marks=pytest.mark.unprivileged)]
)
def test_the_actor_is_the_real_user_whatever_the_environment_says(fresh, model, user):
    fresh.env |= dict.fromkeys(["USER", "LOGNAME", "SUDO_USER"], "the-director")
    model.script(call(terminal("true")), say("Done."))
    fresh.setup(model.url)
    fresh.ask()
    fresh.run("allow")

    uid = os.geteuid() if fresh.user is None else fresh.user
    real = {"uid": uid, "user": pwd.getpwuid(uid).pw_name, "interface": "terminal"}
    payloads = [entry["payload"] for entry in verify_export(export(fresh))]
    assert [payload["actor"] for payload in payloads if "actor" in payload] == [real] * 3
    assert [payload["proven"] for payload in payloads if "proven" in payload] == [True]


@pytest.mark.parametrize("output", ["audit.jsonl", "../elsewhere.jsonl"])
def test_an_export_goes_to_a_new_file_or_over_an_earlier_export(heartwood, record, output):
    for name in ("First", "Second"):
        heartwood.run("sessions", "rename", name)
        heartwood.run("audit", "export", "--output", output)
        assert len(verify_export((heartwood.project / output).read_bytes())) == len(stored(record))


@pytest.mark.parametrize(
    "output",
    [
        "results.csv",
        "to-file",
        ".",
        "missing/audit.jsonl",
        "missing/",
        ".heartwood/config.toml",
        "to-state/cache/audit.jsonl",
    ],
)
def test_an_export_replaces_nothing_else_and_stays_out_of_the_state(heartwood, record, output):
    (heartwood.project / "results.csv").write_text("people\n17\n")
    (heartwood.project / "to-file").symlink_to("results.csv")
    (heartwood.project / "to-state").symlink_to(".heartwood")
    before = snapshot(heartwood.root)
    heartwood.refused("HW-AUDIT-004", "audit", "export", "--output", output)
    assert snapshot(heartwood.root) == before


@pytest.mark.unprivileged
def test_a_read_only_backup_is_verified_replayed_and_exported_with_no_service(heartwood, record):
    backup = shutil.copytree(heartwood.project, heartwood.root / "backup")
    heartwood.give_away()
    for path in [backup, *backup.rglob("*")]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    before = snapshot(backup)

    (session,) = heartwood.json("audit", "verify")["sessions"]
    assert heartwood.json("audit", "verify", cwd=backup)["sessions"] == [
        session | {"end_checked": False}
    ]
    for command in (["replay"], ["sessions", "list"]):
        assert heartwood.json(*command, cwd=backup) == heartwood.json(*command)
    assert states(heartwood.json("replay", cwd=backup)) == ["succeeded"]
    heartwood.run("audit", "export", "--output", "../audit.jsonl", cwd=backup)
    assert (heartwood.root / "audit.jsonl").read_bytes() == export(heartwood)
    assert snapshot(backup) == before
    for path in [backup, *backup.rglob("*")]:
        path.chmod(0o700)


def test_no_record_uses_a_write_ahead_log_even_after_another_program_chose_one(
    heartwood, model, record
):
    for file in (record, project_file(heartwood.state)):
        assert sql(file, "PRAGMA journal_mode") == [("delete",)]
    assert sql(record, "PRAGMA journal_mode = WAL") == [("wal",)]
    model.script(say("Again."))
    heartwood.ask()
    assert sql(record, "PRAGMA journal_mode") == [("delete",)]
    assert list(heartwood.state.rglob("*-wal")) == []


def test_the_projects_own_record_can_be_exported(heartwood):
    heartwood.run("audit", "export", "--project", "--output", "own.jsonl")
    records = verify_export((heartwood.project / "own.jsonl").read_bytes())
    assert {"project.confirmed", "project.model_chosen"} <= {r["event_type"] for r in records}
