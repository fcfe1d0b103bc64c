"""Which sets go ahead unasked, and what changes when there is no sandbox."""

import os
import shutil
from pathlib import Path

import pytest

from support.model import Held, call, editor, say, terminal
from support.records import verify_export
from support.screen import YOU, Screen
from support.study import settle
from support.turns import GATE, act, allow, interject, open_gate, propose, wait_at_gate
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, is_alive, states

ASK, AUTO = "ask-every-time", "auto-approve-low-risk"
NO_SANDBOX = {"HEARTWOOD_SANDBOX": "none"}
KEY = {KEY_VARIABLE: CANARY_KEY}
WRITE = terminal("echo x > ran")
LARGE = 600_000_000
ANALYSIS = terminal("python3 -c 'print(6 * 7)'")


@pytest.fixture
def auto(heartwood):
    (heartwood.project / "notes.txt").write_text("one\n")
    heartwood.run("actions", "set", AUTO)
    return heartwood


@pytest.fixture
def scanned(fresh, model):
    settle(fresh, model, "no-listener").run("actions", "set", AUTO)
    return fresh


def add_large_file(heartwood):
    file = heartwood.project / "data" / "reads.bam"
    file.parent.mkdir()
    file.touch()
    os.truncate(file, LARGE)
    return file


def goes_unasked(heartwood, model, *calls, **options):
    """Offers one set and ends the turn, by rejecting the set if it waits."""
    model.script(call(*calls), say("Done."))
    view = heartwood.ask(**options)
    if view["pending"]:
        heartwood.run("reject", **options)
    return not view["pending"]


def exported(heartwood, kind, *arguments):
    content = Path(heartwood.json("audit", "export", *arguments)["path"]).read_bytes()
    return [record["payload"] for record in verify_export(content) if record["event_type"] == kind]


class TestMode:
    def test_it_asks_until_told_otherwise_and_the_choice_is_recorded(self, heartwood, model):
        assert heartwood.json("actions") == {"mode": ASK, "in_force": ASK}
        assert not goes_unasked(heartwood, model, terminal("ls"))
        heartwood.run("actions", "set", "always", status=2)
        heartwood.run("actions", "set", AUTO)
        heartwood.run("stop")
        assert heartwood.json("actions") == {"mode": AUTO, "in_force": AUTO}
        assert goes_unasked(heartwood, model, terminal("ls"))
        (change,) = exported(heartwood, "project.terms_changed", "--project")
        assert (change["change"], change["to"]) == ("review", AUTO)

    def test_a_low_set_runs_with_the_policy_as_actor_and_can_be_undone(self, auto, model):
        create = editor("create", "a.py", file_text="print(1)\n")
        model.script(call(create, editor("view", "notes.txt"), ANALYSIS, WRITE), say("Done."))
        assert states(auto.ask()) == ["succeeded"] * 4
        act(auto, model, terminal("rm notes.txt"))
        by_policy, by_person = exported(auto, "confirmation.resolved")
        assert (by_policy["actor"], by_policy["proven"]) == ({"policy": AUTO}, True)
        assert "policy" not in by_person["actor"]
        auto.run("undo", "--yes")
        auto.run("undo", "--yes")
        assert sorted(os.listdir(auto.project)) == [".heartwood", "notes.txt"]

    def test_a_mixed_set_waits_whole(self, auto, model):
        actions = propose(auto, model, WRITE, terminal("rm notes.txt"))
        assert [action["risk"] for action in actions] == ["low", "medium"]
        assert not (auto.project / "ran").exists()

    def test_choosing_it_does_not_allow_a_set_that_waits(self, heartwood, model):
        propose(heartwood, model, WRITE)
        heartwood.run("actions", "set", AUTO)
        assert heartwood.json("status")["pending"]

    @pytest.mark.parametrize("meanwhile", ["nothing", "guidance", "switching back"])
    def test_a_reply_under_way_waits_after_guidance_or_a_switch(self, auto, model, meanwhile):
        held = Held(call(WRITE))
        model.script(held, say("Done."))
        asking = auto.start("--json", "--prompt", "Go.")
        assert held.reached.wait(20)
        if meanwhile == "guidance":
            interject(auto, "--prompt", "Write nothing.")
        elif meanwhile == "switching back":
            auto.run("actions", "set", ASK)
        held.release()
        waits = meanwhile != "nothing"
        assert bool(finish(asking).json["pending"]) == waits
        assert (auto.project / "ran").exists() != waits

    def test_it_does_not_travel_with_a_copy(self, auto, model):
        auto.run("stop")
        copy = shutil.copytree(auto.project, auto.root / "copy")
        auto.setup(model.url, cwd=copy)
        assert auto.json("actions", cwd=copy)["mode"] == ASK
        assert not goes_unasked(auto, model, WRITE, cwd=copy)
        assert goes_unasked(auto, model, WRITE)

    def test_it_confirms_no_other_endpoint(self, heartwood, model):
        settings = heartwood.state / "config.toml"
        confirmed = settings.read_text()
        settings.write_text(confirmed.replace("/v1", "/other/v1"))
        refusal = heartwood.ask(status=64)["error"]
        heartwood.run("actions", "set", AUTO, status=None)
        assert heartwood.ask(status=64)["error"] == refusal
        assert model.requests == []
        settings.write_text(confirmed)
        heartwood.run("actions", "set", AUTO)
        assert goes_unasked(heartwood, model, WRITE)


