"""Heartwood in Jupyter: what Jupyter and jupyter-server-proxy look up as they start."""

from heartwood.jupyter import _notice
from heartwood.jupyter._server import named_server

__all__ = ["load_jupyter_server_extension", "named_server"]


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


# Jupyter Server looks for the first name, and the classic notebook for the second.
_load_jupyter_server_extension = load_jupyter_server_extension = _notice.explain_obstacle
