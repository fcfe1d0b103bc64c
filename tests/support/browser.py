"""The system's Chromium, driven by Playwright, and the steps that reach Heartwood in JupyterLab."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.research import skip_loudly

AXE = Path(__file__).parents[1] / "node_modules/axe-core/axe.min.js"
NAMES = ("chromium", "chromium-browser", "google-chrome")
# A page that tries to leave this machine is recorded, and gets nowhere.
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
# Guards against hangs only: JupyterLab starts slowly while other tests share the cores.
PATIENCE_MS = 45_000


class Visitor:
    """One person's browser. It records what every tab and frame of theirs reports and asks for."""

    def __init__(self, context):
        self.context = context
        self.errors = []
        self.requests = []
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", self._on_console)
        context.on("weberror", lambda event: self.errors.append(event.error.stack or event.error))
        context.on("request", lambda request: self.requests.append(request.url))
        context.on("page", self._watch_websockets)
        self.page = context.new_page()

    def _on_console(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} ({message.location['url']})")

    def _watch_websockets(self, page):
        page.on("websocket", lambda websocket: self.requests.append(websocket.url))


@pytest.fixture(scope="session")
def chromium():
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else NAMES
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        skip_loudly("there is no Chromium: install it, or name its executable in CHROMIUM")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=["--disable-gpu", "--disable-quic", LOOPBACK_ONLY]
        )


@pytest.fixture
def new_visitor(chromium):
    """Makes visitors that share no cookies. Options are those of Playwright's `new_context`."""
    visitors = []

    def new(**options):
        options.setdefault("viewport", {"width": 1400, "height": 900})
        visitors.append(Visitor(chromium.new_context(**options)))
        return visitors[-1]

    yield new
    for visitor in visitors:
        visitor.context.close()


@pytest.fixture
def visitor(new_visitor):
    return new_visitor()


@pytest.fixture
def page(visitor):
    return visitor.page


def open_lab(page, jupyter, *, through=None, folder=""):
    """Logs in and waits for the launcher, in `folder`. `through` is a replica before Jupyter."""
    url = (through or jupyter).origin + jupyter.base_url + "lab"
    if folder:
        url += f"/tree/{folder}"
    if jupyter.token:
        url += f"?token={jupyter.token}"
    page.goto(url, referer=getattr(through, "referer", None))
    expect(tiles(page).first).to_be_visible()
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    if folder:
        expect(page.locator(".jp-Launcher-cwd")).to_have_text(folder)


def tiles(page):
    return page.locator(".jp-LauncherCard:visible", has_text="Heartwood")


def open_panel(page):
    """Clicks the tile, and returns the frame that holds Heartwood's page."""
    tiles(page).click()
    return panel(page)


def panel(page):
    frame = page.locator(".hw-Panel iframe:visible").element_handle().content_frame()
    frame.wait_for_url("**/heartwood/**")
    return frame


def choose_theme(page, name):
    page.get_by_role("menuitem", name="Settings", exact=True).click()
    for item in ("Theme", name):
        page.locator(".lm-Menu").get_by_text(item, exact=True).click()


def tell_lab(frame, kind, **fields):
    """Sends JupyterLab a message, as Heartwood's page does."""
    frame.evaluate("message => parent.postMessage(message, origin)", {"heartwood": kind, **fields})


def editor(page):
    """The text of the file that JupyterLab's editor shows."""
    return page.locator(".jp-FileEditor:visible")


def axe(page_or_frame):
    """The serious and critical violations of accessibility, without those of nested frames."""
    if not AXE.exists():
        skip_loudly("axe-core is missing: run `npm ci` in tests/")
    page_or_frame.evaluate(AXE.read_text() + "; null")
    results = page_or_frame.evaluate("axe.run({ iframes: false, resultTypes: ['violations'] })")
    return [
        f"{violation['id']}: {node['html']}\n{node['failureSummary']}"
        for violation in results["violations"]
        for node in violation["nodes"]
        if node["impact"] in ("serious", "critical")
    ]
