"""`python -m heartwood`: the `heartwood` command, for when it is not on PATH."""

from __future__ import annotations

import os
import sys
from importlib import metadata


def _executable() -> str | None:
    """The installer's own record finds it in a virtual environment and after `--user` alike."""
    try:
        files = metadata.files("heartwood") or []
    except metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.name == "heartwood")
    return next(filter(os.path.isfile, paths), None)


def _main() -> None:
    executable = _executable()
    if executable is None:
        sys.exit(
            "error: the `heartwood` executable is missing from this installation [HW-ENV-001]\n\n"
            "hint: install Heartwood again with pip"
        )
    os.execv(executable, ["heartwood", *sys.argv[1:]])


if __name__ == "__main__":
    _main()
