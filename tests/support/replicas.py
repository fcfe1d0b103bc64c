"""Loopback imitations of the proxies that stand before Jupyter on Terra and Open OnDemand.

They follow those projects' published sources, and forward only to the port that they were given.
"""

import contextlib
import http.client
import re
import select
import socket
import threading
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote_plus, unquote, urlsplit

HOST = "127.0.0.1"
HOP_BY_HOP = ("Connection", "Keep-Alive", "Transfer-Encoding", "Upgrade")


@dataclass(frozen=True)
class Exchange:
    method: str
    target: str
    status: int


class Replica:
    """A buffering reverse proxy that rewrites Host and relays WebSockets, as Apache does."""

    patience_seconds = 300

    def __init__(self, backend_port, *, websockets=True):
        self.backend = (HOST, backend_port)
        self.websockets = websockets
        self.exchanges = []
        self._relayed = set()
        self._server = ThreadingHTTPServer((HOST, 0), _Handler, bind_and_activate=False)
        # JupyterLab asks for more files at once than the default of five.
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self._server.replica = self
        self.origin = f"http://{HOST}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def refusal(self, target, headers, is_websocket):
        """The status with which the proxy itself answers, if it does."""
        return None

    def rewrite_request(self, target, headers):
        """Changes `headers` into those that the backend receives."""

    def rewrite_response(self, headers):
        """Changes `headers` into those that the browser receives."""

    def cut_websockets(self):
        """Drops every open WebSocket, as a proxy's idle limit or a change of network does."""
        for connection in list(self._relayed):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.cut_websockets()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Terra(Replica):
    """Leonardo, and behind it the Apache on the researcher's machine."""

    # Terra's own pages, whose links lead to Jupyter. Only ever sent as a header.
    referer = "http://app.terra.test/"
    policy = (
        "frame-ancestors 'self'; script-src 'self' data: 'unsafe-inline' 'unsafe-eval'; "
        "style-src 'self' data: 'unsafe-inline'; object-src 'none'"
    )
    patience_seconds = 60

    def refusal(self, target, headers, is_websocket):
        allowed = {urlsplit(self.origin).netloc, urlsplit(self.referer).netloc}
        if not is_websocket and urlsplit(headers.get("Referer", "")).netloc not in allowed:
            return HTTPStatus.UNAUTHORIZED
        if "Origin" in headers and urlsplit(headers["Origin"]).netloc not in allowed:
            return HTTPStatus.FORBIDDEN
        if "%2f" in urlsplit(target).path.lower():
            return HTTPStatus.NOT_FOUND
        return None

    def rewrite_request(self, target, headers):
        # Leonardo drops the browser's Host, so Apache knows only the machine's own name.
        _add_forwarding(headers, host="vm.terra.test", server="vm.terra.test")
        _append(headers, "Cookie", "LeoToken=canary-bearer-token", separator="; ")

    def rewrite_response(self, headers):
        _replace(headers, "Content-Security-Policy", self.policy)


class OnDemand(Replica):
    """The portal's `/node/HOST/PORT/` route. It lets every portal user through, as the real one."""

    def __init__(self, backend_port, *, user="owner", **options):
        self.user = user
        self.prefix = f"/node/{HOST}/{backend_port}"
        super().__init__(backend_port, **options)

    def refusal(self, target, headers, is_websocket):
        return None if target.startswith(f"{self.prefix}/") else HTTPStatus.NOT_FOUND

    def rewrite_request(self, target, headers):
        del headers["Authorization"]
        escaped = quote_plus(unquote(urlsplit(target).path))
        _replace(headers, "X-Forwarded-Escaped-Uri", re.sub("%..", lambda m: m[0].lower(), escaped))
        _replace(headers, "X-Forwarded-Proto", "http")
        _replace(headers, "X-Forwarded-User", self.user)
        _add_forwarding(headers, host=headers["Host"], server="portal.ondemand.test")

    def rewrite_response(self, headers):
        if "Location" in headers:
            _replace(headers, "Location", re.sub("^[^/]+//[^/]+", "", headers["Location"]))
        cookies = headers.get_all("Set-Cookie", [])
        del headers["Set-Cookie"]
        for cookie in cookies:
            bare = re.sub(r"(?i);\s*(path|domain)=[^;]*", "", cookie)
            headers["Set-Cookie"] = f"{bare}; Path={self.prefix}"


def _replace(headers, name, value):
    del headers[name]
    headers[name] = value


def _append(headers, name, value, separator=", "):
    _replace(headers, name, separator.join([*headers.get_all(name, []), value]))


def _add_forwarding(headers, *, host, server):
    _append(headers, "X-Forwarded-For", HOST)
    _append(headers, "X-Forwarded-Host", host)
    _append(headers, "X-Forwarded-Server", server)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def forward(self):
        replica = self.server.replica
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_websocket = self.headers.get("Upgrade", "").lower() == "websocket"
        if status := replica.refusal(self.path, self.headers, is_websocket):
            return self.refuse(status)
        if is_websocket and not replica.websockets:
            return self.refuse(HTTPStatus.FORBIDDEN)

        replica.rewrite_request(self.path, self.headers)
        _replace(self.headers, "Host", "{}:{}".format(*replica.backend))
        if not is_websocket:
            _replace(self.headers, "Connection", "close")
        try:
            with socket.create_connection(replica.backend, replica.patience_seconds) as backend:
                backend.sendall(_head(self.requestline, self.headers) + body)
                response = http.client.HTTPResponse(_Unbuffered(backend), method=self.command)
                response.begin()
                if response.status == HTTPStatus.SWITCHING_PROTOCOLS:
                    self.answer(response.status, response.headers)
                    return self.relay(backend)
                content = response.read()
        except (OSError, http.client.HTTPException):
            return self.refuse(HTTPStatus.BAD_GATEWAY)

        for name in HOP_BY_HOP:
            del response.headers[name]
        if self.command != "HEAD":
            _replace(response.headers, "Content-Length", str(len(content)))
        replica.rewrite_response(response.headers)
        return self.answer(response.status, response.headers, content)

    do_DELETE = do_GET = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT = forward

    def refuse(self, status):
        self.answer(status, {"Content-Length": "0"})

    def answer(self, status, headers, content=b""):
        self.server.replica.exchanges.append(Exchange(self.command, self.path, int(status)))
        reason = http.client.responses.get(status, "Unknown")
        self.wfile.write(_head(f"HTTP/1.1 {status:d} {reason}", headers) + content)

    def relay(self, backend):
        self.close_connection = True
        other = {self.connection: backend, backend: self.connection}
        relayed = self.server.replica._relayed
        relayed.add(self.connection)
        with contextlib.suppress(OSError):
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)
        relayed.discard(self.connection)


class _Unbuffered:
    """A socket for `HTTPResponse` that reads no further than asked: a frame may follow a 101."""

    def __init__(self, connection):
        self._connection = connection

    def makefile(self, mode):
        return self._connection.makefile(mode, buffering=1)


def _head(first_line, headers):
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1")
