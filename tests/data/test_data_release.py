"""Runs on the real data, their checks and their release, and what is recorded of it all."""

import json
import signal

import pexpect
import pytest

from support.data import COUNT_BY_SITE, declare, kinds, on_real_data, reviewed
from support.model import say, terminal
from support.routes import route, set_routes
from support.study import exported, payloads, write
from support.turns import act
from support.workbench import finish, wait_until

SUPPRESSED = "site,n\nWest,90\nEast,suppressed\nNorth,suppressed\nTotal,137\n"


@pytest.fixture
def study(heartwood):
    declare(heartwood)
    write(heartwood, "count.py", COUNT_BY_SITE)
    return heartwood


def test_only_the_digest_that_was_released_reaches_the_project_and_the_model(study, model):
    run = on_real_data(study, "python3 count.py; echo Counted")
    assert run["stdout"] == "Counted\n"
    table = reviewed(study)["sites.csv"]
    assert [(each["kind"], each["row"], each["column"]) for each in table["findings"]] == [
        ("small-count", 3, 2)
    ]
    assert reviewed(study, "--rule", "5")["sites.csv"]["findings"] == []
    assert "Nothing was released" in study.run("data", "release", run["id"]).stdout
    release = ("data", "release", run["id"], "--sha256")
    study.refused("HW-DATA-006", *release, "0" * 64, status=65)
    assert not (study.project / "released").exists()

    study.run(*release, table["suppressed"]["sha256"])
    assert [file.read_text() for file in (study.project / "released").iterdir()] == [SUPPRESSED]
    [(_, told)] = act(study, model, terminal("cat released/*"))
    assert told.startswith(SUPPRESSED)
    assert "has released: released/sites.csv" in model.requests[0].messages[0]["content"]

    (released,) = study.json(*release, table["sha256"], "--reason", "Agreed")["released"]
    assert released["path"] == "released/sites.csv"
    record = payloads(exported(study, "--project"), "data.released")
    assert [(each["digest"], each["suppressed"], each["findings"]) for each in record] == [
        (table["suppressed"]["sha256"], True, 0),
        # Its small count, and two that the copy hides.
        (table["sha256"], False, 3),
    ]


def test_the_terminal_asks_once_and_releases_only_what_is_meant(study):
    on_real_data(study, "python3 count.py; head -2 data/person.csv")
    command = [str(study.executable), ["data", "release"]]
    with pexpect.spawn(*command, cwd=study.project, env=study.env) as terminal:
        for shown, answer in [
            ("the suppressed copy of sites.csv", "anyway"),
            ("Say which", "anyway 2"),
            ("Why is it safe", "y 2"),
            ("Not all of those are clear", "y"),
        ]:
            terminal.expect_exact(shown)
            terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
    assert [file.name for file in (study.project / "released").iterdir()] == ["sites.csv"]


def test_an_output_that_changed_or_a_link_in_the_way_stops_a_release(study):
    run = on_real_data(study, "echo x > $HEARTWOOD_OUTPUT/config")
    release = ("data", "release", run["id"], "--sha256", run["outputs"][0]["sha256"])
    (study.project / "hooks").mkdir()
    (study.project / "released").symlink_to("hooks")
    study.refused("HW-WORKSPACE-003", *release)
    (study.project / "released").unlink()
    (study.state / "data/runs" / run["id"] / "files/config").write_text("Quillfeather")
    study.refused("HW-DATA-006", *release, status=65)
    assert payloads(exported(study, "--project"), "data.released") == []
    study.run("data", "discard", run["id"])
    assert list((study.state / "data/runs").iterdir()) == []


def test_a_run_keeps_only_plain_files_under_plain_names(study):
    script = """cd $HEARTWOOD_OUTPUT; ln -s /etc/passwd link; mkfifo pipe; mkdir a
        echo 1 > a/$'\\e[2J'.txt; echo 2 > .hidden; echo 3 | tee 7310577005.txt > same"""
    run = on_real_data(study, script)
    assert [each["name"] for each in run["outputs"]] == ["hidden", "7310577005.txt", "a/__2J.txt"]
    assert {each["name"]: each["why"].split()[2] for each in run["left_out_files"]} == {
        "link": "a",
        "pipe": "a",
        "same": "the",
    }
    assert kinds(reviewed(study)["7310577005.txt"])[0] == "identifier"


