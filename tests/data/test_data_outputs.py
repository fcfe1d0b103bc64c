"""What a run leaves: outputs under their own paths, versions of a release, and its failure."""

import hashlib
import json

import pexpect
import pytest

from heartwood import Session
from support.data import CANARIES, declare, on_real_data, reviewed
from support.model import say
from support.research import put_on_path, require, research_bin
from support.study import shell, write


@pytest.fixture
def study(heartwood):
    declare(heartwood)
    return heartwood


def release(study, script):
    """Releases all that the script writes."""
    run = on_real_data(study, f"cd $HEARTWOOD_OUTPUT; {script}")
    digests = [f"--sha256={each['sha256']}" for each in run["outputs"]]
    return study.run("data", "release", run["id"], *digests, "--reason=Agreed", timeout=300).stdout


def test_a_release_keeps_its_path_and_takes_the_place_of_the_last(study, model):
    path = "released/figures/km.txt"
    file = study.project / path
    assert "replaces" not in release(study, "mkdir figures; echo first > figures/km.txt")
    assert "replaces" in release(study, "mkdir figures; echo second > figures/km.txt")
    file.write_text("edited\n")
    release(study, "mkdir figures; echo third > figures/km.txt")
    assert [it.read_text() for it in file.parent.iterdir()] == ["third\n"]
    assert shell(study, f"cat {path}").stdout == "third\n"

    for run in study.json("data", "list")["runs"]:
        study.run("data", "discard", run["id"])
    versions = study.json("why", path)["other_versions"]
    kept = [
        ((study.project / it["kept_at"]).read_text(), bool(it["released_at"])) for it in versions
    ]
    assert kept == [("edited\n", False), ("second\n", True), ("first\n", True)]
    assert versions[1]["kept_at"] in study.run("why", path).stdout
    model.script(say("Hello."))
    study.ask()
    assert f"has released: {path}" in model.requests[-1].messages[0]["content"]


def test_a_deleted_release_is_put_back_and_nothing_else_is_touched(study, monkeypatch):
    release(study, "mkdir t; echo a > t/a.txt; echo b > t/b.txt; echo c > c.txt")
    folder = study.project / "released"
    for name in ("t/a.txt", "t/b.txt"):
        (folder / name).unlink()
    (folder / "t").rmdir()
    (folder / "c.txt").write_text("mine")
    assert study.json("data", "list")["missing_releases"] == [
        "released/t/a.txt",
        "released/t/b.txt",
    ]
    study.refused("HW-DATA-004", "data", "restore", "released/c.txt")
    assert study.run("data", "restore", "released/t/a.txt").stdout == "Put back released/t/a.txt.\n"

    (kept,) = (study.state / "data/released/versions").glob("*/b.txt")
    kept.write_text("Quillfeather")
    study.refused("HW-DATA-006", "data", "restore", status=65)
    assert not (folder / "t/b.txt").exists()
    kept.write_text("b\n")
    study.adopt(monkeypatch)
    with Session(project=study.project) as session:
        assert [each.path for each in session.data.restore()] == ["released/t/b.txt"]
    assert shell(study, "cat released/t/*").stdout == "a\nb\n"
    assert (folder / "c.txt").read_text() == "mine"


def test_a_file_in_the_way_of_a_folder_stops_a_release_before_it_is_recorded(study):
    release(study, "echo a > t")
    run = on_real_data(study, "cd $HEARTWOOD_OUTPUT; mkdir t; echo b > t/b")
    digest = run["outputs"][0]["sha256"]
    study.refused("HW-WORKSPACE-003", "data", "release", run["id"], "--sha256", digest)
    assert digest not in (study.state / "data/register.json").read_text()


@pytest.mark.timeout(300)
def test_many_and_large_outputs_are_kept_and_what_is_not_is_named(study):
    many = "cd $HEARTWOOD_OUTPUT; for n in $(seq 300); do echo $n > $n.txt; done"
    script = (
        f"{many}; touch empty; truncate -s 21G huge; mkdir 'a<b'; echo x > 'a<b/c'; echo y > a_b"
    )
    said = study.run("data", "run", "--", "bash", "-c", script).stderr
    (run,) = study.json("data", "list")["runs"]
    assert len({each["name"] for each in run["outputs"]}) == 302
    assert "huge was not kept, since a run keeps 20 GiB.\n" in said
    assert "a<b/c is named a_b/c here.\n" in said
    assert "empty was not kept, since it is empty.\n" in said

    said = release(study, "(echo estimate; yes 0.5) | head -c 70M > large.csv")
    assert "the agent cannot read it" in said
    with (study.project / "released/large.csv").open("rb") as large:
        digest = hashlib.sha256(large.read()).hexdigest()
    assert digest in json.dumps(study.json("data", "list")["runs"][0]["released"])


