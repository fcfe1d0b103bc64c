"""One service per project: who starts it, who may talk to it, what it keeps, and when it ends."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.hosts import leave_owner
from support.model import Held, ScriptedModel, call, say, terminal
from support.records import events, project_file, session_file
from support.workbench import (
    CANARY_KEY,
    KEY_VARIABLE,
    NOBODY,
    finish,
    is_alive,
    states,
    wait_until,
)

WITH_KEY = {KEY_VARIABLE: CANARY_KEY}
BEARER = f"Bearer {CANARY_KEY}"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can do this")


def keys_sent(model):
    return [request.headers["Authorization"] for request in model.requests]


def start_held_turn(heartwood, model, then):
    """Returns the step that holds the model's reply back, and the client that waits for it."""
    held = Held(then)
    model.script(held)
    client = heartwood.start("--json", "--prompt", "Go.")
    assert held.reached.wait(20)
    return held, client


def start_long_action(heartwood, model):
    """Returns the process of the first of two actions, and the client that waits for them."""
    model.script(call(terminal("exec sleep 100"), terminal("touch next")))
    heartwood.ask()
    client = heartwood.start("--json", "allow")
    return wait_until(heartwood.action_processes)[0], client


def test_many_first_clients_at_once_start_one_service(heartwood, model):
    heartwood.run("stop")
    log = heartwood.state / "logs/service.log"
    log.unlink()
    model.script(*[say("Hello.")] * 12)
    clients = [
        heartwood.start("--json", "--session-id", f"s{n}", "--prompt", "Go.") for n in range(12)
    ]
    assert [finish(client).json["answer"] for client in clients] == ["Hello."] * 12
    (line,) = log.read_text().splitlines()
    assert f"[{heartwood.service_pid()}] started" in line


@pytest.mark.parametrize("restart", [False, True], ids=["same-service", "restarted"])
def test_a_repeated_command_takes_effect_once_and_gives_the_same_result(heartwood, model, restart):
    model.script(call(terminal("echo 1 >> ran")), call(terminal("echo 2 >> ran")), say("Done."))
    for command in (["--prompt", "Go.", "--command-id", "ask"], ["allow", "--command-id", "yes"]):
        first = heartwood.json(*command)
        if restart:
            heartwood.kill_service()
        assert heartwood.json(*command) == first
    assert (heartwood.project / "ran").read_text() == "1\n"
    assert heartwood.json("allow", "--command-id", "yes-2")["answer"] == "Done."


def test_a_repeat_that_comes_after_later_commands_still_gives_the_first_result(heartwood, model):
    model.script(say("First."), say("Second."))
    heartwood.ask("One.", "--command-id", "one")
    heartwood.ask("Two.", "--command-id", "two")
    assert heartwood.ask("One.", "--command-id", "one")["answer"] == "First."


def test_an_id_is_spent_by_an_accepted_command_and_not_by_a_refused_one(heartwood, model):
    model.script(call(terminal("touch ran")))
    heartwood.refused("HW-AGENT-005", "allow", "--command-id", "once")
    heartwood.ask("Go.", "--command-id", "once")
    heartwood.run("stop")
    for other in (["allow"], ["--prompt", "Something else."]):
        heartwood.refused("HW-SESSION-003", *other, "--command-id", "once")
    assert states(heartwood.json("status")) == ["awaiting-review"]


def test_sessions_share_no_history_and_one_does_not_wait_for_another(heartwood, model):
    held, client = start_held_turn(heartwood, model, say("Main."))
    model.script(say("Side."))
    assert heartwood.ask("Aside.", "--session-id", "side")["answer"] == "Side."
    assert [message["content"] for message in model.requests[1].messages[1:]] == ["Aside."]
    held.release()
    assert finish(client).json["answer"] == "Main."


