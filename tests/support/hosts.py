"""Other hosts on shared storage, as a project sees them."""

import json
import shutil
import subprocess

from support.research import skip_loudly


def leave_owner(heartwood, **host):
    """Leaves the owner record of a service that died, as if on a host that differs like this."""
    heartwood.kill_service()
    (file,) = heartwood.state.glob("runtime/owner-*.json")
    owner = json.loads(file.read_text())
    file.write_text(json.dumps({**owner, "host": {**owner["host"], **host}}))


def own_etc(workbench):
    """A `prefix=` under which the workbench's `etc/` is laid over the system's /etc."""
    mount = f'mount -t overlay overlay -o lowerdir={workbench.root}/etc:/etc /etc && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        skip_loudly("a test's own /etc needs `unshare` and overlays")
    return prefix
