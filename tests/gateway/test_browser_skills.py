"""Reviewing, installing and using a Skill in the page, and asking a specialist."""

from playwright.sync_api import expect

from support.browser import axe
from support.model import call, say
from support.page import button, open_tab, send, visit, wait_for_status
from support.skills import NAME, assert_nothing_is_installed, digest, installed, put, skill
from support.study import exported, payloads

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_signed_skill_is_declined_installed_used_and_revoked(heartwood, model, repository, page):
    visit(heartwood, page)
    panel, dialog = open_tab(page, "Skills"), page.get_by_role("dialog")
    button(panel, f"Review {NAME}").click()
    for text in ("signed by lab", "reads health data", "csv, omop-cdm", digest(skill())):
        expect(dialog).to_contain_text(text)
    assert axe(page) == []
    button(dialog, "Do not install").click()
    expect(dialog).to_be_hidden()
    assert_nothing_is_installed(heartwood)
    button(panel, f"Review {NAME}").click()
    button(dialog, "Install").click()
    expect(button(panel, f"Remove {NAME}")).to_be_visible()
    record = exported(heartwood, "--project")
    for kind in ("skill.declined", "skill.installed"):
        assert payloads(record, kind)[0]["actor"]["interface"] == "web"

    model.script(call(("invoke_skill", {"name": NAME})), say("Loaded."), say("It is gone."))
    conversation = open_tab(page, "Conversation")
    send(page, "Count.")
    expect(conversation).to_contain_text(f"Loaded the Skill {NAME}")
    wait_for_status(page, "idle")
    repository.revoke(MARKUP)
    send(page, "Again.")
    expect(conversation.get_by_role("alert")).to_contain_text(f"revoked by its publisher: {MARKUP}")
    button(open_tab(page, "Skills"), f"Remove {NAME}").click()
    expect(button(panel, f"Remove {NAME}")).to_be_hidden()
    assert_nothing_is_installed(heartwood)


def test_a_local_skill_is_text_and_only_what_was_shown_is_installed(heartwood, page):
    put(heartwood.project / NAME, skill(body=MARKUP) | {"<b>.md": b""})
    visit(heartwood, page)
    panel, dialog = open_tab(page, "Skills"), page.get_by_role("dialog")
    panel.get_by_label("The folder that holds").fill(NAME)
    button(panel, "Review it").click()
    for text in ("Unreviewed", MARKUP, "<b>.md"):
        expect(dialog).to_contain_text(text)
    put(heartwood.project / NAME, skill(body="Something else."))
    button(dialog, "Install").click()
    expect(dialog.get_by_role("alert")).to_contain_text("HW-SKILL-008")
    assert_nothing_is_installed(heartwood)
    page.keyboard.press("Escape")
    button(panel, "Review it").click()
    button(dialog, "Install").click()
    expect(button(panel, f"Remove {NAME}")).to_be_visible()
    assert installed(heartwood)[NAME]["origin"] == "local"


def test_a_specialist_answers_in_the_conversation_with_its_usage(heartwood, model, page):
    model.script(say(f"Use **Welch's** test. {MARKUP}"))
    visit(heartwood, page)
    panel = open_tab(page, "Skills")
    panel.get_by_label("Statistics reviewer").check()
    panel.get_by_label("Your question").fill("Is a t-test right?")
    button(panel, "Ask").click()
    opinion = page.locator(".opinion")
    expect(opinion).to_be_visible()
    expect(opinion).to_contain_text("Statistics reviewer · 10 tokens sent, 5 received")
    expect(opinion.locator("img")).to_have_count(0)
    assert axe(page) == []