def test_a_failed_run_can_release_a_summary_that_quotes_no_row(study):
    write(study, "fail.py", "import sys\n\nint(open('data/person.csv').readlines()[1])\n")
    result = study.run("data", "run", "--", "python3", "fail.py", status=1)
    assert "Quillfeather" in result.stderr
    outputs, (run,) = reviewed(study), study.json("data", "list")["runs"]
    assert (kinds(outputs["failure.txt"]), kinds(outputs["errors.txt"])[0]) == ([], "identifier")
    study.run("data", "release", run["id"], "--sha256", outputs["failure.txt"]["sha256"])
    released = (study.project / "released/failure.txt").read_text()
    assert released.splitlines() == [
        "The run failed with ValueError, at line 3 of fail.py.",
        "Its message: invalid literal for int() with base 10: '…'",
    ]


def test_a_run_has_no_network_even_where_the_project_has(study):
    study.run("sandbox", "allow", "--host", "example.org")
    assert study.run("sandbox", "run", "--", "printenv", "https_proxy").stdout
    on_real_data(study, "printenv https_proxy", status=1)


@pytest.mark.parametrize("how", ["interrupted", "killed", "timed out"])
def test_a_run_that_does_not_finish_ends_and_says_so(study, how):
    run = study.start(
        "data",
        "run",
        "--no-rehearsal",
        "--timeout",
        1 if how == "timed out" else 60,
        "--",
        "sleep",
        60,
    )
    wait_until(study.action_processes)
    if how == "interrupted":
        run.send_signal(signal.SIGINT)
    elif how == "killed":
        study.kill_service()
    assert finish(run, status=None).status != 0
    ending = wait_until(lambda: study.json("data", "list")["runs"][0]["ending"])
    assert {"interrupted": "stopped", "killed": "cut short"}.get(how, how) in ending
    wait_until(lambda: not study.action_processes())


def test_a_run_can_be_stopped_in_its_rehearsal(study):
    run = study.start("data", "run", "--", "sleep", 60)
    wait_until(lambda: study.json("data", "list")["runs"])
    run.send_signal(signal.SIGINT)
    assert "in its rehearsal" in wait_until(lambda: study.json("data", "list")["runs"][0]["ending"])


TABLE = "group,n,percent\nA,1200,98.4\nB,20,1.6\nTotal,1220,100\n"


@pytest.mark.parametrize(
    "content",
    [
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", ";").replace(".", ",").replace("12", "1.2").encode(),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("Table 2: Groups,,\n,,\n" + TABLE + ",,\n").encode(),
        TABLE.replace("1200", '"1,200"').replace("1220", '"1,220"').replace(".4", ".4%").encode(),
        TABLE.replace("0,", "0.0,").upper().encode(),
        ("sep=;\n" + TABLE.replace(",", "; ")).encode(),
    ],
    ids=["bom-crlf", "european", "utf-16", "title", "formatted", "floats-upper", "sep"],
)
def test_a_table_has_the_same_findings_however_it_was_saved(fresh, content):
    (fresh.project / "t.csv").write_bytes(content)
    (checked,) = fresh.json("data", "check", "t.csv", "--rule", "all-of-us", status=65)["files"]
    assert [(each["kind"], each["row"], each["column"]) for each in checked["findings"]] == [
        ("small-count", 2, 2)
    ]
    assert "only advise" in fresh.run("data", "check", "t.csv", "--rule", "cms").stdout
    assert list(fresh.project.iterdir()) == [fresh.project / "t.csv"]


