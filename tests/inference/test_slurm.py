"""Asking Slurm for a GPU. Its programs are stand-ins here; `live/` has a real one."""

import os
import signal

import pytest

from support import records
from support.gateway import Gateway
from support.local import L40S, PARTITIONS
from support.model import say
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, is_alive, wait_until

PLAN = ("runtime", "start", "--dry-run")
START = ("runtime", "start", "--yes-request-allocation")


@pytest.fixture
def cluster(site):
    site.slurm()
    site.runtime("vllm")
    site.import_safetensors()
    return site


def was_asked(cluster):
    return (cluster.bin / "srun.arguments").exists()


def test_nothing_is_requested_without_its_own_consent(fresh, cluster):
    request = " ".join(fresh.json(*PLAN)["allocation"]["command"])
    assert request in fresh.run("runtime", "start", typed="n\n", status=64).stdout
    fresh.refused("HW-SLURM-001", "runtime", "start", "--yes-download")
    assert fresh.ask(status=1)["error"]["code"] == "HW-SLURM-001"

    gateway = Gateway(fresh)
    body = {"placement": {"gpus": 2}, "agreed": request.split()}
    gateway.json("POST", "/api/local/start", body)
    assert cluster.wait_for_stage("failed")["error"]["code"] == "HW-SLURM-001"
    assert not was_asked(cluster)


def test_the_request_that_was_shown_is_made_with_no_secret_and_given_back(fresh, cluster, model):
    fresh.env |= {KEY_VARIABLE: CANARY_KEY, "HF_TOKEN": CANARY_KEY, "SLURM_JOB_ID": "5"}
    flags = ("--time", "1:30:00", "--gpus", 2, "--account", "lab")
    shown = fresh.json(*PLAN, *flags)["allocation"]["command"]
    wanted = {"--partition=gpu", "--gres=gpu:nvidia_l40s:2", "--time=90", "--account=lab"}
    assert wanted | {"--export=NONE"} <= set(shown)

    assert "Slurm job 7" in fresh.run("runtime", "start", *flags, typed="y\n").stdout
    assert (cluster.bin / "srun.arguments").read_text().split() == shown[1:]
    (start,) = cluster.starts
    seen = (cluster.bin / "srun.environment").read_text() + str(start)
    assert CANARY_KEY not in seen
    assert "SLURM_JOB_ID" not in seen
    assert start["environment"]["CUDA_VISIBLE_DEVICES"] == "1"
    model.script(say("From the node."))
    assert fresh.ask()["answer"] == "From the node."
    (event,) = records.events(records.project_file(fresh.state), "allocation-requested")
    assert event["allocation"]["command"] == shown

    fresh.run("stop")
    cluster.assert_nothing_is_left()
    assert shown[1].replace("job-", "") in (cluster.bin / "cancelled").read_text()


def test_the_conversation_asks_before_it_begins(fresh, cluster, model):
    model.script(say("From the node."))
    assert "From the node." in fresh.run(typed="y\nHello.\n").stdout


@pytest.mark.parametrize("ending", ["interrupt", "kill"])
def test_a_queued_job_shows_its_reason_and_is_withdrawn(fresh, cluster, ending):
    (cluster.bin / "queue").touch()
    process = fresh.start(*START)
    wait_until(lambda: "other jobs are ahead of it" in cluster.status()["detail"])
    if ending == "kill":
        fresh.kill_service()
    else:
        process.send_signal(signal.SIGINT)
    finish(process, status=130 if ending == "interrupt" else 1)
    wait_until(lambda: not is_alive(int((cluster.bin / "srun.pid").read_text())))
    assert cluster.starts == []


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ("*** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***", "time limit"),
        ("*** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***", "was cancelled"),
    ],
)
def test_a_job_that_is_ended_says_why_and_is_not_renewed_unasked(fresh, cluster, said, words):
    fresh.run(*START)
    (cluster.bin / "epilogue").write_text(f"slurmstepd: error: {said}\n")
    (cluster.bin / "srun.arguments").unlink()
    os.kill(cluster.starts[0]["keeper"], signal.SIGTERM)
    error = cluster.wait_for_stage("failed")["error"]
    assert (error["code"], words in error["message"]) == ("HW-SLURM-003", True)
    cluster.assert_nothing_is_left()
    assert fresh.ask(status=1)["error"]["code"] == "HW-SLURM-001"
    assert not was_asked(cluster)


def test_slurms_refusal_is_passed_on(fresh, cluster):
    (cluster.bin / "refusal").write_text("srun: error: Invalid account specified\n")
    assert "Invalid account" in fresh.refused("HW-SLURM-002", *START)["message"]


@pytest.mark.parametrize(
    ("rows", "flags", "reason"),
    [
        (PARTITIONS, ("--partition", "closed"), "is closed"),
        (PARTITIONS, ("--partition", "nope"), "no partition `nope`"),
        (PARTITIONS, ("--time", "5h"), "at most 120 minutes"),
        (PARTITIONS, ("--time", "soon"), "not a length of time"),
        (PARTITIONS, ("--gpus", 3), "2 GPUs each"),
        (PARTITIONS, ("--account", "a --uid=0"), "account's name"),
        ([PARTITIONS[0].replace("idle", "drain")], (), "(drain)"),
        (["gpu|gpu:4|up|128000|16|infinite|idle"], (), "how much memory"),
    ],
)
def test_a_request_that_could_never_run_is_not_made(fresh, cluster, rows, flags, reason):
    cluster.slurm(*rows)
    assert reason in fresh.refused("HW-SLURM-002", *START, *flags)["message"]
    assert not was_asked(cluster)


def test_the_place_that_can_start_soonest_is_chosen(fresh, cluster):
    def place(*flags):
        allocation = fresh.json(*PLAN, *flags)["allocation"]
        return allocation and (allocation["partition"], allocation["minutes"])

    cluster.slurm(
        "cpu*|(null)|up|128000|16|infinite|idle",
        "old|gpu:v100:4|up|128000|16|infinite|idle",
        "full|gpu:a100:4|up|128000|16|7-00:00:00|alloc",
        "dev|gpu:nvidia_l40s:8(S:0-1)|up|128000|16|30:00|mix",
        "odd|gpu:4|up|128000|16|infinite|idle",
    )
    assert place() == ("dev", 30)
    assert place("--time", "1-0") == ("full", 1440)
    assert place("--partition", "odd", "--gpu-memory", 40) == ("odd", 120)
    cluster.gpus(L40S)
    assert place() is None
    assert place("--partition", "full") == ("full", 120)


def test_no_request_is_made_that_could_not_work(fresh, cluster):
    cluster.slurm("debug*|gpu:l40s:2|up|128000|16|10:00|idle", "long|gpu:l40s:2|up|1|16|2-0|alloc")
    allocation = fresh.json(*PLAN)["allocation"]
    assert allocation["partition"] == "long"
    assert not any(word.startswith("--mem") for word in allocation["command"])
    assert "very little time" in fresh.json(*PLAN, "--time", "4:00")["warnings"][0]

    cluster.slurm("sliced*|gpu:a100_3g.20gb:7|up|128000|16|2:00:00|idle")
    assert fresh.json(*PLAN)["allocation"]["gpus"] == 1
    fresh.refused("HW-MODEL-005", *PLAN, "--gpus", 2)
