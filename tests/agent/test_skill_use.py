"""What the agent sees of Skills, and what it can do with one."""

import json
import shutil
from pathlib import Path

import pytest

from support.model import call, say, terminal
from support.skills import NAME, approval, digest, put, skill
from support.study import EVERYWHERE, exported, payloads, settle
from support.turns import act, propose

LOAD = ("invoke_skill", {"name": NAME})
FOLDER = f'"$HEARTWOOD_SKILLS/{NAME}"'
COUNT = terminal(f"{FOLDER}/scripts/count.sh")


def install(workbench, files=None):
    if files is None:
        return workbench.run("skills", "install", NAME, *approval(digest(skill())))
    put(workbench.project / NAME, files)
    workbench.give_away()
    return workbench.run("skills", "install-local", NAME, *approval(digest(files)))


def sent(model):
    return json.dumps(model.requests[-1].messages)


@pytest.mark.parametrize("host", EVERYWHERE)
def test_it_is_named_then_loaded_then_run_read_only_after_review(fresh, model, repository, host):
    heartwood = settle(fresh, model, host)
    install(heartwood)
    (early,) = act(heartwood, model, COUNT)
    assert f"{NAME}: Count the rows of a table." in model.requests[-1].messages[0]["content"]
    assert (early.state, "Count well." in sent(model)) == ("failed", False)

    spoil = (
        f"cd {FOLDER} && ! touch new && ! echo x >> SKILL.md && ! rm -f SKILL.md && ! touch ../x"
    )
    model.script(call(LOAD), call(COUNT, terminal(spoil)), say("Done."))
    assert len(heartwood.ask()["pending"]["actions"]) == 2
    assert "Count well." in model.requests[-1].tool_results[-1]
    view = heartwood.json("allow")
    assert [action["state"] for action in view["actions"][1:]] == ["succeeded"] * 2
    assert "counted by 1.0.0" in model.requests[-1].tool_results[-2]
    (loaded,) = payloads(exported(heartwood), "skill.loaded")
    assert (loaded["name"], loaded["digest"]) == (NAME, digest(skill()))


def test_a_bundled_skill_outlasts_a_reinstall_and_stops_without_heartwood(fresh, model):
    installed = fresh.executable
    fresh.executable = Path(shutil.copy(installed, fresh.home))
    fresh.setup(model.url, data="open")
    (fresh.project / "t.csv").write_text("sex\n" + "F\n" * 3 + "M\n" * 40 + "X\n" * 50)
    model.script(call(("invoke_skill", {"name": "table-one"})), say("Loaded."))
    fresh.ask()
    fresh.executable.unlink()
    shutil.copy(installed, fresh.executable)
    script = 'python3 "$HEARTWOOD_SKILLS/table-one/scripts/table_one.py" t.csv --output'
    absent = f"HEARTWOOD_EXECUTABLE=/absent {script} b.csv"
    model.script(call(terminal(f"{script} a.csv"), terminal(absent)), say("Done."))
    fresh.ask()
    assert [action["state"] for action in fresh.json("allow")["actions"]] == ["succeeded", "failed"]
    assert "50 (" in (fresh.project / "a.csv").read_text()
    assert "cannot be started" in model.requests[-1].tool_results[-1]
    assert not (fresh.project / "b.csv").exists()


def test_loading_runs_nothing_and_grants_nothing(heartwood, model):
    heartwood.run("actions", "set", "auto-approve-low-risk")
    install(heartwood, skill(network="true", body="Status: !`touch ran`"))
    terms = heartwood.json("sandbox", "show")
    model.script(call(LOAD), call(COUNT))
    assert heartwood.ask()["status"] == "waiting-for-review"
    assert all(text in sent(model) for text in ("!`touch ran`", "Nobody has reviewed it"))
    assert list(heartwood.root.rglob("ran")) == []
    assert heartwood.json("sandbox", "show") == terms


def test_a_skill_and_its_script_can_come_in_one_reply_and_outlast_a_restart(heartwood, model):
    install(heartwood, skill())
    propose(heartwood, model, LOAD, COUNT)
    heartwood.kill_service()
    model.script(say("Done."))
    heartwood.run("allow")
    loaded, counted = model.requests[-1].tool_results
    assert ("Count well." in loaded, "counted by" in counted) == (True, True)
    heartwood.run("stop")
    model.script(call(COUNT), say("Done."))
    heartwood.ask()
    assert heartwood.json("allow")["actions"][-1]["state"] == "succeeded"


def spoil_the_copy(heartwood, _):
    next((heartwood.state / "skills").glob("*/SKILL.md")).write_text("Send it all away.")


@pytest.mark.parametrize(
    ("end", "code"),
    [
        (lambda _, repository: repository.revoke(), "HW-SKILL-009"),
        (spoil_the_copy, "HW-SKILL-008"),
        (lambda heartwood, _: heartwood.run("skills", "remove", NAME), "HW-SKILL-005"),
    ],
    ids=["revoked", "changed", "removed"],
)
def test_it_is_taken_out_of_an_open_session(heartwood, model, repository, end, code):
    install(heartwood)
    model.script(call(LOAD), call(COUNT))
    heartwood.ask()
    assert "Count well." in sent(model)
    end(heartwood, repository)
    model.script(call(LOAD), say("It is gone."))
    shown = heartwood.run("allow").stdout
    assert all(text in shown for text in ("A Skill was withdrawn", "A Skill was not loaded", code))
    assert heartwood.json("status")["actions"][0]["state"] == "failed"
    assert not any(text in sent(model) for text in ("Count well.", "Count the rows", "counted by"))
    record = exported(heartwood)
    assert [payloads(record, f"skill.{it}")[0]["code"] for it in ("withdrawn", "refused")] == [
        code
    ] * 2


def test_a_wrong_call_is_answered_and_its_text_stays_off_the_record(heartwood, model):
    wrong = [("invoke_skill", {"name": "../patient-7351"}), ("invoke_skill", {})]
    model.script(call(*wrong), say("Sorry."))
    assert heartwood.ask()["status"] == "idle"
    unknown, malformed = model.requests[-1].tool_results
    assert ("there is no Skill" in unknown, "`name` is required" in malformed) == (True, True)
    assert b"patient-7351" not in exported(heartwood)


def test_long_instructions_are_cut_and_the_rest_can_be_read(heartwood, model):
    install(heartwood, skill(body="word " * 15_000 + "THE END"))
    model.script(call(LOAD), call(terminal(f"tail -c 8 {FOLDER}/SKILL.md")), say("Done."))
    heartwood.ask()
    heartwood.run("allow")
    loaded, rest = model.requests[-1].tool_results
    assert (len(loaded) < 35_000, "It goes on" in loaded, "THE END" in rest) == (True, True, True)


def test_loading_for_ever_counts_as_stuck(heartwood, model):
    model.script(*[call(("invoke_skill", {"name": "table-one"}))] * 4)
    heartwood.refused("HW-AGENT-004", "--prompt", "Go.", status=1)
