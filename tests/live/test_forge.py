"""A draft pull request on a real Gitea, whose API Forgejo keeps. micromamba installs it once."""

import base64
import json
import os
import socket
import subprocess
import urllib.request

import pytest

from support.listener import Listener
from support.repair import BUGGY, FIXED, SCRIPT, plant_bug, propose
from support.research import from_conda
from support.workbench import NOBODY, wait_until

pytestmark = pytest.mark.unprivileged

SETTINGS = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def forge(fresh):
    """Its address, and a token. Gitea refuses to run as root."""
    program, folder = from_conda("gitea", "gitea") / "bin" / "gitea", fresh.root / "forge"
    with Listener() as unused:
        port = unused.server_port
    folder.mkdir()
    (folder / "app.ini").write_text(SETTINGS.format(port=port))
    fresh.give_away()
    gitea = [program, "--work-path", folder, "--config", folder / "app.ini"]
    options = {
        "env": {"HOME": str(folder), "PATH": f"{program.parent}:/usr/bin:/bin"},
        "cwd": folder,
    }
    options |= {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}

    def administer(words):
        return subprocess.check_output([*gitea, *words.split()], text=True, **options)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    administer("migrate")
    account = "--username lab --email lab@forge.test --random-password --must-change-password=false"
    administer(f"admin user create {account}")
    token = administer(
        "admin user generate-access-token --username lab --scopes all --raw"
    ).split()[-1]
    with subprocess.Popen([*gitea, "web"], stdout=subprocess.DEVNULL, **options) as server:
        try:
            wait_until(is_up, 60)
            yield f"http://127.0.0.1:{port}", token
        finally:
            server.kill()


def test_a_draft_pull_request_is_opened_and_the_base_is_untouched(heartwood, model, forge):
    origin, token = forge

    def ask(route, body=None):
        headers = {"Authorization": f"token {token}", "Content-Type": "application/json"}
        sent = body and json.dumps(body).encode()
        with urllib.request.urlopen(
            urllib.request.Request(f"{origin}/api/v1/{route}", sent, headers)
        ) as answer:
            return json.load(answer)

    def script(branch):
        return base64.b64decode(
            ask(f"repos/lab/study/contents/{SCRIPT}?ref={branch}")["content"]
        ).decode()

    ask("user/repos", {"name": "study", "auto_init": True, "private": True})
    ask(
        f"repos/lab/study/contents/{SCRIPT}", {"content": base64.b64encode(BUGGY.encode()).decode()}
    )
    publish = ["repair", "publish", propose(plant_bug(heartwood), model), "--yes"]
    repair = heartwood.json(
        *publish, "--repository", f"{origin}/lab/study", env={"HEARTWOOD_FORGE_TOKEN": token}
    )
    [pull] = ask("repos/lab/study/pulls")
    assert (pull["html_url"], pull["draft"], pull["merged"]) == (
        repair["pull_request"],
        True,
        False,
    )
    assert (script(pull["base"]["ref"]), script(pull["head"]["ref"])) == (BUGGY, FIXED)
