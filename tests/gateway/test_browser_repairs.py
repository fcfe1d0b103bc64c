"""Repairs in the page."""

from playwright.sync_api import expect

from support.browser import axe
from support.model import Held, say
from support.page import button, open_tab, visit
from support.repair import ADD_TEST, BUGGY, FIX, FIXED, SCRIPT, attempt, plant_bug, traceback, turns

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_amber_error_is_approved_reviewed_and_applied(heartwood, model, page):
    study = plant_bug(heartwood)
    attempt(study, model, error=traceback("OSError"), status=64)
    repair = attempt(study, model, error=traceback("ValueError", MARKUP))["id"]
    visit(study, page)
    panel = open_tab(page, "Repairs")
    expect(panel.get_by_label(repair, exact=True)).to_contain_text(MARKUP)

    held = Held(say("Too late."))
    model.script(held)
    button(panel, "Approve an attempt").click()
    assert held.reached.wait(60)
    button(panel, "Stop").click()
    expect(panel).to_contain_text("stopped before it finished")

    model.script(*turns([ADD_TEST], [FIX]))
    button(panel, "Approve an attempt").click()
    for text in ("Ready for review", 'if row["person_id"] in died', "scripted at http://127.0.0.1"):
        expect(panel).to_contain_text(text)
    assert axe(page) == []
    assert (study.project / SCRIPT).read_text() == BUGGY
    button(panel, "Apply this fix").click()
    expect(panel).to_contain_text("Applied")
    assert (study.project / SCRIPT).read_text() == FIXED
