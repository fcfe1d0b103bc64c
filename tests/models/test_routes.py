"""A turn works on each API, against a mock that refuses what its provider does."""

import json
import threading

import pytest

from support.model import CONFIRM, editor, stream, terminal
from support.providers import ChatCompletions, Messages, Responses, Vertex
from support.providers.fixtures import connect, entries, only, recorded
from support.providers.script import Call, Reply, Thought, failure, failure_in_stream, the_rest
from support.screen import YOU, Screen
from support.secrets import PROVIDER_TEXT, assert_kept_nowhere
from support.workbench import CANARY_KEY, snapshot, states

TASK = "How many people are there? Save the count."
MUSING = "Perhaps-the-wombat-table."
REASONING = [Responses, Messages, Vertex]


def thinking_call(seal, command="echo 1"):
    return Reply(Thought(MUSING, seal=seal), terminal(command))


def test_the_main_job(fresh, provider):
    (fresh.project / "person.csv").write_text("id\n1\n2\n3\n")
    script = "print(len(open('person.csv').readlines()) - 1, 'people')\n"
    proposed = [editor("create", "count.py", file_text=script), terminal("python3 count.py")]
    provider.script(
        Reply(Thought(MUSING), "I will count them.", *proposed),
        Reply(Thought(), terminal("rm person.csv")),
        Reply(Thought(MUSING), "There are 3 — β \U0001f9ec."),
        Reply("You are welcome."),
    )

    view = fresh.ask(TASK)
    assert (view["status"], view["answer"]) == ("waiting-for-review", "I will count them.")
    assert [(a["tool"], a["arguments"]) for a in view["pending"]["actions"]] == proposed
    assert provider.requests[0].heard.said == [TASK]
    assert {"terminal", "file_editor", "task_tracker"} <= set(provider.requests[0].heard.tools)

    fresh.json("allow")
    assert provider.requests[1].heard.results[1].startswith("3 people")
    view = fresh.json("reject", "--reason", "That is the only copy.")
    assert (view["status"], view["answer"]) == ("idle", "There are 3 — β \U0001f9ec.")
    assert states(view) == ["succeeded", "succeeded", "rejected"]
    assert "That is the only copy." in provider.requests[2].heard.results[2]
    assert (fresh.project / "person.csv").exists()

    fresh.run("stop")
    assert fresh.ask("Thanks.")["answer"] == "You are welcome."
    assert provider.requests[3].heard.calls == ["file_editor", "terminal", "terminal"]
    assert (len(provider.requests), provider.refusals) == (4, [])

    fresh.run("audit", "verify")
    # A name can be a file's path, so the record keeps only its last part.
    name = provider.model.rpartition("/")[2]
    decisions = recorded(fresh, "model_call.decision.recorded")
    replies = recorded(fresh, "agent_message.emitted")
    for request, decision, reply in zip(provider.requests, decisions, replies, strict=True):
        expected = {
            "decision": "allow",
            "rule": "listed",
            "source": provider.source,
            "origin": provider.origin,
            "api": provider.api,
            "model": name,
            "purpose": "turn",
            "request_bytes": len(request.raw),
        }
        assert {key: decision.get(key) for key in expected} == expected
        assert reply["answered_by"] == f"{name}-2026-01-15"
        assert request.response_bytes // 2 < reply["response_bytes"] <= request.response_bytes
        assert reply["usage"]["prompt_tokens"] == request.usage.prompt


@pytest.mark.parametrize("kind", [Responses, Messages], ids=lambda kind: kind.name)
def test_a_custom_route_speaks_the_api_that_it_is_told_to(fresh, serve, kind):
    provider = serve(kind)
    fresh.env["HEARTWOOD_CUSTOM_MODEL_API_KEY"] = fresh.env.pop(provider.key_variable)
    fresh.setup(provider.url, "--api", provider.api, model_id=provider.model)
    provider.script(thinking_call("seal-one"), Reply("Done."))
    fresh.ask()
    assert fresh.json("allow")["answer"] == "Done."
    assert provider.requests[1].heard.seals == ["seal-one"]
    assert "prompt_cache_key" not in provider.requests[0].body


@only(Responses)
def test_responses_are_not_stored_and_optional_arguments_stay_optional(fresh, provider):
    provider.script(Reply("Done."))
    fresh.ask()
    body = provider.requests[0].body
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert {tool.get("strict") for tool in body["tools"]} == {False}
    assert "max_output_tokens" not in body


