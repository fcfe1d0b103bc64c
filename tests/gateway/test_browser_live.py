"""One live session, shared by pages and the terminal, across broken connections."""

import json
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from support import replicas
from support.gateway import Gateway
from support.jupyter import Jupyter
from support.model import Held, call, respond, say, stream, terminal
from support.page import button, facts, open_tab, replies, review, send, visit, wait_for_status
from support.workbench import finish, wait_until

COUNT = terminal("echo ran >> runs.txt")


def test_a_decision_in_the_terminal_appears_in_the_page_and_the_reverse(heartwood, model, page):
    model.script(call(COUNT), say("First done."), call(COUNT), say("Second done."))
    visit(heartwood, page)
    send(page, "Count.")
    expect(review(page)).to_be_visible()
    heartwood.run("allow")
    expect(page.get_by_text("in the terminal")).to_be_visible()
    expect(replies(page)).to_contain_text(["First done."])
    expect(review(page)).to_have_count(0)

    conversation = heartwood.start("--plain")
    conversation.stdin.write(b"Again.\n")
    conversation.stdin.flush()
    expect(page.locator(".message").last).to_contain_text("Again.")
    page.get_by_label("what to do instead").fill("Once is enough.")
    button(page, "Reject").click()
    wait_for_status(page, "idle")
    shown = finish(conversation).stdout
    assert all(text in shown for text in ("Rejected by", "Once is enough.", "Second done."))
    assert (heartwood.project / "runs.txt").read_text() == "ran\n"


def test_clients_that_decide_at_once_run_the_set_once(heartwood, model):
    gateway = Gateway(heartwood)
    for turn in range(1, 6):
        model.script(call(COUNT), say("Done."))
        shown = gateway.command("prompt", text="Count.")["pending"]["id"]
        body = {"command": {"kind": "allow", "set": shown}}
        path = "/api/sessions/session-main/commands"
        with ThreadPoolExecutor() as pool:
            command = pool.submit(heartwood.run, "allow", shown, status=None)
            posts = [pool.submit(gateway.request, "POST", path, body) for _ in range(4)]
        statuses = [command.result().status, *(post.result().status for post in posts)]
        assert sum(status in (0, 200) for status in statuses) == 1
        assert set(statuses) <= {0, 200, 64, 409}
        assert (heartwood.project / "runs.txt").read_text() == "ran\n" * turn


def test_a_reply_streams_and_can_be_guided_paused_and_resumed(heartwood, model, page):
    held = Held(say("never sent"), first="Looking at **ages**")
    model.script(held, say("By sex, then."))
    visit(heartwood, page)
    send(page, "Describe the cohort.")
    expect(page.locator("#draft strong")).to_have_text("ages")
    page.get_by_label("Message", exact=True).fill("Split it by sex.")
    button(page, "Send guidance").click()
    expect(page.locator(".message")).to_have_count(2)
    button(page, "Pause").click()
    wait_for_status(page, "paused")
    expect(page.locator("#draft")).to_be_empty()
    button(page, "Resume").click()
    expect(replies(page)).to_contain_text(["By sex, then."])
    assert "Split it by sex." in json.dumps(model.requests[-1].messages)


def test_a_cut_socket_resumes_by_polling_with_nothing_lost_or_repeated(heartwood, model, page):
    model.script(*(say(f"Answer {number}.") for number in range(4)))
    with Jupyter.like_terra(heartwood) as jupyter, replicas.Terra(jupyter.port) as terra:
        url = f"{terra.origin}{jupyter.base_url}heartwood/?project=study"
        page.goto(url, referer=terra.referer)
        wait_for_status(page, "idle")
        for number in range(4):
            terra.websockets = number < 2
            terra.cut_websockets()
            heartwood.ask(f"Question {number}.")
            expect(replies(page)).to_have_text([f"Agent:Answer {n}." for n in range(number + 1)])
        assert any("/ui/poll" in exchange.target for exchange in terra.exchanges)


