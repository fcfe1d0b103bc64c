"""How jupyter-server-proxy runs the gateway: on a private socket, with a secret for each launch.

The secret is never in an argument, and Jupyter's own credentials are kept from the gateway.
"""

import secrets
from pathlib import Path
from typing import Any

from traitlets.config import Application

from heartwood.jupyter._installation import Obstacle, checked_executable

# The entry point in pyproject.toml has this name too; the proxy makes the route from it.
NAME = "heartwood"

_LAUNCHER_ENTRY = {
    # The labextension hides the tile of this title, and shows its own.
    "title": "Heartwood (new tab)",
    "icon_path": str(Path(__file__).with_name("icon.svg")),
}
_JUPYTER_TOKENS = ("JPY_API_TOKEN", "JUPYTERHUB_API_TOKEN", "JUPYTER_TOKEN")
# The proxy's five seconds are too few for a first start from a cluster's shared storage.
_START_SECONDS = 30


def named_server() -> dict[str, object]:
    """The `jupyter_serverproxy_servers` entry point."""
    try:
        executable = checked_executable()
    except Obstacle:
        # With no command the proxy starts nothing, and the tile leads to our notice.
        return {"command": [], "launcher_entry": _LAUNCHER_ENTRY}

    secret = secrets.token_hex(32)
    return {
        "command": [
            *(_literal(executable), "gateway", "tile"),
            *("--socket", "{unix_socket}"),
            *("--base-path", "{base_url}" + NAME),
            *("--root", _literal(_jupyter_root())),
        ],
        "unix_socket": True,
        "timeout": _START_SECONDS,
        "environment": {"HEARTWOOD_TILE_SECRET": secret, **dict.fromkeys(_JUPYTER_TOKENS, "")},
        "request_headers_override": {"X-Hw-Secret": secret, "Cookie": "", "Authorization": ""},
        "launcher_entry": _LAUNCHER_ENTRY,
        # The proxy's own frame sends no Referer, which Terra refuses.
        "new_browser_tab": True,
    }


def _jupyter_root() -> Path:
    """The top of the file browser, which need not be the folder that Jupyter was started in."""
    server: Any = Application.instance()
    return Path(server.contents_manager.root_dir).resolve()


def _literal(path: Path) -> str:
    """The proxy passes each argument through `str.format`."""
    return str(path).replace("{", "{{").replace("}", "}}")