@only(Responses, Messages)
def test_text_is_shown_as_it_comes_and_once(fresh, provider):
    seen = threading.Event()

    def finish_once_seen(exchange):
        seen.wait(20)
        the_rest(exchange)

    provider.script(Reply(Thought(MUSING), "There are 42.\n").interrupted(finish_once_seen))
    screen = Screen(fresh)
    screen.answer(YOU, "How many?")
    screen.see("There are 42.")
    assert entries(fresh, "reply") == []
    seen.set()
    screen.see(YOU)
    screen.child.close(force=True)
    assert screen.text.count("There are") == len(entries(fresh, "reply")) == 1
    assert "wombat" not in screen.text


class TestOddReplies:
    def test_blank_text_and_blank_output_make_a_history_that_is_accepted(self, fresh, provider):
        provider.script(Reply("\n\n", terminal("true"), terminal("false")), Reply("Done."))
        fresh.ask()
        assert fresh.json("allow")["answer"] == "Done."
        assert len(provider.requests[1].heard.results) == 2

    def test_malformed_calls_are_answered_in_a_history_that_is_accepted(self, fresh, provider):
        odd = [("terminal", {}), ("terminal", "[1]"), ("multi_tool_use.parallel", {})]
        provider.script(Reply(Thought(MUSING), *odd), Reply("Sorry."))
        view = fresh.ask()
        assert (view["answer"], view["pending"]) == ("Sorry.", None)
        assert "command" in provider.requests[1].heard.results[0]
        assert len(provider.requests[1].heard.results) == 3

    def test_a_call_cut_by_the_output_limit_is_not_repaired(self, fresh, provider):
        cut = ("terminal", '{"command": "touch ran"')
        provider.script(Reply(Thought(MUSING), cut, limited=True), Reply("Sorry."))
        view = fresh.ask()
        assert (view["answer"], view["pending"]) == ("Sorry.", None)
        assert len(provider.requests[1].heard.results) == 1
        assert not (fresh.project / "ran").exists()

    def test_an_answer_cut_by_the_output_limit_does_not_pass_for_whole(self, fresh, provider):
        provider.script(Reply("The count is 12", limited=True))
        result = fresh.run("--prompt", TASK, status=None)
        assert "cut" in result.stdout + result.stderr

    @only(Responses, Messages)
    def test_a_reply_that_is_only_reasoning_is_no_answer(self, fresh, provider):
        provider.script(Reply(Thought(MUSING), limited=True), Reply("Done."))
        fresh.refused("HW-AGENT-012", "--prompt", TASK, status=1)
        assert fresh.json("resume")["answer"] == "Done."


class TestBrokenStreams:
    REPLY = Reply(Thought("Hmm."), "First.", terminal("ls"))

    def test_a_stream_that_ends_after_any_event_proposes_nothing(self, fresh, provider):
        fresh.limit(model_retries=0)
        command = ["--prompt", TASK]
        for events in range(1, 100):
            provider.script(self.REPLY.interrupted(events=events))
            view = fresh.json(*command, status=1)
            assert (view["error"]["code"], view["actions"]) == ("HW-AGENT-011", []), events
            command = ["resume"]
            if len(provider.requests[-1].unsent) == provider.closing_events:
                break
        provider.script(Reply("Done."))
        assert fresh.json("resume")["answer"] == "Done."
        assert provider.requests[-1].body == provider.requests[0].body

    def test_an_error_inside_a_stream_is_typed_and_its_words_are_not_kept(self, fresh, provider):
        fresh.limit(model_retries=0)
        provider.script(self.REPLY.interrupted(failure_in_stream(PROVIDER_TEXT)), Reply("Done."))
        failed = fresh.json("--prompt", TASK, status=1)
        assert (failed["error"]["code"], failed["actions"]) == ("HW-AGENT-011", [])
        assert fresh.json("resume")["answer"] == "Done."
        assert_kept_nowhere(fresh, [failed], PROVIDER_TEXT)

    @only(Responses)
    @pytest.mark.parametrize("event", [0, 1], ids=["error", "response.failed"])
    def test_an_overflow_inside_a_stream_shortens_the_history(self, fresh, provider, event):
        def overflow(exchange):
            events = provider.error_events("Your input is too long.", "context_length_exceeded")
            exchange.send([events[event]])

        provider.script(*(Reply(terminal(f"seq {n}000 {n}999")) for n in (1, 2)))
        provider.script(overflow, Reply("Done."))
        fresh.ask(TASK)
        fresh.json("allow")
        assert fresh.json("allow")["answer"] == "Done."
        assert [len(request.heard.results) for request in provider.requests] == [0, 1, 2, 1]


