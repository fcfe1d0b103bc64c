"""The page's screens and panels, in both themes, narrow and by keyboard."""

import shutil

import pytest
from playwright.sync_api import expect

from support.browser import axe
from support.gateway import TOKEN
from support.hosts import leave_owner
from support.model import call, editor, say, terminal
from support.page import (
    button,
    connect,
    facts,
    open_tab,
    replies,
    review,
    send,
    visit,
    wait_for_status,
)
from support.workbench import snapshot

TABS = ["Sessions", "Files", "Changes", "Skills", "Activity", "Settings", "Conversation"]
REPLY = (
    "# Result\n\n| Sex | n |\n|---|--:|\n| F | 12 |\n\n- [x] see [the docs](https://example.org)"
)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("theme", "width"), [("light", 1200), ("dark", 340)])
def test_every_screen_is_accessible_and_fits(fresh, model, new_visitor, theme, width):
    page = new_visitor(color_scheme=theme, viewport={"width": width, "height": 700}).page

    def check():
        assert axe(page) == []
        spill = "e => e.scrollWidth > e.clientWidth"
        assert not any(
            each.evaluate(spill) for each in page.locator("html, #scroller, #panel").all()
        )

    (fresh.project / "a.py").write_text("def f():\n    return 'x' * 2  # twice\n")
    (fresh.project / "t.csv").write_text(",".join(["column"] * 30) + "\n" + "1," * 29 + "1\n")
    edit = editor("str_replace", "a.py", old_str="2 ", new_str="3 ")
    model.script(call(edit, terminal(f"seq 50; echo {'x' * 300}; false")), say(REPLY))
    visit(fresh, page, cwd=fresh.root)
    expect(page.locator("html")).to_have_attribute("data-theme", theme)
    expect(page.get_by_role("heading", name="Choose a project folder")).to_be_visible()
    check()
    button(page, "Use study").click()
    expect(page.get_by_label("Address")).to_be_visible()
    check()
    connect(page, model)
    check()
    send(page, "Change it.")
    expect(button(page, "Allow")).to_be_enabled()
    check()
    button(page, "Allow").click()
    wait_for_status(page, "idle")
    for name in TABS:
        open_tab(page, name)
        check()
    button(page, "Undo last changes").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    check()
    page.keyboard.press("Escape")
    for name, shown in [("a.py", ".hl-keyword"), ("t.csv", "td")]:
        button(open_tab(page, "Files"), name).click()
        expect(page.locator(f"#panel {shown}").first).to_be_visible()
        check()
        button(page, "Project").click()


def test_the_job_can_be_done_by_keyboard_and_enter_never_allows(heartwood, model, page):
    model.script(call(terminal("touch made")), say("Done."))
    visit(heartwood, page)
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    page.keyboard.type("Make it.\n")
    expect(page.get_by_role("heading", name="Review this action")).to_be_focused()
    expect(button(page, "Allow")).to_be_enabled()
    page.keyboard.press("Enter")
    assert heartwood.json("status")["status"] == "waiting-for-review"
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(replies(page)).to_contain_text(["Done."])
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    assert (heartwood.project / "made").exists()


def test_the_links_token_leaves_the_address_and_is_in_no_cookie(heartwood, visitor, new_visitor):
    gateway = visit(heartwood, visitor.page)
    wait_for_status(visitor.page, "idle")
    assert TOKEN not in visitor.page.url
    assert visitor.context.cookies() == []
    visitor.page.reload()
    wait_for_status(visitor.page, "idle")

    stranger = new_visitor().page
    assert stranger.goto(gateway.origin).status == 401
    expect(stranger.get_by_role("alert")).to_contain_text("HW-INGRESS-004")
    assert "study" not in stranger.content()


def test_a_bad_address_is_explained_and_writes_nothing(fresh, model, page):
    visit(fresh, page)
    page.get_by_label("Address").fill("my model")
    page.get_by_label("Model name").fill("scripted")
    button(page, "Confirm and connect").click()
    expect(page.get_by_role("alert")).to_contain_text("HW-SETUP-003")
    expect(page.get_by_label("Model name")).to_have_value("scripted")
    assert snapshot(fresh.project) == {}


def test_a_copied_project_shows_its_endpoint_before_it_is_trusted(heartwood, model, page):
    heartwood.run("stop")
    copy = shutil.copytree(heartwood.project, heartwood.root / "copy")
    visit(heartwood, page, cwd=copy)
    expect(page.get_by_text("settings that you have not confirmed")).to_be_visible()
    expect(page.get_by_label("Address")).to_have_value(model.url)
    heartwood.refused("HW-PROJECT-006", "--prompt", "Hello.", cwd=copy)
    button(page, "Confirm and connect").click()
    wait_for_status(page, "idle")


def test_a_folder_inside_a_project_opens_the_project(heartwood, page):
    (heartwood.project / "results").mkdir()
    gateway = visit(heartwood, page, cwd=heartwood.root)
    expect(
        page.get_by_text("contains the Heartwood project").or_(page.get_by_text("too broad"))
    ).to_be_visible()
    page.goto(f"{gateway.url}&project=study/results")
    wait_for_status(page, "idle")
    assert "project=study&" in page.url


