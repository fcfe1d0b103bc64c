"""Heartwood contacts nothing but its route, by the kernel's count in the test's own network."""

import fcntl
import shutil
import socket
import struct
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from support import CHECKOUT
from support.gateway import Gateway
from support.listener import Listener
from support.model import terminal
from support.repair import plant_bug, propose
from support.research import skip_loudly
from support.routes import ListedModel
from support.turns import act
from support.workbench import Workbench

OWN_NETWORK = ["unshare", "--user", "--map-root-user", "--net"]
NO_ROUTE = "Ip:OutNoRoutes Ip6OutNoRoutes"


def test_an_idle_or_working_install_contacts_only_its_route():
    if subprocess.run([*OWN_NETWORK, "true"], capture_output=True).returncode:
        skip_loudly("this host allows no network namespace, in which to count connections")
    command = [*OWN_NETWORK, sys.executable, "-m", "service.test_no_telemetry"]
    ran = subprocess.run(command, cwd=CHECKOUT / "tests", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def attempts(kinds=f"Tcp:ActiveOpens Udp:OutDatagrams Udp6OutDatagrams {NO_ROUTE}"):
    """Connections begun, datagrams sent, and tries that found no route, such as a name lookup's."""
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counts = {
        names[0] + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    if (six := Path("/proc/net/snmp6")).exists():
        counts |= dict(map(str.split, six.read_text().splitlines()))
    return sum(int(counts.get(kind, 0)) for kind in kinds.split())


def work(study, model):
    study.setup(model.url)
    gateway = Gateway(study)
    gateway.json("GET", "/api/sessions")
    # The service's self-test connects to listeners of its own.
    assert attempts(NO_ROUTE) == 0
    started = attempts()
    time.sleep(1)
    act(study, model, terminal("echo 1 > one.txt"))
    propose(plant_bug(study), model)
    # The list of models asks the cluster for its GPUs, where there is one.
    listing = "status" if shutil.which("sinfo") else "models managed"
    for command in ("status", "skills list", listing, "audit export", "why one.txt"):
        study.run(*command.split())
    assert attempts() - started == len(model.requests) == 6

    # So that the count is known to notice another.
    with Listener() as receiver:
        study.run("notify", "set", receiver.url)
        study.run("notify", "test")
    assert attempts() - started == 7


if __name__ == "__main__":
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # Brings loopback up.
    with closing(ListedModel()) as model, closing(Workbench()) as study:
        work(study, model)
