"""The agent loop: review, guidance, pause, limits, malformed calls and what the model is sent."""

import json
import signal

import pytest

from support.model import Held, call, editor, say, stream, terminal
from support.turns import GATE, act, allow, interject, open_gate, propose, wait_at_gate
from support.workbench import finish, states


def note(word):
    return terminal(f"echo {word} >> notes")


def notes(heartwood):
    file = heartwood.project / "notes"
    return file.read_text().split() if file.exists() else []


def roles(request):
    return [message["role"] for message in request.messages]


class TestReview:
    def test_nothing_runs_until_it_is_allowed(self, heartwood, model):
        propose(heartwood, model, note("ran"), editor("create", "made", file_text="x"))
        assert states(heartwood.json("resume")) == ["awaiting-review"] * 2
        assert [path.name for path in heartwood.project.iterdir()] == [".heartwood"]
        allow(heartwood, model)
        assert notes(heartwood) == ["ran"]
        assert (heartwood.project / "made").read_text() == "x"

    def test_parallel_calls_are_one_set_that_runs_in_order_past_failures(self, heartwood, model):
        slow = terminal("sleep 0.05; echo first >> notes; exit 3")
        outcomes = act(heartwood, model, slow, editor("view", "../home"), note("last"))
        assert [outcome.state for outcome in outcomes] == ["failed", "failed", "succeeded"]
        assert notes(heartwood) == ["first", "last"]
        assert len(model.requests) == 2

    @pytest.mark.parametrize("reason", ["Use the 2023 release.", "--dry-run first", None])
    def test_a_rejection_reaches_the_model_and_the_turn_goes_on(self, heartwood, model, reason):
        propose(heartwood, model, note("a"), note("b"))
        model.script(call(note("c")))
        view = heartwood.json("reject", *(["--reason", reason] if reason else []))
        assert states(view) == ["rejected", "rejected", "awaiting-review"]
        first, second = model.requests[-1].tool_results
        assert all("rejected" in told and (reason or "") in told for told in (first, second))
        allow(heartwood, model)
        assert notes(heartwood) == ["c"]

    def test_a_reply_without_a_call_ends_the_turn_and_is_remembered(self, heartwood, model):
        model.script(say("Forty-two people."), say("Yes."))
        view = heartwood.ask("How many?")
        assert (view["status"], view["answer"]) == ("idle", "Forty-two people.")
        assert heartwood.json("resume")["status"] == "idle"
        heartwood.ask("Sure?")
        _, second = model.requests
        sent = [message["content"] for message in second.messages[1:]]
        assert sent == ["How many?", "Forty-two people.", "Sure?"]

    @pytest.mark.parametrize("decision", ["allow", "reject"])
    def test_a_decision_with_nothing_waiting_is_refused(self, heartwood, model, decision):
        heartwood.refused("HW-AGENT-005", decision)
        act(heartwood, model, note("once"))
        heartwood.refused("HW-AGENT-005", decision)
        assert notes(heartwood) == ["once"]

    @pytest.mark.parametrize(
        ("decision", "state"), [("allow", "succeeded"), ("reject", "rejected")]
    )
    def test_a_decision_that_names_a_set_decides_no_other(self, heartwood, model, decision, state):
        model.script(call(note("old")), call(note("new")), say("Done."))
        stale = heartwood.ask()["pending"]["id"]
        current = heartwood.json("reject")["pending"]["id"]
        heartwood.refused("HW-AGENT-005", decision, stale)
        assert states(heartwood.json("status")) == ["rejected", "awaiting-review"]
        assert states(heartwood.json(decision, current)) == ["rejected", state]

    def test_a_prompt_during_a_review_is_refused_and_decides_nothing(self, heartwood, model):
        propose(heartwood, model, note("ran"))
        heartwood.refused("HW-AGENT-005", "--prompt", "yes, proceed")
        assert states(heartwood.json("status")) == ["awaiting-review"]
        allow(heartwood, model)
        assert "yes, proceed" not in json.dumps(model.requests[-1].body)

    @pytest.mark.parametrize("text", ["", " \n"])
    def test_an_empty_prompt_is_not_sent(self, heartwood, model, text):
        heartwood.refused("HW-SESSION-001", "--prompt", text)
        assert model.requests == []


class TestGuidance:
    def test_guidance_during_a_reply_is_answered_before_the_turn_ends(self, heartwood, model):
        held = Held(say("Everyone: 90."))
        model.script(held, say("Adults: 70."))
        asking = heartwood.start("--json", "--prompt", "Count people.")
        assert held.reached.wait(20)
        guiding = interject(heartwood, "--prompt", "Adults only.")
        held.release()
        assert finish(asking).json["answer"] == finish(guiding).json["answer"] == "Adults: 70."
        sent = [message["content"] for message in model.requests[-1].messages[1:]]
        assert sent == ["Count people.", "Everyone: 90.", "Adults only."]

    def test_guidance_during_an_action_follows_the_results_of_the_set(self, heartwood, model):
        propose(heartwood, model, GATE, note("rest"))
        model.script(say("Noted."))
        allowing = heartwood.start("--json", "allow")
        wait_at_gate(heartwood)
        interject(heartwood, "--prompt", "Adults only.")
        open_gate(heartwood)
        assert states(finish(allowing).json) == ["succeeded", "succeeded"]
        assert roles(model.requests[-1])[-3:] == ["tool", "tool", "user"]
        assert model.requests[-1].messages[-1]["content"] == "Adults only."


