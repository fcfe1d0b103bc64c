"""Jobs on a real Slurm with invented GPUs, so llama-server uses the CPU and vLLM is a stand-in."""

import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest

from support.research import skip_loudly
from support.slurm import Slurm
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
