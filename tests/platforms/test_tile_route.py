"""The route behind the tile: what Jupyter starts, what it hands over, and when that ends."""

import contextlib
import http.client
import os
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.jupyter import Jupyter
from support.workbench import is_alive, wait_until

API = "heartwood/api/openapi.json"


@pytest.fixture
def jupyter(fresh):
    with Jupyter(fresh) as jupyter:
        yield jupyter


def started(jupyter):
    assert jupyter.request(API).status == 200
    return jupyter.gateway_pid()


def option(pid, name):
    arguments = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return arguments[arguments.index(name) + 1]


def overhear(jupyter, headers=None):
    """The headers that the proxy sends for one request, read by taking the gateway's place."""
    path = Path(option(started(jupyter), "--socket"))
    aside = path.rename(path.with_name("aside"))
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        listener.bind(str(path))
        listener.listen()
        pool.submit(jupyter.request, API, headers=headers)
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            stream.readline()
            heard = http.client.parse_headers(stream)
            connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
    aside.replace(path)
    return heard


def status_on_socket(path, headers):
    with contextlib.closing(http.client.HTTPConnection("localhost", timeout=30)) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(path)
        connection.request("GET", "/api/openapi.json", headers=headers)
        return connection.getresponse().status


@pytest.mark.parametrize("base_url", ["/", "/user/a@b.org/", "/user/a%40b.org/"])
def test_the_route_works_below_any_base_with_or_without_its_slash(fresh, base_url):
    with Jupyter(fresh, base_url=base_url) as jupyter:
        assert "openapi" in jupyter.request(API).json
        assert "<title>Heartwood</title>" in jupyter.request("heartwood/").text
        short = jupyter.request("heartwood?project=study")
        assert short.headers["Location"] == f"{base_url}heartwood/?project=study"


def test_the_root_is_that_of_the_file_browser_whatever_its_name(fresh):
    root = fresh.root / "trials {port} 100%"
    root.mkdir()
    with Jupyter(fresh, root=root) as jupyter:
        assert option(started(jupyter), "--root") == str(root)


def test_a_visitor_who_has_not_logged_in_starts_and_reaches_nothing(jupyter):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert jupyter.request(API, login=False).headers["Location"].startswith("/login")
    assert jupyter.request(API, login=False, headers=upgrade).status == 403
    assert jupyter.gateway_pid() is None
    assert started(jupyter)


def test_jupyters_credentials_never_reach_the_gateway(jupyter):
    sent = {"Cookie": "LeoToken=canary", "X-Hw-Secret": "canary", "Accept-Language": "eo"}
    heard = overhear(jupyter, sent)
    assert heard["Accept-Language"] == "eo"
    assert not heard["Cookie"]
    assert not heard["Authorization"]
    assert "canary" not in str(heard)
    assert jupyter.token not in str(heard)


def test_jupyters_tokens_are_not_in_the_gateways_environment(fresh):
    tokens = dict.fromkeys(["JPY_API_TOKEN", "JUPYTERHUB_API_TOKEN", "JUPYTER_TOKEN"], "canary")
    with Jupyter(fresh, env=tokens | {"STUDY": "kept"}) as jupyter:
        try:
            environment = Path(f"/proc/{started(jupyter)}/environ").read_bytes()
        except PermissionError:
            pytest.skip("NOT TESTED: only root can read the gateway's environment")
    assert b"STUDY=kept" in environment
    assert b"canary" not in environment


def test_the_secret_opens_the_socket_and_is_new_and_unseen_at_each_launch(jupyter, fresh):
    heard = dict(overhear(jupyter))
    secret = heard["X-Hw-Secret"]
    gateway = jupyter.gateway_pid()
    path = option(gateway, "--socket")
    assert stat.S_IMODE(Path(path).parent.stat().st_mode) == 0o700
    assert status_on_socket(path, heard) == 200
    assert status_on_socket(path, heard | {"X-Hw-Secret": secret[::-1]}) in (401, 403)

    for pid in (jupyter.process.pid, gateway):
        assert secret not in Path(f"/proc/{pid}/cmdline").read_text()
    assert secret not in jupyter.log
    for shown in ("lab", "server-proxy/servers-info", "heartwood/"):
        assert secret not in jupyter.request(shown).text
    origin = {"Origin": jupyter.origin}
    issued = jupyter.request("heartwood/api/page-token", method="POST", headers=origin)
    assert secret not in issued.json["token"]
    with Jupyter(fresh) as second:
        assert overhear(second)["X-Hw-Secret"] != secret


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL", "shutdown"])
def test_the_gateway_ends_with_jupyter(jupyter, ending):
    gateway = started(jupyter)
    if ending == "shutdown":
        with contextlib.suppress(ConnectionError):
            jupyter.request("api/shutdown", method="POST")
    else:
        jupyter.process.send_signal(signal.Signals[ending])
    jupyter.process.wait(30)
    wait_until(lambda: not is_alive(gateway))


def test_a_gateway_that_was_killed_comes_back_on_its_stale_socket(jupyter):
    first = started(jupyter)
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: not is_alive(first))
    wait_until(lambda: jupyter.request(API).status == 200)
    assert jupyter.gateway_pid() not in (None, first)


def claiming_proxy(folder, version):
    """An environment in which the proxy reports this version. `live/` tries a real old one."""
    record = folder / f"jupyter_server_proxy-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: jupyter-server-proxy\nVersion: {version}\n")
    return {"PYTHONPATH": str(folder)}


def test_the_oldest_safe_proxy_is_accepted(fresh, tmp_path):
    with Jupyter(fresh, env=claiming_proxy(tmp_path, "4.1.2")) as jupyter:
        assert started(jupyter)
        assert "HW-ENV-002" not in jupyter.log


def test_an_older_proxy_is_refused_with_the_reason(fresh, tmp_path):
    with Jupyter(fresh, env=claiming_proxy(tmp_path, "4.1.0")) as jupyter:
        notice = jupyter.request("heartwood/?project=study")
        assert notice.status == 503
        assert "jupyter-server-proxy 4.1.0" in notice.text
        assert "HW-ENV-002" in notice.text
        assert "HW-ENV-002" in jupyter.log
        assert jupyter.request("heartwood/", login=False).status == 302
        assert jupyter.gateway_pid() is None