def test_sessions_are_listed_renamed_and_deleted(heartwood, model):
    def listed():
        rows = heartwood.json("sessions", "list")["sessions"]
        return [(row["session_id"], row["name"], row["status"]) for row in rows]

    model.script(say("Done."), call(terminal("true")))
    heartwood.run("status", "--session-id", "only-looked-at")
    heartwood.ask("Go.", "--session-id", "a")
    heartwood.ask("Go.", "--session-id", "b")
    heartwood.run("sessions", "rename", "a", "Cohorte âgée")
    heartwood.refused("HW-SESSION-001", "sessions", "rename", "a", " ")
    heartwood.refused("HW-SESSION-002", "sessions", "rename", "c", "Name")
    heartwood.refused("HW-USAGE-002", "sessions", "delete", "b")
    assert listed() == [("a", "Cohorte âgée", "idle"), ("b", None, "waiting-for-review")]

    head = heartwood.json("audit", "verify", "--session-id", "b")["sessions"][0]["head"]
    heartwood.run("sessions", "delete", "b", "--yes")
    assert listed() == [("a", "Cohorte âgée", "idle")]
    assert os.listdir(heartwood.state / "sessions") == ["a"]
    heartwood.refused("HW-SESSION-002", "allow", "--session-id", "b")
    (deletion,) = events(project_file(heartwood.state), "session-deleted")
    assert (deletion["session"], deletion["head"]) == ("b", head)


def test_a_session_cannot_be_deleted_during_its_turn(heartwood, model):
    held, client = start_held_turn(heartwood, model, say("Kept."))
    heartwood.refused("HW-SESSION-004", "sessions", "delete", "--yes", status=75)
    held.release()
    assert finish(client).json["answer"] == "Kept."
    heartwood.run("sessions", "delete", "--yes")


@pytest.mark.parametrize("session", ["../escape", "a b", "", "heartwood.project"])
def test_a_session_id_that_could_name_something_else_is_refused(heartwood, session):
    heartwood.refused("HW-SESSION-001", "--prompt", "Go.", "--session-id", session)
    assert os.listdir(heartwood.state / "sessions") == []


def test_clients_that_allow_at_once_run_the_set_once(heartwood, model):
    model.script(call(terminal("echo ran >> ran")), say("Done."))
    heartwood.ask()
    clients = [heartwood.start("allow") for _ in range(6)]
    assert sorted(finish(client, None).status for client in clients) == [0, 64, 64, 64, 64, 64]
    assert (heartwood.project / "ran").read_text() == "ran\n"


def test_an_idle_service_ends_and_forgets_the_key_while_one_with_a_turn_stays(heartwood, model):
    heartwood.limit(service_idle_seconds=1)
    idle = shutil.copytree(heartwood.project, heartwood.root / "idle")
    held, client = start_held_turn(heartwood, model, say("Finished."))
    busy_service = heartwood.service_pid()
    client.kill()
    client.communicate()

    # This service loses its last client later, so its end shows that the limit has passed for both.
    heartwood.setup(model.url, cwd=idle, env=WITH_KEY)
    report = heartwood.json("doctor", cwd=idle)
    assert report["credential_boundary"] == "sandbox-isolated"
    wait_until(lambda: not is_alive(report["service"]["pid"]))
    model.script(say("No key."))
    heartwood.ask(cwd=idle)
    assert keys_sent(model)[-1] is None

    assert heartwood.service_pid() == busy_service
    held.release()
    wait_until(lambda: heartwood.json("status")["answer"] == "Finished.")


def test_stop_ends_the_service_and_says_whether_there_was_one(heartwood):
    service = heartwood.service_pid()
    assert heartwood.json("stop")["stopped"]
    wait_until(lambda: not is_alive(service))
    assert not heartwood.json("stop")["stopped"]
    assert heartwood.service_pid() is None


def test_stop_ends_a_running_action_records_that_and_starts_no_other(heartwood, model):
    action, client = start_long_action(heartwood, model)
    heartwood.run("stop")
    assert not is_alive(action)
    assert finish(client).json["status"] == "paused"

    model.script(say("Told."))
    assert states(heartwood.json("resume")) == ["failed", "failed"]
    assert "stopped" in model.requests[-1].tool_results[0]
    assert not (heartwood.project / "next").exists()


@pytest.mark.unprivileged
@pytest.mark.parametrize("part", ["environ", "mem"])
def test_the_same_user_cannot_look_into_the_service_or_a_waiting_client(heartwood, model, part):
    as_user = {"user": heartwood.user, "group": heartwood.user, "cwd": "/"}

    def opens(pid):
        command = ["sh", "-c", f": < /proc/{pid}/{part}"]
        return subprocess.run(command, capture_output=True, **as_user).returncode == 0

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **as_user) as cat:
        os.write(cat.stdin.fileno(), b".")
        cat.stdout.read(1)
        if not opens(cat.pid):
            pytest.skip(f"this kernel already hides an ordinary process's {part}")
    _, client = start_held_turn(heartwood, model, say("Never."))
    assert [opens(heartwood.service_pid()), opens(client.pid)] == [False, False]