@pytest.mark.parametrize(
    ("rule", "count", "status"),
    [("all-of-us", 20, 65), ("all-of-us", 21, 0), ("cms", 10, 65), ("cms", 11, 0), ("cms", 0, 0)],
)
def test_the_exit_status_suits_a_hook(fresh, rule, count, status):
    write(fresh, "t.csv", f"group,n\na,{count}\n")
    write(fresh, "fine.py", "n = 3\n")
    fresh.run("data", "check", "fine.py", "t.csv", "--rule", rule, status=status)


def test_a_notebook_s_code_and_outputs_are_checked_for_this_project_s_participants(study):
    def check(source, text, status):
        output = {
            "output_type": "execute_result",
            "data": {"text/plain": [text], "image/png": "AA"},
        }
        cells = [{"cell_type": "code", "source": [source], "outputs": [output]}]
        file = write(study, "notes/a.ipynb", json.dumps({"cells": cells, "nbformat": 4}))
        (checked,) = study.json("data", "check", file, cwd=study.root, status=status)["files"]
        assert any("picture" in each for each in checked["unexamined"])
        return [finding["message"] for finding in checked["findings"]]

    assert check("drop = [7310578005]", "F    500", 0) == []
    assert check("drop = [7310577005]", "F    5", 65) == [
        "cell 1 holds a participant identifier of the dataset `cohort`",
        "the output of cell 1: “F” is 5, a small count",
    ]
    write(study, "rows.csv", "surname,birth_date,income\nNg,1950-07-01,5\n")
    assert kinds(study.json("data", "check", "rows.csv", status=65)["files"][0]) == ["row-level"]
    study.refused("HW-WORKSPACE-003", "data", "check", "absent.csv")


def test_what_the_model_saw_is_kept_byte_for_byte_and_stays_out_of_the_export(study, model):
    act(study, model, terminal("echo naïve"))
    study.run("stop")
    model.script(say("Again."))
    study.ask("Héllo")
    assert len(study.json("data", "sent")["requests"]) == len(model.requests) == 3
    for number, request in enumerate(model.requests, 1):
        assert study.json("data", "sent", number)["body"].encode() == request.raw
    assert "naïve" in study.run("data", "sent", 3).stdout
    study.refused("HW-DATA-004", "data", "sent", 4)
    assert b"Heartwood, a coding" not in exported(study)


def test_the_report_says_on_which_route_the_data_was_readable(study, model):
    model.script(say("One."), say("Two."))
    study.ask()
    study.setup(model.url, model_id="approved")
    study.run("data", "approve-route", "--yes")
    study.ask()
    report = study.json("audit", "report")
    assert {each["model"]: each["controlled_data"] for each in report["routes"]} == {
        "scripted": "stand-in",
        "approved": "real",
    }
    text = study.run("audit", "report").stdout
    for words in ("readable", "hidden", "approved for controlled data", "whole project controlled"):
        assert words in text
    assert "data_run" in str(model.requests[0].body["tools"])
    assert "data_run" not in str(model.requests[1].body["tools"])


def test_the_policy_says_which_routes_may_be_approved(fresh, model):
    def sees_real_data():
        script = "grep -c Quill $HEARTWOOD_DATA/cohort/person.csv"
        return fresh.run("sandbox", "run", "--", "sh", "-c", script, status=None).stdout == "137\n"

    set_routes(fresh, researcher_approval="any")
    fresh.setup(model.url)
    declare(fresh)
    fresh.run("data", "approve-route", "--yes")
    set_routes(fresh, researcher_approval="none")
    assert not sees_real_data()
    fresh.refused("HW-POLICY-002", "data", "approve-route", "--yes")
    set_routes(fresh, researcher_approval="local")
    fresh.setup("https://models.example.org/v1")
    fresh.refused("HW-POLICY-002", "data", "approve-route", "--yes")

    set_routes(fresh, [route(model, "custom", controlled_data=True)], researcher_approval="none")
    fresh.setup(model.url, model_id="listed")
    assert not sees_real_data()
    fresh.run("data", "approve-route", "--yes")
    assert sees_real_data()
