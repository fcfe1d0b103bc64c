"""From an error to a proposal, and from a proposal to the project."""

import json
import signal
import subprocess
import sys

import pytest

from support.confined import tier_of
from support.data import declare, leaked
from support.jobs import start
from support.model import Held, call, editor, say, terminal
from support.repair import (
    ADD_TEST,
    BUGGY,
    FAILING_TEST,
    FIX,
    FIXED,
    NEW_TEST,
    SCRIPT,
    attempt,
    files,
    outcomes,
    plant_bug,
    propose,
    run_script,
    switch_on,
    traceback,
    turns,
)
from support.research import put_on_path
from support.study import BOTH_TIERS, EVERYWHERE, exported, payloads, set_policy, settle, write
from support.turns import act
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, wait_until

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def study(heartwood):
    return plant_bug(heartwood)


@pytest.mark.parametrize("host", EVERYWHERE)
def test_a_real_bug_in_the_example_is_repaired_through_every_gate(fresh, model, host):
    example = [sys.executable, "-m", "heartwood.example", fresh.project, "--people", "200"]
    subprocess.run(example, check=True, capture_output=True)
    fresh.give_away()
    study = plant_bug(settle(fresh, model, host))
    log = write(study, "night.log", run_script(study).stderr)
    before = files(study)

    model.script(*turns([ADD_TEST], [FIX, terminal(f"python3 {SCRIPT}")]))
    repair = study.json("repair", "run", "--error", log)
    assert (repair["outcome"], repair["lane"]) == ("proposed", "green")
    assert repair["fault"]["frames"][-1] == {"path": SCRIPT, "line": 6}
    gates = ["untouched", "reproduced", "fixed", "old-tests", "canary"]
    assert [run["gate"] for run in repair["evidence"] if run["held"]] == gates
    assert "have died" in model.requests[-1].tool_results[-1]
    assert files(study) == before

    seal = repair["proposal"]["seal"]
    assert (seal["model"], seal["sandbox"]) == ("scripted", tier_of(host))
    assert model.url.startswith(seal["endpoint"])
    [ended] = payloads(exported(study, "--project"), "repair.ended")
    assert seal["proposal_sha256"] in json.dumps(ended)
    record = exported(study, "--session-id", f"heartwood.{repair['id']}")
    deciders = [json.dumps(each["actor"]) for each in payloads(record, "confirmation.resolved")]
    assert ["repair-copy" in decider for decider in deciders] == [True, True]

    study.refused("HW-USAGE-002", "repair", "apply", repair["id"])
    assert files(study) == before
    shown = study.run("repair", "apply", repair["id"], "--yes").stdout
    for text in (f"Change {SCRIPT}", f"Create {NEW_TEST}", "Yes  With the fix", "Applied"):
        assert text in shown
    assert (study.project / NEW_TEST).read_text() == FAILING_TEST
    assert run_script(study).stdout.endswith(" have died\n")
    assert outcomes(study) == ["applied"]
    study.run("audit", "verify")


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_an_applied_repair_is_a_set_like_any_other(fresh, model, host):
    study = plant_bug(settle(fresh, model, host))
    repair = propose(study, model)
    act(study, model, terminal("touch earlier"))
    before = files(study)
    study.run("repair", "apply", repair, "--yes")
    changes = study.json("changes")["changes"]
    assert [change["path"] for change in changes] == ["earlier", *sorted([SCRIPT, NEW_TEST])]
    assert all(change["diff"] for change in changes[1:])
    assert "Applied repair" in study.run("changes").stdout
    (step,) = study.json("why", SCRIPT)["steps"]
    assert (step["title"], step["approver"]["interface"]) == (f"Apply {repair}", "terminal")

    study.run("undo", "--yes")
    assert (files(study), outcomes(study)) == (before, ["proposed"])
    study.refused("HW-PROVENANCE-001", "why", SCRIPT)
    study.run("repair", "apply", repair, "--yes")
    write(study, SCRIPT, "# Mine now.")
    study.refused("HW-UNDO-003", "undo", "--yes")


def test_it_is_off_until_it_is_set_up_and_no_action_can_set_it_up(heartwood, model):
    write(heartwood, "tests/test_a.py", "")
    heartwood.refused("HW-REPAIR-001", "repair", "run", "--error", "-", typed=traceback())
    setup = "heartwood repair setup --tests true --test-path tests --green KeyError"
    assert [state for state, _ in act(heartwood, model, terminal(setup))] == ["failed"]
    assert heartwood.json("repair", "lanes")["settings"] is None
    switch_on(heartwood)
    assert b"unittest" not in (heartwood.state / "config.toml").read_bytes()
    heartwood.run("repair", "off")
    heartwood.refused("HW-REPAIR-001", "repair", "run", "--error", "-", typed=traceback())


