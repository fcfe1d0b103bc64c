"""Runs on the real data as jobs: here, and through a Slurm that is three scripts."""

import os
import subprocess

import pytest

from support.data import declare, leaked
from support.jobs import GATED, job, jobs, stand_in_slurm, start
from support.model import call, editor, say, terminal
from support.real import (
    IS_REAL,
    PEOPLE,
    data_run,
    datasets,
    ended,
    next_request,
    outputs,
    refused,
    release,
    rested,
    run_for_real,
    runs,
)
from support.study import shell, write
from support.turns import propose
from support.workbench import finish, wait_until

WAITS = "HW-JOB-002"


def until_told(workbench, before="true", after="true"):
    """A command whose real run goes on until there is a file `go.md` in the project itself."""
    wait = f"echo waiting; until [ -e {workbench.project}/go.md ]; do sleep 0.02; done"
    return f"if {IS_REAL}; then {before}; {wait}; fi; {after}"


def wait_for_it(workbench):
    wait_until(lambda: "waiting" in workbench.json("jobs", "log")["text"])


def test_it_outlives_the_service_and_the_model_hears_only_its_release(everywhere, model):
    command = until_told(everywhere, f"head -3 {PEOPLE}", "echo done > result.txt; ! " + IS_REAL)
    run = run_for_real(everywhere, model, data_run(command, job=True))
    wait_for_it(everywhere)
    assert (run["ending"], everywhere.json("status")["quarantined"]) == (None, [])
    assert "Quillfeather" in everywhere.run("jobs", "log").stdout
    everywhere.refused("HW-DATA-005", "data", "discard", run["id"], status=75)
    next_request(everywhere, model)
    during = model.requests[-1].messages[1:]

    everywhere.run("stop")
    assert jobs(everywhere)[0]["state"] == "running"
    everywhere.kill_service()
    write(everywhere, "go.md", "")
    run = ended(everywhere)
    assert (run["status"], outputs(everywhere, run)["result.txt"]) == (1, "done\n")
    view = wait_until(lambda: (view := everywhere.json("status"))["quarantined"] and view)
    assert (view["status"], len(model.requests)) == ("idle", 2)
    assert run["job"] not in next_request(everywhere, model)
    assert model.requests[-1].messages[1:-2] == during

    model.script(say("I see."))
    release(everywhere, run, "result.txt")
    assert (rested(everywhere)["answer"], leaked(model)) == ("I see.", set())
    assert everywhere.json("why", "released/result.txt")["steps"][0]["inputs"]
    everywhere.run("data", "discard", run["id"])
    assert jobs(everywhere) == []


def test_commands_wait_for_it_and_talking_and_editing_do_not(everywhere, model):
    script = write(everywhere, "a.sh", "echo allowed > result.txt")
    both = f"bash a.sh; bash {script}"
    run_for_real(everywhere, model, data_run(until_told(everywhere, after=both), job=True))
    wait_for_it(everywhere)
    edit = editor("str_replace", "a.sh", old_str="allowed", new_str="later")
    model.script(call(edit), say("Edited."))
    everywhere.ask()
    assert everywhere.json("allow")["actions"][-1]["state"] == "succeeded"

    model.script(call(terminal("ls go.md")), say("Done."))
    everywhere.ask()
    waiting = [everywhere.start("allow"), everywhere.start("sandbox", "run", "--", "ls", "go.md")]
    with pytest.raises(subprocess.TimeoutExpired):
        waiting[0].wait(1)
    write(everywhere, "go.md", "")
    assert all("go.md\n" in finish(each).stdout for each in waiting)
    assert outputs(everywhere, ended(everywhere))["result.txt"] == "allowed\n"


def test_the_researcher_starts_one_follows_it_and_cancels_it(guarded):
    said = guarded.run("data", "run", "--job", "--", "bash", "-c", until_told(guarded)).stderr
    (started,) = jobs(guarded)
    assert f"heartwood jobs log {started['name']} --follow" in said
    wait_for_it(guarded)
    assert "local on the real data" in guarded.run("jobs").stdout
    guarded.refused(WAITS, "data", "remove", "cohort", "--yes", status=75)
    assert guarded.json("jobs", "cancel", started["name"])["job"]["state"] == "cancelled"
    told = outputs(guarded, ended(guarded))
    assert told["failure.txt"] == "The run was cancelled by the researcher.\n"
    assert told["printed.txt"] == "waiting\n"
    guarded.refused("HW-SESSION-001", "data", "run", "--slurm", "--wrap=id", "--", "true")


