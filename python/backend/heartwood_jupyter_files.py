"""The files that Jupyter reads from an installation's `etc/` and `share/`.

The labextension needs Node to build. Without it the wheel is whole but for the panel, and
jupyter-server-proxy's own tile opens Heartwood in a new browser tab.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

_CONFIG = Path("jupyter_config")
_EXTENSION = Path("labextension")
# Jupyter wants the folder to have the name that is in package.json.
_EXTENSION_IN_PREFIX = "share/jupyter/labextensions/heartwood-labextension"


def stage(prefix: Path) -> None:
    """Replace the folder whose content pip will put below the installation's prefix."""
    shutil.rmtree(prefix, ignore_errors=True)
    shutil.copytree(_CONFIG, prefix / "etc/jupyter")
    if shutil.which("node") is None or shutil.which("npm") is None:
        _say_left_out("Node and npm were not both found")
        return
    try:
        _build_extension()
    except subprocess.CalledProcessError as failure:
        # Old images often have a Node that is too old, and clusters no way to npm's packages.
        _say_left_out(f"`{' '.join(failure.cmd)}` failed")
    else:
        shutil.copytree(_EXTENSION / "dist", prefix / _EXTENSION_IN_PREFIX)


def _build_extension() -> None:
    if not _has_locked_packages():
        _npm("ci", "--include=dev", "--ignore-scripts")
    _npm("run", "build")


def _has_locked_packages() -> bool:
    """npm writes its hidden lock file last, so an install that was cut short has none."""
    installed = _EXTENSION / "node_modules/.package-lock.json"
    wanted = _EXTENSION / "package-lock.json"
    return installed.exists() and installed.stat().st_mtime >= wanted.stat().st_mtime


def _npm(*arguments: str) -> None:
    subprocess.run(["npm", *arguments], cwd=_EXTENSION, stdin=subprocess.DEVNULL, check=True)


def _say_left_out(reason: str) -> None:
    print(
        f"warning: the JupyterLab panel is left out, because {reason}; "
        "Heartwood's tile will open a new browser tab\n\n"
        "hint: for the panel, install Node 22.12 or later and build again",
        file=sys.stderr,
    )