def test_an_open_page_does_not_undo_a_stop_and_returns_with_the_service(heartwood, model, page):
    model.script(say("Before."), say("After."))
    visit(heartwood, page)
    send(page, "One.")
    expect(replies(page)).to_have_count(1)
    with page.expect_websocket():
        heartwood.run("stop")
        expect(page.get_by_text("has stopped working on this project")).to_be_visible()
    assert heartwood.service_pid() is None
    heartwood.ask("Two.")
    expect(replies(page)).to_contain_text(["Before.", "After."])
    expect(page.locator("#trouble")).to_be_empty()


def test_a_failure_says_what_to_do_in_the_page_and_can_be_retried(heartwood, model, page):
    model.script(respond(401, {"error": {"message": "no"}}), say("Welcome."))
    visit(heartwood, page)
    send(page, "Hello.")
    expect(page.get_by_role("alert")).to_contain_text("Enter a working key under Settings")
    button(page, "Open Settings").click()
    page.get_by_label("Key, if").fill("sk-typed-in-the-page")
    button(page, "Save the model").click()
    expect(facts(page)).to_contain_text("Key isolated")
    open_tab(page, "Conversation")
    button(page, "Try again").click()
    expect(replies(page)).to_contain_text(["Welcome."])
    assert model.requests[-1].headers["Authorization"] == "Bearer sk-typed-in-the-page"


def test_a_long_session_opens_at_its_end_and_pages_back(heartwood, model, page):
    model.script(*(say(f"Answer {number}.") for number in range(40)))
    gateway = Gateway(heartwood)
    for _ in range(40):
        gateway.command("prompt", text="More.")
    page.goto(gateway.url)
    expect(replies(page).last).to_be_in_viewport()
    assert replies(page).count() < 40
    button(page, "Show earlier messages").click()
    expect(replies(page)).to_have_text([f"Agent:Answer {number}." for number in range(40)])


def test_a_socket_that_is_never_read_holds_no_one_up(heartwood, model):
    text = "word " * 30_000
    model.script(*(stream({"content": text}) for _ in range(40)))
    gateway = Gateway(heartwood)
    gateway.json("GET", "/api/project")
    stalled, reading = gateway.socket(), gateway.socket()
    wait_until(lambda: json.loads(reading.recv())["standing"])
    for _ in range(40):
        gateway.command("prompt", text="More.")
        wait_until(lambda: "word word" in json.loads(reading.recv())["entries"])
    stalled.abort()


def test_the_header_catches_up_with_what_changed_while_the_page_was_away(heartwood, model, page):
    model.script(say("Back."))
    visit(heartwood, page)
    wait_for_status(page, "idle")
    heartwood.run("stop")
    heartwood.run("actions", "set", "auto-approve-low-risk")
    heartwood.ask()
    expect(replies(page)).to_contain_text(["Back."])
    expect(facts(page)).to_contain_text("Review all but low risk")


def test_a_panel_that_follows_the_session_does_not_undo_a_stop(heartwood, model, page):
    model.script(Held(say("never sent")))
    visit(heartwood, page)
    send(page, "Go.")
    wait_for_status(page, "running")
    page.get_by_label("Message", exact=True).fill("Not sent yet.")
    open_tab(page, "Sessions")
    heartwood.run("stop")
    expect(page.locator("#trouble")).to_contain_text("has stopped working")
    with page.expect_websocket():
        pass
    assert heartwood.service_pid() is None
    button(page, "Start it again").click()
    wait_for_status(page, "paused")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Not sent yet.")


def test_what_is_being_typed_moves_into_a_card_and_back(heartwood, model, page):
    held = Held(call(COUNT))
    model.script(held, say("Done."))
    visit(heartwood, page)
    send(page, "Count.")
    expect(button(page, "Pause")).to_be_visible()
    expect(page.get_by_label("Message", exact=True)).to_have_value("")
    page.keyboard.type("do not ")
    held.release()
    expect(page.get_by_label("what to do instead")).to_be_focused()
    page.keyboard.type("delete")
    button(page, "Allow").click()
    wait_for_status(page, "idle")
    expect(page.get_by_label("Message", exact=True)).to_have_value("do not delete")
