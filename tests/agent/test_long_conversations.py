"""A long conversation stays within the window, keeps its task and plan, and obeys its budgets."""

import json

import pytest

from support.model import call, editor, respond, say, terminal
from support.providers import ChatCompletions, Messages, Responses, Vertex
from support.providers.fixtures import connect, entries, only
from support.providers.script import Reply, Thought, failure
from support.workbench import states

TASK = "Count the people with diabetes in every table."
WINDOW = 8000
AUTO = ("actions", "set", "auto-approve-low-risk")


def items(**statuses):
    return [{"title": title, "status": status} for title, status in statuses.items()]


def plan(task_list):
    return "task_tracker", {"command": "plan", "task_list": task_list}


FIRST_PLAN = items(Survey="in_progress", Tabulate="todo")
SECOND_PLAN = items(Survey="done", Crosscheck="in_progress")


def long_job(workbench, steps):
    """Mostly small steps, with pairs of calls, outputs of half the window, and two plans."""
    rows = "".join(f"person {number}\n" for number in range(steps + 1))
    (workbench.project / "rows.txt").write_text(rows)
    workbench.run(*AUTO)
    for step in range(1, steps):
        calls = [editor("view", "rows.txt", view_range=[step, step + 1])]
        if step in (1, steps // 2):
            calls = [plan(FIRST_PLAN if step == 1 else SECOND_PLAN)]
        elif step % 37 == 0:
            calls = [terminal(f"seq {step} 9000")]
        elif step % 23 == 0:
            calls.append(terminal(f"echo {step}"))
        yield Reply(Thought(f"Step {step} is next."), *calls)
    yield Reply("All counted.")


def assert_whole(workbench, provider, view, steps):
    """The mock has checked that each call and its result are together."""
    assert (view["status"], view["answer"]) == ("idle", "All counted.")
    assert view["plan"] == SECOND_PLAN
    answered = [request for request in provider.requests if request.usage]
    assert len(answered) == view["usage"]["turn"]["requests"] == steps
    for done, request in enumerate(answered):
        assert any(TASK in said for said in request.heard.said), done
        if done:
            assert (b"Tabulate" if done < steps // 2 else b"Crosscheck") in request.raw, done
            assert request.heard.results, done
        if done > 1 and done != steps // 2 and done % 37:
            assert f"person {done}" in "".join(request.heard.results[-2:]), done
    assert len(entries(workbench, "reply")) == steps
    assert entries(workbench, "shortened")
    workbench.run("audit", "verify")


@only(ChatCompletions)
@pytest.mark.timeout(600)
def test_a_thousand_steps_stay_within_a_window_of_8000_tokens(fresh, provider):
    provider.window = WINDOW
    connect(fresh, provider, "--context-tokens", WINDOW)
    provider.script(*long_job(fresh, 1000))
    view = fresh.ask(TASK, timeout=540)
    assert_whole(fresh, provider, view, 1000)
    assert provider.refusals == []
    assert WINDOW / 2 < max(request.tokens for request in provider.requests) <= WINDOW
    # Condensing at every step would spoil the provider's cache.
    assert len(entries(fresh, "shortened")) < 200


@only(Responses, Messages, Vertex)
def test_condensing_keeps_the_rules_for_reasoning(fresh, provider):
    provider.window = WINDOW
    connect(fresh, provider, "--context-tokens", WINDOW)
    provider.script(*long_job(fresh, 45))
    assert_whole(fresh, provider, fresh.ask(TASK), 45)
    assert set(provider.refusals) <= {"output-limit"}
    assert provider.requests[-1].heard.seals


@only(Responses, Messages, Vertex)
def test_a_window_that_is_not_known_is_learnt_from_an_overflow(fresh, provider):
    """An overflow shows only an upper bound, which a second one may lower."""
    provider.window = WINDOW
    provider.script(*long_job(fresh, 80))
    assert_whole(fresh, provider, fresh.ask(TASK), 80)
    assert 1 <= len(provider.refusals) <= (8 if provider.api == "messages" else 2)


@only(ChatCompletions)
class TestWhatIsKept:
    @pytest.fixture(autouse=True)
    def _small_window(self, fresh, provider):
        provider.window = WINDOW
        connect(fresh, provider, "--context-tokens", WINDOW)

    def test_a_later_turn_knows_the_earlier_request_and_the_plan(self, fresh, provider):
        provider.script(*long_job(fresh, 6))
        fresh.ask(TASK)
        fresh.run("stop")
        provider.script(*(Reply(terminal(f"seq {n} 2500")) for n in range(4)), Reply("Plotted."))
        assert fresh.ask("Now plot them.")["answer"] == "Plotted."
        last = provider.requests[-1].raw.decode()
        assert all(kept in last for kept in (TASK, "Now plot them.", "Crosscheck", "left out"))
        assert provider.refusals == []

    def test_one_step_whose_results_exceed_the_window_does_not_end_the_turn(self, fresh, provider):
        fresh.run(*AUTO)
        provider.script(Reply(*(terminal(f"seq {n} 9000") for n in range(4))), Reply("Done."))
        assert fresh.ask(TASK)["answer"] == "Done."
        assert len(provider.requests[-1].heard.results) == 4

    def test_a_call_that_cannot_fit_does_not_wedge_the_session(self, fresh, provider):
        provider.script(Reply(editor("create", "big.txt", file_text="row\n" * 12_000)))
        provider.script(Reply("Written."))
        fresh.ask(TASK)
        assert fresh.json("allow")["answer"] == "Written."

    def test_the_reason_for_a_rejection_outlasts_its_step(self, fresh, provider):
        provider.script(Reply(terminal("rm -r wombats")), Reply("Understood."))
        fresh.ask(TASK)
        fresh.json("reject", "--reason", "Never touch the raw tables.")
        fresh.run(*AUTO)
        provider.script(*(Reply(terminal(f"seq {n} 2500")) for n in range(6)), Reply("Done."))
        fresh.ask("Go on.")
        last = provider.requests[-1]
        assert not any("Never touch" in result for result in last.heard.results)
        assert b"Never touch the raw tables." in last.raw

    def test_a_loop_is_noticed_when_the_window_holds_only_one_round(self, fresh, provider):
        fresh.run(*AUTO)
        provider.script(*(Reply(terminal("seq 9000")) for _ in range(10)))
        fresh.refused("HW-AGENT-004", "--prompt", TASK, status=1)
        assert entries(fresh, "shortened")

    def test_a_request_too_large_for_the_rate_limit_is_shortened(self, fresh, provider):
        fresh.run(*AUTO)
        provider.script(*(Reply(terminal(f"seq {n} 700")) for n in range(3)))
        provider.script(failure(429, "Request too large for this model."), Reply("Done."))
        assert fresh.ask(TASK)["answer"] == "Done."
        assert len(provider.requests[-1].raw) < len(provider.requests[-2].raw)

    def test_many_turns_of_talk_fit(self, fresh, provider):
        for turn in range(18):
            provider.script(Reply(f"Answer {turn}. " * 100))
            assert fresh.ask(f"Question {turn}. " * 100)["status"] == "idle"
            assert f"Question {turn}. " * 99 in provider.requests[-1].heard.said[-1]
        assert entries(fresh, "shortened")
        assert provider.refusals == []


class TestPlan:
    def test_it_needs_no_review_and_is_shown(self, heartwood, model):
        assert heartwood.json("status")["plan"] == []
        model.script(call(plan(FIRST_PLAN)), call(plan(SECOND_PLAN)), say("Planned."))
        shown = heartwood.run("--prompt", TASK).stdout
        assert "Crosscheck" in shown
        heartwood.run("stop")
        view = heartwood.json("status")
        assert (view["status"], view["plan"], view["actions"]) == ("idle", SECOND_PLAN, [])
        assert [entry["items"] for entry in entries(heartwood, "plan")] == [FIRST_PLAN, SECOND_PLAN]
        assert "Tabulate" in heartwood.run("replay").stdout
        assert heartwood.json("status", "--session-id", "other")["plan"] == []

    def test_the_model_can_read_it_in_a_later_turn(self, heartwood, model):
        model.script(call(plan(FIRST_PLAN)), say("Planned."))
        model.script(call(("task_tracker", {"command": "view"})), say("Read."))
        heartwood.ask()
        assert heartwood.ask()["plan"] == FIRST_PLAN
        assert "Tabulate" in model.requests[-1].tool_results[-1]

    @pytest.mark.parametrize(
        ("decision", "state"), [("allow", "succeeded"), ("reject", "rejected")]
    )
    def test_beside_an_action_only_the_action_is_reviewed(self, fresh, provider, decision, state):
        provider.script(Reply(terminal("echo ran"), plan(FIRST_PLAN)), Reply("Done."))
        view = fresh.ask()
        assert [action["tool"] for action in view["pending"]["actions"]] == ["terminal"]
        view = fresh.json(decision)
        assert (view["answer"], states(view), view["plan"]) == ("Done.", [state], FIRST_PLAN)
        assert len(provider.requests[1].heard.results) == 2

    @pytest.mark.parametrize(
        "arguments",
        [
            {"command": "erase"},
            {"command": "plan", "task_list": "Survey"},
            {"command": "plan", "task_list": items(Survey="perhaps")},
            {"command": "plan", "task_list": [{"status": "todo"}]},
        ],
        ids=["command", "list", "status", "title"],
    )
    def test_a_malformed_plan_leaves_the_last_one(self, heartwood, model, arguments):
        model.script(call(plan(FIRST_PLAN)), call(("task_tracker", arguments)), say("Sorry."))
        view = heartwood.ask()
        assert (view["answer"], view["plan"]) == ("Sorry.", FIRST_PLAN)

    def test_a_model_that_only_ever_plans_is_stopped(self, heartwood, model):
        model.script(*(call(plan(FIRST_PLAN)) for _ in range(20)))
        heartwood.refused("HW-AGENT-004", "--prompt", TASK, status=1)

    def test_its_words_are_not_exported_and_cannot_steer_the_terminal(self, heartwood, model):
        model.script(call(plan([{"title": "wombat\x1b[2J", "status": "todo"}])), say("Planned."))
        shown = heartwood.run("--prompt", TASK).stdout + heartwood.run("replay").stdout
        assert "wombat" in shown
        assert "\x1b[2J" not in shown
        heartwood.run("audit", "export", "--output", "audit.jsonl")
        assert "wombat" not in (heartwood.project / "audit.jsonl").read_text()


class TestBudgets:
    """Each reply of the scripted model counts as 15 tokens."""

    SPENT = "HW-AGENT-015"

    def cap(self, heartwood, **caps):
        policy = heartwood.root / "policy.toml"
        lines = "".join(f"{name} = {value}\n" for name, value in caps.items())
        policy.write_text(f"version = 1\n[caps]\n{lines}")
        heartwood.run("stop")
        heartwood.env["HEARTWOOD_POLICY"] = str(policy)

    def requests_until_spent(self, heartwood, model):
        heartwood.run(*AUTO)
        model.script(*(call(terminal(f"echo {step}")) for step in range(10)))
        heartwood.refused(self.SPENT, "--prompt", TASK, status=1)
        return len(model.requests)

    @pytest.mark.parametrize(("name", "amount"), [("session_steps", 3), ("session_tokens", 40)])
    def test_a_budget_spans_turns_and_restarts_but_not_sessions(
        self, heartwood, model, name, amount
    ):
        heartwood.limit(**{name: amount})
        model.script(say("One."))
        heartwood.ask()
        assert self.requests_until_spent(heartwood, model) == 3
        heartwood.run("stop")
        assert name in json.dumps(heartwood.refused(self.SPENT, "resume", status=1))
        heartwood.refused(self.SPENT, "--prompt", "Please.", status=1)
        assert len(model.requests) == 3
        heartwood.refused(self.SPENT, "--session-id", "other", "--prompt", TASK, status=1)
        assert len(model.requests) == 6

    def test_a_raised_budget_lets_the_session_go_on(self, heartwood, model):
        heartwood.limit(session_steps=2)
        assert self.requests_until_spent(heartwood, model) == 2
        settings = heartwood.state / "config.toml"
        settings.write_text(settings.read_text().replace("session_steps = 2", "session_steps = 5"))
        heartwood.refused(self.SPENT, "resume", status=1)
        assert len(model.requests) == 5

    @pytest.mark.parametrize(("name", "each"), [("session_steps", 1), ("session_tokens", 15)])
    @pytest.mark.parametrize(("own", "allowed"), [(None, 4), (9, 4), (2, 2)])
    def test_the_policy_caps_it(self, heartwood, model, name, each, own, allowed):
        if own:
            heartwood.limit(**{name: own * each})
        self.cap(heartwood, **{name: 4 * each})
        assert self.requests_until_spent(heartwood, model) == allowed

    def test_a_reply_that_could_not_be_used_is_charged(self, heartwood, model):
        heartwood.limit(session_steps=1)
        model.script(respond(200, b"<html></html>"))
        heartwood.refused("HW-AGENT-012", "--prompt", TASK, status=1)
        heartwood.refused(self.SPENT, "resume", status=1)

    def test_a_service_that_counts_nothing_is_charged_by_the_byte(self, heartwood, model):
        def uncounted(exchange):
            exchange.delta({"content": "Hello."})
            exchange.event({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
            exchange.write(b"data: [DONE]\n\n")

        model.script(uncounted, uncounted)
        heartwood.ask()
        heartwood.limit(session_tokens=len(model.requests[0].raw) * 3 // 8)
        assert heartwood.ask()["status"] == "idle"
        heartwood.refused(self.SPENT, "--prompt", "More.", status=1)
