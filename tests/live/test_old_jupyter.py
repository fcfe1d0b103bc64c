"""The versions of Terra's images: JupyterLab 3.4.8 on notebook 6.5.4, with the proxy at 4.0.0."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from support.browser import choose_theme, editor, open_lab, open_panel, tell_lab, tiles
from support.jupyter import Jupyter
from support.replicas import Terra
from support.terra import fill_in, start_up
from support.wheel import repack

# notebook 6.5.4 does not start with a traitlets that is newer than itself.
IMAGE = ["jupyterlab==3.4.8", "notebook==6.5.4", "jupyter-server-proxy==4.0.0", "traitlets==5.9.0"]
SERVERS = pytest.mark.parametrize("app", ["notebook", "lab"])


def install(prefix, *arguments):
    subprocess.run([prefix / "bin/pip", "install", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The image, after the Terra guide's startup script has run on it."""
    if sys.version_info >= (3, 12):
        pytest.skip("NOT TESTED: notebook 6.5.4 needs Python 3.11 or older")
    folder = tmp_path_factory.mktemp("terra")
    prefix = folder / "image"
    subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
    install(prefix, *IMAGE)
    result = start_up(fill_in(repack(folder)), prefix)
    assert result.returncode == 0, result
    return prefix


@pytest.fixture
def with_proxy(image, tmp_path):
    """Puts another version of the proxy first, as `pip install --user` does."""

    def environment(version):
        install(image, "--no-deps", "--target", tmp_path, f"jupyter-server-proxy=={version}")
        return {"PYTHONPATH": str(tmp_path)}

    return environment


@SERVERS
def test_the_panel_works_in_jupyterlab_3(page, heartwood, image, app):
    (heartwood.project / "cohort.py").write_text("ages = 40\n")
    jupyter = Jupyter.like_terra(heartwood, app=app, bin=image / "bin")
    with jupyter, Terra(jupyter.port) as terra:
        open_lab(page, jupyter, through=terra, folder="study")
        assert '"appVersion": "3.4.8"' in page.content()
        expect(tiles(page)).to_have_count(1)
        frame = open_panel(page)
        assert frame.title() == "Heartwood"
        assert "project=study" in frame.url
        choose_theme(page, "JupyterLab Dark")
        expect(frame.locator("html")).to_have_attribute("data-theme", "dark")
        tell_lab(frame, "open", path="study/cohort.py")
        expect(editor(page)).to_contain_text("ages = 40")


def test_the_classic_notebook_has_heartwood_in_its_new_menu(page, heartwood, image):
    jupyter = Jupyter.like_terra(heartwood, app="notebook", bin=image / "bin")
    with jupyter, Terra(jupyter.port) as terra:
        page.goto(f"{terra.origin}{jupyter.base_url}tree", referer=terra.referer)
        entry = page.locator("#new-menu a", has_text="Heartwood")
        expect(entry).to_have_count(1)
        page.locator("#new-dropdown-button").click()
        with page.context.expect_page() as opened:
            entry.click()
        expect(opened.value).to_have_title("Heartwood")


@SERVERS
def test_the_oldest_safe_proxy_serves_the_route_to_its_owner_only(fresh, image, with_proxy, app):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    with Jupyter(fresh, app=app, bin=image / "bin", env=with_proxy("4.1.2")) as jupyter:
        assert jupyter.request("heartwood/api/openapi.json").status == 200
        assert jupyter.request("heartwood/", login=False, headers=upgrade).status == 403


@SERVERS
def test_the_images_own_proxy_is_refused(fresh, image, with_proxy, app):
    with Jupyter(fresh, app=app, bin=image / "bin", env=with_proxy("4.0.0")) as jupyter:
        notice = jupyter.request("heartwood/")
        assert notice.status == 503
        assert "HW-ENV-002" in notice.text
        assert jupyter.gateway_pid() is None
