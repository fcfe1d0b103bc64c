"""The build backend: maturin's, with the `heartwood` executable and Jupyter's files added.

maturin builds either an extension module or an executable. Heartwood needs both: a command that
starts in milliseconds and can re-execute itself as the sandbox cannot be a Python script.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ParamSpec, TypeVar

import maturin

import heartwood_jupyter_files

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_SCRIPTS = Path("python/wheel-data/scripts")
_PREFIX = Path("python/wheel-data/data")
_TARGET = "x86_64-unknown-linux-gnu"
# The oldest that the wheel is to run on. Without it, that is this machine's.
_GLIBC = os.environ.get("HEARTWOOD_GLIBC")


def _require_rust() -> None:
    if shutil.which("cargo") is None:
        raise SystemExit(
            "error: building Heartwood needs Rust, and `cargo` was not found\n\n"
            "hint: install Rust 1.95 or later from https://rustup.rs, or install a built wheel"
        )


def _make_data_folder() -> None:
    """maturin wants it even to read the metadata, and git keeps no empty folder."""
    _SCRIPTS.mkdir(parents=True, exist_ok=True)


def _stage_executable() -> None:
    how = ["zigbuild", "--target", f"{_TARGET}.{_GLIBC}"] if _GLIBC else ["build"]
    command = ["cargo", *how, "--release", "--locked", "--package", "heartwood-cli"]
    built = subprocess.run(
        [*command, "--message-format=json-render-diagnostics"],
        stdout=subprocess.PIPE,
        check=True,
    )
    # Cargo says where the file is, which depends on the caller's target directory.
    messages = (json.loads(line) for line in built.stdout.splitlines())
    (executable,) = (message["executable"] for message in messages if message.get("executable"))
    _make_data_folder()
    shutil.copy2(executable, _SCRIPTS / "heartwood")


def _stage() -> None:
    with ThreadPoolExecutor() as beside:
        jupyter_files = beside.submit(heartwood_jupyter_files.stage, _PREFIX)
        _stage_executable()
        jupyter_files.result()
    if _GLIBC:
        tag = f"manylinux_{_GLIBC.replace('.', '_')}"
        os.environ["MATURIN_PEP517_ARGS"] = f"--zig --target {_TARGET} --compatibility {tag}"


def _after(
    step: Callable[[], None], hook: Callable[_Arguments, _Result]
) -> Callable[_Arguments, _Result]:
    def run(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        step()
        return hook(*arguments, **options)

    return run


get_requires_for_build_wheel = _after(_require_rust, maturin.get_requires_for_build_wheel)
get_requires_for_build_editable = get_requires_for_build_wheel
get_requires_for_build_sdist = _after(_require_rust, maturin.get_requires_for_build_sdist)
prepare_metadata_for_build_wheel = _after(
    _make_data_folder, maturin.prepare_metadata_for_build_wheel
)
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
build_wheel = _after(_stage, maturin.build_wheel)
build_editable = _after(_stage, maturin.build_editable)
build_sdist = _after(_make_data_folder, maturin.build_sdist)
