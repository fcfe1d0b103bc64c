"""The server extension: when the gateway must not start, its route and Jupyter's log say why."""

import re
from http import HTTPStatus

from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.serverapp import ServerApp
from tornado import web

from heartwood.jupyter._installation import Obstacle, checked_executable
from heartwood.jupyter._server import NAME


def explain_obstacle(server: ServerApp) -> None:
    """The classic notebook's application has the same attributes, and is passed here too."""
    try:
        checked_executable()
    except Obstacle as obstacle:
        server.log.error("%s", obstacle)
        route = re.escape(server.base_url + NAME) + "(?:/.*)?"
        application: web.Application = server.web_app
        application.add_handlers(".*", [(route, _Notice, {"obstacle": obstacle})])


class _Notice(JupyterHandler):
    def initialize(self, obstacle: Obstacle) -> None:
        self._obstacle = obstacle

    @web.authenticated
    def get(self) -> None:
        self.set_status(HTTPStatus.SERVICE_UNAVAILABLE)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(f"{self._obstacle}\n")
