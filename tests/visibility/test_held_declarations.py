"""Opening and closing files: what is recorded, what is withdrawn, and what outlasts the state."""

import shutil
from pathlib import Path

import pytest

import heartwood as api
from support import repair
from support.data import cohort, declare, leaked, on_real_data
from support.gateway import Gateway
from support.held import canary, sent
from support.model import say, terminal
from support.skills import put, skill
from support.study import exported, payloads, set_policy, settle, shell, write
from support.turns import act
from support.workbench import wait_until


@pytest.fixture
def study(fresh, model):
    write(settle(fresh, model, "namespaces", data=None), "data/person.csv", cohort())
    return fresh


def reads(workbench, *names, **options):
    """Those of the files that an action can read."""
    script = f"for f in {' '.join(names)}; do cat $f > /dev/null 2>&1 && echo $f; done; true"
    return shell(workbench, script, **options).stdout.split()


def remembers(workbench, model, **options):
    model.script(say("Yes."))
    workbench.ask("Still there?", **options)
    return "remember me" in model.requests[-1].raw.decode()


def test_only_hiding_what_the_model_could_have_read_withdraws_history_and_undo(study, model):
    write(study, "codes.txt", "E11")
    write(study, "log.txt", "")
    write(study, "data/.gitkeep", "")
    act(study, model, terminal("echo remember me > n.csv"))
    for command in (["open", "codes.txt"], ["close", "log.txt"], ["add", "c", "data", "--yes"]):
        assert not study.json("data", *command)["withdrew"]
        assert remembers(study, model)
    assert reads(study, "codes.txt", "log.txt", "n.csv") == ["codes.txt", "n.csv"]
    assert study.json("changes")["changes"]

    act(study, model, terminal("cp codes.txt copy.py"), terminal("echo 'x = 1' > typed.py"))
    assert study.json("data", "close", "codes.txt")["withdrew"]
    assert not remembers(study, model)
    study.refused("HW-UNDO-002", "undo", "--yes")
    assert reads(study, "codes.txt", "n.csv", "copy.py", "typed.py") == ["typed.py"]

    record = exported(study, "--project")
    assert [each["paths"] for each in payloads(record, "data.opened")] == [1]
    assert [each["history_withdrawn"] for each in payloads(record, "data.closed")] == [False, True]
    assert b"codes.txt" not in record


@pytest.mark.parametrize("opened", ["old/t.csv", "old"])
def test_what_was_open_elsewhere_is_withdrawn_when_it_is_declared(study, model, opened):
    table = write(study, "old/t.csv", "remember me\n")
    study.run("data", "open", opened)
    act(study, model, terminal("sleep 0.1; cat old/t.csv"))
    table.rename(study.project / "data/t.csv")
    assert study.json("data", "add", "c", "data", "--yes")["withdrew"]
    assert not remembers(study, model)
    assert not study.json("data", "close", write(study, "new.csv", "a\n"))["withdrew"]


def test_a_skill_carries_no_held_file(study):
    put(study.project / "count-rows", skill("count-rows") | {"assets/people.csv": b"mrn\n"})
    study.refused("HW-DATA-008", "skills", "inspect-local", "count-rows")
    study.run("data", "open", "count-rows/assets")
    study.run("skills", "inspect-local", "count-rows")


def test_the_most_specific_declaration_wins(study):
    names = ["a.csv", "raw/a.py", "raw/codes.csv", "../in/x.csv", "data/person.csv"]
    for name in names[:-1]:
        write(study, name, "x")
    study.run("sandbox", "allow", "--input", "../in")
    study.run("data", "add", "cohort", "data", "--yes")
    assert reads(study, *names[:-1]) == ["raw/a.py"]
    study.run("data", "close", "raw")
    study.run("data", "open", ".", "raw/codes.csv")
    assert reads(study, *names[:-1]) == ["a.csv", "raw/codes.csv", "../in/x.csv"]
    assert "Quill" not in shell(study, "cat data/person.csv").stdout
    study.run("setup", "--yes", "--data", "guarded")
    assert reads(study, *names[:-1]) == []
    for path in ("data/person.csv", "missing.csv", "/usr/bin", ".heartwood", ""):
        study.refused("HW-DATA-009", "data", "open", path)


def test_declarations_outlive_the_state_and_a_moved_project_is_no_less_protected(study, model):
    for name in ("notes.md", "ref/a.py", "codes.txt"):
        write(study, name, "x")
    study.run("data", "add", "cohort", "data", "--yes")
    study.run("data", "close", "notes.md")
    study.run("sandbox", "allow", "--input", "ref")
    study.run("data", "open", "codes.txt")
    act(study, model, terminal("echo remember me; cp codes.txt copy.csv"))
    study.run("stop")

    def is_protected(folder):
        study.setup(model.url, data=None, cwd=folder)
        look = "cat notes.md codes.txt copy.csv; grep -r Quill data; echo y > ref/a.py; true"
        told = study.run("sandbox", "run", "--", "bash", "-c", look, cwd=folder).stdout
        names = [each["name"] for each in study.json("data", "list", cwd=folder)["datasets"]]
        assert not remembers(study, model, cwd=folder)
        study.run("stop", cwd=folder)
        return (told, (folder / "ref/a.py").read_text(), names) == ("", "x", ["cohort"])

    assert is_protected(Path(shutil.copytree(study.project, study.root / "copy")))
    moved = study.project.rename(study.root / "moved")
    assert is_protected(moved)
    shutil.rmtree(moved / ".heartwood")
    assert is_protected(moved)
    assert "stand-in went" in study.json("data", "list", cwd=moved)["problem"]["message"]
    study.run("sandbox", "revoke", "--input", "ref", cwd=moved)
    shell(study, "echo y > ref/a.py", cwd=moved)


