"""Making checkpoints, and verifying ours and the Python Heartwood's."""

import codecs
import json
import shutil
from contextlib import closing

import pytest

from support.model import say
from support.network import Authority
from support.records import canonical, events, project_file, sql, stored
from support.signer import (
    ALGORITHMS,
    CAPTURED,
    PATH,
    TOKEN,
    Exchange,
    Key,
    Signer,
    checkpoint_command,
)
from support.verifier import verify_bundle
from support.workbench import finish, snapshot, wait_until

VERIFY = ("audit", "verify-checkpoint")


@pytest.fixture
def captured(fresh):
    """A copy of a bundle of the Python Heartwood's, and the command that verifies it."""
    copy = shutil.copytree(CAPTURED / "ed25519", fresh.root / "received")
    return copy / "bundle", (*VERIFY, copy / "bundle", "--public-key", copy / "public.pem")


@pytest.fixture
def bundle(heartwood, record, office):
    heartwood.run(*checkpoint_command("../first"))
    heartwood.run("stop")
    return heartwood.root / "first"


@pytest.mark.parametrize(("name", "records"), [("ed25519", 67), ("ecdsa-p256", 65)])
def test_the_python_heartwoods_bundles_verify_where_no_project_can_be(fresh, name, records):
    bundle, key = CAPTURED / name / "bundle", CAPTURED / name / "public.pem"
    result = fresh.json(*VERIFY, bundle, "--public-key", key, cwd="/")
    assert (result["valid"], result["checkpoint"]["records"]) == (True, records)
    assert verify_bundle(bundle, key)["audit_event_count"] == records
    assert snapshot(fresh.home) == {}
    fresh.refused("HW-AUDIT-006", *VERIFY, bundle, status=65)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_independent_verifier_accepts_what_a_production_signer_signed(
    heartwood, record, algorithm
):
    authority = Authority(heartwood.root, "records")
    with closing(Signer(algorithm, authority.issue("IP:127.0.0.1"))) as signer:
        signer.enlist(heartwood)
        command = checkpoint_command("../kept/2026/first")
        heartwood.refused("HW-SIGNER-003", *command, status=1)
        made = heartwood.json(*command, env={"SSL_CERT_FILE": str(authority.file)})
    statement = verify_bundle(heartwood.root / "kept/2026/first", signer.pem)
    assert (statement["audit_event_count"], made["warnings"]) == (len(stored(record)), [])
    assert heartwood.json(*VERIFY, made["path"])["checkpoint"] == made["checkpoint"]

    ((path, headers, body),) = signer.requests
    schema = "heartwood.audit-checkpoint-sign-request.v1"
    assert (path, body) == (PATH, canonical({"schema_version": schema, "statement": statement}))
    assert headers["Authorization"] == f"Bearer {TOKEN}"
    assert headers["Content-Type"] == headers["Accept"] == "application/json"
    (noted,) = events(project_file(heartwood.state), "checkpointed")
    assert noted["head"] == statement["terminal_event_hash"]


def test_the_projects_own_chain_is_checkpointed_and_extended(heartwood, office):
    made = heartwood.json(*checkpoint_command("../own"), "--project")
    assert verify_bundle(heartwood.root / "own", office.pem)["session_id"] == "heartwood.project"
    now = heartwood.json("audit", "verify", "--against", "../own")
    assert now["project"]["records"] > now["extends"]["records"] == made["checkpoint"]["records"]


def test_a_backup_is_checkpointed_without_being_written_to(heartwood, record, office):
    backup = shutil.copytree(heartwood.project, heartwood.root / "backup")
    before = snapshot(backup)
    made = heartwood.json(*checkpoint_command("../first"), cwd=backup)
    assert "does not mention it" in made["warnings"][-1]
    assert verify_bundle(heartwood.root / "first", office.pem)
    assert snapshot(backup) == before


def trickle(exchange):
    exchange.begin()
    while not exchange.signer.closed.wait(0.05):
        exchange.wfile.write(b" ")


def signed(exchange, key=None, **claimed):
    return (key or exchange.signer.key).sign(exchange.statement, **claimed)