def test_a_project_that_another_host_holds_can_be_taken_over(heartwood, page):
    leave_owner(heartwood, name="node-gone")
    visit(heartwood, page)
    expect(page.get_by_text("on the host node-gone")).to_be_visible()
    button(page, "Take it over").click()
    wait_for_status(page, "idle")
    button(open_tab(page, "Activity"), "The project").click()
    expect(page.get_by_role("listitem").filter(has_text="taken over")).to_contain_text("web")


def test_with_no_sandbox_the_header_and_the_review_say_so(fresh, model, page):
    fresh.env["HEARTWOOD_SANDBOX"] = "none"
    fresh.setup(model.url)
    model.script(call(terminal("true")))
    visit(fresh, page)
    expect(facts(page)).to_contain_text("Sandbox none")
    send(page, "Go.")
    expect(review(page)).to_contain_text("There is no sandbox here")


def test_sessions_are_made_named_opened_and_deleted(heartwood, model, page):
    model.script(say("About ages."), say("About doses."))
    heartwood.ask("Ages?")
    visit(heartwood, page)
    button(open_tab(page, "Sessions"), "New session").click()
    expect(page.get_by_text("What would you like to find out?")).to_be_visible()
    send(page, "Doses?")
    expect(replies(page)).to_contain_text(["About doses."])

    button(open_tab(page, "Sessions"), "Rename Doses?").click()
    page.get_by_role("dialog").get_by_label("Name").fill("<i>Dosing</i>")
    button(page, "Save").click()
    expect(page.locator("#session-name")).to_have_text("<i>Dosing</i>")
    button(page, "Delete <i>Dosing</i>").click()
    button(page, "Delete").click()
    expect(page.locator("#panel li")).to_have_count(1)
    button(page, "Ages?").click()
    expect(replies(page)).to_contain_text(["About ages."])
    assert len(heartwood.json("sessions", "list")["sessions"]) == 1


def test_settings_change_here_or_in_the_terminal_and_the_header_follows(heartwood, page):
    visit(heartwood, page)
    wait_for_status(page, "idle")
    heartwood.run("actions", "set", "auto-approve-low-risk")
    expect(facts(page)).to_contain_text("Review all but low risk")

    open_tab(page, "Settings")
    page.get_by_label("Ask me before every action").check()
    button(page, "Save the review mode").click()
    expect(facts(page)).to_contain_text("Review every action")
    expect(page.get_by_text("Saved.")).to_be_visible()
    page.get_by_label("A host that").fill("example.org")
    button(page, "Allow the host").click()
    expect(button(page, "Revoke")).to_be_visible()
    assert heartwood.json("sandbox", "show")["hosts"] == ["example.org"]
    button(page, "Revoke").click()
    expect(button(page, "Revoke")).to_have_count(0)
    page.get_by_label("A file or folder").fill("/etc")
    button(page, "Add the input").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be an input")
    assert heartwood.json("sandbox", "show")["hosts"] == []


def test_undo_leaves_alone_what_was_edited_since_and_says_so(heartwood, model, page):
    model.script(call(terminal("echo a > a.txt; echo b > b.txt")), say("Done."))
    heartwood.ask()
    heartwood.run("allow")
    (heartwood.project / "b.txt").write_text("mine\n")
    visit(heartwood, page)
    changes = open_tab(page, "Changes")
    expect(changes.locator(".added")).to_have_text(["+a", "+b"])
    button(changes, "Undo last changes").click()
    expect(page.locator("dialog .caution")).to_contain_text("b.txt")
    button(page, "Undo").click()
    expect(changes).to_contain_text("no changes that can still be undone")
    assert not (heartwood.project / "a.txt").exists()
    assert (heartwood.project / "b.txt").read_text() == "mine\n"


def test_changes_that_cannot_be_undone_for_later_work_can_be_kept(heartwood, model, page):
    model.script(call(terminal("echo a > a.txt")), say("Done."))
    heartwood.ask()
    heartwood.run("allow")
    (heartwood.project / "a.txt").write_text("mine\n")
    visit(heartwood, page)
    button(changes := open_tab(page, "Changes"), "Undo last changes").click()
    expect(page.get_by_role("dialog")).to_contain_text("would lose later work")
    button(page, "Keep them").click()
    expect(changes).to_contain_text("no changes that can still be undone")
    assert (heartwood.project / "a.txt").read_text() == "mine\n"


def test_the_record_is_verified_from_the_page(heartwood, model, page):
    model.script(say("Hello."))
    heartwood.ask("A private question.")
    visit(heartwood, page)
    activity = open_tab(page, "Activity")
    expect(activity).to_contain_text("You sent a message")
    expect(activity).not_to_contain_text("private question")
    button(page, "Verify the record").click()
    expect(page.get_by_role("dialog")).to_contain_text("The record is intact")
