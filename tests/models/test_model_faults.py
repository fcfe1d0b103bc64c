"""A model that is down, slow or wrong gives a typed error, leaks nothing and spoils no session."""

import contextlib
import json
import select
import socket
import threading
import time

import pytest

from support import CHECKOUT
from support.model import ScriptedModel, call, editor, respond, say, stream, terminal
from support.secrets import PROVIDER_TEXT, assert_kept_nowhere
from support.turns import act
from support.workbench import CANARY_KEY, KEY_VARIABLE

CAPTURES = CHECKOUT / "rust/models/tests/it/llama-server"
OVERFLOW = (CAPTURES / "context-overflow.json").read_bytes()
ERROR = {"error": {"message": f"{PROVIDER_TEXT}: no access for {CANARY_KEY}"}}
WITH_KEY = {KEY_VARIABLE: CANARY_KEY}


def cut_off(exchange):
    function = {"name": "terminal", "arguments": '{"command": "touch ran"}'}
    exchange.delta({"content": "First I will"})
    exchange.delta({"tool_calls": [{"index": 0, "id": "a", "function": function}]})


def error_in_stream(exchange):
    exchange.delta({"content": "First I will"})
    exchange.event(ERROR)


def endless(field):
    def step(exchange):
        while True:
            exchange.delta({field: "again " * 10_000})

    return step


FAULTS = {
    "no-response": (lambda exchange: None, "HW-AGENT-011"),
    "cut-off": (cut_off, "HW-AGENT-011"),
    "html": (respond(200, f"<html>{PROVIDER_TEXT}</html>".encode()), "HW-AGENT-012"),
    "garbage": (respond(200, b"data: \xff\x00" + PROVIDER_TEXT.encode() + b"\n\n"), "HW-AGENT-012"),
    "other-json": (respond(200, {"status": PROVIDER_TEXT}), "HW-AGENT-012"),
    "empty-body": (respond(200, b""), "HW-AGENT-012"),
    "empty-reply": (stream({"content": ""}), "HW-AGENT-012"),
    "endless-text": (endless("content"), "HW-AGENT-012"),
    "endless-reasoning": (endless("reasoning"), "HW-AGENT-012"),
    "400": (respond(400, ERROR), "HW-AGENT-010"),
    "401": (respond(401, ERROR), "HW-AGENT-008"),
    "404": (respond(404, ERROR), "HW-AGENT-010"),
    "429": (respond(429, ERROR), "HW-AGENT-009"),
    "500": (respond(500, ERROR), "HW-AGENT-011"),
    "error-in-stream": (error_in_stream, "HW-AGENT-011"),
}


