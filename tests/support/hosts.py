"""Other hosts on shared storage, as a project sees them."""

import json


def leave_owner(heartwood, **host):
    """Leaves the owner record of a service that died, as if on a host that differs like this."""
    heartwood.kill_service()
    (file,) = heartwood.state.glob("runtime/owner-*.json")
    owner = json.loads(file.read_text())
    file.write_text(json.dumps({**owner, "host": {**owner["host"], **host}}))
