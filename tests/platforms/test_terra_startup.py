"""The startup script that the Terra guide hands out. `live/` runs it on Terra's own versions."""

import subprocess
import sys

import pytest

from support.terra import SCRIPT, fill_in, start_up
from support.wheel import repack


@pytest.fixture
def image(tmp_path):
    """An environment with a `jupyter` to be found, and no pip."""
    prefix = tmp_path / "image"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    (prefix / "bin/jupyter").touch(0o755)
    return prefix


def test_it_installs_beside_jupyter_and_resumes_without_the_bucket(image, tmp_path):
    wheel = repack(tmp_path)
    script = fill_in(wheel)
    first = start_up(script, image, PIP_NO_DEPS="true")
    assert first.returncode == 0, first
    assert first.stdout.splitlines()[-1].startswith("heartwood ")
    assert (image / "etc/jupyter/jupyter_notebook_config.d/heartwood.json").exists()

    wheel.unlink()
    assert start_up(script, image).returncode == 0


def test_the_example_works_where_the_kernels_have_a_python_of_their_own(image, tmp_path):
    kernels = tmp_path / "kernels"
    subprocess.run([sys.executable, "-m", "venv", kernels], check=True)
    path = f"{tmp_path}:{kernels}/bin:{image}/bin:/usr/bin:/bin"
    result = start_up(fill_in(repack(tmp_path)), image, PIP_NO_DEPS="true", PATH=path)
    assert result.returncode == 0, result
    assert (image / "bin/heartwood").exists()
    command = ["python3", "-m", "heartwood.example", "study", "--people", "30"]
    subprocess.run(command, env={"PATH": path}, cwd=tmp_path, check=True)
    assert (tmp_path / "study/ask.ipynb").exists()


def test_it_refuses_a_wheel_that_was_replaced(image, tmp_path):
    wheel = repack(tmp_path)
    script = fill_in(wheel)
    wheel.write_bytes(wheel.read_bytes() + b"\0")
    result = start_up(script, image, PIP_NO_DEPS="true")
    assert result.returncode == 1
    assert "does not have the expected digest" in result.stderr
    assert not (image / "bin/heartwood").exists()


def test_it_says_when_it_was_not_filled_in(image):
    result = start_up(SCRIPT, image)
    assert result.returncode == 1
    assert "not filled in" in result.stderr
