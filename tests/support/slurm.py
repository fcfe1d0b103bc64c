"""A real Slurm of one node with two invented GPUs, in a network that has nothing but loopback.

The node has a `/tmp` of its own, so a socket that a job makes there is as far away as on a cluster.
"""

import ctypes
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.research import CACHE
from support.workbench import wait_until

SETTINGS = {
    "ClusterName": "test",
    "SlurmctldHost": "localhost(127.0.0.1)",
    "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
    "SlurmUser": "root",
    "AuthInfo": "socket={folder}/munge.sock",
    "StateSaveLocation": "{folder}/state",
    "SlurmdSpoolDir": "{folder}/spool",
    "SlurmctldPidFile": "{folder}/controller.pid",
    "SlurmdPidFile": "{folder}/node.pid",
    "ProctrackType": "proctrack/linuxproc",
    "TaskPlugin": "task/none",
    "MailProg": "/bin/true",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_Core_Memory",
    "SlurmdParameters": "config_overrides",
    "KillWait": "5",
    "GresTypes": "gpu",
    "NodeName": "n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=128000 "
    "Gres=gpu:nvidia_l40s:2",
    "PartitionName": "gpu Nodes=n1 Default=YES MaxTime=02:00:00 State=UP",
}
# Its arguments are the folders in /tmp that the node is to see. Without a second address on `lo`,
# no name resolves.
DAEMONS = """
set -e
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount --bind /tmp /mnt
mount -t tmpfs none /tmp
for shared; do mkdir -p "$shared"; mount --bind "/mnt/${shared#/tmp/}" "$shared"; done
munged --force --key-file munge.key --socket "$PWD/munge.sock" --pid-file "$PWD/munge.pid" \
    --log-file "$PWD/munge.log" --seed-file "$PWD/munge.seed"
slurmctld -D &
slurmd -D -N n1
"""


class Slurm:
    """Moves the workbench's commands to the login node."""

    def __init__(self, workbench):
        self.workbench, self.executable = workbench, workbench.executable
        workbench.run("stop")
        folder = workbench.root / "slurm"
        self._configure(folder)
        workbench.env["SLURM_CONF"] = str(folder / "slurm.conf")
        own = [workbench.root, Path(sys.prefix), CACHE, *map(Path, workbench.env.values())]
        shared = [path for path in own if path.is_dir() and path.is_relative_to("/tmp")]
        spaces = ["--net", "--uts", "--mount-proc", "--pid", "--kill-child"]
        with (folder / "daemons.log").open("w") as log:
            self._daemons = subprocess.Popen(
                ["unshare", *spaces, "sh", "-c", DAEMONS, "sh", *shared],
                cwd=folder,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SLURM_CONF": folder / "slurm.conf"},
                stdout=log,
                stderr=log,
            )
        self._login = ["nsenter", f"--target={self._daemons.pid}", "--net", "--uts"]
        workbench.executable = folder / "heartwood"
        workbench.executable.write_text(
            f'#!/bin/sh\nexec {" ".join(self._login)} {self.executable} "$@"\n'
        )
        workbench.executable.chmod(0o755)

    def _configure(self, folder):
        (folder / "state").mkdir(parents=True)
        (folder / "spool").mkdir()
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        for number in range(2):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.stat("/dev/null").st_rdev)
        settings = "".join(f"{name}={value}\n" for name, value in SETTINGS.items())
        (folder / "slurm.conf").write_text(settings.format(folder=folder))
        (folder / "gres.conf").write_text(f"Name=gpu Type=nvidia_l40s File={folder}/gpu[0-1]\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")

    def wait_until_idle(self):
        wait_until((self.workbench.root / "slurm/node.pid").exists)
        wait_until(lambda: self.run("sinfo", "--noheader", "--format=%t") == "idle", 60)

    def run(self, *command):
        done = subprocess.run(
            [*self._login, *command],
            cwd=self.workbench.root,
            env={**self.workbench.env, "PATH": "/usr/bin:/bin"},
            capture_output=True,
            text=True,
        )
        return done.stdout.strip()

    def on_login_node(self, make):
        """Calls `make` on a thread in the cluster's network, so that its sockets are there."""

        def enter():
            with open(f"/proc/{self._daemons.pid}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return make()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()

    def jobs(self, fields="%i"):
        return self.run("squeue", "--noheader", f"--format={fields}").splitlines()

    def close(self):
        self.workbench.run("stop", status=None)
        self.workbench.executable = self.executable
        self._daemons.kill()
        self._daemons.wait()
