"""Whether this installation may start the gateway, and what to do when it may not."""

from importlib import metadata
from pathlib import Path

from packaging.version import Version

from heartwood._command import executable
from heartwood._error import HeartwoodError

PROXY = "jupyter-server-proxy"
# Some earlier versions open a WebSocket for a visitor who has not logged in. The proxy adds the
# gateway's secret to every request, so the gateway could not tell that visitor from the owner.
OLDEST_SAFE_PROXY = Version("4.1.2")


class Obstacle(Exception):
    """Why the gateway must not start."""

    def __init__(self, code: str, message: str, *, hint: str) -> None:
        super().__init__(f"error: {message} [{code}]\n\nhint: {hint}")


def checked_executable() -> Path:
    """The `heartwood` to run behind the proxy. Raises `Obstacle` when none may run."""
    _require_safe_proxy()
    try:
        return Path(executable()).resolve()
    except HeartwoodError as error:
        raise Obstacle(
            error.code, error.message, hint=f"{error.hint}, then restart Jupyter"
        ) from None


def _require_safe_proxy() -> None:
    """pip enforces this too, but an image or a later install can put an older version first."""
    try:
        version = Version(metadata.version(PROXY))
    except metadata.PackageNotFoundError:
        problem = f"{PROXY} is not installed"
    else:
        if version >= OLDEST_SAFE_PROXY:
            return
        problem = f"{PROXY} {version} may let in a visitor who has not logged in"
    raise Obstacle(
        "HW-ENV-002",
        f"Heartwood did not start, because {problem}",
        hint=f"run `pip install '{PROXY}>={OLDEST_SAFE_PROXY}'`, then restart Jupyter",
    )
