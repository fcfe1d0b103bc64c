"""A model hub on loopback, with Hugging Face's routes, which can be told to misbehave."""

import contextlib
import hashlib
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34
PAGE = 2


class _Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        parts = unquote(url.path).strip("/").split("/")
        hub.requests.append(self)
        with contextlib.suppress(ConnectionError):
            if parts[0] == "api":
                self._describe(hub, "/".join(parts[2:4]), *parts[4:6], parse_qs(url.query))
            elif (content := hub.file(parts)) is None:
                self.answer(404, b"")
            elif hub.faults and self.path.endswith(".safetensors"):
                hub.faults.popleft()(self, content)
            else:
                serve(self, content)

    def _describe(self, hub, name, operation, revision, query):
        files, commit, info = hub.repositories.get(name, (None, None, None))
        if files is None or revision not in ("main", commit):
            return self.answer(401, b"{}")
        if operation == "revision":
            about = {"sha": commit, "gated": False, "tags": ["license:mit"], **info}
            return self.answer(200, json.dumps(about).encode())
        start = int(query.get("cursor", [0])[0])
        listed = [_listed(*file) for file in files.items()]
        more = {"Link": f'<{hub.url}/x?recursive=true&cursor={start + PAGE}>; rel="next"'}
        page = json.dumps(listed[start : start + PAGE]).encode()
        return self.answer(200, page, more if start + PAGE < len(listed) else {})

    @property
    def start(self):
        return int(self.headers.get("Range", "bytes=0-")[6:-1])

    def answer(self, status, body, headers=None, *, length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) if length is None else length))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _listed(name, content):
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    entry = {"type": "file", "path": name, "size": len(content), "oid": blob}
    if name.endswith((".gguf", ".safetensors", ".bin")):
        entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}
    return entry


def serve(exchange, content, most=None):
    rest, size = content[exchange.start :], len(content)
    part = {"Content-Range": f"bytes {exchange.start}-{size - 1}/{size}"}
    status, headers = (206, part) if exchange.start else (200, {})
    exchange.answer(status, rest[:most], headers, length=len(rest))


def cut(after):
    return lambda exchange, content: serve(exchange, content, after)


def corrupt(exchange, content):
    serve(exchange, content[:-1] + bytes([content[-1] ^ 1]))


def ignore_range(exchange, content):
    exchange.answer(200, content)


def fail(status):
    return lambda exchange, _: exchange.answer(status, b"")


def redirect(origin):
    return lambda exchange, _: exchange.answer(302, b"", {"Location": origin + exchange.path})


class Stall:
    """Sends half of the file, and the rest when it is released."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self, exchange, content):
        serve(exchange, content, len(content) // 2)
        self.reached.set()
        self.released.wait(60)
        exchange.wfile.write(content[len(content) // 2 :])


class Hub:
    def __init__(self):
        self.repositories = {}
        self.requests = []
        self.faults = deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Exchange)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def publish(self, name, files, commit=COMMIT, **info):
        self.repositories[name] = files, commit, info

    def misbehave(self, *faults):
        """Each takes one request for safetensors, which only a download asks for."""
        self.faults.extend(faults)

    def file(self, parts):
        files, commit, _ = self.repositories.get("/".join(parts[:2]), ({}, None, None))
        return files.get("/".join(parts[4:])) if parts[2:4] == ["resolve", commit] else None

    @property
    def weight_requests(self):
        """Where each request for safetensors asked to start."""
        return [sent.start for sent in self.requests if sent.path.endswith(".safetensors")]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
