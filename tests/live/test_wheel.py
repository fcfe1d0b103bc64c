"""What `make wheel` left in `dist/`, on computers that have neither Rust nor Node."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

from support import CHECKOUT
from support.research import from_conda
from support.source import unoptimized
from support.workbench import EXECUTABLE_VARIABLE


@pytest.fixture(scope="module")
def wheel():
    [wheel] = CHECKOUT.glob("dist/*.whl")
    return wheel


def test_it_is_small_has_the_panel_and_needs_only_glibc_2_28(wheel, tmp_path):
    assert wheel.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 30e6
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert list(tmp_path.rglob("labextensions/heartwood-labextension/package.json"))
    [command], [module] = tmp_path.rglob("scripts/heartwood"), tmp_path.rglob("*.so")
    for file in command, module:
        needs = subprocess.check_output(["readelf", "--version-info", file], text=True)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28

    old = from_conda("glibc-2.28", "sysroot_linux-64=2.28")
    [loader] = old.glob("x86_64-conda-linux-gnu/sysroot/lib64/ld-linux-x86-64.so.2")
    started = [loader, "--library-path", loader.parent, command, "--version"]
    assert subprocess.check_output(started, text=True).startswith("heartwood ")


@pytest.mark.parametrize("place", ["venv", "user"])
@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_it_installs_and_runs_the_main_job(wheel, version, place, tmp_path):
    python = from_conda(f"python-{version}", f"python={version}", "pip") / "bin/python"
    (nothing := tmp_path / "nothing").mkdir()
    env = {**os.environ, "PYTHONUSERBASE": str(tmp_path)}
    if place == "venv":
        subprocess.run([python, "-m", "venv", tmp_path], check=True)
        python = tmp_path / "bin/python"
    install = [python, "-m", "pip", "install", "--quiet", *(["--user"] if place == "user" else [])]
    subprocess.run([*install, wheel], env=env | {"PATH": str(nothing)}, check=True)

    def output(*arguments):
        return subprocess.check_output([python, *arguments], cwd=nothing, env=env, text=True)

    assert output("-c", "import heartwood; print(heartwood.__file__)").startswith(str(tmp_path))
    assert output("-m", "heartwood", "--version").startswith("heartwood ")
    assert (tmp_path / "share/jupyter/labextensions/heartwood-labextension").is_dir()
    run_main_job(tmp_path / "bin/heartwood")


def test_the_source_distribution_builds(tmp_path):
    [source] = CHECKOUT.glob("dist/*.tar.gz")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    env = {"CARGO_TARGET_DIR": str(CHECKOUT / "target"), **os.environ}
    env["TMPDIR"] = str(unoptimized(tmp_path / "build"))
    install = [tmp_path / "venv/bin/pip", "install", "--quiet", "--no-cache-dir", "--no-deps"]
    subprocess.run([*install, source], env=env, check=True)
    run_main_job(tmp_path / "venv/bin/heartwood")


def run_main_job(executable):
    test = [sys.executable, "-m", "pytest", "-q", CHECKOUT / "tests/agent/test_main_job.py"]
    subprocess.run(test, env={**os.environ, EXECUTABLE_VARIABLE: str(executable)}, check=True)