class TestPause:
    @pytest.fixture
    def paused(self, heartwood, model):
        """Paused between the two actions of a set."""
        propose(heartwood, model, GATE, note("rest"))
        heartwood.start("allow")
        wait_at_gate(heartwood)
        pausing = interject(heartwood, "pause")
        open_gate(heartwood)
        return finish(pausing).json

    @pytest.mark.parametrize("first", [None, "Half a thou"], ids=["waiting", "streaming"])
    def test_pause_drops_the_model_call_and_resume_asks_again(self, heartwood, model, first):
        held = Held(say("Never sent."), first=first)
        model.script(held, say("Done."))
        asking = heartwood.start("--json", "--prompt", "Count people.")
        assert held.reached.wait(20)
        assert heartwood.json("pause")["status"] == finish(asking).json["status"] == "paused"
        assert held.abandoned.wait(20)
        assert heartwood.json("resume")["answer"] == "Done."
        assert model.requests[1].messages == model.requests[0].messages

    def test_pause_lets_the_action_finish_and_starts_nothing_more(self, heartwood, model, paused):
        assert (paused["status"], states(paused)) == ("paused", ["succeeded", "approved"])
        assert notes(heartwood) == []
        assert len(model.requests) == 1

    def test_resume_runs_the_rest_once(self, heartwood, model, paused):
        model.script(say("Done."))
        assert states(heartwood.json("resume")) == ["succeeded", "succeeded"]
        assert heartwood.json("resume")["status"] == "idle"
        assert notes(heartwood) == ["rest"]

    def test_a_new_message_withdraws_the_rest(self, heartwood, model, paused):
        model.script(say("Stopped."))
        assert states(heartwood.ask("Wrong table.")) == ["succeeded", "failed"]
        assert "Not run" in model.requests[-1].tool_results[1]
        heartwood.json("resume")
        assert notes(heartwood) == []

    def test_pause_now_ends_the_running_action(self, heartwood, model):
        propose(heartwood, model, GATE, note("rest"))
        heartwood.start("allow")
        wait_at_gate(heartwood)
        assert heartwood.action_processes()
        view = heartwood.json("pause", "--now")
        assert (view["status"], states(view)) == ("paused", ["failed", "approved"])
        assert not heartwood.action_processes()
        model.script(say("Done."))
        heartwood.json("resume")
        assert "stopped by the researcher" in model.requests[-1].tool_results[0]

    def test_pause_leaves_a_waiting_review_as_it_is(self, heartwood, model):
        propose(heartwood, model, note("ran"))
        assert heartwood.json("pause")["status"] == "waiting-for-review"
        assert allow(heartwood, model)[0].state == "succeeded"

    def test_an_interrupt_pauses_the_turn_and_exits_130(self, heartwood, model):
        held = Held(say("Never sent."))
        model.script(held)
        asking = heartwood.start("--json", "--prompt", "Count people.")
        assert held.reached.wait(20)
        asking.send_signal(signal.SIGINT)
        assert finish(asking, 130).json["error"]["code"] == "HW-USAGE-003"
        assert held.abandoned.wait(20)
        assert heartwood.json("status")["status"] == "paused"


class TestLimits:
    def test_the_step_limit_stops_a_turn_and_resume_grants_as_many_again(self, heartwood, model):
        heartwood.limit(steps_per_turn=2)
        model.script(*(call(note(word)) for word in "abc"), say("Done."))
        heartwood.ask()
        heartwood.json("allow")
        heartwood.refused("HW-AGENT-003", "allow", status=1)
        assert len(model.requests) == 2
        heartwood.json("resume")
        assert heartwood.json("allow")["answer"] == "Done."
        assert notes(heartwood) == ["a", "b", "c"]

    @pytest.mark.parametrize(
        ("commands", "decision"),
        [(["ls x"] * 4, "allow"), (["ls x", "ls y"] * 3, "allow"), (["ls x"] * 4, "reject")],
        ids=["same", "alternating", "rejected"],
    )
    def test_repeating_the_same_work_is_stuck_until_told_otherwise(
        self, heartwood, model, commands, decision
    ):
        model.script(*(call(terminal(line), text=f"Try {n}.") for n, line in enumerate(commands)))
        heartwood.ask()
        for _ in commands[1:]:
            heartwood.json(decision)
        heartwood.refused("HW-AGENT-004", decision, status=1)
        model.script(say("Done."))
        assert heartwood.ask("It is in data/.")["answer"] == "Done."

    def test_the_same_command_with_new_results_is_not_stuck(self, heartwood, model):
        model.script(*[call(terminal("echo x >> notes; wc -l notes"))] * 7, say("Done."))
        heartwood.ask()
        views = [heartwood.json("allow") for _ in range(7)]
        assert views[-1]["answer"] == "Done."


