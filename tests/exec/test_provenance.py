"""`why` and `reproduce`, on real runs in the real sandbox."""

import hashlib
import shutil
import signal
import subprocess

import pytest

from support.data import COUNT_BY_SITE, declare, on_real_data, reviewed
from support.model import call, editor, say, terminal
from support.real import data_run, run_for_real
from support.research import base_python, put_on_path, research_bin
from support.study import BOTH_TIERS, exported, payloads, settle, write
from support.turns import act
from support.workbench import finish, snapshot, wait_until

AGES = "age\n54\n61\n70\n"
CLEAN = "mkdir work && tail -n +2 data/ages.csv > work/ages.txt"
RESAMPLE = """\
import random, helper
random.seed({seed})
ages = [int(line) for line in open("work/ages.txt")]
print(helper.mean(ages) + random.random(), file=open("mean.txt", "w"))
"""


def sha256(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def analyse(workbench, model, seed=7):
    write(workbench, "data/ages.csv", AGES)
    write(workbench, "unrelated.csv", "x\n")
    write(workbench, "helper.py", "def mean(values):\n    return sum(values) / len(values)\n")
    script = editor("create", "resample.py", file_text=RESAMPLE.format(seed=seed))
    # The second run finds the helper's bytecode, and never opens its source.
    runs = [terminal("python3 resample.py")] * 2
    model.script(call(terminal(CLEAN), terminal("echo x > other.txt"), script, *runs), say("Done."))
    workbench.ask("What is the mean age?")
    workbench.run("allow")


def mismatch(workbench, path="mean.txt"):
    found = workbench.json("reproduce", path, status=65)
    assert not found["matches"]
    return found


def files(workbench):
    return {k: v for k, v in snapshot(workbench.project).items() if not k.startswith(".heartwood")}


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_a_seeded_result_is_explained_and_reproduced(fresh, model, host):
    analyse(settle(fresh, model, host), model)
    found = fresh.json("why", "mean.txt")
    assert found["file"] == {
        "path": "mean.txt",
        "sha256": sha256((fresh.project / "mean.txt").read_text()),
        "changed_since": False,
    }
    cleaning, last = found["steps"]
    assert (cleaning["command"], last["command"], last["action"]) == (
        CLEAN,
        "python3 resample.py",
        5,
    )
    assert cleaning["inputs"] == [
        {"path": "data/ages.csv", "sha256": sha256(AGES), "changed_since": False}
    ]
    assert [each["path"] for each in last["code"]] == ["helper.py", "resample.py"]
    assert last["code"][1]["sha256"] == sha256(RESAMPLE.format(seed=7))
    assert (last["request"], last["approver"]["interface"]) == ("What is the mean age?", "terminal")
    assert last["environment"]["sandbox"] == host
    assert any(each.startswith("python 3.") for each in last["environment"]["packages"])

    before, requests = files(fresh), len(model.requests)
    assert "Reproduced: mean.txt" in fresh.run("reproduce", fresh.project / "mean.txt").stdout
    assert (files(fresh), len(model.requests)) == (before, requests)
    record = exported(fresh, "--project")
    assert payloads(record, "reproduction.started")[0]["steps"] == 2
    assert payloads(record, "reproduction.ended")[0]["matches"]
    assert b"mean.txt" not in record + exported(fresh)


def test_an_unseeded_result_is_not_reproduced(heartwood, model):
    analyse(heartwood, model, seed=None)
    found = mismatch(heartwood)
    assert found["cause"] == "not-repeatable"
    assert "without a seed" in found["explanation"]


def test_only_a_change_to_what_was_read_is_blamed(heartwood, model):
    analyse(heartwood, model)
    write(heartwood, "unrelated.csv", "y\n")
    write(heartwood, "work/ages.txt", "1\n")
    heartwood.run("reproduce", "mean.txt")
    write(heartwood, "data/ages.csv", AGES.replace("54", "45"))
    found = mismatch(heartwood)
    assert (found["cause"], found["changed"]) == ("input-changed", ["data/ages.csv"])
    assert "data/ages.csv" in found["explanation"]
    assert "changed since" in heartwood.run("why", "mean.txt").stdout


def test_a_file_that_was_only_written_just_before_is_no_input(heartwood, model):
    act(heartwood, model, *(terminal(f"echo {n} > {n}.txt") for n in range(6)))
    assert [len(heartwood.json("why", f"{n}.txt")["steps"]) for n in range(6)] == [1] * 6


def test_a_file_that_was_changed_since_says_so(heartwood, model):
    analyse(heartwood, model)
    write(heartwood, "mean.txt", "99\n")
    assert "has been changed or removed since" in heartwood.run("why", "mean.txt").stdout
    assert mismatch(heartwood)["cause"] == "file-changed"


def test_after_an_undo_the_earlier_step_is_the_one(heartwood, model):
    act(heartwood, model, terminal("echo 1 > n"))
    act(heartwood, model, terminal("echo 2 > n"))
    heartwood.run("undo", "--yes")
    found = heartwood.json("why", "n")
    assert ([each["action"] for each in found["steps"]], found["file"]["changed_since"]) == (
        [1],
        False,
    )


def actions(workbench, path):
    return [each["action"] for each in workbench.json("why", path)["steps"]]


@pytest.fixture(params=BOTH_TIERS)
def study(request, fresh, model):
    return settle(fresh, model, request.param)


@pytest.fixture
def undone(study, model):
    """Action 1 wrote t1.txt, and action 2, which wrote it again, was undone."""
    act(study, model, terminal("echo first > t1.txt"))
    act(study, model, terminal("echo second > t1.txt"))
    study.run("undo", "--yes")
    return study


@pytest.mark.parametrize(
    ("commands", "path"),
    [
        (["mv t1.txt table1.txt"], "table1.txt"),
        (["echo more >> t1.txt"], "t1.txt"),
        (["sed -i s/i/I/ t1.txt"], "t1.txt"),
        (["echo more >> t1.txt", "mv t1.txt table1.txt"], "table1.txt"),
    ],
    ids=["moved", "added-to", "edited", "added-to-and-moved"],
)
def test_an_undone_step_is_behind_nothing_that_came_later(undone, model, commands, path):
    act(undone, model, *map(terminal, commands))
    assert actions(undone, path) == [1, *range(3, 3 + len(commands))]
    undone.run("reproduce", path)


def test_an_undone_step_is_not_blamed_for_an_edit_by_hand_but_keeps_its_bytes(undone):
    write(undone, "t1.txt", "mine\n")
    assert actions(undone, "t1.txt") == [1]
    assert undone.json("why", "t1.txt")["file"]["changed_since"]
    write(undone, "t1.txt", "second\n")
    assert actions(undone, "t1.txt") == [2]
    assert "It was undone afterwards." in undone.run("why", "t1.txt").stdout


def test_a_file_that_was_edited_by_hand_and_then_moved_is_no_earlier_steps(undone, model):
    write(undone, "t1.txt", "mine\n")
    act(undone, model, terminal("mv t1.txt table1.txt"))
    assert actions(undone, "table1.txt") == [3]
    undone.refused("HW-PROVENANCE-002", "reproduce", "table1.txt")


def test_a_file_that_was_moved_by_hand_keeps_its_steps_and_a_lookalike_has_none(undone):
    shutil.copy2(undone.project / "t1.txt", undone.project / "copy.txt")
    undone.refused("HW-PROVENANCE-001", "why", "copy.txt")
    (undone.project / "t1.txt").rename(undone.project / "table1.txt")
    found = undone.json("why", "table1.txt")
    assert (found["moved_from"], found["file"]["changed_since"]) == ("t1.txt", False)
    assert actions(undone, "table1.txt") == [1]
    assert "written as t1.txt" in undone.run("why", "table1.txt").stdout
    assert "Reproduced: table1.txt" in undone.run("reproduce", "table1.txt").stdout
    undone.refused("HW-PROVENANCE-001", "why", write(undone, "mine.txt", "first\n"))


@pytest.mark.parametrize("fate", ["kept", "removed", "undone"])
def test_the_researchers_file_is_no_steps_for_having_been_copied_or_moved_back(study, model, fate):
    write(study, "raw.csv", AGES)
    act(study, model, terminal(f"{'mv' if fate == 'undone' else 'cp -p'} raw.csv other.csv"))
    if fate == "removed":
        (study.project / "other.csv").unlink()
    elif fate == "undone":
        study.run("undo", "--yes")
    study.refused("HW-PROVENANCE-001", "why", "raw.csv")


@pytest.mark.parametrize("command", ["cd env && bin/python -c 'print(1)'", "./script", "echo 1"])
def test_the_environment_is_that_of_the_python_that_ran(study, model, command):
    env = study.project / "env"
    subprocess.run([base_python(), "-m", "venv", "--without-pip", env], check=True, umask=0o022)
    (next(env.glob("lib/python*/site-packages")) / "lifelines-0.30.0.dist-info").mkdir()
    write(study, "script", f"#!{env}/bin/python\nprint(1)\n")
    (study.project / "script").chmod(0o755)
    act(study, model, terminal(f"({command}) > n"))
    found = study.json("why", "n")["steps"][-1]["environment"]
    packages = [each for each in found["packages"] if not each.startswith("python ")]
    if command == "echo 1":
        assert (found["interpreters"], packages) == ([], [])
    else:
        assert found["interpreters"] == [f"{env}/bin/python"]
        assert packages == ["lifelines 0.30.0 (Python)"]


def test_a_step_finds_what_it_only_looked_up_in_a_folder_that_a_step_made(study, model):
    act(study, model, terminal("mkdir out && echo 1 > out/a"), terminal("touch out/done"))
    write(study, "out/mine/notes.md", "")
    write(study, "out/b", "2\n")
    act(study, model, terminal("test -e out/done && (cat out/a out/b; find out | sort) > n"))
    assert actions(study, "n") == [1, 3]
    write(study, "out/later", "")
    study.run("reproduce", "n")


def test_nothing_is_copied_through_a_link_that_a_step_leaves_in_the_copy(study, model):
    (outside := study.root / "outside").mkdir()
    write(study, "make.sh", "mkdir out; echo 1 > out/a")
    act(study, model, terminal("sh make.sh"))
    write(study, "out/mine", "")
    act(study, model, terminal("cat out/a > n"))
    write(study, "make.sh", f"ln -s {outside} out")
    assert mismatch(study, "n")["changed"] == ["make.sh"]
    assert list(outside.iterdir()) == []


def test_what_has_no_steps_is_refused(heartwood, model):
    write(heartwood, "mine.txt", "x")
    act(heartwood, model, editor("create", "notes/a.md", file_text="x"))
    assert heartwood.json("why", "notes/a.md")["steps"][0]["title"] == "Create notes/a.md"
    heartwood.refused("HW-PROVENANCE-002", "reproduce", "notes/a.md")
    for path in ("mine.txt", "notes", "absent"):
        heartwood.refused("HW-PROVENANCE-001", "why", path)
    heartwood.refused("HW-WORKSPACE-001", "why", "../home")


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_the_steps_cannot_change_the_project_or_leave_the_sandbox(fresh, model, host):
    secret = write(settle(fresh, model, host), fresh.home / "secret", "hidden")
    write(fresh, "make.sh", "echo 1 > n")
    act(fresh, model, terminal("sh make.sh"))
    (fresh.project / "way-out").symlink_to(secret)
    project = fresh.project
    write(fresh, "make.sh", f"echo 2 > {project}/n; cat way-out {project}/.heartwood/config.toml")
    output = mismatch(fresh, "n")["output"]
    assert "hidden" not in output
    assert "base_url" not in output
    assert (project / "n").read_text() == "1\n"


def test_an_input_outside_the_project_is_traced(heartwood, model):
    shared = write(heartwood, heartwood.root / "shared/ages.csv", AGES)
    heartwood.run("sandbox", "allow", "--input", shared.parent)
    act(heartwood, model, terminal(f"wc -l < {shared} > n"))
    heartwood.run("reproduce", "n")
    shared.write_text("age\n")
    assert mismatch(heartwood, "n")["changed"] == [str(shared)]


def test_a_copy_has_the_stand_in_and_a_release_has_its_run(heartwood, model):
    declare(heartwood)
    act(heartwood, model, terminal("head -3 data/person.csv > start.csv"))
    assert "stand-in" in heartwood.run("why", "start.csv").stdout
    heartwood.run("reproduce", "start.csv")

    write(heartwood, "count.py", COUNT_BY_SITE)
    run = run_for_real(heartwood, model, data_run("python3 count.py"))["id"]
    model.script(say("Done."))
    digest = reviewed(heartwood)["sites.csv"]["sha256"]
    heartwood.run("data", "release", run, "--sha256", digest, "--reason", "Agreed")
    found = heartwood.json("why", "released/sites.csv")
    (step,) = found["steps"]
    assert (step["action"], step["controlled_data"]) == (2, "real")
    assert step["code"][0]["sha256"] == sha256(COUNT_BY_SITE)
    assert found["released_by"]["interface"] == "terminal"
    heartwood.run("reproduce", "released/sites.csv")
    on_real_data(heartwood, "true")
    for traced in payloads(exported(heartwood, "--project"), "data.run_traced"):
        assert set(traced) == {"run_sha256", "session_event_hash"}


def test_a_real_run_cannot_spell_data_out_in_its_interpreters_name(study):
    declare(study)
    write(study, "count.py", COUNT_BY_SITE)
    link = "$TMPDIR/python4711"
    run = on_real_data(study, f"ln -s {base_python()} {link} && {link} count.py")
    digest = reviewed(study)["sites.csv"]["sha256"]
    study.run("data", "release", run["id"], "--sha256", digest, "--reason", "Agreed")
    (step,) = study.json("why", "released/sites.csv")["steps"]
    assert "python4711" not in str(step["environment"])
    assert step["environment"]["interpreters"] == [str(base_python())]


def test_a_notebooks_file_is_reproduced_from_its_cells(heartwood, model):
    put_on_path(heartwood, research_bin())
    cell = {"path": "book/a.ipynb", "source": "print(6 * 7, file=open('n.txt', 'w'))"}
    steps = [("notebook", {"command": command, **cell}) for command in ("create", "run")]
    act(heartwood, model, *steps)
    (step,) = heartwood.json("why", "book/n.txt")["steps"]
    assert [(each["path"], each["changed_since"]) for each in step["code"]] == [
        (cell["path"], False)
    ]
    heartwood.run("reproduce", "book/n.txt")


def test_an_interrupted_reproduction_ends_its_steps(heartwood, model):
    write(heartwood, "make.sh", "echo 1 > n")
    act(heartwood, model, terminal("sh make.sh"))
    write(heartwood, "make.sh", "sleep 600")
    process = heartwood.start("reproduce", "n")
    wait_until(lambda: payloads(exported(heartwood, "--project"), "reproduction.started"))
    process.send_signal(signal.SIGINT)
    finish(process, status=None)
    write(heartwood, "data/a.csv", AGES)
    wait_until(lambda: heartwood.run("data", "add", "a", "data", "--yes", status=None).status == 0)


def test_a_file_of_the_researchers_that_was_edited_in_place_is_not_reproduced(heartwood, model):
    write(heartwood, "ages.csv", AGES)
    act(heartwood, model, terminal("sed -i s/54/45/ ages.csv"), terminal("wc -l ages.csv > n"))
    assert "what it held is not known" in heartwood.run("why", "ages.csv").stdout
    heartwood.refused("HW-PROVENANCE-002", "reproduce", "ages.csv")
    heartwood.run("reproduce", "n")


def test_a_file_that_was_added_to_has_all_its_steps(heartwood, model):
    act(heartwood, model, *(terminal(f"echo {line} >> n") for line in "abc"))
    assert len(heartwood.json("why", "n")["steps"]) == 3
    heartwood.run("reproduce", "n")


def test_a_full_path_to_the_projects_own_file_is_no_reproduction(heartwood, model):
    act(heartwood, model, terminal("date +%N > m"), terminal(f"cat {heartwood.project}/m > n"))
    assert "full path" in mismatch(heartwood, "n")["explanation"]