MISBEHAVIOUR = {
    "silent": (lambda e: e.signer.closed.wait(60), "003"),
    "trickles": (trickle, "003"),
    "hangs-up": (lambda e: None, "003"),
    "redirects": (lambda e: e.answer({}, 307, Location=e.signer.endpoint), "003"),
    "fails": (lambda e: e.answer(b"<h1>Bad gateway</h1>", 502), "003"),
    "refuses": (lambda e: e.answer({"error": f"\x1b[2J{TOKEN} expired"}, 401), "004"),
    "other-key": (lambda e: e.answer(signed(e, Key())), "005"),
    "other-key-as-ours": (lambda e: e.answer(signed(e, Key(), **e.signer.key.identity)), "005"),
    "other-version": (lambda e: e.answer(signed(e, key_version="8")), "005"),
    "other-statement": (
        lambda e: e.answer(e.signer.key.sign(e.statement | {"deployment_id": "x"})),
        "005",
    ),
    "extra-field": (lambda e: e.answer(signed(e) | {"note": 1}), "005"),
    "not-json": (lambda e: e.answer(signed(e), **{"Content-Type": "text/html"}), "005"),
    "too-long": (lambda e: e.answer(canonical(signed(e)) + b" " * 65536), "005"),
}


@pytest.mark.parametrize("how", ["down", *MISBEHAVIOUR])
def test_a_signer_that_misbehaves_publishes_nothing(heartwood, signer, how):
    signer.behave, number = MISBEHAVIOUR.get(how, (None, "003"))
    signer.enlist(heartwood, timeout_seconds=0.5 if how in ("silent", "trickles") else 30)
    if how == "down":
        signer.close()
    before = snapshot(heartwood.root)
    result = heartwood.run("--json", *checkpoint_command("../new/first"), "--project", status=None)
    assert (result.json["error"]["code"], result.status) == (
        f"HW-SIGNER-{number}",
        65 if number == "005" else 1,
    )
    assert snapshot(heartwood.root) == before
    assert len(signer.requests) == (how != "down")
    assert TOKEN not in result.stdout + result.stderr
    assert "\x1b" not in result.stderr


def test_a_command_that_is_killed_while_it_waits_leaves_nothing(heartwood, record, office):
    office.behave = lambda _: office.closed.wait(60)
    before, process = snapshot(heartwood.root), heartwood.start(*checkpoint_command("../first"))
    wait_until(lambda: office.requests)
    process.kill()
    finish(process, status=None)
    assert snapshot(heartwood.root) == before


@pytest.mark.parametrize(
    "output",
    [
        "first",
        ".heartwood/first",
        "../link/first",
        "../other/first",
        "../no/../study/x",
        "../empty",
        "../dangling",
        "../file/x",
    ],
)
def test_a_checkpoint_goes_into_no_project_and_replaces_nothing(heartwood, record, office, output):
    root = heartwood.root
    (root / "other/.heartwood").mkdir(parents=True)
    (root / "empty").mkdir()
    (root / "file").touch()
    (root / "link").symlink_to("study")
    (root / "dangling").symlink_to("gone")
    before = snapshot(root)
    heartwood.refused("HW-AUDIT-004", *checkpoint_command(output))
    assert (snapshot(root), office.requests) == (before, [])


def test_nothing_is_written_into_a_checkpoint(heartwood, bundle):
    before = snapshot(bundle)
    heartwood.refused("HW-AUDIT-004", "audit", "export", "--output", bundle / "audit.jsonl")
    heartwood.refused("HW-AUDIT-004", "audit", "report", "--output", bundle / "report.html")
    heartwood.refused("HW-AUDIT-004", *checkpoint_command(bundle / "inner"))
    assert snapshot(bundle) == before
    heartwood.refused("HW-SESSION-001", *VERIFY, bundle.parent)


def test_a_folder_that_appears_while_it_is_signed_is_not_replaced(heartwood, record, office):
    office.behave = lambda exchange: ((heartwood.root / "first").mkdir(), Exchange.sign(exchange))
    heartwood.refused("HW-AUDIT-004", *checkpoint_command("../first"))
    assert snapshot(heartwood.root / "first") == {}
    assert list(heartwood.root.glob(".draft*")) == []


@pytest.mark.parametrize(
    "claims",
    [{"retain_until": day} for day in ("2001-01-01", "12/31/2099", "2099-02-30", "20991231")]
    + [{"deployment_id": "my lab"}, {"retention_policy": ""}],
    ids=str,
)
def test_bad_claims_reach_no_signer(heartwood, office, claims):
    heartwood.refused("HW-SESSION-001", *checkpoint_command("../first", **claims), "--project")
    assert office.requests == []


