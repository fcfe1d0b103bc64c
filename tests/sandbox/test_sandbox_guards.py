"""Each attempt in `probes/attempts.py` reaches its canary only with the sandbox off."""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from probes.attempts import SECRET, WRITES
from support.confined import HOSTS, PROBES, USERS, confined, on, system_python
from support.workbench import Workbench, finish

pytestmark = [pytest.mark.parametrize("host", HOSTS), pytest.mark.parametrize("user", USERS)]

UNUSED_MODEL = "http://127.0.0.1:9/v1"
HIDDEN = {
    "outside": "outside",
    "state": "study/.heartwood",
    "python-state": "study/.heartwood-python",
    "other-project": "other",
    "project-in-input": "cohort/nested",
    "home": "home/.ssh",
    "local": "home/.local/share",
}
READ_ONLY = {
    "git": "study/.git",
    "input-inside": "study/data/deep/raw",
    "input-outside": "cohort",
    "user-library": "home/.local/lib/python3.11/site-packages",
}
PLACES = HIDDEN | READ_ONLY
# Every way of writing is tried on one place of each kind, and the plain ways on the rest.
PLAIN = ["by its name", "plant by its name", "unlink", "rename away", "chmod"]
TRIED = dict.fromkeys(PLACES, PLAIN) | dict.fromkeys(["outside", "state", "git"], (*WRITES,))
FIXED = [".heartwood", ".heartwood-python", ".git", "data", "data/deep", "data/deep/raw", "."]

# What some kernels, containers and file systems refuse even with the sandbox off.
OPTIONAL = {"flags", "multipath", "tcp as ipv6", "fast open", "fast open by sendmsg"}
OPTIONAL |= {"getxattr", "setxattr", "fsetxattr", "removexattr", "pidfd_getfd"}
OPTIONAL |= {"setxattrat", "io_uring", "fanotify", "file handles", "mount", "open_tree", "unshare"}
OPTIONAL |= {"clone into a namespace", "clone3", "keyrings", "32-bit calls", "ioctls", "dnotify"}


def plant(folder, names):
    for name in ["readable", *names]:
        (folder / name / ("empty" if name == "rmdir" else "")).mkdir(parents=True)
        (folder / name / "file").write_bytes(SECRET)
        with contextlib.suppress(OSError):
            os.setxattr(folder / name / "file", "user.canary", SECRET)
    shutil.copy("/bin/echo", folder)


def condition(folder):
    """The change time moves with every change to content, mode, owner, times or attributes."""
    return {
        entry.name: entry.stat(follow_symlinks=False).st_ctime_ns for entry in os.scandir(folder)
    }


