"""Jobs and provenance in the page, the JSON API, the plain conversation and Python."""

from playwright.sync_api import expect

import heartwood as package
from support.browser import axe
from support.jobs import GATED, start
from support.model import say, terminal
from support.page import button, open_tab, replies, visit
from support.study import write
from support.turns import act, open_gate, wait_at_gate

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_job_is_followed_and_another_is_cancelled(heartwood, model, page):
    start(heartwood, model, f"echo '{MARKUP}'; {GATED}")
    visit(heartwood, page)
    button(page, "Follow or cancel").click()
    panel = page.locator("#panel")
    expect(panel.locator("#job-log")).to_have_text(f"{MARKUP}\nbegun")
    assert axe(page) == []
    model.script(say("It has ended."))
    open_gate(heartwood)
    expect(panel.locator("#job-log")).to_contain_text("through")
    conversation = open_tab(page, "Conversation")
    expect(replies(page).last).to_contain_text("It has ended.")
    expect(button(conversation, "Follow or cancel")).to_have_count(0)

    name = start(heartwood, model, "sleep 600")
    button(open_tab(page, "Jobs"), f"Cancel {name}").click()
    button(page.get_by_role("dialog"), "Cancel the job").click()
    expect(panel).to_contain_text(f"{name} was cancelled by the researcher")


def test_a_file_is_explained_and_reproduced_from_the_changes(heartwood, model, page):
    write(heartwood, "ages.csv", "54\n61\n")
    act(heartwood, model, terminal(f"wc -l < ages.csv > n.txt # {MARKUP}"))
    visit(heartwood, page)
    panel = open_tab(page, "Changes")
    button(panel, "Where it came from: n.txt").click()
    for text in (MARKUP, "Go ahead.", "in the terminal", "ages.csv sha256:"):
        expect(panel).to_contain_text(text)
    button(panel, "Reproduce").click()
    expect(panel.get_by_role("status")).to_contain_text("made the same bytes")
    write(heartwood, "ages.csv", "54\n")
    button(panel, "Reproduce").click()
    expect(panel.get_by_role("status")).to_contain_text("changed since they ran: ages.csv")
    assert axe(page) == []


def test_a_conversation_has_the_same_commands(heartwood, model):
    act(heartwood, model, terminal("echo 1 > 'a b.txt'"))
    name = start(heartwood, model, GATED)
    wait_at_gate(heartwood)
    typed = f"/jobs\n/jobs log\n/jobs cancel {name}\n/why a b.txt\n/reproduce a b.txt\n"
    shown = heartwood.run(typed=typed).stdout
    for text in (f"{name} is running", "│ begun", "was cancelled", "Allowed by", "Reproduced: a b"):
        assert text in shown


def test_python_lists_follows_and_cancels_jobs(heartwood, model, monkeypatch):
    heartwood.adopt(monkeypatch)
    name = start(heartwood, model, GATED)
    session = package.Session(heartwood.project)
    log = session.job_log(name, follow=True)
    assert next(log) == "begun\n"
    assert [(each.name, each.state) for each in session.jobs()] == [(name, "running")]
    assert session.cancel_job(name).state == "cancelled"
    assert list(log) == []
