"""Jobs through a Slurm that is three scripts. `tests/live` has the real one."""

import json
import shutil
import subprocess

import pytest

from support.confined import on
from support.jobs import endings, job, jobs, stand_in_slurm, start, wait_for_end
from support.model import call, say
from support.study import exported, payloads
from support.turns import act, propose
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, wait_until

COUNTED = "echo ran >> runs; echo the result; echo GPUs $CUDA_VISIBLE_DEVICES"


@pytest.fixture
def cluster(heartwood, site):
    stand_in_slurm(site)
    return site


def on_node(site, host="namespaces"):
    """What Slurm does with the job, on a node whose environment is its own."""
    command = [*on(host)["prefix"], "/bin/sh", site.bin / "script"]
    environment = {"CUDA_VISIBLE_DEVICES": "3", "PATH": "/usr/bin:/bin"}
    subprocess.run(command, cwd="/", env=environment, check=True, stdin=subprocess.DEVNULL)


def test_the_request_is_reviewed_and_its_result_taken_up_once(heartwood, model, cluster):
    heartwood.env |= {KEY_VARIABLE: CANARY_KEY, "CUDA_VISIBLE_DEVICES": "0"}
    (shown,) = propose(heartwood, model, job(COUNTED, slurm="-p cpu --mem 8G -t 1:30:00"))
    request = "--mem=8G --partition=cpu --time=90"
    assert request in shown["preview"]["warning"]
    assert shown["arguments"]["slurm"] == request
    tools = {each["function"]["name"]: each["function"] for each in model.requests[0].body["tools"]}
    assert "slurm" in tools["job"]["parameters"]["properties"]
    assert not (cluster.bin / "submissions").exists()
    model.script(say("It is queued."))
    heartwood.run("allow")

    (named,) = payloads(exported(heartwood), "job.named")
    given = (cluster.bin / "sbatch.arguments").read_text().split("\n")
    wanted = {"--no-requeue", "--export=NONE", f"--job-name=heartwood-{named['job']}"}
    assert wanted | set(request.split()) <= set(given)
    stored = [*heartwood.state.glob("jobs/*/*"), cluster.bin / "sbatch.environment"]
    assert not any(CANARY_KEY in file.read_text() for file in stored)
    assert "the result" not in (cluster.bin / "script").read_text()
    waiting = wait_until(lambda: "Priority" in (found := jobs(heartwood)[0])["detail"] and found)
    assert (waiting["state"], waiting["slurm_id"]) == ("queued", "4711")

    heartwood.run("stop")
    on_node(cluster)
    on_node(cluster)
    for _ in range(2):
        assert heartwood.json("status")["error"]["code"] == "HW-JOB-004"
        heartwood.run("stop")
    model.script(say("It is done."))
    heartwood.run("resume")
    assert "the result\n| GPUs 3\n" in model.requests[-1].messages[-1]["content"]
    assert [each["state"] for each in endings(heartwood)] == ["succeeded"]
    assert (heartwood.project / "runs").read_text() == "ran\n"
    assert heartwood.json("why", "runs")["steps"][0]["command"] == COUNTED


def test_a_crash_during_submission_is_reconciled_and_not_repeated(heartwood, model, cluster):
    (cluster.bin / "slow").touch()
    model.script(call(job(COUNTED, slurm="--time=5")))
    heartwood.ask()
    allowing = heartwood.start("allow")
    wait_until((cluster.bin / "listed").exists)
    heartwood.kill_service()
    finish(allowing, status=1)
    (cluster.bin / "slow").unlink()
    wait_until(lambda: jobs(heartwood)[0]["slurm_id"] == "4711")
    on_node(cluster)
    assert wait_for_end(heartwood)["state"] == "succeeded"
    model.script(say("It ran."))
    heartwood.run("resume")
    assert "the result" in model.requests[-1].messages[-1]["content"]
    assert (cluster.bin / "submissions").read_text() == "submitted\n"


@pytest.mark.parametrize("fate", ["forgotten", "cancelled", "refused"])
def test_a_job_that_is_given_up_can_no_longer_run(heartwood, model, cluster, fate):
    if fate == "refused":
        cluster.program("sbatch", 'for a; do :; done; echo "$a" > $HERE/script; echo Down; exit 1')
        (outcome,) = act(heartwood, model, job(COUNTED, slurm="--time=5"))
        assert outcome.state == "failed"
        assert "Down" in outcome.told
    else:
        start(heartwood, model, COUNTED, slurm="--time=5")
    if fate == "forgotten":
        model.script(say("It never ran."))
        (cluster.bin / "listed").unlink()
    elif fate == "cancelled":
        name = heartwood.json("jobs", "cancel", "4711")["job"]["name"]
        assert f"--name=heartwood-{name}" in (cluster.bin / "cancelled").read_text()
    assert wait_for_end(heartwood)["state"] == ("cancelled" if fate == "cancelled" else "failed")
    on_node(cluster)
    assert not (heartwood.project / "runs").exists()


def test_a_node_with_no_sandbox_is_refused(heartwood, model, cluster):
    start(heartwood, model, COUNTED, slurm="--time=5")
    model.script(say("It could not run."))
    on_node(cluster, "nothing")
    assert "only in a proven sandbox" in wait_for_end(heartwood)["detail"]
    assert not (heartwood.project / "runs").exists()


def test_a_job_does_not_run_on_other_data_than_was_reviewed(heartwood, model, cluster):
    name = start(heartwood, model, COUNTED, slurm="--time=5")
    order = heartwood.state / "jobs" / name / "order.json"
    order.write_text(json.dumps({**json.loads(order.read_text()), "data": "stand-in"}))
    model.script(say("It could not run."))
    on_node(cluster)
    assert "changed while it waited" in wait_for_end(heartwood)["detail"]


def test_gpus_need_the_projects_permission(heartwood, model, cluster):
    wanted = job("nvidia-smi", slurm="--gres=gpu:1")
    assert "sandbox allow --gpu" in act(heartwood, model, wanted)[0].told
    heartwood.run("sandbox", "allow", "--gpu")
    assert act(heartwood, model, wanted)[1].state == "succeeded"


def test_a_copy_of_the_project_leaves_its_jobs_alone(heartwood, model, cluster):
    name = start(heartwood, model, COUNTED, slurm="--time=5")
    heartwood.run("stop")
    copy = shutil.copytree(heartwood.project, heartwood.root / "copy")
    heartwood.setup(model.url, cwd=copy)
    assert heartwood.json("jobs", "cancel", name, cwd=copy)["job"]["state"] == "outcome-unknown"
    assert not (cluster.bin / "cancelled").exists()
    assert jobs(heartwood)[0]["state"] == "queued"