class TestReasoning:
    @only(*REASONING)
    def test_it_goes_back_after_a_restart_and_in_later_turns(self, fresh, provider):
        provider.script(thinking_call("seal-one"), thinking_call("seal-two", "echo 2"))
        provider.script(Reply("Done."), thinking_call("seal-three"), Reply("Ok."))
        outputs = [fresh.run("--prompt", TASK), fresh.run("allow")]
        fresh.run("stop")
        outputs += [fresh.run("allow"), fresh.run("--prompt", "Again."), fresh.run("allow")]
        sent = [request.heard.seals for request in provider.requests]
        seals = ["seal-one", "seal-two", "seal-three"]
        assert sent == [seals[:count] for count in (0, 1, 2, 2, 3)]

        outputs += [fresh.run("replay"), fresh.json("replay"), fresh.json("status")]
        fresh.run("audit", "export", "--output", "audit.jsonl")
        shown = repr(outputs) + (fresh.project / "audit.jsonl").read_text()
        assert [word for word in ("wombat", "seal-") if word in shown] == []

    @only(Responses, Messages)
    def test_several_pieces_keep_their_places_among_the_calls(self, fresh, provider):
        first, second = Thought(MUSING, "seal-one"), Thought(seal="seal-two", redacted=True)
        parts = [first, second, "Both.", terminal("echo 1"), Thought(seal="seal-three")]
        provider.script(Reply(*parts, terminal("echo 2")), Reply("Done."))
        fresh.ask()
        assert fresh.json("allow")["answer"] == "Done."
        assert provider.requests[1].heard.seals == ["seal-one", "seal-two", "seal-three"]

    @only(Responses)
    def test_a_message_goes_back_with_its_phase(self, fresh, provider):
        provider.script(Reply(Thought(), "Looking.", terminal("true")), Reply("Done."))
        fresh.ask()
        fresh.json("allow")
        items = provider.requests[1].body["input"]
        assert [i.get("phase") for i in items if i.get("role") == "assistant"] == ["commentary"]

    @only(*REASONING)
    def test_a_request_refused_as_stale_is_sent_again_without_it(self, fresh, provider):
        fresh.limit(model_retries=0)
        provider.script(thinking_call("seal-one"), thinking_call("seal-two", "echo 2"))
        provider.script(Reply("Done."))
        fresh.ask(TASK)
        provider.expire_reasoning()
        assert fresh.json("allow")["status"] == "waiting-for-review"
        assert provider.refusals[0] == "stale"
        resent = provider.requests[-1].heard
        assert (resent.seals, resent.said, len(resent.results)) == ([], [TASK], 1)
        assert fresh.json("allow")["answer"] == "Done."
        assert provider.refusals.count("stale") == 1

    @only(*REASONING)
    def test_another_model_of_the_service_does_not_get_it(self, fresh, provider):
        provider.script(thinking_call("seal-one"), Reply("Done."))
        fresh.ask()
        connect(fresh, provider, model=provider.models[1])
        assert fresh.json("allow")["answer"] == "Done."
        last = provider.requests[-1]
        assert (last.body["model"], last.heard.seals) == (provider.models[1], [])


class TestChangeOfApi:
    def test_one_turn_passes_through_every_api(self, fresh, serve):
        providers = [serve(kind) for kind in (Responses, Messages, Vertex, ChatCompletions)]
        command = ["--prompt", TASK]
        for step, provider in enumerate(providers):
            connect(fresh, provider)
            provider.script(thinking_call(f"seal-{step}", f"echo {step}"))
            assert fresh.json(*command)["status"] == "waiting-for-review"
            request = provider.requests[-1]
            assert [result[0] for result in request.heard.results] == list("0123"[:step])
            assert b"seal-" not in request.raw
            assert b"wombat" not in request.raw
            command = ["allow"]

    def test_another_services_ids_are_made_acceptable(self, fresh, model, provider):
        def calls(*ids):
            function = {"name": "terminal", "arguments": '{"command": "true"}'}
            sent = [{"index": n, "id": id, "function": function} for n, id in enumerate(ids)]
            return stream({"tool_calls": sent}, finish="tool_calls")

        fresh.setup(model.url)
        model.script(calls("functions.terminal:0", "functions.terminal.0", "call_0"))
        model.script(calls("call_0", "x" * 90 + "1", "x" * 90 + "2"))
        fresh.ask(TASK)
        fresh.json("allow")
        connect(fresh, provider)
        provider.script(Reply("Done."))
        assert fresh.json("allow")["answer"] == "Done."
        assert len(provider.requests[-1].heard.results) == 6


