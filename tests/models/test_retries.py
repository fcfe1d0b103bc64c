"""A passing fault is tried again: a bounded number of times, in sight, and no sooner than asked."""

import itertools
import socket
import time
from email.utils import formatdate

import pytest

from support.model import call, respond, say, terminal
from support.providers import Messages, Responses
from support.providers.fixtures import entries, only, recorded
from support.providers.script import Reply, failure, failure_in_stream
from support.screen import YOU, Screen
from support.workbench import finish, wait_until

EVENTS = {"Content-Type": "text/event-stream; charset=utf-8"}


def busy(retry_after=0, status=429):
    headers = {"Content-Type": "application/json", "Retry-After": str(retry_after)}
    return respond(status, {"error": {"message": "Slow down."}}, headers)


def gaps(model):
    return [b.received_at - a.received_at for a, b in itertools.pairwise(model.requests)]


def waits(heartwood):
    return [entry["wait_ms"] for entry in entries(heartwood, "retry")]


def test_three_retries_wait_twice_as_long_each_time_and_then_the_turn_fails(heartwood, model):
    model.script(*[respond(500, {})] * 4, busy(), say("Done."))
    heartwood.refused("HW-AGENT-011", "--prompt", "Go.", status=1)
    assert waits(heartwood) == [500, 1000, 2000]
    assert all(gap >= least for gap, least in zip(gaps(model), [0.5, 1, 2], strict=True))
    assert len({request.raw for request in model.requests}) == 1
    assert heartwood.json("resume")["answer"] == "Done."


@pytest.mark.parametrize("retries", [0, 1])
def test_the_bound_is_a_setting(heartwood, model, retries):
    heartwood.limit(model_retries=retries)
    model.script(*[busy()] * 10)
    heartwood.refused("HW-AGENT-009", "--prompt", "Go.", status=1)
    assert (len(model.requests), len(waits(heartwood))) == (retries + 1, retries)


def test_each_request_has_its_own_retries_and_no_action_runs_again(heartwood, model):
    heartwood.limit(model_retries=1)
    heartwood.run("actions", "set", "auto-approve-low-risk")
    model.script(busy(), call(terminal("echo ran >> notes")), busy(), say("Done."))
    assert heartwood.ask()["answer"] == "Done."
    assert (heartwood.project / "notes").read_text() == "ran\n"


def test_each_wait_is_shown_and_recorded_and_so_is_each_request(heartwood, model):
    model.script(busy(), busy(status=503), say("Done."))
    view = heartwood.ask()
    assert (view["status"], view["error"]) == ("idle", None)
    first, second = entries(heartwood, "retry")
    assert [entry["error"]["code"] for entry in (first, second)] == ["HW-AGENT-009", "HW-AGENT-011"]
    assert first["attempt"] + 1 == second["attempt"] <= second["attempts"]
    assert "again" in heartwood.run("replay").stdout
    assert len(recorded(heartwood, "model_call.retried")) == 2
    assert len(recorded(heartwood, "model_call.decision.recorded")) == 3


class TestRetryAfter:
    def test_in_seconds(self, heartwood, model):
        model.script(busy(1), say("Done."))
        assert heartwood.ask()["answer"] == "Done."
        assert gaps(model)[0] >= 1
        assert waits(heartwood) == [1000]

    def test_as_a_date(self, heartwood, model):
        times = []

        def not_before(exchange):
            times.append(int(time.time()) + 2)
            busy(formatdate(times[0], usegmt=True), status=503)(exchange)

        def answer(exchange):
            times.append(time.time())
            say("Done.")(exchange)

        model.script(not_before, answer)
        assert heartwood.ask()["answer"] == "Done."
        assert times[1] >= times[0]

    @pytest.mark.parametrize("value", ["NaN", formatdate(0, usegmt=True)])
    def test_nonsense_or_a_past_date_asks_for_no_longer_wait(self, heartwood, model, value):
        model.script(busy(value), say("Done."))
        assert heartwood.ask()["answer"] == "Done."
        assert waits(heartwood) in ([0], [500])

    @pytest.mark.parametrize("value", [121, "9" * 30, formatdate(2**33, usegmt=True)])
    def test_over_two_minutes_fails_at_once(self, heartwood, model, value):
        model.script(busy(value), say("Never sent."))
        heartwood.refused("HW-AGENT-009", "--prompt", "Go.", status=1)
        assert (len(model.requests), waits(heartwood)) == (1, [])


