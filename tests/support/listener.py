"""A web server of the test's own, which notes every connection and request."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body, headers = self.server.answer(self)
        self.server.requests.append(self)
        self.send_response(status)
        for name, value in {"Content-Length": len(body.encode()), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    """`answer(request)` gives the status, the body and the headers."""

    def __init__(self, answer=lambda _: (200, "", {}), address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.answer, self.requests, self.connections = answer, [], 0
        self.host = f"{address}:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def verify_request(self, *_):
        self.connections += 1
        return True

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