class TestMalformedCalls:
    @pytest.mark.parametrize(
        ("malformed", "told"),
        [
            (("terminal", '{"command": "echo ran >> notes'), "cut off"),
            (("terminal", ""), "`command` is required"),
            (("terminal", '["ls"]'), "JSON object"),
            (("teleport", {"command": "echo ran >> notes"}), "no such tool"),
        ],
        ids=["cut-off", "empty", "array", "unknown-tool"],
    )
    def test_it_is_answered_with_an_error_and_never_offered(
        self, heartwood, model, malformed, told
    ):
        model.script(call(malformed), say("Sorry."))
        view = heartwood.ask()
        assert (view["status"], states(view)) == ("idle", ["failed"])
        assert told in model.requests[-1].tool_results[0]
        assert notes(heartwood) == []

    def test_good_calls_beside_it_are_reviewed_and_run(self, heartwood, model):
        shown = propose(heartwood, model, note("a"), ("terminal", '{"command": "ls'), note("b"))
        assert [action["arguments"] for action in shown] == [note("a")[1], note("b")[1]]
        outcomes = allow(heartwood, model)
        assert [outcome.state for outcome in outcomes] == ["succeeded", "failed", "succeeded"]
        assert notes(heartwood) == ["a", "b"]

    def test_calls_without_ids_are_given_distinct_ones(self, heartwood, model):
        function = {"name": "terminal", "arguments": '{"command": "true"}'}
        model.script(
            stream(*({"tool_calls": [{"index": n, "function": function}]} for n in (0, 1)))
        )
        heartwood.ask()
        allow(heartwood, model)
        first, second = (sent["id"] for sent in model.requests[-1].messages[2]["tool_calls"])
        assert "" != first != second != ""

    def test_a_model_that_sends_nothing_else_is_given_up_on(self, heartwood, model):
        model.script(*(call((f"tool_{n}", {})) for n in range(10)))
        heartwood.refused("HW-AGENT-012", "--prompt", "Go.", status=1)
        assert len(model.requests) == 4

    def test_unknown_arguments_are_ignored_and_not_shown(self, heartwood, model):
        [shown] = propose(heartwood, model, terminal("true", summary="Nothing."))
        assert shown["arguments"] == {"command": "true"}


class TestSystemPrompt:
    def system_prompt(self, heartwood, model):
        model.script(say("Done."))
        heartwood.ask()
        assert roles(model.requests[-1])[0] == "system"
        return model.requests[-1].messages[0]["content"]

    def test_it_names_files_and_quotes_none(self, heartwood, model):
        (heartwood.project / "data").mkdir()
        for name in ["data/person.csv", "README.md", ".env"]:
            (heartwood.project / name).write_text("Jane Roe")
        prompt = self.system_prompt(heartwood, model)
        assert all(name in prompt for name in ["data/", "person.csv", "README.md"])
        assert ".heartwood" not in prompt
        assert "Jane Roe" not in json.dumps(model.requests[-1].body)

    def test_it_follows_agents_md_as_it_is_at_each_turn(self, heartwood, model):
        agents = heartwood.project / "AGENTS.md"
        agents.write_text("Use tidyverse.")
        assert "Use tidyverse." in self.system_prompt(heartwood, model)
        agents.write_text("Use polars.")
        assert "Use tidyverse." in self.system_prompt(heartwood, model)
        news = model.requests[-1].body["messages"][-1]["content"]
        assert "This replaces what you were told" in news
        assert "AGENTS.md:\nUse polars." in news


class TestTextCalls:
    CALL = "<tool_call>\n{}\n</tool_call>".format(
        json.dumps({"name": "terminal", "arguments": {"command": "expr 40 + 2"}})
    )

    @pytest.mark.parametrize("mode", ["auto", "text"])
    def test_a_call_in_the_text_is_reviewed_and_goes_back_as_text(self, fresh, model, mode):
        fresh.setup(model.url, "--tool-calls", mode)
        model.script(say(f"I will work it out.\n{self.CALL}"), say("Done."))
        view = fresh.ask()
        assert (view["answer"], states(view)) == ("I will work it out.", ["awaiting-review"])
        assert states(fresh.json("allow")) == ["succeeded"]
        request = model.requests[-1]
        system, _, reply, result = request.messages
        assert "<tool_call>" in reply["content"]
        assert "tool_calls" not in reply
        assert result["role"] == "user"
        assert "42" in result["content"]
        assert ("tools" in request.body) == (mode == "auto")
        assert ("file_editor" in system["content"]) == (mode == "text")

    def test_native_mode_takes_a_call_in_the_text_for_text(self, fresh, model):
        fresh.setup(model.url, "--tool-calls", "native")
        model.script(say(self.CALL))
        view = fresh.ask()
        assert (view["status"], view["answer"], view["actions"]) == ("idle", self.CALL, [])
