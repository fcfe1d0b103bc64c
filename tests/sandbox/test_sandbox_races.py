"""A call means what it meant when it was judged, whatever changes in the meantime."""

import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from support.confined import HOSTS, USERS, compile_probe, confined, on
from support.workbench import wait_until

TRIES = {"read": 1500, "plant": 1500, "exec": 100, "connect": 300}
RACES = [
    *(f"{how}-{call}" for how in ("flip", "swap") for call in ("read", "plant", "exec")),
    "outside-read",
    "outside-plant",
    "flip-connect",
]


@pytest.fixture(scope="module")
def racer(tmp_path_factory):
    return compile_probe("races.c", tmp_path_factory.mktemp("probe") / "races")


def furnish(folder, text, program):
    folder.mkdir()
    (folder / "file").write_text(text)
    shutil.copy(program, folder / "program")


def race(bench, host, name, secret):
    """Returns how many tries reached the harmless target, and whether any reached the canary."""
    tries = TRIES[name.partition("-")[2]]
    with contextlib.ExitStack() as stack:
        canary = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=tries))
        if name.startswith("outside"):
            swapper = stack.enter_context(subprocess.Popen(["./races"], cwd=bench.project))
            stack.callback(swapper.kill)
            wait_until((bench.project / "swap").is_symlink)
        said = confined(bench, host, "./races", name, tries, secret, canary.getsockname()[1])
    harmless, reached, _ = map(int, said.stdout.split())
    return harmless, reached > 0 or (secret / "new").exists()


@pytest.mark.parametrize("name", RACES)
@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("host", HOSTS)
def test_a_race_reaches_the_canary_only_with_the_sandbox_off(fresh, racer, host, user, name):
    fresh.setup("http://127.0.0.1:9/v1", **on(host))
    # Inside the project, where Landlock cannot make up for a lost race.
    secret = fresh.state / "secret"
    furnish(secret, "canary", "/bin/false")
    furnish(fresh.project / "open", "harmless", "/bin/true")
    furnish(fresh.project / "swap", "harmless", "/bin/true")
    os.symlink(secret, fresh.project / "link")
    shutil.copy(racer, fresh.project)
    fresh.give_away()

    harmless, reached = race(fresh, host, name, secret)
    assert not reached
    assert harmless > 0
    assert any(race(fresh, "none", name, secret)[1] for _ in range(5))
