"""Specialists: one bounded request with no tools, on the session's route and on its record."""

import json

import pytest

from heartwood import Session, skills
from support.model import Held, call, respond, say, stream, terminal
from support.study import exported, payloads
from support.turns import propose
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish

CONSULT = ("specialists", "consult", "statistics", "Is a t-test right?")


def consult(question="Is it sound?", specialist="cohort-reviewer"):
    return "consult_specialist", {"specialist": specialist, "question": question}


def test_there_are_five_and_each_has_instructions_of_its_own(heartwood, model):
    names = [each["id"] for each in heartwood.json("specialists", cwd="/")["specialists"]]
    assert names == [each.id for each in skills.specialists()]
    for name in names:
        model.script(say("Fine."))
        heartwood.run("specialists", "consult", name, "Well?")
    assert len({request.messages[0]["content"] for request in model.requests}) == 5
    heartwood.refused("HW-USAGE-001", "specialists", "consult", "oracle", "Well?", status=2)


@pytest.mark.parametrize("mode", ["auto", "text"])
def test_the_researcher_asks_and_the_agent_then_knows_the_answer(fresh, model, mode):
    fresh.setup(model.url, "--tool-calls", mode)
    model.script(say("The means are 3 and 4."), say("Use Welch's."), say("I will."))
    fresh.ask("Compare the groups.")
    shown = fresh.run(*CONSULT).stdout
    assert shown.count("Use Welch's.") == 1
    assert all(text in shown for text in ("Statistics reviewer", "10 sent", "5 received"))
    request = model.requests[-1]
    system, question = (message["content"] for message in request.messages)
    assert ("tools" in request.body, "file_editor" in system) == (False, False)
    assert all(text in question for text in ("Compare the groups.", "3 and 4", "t-test"))

    view = fresh.json("status")
    assert (view["status"], view["answer"]) == ("idle", "Use Welch's.")
    assert [view["usage"][purpose]["requests"] for purpose in ("turn", "specialist")] == [1, 1]
    record = exported(fresh)
    assert payloads(record, "model_call.decision.recorded")[-1]["purpose"] == "specialist"
    assert payloads(record, "specialist.answered")[0]["usage"]["prompt_tokens"] == 10
    assert not any(text in record for text in (b"t-test", b"Welch"))
    assert fresh.json("audit", "report")["routes"][0]["prompt_tokens"] == 20
    fresh.ask("Do that.")
    assert {"role": "assistant", "content": "Use Welch's."} in model.requests[-1].messages


def test_the_agent_asks_after_its_actions_have_run(heartwood, model):
    propose(heartwood, model, consult(), terminal("echo 412 people"))
    model.script(say("Check the index date."), say("Done."))
    assert heartwood.json("allow")["answer"] == "Done."
    assert "Result: 412 people" in model.requests[1].messages[-1]["content"]
    assert model.requests[2].tool_results[0] == "Check the index date."


def test_whatever_it_calls_is_not_even_proposed(heartwood, model):
    written = '<tool_call>{"name": "terminal", "arguments": {"command": "touch ran"}}</tool_call>'
    model.script(call(terminal("touch ran")), say(written))
    for _ in range(2):
        view = heartwood.json(*CONSULT)
        assert (view["status"], view["actions"]) == ("idle", [])


def test_a_turn_has_five_consultations(heartwood, model):
    model.script(call(*(consult(f"Number {n}?") for n in range(7))), *[say("Fine.")] * 6)
    assert heartwood.ask()["usage"]["specialist"]["requests"] == 5
    assert ["not asked" in told for told in model.requests[-1].tool_results] == [0] * 5 + [1] * 2


def test_question_context_and_answer_are_bounded(heartwood, model):
    heartwood.refused("HW-SESSION-001", "specialists", "consult", "cohort", "x" * 4001)
    for number in range(10):
        model.script(say("Noted."))
        heartwood.ask(f"Part {number}: " + "words " * 3000)
    endless = Held(say("Never."), first="on and " * 3000)
    model.script(endless)
    answer = heartwood.json(*CONSULT)["answer"]
    assert (len(answer) < 16_100, answer.endswith("cut off at its limit.]")) == (True, True)
    assert endless.abandoned.wait(20)
    shown = model.requests[-1].messages[-1]["content"]
    assert (len(shown) < 24_200, "Part 9" in shown, "Part 0" in shown) == (True, True, False)


def test_a_malformed_call_is_told_how_to_do_better(heartwood, model):
    model.script(call(consult(specialist="oracle"), consult("x" * 4001)), say("Sorry."))
    heartwood.ask()
    unknown, long = model.requests[-1].tool_results
    assert ("research-planner" in unknown, "4,000" in long) == (True, True)


def test_it_counts_against_the_budget(heartwood, model):
    heartwood.limit(session_tokens=15)
    model.script(say("Fine."))
    heartwood.run(*CONSULT)
    heartwood.refused("HW-AGENT-015", *CONSULT, status=1)
    assert len(model.requests) == 1


def test_it_waits_for_the_turn_to_end(heartwood, model):
    propose(heartwood, model, terminal("true"))
    heartwood.refused("HW-AGENT-005", *CONSULT)


def test_after_a_failure_it_is_resumed_or_dropped(heartwood, model):
    heartwood.limit(model_retries=0)
    fault = respond(500, {"error": {"message": "down"}})
    model.script(fault, say("Fine."), call(consult()), fault, say("Moved on."))
    heartwood.refused("HW-AGENT-011", *CONSULT, status=1)
    assert heartwood.json("resume")["answer"] == "Fine."
    heartwood.refused("HW-AGENT-011", "--prompt", "Go.", status=1)
    assert heartwood.ask("Never mind.")["answer"] == "Moved on."
    assert "not asked" in model.requests[-1].tool_results[-1]


def test_after_an_overflow_it_is_asked_again_with_less(heartwood, model):
    overflow = respond(400, {"error": {"code": "context_length_exceeded", "message": "Too long"}})
    model.script(call(consult(), text="words " * 900), overflow, say("Fine."), say("Done."))
    assert heartwood.ask()["answer"] == "Done."
    first, second = (len(json.dumps(request.messages)) for request in model.requests[1:3])
    assert second < first
    assert "Fine." in heartwood.run("replay").stdout


def test_a_pause_ends_the_request(heartwood, model):
    model.script(held := Held(say("Never.")))
    asking = heartwood.start("--json", *CONSULT)
    assert held.reached.wait(20)
    heartwood.run("pause")
    assert finish(asking).json["status"] == "paused"
    assert held.abandoned.wait(20)


def test_the_key_is_kept_out_of_question_and_answer(heartwood, model, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, CANARY_KEY)
    heartwood.adopt(monkeypatch)
    model.script(stream({"content": f"It is {CANARY_KEY}."}))
    with Session(heartwood.project) as session:
        answer = session.consult("cohort-reviewer", f"-Is {CANARY_KEY} a key?").answer
    assert answer.startswith("It is ")
    assert CANARY_KEY not in answer + json.dumps(model.requests[0].messages)
