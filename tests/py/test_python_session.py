"""`heartwood.Session`, in a script."""

import os
import signal
import subprocess
import sys
import threading

import pytest

import heartwood as api
from support.model import Held, call, editor, respond, say, terminal
from support.study import exported, payloads
from support.turns import allow, propose
from support.workbench import wait_until


@pytest.fixture
def session(heartwood, monkeypatch):
    heartwood.adopt(monkeypatch)
    monkeypatch.chdir(heartwood.project)
    with api.Session() as session:
        yield session


def test_it_asks_rejects_and_allows_in_the_session_that_the_terminal_sees(
    session, heartwood, model
):
    model.script(
        call(terminal("rm -r .")), call(editor("create", "a.txt", file_text="A\n")), say("Made.")
    )
    view = session.ask("Make it.")
    (action,) = view.pending.actions
    assert (view.status, action.tool, action.arguments) == (
        "waiting-for-review",
        "terminal",
        {"command": "rm -r ."},
    )
    assert view.pending.id == heartwood.json("status")["pending"]["id"]
    assert "+A" in session.reject("Remove nothing").pending.actions[0].diff
    assert "Remove nothing" in model.requests[-1].tool_results[0]
    view = session.allow()
    assert (view.status, view.answer, view.pending, view.error) == ("idle", "Made.", None, None)
    assert [action.state for action in view.actions] == ["rejected", "succeeded"]
    assert (heartwood.project / "a.txt").read_text() == "A\n"
    kinds = [entry["kind"] for entry in heartwood.json("replay")["transcript"]]
    assert [entry.kind for entry in session.transcript()] == kinds
    decisions = payloads(exported(heartwood), "confirmation.resolved")
    assert {decision["actor"]["interface"] for decision in decisions} == {"python"}


def test_it_allows_only_the_set_that_it_was_given(session, heartwood, model):
    model.script(call(terminal("true")), call(terminal("touch unseen")))
    session.ask("Go.")
    heartwood.run("allow")
    with pytest.raises(api.HeartwoodError, match="HW-AGENT-005"):
        session.allow()
    assert not (heartwood.project / "unseen").exists()
    model.script(say("Done."))
    assert session.allow(session.view().pending.id).status == "idle"
    propose(heartwood, model, terminal("touch late"))
    for decide in (session.allow, session.reject):
        with pytest.raises(api.HeartwoodError, match="HW-AGENT-005"):
            decide()
    assert session.view().status == "waiting-for-review"


def test_refusals_are_raised_with_their_codes_and_a_failed_turn_is_a_view(
    session, heartwood, model
):
    (other := heartwood.root / "other").mkdir()
    for code, attempt in [
        ("HW-SESSION-001", lambda: session.ask(" ")),
        ("HW-SESSION-001", lambda: session.ask(5)),
        ("HW-SESSION-001", lambda: session.consult("astrologer", "Well?")),
        ("HW-SESSION-001", lambda: api.Session(session_id="../x")),
        ("HW-SESSION-001", lambda: api.Session("absent")),
        ("HW-PROJECT-002", lambda: api.Session(other).ask("Hello.")),
        ("HW-AGENT-005", session.allow),
    ]:
        with pytest.raises(api.HeartwoodError) as refusal:
            attempt()
        assert (refusal.value.code, bool(refusal.value.hint)) == (code, True)
    assert list(other.iterdir()) == []
    model.script(respond(401, {"error": {"message": "No"}}), say("Yes."))
    view = session.ask("Hello.")
    assert (view.status, view.error.code) == ("failed", "HW-CREDENTIAL-001")
    assert session.resume().answer == "Yes."


def test_a_reply_streams_while_other_threads_run(session, model):
    pieces, entries = [], []
    model.script(held := Held(say("thé rest."), first="Naïve start, "))
    threading.Thread(target=lambda: wait_until(lambda: pieces) and held.release()).start()
    view = api.Session(on_text=pieces.append, on_entry=entries.append).ask("Go.")
    assert (pieces[0], "".join(pieces)) == ("Naïve start,", view.answer)
    assert [entry.kind for entry in entries] == ["reply"]


def test_it_watches_what_another_interface_does(session, heartwood, model):
    steps = session.watch()
    propose(heartwood, model, terminal("echo seen"))
    allow(heartwood, model)
    result = next(entry for entry in steps if entry.kind == "result")
    assert result.details["output"].startswith("seen")


def test_an_interrupt_pauses_the_agent(heartwood, model):
    model.script(held := Held(say("Never.")))
    script = [sys.executable, "-c", "import heartwood; heartwood.Session().ask('Go.')"]
    with subprocess.Popen(
        script, cwd=heartwood.project, env=heartwood.env, stderr=subprocess.PIPE
    ) as python:
        assert held.reached.wait(20)
        os.kill(python.pid, signal.SIGINT)
        assert b"KeyboardInterrupt" in python.stderr.read()
    assert held.abandoned.wait(20)
    assert heartwood.json("status")["status"] == "paused"


def test_a_view_shows_what_a_model_wrote_as_text(session, model):
    markup = "<img src=x onerror=alert(1)>\x1b[2K\u202e"
    model.script(
        call(terminal(f"echo '{markup}'"), editor("create", "<b>", file_text=markup), text=markup)
    )
    view = session.ask("Go.")
    for shown in (str(view), view._repr_html_()):
        assert not {"\x1b", "\u202e"} & set(shown)
    assert view._repr_html_().count("&lt;img src=x onerror=alert(1)&gt;&lt;ESC&gt;") == 3
    assert "<img" not in view._repr_html_()
    assert "Create &lt;b&gt;" in view._repr_html_()


def test_a_message_of_any_size_is_refused_for_its_size(tier, session):
    for size in (2 << 20, 200 << 20):
        with pytest.raises(api.HeartwoodError, match="over 1 MiB"):
            session.ask("x" * size)
