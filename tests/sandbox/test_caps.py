"""Each cap stops what exceeds it, and spares what stays under it."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

import pytest

from support.model import call, say, terminal
from support.research import base_python, put_on_path, skip_loudly
from support.study import BOTH_TIERS, set_policy, settle, write
from support.turns import GATE, act, open_gate, propose, wait_at_gate
from support.workbench import finish, states, wait_until

# `hog.py KIND WORKERS MB SECONDS`: each worker fills that much memory, and holds it.
HOG = """
    import mmap, os, sys, time
    kind, (workers, mb, seconds) = sys.argv[1], map(int, sys.argv[2:])

    def fill():
        flags = mmap.MAP_SHARED if kind == "shared" else mmap.MAP_PRIVATE
        memory = mmap.mmap(-1, mb * 10**6, flags)
        for at in range(0, len(memory), 4096):
            memory[at] = 1
        return memory

    inherited = kind == "inherited" and fill()
    for _ in range(workers - 1):
        if os.fork() == 0:
            break
    memory = inherited or fill()
    time.sleep(seconds)
    print("survived")
"""


@pytest.fixture(params=BOTH_TIERS)
def study(request, fresh, model):
    put_on_path(fresh, base_python().parent)
    write(fresh, "hog.py", HOG)
    return settle(fresh, model, request.param)


def hog(kind, workers, mb, seconds):
    return terminal(f"python3 hog.py {kind} {workers} {mb} {seconds}")


def running_in(study):
    """The command lines of the processes working in the project's `work` folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == study.project / "work":
                found.append((process / "cmdline").read_bytes())
    return found


def test_a_fork_loop_is_stopped_and_leaves_nothing(study, model):
    study.limit(processes=20)
    loop = "mkdir -p work; cd work; for _ in $(seq {}); do sleep {} & done; wait"
    few, many = act(study, model, terminal(loop.format(15, 0.2)), terminal(loop.format(60, 30)))
    assert (few.state, many.state) == ("succeeded", "failed")
    assert "cap of 20 processes" in many.told
    assert running_in(study) == []


def test_one_process_cannot_take_more_memory_than_the_cap(study, model):
    study.limit(memory_mb=100)
    small, large = act(study, model, hog("private", 1, 50, 0), hog("private", 1, 200, 30))
    assert (small.state, large.state) == ("succeeded", "failed")
    assert "Cannot allocate memory" in large.told or "cap of 100 MB" in large.told


@pytest.mark.parametrize("greedy", [("private", 4, 50), ("shared", 1, 200)], ids=["many", "shared"])
def test_memory_is_capped_however_it_is_held(study, model, greedy):
    study.limit(memory_mb=100)
    [(state, told)] = act(study, model, hog(*greedy, 30))
    assert state == "failed"
    assert "cap of 100 MB of memory" in told
    assert "survived" not in told


def test_memory_that_forked_workers_share_counts_once(study, model):
    study.limit(memory_mb=100)
    [(state, told)] = act(study, model, hog("inherited", 4, 50, 1))
    assert state == "succeeded", told


def test_a_worker_that_ends_while_it_is_counted_is_charged_nothing(study):
    study.limit(memory_mb=100)
    pool = """
import os, time
table = b"x" * 50 * 10**6
for _ in range(60):
    for _ in range(6):
        if os.fork() == 0:
            time.sleep(0.01)
            os._exit(0)
    for _ in range(6):
        os.wait()
"""
    study.run("sandbox", "run", "python3", "-c", pool)


def test_memory_that_no_cap_could_count_cannot_be_had(study):
    make = ["sandbox", "run", "python3", "-c", "import os; os.memfd_create('hog')"]
    assert "not implemented" in study.run(*make, status=1).stderr
    study.run(*make, env={"HEARTWOOD_SANDBOX": "none"})


def test_memory_is_counted_after_the_first_thread_has_left(study):
    study.limit(memory_mb=100)
    hog = """
import ctypes, mmap, os, threading, time
def fill():
    time.sleep(0.1)
    shared = mmap.mmap(-1, {0} * 10**6)
    for _ in range({0}):
        shared.write(bytes(10**6))
    time.sleep({1})
    os._exit(0)
threading.Thread(target=fill).start()
ctypes.CDLL(None).pthread_exit(0)
"""
    study.run("sandbox", "run", "python3", "-c", hog.format(20, 0))
    study.refused(
        "HW-SANDBOX-003", "sandbox", "run", "python3", "-c", hog.format(200, 20), status=1
    )


def test_endless_output_is_stopped(study, model):
    study.limit(output_mb=1)
    some, endless = act(study, model, terminal("head -c 900000 <(yes)"), terminal("yes"))
    assert (some.state, endless.state) == ("succeeded", "failed")
    assert "printed more than its cap of 1 MB" in endless.told
    assert len(endless.told) < 20_000


