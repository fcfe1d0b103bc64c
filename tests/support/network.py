"""An institution's network, on loopback: its certificate authority, a TLS model and its proxy."""

import contextlib
import select
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.research import skip_loudly
from support.routes import ListedModel

HOSTED = "models.test"


class Authority:
    """`folder` holds its certificate, `file`, and nothing else."""

    def __init__(self, workplace, name):
        self._workplace = workplace
        self.folder = workplace / "trusted"
        self.folder.mkdir()
        self.file, self._key = self.folder / "authority.pem", workplace / "authority.key"
        _certify(name, self.file, self._key, "basicConstraints=critical,CA:TRUE")

    def issue(self, name):
        """A server's context for `name`, such as `DNS:models.test` or `IP:127.0.0.1`."""
        file, key = self._workplace / "server.pem", self._workplace / "server.key"
        extensions = ["basicConstraints=critical,CA:FALSE", f"subjectAltName={name}"]
        _certify("server", file, key, *extensions, signer=["-CA", self.file, "-CAkey", self._key])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file, key)
        return context


def _certify(name, file, key, *extensions, signer=()):
    openssl = shutil.which("openssl") or skip_loudly("openssl is not installed")
    command = [openssl, "req", "-x509", "-config", "/dev/null", "-subj", f"/CN={name}", *signer]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    command += [word for extension in extensions for word in ("-addext", extension)]
    subprocess.run([*command, "-out", file, "-keyout", key], check=True, capture_output=True)


class TlsModel(ListedModel):
    """Counts `connections`, including those that never finish their handshake."""

    def __init__(self, context):
        super().__init__()
        self.context, self.connections = context, 0
        self.port = self._server.server_port
        self.url = f"https://127.0.0.1:{self.port}/v1"
        serve = self._server.finish_request

        def serve_encrypted(plain, address):
            self.connections += 1
            with contextlib.suppress(OSError), self.context.wrap_socket(plain, True) as encrypted:
                serve(encrypted, address)

        self._server.finish_request = serve_encrypted


class _Tunnel(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        proxy = self.server.proxy
        proxy.requests.append(self)
        port = proxy.ports.get(self.path)
        self.send_response(200 if port else 403)
        self.end_headers()
        if port:
            with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                self._relay({self.connection: far, far: self.connection})

    do_GET = do_POST = do_CONNECT

    def _relay(self, peers):
        while True:
            for end in select.select(list(peers), [], [])[0]:
                if not (data := end.recv(65536)):
                    return
                self.server.proxy.carried += data
                peers[end].sendall(data)

    def log_message(self, *_):
        pass


class Proxy:
    """Tunnels each `host:port` in `ports` to that port on loopback, and refuses all else."""

    def __init__(self):
        self.ports, self.requests, self.carried = {}, [], b""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Tunnel)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"HTTPS_PROXY": self.url, "HTTP_PROXY": self.url}
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def targets(self):
        return [request.path for request in self.requests]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
