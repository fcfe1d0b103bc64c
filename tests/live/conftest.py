"""The starter model and llama.cpp, fetched by Heartwood itself, for the tests in this folder.

The first run downloads 6.2 GB, and leaves 3.5 GB in
`${XDG_CACHE_HOME:-~/.cache}/heartwood-test-live/`.
"""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.research import cached, skip_loudly
from support.workbench import Workbench

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "heartwood-test-live"
FOLDERS = {f"XDG_{kind.upper()}_HOME": str(CACHE / kind) for kind in ("state", "cache", "data")}
NETWORK = "HTTPS_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR HF_ENDPOINT HF_HUB_DOWNLOAD_TIMEOUT"
SETUP = (
    "setup",
    "--non-interactive",
    "--yes",
    "--data",
    "open",
    "--model-source",
    "heartwood",
    "--model-id",
)


@pytest.fixture(scope="session")
def fetched():
    """Keeps a project that has the model, from which those of the tests take their copies."""
    project = CACHE / "project"
    project.mkdir(parents=True, exist_ok=True)
    with closing(Workbench()) as workbench:
        workbench.env |= FOLDERS | {n: os.environ[n] for n in NETWORK.split() if n in os.environ}
        for command in (
            ("runtime", "install", "llama.cpp"),
            (*SETUP, "smollm3-3b", "--yes-download"),
        ):
            error = workbench.json(*command, cwd=project, status=None, timeout=3600).get("error")
            workbench.run("stop", cwd=project, status=None)
            if error and error["code"] in ("HW-RUNTIME-002", "HW-MODEL-007"):
                skip_loudly(f"the real model: {error['message']}")
            assert not error


@pytest.fixture(scope="session")
def openhands():
    """As `engine install` makes it with no Python 3.12 at hand, and then open to every user."""

    def install(folder):
        with closing(Workbench()) as workbench:
            wanted = [*NETWORK.split(), "PIP_INDEX_URL", "PIP_CERT"]
            workbench.env |= {name: os.environ[name] for name in wanted if name in os.environ}
            workbench.env["XDG_DATA_HOME"] = str(folder)
            workbench.run("engine", "install", "openhands", timeout=3600)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)

    [installed] = cached("openhands", install).glob("heartwood/engines/openhands-*")
    return installed


@pytest.fixture
def starter(fetched, fresh, nothing_leaves):
    """A project whose model is the starter. It gets that with no consent and no network."""
    fresh.env |= FOLDERS
    fresh.run(*SETUP, "smollm3-3b", timeout=600)
    with (fresh.state / "config.toml").open("a") as settings:
        settings.write("temperature = 0\n")
    return fresh