@pytest.mark.parametrize(("which", "code"), [("= 3", "HW-AUDIT-001"), ("> 3", "HW-AUDIT-005")])
def test_a_record_that_fails_is_not_signed(heartwood, record, office, which, code):
    sql(record, f"DELETE FROM journal WHERE sequence {which}")
    heartwood.refused(code, *checkpoint_command("../first"), status=65)
    assert office.requests == []


RESAVED = {
    "CRLF": lambda content: content.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda content: codecs.BOM_UTF8 + content,
    "UTF-16": lambda content: content.decode().encode("utf-16"),
}


@pytest.mark.parametrize("cause", RESAVED)
@pytest.mark.parametrize("name", ["audit.jsonl", "checkpoint.json"])
def test_a_file_that_was_saved_again_fails_with_the_cause(fresh, captured, name, cause):
    bundle, command = captured
    (bundle / name).write_bytes(RESAVED[cause]((bundle / name).read_bytes()))
    assert cause in fresh.json(*command, status=65)["error"]["message"]


def test_a_key_is_read_however_it_was_saved_and_nothing_else_is(fresh, captured):
    *command, key = captured[1]
    pem = key.read_bytes()
    for resave in [*RESAVED.values(), lambda pem: b"Our key:\n\n" + pem.replace(b"\n", b" > ")]:
        key.write_bytes(resave(pem))
        assert fresh.json(*command, key)["valid"]
    for content, why in [
        (pem * 2, "more than one"),
        (pem[:-30], "cut short"),
        (pem.replace(b"PUBLIC", b"PRIVATE"), "private"),
        (b"", "PEM"),
    ]:
        key.write_bytes(content)
        assert why in fresh.refused("HW-AUDIT-008", *command, key)["message"]


def test_an_export_verifies_in_the_python_heartwoods_live_spelling_too(fresh, captured):
    records = [json.loads(line) for line in (captured[0] / "audit.jsonl").read_text().splitlines()]
    lines = [json.dumps(dict(reversed(record.items()))) + "\r\n" for record in records]
    file = fresh.root / "live.jsonl"
    file.write_bytes(codecs.BOM_UTF8 + "".join(lines).encode())
    assert fresh.json("audit", "verify-export", file, cwd="/")["chain"]["records"] == 67
    file.write_text("".join(lines[:5] + lines[6:]))
    assert (
        "entry 5:"
        in fresh.refused("HW-AUDIT-001", "audit", "verify-export", file, status=65)["message"]
    )


class TestAgainst:
    """The notes of the chains' ends are removed, as whoever holds the account could."""

    def differs(self, heartwood):
        shutil.rmtree(heartwood.home / ".local/state/heartwood/heads")
        heartwood.run("audit", "verify")
        return heartwood.refused(
            "HW-AUDIT-007", "audit", "verify", "--against", "../first", status=65
        )["message"]

    def test_a_history_that_has_gone_on_extends_it(self, heartwood, model, bundle, office):
        model.script(say("More."))
        heartwood.ask()
        office.registry.unlink()
        now = heartwood.json("audit", "verify", "--against", bundle, "--public-key", office.pem)
        assert now["sessions"][0]["records"] > now["extends"]["records"]
        heartwood.refused("HW-AUDIT-006", "audit", "verify", "--against", bundle, status=65)

    def test_a_cut_end_does_not(self, heartwood, record, bundle):
        sql(record, "DELETE FROM journal WHERE sequence > 4")
        assert "entry 5 is missing" in self.differs(heartwood)

    def test_a_rewritten_end_does_not(self, heartwood, model, record, bundle):
        sql(record, "DELETE FROM journal WHERE sequence > 9")
        heartwood.run("audit", "accept-loss", "--yes")
        model.script(say("Nothing happened."))
        heartwood.ask()
        assert "entry 10 is not the one that was signed" in self.differs(heartwood)

    def test_a_deleted_session_is_said_to_be_that(self, heartwood, bundle):
        heartwood.run("sessions", "delete", "--yes")
        assert "was deleted at" in self.differs(heartwood)