def test_time_and_output_are_capped_with_no_sandbox(fresh, model):
    settle(fresh, model, "none").limit(output_mb=1, action_seconds=1)
    quick, slow, endless = act(fresh, model, *map(terminal, ("true", "sleep 100", "yes")))
    assert quick.state == "succeeded"
    assert "timed out after 1 s" in slow.told
    assert "cap of 1 MB" in endless.told


def test_a_file_stops_growing_at_the_cap(study, model):
    study.limit(file_mb=1)
    calls = [terminal(f"head -c {size} /dev/zero > {size}") for size in (1_000_000, 3_000_000)]
    small, large = act(study, model, *calls)
    assert (small.state, large.state) == ("succeeded", "failed")
    assert (study.project / "3000000").stat().st_size == 1_000_000
    assert "file size" in large.told.lower() or "cap of 1 MB" in large.told


def test_nothing_survives_a_timeout(study, model):
    study.limit(action_seconds=2)
    stubborn = """
        mkdir work; cd work; trap '' TERM HUP INT
        setsid sleep 101 & (nohup sleep 102 > /dev/null 2>&1 &); sleep 103
    """
    propose(study, model, terminal("true"), terminal(stubborn))
    model.script(say("Done."))
    process = study.start("--json", "allow")
    wait_until(lambda: sum(line.startswith(b"sleep") for line in running_in(study)) == 3)
    assert states(finish(process).json) == ["succeeded", "failed"]
    assert "timed out after 2 s" in model.requests[-1].tool_results[-1]
    assert running_in(study) == []


@pytest.mark.parametrize("slots", [1, 2])
def test_an_action_waits_for_another_sessions_only_when_no_slot_is_free(study, model, slots):
    study.limit(concurrent_actions=slots)
    other = ("--session-id", "other")
    propose(study, model, GATE)
    model.script(call(terminal("[ -e gate.open ] && echo after || echo during")))
    study.ask("Go ahead.", *other)
    model.script(say("Done."), say("Done."))
    first = study.start("--json", "allow")
    wait_at_gate(study)
    second = study.start("--json", *other, "allow")
    wait_until(lambda: states(study.json(*other, "status")) != ["awaiting-review"])
    # With a slot it finishes while the gate is shut. Without one it is given the chance to.
    with contextlib.suppress(subprocess.TimeoutExpired):
        second.wait(timeout=1 if slots == 1 else 60)
    open_gate(study)
    assert [states(finish(process).json) for process in (first, second)] == [["succeeded"]] * 2
    heard = {result.split()[0] for request in model.requests for result in request.tool_results}
    assert heard == {"through", "after" if slots == 1 else "during"}


def test_the_policy_lowers_a_projects_caps_and_never_raises_them(study, model):
    names = ["action_seconds", "memory_mb", "processes", "file_mb", "output_mb"]
    chosen = dict.fromkeys([*names, "concurrent_actions"], 150)
    study.limit(**chosen)
    for most in (200, 100):
        set_policy(study, caps=dict.fromkeys(chosen, most))
        assert study.json("sandbox", "show")["caps"] == dict.fromkeys(chosen, min(most, 150))
    set_policy(study, caps={"action_seconds": 1})
    [(state, told)] = act(study, model, terminal("sleep 30", timeout=60))
    assert state == "failed"
    assert "timed out after 1 s" in told


@pytest.fixture
def delegated():
    """Groups below this process's own, so whatever limits the tests still limits their actions."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = dict(line.split(":", 2)[1:] for line in lines)
    name = f"test-{secrets.token_hex(6)}"
    with contextlib.ExitStack() as cleanup:
        groups = []
        for controller in ("memory", "pids"):
            try:
                group = Path("/sys/fs/cgroup", controller, own[controller].lstrip("/"), name)
                group.mkdir()
            except (KeyError, OSError) as error:
                skip_loudly(f"no {controller} control group can be made here: {error!r}")
            cleanup.callback(group.rmdir)
            groups.append(group)
        yield groups


@pytest.mark.parametrize("host", ["namespaces", "supervised"])
def test_a_delegated_control_group_holds_the_caps_and_is_removed(delegated, fresh, model, host):
    put_on_path(fresh, base_python().parent)
    write(fresh, "hog.py", HOG)
    study = settle(fresh, model, host)
    study.limit(memory_mb=100, processes=20)
    assert not study.json("sandbox", "check")["has_cgroup"]
    set_policy(study, cgroups=list(map(os.fspath, delegated)))
    assert study.json("sandbox", "check")["has_cgroup"]
    calls = terminal("cat /proc/self/cgroup"), hog("shared", 1, 50, 0), hog("shared", 1, 200, 30)
    member, small, large = act(study, model, *calls)
    assert member.told.count(f"{delegated[0].name}/heartwood-") == len(delegated)
    assert (small.state, large.state) == ("succeeded", "failed")
    assert "cap of 100 MB of memory" in large.told
    assert [child for group in delegated for child in group.iterdir() if child.is_dir()] == []