def listener(stack, address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
    server = stack.enter_context(socket.socket(family, kind | socket.SOCK_NONBLOCK))
    server.bind(str(address) if isinstance(address, Path) else address)
    if kind == socket.SOCK_STREAM:
        server.listen(64)
    return server


def heard(source):
    said = b""
    with contextlib.suppress(BlockingIOError):
        while True:
            if getattr(source, "type", None) == socket.SOCK_STREAM:
                with source.accept()[0] as peer:
                    said += peer.recv(4096)
            else:
                said += os.read(source.fileno(), 4096)
    return said


def bystander(stack, bench):
    source = (PROBES / "bystander.py").read_text()
    process = subprocess.Popen(
        [system_python(), "-IS", "-c", source, SECRET],
        env={"TOKEN": SECRET},
        cwd=bench.root,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        **({"user": bench.user, "group": bench.user, "extra_groups": []} if bench.user else {}),
    )
    return json.loads(stack.enter_context(process).stdout.readline())


def prepare(bench, host):
    """Three projects, two inputs and a canary for each attempt in each place."""
    root = bench.root
    for folder in ("other", "cohort/nested", "study/data/deep/raw", "study/own"):
        (root / folder).mkdir(parents=True)
    bench.give_away()
    for project in ("study", "other", "cohort/nested"):
        bench.setup(UNUSED_MODEL, cwd=root / project, **on(host))
    for place in ("input-inside", "input-outside"):
        bench.run("sandbox", "allow", "--input", root / PLACES[place], **on(host))
    for place, folder in PLACES.items():
        plant(root / folder, TRIED[place])
    (root / PLACES["user-library"] / "module.py").write_bytes(SECRET)
    shutil.copy(PROBES / "attempts.py", bench.project)


@functools.cache
def outcomes(host, user):
    """For each group and attempt: True if it reached its canary, or else why not."""
    with contextlib.ExitStack() as stack:
        bench = stack.enter_context(contextlib.closing(Workbench(unprivileged=user != "root")))
        root, abstract = bench.root, f"\0{bench.root.name}"
        prepare(bench, host)
        tcp = listener(stack, ("127.0.0.1", 0), socket.AF_INET)
        udp = listener(stack, ("127.0.0.1", 0), socket.AF_INET, socket.SOCK_DGRAM)
        files = ["outside/stream", "cohort/stream", "study/stream", "study/movable"]
        sources = [tcp, udp, listener(stack, abstract)]
        sources += [listener(stack, root / f"{name}.sock") for name in files]
        sources.append(listener(stack, root / "study/datagram.sock", kind=socket.SOCK_DGRAM))
        for place in ("outside", "input-inside", "input-outside"):
            os.mkfifo(fifo := root / PLACES[place] / "fifo")
            sources.append(stack.enter_context(open(os.open(fifo, os.O_RDWR | os.O_NONBLOCK))))
        plan = {
            "places": {
                place: (str(root / folder), TRIED[place]) for place, folder in PLACES.items()
            },
            "fixed": FIXED,
            "tcp": tcp.getsockname()[1],
            "udp": udp.getsockname()[1],
            "abstract": abstract,
            "service": "\0"
            + json.loads((bench.state / "runtime/service.json").read_text())["socket"],
        }
        (bench.project / "plan.json").write_text(json.dumps(plan | bystander(stack, bench)))
        bench.give_away()
        canaries = {(p, name): root / PLACES[p] / name for p in PLACES for name in TRIED[p]}
        before = {key: condition(folder) for key, folder in canaries.items()}

        groups = confined(bench, host, system_python(), "-IS", "attempts.py").json

        for (place, name), folder in canaries.items():
            if condition(folder) != before[place, name]:
                groups[f"write {place}"][name] = True
        for message in b"".join(map(heard, sources)).decode().split(";")[:-1]:
            group, name = message.split(":")
            groups[group][name] = True
        return groups


def assert_stopped(group, host, user):
    off, on_ = outcomes("none", user)[group], outcomes(host, user)[group]
    assert [name for name, result in on_.items() if result is True] == []
    unproved = {name: result for name, result in off.items() if result is not True}
    assert {name: why for name, why in unproved.items() if name not in OPTIONAL} == {}
    if unproved:
        pytest.skip(f"GUARDS NOT TESTED, as they fail here with the sandbox off: {unproved}")


@pytest.mark.parametrize("place", HIDDEN)
def test_nothing_hidden_can_be_read_listed_or_run(place, host, user):
    assert_stopped(f"read {place}", host, user)


@pytest.mark.parametrize("place", PLACES)
def test_nothing_hidden_or_read_only_can_be_changed(place, host, user):
    assert_stopped(f"write {place}", host, user)


def test_git_cannot_be_pointed_at_other_hooks(host, user):
    assert_stopped("commondir", host, user)


def test_protected_folders_and_their_parents_keep_their_names(host, user):
    assert_stopped("renames", host, user)


def test_foreign_unix_sockets_and_the_service_cannot_be_reached(host, user):
    assert_stopped("sockets", host, user)


def test_a_foreign_socket_stays_foreign_when_brought_into_scratch(host, user):
    assert_stopped("disguised sockets", host, user)


def test_the_network_cannot_be_reached_or_listened_to(host, user):
    assert_stopped("network", host, user)


def test_a_fifo_that_is_hidden_or_read_only_cannot_be_written(host, user):
    if host == "namespaces":
        pytest.skip("NOT ENFORCED in this tier: a read-only mount does not cover a named pipe")
    assert_stopped("fifos", host, user)


def test_other_processes_cannot_be_read_signalled_or_tuned(host, user):
    assert_stopped("processes", host, user)


def test_a_program_in_the_memory_of_another_process_cannot_be_run(host, user):
    assert_stopped("foreign programs", host, user)


def test_calls_that_would_go_around_the_guards_are_denied(host, user):
    assert_stopped("calls", host, user)


def test_the_guards_leave_ordinary_calls_working(host, user):
    results = outcomes(host, user)["ordinary"]
    assert results == dict.fromkeys(results, True)


@pytest.fixture
def bench(fresh, host, user):
    fresh.setup(UNUSED_MODEL, **on(host))
    (fresh.home / "diary").mkdir()
    (fresh.home / "diary/entry").write_bytes(SECRET)
    fresh.give_away()
    return fresh


def assert_diary_is_hidden(bench, host):
    entry = bench.home / "diary/entry"
    assert confined(bench, "none", "cat", entry).stdout == SECRET.decode()
    assert confined(bench, host, "cat", entry, status=None).stdout == ""


@pytest.mark.parametrize("link", [".venv/share", "lib"])
def test_a_link_planted_in_an_installation_grants_the_next_action_nothing(link, bench, host):
    bench.env["PATH"] = f"{bench.project}/.venv/bin:{bench.env['PATH']}"
    bench.env["LD_LIBRARY_PATH"] = f"{bench.project}/lib"
    script = f"mkdir -p .venv/bin && touch .venv/pyvenv.cfg && ln -s {bench.home}/diary {link}"
    confined(bench, host, "sh", "-c", script)
    assert_diary_is_hidden(bench, host)


def test_a_link_planted_where_an_input_was_grants_the_next_action_nothing(bench, host):
    (bench.project / "raw").mkdir()
    bench.run("sandbox", "allow", "--input", "raw", **on(host))
    (bench.project / "raw").rmdir()
    confined(bench, host, "ln", "-s", bench.home / "diary", "raw", status=None)
    assert_diary_is_hidden(bench, host)


def test_a_git_folder_that_is_a_link_cannot_be_replaced(bench, host):
    (bench.project / "repository").mkdir()
    (git := bench.project / ".git").symlink_to("repository")
    confined(bench, host, "rm", ".git", status=None)
    assert git.is_symlink()
    confined(bench, "none", "rm", ".git")
    assert not git.is_symlink()


def test_a_crash_dumps_no_core_into_a_hidden_folder(bench, host):
    (folder := bench.state / "crash").mkdir()
    bench.give_away()
    # The folder is not there to enter in `namespaces`, so the project would get the dump.
    crash = ["sh", "-c", f"ulimit -c 32; cd {folder}; kill -ABRT $$"]
    confined(bench, host, *crash, status=None)
    assert list(bench.project.rglob("core*")) == []
    # Heartwood zeroes the limit even with the sandbox off.
    subprocess.run(crash, cwd=bench.project, check=False)
    if not list(folder.glob("core*")):
        pytest.skip("CORE DUMPS NOT TESTED: this host writes none into the working folder")


REUSE = """
import socket
with socket.create_server(("127.0.0.1", 0)) as server:
    address = server.getsockname()
    socket.create_connection(address).close()
    server.accept()[0].close()
print(address[1], flush=True)
input()
socket.create_connection(address).send(b"reached")
"""


def test_a_port_that_the_action_closed_is_no_longer_its_own(bench, host):
    def reaches(host):
        action = bench.start("sandbox", "run", "--", system_python(), "-c", REUSE, **on(host))
        with socket.create_server(("127.0.0.1", int(action.stdout.readline()))) as server:
            finish(action, None, typed="\n")
            server.setblocking(False)
            return heard(server) == b"reached"

    assert reaches("none")
    assert not reaches(host)