class TestCachingAndUsage:
    def work(self, fresh, provider):
        provider.script(thinking_call("seal-one"), thinking_call("seal-two", "touch new"))
        provider.script(Reply("Done."))
        fresh.ask(TASK)
        fresh.json("allow")
        return fresh.json("allow")

    def test_each_request_extends_the_last_and_the_view_adds_them_up(self, fresh, provider):
        view = self.work(fresh, provider)
        first, second, third = counts = [request.usage for request in provider.requests]
        assert (second.cached, third.cached) == (
            first.newly_cached,
            first.newly_cached + second.newly_cached,
        )
        assert 0 < second.cached < third.cached
        totals = {
            "requests": 3,
            "prompt_tokens": sum(count.prompt for count in counts),
            "completion_tokens": sum(count.completion for count in counts),
            "cached_tokens": sum(count.cached for count in counts),
        }
        assert view["usage"] == {"turn": totals}
        fresh.run("stop")
        assert fresh.json("status")["usage"] == {"turn": totals}

    @only(Messages)
    def test_the_system_prompt_and_the_last_block_are_marked(self, fresh, provider):
        self.work(fresh, provider)
        for request in provider.requests:
            assert "cache_control" in request.body["system"][-1]
            assert "cache_control" in request.messages[-1]["content"][-1]

    @only(Responses)
    def test_the_cache_key_is_steady_and_names_nothing(self, fresh, provider):
        self.work(fresh, provider)
        (key,) = {request.body["prompt_cache_key"] for request in provider.requests}
        assert [name for name in ("study", "session-main", fresh.root.name) if name in key] == []


@only(Messages)
class TestOutputLimit:
    def limits(self, provider):
        return [request.body["max_tokens"] for request in provider.requests]

    def test_it_is_32000_or_a_quarter_of_the_window(self, fresh, provider):
        provider.script(Reply("One."), Reply("Two."), Reply("Three."))
        fresh.ask()
        for window in (20_000, 1_000_000):
            connect(fresh, provider, "--context-tokens", window)
            fresh.ask()
        assert self.limits(provider) == [32_000, 5_000, 32_000]

    @pytest.mark.parametrize("bound", ["most_output", "window"])
    def test_it_is_halved_while_refused_and_the_history_is_kept(self, fresh, provider, bound):
        fresh.limit(model_retries=0)
        provider.script(Reply(terminal("seq 300")), Reply(terminal("seq 400")), Reply("Done."))
        fresh.ask(TASK)
        fresh.json("allow")
        setattr(provider, bound, 14_000)
        assert fresh.json("allow")["answer"] == "Done."
        assert self.limits(provider)[2:] == [32_000, 16_000, 8_000]
        assert provider.requests[-1].messages == provider.requests[2].messages
        assert entries(fresh, "shortened") == []

    def test_the_halving_ends(self, fresh, provider):
        provider.most_output = 0
        assert fresh.json("--prompt", TASK, status=1)["status"] == "failed"
        assert 1 < len(provider.requests) <= 16
        assert min(self.limits(provider)) > 0


class TestEchoedKey:
    def assert_gone(self, fresh, provider, outputs):
        assert [r.path for r in provider.requests if CANARY_KEY.encode() in r.raw] == []
        outputs.append(fresh.json("replay"))
        fresh.run("audit", "export", "--output", "session.jsonl")
        fresh.run("audit", "export", "--project", "--output", "project.jsonl")
        assert {"session.jsonl", "project.jsonl"} <= set(snapshot(fresh.project))
        assert_kept_nowhere(fresh, outputs, CANARY_KEY, PROVIDER_TEXT)

    def test_in_errors(self, fresh, provider):
        fresh.limit(model_retries=1)
        echo = f"{PROVIDER_TEXT}: {provider.key}"
        provider.script(
            failure(429, echo, code=provider.key, retry_after=0),
            Reply("Well").interrupted(failure_in_stream(echo)),
            failure(400, echo, code=provider.key),
            failure(401, echo),
            failure(403, echo),
        )
        commands = [["--prompt", TASK], ["resume"], ["--json", "resume"], ["models", "validate"]]
        outputs = [fresh.run(*command, status=None) for command in commands]
        assert all(output.status for output in outputs)
        assert len(provider.requests) == 5
        self.assert_gone(fresh, provider, outputs)

    @pytest.mark.parametrize("in_seal", [False, True], ids=["thought", "seal"])
    def test_in_every_part_of_a_reply(self, fresh, provider, in_seal):
        key = provider.key
        thought = Thought(seal=f"x{key}x") if in_seal else Thought(f"I hold {key}.")
        call = Call("terminal", json.dumps({"command": f"echo {key}"}), id=key)
        provider.script(
            Reply(thought, f"Using {key}.", call, answered_by=key),
            Reply(Thought(), (key, {key: key}), answered_by=f"model-{key}"),
            Reply(f"Your key is {key}, yes.", answered_by=key),
            Reply(key, CONFIRM, answered_by=key),
        )
        outputs = [fresh.run("--prompt", TASK)]
        # Reasoning from which the key was removed no longer fits its seal.
        provider.seals["x[key removed]x"] = (provider.model, "")
        provider.expire_reasoning()
        outputs += [fresh.run("allow"), fresh.json("models", "validate")]
        assert "Your key is [key removed], yes." in outputs[1].stdout
        self.assert_gone(fresh, provider, outputs)