def test_the_policy_can_forbid_opening_and_ends_what_was_open(study, model):
    study.run("data", "open", "data")
    act(study, model, terminal("echo remember me"))
    assert reads(study, "data/person.csv")
    policy = set_policy(study)
    policy.write_text(policy.read_text() + "\n[data]\nopen = false\n")
    assert (reads(study, "data/person.csv"), remembers(study, model)) == ([], False)
    study.refused("HW-POLICY-002", "data", "open", "data")
    study.refused("HW-POLICY-002", "setup", "--yes", "--data", "open")


def test_every_interface_says_the_same_of_each_state(study, model, monkeypatch):
    study.adopt(monkeypatch)
    gateway, session = Gateway(study), api.Session(study.project)

    def state():
        sees = study.json("data", "list")["sees"]
        assert sees["sentence"] in study.run("data", "list").stdout
        assert sees["sentence"] in gateway.piece("data")
        assert sees["headline"] in gateway.piece("header")
        assert sees["headline"] in study.run("--plain").stdout
        assert sees["sentence"] == session.data.list().sees
        return sees["state"], "stand-in" in sees["sentence"]

    assert state() == ("guarded", False)
    session.data.open("data/person.csv")
    assert state() == ("partly-open", False)
    session.data.add(session.data.preview("cohort", "data"))
    assert state() == ("guarded", True)
    gateway.json("POST", "/api/data/open", {"paths": ["."]})
    assert state() == ("open", True)
    study.refused("HW-USAGE-002", "data", "approve-route")
    study.run("data", "approve-route", "--yes")
    assert state() == ("approved", False)
    assert "Take the approval back" in gateway.piece("data")
    act(study, model, terminal("head -2 data/person.csv"))
    assert "Take the approval back" not in gateway.piece("data")
    study.run("data", "approve-route", "--revoke")
    assert state() == ("exposed", False)


def test_an_approved_model_reads_held_files_and_that_seals_the_project(study, model):
    study.run("data", "approve-route", "--yes")
    act(study, model, terminal("cat data/person.csv"))
    assert leaked(model)
    assert study.json("data", "list")["controlled_since"]


def test_only_recorded_releases_are_called_results_and_are_marked_in_what_was_sent(study, model):
    declare(study, "data", "--keep-levels", "site")
    write(study, "released/planted.md", "999")
    run = on_real_data(study, "echo people,137 > $HEARTWOOD_OUTPUT/n.csv")
    study.run("data", "release", run["id"], "--sha256", run["outputs"][0]["sha256"])
    forge = terminal("echo 1 > released/t.csv || rm released/n.csv || mv released r")
    look = terminal("cat released/n.csv; head -9 $HEARTWOOD_DATA/cohort/*")
    assert [state for state, _ in act(study, model, forge, look)] == ["failed", "succeeded"]
    assert "has released: released/n.csv\n" in model.requests[-1].messages[0]["content"]

    model.script(say("Hello."))
    study.ask("Hello", "--session-id", "other")
    listed = [each["session_id"] for each in study.json("data", "sent")["requests"]]
    assert sorted(listed) == ["other", "session-main", "session-main"]
    (found,) = study.json("data", "sent", "--search", "PEOPLE,137")["requests"]
    assert (found["number"], found["found"]) == (2, "people,137")
    assert study.json("data", "sent", "--search", "Quillfeather")["requests"] == []
    marks = {mark["text"]: mark["source"] for mark in study.json("data", "sent", "2")["marks"]}
    assert marks == {"people,137": "released", "Zzyzx-East": "kept", "Zzyzx-West": "kept"}

    study.run("data", "remove", "cohort", "--yes")
    assert run["id"] in Gateway(study).piece("data")
    assert reads(study, "data/person.csv", "released/n.csv") == ["released/n.csv"]


def test_a_killed_real_run_leaves_no_rows_in_the_temporary_folder(study):
    (scratch := study.root / "tmp").mkdir()
    study.env["TMPDIR"] = str(scratch)
    study.run("stop")
    declare(study)
    script = "cp $HEARTWOOD_DATA/cohort/* $TMPDIR/rows; sleep 60"
    study.start("data", "run", "--no-rehearsal", "--", "bash", "-c", script)
    (rows,) = wait_until(lambda: list(scratch.glob("*/w/tmp/rows")))
    assert rows.parents[2].stat().st_mode & 0o077 == 0
    study.kill_service()
    wait_until(lambda: not rows.parents[2].exists())


def test_a_repair_is_given_neither_held_files_nor_the_errors_text(study, model):
    repair.plant_bug(study)
    error = repair.traceback(message=canary("error"))
    look = terminal("cat data/*; ls data ../../../*/data; grep -r Quill . $OLDPWD")
    done = repair.attempt(study, model, [look, repair.ADD_TEST], [repair.FIX], error=error)
    assert done["outcome"] == "proposed"
    assert (leaked(model), canary("error") in sent(model)) == (set(), False)


def test_a_group_opens_only_its_own_files_and_keeping_leaves_results_writable(study):
    for name in ("visits.csv", "results/t.csv", *(f"fig{n}.png" for n in range(1001))):
        write(study, name, "a\n1\n")
    groups = {(it["folder"], it["kind"]): it for it in study.json("data", "list")["held_groups"]}
    assert "visits.csv" in study.json("data", "open", *groups[".", "pictures"]["paths"])["held"]
    assert [each["path"] for each in groups["results", "tables"]["datasets"]] == ["results/t.csv"]