class TestInterruption:
    def test_a_pause_ends_the_wait(self, heartwood, model):
        model.script(busy(110), say("Done."))
        asking = heartwood.start("--json", "--prompt", "Go.")
        wait_until(lambda: model.requests and waits(heartwood))
        assert heartwood.json("status")["status"] == "running"
        assert heartwood.json("pause")["status"] == finish(asking).json["status"] == "paused"
        assert len(model.requests) == 1
        assert heartwood.json("resume")["answer"] == "Done."

    def test_the_terminal_shows_the_wait_and_ctrl_c_ends_it(self, heartwood, model):
        model.script(busy(110), say("It is done."))
        screen = Screen(heartwood)
        screen.answer(YOU, "Go.")
        screen.see("110")
        screen.child.sendintr()
        assert "Paused." in screen.answer(YOU, "/resume")
        assert "It is done." in screen.see(YOU)
        screen.child.close(force=True)


class TestWhatIsRetried:
    def test_an_overloaded_provider(self, fresh, provider):
        provider.script(failure(529 if provider.api == "messages" else 503), Reply("Done."))
        assert fresh.ask()["answer"] == "Done."
        assert waits(fresh) == [500]

    @only(Responses, Messages)
    @pytest.mark.parametrize("end", [None, failure_in_stream()], ids=["cut-off", "error"])
    def test_a_broken_reply_leaves_nothing_behind(self, fresh, provider, end):
        provider.script(Reply("First I will", terminal("ls")).interrupted(end), Reply("Done."))
        view = fresh.ask()
        assert (view["answer"], view["actions"]) == ("Done.", [])
        assert provider.requests[1].body == provider.requests[0].body
        assert "First I will" not in fresh.run("replay").stdout

    @pytest.mark.parametrize(
        "fault",
        [
            respond(200, b"", EVENTS),
            respond(200, b': keep-alive\n\ndata: {"choi', EVENTS),
            respond(200, b'{"choi', {"Content-Type": "application/json", "Content-Length": "99"}),
        ],
        ids=["headers-only", "half-an-event", "half-a-document"],
    )
    def test_a_reply_that_breaks_before_its_first_word(self, heartwood, model, fault):
        model.script(fault, say("Done."))
        assert heartwood.ask()["answer"] == "Done."
        assert waits(heartwood) == [500]

    def test_a_failed_connection(self, fresh):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            fresh.setup(f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
            fresh.limit(model_retries=1)
            fresh.refused("HW-AGENT-011", "--prompt", "Go.", status=1)
        assert waits(fresh) == [500]


class TestWhatIsNot:
    @pytest.mark.parametrize(
        ("fault", "code"),
        [
            (busy(status=400), "HW-AGENT-010"),
            (busy(status=401), "HW-CREDENTIAL-001"),
            (busy(status=404), "HW-AGENT-010"),
            (respond(200, b"<html></html>"), "HW-AGENT-012"),
            (respond(200, b"data: [DONE]\n\n", EVENTS), "HW-AGENT-012"),
            (respond(200, {"status": "ok"}, EVENTS), "HW-AGENT-012"),
        ],
        ids=["400", "401", "404", "nonsense", "other-events", "other-document"],
    )
    def test_a_fault_that_waiting_cannot_mend(self, heartwood, model, fault, code):
        model.script(fault, say("Never sent."))
        heartwood.refused(code, "--prompt", "Go.", status=1)
        assert (len(model.requests), waits(heartwood)) == (1, [])

    @pytest.mark.parametrize(
        ("provider", "fault"),
        [
            (
                Responses,
                failure(429, "You exceeded your current quota.", code="insufficient_quota"),
            ),
            (Messages, failure(400, "Your credit balance is too low to access the Anthropic API.")),
            (Messages, failure(402, "There is an issue with your billing.")),
        ],
        ids=["openai", "anthropic-400", "anthropic-402"],
        indirect=["provider"],
    )
    def test_an_account_that_is_out_of_credit(self, fresh, provider, fault):
        provider.script(fault, Reply("Never sent."))
        fresh.refused("HW-AGENT-009", "--prompt", "Go.", status=1)
        assert (len(provider.requests), waits(fresh)) == (1, [])