class TestRating:
    def rated_low(self, heartwood, model, commands):
        """Each is rated in a set of its own, and none is run."""
        low = []
        for command in commands:
            (action,) = propose(heartwood, model, terminal(command))
            low += [command] * (action["risk"] == "low")
            model.script(say("Very well."))
            heartwood.run("reject")
        return low

    def test_the_model_raises_a_rating_and_never_lowers_it(self, auto, model):
        assert goes_unasked(auto, model, terminal("ls", security_risk="LOW"))
        assert not goes_unasked(auto, model, terminal("ls", security_risk="MEDIUM"))
        assert not goes_unasked(auto, model, editor("view", "notes.txt", security_risk="HIGH"))
        assert not goes_unasked(auto, model, terminal("rm notes.txt", security_risk="LOW"))

    def test_what_is_unknown_or_deletes_is_not_low(self, heartwood, model):
        unknown = ["frobnicate", "bash -c ls", "$x", "ls 'open", "PATH=. ls"]
        deleting = ["rm a", "ls; mv a b", "echo $(rm a)", "find . -delete", "ls | xargs rm"]
        assert self.rated_low(heartwood, model, ["ls", *unknown, *deleting]) == ["ls"]

    def test_what_the_shell_does_not_take_for_a_comment_is_rated(self, heartwood, model):
        comment = "echo a #; rm a"
        gaps = ["\r", "\v", "\f", "\\\n", " \\ ", " \\\t", "\u00a0"]
        commands = [comment, *(f"echo a{gap}#; rm a" for gap in gaps)]
        assert self.rated_low(heartwood, model, commands) == [comment]

    def test_with_no_supervisor_overwriting_what_has_no_copy_is_not_low(self, fresh, model):
        heartwood = settle(fresh, model, "no-listener")
        (add_large_file(heartwood).parent / "sub").mkdir()
        (heartwood.project / "alias").symlink_to("data/reads.bam")
        (heartwood.project / "down").symlink_to("data/sub")
        harmless = ["wc -c data/reads.bam > size.txt"]
        overwriting = [
            *["echo > data/reads.bam", "> alias", "ls >& alias", "echo 1<> alias", "ls 2>> alias"],
            *["echo > down/../reads.bam", "cd data && echo > reads.bam", "cp size.txt alias"],
            *["echo > data/reads\\\n.bam", "cat <<E > alias\nx\nE", "echo > data/r*"],
        ]
        assert self.rated_low(heartwood, model, harmless + overwriting) == harmless

    def test_the_editor_does_not_replace_what_has_no_copy_unasked(self, auto, model):
        auto.limit(undo_mb=1)
        (auto.project / "table.csv").write_text("1,2\n" * 300_000)
        assert goes_unasked(auto, model, editor("create", "notes.txt", file_text="x"))
        assert not goes_unasked(auto, model, editor("create", "table.csv", file_text="x"))

    def test_writing_what_runs_later_or_instructs_the_agent_is_not_low(self, heartwood, model):
        ways = ["echo x > {}", "cp a {}", "echo x | tee {}", "cd . && echo x > {}"]
        plain, *others = [
            [way.format(name) for way in ways] for name in ["plot.R", ".Rprofile", "AGENTS.md"]
        ]
        assert self.rated_low(heartwood, model, [*plain, *others[0], *others[1]]) == plain

    def test_analysis_is_low_only_without_a_network(self, auto, model):
        auto.run("sandbox", "allow", "--host", "example.org")
        assert not goes_unasked(auto, model, ANALYSIS)
        auto.run("sandbox", "revoke", "--host", "example.org")
        assert goes_unasked(auto, model, ANALYSIS)

    def test_with_no_supervisor_analysis_is_low_only_while_all_has_a_copy(self, scanned, model):
        auto = scanned
        assert goes_unasked(auto, model, ANALYSIS)
        add_large_file(auto)
        assert not goes_unasked(auto, model, ANALYSIS)
        auto.run("sandbox", "allow", "--input", "data")
        assert goes_unasked(auto, model, ANALYSIS)
        auto.run("sandbox", "revoke", "--input", "data")
        assert not goes_unasked(auto, model, ANALYSIS)

    @pytest.mark.unprivileged
    def test_nor_is_it_low_there_beside_a_folder_that_could_not_be_copied(self, scanned, model):
        auto = scanned
        locked = auto.project / "locked"
        locked.mkdir()
        (locked / "result.txt").touch()
        locked.chmod(0o600)
        auto.give_away()
        assert not goes_unasked(auto, model, ANALYSIS)
        locked.chmod(0o700)
        assert goes_unasked(auto, model, ANALYSIS)

    def test_an_automatic_set_stops_once_its_rating_no_longer_holds(self, auto, model):
        overwrite = terminal("cp notes.txt data/reads.bam")
        (auto.project / "gate.py").write_text(f"import os\nos.system({GATE[1]['command']!r})\n")
        model.script(call(terminal("python3 gate.py"), overwrite), say("Done."))
        asking = auto.start("--prompt", "Go.")
        wait_at_gate(auto)
        arrived = add_large_file(auto)
        open_gate(auto)
        finish(asking, status=None)
        assert arrived.stat().st_size == LARGE


