"""The build backend: maturin's, with the native `heartwood` executable added to the wheel.

maturin builds either an extension module or an executable. Heartwood needs both: a command that
starts in milliseconds and can re-execute itself as the launcher cannot be a Python script.
"""

from __future__ import annotations

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

_SCRIPTS = Path("python/wheel-data/scripts")


def get_requires_for_build_wheel(config_settings: Mapping[str, Any] | None = None) -> list[str]:
    if shutil.which("cargo") is None:
        raise SystemExit(
            "error: building Heartwood needs Rust, and `cargo` was not found\n\n"
            "hint: install Rust 1.95 or later from https://rustup.rs, or install a built wheel"
        )
    return list(maturin.get_requires_for_build_wheel(config_settings))


get_requires_for_build_editable = get_requires_for_build_wheel


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    _stage_executable()
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    _stage_executable()
    return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


def _stage_executable() -> None:
    command = ["cargo", "build", "--release", "--locked", "--package", "heartwood-cli"]
    built = subprocess.run(
        [*command, "--message-format=json-render-diagnostics"],
        stdout=subprocess.PIPE,
        check=True,
    )
    # Cargo says where the file is, which depends on the caller's target directory.
    messages = (json.loads(line) for line in built.stdout.splitlines())
    (executable,) = (message["executable"] for message in messages if message.get("executable"))
    _SCRIPTS.mkdir(parents=True, exist_ok=True)
    shutil.copy2(executable, _SCRIPTS / "heartwood")
