"""What scripts rely on: the options, the exit statuses and the JSON."""

import re
import shlex
import subprocess

import pytest

from support.model import call, editor, respond, say, terminal
from support.turns import propose
from support.workbench import CANARY_KEY, KEY_VARIABLE, snapshot, states


@pytest.mark.parametrize(
    "command",
    ["status", "pause", "resume", "replay", "audit verify", "audit export", "sessions rename Name"],
)
def test_json_and_session_id_go_before_or_after_a_command(heartwood, model, command):
    model.script(say("Done."))
    heartwood.ask("Go.", "--session-id", "other")
    options, words = ["--json", "--session-id", "other"], command.split()
    for at in range(len(words) + 1):
        result = heartwood.run(*words[:at], *options, *words[at:])
        assert isinstance(result.json, dict)
        assert '"other"' in result.stdout


@pytest.mark.parametrize(
    "command", ["doctor", "files list", "sessions list", "stop", "setup --yes"]
)
def test_commands_without_a_session_take_the_options_too(heartwood, command):
    options = ["--json", "--session-id", "session-main"]
    assert isinstance(heartwood.run(*options, *command.split()).json, dict)
    assert isinstance(heartwood.run(*command.split(), *options).json, dict)


def test_a_decision_goes_to_the_session_that_is_named(heartwood, model):
    model.script(call(terminal("true")), call(terminal("true")), say("Done."), say("Done."))
    heartwood.ask()
    heartwood.ask("Go.", "--session-id", "other")
    assert states(heartwood.json("allow", "--session-id", "other")) == ["succeeded"]
    assert states(heartwood.json("--session-id", "session-main", "reject")) == ["rejected"]


@pytest.mark.parametrize(
    "arguments",
    ["stauts", "--no-such-flag", "--prompt", "files", "files show", "--prompt check status"],
)
def test_a_usage_error_exits_2_and_is_json_when_asked(fresh, arguments):
    fresh.refused("HW-USAGE-001", *arguments.split(), status=2)
    result = fresh.run(*arguments.split(), status=2)
    assert result.stdout == ""
    assert "HW-USAGE-001" in result.stderr


@pytest.mark.parametrize("session", ["../escape", "", "a" * 300])
def test_a_session_id_that_is_no_plain_name_is_refused(heartwood, session):
    heartwood.refused("HW-SESSION-001", "--session-id", session, "--prompt", "Go.")


def test_the_view_has_the_documented_fields_at_every_stage(heartwood, model):
    def documented(view):
        return view["status"], view["answer"], view["pending"], view["actions"], view["error"]

    assert documented(heartwood.json("status")) == ("idle", None, None, [], None)

    calls = [
        editor("view", "."),
        editor("create", "AGENTS.md", file_text="x"),
        terminal("ls .heartwood/x"),
    ]
    heartwood.limit(model_retries=0)
    model.script(call(*calls, text="Three steps."), respond(500, {}), say("Done."))
    status, answer, pending, actions, error = documented(heartwood.ask())
    assert (status, answer, error) == ("waiting-for-review", "Three steps.", None)
    assert isinstance(pending["id"], str)
    assert [(action["tool"], action["arguments"]) for action in pending["actions"]] == calls
    assert [action["risk"] for action in pending["actions"]] == ["low", "medium", "high"]
    assert [action["tool"] for action in actions] == [name for name, _ in calls]

    failed = heartwood.json("allow", status=1)
    assert (failed["status"], failed["pending"]) == ("failed", None)
    assert states(failed) == ["succeeded", "succeeded", "failed"]
    assert set(failed["error"]) == {"code", "message", "hint", "next"}
    assert heartwood.json("status") == failed

    assert documented(heartwood.json("resume")) == ("idle", "Done.", None, failed["actions"], None)


def test_json_carries_any_text_exactly_and_no_raw_control_character(heartwood, model):
    text = "β \x1b[2J \x9b \u202e \U0001f9ec"
    model.script(say(text))
    result = heartwood.run("--json", "--prompt", "Go.")
    assert result.json["answer"] == text
    assert set(result.stdout).isdisjoint("\x1b\x9b\u202e")


@pytest.mark.parametrize("session", ["session-main", "other"])
class TestSuggestedCommands:
    def test_the_command_under_a_review_allows_it(self, heartwood, model, session):
        model.script(call(terminal("echo ran")), say("All done."))
        shown = heartwood.run("--session-id", session, "--prompt", "Go.").stdout
        assert " sandboxed" in shown
        suggested = re.search("To allow: +heartwood (.*)", shown)[1]
        assert heartwood.run(*shlex.split(suggested)).stdout.count("All done.") == 1

    def test_the_command_in_a_failures_hint_resumes_it(self, heartwood, model, session):
        heartwood.limit(model_retries=0)
        model.script(respond(500, {}), say("All done."))
        shown = heartwood.run("--session-id", session, "--prompt", "Go.", status=1).stderr
        suggested = re.search("`heartwood ([^`]*resume[^`]*)`", shown)[1]
        assert heartwood.json(*shlex.split(suggested))["answer"] == "All done."


class TestDoctor:
    def test_it_writes_nothing_in_a_new_folder(self, fresh):
        assert fresh.json("doctor")["service"] is None
        assert snapshot(fresh.root) == {"home": None, "study": None}

    def test_it_changes_nothing_and_starts_nothing_in_a_project(self, heartwood, model):
        propose(heartwood, model, terminal("true"))
        assert heartwood.json("doctor")["service"]["pid"] > 0
        heartwood.run("stop")
        before = snapshot(heartwood.root)
        assert " sandboxed" in heartwood.run("doctor").stdout
        assert heartwood.json("doctor")["service"] is None
        assert snapshot(heartwood.root) == before
        assert len(model.requests) == 1

    def test_the_credential_boundary_follows_the_key(self, heartwood, model):
        def boundary(**options):
            result = heartwood.run("--json", "doctor", **options)
            assert CANARY_KEY not in result.stdout + result.stderr
            return result.json["credential_boundary"]

        with_key = {KEY_VARIABLE: CANARY_KEY}
        assert boundary() == "credential-free"
        assert boundary(env=with_key) == "sandbox-isolated"
        model.script(say("Done."))
        heartwood.ask(env=with_key)
        assert boundary() == "sandbox-isolated"
        heartwood.run("stop")
        assert boundary() == "credential-free"


@pytest.mark.parametrize("arguments", ["--prompt Go.", "--json status", "doctor", "--help"])
def test_a_reader_that_has_gone_causes_no_panic(heartwood, model, arguments):
    model.script(say("Done."))
    without_reader = ["bash", "-c", 'exec > >(true); wait $!; exec "$@"', "bash"]
    result = heartwood.run(*arguments.split(), prefix=without_reader, status=None)
    assert result.status in (0, 1)
    assert result.stderr == ""


def test_a_result_that_cannot_be_written_is_a_failure(heartwood):
    def into(file):
        return ["sh", "-c", f'exec "$@" > {file}', "sh"]

    heartwood.run("--json", "status", prefix=into("view.json"))
    heartwood.run("--json", "status", prefix=into("/dev/full"), status=1)


def test_bash_completes_commands_with_the_printed_script(fresh):
    script = fresh.run("completions", "bash").stdout
    ask = "COMP_WORDS=(heartwood repair pu); COMP_CWORD=2; _heartwood heartwood pu repair"
    typed = f'{script}\n{ask}\necho "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash"], input=typed, text=True) == "publish\n"