class TestWithoutASandbox:
    def test_every_action_is_reviewed_and_decisions_are_unproven(self, auto, model):
        assert goes_unasked(auto, model, editor("view", "notes.txt"))
        auto.env |= NO_SANDBOX
        assert auto.json("actions") == {"mode": AUTO, "in_force": ASK}
        assert not goes_unasked(auto, model, editor("view", "notes.txt"))
        assert propose(auto, model, terminal("ls"))[0]["risk"] == "high"
        allow(auto, model)
        proven = [decision["proven"] for decision in exported(auto, "confirmation.resolved")]
        assert proven == [True, False, False]
        assert auto.run("replay").stdout.count("unproven") == 2

    @pytest.mark.parametrize("env", [{}, NO_SANDBOX], ids=["sandbox", "none"])
    def test_every_interface_says_so(self, heartwood, model, env):
        heartwood.env |= env
        model.script(call(WRITE))
        for command in [["--prompt", "Go."], ["status"], ["doctor"], []]:
            result = heartwood.run(*command, status=None)
            assert ("unsandboxed" in result.stdout + result.stderr) == bool(env), command
        for command in ["status", "doctor"]:
            assert (heartwood.json(command)["sandbox"] == "none") == bool(env)

    def test_the_mode_is_refused_with_a_key(self, heartwood):
        heartwood.refused("HW-CREDENTIAL-002", "actions", "set", AUTO, env=NO_SANDBOX | KEY)
        assert heartwood.json("actions")["mode"] == ASK
        assert heartwood.json("actions", "set", AUTO, env=KEY)["in_force"] == AUTO

    def test_a_review_rated_for_a_sandbox_is_withdrawn(self, heartwood, model):
        propose(heartwood, model, WRITE)
        heartwood.run("stop")
        assert heartwood.json("status")["pending"]
        heartwood.run("stop")
        heartwood.run("allow", env=NO_SANDBOX, status=64)
        view = heartwood.json("status", env=NO_SANDBOX)
        assert (view["pending"], view["status"]) == (None, "paused")
        assert not (heartwood.project / "ran").exists()

    @pytest.mark.parametrize(
        ("env", "boundary"),
        [
            ({}, "credential-free"),
            (NO_SANDBOX, "credential-free"),
            (KEY, "sandbox-isolated"),
            (NO_SANDBOX | KEY, "application-scrubbed"),
        ],
    )
    def test_doctor_names_the_credential_boundary(self, heartwood, env, boundary):
        heartwood.run("stop")
        assert heartwood.json("doctor", env=env)["credential_boundary"] == boundary


