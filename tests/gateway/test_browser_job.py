"""The whole job in Chromium, from JupyterLab's tile, on each platform or its replica."""

import contextlib
import json

import pytest
from playwright.sync_api import expect

from support import replicas
from support.browser import axe, open_lab, open_panel
from support.jupyter import Jupyter
from support.model import call, editor, say, terminal
from support.page import button, connect, facts, has_loaded, open_tab, replies, review, send
from support.research import put_on_path, research_bin
from support.workbench import CANARY_KEY

pytestmark = pytest.mark.timeout(400)

SCRIPT = """\
import matplotlib.pyplot as plt

plt.hist([54, 61, 61, 67, 70, 72, 78])
plt.savefig("ages.png")
print("7 patients")
"""

PLATFORMS = {
    "workstation": (Jupyter, None),
    "terra": (Jupyter.like_terra, replicas.Terra),
    "terra-without-websockets": (
        Jupyter.like_terra,
        lambda port: replicas.Terra(port, websockets=False),
    ),
    "ondemand": (Jupyter.like_ondemand, replicas.OnDemand),
}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_from_the_tile_to_the_audit_export(fresh, model, visitor, platform):
    put_on_path(fresh, research_bin())
    model.script(
        call(editor("create", "ages.py", file_text=SCRIPT), terminal("python ages.py")),
        say("The cohort has **7** patients."),
    )
    start, replica = PLATFORMS[platform]
    project = fresh.home / "statins"
    with contextlib.ExitStack() as stack:
        jupyter = stack.enter_context(start(fresh, root=fresh.home))
        proxy = replica and stack.enter_context(replica(jupyter.port))
        open_lab(visitor.page, jupyter, through=proxy)
        page = open_panel(visitor.page)

        expect(page.get_by_text("too broad for a project")).to_be_visible()
        page.get_by_label("make a new folder").fill("statins")
        button(page, "Make folder").click()
        expect(page.get_by_text(str(project))).to_be_visible()
        assert list(project.iterdir()) == []
        connect(page, model, key=CANARY_KEY)
        expect(facts(page)).to_contain_text("Key isolated")

        send(page, "Plot the ages.")
        for shown in ('+plt.savefig("ages.png")', "python ages.py", "risk"):
            expect(review(page)).to_contain_text(shown)
        assert not (project / "ages.py").exists()
        button(page, "Allow").click()
        expect(replies(page).locator("strong")).to_have_text("7")
        assert has_loaded(page.get_by_role("img", name="ages.png"))
        assert model.requests[0].headers["Authorization"] == f"Bearer {CANARY_KEY}"
        assert axe(page) == []

        button(page, "Undo last changes").click()
        expect(page.get_by_role("dialog")).to_contain_text("ages.png")
        button(page, "Undo").click()
        expect(page.get_by_text("ages.png is no longer there")).to_be_visible()
        assert [path.name for path in project.iterdir()] == [".heartwood"]

        open_tab(page, "Activity")
        with visitor.page.expect_download() as download:
            button(page, "Export the audit record").click()
        exported = download.value.path().read_text()
        stored = fresh.json("audit", "export", cwd=project)["path"]
        assert exported == (project / stored).read_text()

    records = [json.loads(line) for line in exported.splitlines()]
    (decision,) = [r["payload"] for r in records if r["event_type"] == "confirmation.resolved"]
    assert decision["actor"]["interface"] == "web"
    assert records[-1]["event_type"] == "files.undone"
    polled = any("/ui/poll" in url for url in visitor.requests)
    assert polled == (platform == "terra-without-websockets")
    assert not any(CANARY_KEY in url for url in visitor.requests)
    assert [error for error in visitor.errors if "/heartwood/" in error and not polled] == []