def failure(study, script, status=1):
    run = on_real_data(study, script, status=status)
    told = (study.state / "data/runs" / run["id"] / "files/failure.txt").read_text()
    assert not any(canary in told for canary in CANARIES)
    assert reviewed(study)["failure.txt"]["findings"] == []
    return told.splitlines()


PYTHON = """\
import os, pandas as pd
people = pd.read_csv(os.environ["HEARTWOOD_DATA"] + "/cohort/person.csv")
def work():
    {}
try:
    1 / 0
except ZeroDivisionError:
    work()
"""


@pytest.mark.timeout(600)
def test_a_failure_in_python_has_its_frames_and_a_message_without_values(study):
    put_on_path(study, research_bin())
    for line, kind, message in [
        ("people.surname.astype(float)", "ValueError", "could not convert string to float: '…'"),
        ("people.drop(columns='site')['site']", "KeyError", "'site'"),
        ("people[people.surname[0]]", "KeyError", "'…'"),
        ("import lifelines", "ModuleNotFoundError", "No module named 'lifelines'"),
        ("__import__(people.surname[0])", "ModuleNotFoundError", "No module named '…'"),
    ]:
        write(study, "a.py", PYTHON.format(line))
        assert failure(study, "python3 a.py") == [
            f"The run failed with {kind}, at line 4 of a.py.",
            "That was called from line 8 of a.py.",
            f"Its message: {message}",
        ]
    write(study, "a.py", PYTHON.format("raise type(people.surname[0], (Exception,), {})('site')"))
    assert failure(study, "python3 a.py")[0].endswith("no well-known type, at line 4 of a.py.")


R = """\
people <- read.csv(file.path(Sys.getenv("HEARTWOOD_DATA"), "cohort/person.csv"))
work <- function() {{
  {}
}}
work()
"""


def test_a_failure_in_r_has_its_frames_and_a_message_without_values(study):
    require("Rscript")
    for line, message in [
        ("log(people$surname)", "non-numeric argument to mathematical function"),
        ("get(people$surname[1])", "object '…' not found"),
        ("library(lme5)", "there is no package called"),
    ]:
        write(study, "a.R", R.format(line))
        *frames, told = failure(study, "Rscript a.R")
        assert frames == [
            "The run failed with an error in R, at line 3 of a.R.",
            "That was called from line 5 of a.R.",
        ]
        assert told.startswith(f"Its message: {message}")
    assert "lme5" in told


def test_a_missing_command_and_a_lack_of_memory_are_named(study):
    assert failure(study, "regenie --step 1", 127)[1] == "Its message: regenie: command not found"
    row = "$(sed -n 2p data/person.csv | cut -d, -f2)"
    assert failure(study, row, 127)[1] == "Its message: …: command not found"
    assert "lack of memory" in failure(study, "sh -c 'kill -9 $$'; exit $?", 137)[0]


def test_a_held_script_is_not_named(study):
    write(study, "Quillfeather.py", "1 / 0\n")
    study.run("data", "close", "Quillfeather.py")
    assert failure(study, "python3 Q*.py")[0] == "The run failed with ZeroDivisionError."


@pytest.mark.parametrize("command", ["{} | tail", "JPY_PARENT_PID=1 {}"], ids=["pipe", "cell"])
def test_nothing_is_asked_where_nobody_can_answer(study, command):
    on_real_data(study, "echo Counted")
    for arguments, said in [
        ("data release", "Nothing was released"),
        ("data remove cohort", "you have not agreed"),
        ("setup", "hint"),
    ]:
        line = command.format(f"{study.executable} {arguments}")
        with pexpect.spawn("bash", ["-c", line], cwd=study.project, env=study.env) as terminal:
            terminal.expect(pexpect.EOF, timeout=20)
        assert said in terminal.before.decode()
