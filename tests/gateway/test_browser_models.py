"""Choosing, testing and revoking a model in the page, and seeing its retries and its plan."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from support import bus as dbus
from support.browser import axe
from support.keyring import Keyring
from support.model import CONFIRM, Held, call, respond, say
from support.page import button, facts, open_tab, replies, send, visit, wait_for_status
from support.routes import (
    STANFORD,
    ListedModel,
    assert_keyless,
    key_of,
    places_holding,
    route,
    set_routes,
)
from support.workbench import CANARY_KEY, snapshot

pytestmark = [pytest.mark.timeout(300), pytest.mark.usefixtures("nothing_leaves")]

ECHO = {"error": {"message": f"Incorrect API key provided: {CANARY_KEY}"}}
STORED = """async () => JSON.stringify([
    {...localStorage}, {...sessionStorage}, document.cookie, history.state,
    await indexedDB.databases(), [...document.querySelectorAll("input")].map(each => each.value),
])"""


def service(page):
    return page.get_by_role("combobox", name="Service")


def choose(page, source):
    service(page).select_option(index=choices(page).index(source))


def choices(page):
    return service(page).evaluate("select => [...select.options].map(each => each.dataset.source)")


def key_field(page):
    return page.locator("input[type=password]")


def suggestions(page):
    return page.locator(f"#{page.get_by_label('Model name').get_attribute('list')} option")


def connect_named(page):
    choose(page, STANFORD)
    key_field(page).fill(CANARY_KEY)
    page.get_by_label("Model name").fill("scripted")
    button(page, "Confirm and connect").click()
    expect(facts(page)).to_contain_text("Model scripted")


def test_from_choosing_a_service_to_forgetting_its_key(fresh, model, visitor):
    page, shown = visitor.page, []

    def look():
        assert axe(page) == []
        shown.append(page.content())

    set_routes(fresh, [route(model)], unlisted="loopback")
    gateway = visit(fresh, page)
    assert sorted(choices(page)) == ["custom", "heartwood", STANFORD]
    choose(page, STANFORD)
    key_field(page).fill(CANARY_KEY)
    listing, model.list_models = model.list_models, respond(401, ECHO)
    button(page, "List models").click()
    expect(page.get_by_text("HW-AGENT-008")).to_be_visible()
    look()
    model.list_models = listing
    button(page, "List models").click()
    expect(suggestions(page)).to_have_count(len(model.NAMES))
    assert suggestions(page).evaluate_all("all => all.map(each => each.value)") == [*model.NAMES]
    expect(page.get_by_text("HW-AGENT-008")).to_have_count(0)
    assert snapshot(fresh.project) == {}
    look()
    connect_named(page)
    expect(facts(page)).to_contain_text("Key isolated")

    model.script(say(f"Your key is {CANARY_KEY}."), respond(400, ECHO))
    send(page, "Hello.")
    expect(replies(page)).to_contain_text("Your key is [key removed].")
    wait_for_status(page, "idle")
    send(page, "Again.")
    wait_for_status(page, "failed")
    look()

    settings = open_tab(page, "Settings")
    model.script(respond(401, ECHO), call(CONFIRM, text=CANARY_KEY))
    button(settings, "Test the model").click()
    expect(settings).to_contain_text("HW-AGENT-008")
    look()
    button(settings, "Test the model").click()
    expect(settings).to_contain_text("The saved model answers")
    expect(settings).not_to_contain_text("HW-AGENT-008")
    assert set(map(key_of, model.listings + model.requests)) == {CANARY_KEY}
    shown.append(page.evaluate(STORED))

    button(settings, "Forget the key").click()
    expect(facts(page)).not_to_contain_text("Key isolated")
    look()
    assert_keyless(fresh, model)
    expect(open_tab(page, "Activity")).to_contain_text("Export the audit record")
    look()
    seen = [shown, visitor.requests, visitor.errors, visitor.context.storage_state(), page.url]
    assert places_holding(fresh, CANARY_KEY, seen, gateway.stop()) == []


def test_a_key_typed_for_one_service_is_not_sent_to_the_next(fresh, model, page):
    with closing(ListedModel()) as other:
        set_routes(fresh, [route(model)], unlisted="loopback")
        visit(fresh, page)
        choose(page, STANFORD)
        key_field(page).fill(CANARY_KEY)
        button(page, "List models").click()
        expect(suggestions(page)).to_have_count(len(model.NAMES))
        choose(page, "custom")
        expect(suggestions(page)).to_have_count(0)
        page.get_by_label("Address").fill(other.url)
        button(page, "List models").click()
        expect(suggestions(page)).to_have_count(len(other.NAMES))
        assert list(map(key_of, model.listings + other.listings)) == [CANARY_KEY, None]


def test_a_key_is_saved_only_when_that_is_asked_for(fresh, model, page):
    with closing(dbus.Bus()) as bus, closing(Keyring(bus)) as keyring:
        fresh.env[dbus.VARIABLE] = bus.address
        set_routes(fresh, [route(model)])
        visit(fresh, page)
        connect_named(page)
        assert keyring.calls == []
        settings = open_tab(page, "Settings")
        key_field(settings).fill(CANARY_KEY)
        settings.get_by_role("checkbox", name="keyring").check()
        with page.expect_response("**/api/project/setup*"):
            button(settings, "Save the model").click()
        assert keyring.secrets == [CANARY_KEY]


def test_saving_is_not_offered_without_a_session_bus(fresh, model, page):
    set_routes(fresh, [route(model)])
    visit(fresh, page)
    expect(key_field(page)).to_be_visible()
    expect(page.get_by_role("checkbox", name="keyring")).to_be_hidden()


def test_a_retry_and_the_plan_are_shown_as_they_happen(heartwood, model, page):
    def plan(*statuses):
        titles = ["Load the cohort", "Fit the <b>model</b>", "Write it up"]
        tasks = [{"title": t, "status": s} for t, s in zip(titles, statuses, strict=True)]
        return call(("task_tracker", {"command": "plan", "task_list": tasks}))

    held = Held(say("Finished."))
    busy = respond(429, b"{}", {"Retry-After": "100"})
    model.script(plan("in_progress", "todo", "todo"), busy, plan("done", "in_progress", "todo"))
    model.script(held)
    visit(heartwood, page)
    send(page, "Fit it.")
    expect(page.get_by_text("Fit the <b>model</b>").last).to_be_visible()
    expect(page.locator("#conversation")).to_contain_text("again in 100")
    assert axe(page) == []
    button(page, "Pause").click()
    wait_for_status(page, "paused")
    button(page, "Resume").click()
    assert held.reached.wait(20)
    held.release()
    expect(replies(page).last).to_contain_text("Finished.")
    page.reload()
    first = page.get_by_role("listitem").filter(has_text="Load the cohort").last
    expect(first).to_contain_text("done", ignore_case=True)
