"""The report for a reviewer, and the record's evidence in the browser."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from support.browser import axe
from support.model import call, say, terminal
from support.page import button, open_tab, visit, wait_for_status
from support.records import events, project_file, session_file, sql
from support.signer import CAPTURED
from support.verifier import verify_bundle
from support.workbench import snapshot

HOSTILE = "<img src=x onerror=alert(1)>\u202e"
SECRETS = ("private-question", "private-command", "private-reason", "blocked.test")


@pytest.fixture
def busy(fresh, model):
    """A project in which a set was allowed, one rejected, and one approved by the policy."""
    fresh.setup(model.url, model_id=HOSTILE)
    blocked = "python3 -c 'import urllib.request as r; r.urlopen(\"http://blocked.test\")'"
    model.script(
        call(terminal("echo private-command"), terminal(blocked)),
        call(terminal("rm -r x")),
        say("No."),
    )
    fresh.ask("A private-question.")
    fresh.run("allow")
    fresh.run("reject", "--reason", "A private-reason.")
    fresh.run("actions", "set", "auto-approve-low-risk")
    model.script(call(terminal("ls")), say("Done."))
    fresh.ask("Look.", "--session-id", "second")
    fresh.run("stop")
    return fresh


def test_it_says_who_decided_what_and_what_went_where(busy, model):
    report = busy.json("audit", "report")
    decisions = sorted(report["decisions"], key=lambda decision: decision["chain"], reverse=True)
    assert [(d["verdict"], len(d["actions"]), d["outcomes"], d["proven"]) for d in decisions] == [
        ("allowed", 2, ["succeeded", "failed"], True),
        ("rejected", 1, [], True),
        ("allowed", 1, ["succeeded"], True),
    ]
    assert "terminal)" in decisions[0]["by"]
    assert decisions[2]["by"] == "the policy auto-approve-low-risk"
    files = [session_file(busy.state, session) for session in ("session-main", "second")]
    sent = [event["request_bytes"] for file in files for event in events(file, "model-requested")]
    (route,) = report["routes"]
    assert (route["origin"], route["requests"], route["request_bytes"]) == (
        model.url.removesuffix("/v1"),
        5,
        sum(sent),
    )
    assert sum(report["actions_by_sandbox"].values()) == 3
    assert "protections held" in report["sandbox_tests"][0]["what"]
    assert "not-allowed" in report["denials"][0]["what"]
    assert "auto-approve-low-risk" in report["changes"][-1]["what"]
    assert len(busy.json("audit", "report", "--session-id", "second")["decisions"]) == 1

    text = busy.run("audit", "report").stdout
    assert text.startswith("The record is intact.")
    assert "\u202e" not in text
    assert not any(secret in text + json.dumps(report) for secret in SECRETS)


def test_its_page_loads_nothing_and_shows_names_as_text(busy, visitor):
    for _ in range(2):
        busy.run("audit", "report", "--output", "report.html")
    url = (busy.project / "report.html").as_uri()
    visitor.page.goto(url)
    expect(
        visitor.page.get_by_role("cell", name="<img src=x onerror=alert(1)><U+202E>", exact=True)
    ).to_be_visible()
    expect(visitor.page.locator("img, script")).to_have_count(0)
    assert (visitor.requests, visitor.errors) == ([url], [])
    assert axe(visitor.page) == []

    (busy.project / "results.html").write_text("<!doctype html>\n<p>17")
    before = snapshot(busy.project)
    busy.refused("HW-AUDIT-004", "audit", "report", "--output", "results.html")
    assert snapshot(busy.project) == before


def test_a_record_that_fails_is_reported_as_that_and_hides_no_other(busy):
    sql(session_file(busy.state, "second"), "DELETE FROM journal WHERE sequence = 2")
    report = busy.json("audit", "report", "--output", "report.html", status=65)
    assert [error["code"] for error in report["failures"]] == ["HW-AUDIT-001"]
    assert [chain["id"] for chain in report["verified"]] == ["session-main", "heartwood.project"]
    assert "FAILS verification" in (busy.project / "report.html").read_text()


def test_a_checkpoint_of_the_python_heartwood_is_reported_on(fresh):
    copy = shutil.copytree(CAPTURED / "ed25519", fresh.root / "received")
    command = (
        "audit",
        "report",
        "--checkpoint",
        copy / "bundle",
        "--public-key",
        copy / "public.pem",
    )
    report = fresh.json(*command, cwd="/")
    lines = (copy / "bundle/audit.jsonl").read_text()
    assert len(report["decisions"]) == lines.count('"confirmation.resolved"')
    first = report["decisions"][0]
    assert (first["by"], first["actions"], first["outcomes"]) == (
        "human",
        ["terminal, low risk"],
        ["exit status 0"],
    )
    assert report["actions_by_sandbox"] == {"not recorded": lines.count('"exit_code"')}
    usages = [json.loads(line)["payload"].get("usage", {}) for line in lines.splitlines()]
    total = [usage for usage in usages if usage.get("usage_id") == "total"][-1]
    (route,) = report["routes"]
    assert (route["request_bytes"], route["prompt_tokens"]) == (None, total["prompt_tokens"])

    (copy / "bundle/audit.jsonl").write_text(lines.replace("denied", "approved"))
    assert fresh.json(*command, status=65)["decisions"] == []


def test_a_report_and_a_checkpoint_are_made_from_the_page(heartwood, record, page):
    visit(heartwood, page)
    open_tab(page, "Activity")
    with page.expect_download() as download:
        button(page, "Save a report").click()
    assert "The record is intact" in download.value.path().read_text()

    dialog = page.get_by_role("dialog")
    button(page, "Make a checkpoint").click()
    button(dialog, "Make my own signer").click()
    expect(dialog).to_contain_text("not independent evidence")
    for label, text in [
        ("A new folder", "inside"),
        ("Deployment id", "lab-3 "),
        ("Retention policy", "p"),
        ("Keep until", "2099-12-31"),
    ]:
        dialog.get_by_label(label).fill(text)
    button(dialog, "Sign it").click()
    expect(dialog.get_by_role("alert")).to_contain_text("inside a project")
    assert axe(page) == []
    dialog.get_by_label("A new folder").fill("~/checkpoints/first")
    button(dialog, "Sign it").click()
    expect(dialog).to_contain_text("The checkpoint is signed")
    (key,) = heartwood.home.rglob("public-v1.pem")
    assert verify_bundle(heartwood.home / "checkpoints/first", key)["session_id"] == "session-main"
    assert events(project_file(heartwood.state), "checkpointed")[0]["actor"]["interface"] == "web"


@pytest.mark.parametrize("chain", [session_file, project_file])
def test_a_loss_is_shown_and_accepted_in_the_page(heartwood, record, page, chain):
    sql(
        chain(heartwood.state),
        "DELETE FROM journal WHERE sequence = (SELECT max(sequence) FROM journal)",
    )
    visit(heartwood, page)
    button(page, "See what was lost").click()
    expect(page.get_by_role("dialog")).to_contain_text("has lost its end")
    button(page, "Record the loss and go on").click()
    wait_for_status(page, "paused" if chain is session_file else "idle")
    assert events(project_file(heartwood.state), "loss-accepted")[0]["actor"]["interface"] == "web"
