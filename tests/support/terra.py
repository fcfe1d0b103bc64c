"""Terra's startup script, run on an environment of the test's own with a folder for a bucket."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "docs/terra-startup.sh"
GSUTIL = '#!/bin/sh\nexec cp "$(dirname "$0")/${2#gs://bucket/}" "$3"\n'


def fill_in(wheel):
    """Writes the script beside `wheel`, as a researcher edits it. That folder is the bucket."""
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    text = SCRIPT.read_text().replace("\nWHEEL=\n", f"\nWHEEL=gs://bucket/{wheel.name}\n")
    script = wheel.with_name(SCRIPT.name)
    script.write_text(text.replace("\nSHA256=\n", f"\nSHA256={digest}\n"))
    wheel.with_name("gsutil").write_text(GSUTIL)
    wheel.with_name("gsutil").chmod(0o755)
    return script


def start_up(script, prefix, **env):
    """Runs the script where `jupyter` is the one below `prefix`."""
    if Path("/etc/jupyter/bin/jupyter").exists():
        pytest.skip("NOT TESTED: the startup script would install into this machine's own Jupyter")
    path = os.pathsep.join([str(script.parent), str(prefix / "bin"), "/usr/bin", "/bin"])
    env = {**os.environ, "PATH": path, "PIP_USER": "true", **env}
    return subprocess.run(["bash", script], env=env, capture_output=True, text=True)
