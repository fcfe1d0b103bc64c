"""Nothing runs twice or unrecorded, wherever the service dies or the record fails."""

import os
import random
import signal
import time

import pytest

from support.model import Held, call, say, terminal
from support.records import events, session_file, sql
from support.workbench import finish, is_alive, states, wait_until

# The shell, a child, a child in a session of its own, and an orphan that ignores polite signals.
PROCESS_TREE = """
echo ran >> ran
echo $$ > tree
sleep 100 & echo $! >> tree
setsid sleep 100 & echo $! >> tree
(trap '' HUP TERM; setsid sleep 100 & echo $! >> tree)
mv tree pids
wait
"""


def lines(file):
    return file.read_text().split() if file.exists() else []


def test_a_pending_review_survives(heartwood, model):
    model.script(call(terminal("echo ran >> ran")), say("Done."))
    pending = heartwood.ask()["pending"]
    heartwood.kill_service()
    assert heartwood.json("status")["pending"] == pending
    assert states(heartwood.json("allow", pending["id"])) == ["succeeded"]
    assert lines(heartwood.project / "ran") == ["ran"]


@pytest.mark.parametrize("go_on", [["resume"], ["--prompt", "And?"]], ids=["resume", "message"])
def test_a_running_action_ends_becomes_unknown_and_is_never_repeated(heartwood, model, go_on):
    model.script(call(terminal("true"), terminal(PROCESS_TREE), terminal("echo next >> ran")))
    heartwood.ask()
    client = heartwood.start("--json", "allow", "--command-id", "yes")
    wait_until(lambda: lines(heartwood.project / "pids"))
    tree = heartwood.action_processes()
    assert len(tree) >= 4

    heartwood.kill_service()
    assert finish(client, 1).json["error"]["code"] == "HW-SERVICE-002"
    wait_until(lambda: not any(map(is_alive, tree)))
    view = heartwood.json("allow", "--command-id", "yes")
    assert (view["status"], view["error"]["code"]) == ("paused", "HW-AGENT-006")
    assert states(view) == ["succeeded", "outcome-unknown", "failed"]

    model.script(say("I will check."))
    assert heartwood.json(*go_on)["answer"] == "I will check."
    _, unknown, lapsed = model.requests[-1].tool_results
    assert "outcome is unknown" in unknown
    assert lapsed.startswith("Not run")
    assert lines(heartwood.project / "ran") == ["ran"]


def test_a_reply_that_was_cut_off_is_asked_for_again_only_on_resume(heartwood, model):
    held = Held(say("Never."), first="Half a sen")
    model.script(held, say("Whole."))
    client = heartwood.start("--prompt", "Go.")
    assert held.reached.wait(20)
    heartwood.kill_service()
    finish(client, 1)

    view = heartwood.json("replay")
    assert (view["status"], view["error"]["code"]) == ("paused", "HW-AGENT-007")
    assert (view["answer"], len(model.requests)) == (None, 1)
    assert heartwood.json("resume")["answer"] == "Whole."
    assert model.requests[1].messages == model.requests[0].messages


def test_killed_at_random_points_no_action_runs_twice_or_unrecorded(heartwood, model):
    rounds, size, chance = 25, 4, random.Random(1)
    ran = heartwood.project / "ran"

    def agent(exchange):
        last = exchange.messages[-1]
        if last["role"] == "user":
            numbers = [int(last["content"].splitlines()[-1]) + offset for offset in range(size)]
            return call(*(terminal(f"echo {number} >> ran") for number in numbers))(exchange)
        return say("Done.")(exchange)

    model.script(*[agent] * (3 * rounds))
    interrupted = 0
    for first in range(1, rounds * size, size):
        heartwood.ask(first)
        service, allow = heartwood.service_pid(), ("allow", "--command-id", f"allow-{first}")
        mark = len(lines(ran)) + chance.randrange(size + 1)
        client = heartwood.start(*allow)
        # `wait_until` looks too seldom: several actions would pass between two looks.
        while len(lines(ran)) < mark and client.poll() is None:
            time.sleep(0.0002)
        time.sleep(chance.uniform(0, 0.008))
        os.kill(service, signal.SIGKILL)
        finish(client, None)
        interrupted += heartwood.json(*allow)["status"] == "paused"
        assert heartwood.json("resume")["status"] == "idle"

    record = events(session_file(heartwood.state))
    allowed = {n for e in record if e["type"] == "review-decided" for n in e["actions"]}
    started = [e["action"] for e in record if e["type"] == "action-started"]
    finished = [(e["action"], e["outcome"]) for e in record if e["type"] == "action-finished"]
    succeeded = {number for number, outcome in finished if outcome == "succeeded"}
    unknown = {number for number, outcome in finished if outcome == "unknown"}
    happened = [int(number) for number in lines(ran)]

    assert interrupted > 0
    assert len(happened) == len(set(happened))
    assert len(started) == len(set(started))
    assert succeeded <= set(happened) <= set(started) <= allowed
    assert set(started) == succeeded | unknown
    assert [number for number, _ in finished] == list(range(1, rounds * size + 1))
    assert heartwood.json("audit", "verify")["valid"]


@pytest.mark.unprivileged
def test_with_a_read_only_record_nothing_runs_and_the_review_stays(heartwood, model):
    model.script(call(terminal("touch ran")), say("Done."))
    heartwood.ask()
    heartwood.run("stop")
    session_file(heartwood.state).chmod(0o400)
    heartwood.refused("HW-AUDIT-003", "allow", status=1)
    assert not (heartwood.project / "ran").exists()

    session_file(heartwood.state).chmod(0o600)
    assert states(heartwood.json("allow")) == ["succeeded"]


@pytest.mark.parametrize(
    ("event", "ran", "afterwards"),
    [
        ("review-decided", [], ["awaiting-review", "awaiting-review"]),
        ("action-started", [], ["failed", "failed"]),
        ("action-finished", ["1"], ["outcome-unknown", "failed"]),
    ],
)
def test_a_set_stops_at_the_first_event_that_cannot_be_written(
    heartwood, model, event, ran, afterwards
):
    model.script(call(terminal("echo 1 >> ran"), terminal("echo 2 >> ran")))
    heartwood.ask()
    file = session_file(heartwood.state)
    sql(
        file,
        f"""CREATE TRIGGER fault BEFORE INSERT ON journal WHEN NEW.event LIKE '%"{event}"%'
            BEGIN SELECT RAISE(ABORT, 'no space left'); END""",
    )
    heartwood.refused("HW-AUDIT-003", "allow", status=1)
    sql(file, "DROP TRIGGER fault")

    assert states(heartwood.json("status")) == afterwards
    assert lines(heartwood.project / "ran") == ran
    assert heartwood.json("audit", "verify")["valid"]
