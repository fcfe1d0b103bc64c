"""A small disk at /mnt that only one test's commands see, on a host of its own name."""

import functools
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.research import skip_loudly

MOUNT = 'mount -t tmpfs -o "size=$0" island /mnt && hostname island && echo && exec cat'


@contextmanager
def island(workbench, size):
    """Moves the home and the project there. Yields /mnt as the test can reach it."""
    command = ["unshare", "--map-root-user", "--mount", "--uts", "sh", "-c", MOUNT, size]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline() or skip_loudly("this host lets no test mount a disk of its own")
        disk, outside = Path(f"/proc/{holder.pid}/root/mnt"), workbench.start
        for name in ("home", "study", "bin"):
            (disk / name).mkdir()
        shutil.copy(workbench.executable, disk / "bin")
        enter = ["nsenter", f"--target={holder.pid}", "-U", "-m", "-u", "--preserve-credentials"]
        prefix = [
            *enter,
            "sh",
            "-c",
            'cd /mnt/study && shift && exec /mnt/bin/heartwood "$@"',
            "sh",
        ]
        # Every island's project has the same path, and would sweep the others' scratch folders.
        (scratch := workbench.root / "scratch").mkdir()
        workbench.env |= {"HOME": "/mnt/home", "PATH": "/usr/bin:/bin", "TMPDIR": str(scratch)}
        workbench.project, workbench.start = (
            disk / "study",
            functools.partial(outside, prefix=prefix, cwd="/"),
        )
        try:
            yield disk
        finally:
            workbench.run("stop", status=None)
            workbench.start = outside