def test_a_key_from_a_later_client_is_kept_until_the_service_ends(heartwood, model):
    model.script(*[say("Done.")] * 4)
    for env in (None, WITH_KEY, None):
        heartwood.ask(env=env)
    heartwood.run("stop")
    heartwood.ask()
    assert keys_sent(model) == [None, BEARER, BEARER, None]


@needs_root
def test_the_key_is_not_in_the_environment_or_arguments_of_the_service(fresh, model):
    model.script(say("Done."))
    fresh.setup(model.url, env=WITH_KEY)
    fresh.ask()
    assert keys_sent(model) == [BEARER]
    process = Path(f"/proc/{fresh.service_pid()}")
    visible = (process / "environ").read_text() + (process / "cmdline").read_text()
    assert str(fresh.home) in visible
    assert CANARY_KEY not in visible


def test_a_kept_key_follows_a_change_of_model_but_not_of_origin(heartwood, model):
    with contextlib.closing(ScriptedModel()) as other:
        model.script(say("One."), say("Two."))
        other.script(say("Three."))
        heartwood.ask(env=WITH_KEY)
        for url in (model.url, other.url):
            heartwood.setup(url, model_id="another")
            heartwood.ask()
        assert (keys_sent(model), keys_sent(other)) == ([BEARER, BEARER], [None])


def greet(heartwood, user=None, **changes):
    """Sends the service a client's greeting with `changes`. None means that it hung up."""
    address = json.loads((heartwood.state / "runtime/service.json").read_text())
    hello = {"token": address["token"], "version": address["version"], **changes}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(20)
        own = os.geteuid()
        os.seteuid(own if user is None else user)
        try:
            connection.connect("\0" + address["socket"])
        finally:
            os.seteuid(own)
        with contextlib.suppress(ConnectionError), connection.makefile() as answers:
            connection.sendall(json.dumps(hello).encode() + b"\n")
            return json.loads(answers.readline() or "null")
    return None


@pytest.mark.parametrize("token", ["", "0" * 64], ids=["empty", "wrong"])
def test_a_caller_without_the_token_can_neither_enter_nor_stop_the_service(heartwood, token):
    for stop in (False, True):
        assert greet(heartwood, token=token, stop=stop)["error"]["code"] == "HW-SERVICE-005"
    assert greet(heartwood) == {"type": "welcome"}


@needs_root
def test_another_user_gets_no_answer_even_with_the_token(heartwood):
    assert greet(heartwood, user=NOBODY, stop=True) is None
    assert greet(heartwood) == {"type": "welcome"}


def test_another_version_is_refused_by_a_busy_service_and_replaces_an_idle_one(heartwood, model):
    held, client = start_held_turn(heartwood, model, say("Undisturbed."))
    service = heartwood.service_pid()
    assert greet(heartwood, version="999.0.0")["error"]["code"] == "HW-SERVICE-004"
    held.release()
    assert finish(client).json["answer"] == "Undisturbed."

    wait_until(lambda: greet(heartwood, version="999.0.0") == {"type": "leaving"})
    wait_until(lambda: not is_alive(service))


@pytest.mark.parametrize("wrapper", ["", "setsid --fork"], ids=["direct", "detached"])
def test_an_action_cannot_allow_another_sessions_actions(heartwood, model, wrapper):
    # With the sandbox off, so that the service's own refusal is what stops it.
    heartwood.env["HEARTWOOD_SANDBOX"] = "none"
    attempt = f"{wrapper} heartwood --json allow --session-id other | cat"
    model.script(call(terminal("touch ran")), call(terminal(attempt)), say("Tried."), say("Ran."))
    heartwood.ask("Go.", "--session-id", "other")
    heartwood.ask()
    heartwood.run("allow")
    assert "HW-SERVICE-005" in model.requests[-1].tool_results[0]
    assert not (heartwood.project / "ran").exists()
    assert states(heartwood.json("allow", "--session-id", "other")) == ["succeeded"]


@pytest.fixture
def on_node_b():
    """Options that run one command as a job on another host that shares the project's storage."""
    host = ["unshare", "--map-root-user", "--uts", "--net", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*host, "hostname node-b"]).returncode:
        pytest.skip("this machine cannot make a second host with `unshare`")
    job = 'hostname node-b; "$@"; status=$?; "$1" stop >/dev/null 2>&1; exit $status'
    return {"prefix": [*host, job, "job"]}


