"""Jobs on a real Slurm with invented GPUs, so llama-server uses the CPU and vLLM is a stand-in."""

import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest

from support.jobs import GATED, endings, job, jobs, start, wait_for_end
from support.model import ScriptedModel, say
from support.research import skip_loudly
from support.slurm import Slurm
from support.turns import act, open_gate
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, wait_until

START = ("runtime", "start", "--yes-request-allocation")


@pytest.fixture
def slurm(fresh):
    if os.geteuid() != 0 or not shutil.which("slurmctld"):
        skip_loudly("a real Slurm needs root, and the programs of `tests/install-programs live`")
    with closing(Slurm(fresh)) as slurm:
        slurm.wait_until_idle()
        yield slurm


@pytest.fixture
def cluster(site, slurm):
    for stand_in in ("sinfo", "srun"):
        (site.bin / stand_in).unlink()
    site.runtime("vllm")
    site.import_safetensors()
    return site


def test_a_real_model_answers_from_a_job_and_the_job_is_given_back(starter, slurm):
    flags = ("--partition", "gpu", "--gpus", 1, "--time", 30)
    starter.refused("HW-SLURM-001", "runtime", "start", *flags)
    assert slurm.jobs() == []

    runtime = starter.json(*START, *flags, timeout=600)["runtime"]
    assert slurm.jobs("%i %T %l %b") == [f"{runtime['job']} RUNNING 30:00 gres:gpu:nvidia_l40s:1"]
    view = starter.ask("Say hello to me. Use no tool.", timeout=1800)
    assert "hello" in view["answer"].lower()

    starter.run("stop")
    slurm.wait_until_idle()
    assert "JobState=COMPLETED" in slurm.run("scontrol", "show", "job", runtime["job"])


def test_the_job_gets_its_gpus_and_no_secret_and_its_socket_stays_on_the_node(
    fresh, cluster, slurm
):
    fresh.env[KEY_VARIABLE] = CANARY_KEY
    fresh.run(*START, "--gpus", 2)
    (start,) = cluster.starts
    assert start["environment"]["CUDA_VISIBLE_DEVICES"] == "0,1"
    assert start["folder_mode"] == 0o700
    assert not Path(start["socket"]).parent.exists()
    on_node = slurm.run(
        "srun",
        "--mem=1",
        "--ntasks=1",
        "--overlap",
        f"--jobid={slurm.jobs()[0]}",
        "sh",
        "-c",
        f"ls {start['socket']}; cat /proc/{start['keeper']}/environ",
    )
    assert start["socket"] in on_node
    assert "SLURM_JOB_ID" in on_node
    assert CANARY_KEY not in on_node

    fresh.kill_service()
    slurm.wait_until_idle()


@pytest.mark.parametrize("ending", ["interrupt", "kill"])
def test_a_job_that_waits_says_why_and_is_withdrawn(fresh, cluster, slurm, ending):
    other = slurm.run("sbatch", "--parsable", "--gres=gpu:2", "--mem=1", "--wrap=sleep 600")
    wait_until(lambda: slurm.jobs("%T") == ["RUNNING"])
    process = fresh.start(*START)
    wait_until(lambda: "(Resources)" in cluster.status()["detail"], 60)
    if ending == "kill":
        fresh.kill_service()
    else:
        process.send_signal(signal.SIGINT)
    finish(process, status=130 if ending == "interrupt" else 1)
    wait_until(lambda: slurm.jobs() == [other])


def test_a_job_that_is_cancelled_says_so(fresh, cluster, slurm):
    slurm.run("scancel", fresh.json(*START)["runtime"]["job"])
    assert "was cancelled" in cluster.wait_for_stage("failed")["error"]["message"]


def test_a_job_that_runs_out_of_time_says_so_and_is_not_renewed(fresh, cluster, slurm):
    fresh.run(*START, "--time", 1)
    wait_until(lambda: slurm.jobs() == [], 180)
    assert "time limit" in cluster.wait_for_stage("failed")["error"]["message"]
    assert fresh.ask(status=1)["error"]["code"] == "HW-SLURM-001"
    assert slurm.jobs() == []


@pytest.fixture
def study(fresh, slurm):
    """The scripted model listens where the login node's commands run."""
    with closing(slurm.on_login_node(ScriptedModel)) as model:
        fresh.setup(model.url)
        yield fresh, model
    assert model.faults == []


def test_a_long_job_finishes_while_the_service_is_stopped_and_is_taken_up_once(study, slurm):
    heartwood, model = study
    heartwood.env[KEY_VARIABLE] = CANARY_KEY
    heartwood.run("sandbox", "allow", "--gpu")
    conf = heartwood.env["SLURM_CONF"]
    tries = f"SLURM_CONF={conf} timeout 5 sbatch --wrap=true || echo no scheduler; env"
    command = f"echo ran >> runs; {GATED}; {tries}"
    name = start(heartwood, model, command, slurm="--time=10 --mem=1G --gres=gpu:1")
    number = jobs(heartwood)[0]["slurm_id"]
    assert slurm.jobs("%i %j %l") == [f"{number} heartwood-{name} 10:00"]
    assert "Requeue=0" in slurm.run("scontrol", "show", "job", number)
    wait_until((heartwood.project / "gate.reached").exists, 60)

    heartwood.run("stop")
    open_gate(heartwood)
    wait_until(lambda: slurm.jobs() == [], 60)
    assert heartwood.service_pid() is None
    for _ in range(2):
        assert heartwood.json("status")["error"]["code"] == "HW-JOB-004"
        heartwood.kill_service()
    model.script(say("It is done."))
    assert heartwood.json("resume")["status"] == "idle"
    heartwood.run("stop")
    assert heartwood.json("resume")["status"] == "idle"

    told = model.requests[-1].messages[-1]["content"]
    assert "no scheduler" in told
    assert "CUDA_VISIBLE_DEVICES=0" in told
    assert CANARY_KEY not in told
    assert "SLURM_JOB_ID" not in told
    assert [each["state"] for each in endings(heartwood)] == ["succeeded"]
    assert (len(model.requests), (heartwood.project / "runs").read_text()) == (3, "ran\n")
    assert slurm.run("squeue", "--noheader", "--states=all", "--format=%i") == number


@pytest.mark.parametrize("how", ["heartwood", "scancel", "time"])
def test_a_long_job_that_is_ended_says_by_whom(study, slurm, how):
    heartwood, model = study
    name = start(heartwood, model, GATED, slurm="--time=1 --mem=1G")
    wait_until((heartwood.project / "gate.reached").exists, 60)
    model.script(say("It was ended."))
    if how == "heartwood":
        heartwood.run("jobs", "cancel", name)
    elif how == "scancel":
        slurm.run("scancel", jobs(heartwood)[0]["slurm_id"])
    words = {"heartwood": "by the researcher", "scancel": "through Slurm", "time": "time"}
    assert words[how] in wait_for_end(heartwood, 180)["detail"]
    slurm.wait_until_idle()
    assert heartwood.action_processes() == []


def test_a_long_job_that_slurm_refuses_says_why(study, slurm):
    heartwood, model = study
    (outcome,) = act(heartwood, model, job("true", slurm="--partition=absent"))
    assert outcome.state == "failed"
    assert "invalid partition" in outcome.told.lower()
