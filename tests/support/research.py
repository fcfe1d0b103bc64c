"""A researcher's Python, installed once and cached where every user can read it."""

import fcntl
import functools
import hashlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path

import pytest

REQUIREMENTS = Path(__file__).parents[1] / "research-requirements.txt"
# Not in the home, which `nobody` cannot enter.
CACHE = Path(tempfile.gettempdir()).resolve() / f"heartwood-research-{os.geteuid()}"


@functools.cache
def research_bin():
    """The `bin` folder of an environment that holds `research-requirements.txt`."""
    base = base_python()

    def install(prefix):
        # Distributions often leave out `ensurepip`, so our own pip does the installing.
        pip = [sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"]
        for command in (
            [base, "-m", "venv", "--without-pip", prefix],
            [*pip, "install", "--quiet", "--only-binary", ":all:", "-r", REQUIREMENTS],
        ):
            subprocess.run(command, check=True, umask=0o022)

    digest = hashlib.sha256(bytes(base) + REQUIREMENTS.read_bytes()).hexdigest()
    return cached(f"python-{digest[:12]}", install) / "bin"


def base_python():
    """This Python or else the system's, whichever the tests' users can all run."""
    for python in (Path(sys.executable).resolve(), Path("/usr/bin/python3").resolve()):
        if python.exists() and (os.geteuid() != 0 or is_public(python)):
            return python
    skip_loudly("there is no Python that `nobody` can run: install the system's python3")


def is_public(path):
    return all(part.stat().st_mode & stat.S_IXOTH for part in (path, *path.parents))


def cached(name, install):
    """The folder that `install(folder)` filled. One that was cut short is made again."""
    CACHE.mkdir(mode=0o755, exist_ok=True)
    assert CACHE.lstat().st_uid == os.geteuid(), f"{CACHE} belongs to another user"
    CACHE.chmod(0o755)
    prefix = CACHE / name
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # An environment cannot be moved into place, so a marker says that it is complete.
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            (prefix / ".complete").touch()
    return prefix


def from_conda(name, *packages):
    """An environment with these packages of conda-forge, for the live tests."""

    def install(prefix):
        micromamba = shutil.which("micromamba") or skip_loudly(f"no micromamba to install {name}")
        downloads = prefix.with_name("mamba")
        where = ["--root-prefix", downloads, "--prefix", prefix]
        what = ["--override-channels", "--channel", "conda-forge", *packages]
        subprocess.run([micromamba, "create", "-yq", *where, *what], check=True, umask=0o022)
        shutil.rmtree(downloads)

    return cached(name, install)


def put_on_path(workbench, folder):
    workbench.env["PATH"] = f"{folder}{os.pathsep}{workbench.env['PATH']}"


def skip_loudly(reason):
    """Warns as well, because pytest hides the reason for a skip by default."""
    warnings.warn(f"not tested: {reason}", stacklevel=2)
    pytest.skip(reason)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            skip_loudly(f"there is no {program}: run tests/install-programs")


def in_research_python(folder, source):
    """Runs code outside the sandbox, as a researcher does to make or to read files."""
    command = [research_bin() / "python", "-c", textwrap.dedent(source)]
    return _output(command, folder)


def in_r(folder, source):
    require("Rscript")
    return _output(["Rscript", "-e", "; ".join(source.strip().splitlines())], folder)


def in_shell(folder, script):
    return _output(["bash", "-euo", "pipefail", "-c", script], folder)


def _output(command, folder):
    folder.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