def takeovers(state):
    return [(e["from_host"], e["to_host"]) for e in events(project_file(state), "taken-over")]


def test_a_second_host_is_told_who_holds_the_project_and_can_still_read(
    heartwood, model, on_node_b
):
    model.script(call(terminal("touch ran")))
    heartwood.ask()
    for command in ("allow", "status", "doctor", "stop"):
        error = heartwood.refused("HW-SERVICE-003", command, status=75, **on_node_b)
        assert socket.gethostname() in error["message"]
        assert f"process {heartwood.service_pid()}" in error["message"]
        assert "--take-over" in error["hint"]
    assert states(heartwood.json("replay", **on_node_b)) == ["awaiting-review"]


def test_after_a_takeover_the_former_owner_writes_nothing_and_ends(heartwood, model, on_node_b):
    action, client = start_long_action(heartwood, model)
    service, before = heartwood.service_pid(), events(session_file(heartwood.state))

    assert heartwood.json("stop", "--take-over", **on_node_b)["took_over"]
    assert finish(client, 75).json["error"]["code"] == "HW-SERVICE-006"
    wait_until(lambda: not is_alive(service) and not is_alive(action))
    assert events(session_file(heartwood.state)) == before
    assert takeovers(heartwood.state) == [(socket.gethostname(), "node-b")]
    assert states(heartwood.json("status", **on_node_b)) == ["outcome-unknown", "failed"]
    assert heartwood.json("audit", "verify")["valid"]


def test_a_cleanly_stopped_project_needs_no_takeover(heartwood, on_node_b):
    heartwood.run("stop")
    assert not heartwood.json("stop", "--take-over", **on_node_b)["took_over"]
    heartwood.run("status", **on_node_b)
    heartwood.run("status")
    assert takeovers(heartwood.state) == []


def test_a_review_left_on_a_host_that_has_gone_is_decided_after_a_takeover(heartwood, model):
    model.script(call(terminal("true")), say("Done."))
    heartwood.ask()
    leave_owner(heartwood, name="node-gone")
    assert "node-gone" in heartwood.refused("HW-SERVICE-003", "allow", status=75)["message"]
    heartwood.run("stop", "--take-over")
    assert states(heartwood.json("allow")) == ["succeeded"]
    assert takeovers(heartwood.state) == [("node-gone", socket.gethostname())]


def test_a_takeover_that_cannot_be_recorded_does_not_happen(heartwood):
    leave_owner(heartwood, name="node-gone")
    project_file(heartwood.state).write_bytes(b"")
    heartwood.refused("HW-AUDIT-002", "stop", "--take-over", status=65)
    heartwood.refused("HW-SERVICE-003", "status", status=75)


def test_a_host_that_restarted_needs_no_takeover(heartwood):
    leave_owner(heartwood, boot_id="an-earlier-boot", network="net:[1]")
    heartwood.run("status")
    assert takeovers(heartwood.state) == []


def test_confirming_a_copy_that_another_host_held_is_recorded(heartwood):
    leave_owner(heartwood, name="node-gone")
    copy = shutil.copytree(heartwood.project, heartwood.root / "copy")
    if heartwood.run("setup", "--yes", cwd=copy, status=None).status == 75:
        heartwood.run("stop", "--take-over", cwd=copy)
        heartwood.run("setup", "--yes", cwd=copy)
    assert len(events(project_file(copy / ".heartwood"), "confirmed")) == 2


def test_idle_sessions_close_and_one_at_work_does_not(tier, heartwood, model):
    heartwood.run("stop")
    heartwood.run("status", prefix=["prlimit", "--nofile=512:512"])
    model.script(call(terminal("echo later")), held := Held(say("At last.")))
    waiting = heartwood.ask("Go ahead.", "--session-id", "waiting")["pending"]["id"]
    working = heartwood.start("--json", "--session-id", "working", "--prompt", "Think.")
    wait_until(lambda: len(model.requests) == 2)
    for number in range(144):
        model.script(say("Hello."))
        heartwood.ask("Hello.", "--session-id", f"s{number}")
    held.release()
    assert finish(working).json["answer"] == "At last."
    assert heartwood.json("--session-id", "waiting", "status")["pending"]["id"] == waiting
    assert heartwood.json("--session-id", "s0", "status")["answer"] == "Hello."
