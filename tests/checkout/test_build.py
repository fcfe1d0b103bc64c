"""What the build backend stages for Jupyter, with and without a Node that works."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import CHECKOUT
from support.research import skip_loudly

EXTENSION = "share/jupyter/labextensions/heartwood-labextension"
CONFIG = [
    "etc/jupyter/jupyter_notebook_config.d/heartwood.json",
    "etc/jupyter/jupyter_server_config.d/heartwood.json",
]


@pytest.fixture
def source(tmp_path):
    """A copy of what the step reads, so that a build leaves the checkout alone."""
    built = shutil.ignore_patterns("node_modules", "dist", "lib", "__pycache__")
    for folder in ("jupyter_config", "labextension", "python/backend", "python/heartwood/jupyter"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder, ignore=built)
    return tmp_path


def stage(source, path):
    """What the step prints on standard error, and the files that it leaves."""
    code = "import heartwood_jupyter_files as files; files.stage(files.Path('prefix'))"
    env = {**os.environ, "PATH": str(path), "PYTHONPATH": "python/backend"}
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=source, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result
    prefix = source / "prefix"
    files = (str(file.relative_to(prefix)) for file in prefix.rglob("*") if file.is_file())
    return result.stderr, sorted(files)


def test_with_node_the_extension_is_built_beside_the_settings(source):
    if shutil.which("npm") is None:
        skip_loudly("building the labextension needs Node and npm")
    said, files = stage(source, os.environ["PATH"])
    assert "left out" not in said
    assert files[:2] == CONFIG
    package = json.loads((source / "prefix" / EXTENSION / "package.json").read_text())
    assert package["name"] == Path(EXTENSION).name
    assert f"{EXTENSION}/{package['jupyterlab']['_build']['load']}" in files


def test_without_node_it_says_so_and_keeps_no_earlier_build(source):
    earlier = source / "prefix" / EXTENSION / "package.json"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("{}")
    said, files = stage(source, source / "no-programs")
    assert "left out, because Node and npm were not both found" in said
    assert files == CONFIG


@pytest.mark.parametrize(
    ("seconds_after_lock", "failed"), [(None, "npm ci"), (-1, "npm ci"), (1, "npm run build")]
)
def test_a_failing_npm_is_named_and_installs_only_what_is_stale(source, seconds_after_lock, failed):
    programs = source / "programs"
    programs.mkdir()
    for name in ("node", "npm"):
        (programs / name).write_text("#!/bin/sh\nexit 1\n")
        (programs / name).chmod(0o755)
    if seconds_after_lock is not None:
        installed = source / "labextension/node_modules/.package-lock.json"
        installed.parent.mkdir()
        installed.touch()
        when = (source / "labextension/package-lock.json").stat().st_mtime + seconds_after_lock
        os.utime(installed, (when, when))
    said, files = stage(source, programs)
    assert f"left out, because `{failed}" in said
    assert files == CONFIG
