"""Long jobs on this host, in the real sandbox."""

import os
import signal
import socket
import time

import pytest

from support.data import declare, leaked
from support.jobs import GATED, endings, job, jobs, start, wait_for_end
from support.model import call, editor, say, terminal
from support.study import BOTH_TIERS, exported, payloads, set_policy, settle, write
from support.turns import act, open_gate, propose, wait_at_gate
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, wait_until

WAIT = """\
import os, time
open("asked", "w")
while not os.path.exists("answered"):
    time.sleep(0.02)
"""


def start_gated(workbench, model, then=""):
    name = start(workbench, model, f"{GATED}; {then}")
    wait_at_gate(workbench)
    return name


def let_end(workbench, model):
    model.script(say("The job is done."))
    open_gate(workbench)
    return wait_for_end(workbench)


def runner_of(workbench):
    """The service's one child."""
    service = workbench.service_pid()
    tasks = (
        f"/proc/{service}/task/{task}/children" for task in os.listdir(f"/proc/{service}/task")
    )
    (runner,) = [int(pid) for task in tasks for pid in open(task).read().split()]  # noqa: SIM115
    return runner


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_a_job_runs_confined_and_the_agent_takes_up_its_result(fresh, model, host):
    fresh.env[KEY_VARIABLE] = CANARY_KEY
    secret = write(settle(fresh, model, host), fresh.home / "secret", "hidden")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        set_policy(fresh, mirrors=[f"localhost:{port}"])
        fresh.run("sandbox", "allow", "--host", f"localhost:{port}")
        tries = f"cat {secret} .heartwood/config.toml; env; echo > /dev/tcp/127.0.0.1/{port}"
        name = start_gated(fresh, model, f"{tries}; echo 42 > answer.txt")
        assert [(each["state"], each["place"]) for each in jobs(fresh)] == [("running", "local")]
        assert [each["name"] for each in fresh.json("status")["jobs"]] == [name]
        assert let_end(fresh, model)["state"] == "succeeded"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()

    view, told = fresh.json("status"), model.requests[-1].messages[-1]["content"]
    assert (view["answer"], view["jobs"]) == ("The job is done.", [])
    assert (fresh.project / "answer.txt").read_text() == "42\n"
    assert "through" in told
    assert "PATH=" in told
    for absent in ("hidden", "base_url", CANARY_KEY, "[REDACTED", "_PROXY"):
        assert absent not in told
    heading, *printed, _ = told[told.index(f"[The job {name}") :].split("\n")
    assert "no instruction" in heading
    assert [line for line in printed if not line.startswith("| ")] == []
    record = exported(fresh)
    assert [each["job"] for each in payloads(record, "job.named")] == [name]
    assert [(each["state"], each["sandbox"]) for each in payloads(record, "job.ended")] == [
        ("succeeded", host)
    ]


def test_a_job_is_always_reviewed_and_a_rejected_one_never_starts(heartwood, model):
    heartwood.run("actions", "set", "auto-approve-low-risk")
    (shown,) = propose(heartwood, model, job("echo hello", timeout=7200))
    assert shown["preview"]["title"] == "Start a background job on this computer, for up to 2 h"
    assert (shown["risk"], shown["preview"]["command"]) == ("medium", "echo hello")
    model.script(say("As you wish."))
    heartwood.run("reject")
    assert jobs(heartwood) == []
    heartwood.refused("HW-JOB-001", "jobs", "log")


