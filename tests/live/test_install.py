"""Both ways of installing from source, each into a fresh Python 3.10."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import CHECKOUT
from support.jupyter import Jupyter
from support.model import call, say, terminal
from support.source import unoptimized
from support.workbench import Workbench


@pytest.fixture(scope="module")
def python310(tmp_path_factory):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [
        sys.executable,
        shutil.which("python3.10"),
        *pyenv.glob("versions/3.10*/bin/python"),
    ]
    for candidate in filter(None, candidates):
        version = subprocess.run([candidate, "--version"], capture_output=True, text=True).stdout
        if version.startswith("Python 3.10."):
            return candidate
    if not shutil.which("micromamba"):
        pytest.skip("NOT TESTED: installing needs Python 3.10, or micromamba to fetch it")
    prefix = tmp_path_factory.mktemp("python310") / "env"
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", prefix, "python=3.10"], check=True)
    return prefix / "bin/python"


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", [str(CHECKOUT), f"git+file://{CHECKOUT}"], ids=["path", "git"])
def test_pip_gives_a_working_command_and_route_outside_the_checkout(
    python310, source, model, tmp_path
):
    if source.startswith("git+") and not (CHECKOUT / ".git").exists():
        pytest.skip("NOT TESTED: this copy of the source is not a git repository")
    subprocess.run([python310, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    # Compiled dependencies are shared; everything of ours is built from what pip fetched.
    env = {"CARGO_TARGET_DIR": str(CHECKOUT / "target"), **os.environ}
    if source.startswith("git+"):
        env["TMPDIR"] = str(unoptimized(tmp_path / "build"))
    subprocess.run([python, "-m", "pip", "install", "--no-cache-dir", source], env=env, check=True)

    def output(*arguments):
        return subprocess.check_output([python, *arguments], cwd=tmp_path, text=True)

    version = output("-c", "import heartwood; print(heartwood.__version__)")
    assert output("-m", "heartwood", "--version") == f"heartwood {version}"
    extension = tmp_path / "venv/share/jupyter/labextensions/heartwood-labextension"
    assert (extension / "package.json").exists() == bool(shutil.which("npm"))
    workbench = Workbench(executable=python.with_name("heartwood"))
    try:
        workbench.setup(model.url)
        model.script(call(terminal("echo 42 > answer.txt")), say("Done."))
        workbench.ask()
        assert workbench.json("allow")["answer"] == "Done."
        assert (workbench.project / "answer.txt").read_text() == "42\n"
        # Jupyter's server is here only because Heartwood depends on it, and has no settings.
        with Jupyter(workbench, app="server", bin=python.parent) as jupyter:
            assert "openapi" in jupyter.request("heartwood/api/openapi.json").json
    finally:
        workbench.close()
