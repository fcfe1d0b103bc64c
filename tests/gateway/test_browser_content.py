"""What models and files hold is only ever looked at, even where our content policy is ignored."""

import base64
import json

import pytest
from playwright.sync_api import expect

from support.model import call, editor, say, terminal
from support.page import button, has_loaded, open_tab, replies, review, send, visit, wait_for_status

AWAY = "http://elsewhere.test/leak"
RUN = "top.ran=true"
HOSTILE = f'"><img src="{AWAY}" onerror="{RUN}"><script>{RUN}</script>'
SVG = (
    f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="{RUN}">'
    f'<script>{RUN}</script><image href="{AWAY}"/></svg>'
)
DOT = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def page(new_visitor):
    """A browser without the policy. After the test, nothing may have run or been fetched."""
    visitor = new_visitor(bypass_csp=True)
    yield visitor.page
    assert visitor.page.evaluate("window.ran") is None
    assert [url for url in visitor.requests if "elsewhere" in url.split("?")[0]] == []


def show(heartwood, page, name, content):
    (heartwood.project / name).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    visit(heartwood, page)
    panel = open_tab(page, "Files")
    button(panel, name).click()
    expect(panel.locator(".crumbs strong")).to_have_text(name)
    return panel


def test_the_browser_of_these_tests_would_run_what_got_through(heartwood, new_visitor):
    visitor = new_visitor(bypass_csp=True)
    visit(heartwood, visitor.page)
    visitor.page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", HOSTILE)
    visitor.page.wait_for_function("window.ran")
    assert AWAY in visitor.requests


def test_whatever_a_model_writes_stays_text(heartwood, model, page):
    name = f"<img src=x onerror={RUN}>.svg"
    actions = [
        editor("create", name, file_text=SVG),
        terminal(f"echo '{HOSTILE}' # \u202eevil\x1b[2K"),
        (HOSTILE, {}),
    ]
    reply = f"{HOSTILE}\n\n![x]({AWAY}) [run](javascript:{RUN}) `{HOSTILE}`"
    model.script(call(*actions, text=reply), say(reply))
    visit(heartwood, page)
    send(page, HOSTILE)
    expect(review(page)).to_contain_text(f"echo '{HOSTILE}' # <U+202E>evil<ESC>[2K")
    button(page, "Allow").click()
    wait_for_status(page, "idle")
    expect(page.locator(".message")).to_contain_text(HOSTILE)
    expect(replies(page).last).to_contain_text("[image not loaded: x] run")
    assert has_loaded(page.get_by_role("img", name=name))
    for tab in ("Sessions", "Changes", "Activity", "Files"):
        open_tab(page, tab)
    expect(button(page.locator("#panel"), name)).to_be_visible()


def test_a_link_asks_first_and_sends_no_referrer(heartwood, model, new_visitor):
    (heartwood.project / "a b.txt").write_text("The table.")
    model.script(say(f"[Guide]({AWAY}?row=1) and [table](a%20b.txt)"))
    heartwood.ask()
    visitor = new_visitor()
    page, left = visitor.page, []
    visitor.context.route(f"{AWAY}*", lambda route: (left.append(route.request), route.fulfill()))
    visit(heartwood, page)
    page.get_by_role("link", name="Guide").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"{AWAY}?row=1")
    assert left == []
    with visitor.context.expect_page() as opened:
        button(page, "Open the link").click()
    opened.value.wait_for_url(f"{AWAY}*")
    assert "referer" not in left[0].headers
    page.get_by_role("link", name="table").click()
    expect(page.locator("#panel")).to_contain_text("The table.")


def test_a_web_page_is_shown_as_its_text(heartwood, page):
    expect(show(heartwood, page, "report.html", HOSTILE).locator("pre")).to_have_text(HOSTILE)


def test_a_drawing_is_a_picture_and_no_more(heartwood, page):
    assert has_loaded(show(heartwood, page, "plot.SVG", SVG).get_by_role("img"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_is_shown_as_a_spreadsheet_saved_it(heartwood, page, encoding):
    text = f"Visits;\r\nnamé;note\r\nA;=<img src=x onerror={RUN}>\r\n"
    panel = show(heartwood, page, "visits.CSV", text.encode(encoding))
    expect(panel.locator("th")).to_have_text(["namé", "note"])
    expect(panel.locator("td")).to_have_text(["A", f"=<img src=x onerror={RUN}>"])
    lefts = [
        [cell.bounding_box()["x"] for cell in panel.locator(tag).all()] for tag in ("th", "td")
    ]
    assert lefts[0] == lefts[1]
    button(panel, "Show as text").click()
    expect(panel.locator("pre")).to_contain_text("namé;note")


def test_a_notebook_is_rendered_without_its_scripts(heartwood, page):
    def result(**data):
        return {"output_type": "display_data", "data": data}

    frame = (
        f'<style>*{{background:url({AWAY})}}</style><table background="{AWAY}"><tr><td>42{HOSTILE}'
    )
    outputs = [
        {"output_type": "stream", "text": ["7 rows\n"]},
        {"output_type": "error", "traceback": ["\x1b[0;31mKeyError\x1b[0m: 'age'"]},
        result(**{"image/png": f"{DOT}\n"}),
        result(**{"image/svg+xml": [SVG]}),
        result(**{"text/html": frame}),
        result(**{"text/html": HOSTILE, "text/plain": "<a widget>"}),
        result(**{"application/javascript": RUN}),
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Cohort\n", HOSTILE]},
        {"cell_type": "code", "source": "import pandas", "outputs": outputs},
    ]
    panel = show(heartwood, page, "study.ipynb", json.dumps({"cells": cells, "nbformat": 4}))
    expect(panel.get_by_role("heading", name="Cohort")).to_be_visible()
    expect(panel.locator(".hl-keyword")).to_have_text("import")
    texts = ["7 rows", "KeyError: 'age'", "<a widget>", "(This output needs JupyterLab.)"]
    expect(panel.locator(".output")).to_have_text(texts)
    expect(panel.locator("td")).to_contain_text("42")
    assert [has_loaded(image) for image in panel.get_by_role("img").all()] == [True, True]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("broken.ipynb", b'{"cells": [', "not a valid notebook"),
        ("data.parquet", base64.b64decode(DOT), "is not a text file"),
        ("long.log", b"line\n" * 100_000, "Only the start"),
        ("empty.csv", b"", "This file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_shown_whole_says_why(heartwood, page, name, content, words):
    expect(show(heartwood, page, name, content)).to_contain_text(words)
