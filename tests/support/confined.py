"""The ways a host can be, and running Heartwood on one: `workbench.run(..., **on("terra"))`.

The service chooses its tier when it starts, so give every command of a test the same host.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROBES = Path(__file__).parents[1] / "probes"
# An unprivileged user may be unable to reach the Python that runs the tests.
SYSTEM_PYTHON = "/usr/bin/python3"

# For each host: the tier that is asked for, the features that it denies, and the tier that results.
KINDS = {
    "namespaces": ("namespaces", "", "namespaces"),
    "supervised": ("supervised", "", "supervised"),
    "terra": (None, "userns,landlock,pidfd_getfd", "supervised"),
    "no-netns": (None, "netns", "namespaces"),
    "no-listener": (None, "listener", "namespaces"),
    "nothing": (None, "userns,listener", "none"),
    "none": ("none", "", "none"),
}

HOSTS = [pytest.param(host, id=host) for host in ("namespaces", "supervised", "terra")]
USERS = [
    pytest.param(
        "root", marks=pytest.mark.skipif(os.geteuid() != 0, reason="NOT TESTED AS ROOT: not root")
    ),
    pytest.param("unprivileged", marks=pytest.mark.unprivileged),
]


def on(host, **env):
    """The `prefix=` and `env=` for a Workbench command. `none` is any host with the sandbox off."""
    asked, denied, _ = KINDS[host]
    prefix = ()
    if denied:
        prefix = (system_python(), "-IS", "-c", (PROBES / "deny.py").read_text(), denied)
    return {"prefix": prefix, "env": {"HEARTWOOD_SANDBOX": asked, **env}}


def tier_of(host):
    return KINDS[host][2]


def system_python():
    if not os.path.exists(SYSTEM_PYTHON):
        pytest.skip(f"SANDBOX NOT TESTED: there is no {SYSTEM_PYTHON}")
    return SYSTEM_PYTHON


def confined(workbench, host, *command, **options):
    """Runs a command through `heartwood sandbox run`."""
    return workbench.run("sandbox", "run", "--", *command, **on(host), **options)


def compile_probe(name, target, *flags):
    if not shutil.which("gcc"):
        pytest.skip("SANDBOX NOT TESTED: there is no gcc to build the probe")
    subprocess.run(["gcc", "-O1", "-pthread", *flags, "-o", target, PROBES / name], check=True)
    return target