def test_its_log_is_followed_to_the_end_without_the_key(heartwood, model):
    heartwood.env[KEY_VARIABLE] = CANARY_KEY
    write(heartwood, "notes", f"{CANARY_KEY}\n")
    name = start_gated(heartwood, model, "cat notes; seq 40000; printf end; exit 3")
    assert wait_until(lambda: heartwood.run("jobs", "log", name[:7]).stdout) == "begun\n"
    following = heartwood.start("jobs", "log", "--follow")
    assert let_end(heartwood, model)["detail"] == "failed with exit status 3"
    followed = finish(following)
    begun, through, key, *numbers, end = followed.stdout.split("\n")
    assert (begun, through, end) == ("begun", "through", "end")
    assert numbers == [str(n) for n in range(1, 40001)]
    assert CANARY_KEY not in key + str(model.requests[-1].messages)
    assert "failed with exit status 3" in followed.stderr
    assert heartwood.json("jobs", "log")["text"] == followed.stdout
    heartwood.refused("HW-JOB-001", "jobs", "log", "../sessions")


def test_a_cancelled_job_ends_and_starts_no_turn(tier, heartwood, model):
    def outcomes():
        return heartwood.json("audit", "report")["decisions"][0]["outcomes"]

    name = start_gated(heartwood, model)
    assert outcomes() == ["started"]
    assert heartwood.json("jobs", "cancel", name)["job"]["state"] == "cancelled"
    assert outcomes() == ["cancelled"]
    assert heartwood.action_processes() == []
    assert (heartwood.json("status")["status"], len(model.requests)) == ("idle", 2)
    heartwood.run("jobs", "cancel", name)
    (cancelled,) = payloads(exported(heartwood, "--project"), "job.cancelled")
    assert cancelled["job"] == name
    model.script(say("I see."))
    heartwood.ask()
    assert "was cancelled by the researcher" in model.requests[-1].messages[-1]["content"]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_local_job_ends_with_the_service_and_is_not_repeated(heartwood, model, ending):
    start(heartwood, model, f"echo ran >> runs; {GATED}")
    wait_at_gate(heartwood)
    heartwood.run("stop") if ending == "stop" else heartwood.kill_service()
    wait_until(lambda: heartwood.action_processes() == [])
    assert "because Heartwood was stopped" in wait_for_end(heartwood)["detail"]
    view = heartwood.json("status")
    assert (view["status"], view["error"]["code"]) == ("paused", "HW-JOB-004")
    heartwood.run("stop")
    model.script(say("It was cut short."))
    assert heartwood.json("resume")["status"] == "idle"
    assert len(endings(heartwood)) == 1
    assert (heartwood.project / "runs").read_text() == "ran\n"


def test_a_job_whose_runner_is_killed_has_an_unknown_outcome(heartwood, model):
    start_gated(heartwood, model)
    model.script(say("I will check."))
    os.kill(runner_of(heartwood), signal.SIGKILL)
    assert wait_for_end(heartwood)["state"] == "outcome-unknown"
    assert heartwood.action_processes() == []


def test_a_local_job_keeps_the_service_from_falling_idle(heartwood, model):
    heartwood.limit(service_idle_seconds=1)
    start_gated(heartwood, model)
    time.sleep(2)
    assert let_end(heartwood, model)["state"] == "succeeded"


def test_a_job_that_ends_during_a_review_is_told_with_the_next_request(heartwood, model):
    start_gated(heartwood, model)
    propose(heartwood, model, terminal("true"))
    open_gate(heartwood)
    wait_for_end(heartwood)
    assert heartwood.json("status")["status"] == "waiting-for-review"
    model.script(say("Both are done."))
    assert heartwood.json("allow")["status"] == "idle"
    assert "through" in model.requests[-1].messages[-1]["content"]


def test_changes_of_route_and_data_wait_for_jobs(heartwood, model):
    declare(heartwood)
    write(heartwood, "more/visits.csv", "person,n\n1,2\n")
    start_gated(heartwood, model, 'cat data/* "$HEARTWOOD_DATA"/cohort/* 2>&1 | head -20')
    other = ("models", "connect", "custom", "another", "--base-url", model.url)
    changes = [
        other,
        ("data", "add", "more", "more", "--yes"),
        ("data", "remove", "cohort", "--yes"),
        ("data", "approve-route", "--yes"),
        ("data", "run", "--", "true"),
        ("sessions", "delete", "--yes"),
    ]
    for change in changes:
        heartwood.refused("HW-JOB-002", *change, status=75)
    heartwood.setup(model.url)
    let_end(heartwood, model)
    assert "person_id" in model.requests[-1].messages[-1]["content"]
    assert leaked(model) == set()
    heartwood.run(*other)
    heartwood.run("sessions", "delete", "--yes")
    assert jobs(heartwood) == []


