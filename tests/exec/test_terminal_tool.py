"""The `terminal` tool: where a command runs, what it is given, and what it leaves behind."""

import os

import pytest

from support.model import say, terminal
from support.turns import GATE, act, allow, open_gate, propose, wait_at_gate
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish

as_either_user = pytest.mark.parametrize(
    "user", ["own", pytest.param("unprivileged", marks=pytest.mark.unprivileged)]
)

# Each records its process id and stays. `READY` waits until all of them have.
STAY = "echo $$ >> pids; exec sleep 100"
STRAGGLERS = [
    f"sh -c '{STAY}' &",
    f"setsid sh -c '{STAY}' &",
    f"(setsid nohup sh -c '{STAY}' > /dev/null 2>&1 &) &",
    f"sh -c 'trap \"\" TERM HUP INT; {STAY}' &",
]
READY = f"until [ $(wc -l < pids) = {len(STRAGGLERS)} ]; do sleep 0.01; done"


def test_a_command_runs_in_the_project_in_a_new_shell(heartwood, model):
    first = terminal("mkdir sub; cd sub; export KEPT=yes")
    _, second = act(heartwood, model, first, terminal('pwd; echo "${KEPT-no}"'))
    assert second.told.splitlines()[:2] == [str(heartwood.project), "no"]


@pytest.mark.parametrize(
    ("command", "state", "told"),
    [
        ("printf fine", "succeeded", "fine\n[exit status 0]"),
        ("echo a; echo b >&2; echo c; exit 3", "failed", "a\nb\nc\n[exit status 3]"),
        ("kill -KILL $$", "failed", "[killed by signal 9]"),
        ("cat; read line || echo no input", "succeeded", "no input\n[exit status 0]"),
        (r"printf 'caf\351 \316\262\n'", "succeeded", "caf\ufffd β\n[exit status 0]"),
        ("yes | head -n 1", "succeeded", "y\n[exit status 0]"),
    ],
    ids=["success", "stderr-and-status", "signal", "no-input", "invalid-utf-8", "broken-pipe"],
)
def test_the_model_hears_the_output_and_how_it_ended(heartwood, model, command, state, told):
    assert act(heartwood, model, terminal(command)) == [(state, told)]


def test_long_output_keeps_its_head_and_tail_and_short_output_is_whole(heartwood, model):
    short, long = act(heartwood, model, terminal("seq 2000"), terminal("seq 2000000"))
    assert short.told.splitlines()[:-1] == [str(number) for number in range(1, 2001)]
    assert long.told.startswith("1\n2\n")
    assert long.told.endswith("\n1999999\n2000000\n[exit status 0]")
    assert "left out" in long.told
    assert len(long.told) < 20_000


def test_endless_output_is_bounded_and_ends_at_its_cap(heartwood, model):
    [(state, told)] = act(heartwood, model, terminal("echo start; yes"))
    assert state == "failed"
    assert told.startswith("start\ny\n")
    assert "cap of 64 MB" in told
    assert len(told) < 20_000


def test_the_projects_time_limit_applies_unless_the_call_names_one(heartwood, model):
    heartwood.limit(action_seconds=1)
    cut, spared = act(heartwood, model, terminal("sleep 100"), terminal("sleep 1.1", timeout=60))
    assert (cut.state, spared.state) == ("failed", "succeeded")
    assert "timed out" in cut.told


@as_either_user
@pytest.mark.parametrize(
    ("last", "timeout", "told"),
    [
        ("trap '' TERM; sleep 100", 1, "timed out"),
        ("true", 60, "background were ended"),
        ("trap 'kill 0' EXIT; echo tidy", 60, "tidy"),
    ],
    ids=["timeout", "normal-exit", "signalling-its-own-group"],
)
def test_no_process_outlives_its_action(heartwood, model, last, timeout, told, user):
    script = "\n".join([": > pids", *STRAGGLERS, READY, last])
    first, second = act(heartwood, model, terminal(script, timeout=timeout), terminal("true"))
    pids = (heartwood.project / "pids").read_text().split()
    assert len(pids) == len(STRAGGLERS)
    assert heartwood.action_processes() == []
    assert told in first.told
    assert first.state != "outcome-unknown"
    assert second.state == "succeeded"


@as_either_user
def test_a_command_gets_the_researchers_tools_and_none_of_their_secrets(heartwood, model, user):
    heartwood.run("stop")
    secrets = {
        KEY_VARIABLE: CANARY_KEY,
        "JUPYTER_TOKEN": "jupyter-secret",
        "JUPYTERHUB_API_TOKEN": "hub-secret",
        "SOME_NEW_PLATFORM_TOKEN": "new-secret",
    }
    env = {**secrets, "R_LIBS_USER": "/opt/r"}
    act(heartwood, model, terminal("env > seen"), env=env)
    seen = (heartwood.project / "seen").read_text()
    assert [name for name, value in secrets.items() if name in seen or value in seen] == []
    assert {"R_LIBS_USER=/opt/r", f"PATH={heartwood.env['PATH']}"} <= set(seen.splitlines())


def test_the_path_is_that_of_the_client_that_allowed(heartwood, model):
    propose(heartwood, model, terminal("echo $PATH"), env={"PATH": "/asking:/bin"})
    [outcome] = allow(heartwood, model, env={"PATH": "/allowing:/bin"})
    assert outcome.told.startswith("/allowing:/bin\n")


def test_a_refused_command_does_not_change_the_path_of_a_running_set(heartwood, model):
    propose(heartwood, model, GATE, terminal("echo $PATH"))
    model.script(say("Done."))
    allowing = heartwood.start("allow", env={"PATH": "/allowing:/usr/bin:/bin"})
    wait_at_gate(heartwood)
    heartwood.refused("HW-AGENT-005", "allow", env={"PATH": "/refused:/usr/bin:/bin"})
    open_gate(heartwood)
    finish(allowing)
    assert model.requests[-1].tool_results[1].startswith("/allowing:")


@as_either_user
def test_a_command_inherits_no_descriptor(heartwood, model, user):
    heartwood.run("stop")
    with open(os.devnull) as left_open:
        listing = terminal("ls /proc/$$/fd; true")
        [outcome] = act(heartwood, model, listing, pass_fds=[left_open.fileno()])
    assert outcome.told.splitlines()[:-1] == ["0", "1", "2"]