class TestService:
    def test_each_self_test_is_in_the_projects_export(self, heartwood):
        heartwood.run("status", env=NO_SANDBOX)
        first, second = exported(heartwood, "sandbox.measured", "--project")[:2]
        assert first["tier"] != second["tier"] == "none"
        assert {check["enforced"] for check in first["properties"]} == {True}
        assert not any(check["enforced"] for check in second["properties"])

    def test_another_tier_is_refused_by_a_busy_service_and_replaces_an_idle_one(
        self, heartwood, model
    ):
        propose(heartwood, model, GATE)
        model.script(say("Done."))
        allowing = heartwood.start("allow")
        wait_at_gate(heartwood)
        pid = heartwood.service_pid()
        error = heartwood.json("status", env=NO_SANDBOX, status=None)["error"]
        assert "sandbox tier" in error["message"]
        open_gate(heartwood)
        finish(allowing)
        assert is_alive(pid)
        assert heartwood.json("status", env=NO_SANDBOX)["sandbox"] == "none"
        assert heartwood.service_pid(env=NO_SANDBOX) != pid


class TestConversation:
    @pytest.fixture
    def screen(self, auto, model):
        """After a set that went ahead unasked."""
        screen = Screen(auto)
        model.script(call(terminal("echo two >> notes.txt")), say("Done."))
        screen.answer(YOU, "Go.")
        screen.see("Done.")
        yield screen
        screen.child.close(force=True)

    def test_changes_are_shown_and_undo_asks_first(self, auto, screen):
        notes = auto.project / "notes.txt"
        screen.answer(YOU, "/changes")
        assert "+two" in screen.answer(YOU, "/undo")
        assert "notes.txt" in screen.see("/undo yes")
        assert notes.read_text() == "one\ntwo\n"
        screen.answer(YOU, "/undo yes")
        screen.see("Undone.")
        assert notes.read_text() == "one\n"

    def test_a_yes_is_for_the_set_that_was_shown(self, auto, model, screen):
        model.script(call(WRITE), say("Written."))
        screen.answer(YOU, "Again.")
        screen.see("Written.")
        screen.answer(YOU, "/undo")
        screen.see("/undo yes")
        auto.run("undo", "--yes")
        screen.answer(YOU, "/undo yes")
        screen.see(YOU)
        assert (auto.project / "notes.txt").read_text() == "one\ntwo\n"