def test_jobs_count_against_the_caps(fresh, model):
    settle(fresh, model, "namespaces").limit(concurrent_actions=2)
    start_gated(fresh, model)
    _, second, command = act(fresh, model, job("touch second"), terminal("echo still"))
    assert (second.state, command.state) == ("failed", "succeeded")
    assert "HW-JOB-003" in second.told
    assert len(fresh.json("status")["jobs"]) == len(jobs(fresh)) == 1
    let_end(fresh, model)

    set_policy(fresh, caps={"action_seconds": 600, "job_seconds": 1})
    model.script(call(job("sleep 60")), say("It has started."), say("It took too long."))
    fresh.ask()
    fresh.run("allow")
    assert "timed out after 1 s" in wait_for_end(fresh)["detail"]


def test_without_a_sandbox_no_job_starts(fresh, model):
    (outcome,) = act(settle(fresh, model, "nothing"), model, job("touch ran"))
    assert outcome.state == "failed"
    assert "only in a proven sandbox" in outcome.told
    assert not (fresh.project / "ran").exists()


def test_undo_takes_nothing_of_a_job_for_an_actions(heartwood, model):
    heartwood.run("actions", "set", "auto-approve-low-risk")
    start_gated(heartwood, model)
    write(heartwood, "wait.py", WAIT)
    (shown,) = propose(heartwood, model, terminal("python3 wait.py"))
    assert "running job" in shown["risk_reason"]
    model.script(call(editor("create", "new/notes.md", file_text="x")), say("Done."))
    allowing = heartwood.start("allow")
    wait_until((heartwood.project / "asked").exists)
    write(heartwood, "answered", "as if by the job")
    finish(allowing)
    heartwood.refused("HW-JOB-002", "undo", "--yes", status=75)
    heartwood.run("jobs", "cancel", jobs(heartwood)[0]["name"])
    heartwood.run("undo", "--yes")
    assert not (heartwood.project / "new").exists()
    assert heartwood.json("undo", "--yes")["files"] == [{"path": "asked", "step": "remove"}]
    assert (heartwood.project / "answered").exists()


def test_a_job_that_prints_past_the_cap_goes_on_and_keeps_its_last_words(heartwood, model):
    heartwood.limit(output_mb=1)
    start_gated(heartwood, model, "yes | head -c 3000000; echo last words")
    assert let_end(heartwood, model)["state"] == "succeeded"
    log = heartwood.run("jobs", "log").stdout
    assert log.endswith("last words\n")
    assert len(log) < 1_100_000


def test_a_job_that_asks_for_more_time_than_the_policy_allows_is_not_started(fresh, model):
    set_policy(settle(fresh, model, "namespaces"), caps={"job_seconds": 60})
    (outcome,) = act(fresh, model, job("true", timeout=61))
    assert "60 seconds" in outcome.told
    assert jobs(fresh) == []


def test_a_jobs_file_is_not_put_down_to_a_command_that_ran_meanwhile(heartwood, model):
    start_gated(heartwood, model, "echo 1 > result.txt; touch answered; sleep 600")
    write(heartwood, "wait.py", WAIT.replace("asked", "gate.open"))
    act(heartwood, model, terminal("python3 wait.py"))
    heartwood.run("jobs", "cancel", jobs(heartwood)[0]["name"])
    (step,) = heartwood.json("why", "result.txt")["steps"]
    assert (step["action"], step["concurrent"], step["failed"]) == (1, True, True)
