"""The tile and its panel, in Chromium, on real JupyterLab and the installed wheel."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import choose_theme, editor, open_lab, open_panel, panel, tell_lab, tiles
from support.jupyter import Jupyter
from support.model import call, say, terminal
from support.replicas import Terra


@pytest.fixture
def jupyter(heartwood):
    with Jupyter(heartwood) as jupyter:
        yield jupyter


def project_of(frame):
    return parse_qs(urlsplit(frame.url).query)["project"]


def tab(page, label):
    return page.locator("#jp-main-dock-panel .lm-TabBar-tabLabel").get_by_text(label, exact=True)


def test_one_tile_with_an_icon_opens_a_panel_on_the_current_folder(page, jupyter):
    open_lab(page, jupyter, folder="study")
    # The proxy's own tile arrives later than ours, and must have arrived to be missed.
    expect(page.locator(".jp-LauncherCard", has_text="Heartwood")).to_have_count(2)
    expect(tiles(page)).to_have_count(1)
    assert tiles(page).locator("img").evaluate("icon => icon.decode().then(() => true)")

    frame = open_panel(page)
    assert project_of(frame) == ["study"]
    assert frame.title() == "Heartwood"
    expect(tab(page, "Heartwood: study")).to_be_visible()
    assert page.context.pages == [page]


def test_the_panel_follows_the_theme_and_comes_back_after_a_reload(page, jupyter):
    open_lab(page, jupyter, folder="study")
    root = open_panel(page).locator("html")
    expect(root).to_have_attribute("data-theme", "light")
    choose_theme(page, "JupyterLab Dark")
    expect(root).to_have_attribute("data-theme", "dark")

    def is_saved(_):
        return "heartwood:" in jupyter.request("lab/api/workspaces/default").text

    if not is_saved(None):
        page.context.wait_for_event("response", is_saved)
    page.goto(jupyter.url + "lab")
    assert project_of(panel(page)) == ["study"]
    expect(panel(page).locator("html")).to_have_attribute("data-theme", "dark")


def test_a_changed_file_opens_in_the_editor_as_it_is_now(page, jupyter, heartwood, model):
    model.script(call(terminal("echo ages = 40 > 'cohort #1.py'")), say("Done."))
    heartwood.ask()
    heartwood.run("allow")
    open_lab(page, jupyter, folder="study")
    frame = open_panel(page)
    frame.get_by_role("button", name="Open in JupyterLab: cohort #1.py").click()
    expect(editor(page)).to_contain_text("ages = 40")

    (heartwood.project / "cohort #1.py").write_text("ages = 70\n")
    tell_lab(frame, "open", path="study/cohort #1.py")
    expect(editor(page)).to_contain_text("ages = 70")

    # What the researcher has typed and not saved is never thrown away.
    editor(page).click()
    page.keyboard.type("mine = 1")
    (heartwood.project / "report.html").write_text("<h1>Report</h1>")
    tell_lab(frame, "open", path="study/cohort #1.py")
    tell_lab(frame, "open", path="study/report.html")
    expect(editor(page)).to_contain_text("<h1>Report</h1>")
    tab(page, "cohort #1.py").click()
    expect(editor(page)).to_contain_text("mine = 1")


def test_lab_obeys_only_its_own_frame_and_only_below_the_root(visitor, jupyter, heartwood):
    page = visitor.page
    for name in ("stranger.txt", "climber.txt", "wanted.txt"):
        (heartwood.project / name).write_text(name)
    open_lab(page, jupyter, folder="study")
    frame = open_panel(page)
    tell_lab(page.main_frame, "open", path="study/stranger.txt")
    tell_lab(frame, "open", path="study/../study/climber.txt")
    tell_lab(frame, "open", path="/study/climber.txt")
    tell_lab(frame, "open", path="study/wanted.txt")
    expect(editor(page)).to_contain_text("wanted.txt")
    assert [url for url in visitor.requests if "stranger" in url or "climber" in url] == []

    tell_lab(frame, "project", path="trials/phase two")
    expect(tab(page, "Heartwood: phase two")).to_be_visible()


def test_behind_terra_the_panel_opens_where_a_pasted_address_does_not(page, heartwood):
    with Jupyter.like_terra(heartwood) as jupyter, Terra(jupyter.port) as terra:
        open_lab(page, jupyter, through=terra, folder="study")
        frame = open_panel(page)
        assert frame.title() == "Heartwood"
        statuses = {each.status for each in terra.exchanges if "/heartwood/" in each.target}
        assert 401 not in statuses
        assert page.request.get(frame.url).status == 401


def test_without_the_extension_the_proxys_tile_opens_a_browser_tab(page, heartwood):
    settings = heartwood.home / ".jupyter/labconfig/page_config.d/no-panel.json"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"disabledExtensions": {"heartwood-labextension": true}}')
    with Jupyter.like_terra(heartwood) as jupyter, Terra(jupyter.port) as terra:
        open_lab(page, jupyter, through=terra)
        expect(tiles(page)).to_contain_text("Heartwood (new tab)")
        with page.context.expect_page() as opened:
            tiles(page).click()
        expect(opened.value).to_have_title("Heartwood")


def test_a_notebook_opens_as_text_and_starts_no_kernel(page, jupyter, heartwood):
    notebook = '{"cells": [], "metadata": {"mark": 1}, "nbformat": 4, "nbformat_minor": 5}'
    (heartwood.project / "report.ipynb").write_text(notebook)
    open_lab(page, jupyter, folder="study")
    tell_lab(open_panel(page), "open", path="study/report.ipynb")
    expect(editor(page)).to_contain_text('"mark"')
    assert jupyter.request("api/kernels").json == []
