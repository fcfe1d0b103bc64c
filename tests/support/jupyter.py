"""A real Jupyter server on loopback, with a workbench's home and environment."""

import contextlib
import http.client
import json
import secrets
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.workbench import wait_until

HOST = "127.0.0.1"
BIN = Path(sys.executable).parent
START_SECONDS = 60


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Jupyter:
    """JupyterLab, or with `app="notebook"` the classic server, from the environment at `bin`.

    The root is the folder above the workbench's project unless given. `token=""` turns login off.
    `settings` are those of the server's class, such as `allow_origin`.
    """

    def __init__(
        self,
        workbench,
        *,
        root=None,
        base_url="/",
        token=None,
        port=None,
        app="lab",
        bin=BIN,
        env=None,
        **settings,
    ):
        self.root = root or workbench.root
        self.base_url = base_url
        self.token = secrets.token_hex(16) if token is None else token
        self.port = port or free_port()
        self.origin = f"http://{HOST}:{self.port}"
        self.url = self.origin + base_url

        # Holds the proxy's socket too, so its path has to stay short.
        self._folder = tempfile.TemporaryDirectory(prefix="jupyter-")
        folder = Path(self._folder.name)
        self._log = folder / "log"
        self._write_config(folder, app, settings)
        keep_lab_offline(workbench.home)
        # JupyterLab 3 would keep its layout and theme in the environment, for the next test.
        own = {"TMPDIR": str(folder), "JUPYTER_PREFER_ENV_PATH": "0"}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [bin / f"jupyter-{app}", f"--config={folder / 'config.json'}"],
                cwd=workbench.home,
                env=workbench.env | own | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            wait_until(self._is_ready, START_SECONDS)
        except BaseException:
            self.close()
            raise

    @classmethod
    def like_terra(cls, workbench, **options):
        """As Terra runs it, leaving login to the proxy. Put `replicas.Terra(port)` before it."""
        terra = {"token": "", "allow_origin": "*", "disable_check_xsrf": True}
        return cls(workbench, base_url="/notebooks/project/runtime/", **{**terra, **options})

    @classmethod
    def like_ondemand(cls, workbench, **options):
        """As a portal's usual Jupyter app runs it. Put `replicas.OnDemand(port)` before it."""
        port = free_port()
        base_url = f"/node/{HOST}/{port}/"
        return cls(workbench, port=port, base_url=base_url, allow_origin="*", **options)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def request(self, path, *, method="GET", headers=None, login=True):
        """One request for a path below the base URL. It follows no redirect."""
        credentials = {"Authorization": f"token {self.token}"} if login and self.token else {}
        return request(self.port, method, self.base_url + path, credentials | (headers or {}))

    def gateway_pid(self):
        """The tile's gateway, which the first request for `heartwood/` starts."""
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                for pid in children.read_text().split():
                    if b"\0gateway\0tile\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                        return int(pid)
        return None

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        # pytest shows this when the test has failed.
        print(self.log)
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _write_config(self, folder, app, settings):
        is_classic = app == "notebook"
        server = {
            "notebook_dir" if is_classic else "root_dir": str(self.root),
            "allow_root": True,
            "base_url": self.base_url,
            "ip": HOST,
            "open_browser": False,
            "port": self.port,
            "port_retries": 0,
            "token": self.token,
            **settings,
        }
        config = {"NotebookApp" if is_classic else "ServerApp": server}
        (folder / "config.json").write_text(json.dumps(config))

    def _is_ready(self):
        assert self.process.poll() is None, "Jupyter ended as it started"
        with contextlib.suppress(ConnectionError):
            return self.request("api/status").status == 200
        return False


def keep_lab_offline(home):
    """JupyterLab would ask the internet for news and extensions, and look for language servers."""
    plugins = ["apputils-extension:announcements", "extensionmanager-extension", "lsp-extension"]
    disabled = [f"@jupyterlab/{name}" for name in plugins]
    files = {
        "labconfig/page_config.json": {"disabledExtensions": dict.fromkeys(disabled, True)},
        "jupyter_config.json": {"LanguageServerManager": {"autodetect": False}},
    }
    for name, content in files.items():
        path = home / ".jupyter" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))


def request(port, method, target, headers=None, body=None):
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read().decode(errors="replace"))


def free_port():
    """Below those that the kernel hands out, one of which could go to a connection meanwhile."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, 20_000 + secrets.randbelow(12_000)))
            return probe.getsockname()[1]