@pytest.mark.parametrize("path", [".", "..", "absent", ".heartwood"])
def test_the_test_path_is_a_folder_inside_the_project(heartwood, path):
    heartwood.run("repair", "setup", "--tests", "true", "--test-path", path, status=64)
    assert heartwood.json("repair", "lanes")["settings"] is None


def test_it_needs_a_sandbox(fresh, model):
    repair = attempt(plant_bug(settle(fresh, model, "none")), model, status=None)
    assert (repair["outcome"], repair["error"]["code"]) == ("failed", "HW-SANDBOX-001")
    assert model.requests == []


def test_a_deployment_that_forbids_automation_forbids_it(fresh, model):
    study = plant_bug(settle(fresh, model, "namespaces"))
    set_policy(study, automation=False)
    assert "without review" in attempt(study, model, status=64)["error"]["message"]
    assert model.requests == []


def test_amber_waits_for_a_person(study, model):
    waiting = attempt(study, model, error=traceback("ValueError"))
    assert (waiting["outcome"], model.requests) == ("needs-approval", [])
    assert study.json("repair", "run", "--queued") == {"repairs": []}
    model.script(*turns([ADD_TEST], [FIX]))
    assert study.json("repair", "run", waiting["id"], "--approve")["outcome"] == "proposed"


RED = {
    "unlisted": traceback("OSError"),
    "message-names-green": traceback("OSError", "x\nKeyError: y"),
    "message-holds-a-traceback": traceback("OSError", "\n" + traceback()),
    "frame": traceback(path="analysis/oauth.py"),
    "listed-but-about-tokens": traceback("TokenError"),
    "no-error": "KeyError please",
}


@pytest.mark.parametrize("error", RED.values(), ids=RED)
def test_red_reaches_no_model_by_any_flag(study, model, error):
    switch_on(study, "--green", "TokenError")
    study.run("actions", "set", "auto-approve-low-risk")
    repair = attempt(study, model, error=error, flags=["--approve"], status=64)
    assert (repair["outcome"], repair["error"]["code"]) == ("refused", "HW-REPAIR-003")
    again = study.json("repair", "run", repair["id"], "--approve", status=64)
    assert again["outcome"] == "refused"
    session = ["--session-id", f"heartwood.{repair['id']}"]
    study.run("--prompt", "Go on.", *session, status=None)
    assert model.requests == []


def test_a_message_makes_nothing_red(study, model):
    error = traceback(message="'auth token signature migration'")
    assert attempt(study, model, [ADD_TEST], [FIX], error=error)["outcome"] == "proposed"


def test_lanes_are_shown_on_this_tree_without_the_model(study, model):
    for path in ("db/migrations/1.sql", "tests/conftest.py", "authors.txt"):
        write(study, path, "")
    study.run("stop")
    assert study.json("repair", "lanes")["red"] == [
        {"path": "db/migrations/", "reason": "migrations"},
        {"path": "tests/conftest.py", "reason": "test configuration"},
    ]
    assert (study.service_pid(), model.requests) == (None, [])


def test_a_jobs_log_and_a_notebook_are_read(study, model):
    job = start(study, model, f"cat <<'END'\n{traceback('ValueError')}END\nexit 1")
    model.script(say("It failed."))
    wait_until(lambda: study.json("status")["answer"] == "It failed.")
    error = {"output_type": "error", "ename": "ValueError", "evalue": "", "traceback": []}
    notebook = write(study, "a.ipynb", json.dumps({"cells": [{"outputs": [error]}]}))
    for source in (["--job", job], ["--error", notebook]):
        assert study.json("repair", "run", *source)["fault"]["types"] == ["ValueError"]
    study.refused("HW-SESSION-001", "repair", "run", "--error", "absent.log")


