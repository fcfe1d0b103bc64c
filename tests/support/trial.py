"""`python -m heartwood.trial`, run as an operator would."""

import subprocess
import sys

from support.workbench import finish


def start_trial(workbench, *arguments, env=None, **options):
    """Its temporary folders go to `tmp` in the workbench."""
    (workbench.root / "tmp").mkdir(exist_ok=True)
    return subprocess.Popen(
        [sys.executable, "-m", "heartwood.trial", *arguments],
        cwd=workbench.project,
        env=workbench.env | {"TMPDIR": str(workbench.root / "tmp")} | (env or {}),
        **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        | options,
    )


def trial(workbench, *arguments, status=0, **options):
    return finish(start_trial(workbench, *arguments, **options), status)
