"""Jupyter's settings for one job. They take the place of the user's own.

The portal forwards every portal user to this port, and the cluster's users can connect to it
directly, so the job's password is all that keeps them out. No forwarded header is believed.
"""

import os

c = get_config()  # noqa: F821

host, port, password = (os.environ[name] for name in ("host", "port", "JUPYTER_TOKEN"))
if not password:
    # Jupyter would carry on after an ordinary exception, and with no password it asks for none.
    raise SystemExit("error: the portal made no password for this job")

c.ServerApp.ip = host
c.ServerApp.port = int(port)
c.ServerApp.port_retries = 0
c.ServerApp.base_url = f"/node/{host}/{port}/"
c.ServerApp.root_dir = os.getcwd()
c.ServerApp.open_browser = False

# Jupyter Server 2 reads the first, and version 1 the second.
c.IdentityProvider.token = c.ServerApp.token = password

# The portal replaces Host with the node's name, so Jupyter cannot work out either of these.
c.ServerApp.allow_remote_access = True
c.ServerApp.allow_origin = os.environ["PORTAL_ORIGIN"]