@pytest.mark.parametrize(("fault", "code"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_typed_leaks_nothing_and_leaves_the_session_usable(
    heartwood, model, fault, code
):
    heartwood.limit(model_retries=0)
    model.script(fault, say("Resumed."), fault, say("Answered."))
    first = heartwood.run("--json", "--prompt", "Count people.", status=1, env=WITH_KEY)
    view = first.json
    assert (view["status"], view["error"]["code"], view["actions"]) == ("failed", code, [])
    view = heartwood.json("resume")
    assert (view["status"], view["answer"], view["error"]) == ("idle", "Resumed.", None)
    assert model.requests[1].messages == model.requests[0].messages

    second = heartwood.run("--prompt", "And visits?", status=1)
    assert code in second.stderr
    assert heartwood.ask("Try again.")["answer"] == "Answered."
    assert_kept_nowhere(heartwood, [first, second], PROVIDER_TEXT, CANARY_KEY)


def test_a_model_that_is_down_is_named_and_another_can_take_the_turn_over(fresh, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fresh.setup(f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        fresh.limit(model_retries=0)
        error = fresh.refused("HW-AGENT-011", "--prompt", "Count people.", status=1)
    assert "refused" in error["message"]
    fresh.setup(model.url)
    model.script(say("Done."))
    assert fresh.json("resume")["answer"] == "Done."


def test_a_fault_after_an_action_does_not_run_it_again(heartwood, model):
    heartwood.limit(model_retries=0)
    model.script(call(terminal("echo ran >> notes")), respond(500, ERROR), say("Done."))
    heartwood.ask()
    heartwood.refused("HW-AGENT-011", "allow", status=1)
    assert heartwood.json("resume")["answer"] == "Done."
    assert (heartwood.project / "notes").read_text() == "ran\n"


@pytest.mark.parametrize(("finish", "is_flagged"), [("stop", False), ("length", True)])
def test_an_answer_cut_by_the_servers_limit_does_not_pass_for_whole(
    heartwood, model, finish, is_flagged
):
    model.script(stream({"content": "The count is 12"}, finish=finish))
    result = heartwood.run("--prompt", "Count people.", status=None)
    assert ("cut" in result.stdout + result.stderr) == is_flagged


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_is_not_followed(heartwood, model, status):
    with contextlib.closing(ScriptedModel()) as elsewhere:
        elsewhere.script(say("Followed."))
        location = {"Location": f"{elsewhere.url}/chat/completions"}
        model.script(respond(status, b"", location), say("Done."))
        error = heartwood.refused("HW-AGENT-010", "--prompt", "Go.", status=1, env=WITH_KEY)
        assert "redirect" in error["message"]
        assert heartwood.json("resume")["answer"] == "Done."
        assert elsewhere.requests == []


def test_a_loopback_model_is_never_reached_through_a_proxy(heartwood, model):
    heartwood.run("stop")
    heartwood.limit(model_silence_seconds=5)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        names = ["HTTP_PROXY", "http_proxy", "ALL_PROXY"]
        env = dict.fromkeys(names, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        model.script(say("Direct."))
        assert heartwood.ask(env=env)["answer"] == "Direct."
        assert select.select([proxy], [], [], 0)[0] == []


class TestSilence:
    @pytest.mark.parametrize(
        "send",
        [lambda exchange: None, lambda exchange: exchange.write(b": keep-alive\n\n")],
        ids=["nothing", "keep-alive"],
    )
    def test_a_silent_model_is_given_up_on(self, heartwood, model, send):
        heartwood.limit(model_silence_seconds=1)
        hung_up = threading.Event()

        def silent(exchange):
            with contextlib.suppress(ConnectionError):
                while not exchange.client_has_gone():
                    send(exchange)
                    time.sleep(0.05)
            hung_up.set()

        model.script(silent, say("Done."))
        heartwood.refused("HW-AGENT-013", "--prompt", "Go.", status=1)
        assert hung_up.wait(20)
        assert heartwood.json("resume")["answer"] == "Done."

    def test_reasoning_is_activity_and_no_part_of_the_answer(self, heartwood, model):
        heartwood.limit(model_silence_seconds=1)

        def reason(exchange):
            for _ in range(15):
                exchange.delta({"reasoning_content": "Hmm. "})
                time.sleep(0.1)
            say("Done.")(exchange)

        model.script(reason)
        assert heartwood.ask()["answer"] == "Done."


class TestKey:
    def test_a_missing_key_is_asked_for_and_sent_once_it_is_set(self, heartwood, model):
        model.script(respond(401, ERROR), say("Done."))
        error = heartwood.refused("HW-CREDENTIAL-001", "--prompt", "Go.", status=1)
        assert KEY_VARIABLE in error["hint"]
        assert heartwood.json("resume", env={KEY_VARIABLE: f"{CANARY_KEY}\n"})["answer"] == "Done."
        sent = [request.headers["Authorization"] for request in model.requests]
        assert sent == [None, f"Bearer {CANARY_KEY}"]

    def test_a_key_that_cannot_be_a_header_is_not_sent(self, heartwood, model):
        env = {KEY_VARIABLE: f"{CANARY_KEY}\nX-Other: 1"}
        error = heartwood.refused("HW-CREDENTIAL-003", "--prompt", "Go.", status=1, env=env)
        assert CANARY_KEY not in json.dumps(error)
        assert model.requests == []

    def test_a_key_in_a_message_a_reply_or_a_call_is_removed(self, heartwood, model):
        model.script(call(terminal(f"echo {CANARY_KEY}")), say(f"Your key is {CANARY_KEY}, yes"))
        outputs = [
            heartwood.run("--prompt", f"My key is {CANARY_KEY}.", env=WITH_KEY),
            heartwood.run("reject", "--reason", f"Do not print {CANARY_KEY}."),
        ]
        assert "Your key is [key removed], yes" in outputs[1].stdout
        assert CANARY_KEY not in json.dumps(model.requests[-1].body)
        assert_kept_nowhere(heartwood, outputs, CANARY_KEY)

    def test_a_key_that_an_action_comes_across_is_removed(self, heartwood, model):
        dotenv = heartwood.project / ".env"
        dotenv.write_text(f"KEY={CANARY_KEY}\nDEBUG=0\n")
        outcomes = act(
            heartwood,
            model,
            terminal("head -c 15 .env; sleep 0.05; tail -c +16 .env"),
            editor("view", ".env"),
            editor("str_replace", ".env", old_str="DEBUG=0", new_str="DEBUG=1"),
            env=WITH_KEY,
        )
        assert all("KEY=[key removed]" in outcome.told for outcome in outcomes[:2])
        assert dotenv.read_text() == f"KEY={CANARY_KEY}\nDEBUG=1\n"
        dotenv.unlink()
        assert_kept_nowhere(heartwood, [], CANARY_KEY)


class TestContextOverflow:
    TASK = "Count the people with diabetes."

    def work(self, heartwood, model):
        """Three steps with long results, the last of them waiting for review."""
        model.script(*(call(terminal(f"seq {n}000 {n}999"), terminal("true")) for n in (1, 2, 3)))
        heartwood.ask(self.TASK)
        heartwood.json("allow")
        heartwood.json("allow")

    @pytest.mark.parametrize("status", [400, 500])
    def test_the_history_is_shortened_and_keeps_the_task(self, heartwood, model, status):
        self.work(heartwood, model)
        model.script(respond(status, OVERFLOW), say("Done."))
        assert heartwood.json("allow")["answer"] == "Done."
        long, short = (json.dumps(request.messages) for request in model.requests[-2:])
        assert "1500" in long
        assert "1500" not in short
        assert all(kept in short for kept in [self.TASK, "3500", "left out"])
        assert "1500" in heartwood.run("replay").stdout

    def test_the_task_outlives_a_fault_and_a_word_to_try_again(self, heartwood, model):
        heartwood.limit(model_retries=0)
        self.work(heartwood, model)
        model.script(respond(500, ERROR), respond(400, OVERFLOW), say("Done."))
        heartwood.refused("HW-AGENT-011", "allow", status=1)
        assert heartwood.ask("Try again.")["answer"] == "Done."
        assert self.TASK in json.dumps(model.requests[-1].messages)

    def test_the_last_step_is_kept_when_a_message_follows_it(self, heartwood, model):
        heartwood.limit(model_retries=0)
        model.script(call(terminal("seq 2000; echo FINISHED")), respond(500, ERROR))
        heartwood.ask(self.TASK)
        heartwood.refused("HW-AGENT-011", "allow", status=1)
        model.script(respond(400, OVERFLOW), say("Done."))
        heartwood.ask("Plot it too.")
        assert "FINISHED" in model.requests[-1].tool_results[-1]

    def test_shortening_is_bounded(self, heartwood, model):
        self.work(heartwood, model)
        model.script(*[respond(400, OVERFLOW)] * 20)
        heartwood.refused("HW-AGENT-014", "allow", status=1)
        sizes = [len(json.dumps(request.messages)) for request in model.requests[3:]]
        assert 1 < len(sizes) <= 5
        assert sizes == sorted(set(sizes), reverse=True)

    def test_a_message_that_cannot_fit_does_not_block_the_next(self, heartwood, model):
        def small_window(exchange):
            fits = len(json.dumps(exchange.messages)) < 5000
            (say("Done.") if fits else respond(400, OVERFLOW))(exchange)

        model.script(*[small_window] * 3)
        heartwood.refused("HW-AGENT-014", "--prompt", "row " * 5000, status=1)
        assert len(model.requests) == 1
        assert heartwood.ask(self.TASK)["answer"] == "Done."

    def test_no_output_limit_is_sent_that_could_cause_one(self, heartwood, model):
        model.script(say("Done."))
        heartwood.ask()
        assert {"max_tokens", "max_completion_tokens"}.isdisjoint(model.requests[0].body)
