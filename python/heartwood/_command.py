"""Finding and running the `heartwood` executable."""

import json
import os
import subprocess
from typing import Any

from heartwood._error import HeartwoodError, from_json


def executable() -> str:
    """The installer's own record finds it in a virtual environment and after `--user` alike."""
    # It takes longer to import than all of Heartwood.
    from importlib import metadata

    try:
        files = metadata.files("heartwood") or []
    except metadata.PackageNotFoundError:
        files = []
    paths = (str(file.locate()) for file in files if file.name == "heartwood")
    found = next(filter(os.path.isfile, paths), None)
    if found is None:
        raise HeartwoodError(
            "HW-ENV-001",
            "the `heartwood` executable is missing from this installation",
            "install Heartwood again with pip",
        )
    return found


def require_folder(project: str | os.PathLike[str]) -> None:
    if not os.path.isdir(project):
        raise HeartwoodError(
            "HW-SESSION-001", f"there is no folder {project}", "name the project's folder"
        )


def run(project: str | os.PathLike[str], *arguments: str) -> dict[str, Any]:
    """Return the JSON that the command prints in the folder `project`, or raise its error."""
    require_folder(project)
    command = [executable(), "--json", *arguments]
    done = subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True)
    if not done.stdout:
        raise HeartwoodError(
            "HW-SERVICE-002", "the command was ended before it answered", "try again"
        )
    result: dict[str, Any] = json.loads(done.stdout)
    if done.returncode != 0:
        raise from_json(result["error"])
    return result