@pytest.mark.parametrize("path", [SCRIPT, NEW_TEST, "tests/test_deaths.py"])
def test_a_changed_base_is_refused_and_nothing_is_written(study, model, path):
    repair = propose(study, model)
    write(study, "notes.txt", "The tests do not read this.")
    file = study.project / path
    old = file.read_text() if file.exists() else None
    file.write_text((old or "") + "# The researcher's own.\n")
    before = files(study)
    error = study.refused("HW-REPAIR-006", "repair", "apply", repair, "--yes", status=65)
    assert path in error["message"]
    assert files(study) == before
    file.write_text(old) if old else file.unlink()
    study.run("repair", "apply", repair, "--yes")
    assert (study.project / SCRIPT).read_text() == FIXED


def test_a_proposal_that_came_with_the_folder_is_not_offered(study, model):
    repair = propose(study, model)
    file = study.state / "repairs" / f"{repair}.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"confirmation": "another's"}))
    study.refused("HW-REPAIR-002", "repair", "apply", repair, "--yes")


def test_a_repair_in_a_newer_format_is_refused_untouched(study, model):
    file = study.state / "repairs" / f"{propose(study, model)}.json"
    file.write_text(newer := json.dumps(json.loads(file.read_text()) | {"version": 2}))
    assert "newer" in study.run("repair", "list", status=64).stderr
    assert file.read_text() == newer


@pytest.mark.parametrize("ending", ["kill", "interrupt"])
def test_a_repair_that_is_cut_short_fails_and_is_not_taken_up(study, model, ending):
    held = Held(say("Too late."))
    model.script(call(ADD_TEST), held)
    process = study.start("repair", "run", "--error", write(study, "e.log", traceback()))
    assert held.reached.wait(60)
    error = study.refused("HW-REPAIR-007", "repair", "run", "--error", "e.log", status=75)
    assert "is running" in error["message"]
    study.kill_service() if ending == "kill" else process.send_signal(signal.SIGINT)
    finish(process, status=None)
    wait_until(lambda: outcomes(study) == ["queued", "failed"])
    assert (len(model.requests), (study.project / SCRIPT).read_text()) == (2, BUGGY)
    study.run("audit", "verify")


def test_a_model_that_may_not_see_the_data_gets_no_word_of_the_error(study, model):
    declare(study)
    error = traceback(message="'Quillfeather7'").replace(
        "  File", '  File "data/Zzyzx.py", line 7310577\n  File'
    )
    peek = terminal('cat data/*; cat "$HEARTWOOD_DATA"/cohort/*')
    assert attempt(study, model, [peek, ADD_TEST], [FIX], error=error)["outcome"] == "proposed"
    assert (
        f"KeyError, and passed through:\n{SCRIPT}, line 6"
        in model.requests[0].messages[-1]["content"]
    )
    assert leaked(model) == set()


def test_with_a_stand_in_a_log_that_actions_could_read_is_refused(study, model):
    declare(study)
    inside = write(study, "night.log", traceback("ValueError", "Quillfeather7"))
    assert "could read it" in study.run("repair", "run", "--error", inside, status=64).stderr
    outside = inside.rename(study.home / "night.log")
    assert study.json("repair", "run", "--error", outside)["outcome"] == "needs-approval"


def test_a_folder_holds_back_a_green_error_and_lets_no_red_one_through(study, model):
    switch_on(study, "--amber", "analysis/")
    assert attempt(study, model)["outcome"] == "needs-approval"
    assert attempt(study, model, error=traceback("OSError"), status=64)["lane"] == "red"
    switch_on(study, "--green", "analysis/", status=64)


def test_a_package_that_is_installed_as_editable_is_tested_in_the_copy(study, model):
    (study.project / "src").mkdir()
    (study.project / "analysis").rename(study.project / "src/analysis")
    write(study, "src/analysis/__init__.py", "")
    write(study, "pyproject.toml", "")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", study.home / "env"], check=True)
    [packages] = study.home.glob("env/lib/python*/site-packages")
    (packages / "study.pth").write_text(str(study.project / "src"))
    put_on_path(study, study.home / "env/bin")
    fix = editor("create", f"src/{SCRIPT}", file_text=FIXED)
    assert attempt(study, model, [ADD_TEST], [fix])["outcome"] == "proposed"


def test_a_key_in_the_error_is_neither_kept_nor_sent(fresh, model):
    fresh.env[KEY_VARIABLE] = CANARY_KEY
    fresh.setup(model.url)
    error = traceback(message=CANARY_KEY)
    repair = attempt(plant_bug(fresh), model, [ADD_TEST], [FIX], error=error)
    sent = b"".join(request.raw for request in model.requests).decode()
    assert CANARY_KEY not in sent + json.dumps(repair)
