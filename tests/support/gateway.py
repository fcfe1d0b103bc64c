"""A running `heartwood gateway serve`, and the ways to speak to it."""

import html
import json
from urllib.parse import urlencode

import websocket

from support.jupyter import HOST, request
from support.workbench import finish

TOKEN = "launch-token-for-tests"


class Gateway:
    """It ends with its workbench."""

    def __init__(self, workbench, *flags, port=0, env=None, **options):
        env = {"HEARTWOOD_GATEWAY_TOKEN": TOKEN, **(env or {})}
        arguments = ["--json", "gateway", "serve", "--port", port, *flags]
        self.process = workbench.start(*arguments, env=env, **options)
        announced = b""
        while not announced.endswith(b"}\n"):
            line = self.process.stdout.readline()
            assert line, finish(self.process, status=None)
            announced += line
        announced = json.loads(announced)
        assert "error" not in announced, announced
        self.url, self.port = announced["url"], announced["port"]
        self.origin = f"http://{HOST}:{self.port}"

    def request(self, method, path, body=None, /, *, headers=None, **query):
        target = f"{path}?{urlencode(query)}" if query else path
        headers = {"Authorization": f"Bearer {TOKEN}"} if headers is None else headers
        body = json.dumps(body) if isinstance(body, dict) else body
        return request(self.port, method, target, headers, body)

    def json(self, method, path, body=None, /, **query):
        response = self.request(method, path, body, **query)
        assert response.status == 200, response
        return response.json

    def piece(self, name, **query):
        """The text of a piece of the page."""
        response = self.request("GET", f"/ui/{name}", **query)
        assert response.status == 200, response
        return html.unescape(response.text)

    def refused(self, status, code, method, path, body=None, /, **options):
        response = self.request(method, path, body, **options)
        error = response.json["error"]
        assert (response.status, error["code"]) == (status, code), response
        assert error["message"]
        assert error["hint"]
        return error

    def command(self, kind, session="session-main", **fields):
        body = {"command": {"kind": kind, **fields}}
        return self.json("POST", f"/api/sessions/{session}/commands", body)

    def socket(self, *, token=TOKEN, session="session-main", cursor=None, **options):
        """A WebSocket that has sent its greeting, as a page's does."""
        options.setdefault("origin", self.origin)
        url = f"ws://{HOST}:{self.port}/ui/socket"
        socket = websocket.create_connection(url, timeout=30, **options)
        greeting = {"token": token, "project": "", "session": session, "cursor": cursor or {}}
        socket.send(json.dumps(greeting))
        return socket

    def stop(self):
        self.process.terminate()
        return finish(self.process, status=None)