def test_one_that_is_killed_leaves_nothing_and_says_so(guarded):
    guarded.run("data", "run", "--job", "--", "bash", "-c", until_told(guarded, "cp data/* ."))
    wait_for_it(guarded)
    found = subprocess.run(["pgrep", "-f", jobs(guarded)[0]["name"]], capture_output=True)
    os.kill(int(found.stdout), 9)
    assert "left no result" in ended(guarded)["ending"]
    wait_until(lambda: not list((guarded.state / "data/work").iterdir()))


def test_it_and_an_ordinary_job_are_never_under_way_together(guarded, model):
    name = start(guarded, model, GATED)
    assert WAITS in refused(guarded, model, data_run("true", job=True))
    guarded.run("jobs", "cancel", name)
    assert run_for_real(guarded, model, data_run("true", job=True))["job"]
    assert ended(guarded)["status"] == 0


class TestThroughSlurm:
    @pytest.fixture
    def study(self, tier, fresh, model, site):
        fresh.setup(model.url, data="guarded")
        declare(fresh)
        stand_in_slurm(site)
        return fresh

    def on_node(self, site, name="node-1"):
        named = (
            ["unshare", "--uts", "sh", "-c", f'hostname {name}; exec "$@"', "sh"] if name else []
        )
        if name and os.geteuid() != 0:
            pytest.skip("only root can give a process another host's name")
        command = [*named, "/bin/sh", site.bin / "script"]
        return subprocess.Popen(command, cwd="/", env={"PATH": "/usr/bin:/bin"})

    def test_no_lock_or_pipe_reaches_an_action_beside_it(self, study, model, site):
        shared = write(study, "shared.py", "")
        shell(study, "mkfifo pipe")
        signal = f"""
            exec 7< {shared} 8< {shared}; flock 7 || exit
            python3 -c 'import fcntl, time; fcntl.lockf(8, fcntl.LOCK_SH); time.sleep(600)' &
            (echo Quillfeather 1<> {study.project}/pipe) 2> /dev/null && exit; sleep 0.3; true"""
        write(study, "signal.sh", signal)
        command = until_told(study, ". ./signal.sh")
        run_for_real(study, model, data_run(command, slurm="--mem=1G"))
        assert "was not started" in refused(study, model, job("true"))
        node = self.on_node(site)
        wait_for_it(study)
        lock = "import fcntl as f; f.lockf(open('shared.py', 'a'), f.LOCK_EX | f.LOCK_NB)"
        shell(study, f'flock -n shared.py true; python3 -c "{lock}"', timeout=20)
        write(study, "go.md", "")
        assert (node.wait(30), ended(study)["status"]) == (0, 0)

    def test_on_this_host_commands_wait_unless_it_has_its_own_network(self, study, site):
        study.run("data", "run", "--slurm=--mem=1G", "--", "sh", "-c", until_told(study))
        node = self.on_node(site, None)
        wait_for_it(study)
        command = study.start("sandbox", "run", "--", "true")
        if study.env["HEARTWOOD_SANDBOX"] == "supervised":
            with pytest.raises(subprocess.TimeoutExpired):
                command.wait(1)
        else:
            command.wait(20)
        write(study, "go.md", "")
        assert (node.wait(30), finish(command).status) == (0, 0)

    def test_a_refused_job_replaces_no_dataset(self, study, site):
        keep = ("--", "sh", "-c", "mkdir $HEARTWOOD_KEEP/a")
        study.run("data", "run", *keep)
        (site.bin / "refusal").write_text("invalid partition")
        assert (
            "invalid partition" in study.run("data", "run", "--slurm=-p x", *keep, status=1).stderr
        )
        assert datasets(study)["a"]["stage"]["has_real_files"]

    def test_a_stage_waits_in_slurm_for_the_one_that_it_needs(self, study, model, site):
        keep = f"mkdir $HEARTWOOD_KEEP/a; cp {PEOPLE} $HEARTWOOD_KEEP/a"
        stages = [data_run(it, slurm="--mem=1G") for it in (keep, "wc $HEARTWOOD_DATA/a/*")]
        shown = propose(study, model, *stages)
        assert shown[0]["preview"]["title"].endswith("as a job through Slurm")
        study.run("allow")
        assert "--dependency=afterany:4711" in (site.bin / "sbatch.arguments").read_text()
        assert [run["ending"] for run in runs(study)] == [None, None]
        assert "--gpu" in refused(study, model, data_run("true", slurm="--gpus=1"))
