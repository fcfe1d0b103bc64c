"""The proxy is the only way out. Every request here is for the test's own server."""

import base64
import io
import subprocess
import threading
import zipfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from support.listener import Listener
from support.model import terminal
from support.network import Proxy
from support.packages import install, use_site_repository
from support.research import put_on_path, research_bin
from support.study import EVERYWHERE, exported, payloads, python, set_policy, settle, shell, write
from support.turns import act

pytestmark = pytest.mark.timeout(600)

# Clients bypass the proxy for 127.0.0.1, where an action's own servers listen.
ADDRESS = "127.0.0.2"
# No label of a name may be so long, so it fails to resolve without a name server being asked.
FAR = f"{'m' * 64}.test"
WHEEL = "assay-1.0-py3-none-any.whl"

# Prints the status of a plain request and of one through a tunnel.
FETCH = """
    import base64, http.client, os, sys, urllib.parse
    host, token = sys.argv[1:]
    proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
    password = proxy.password if token == "right" else proxy.password[::-1]
    basic = base64.b64encode(f"{proxy.username}:{password}".encode()).decode()
    headers = {} if token == "missing" else {"Proxy-Authorization": f"Basic {basic}"}

    plain, tunnel = (http.client.HTTPConnection(proxy.hostname, proxy.port) for _ in range(2))
    plain.request("GET", f"http://{host}/plain", headers=headers)
    print(plain.getresponse().status)
    tunnel.set_tunnel(host, headers=headers)
    try:
        tunnel.request("GET", "/tunnel")
        print(tunnel.getresponse().status)
    except OSError as error:
        print(str(error).partition("failed: ")[2][:3])
"""


def wheel():
    files = {
        "assay.py": "print('assayed')",
        "assay-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: assay\nVersion: 1.0\n",
        "assay-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "assay-1.0.dist-info/RECORD": "",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests[self.path] = self.headers
        body = wheel() if self.path == f"/{WHEEL}" else f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def index():
    with ThreadingHTTPServer((ADDRESS, 0), Index) as server:
        server.requests, server.host = {}, f"{ADDRESS}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=EVERYWHERE)
def study(request, fresh, model, index):
    """The policy names the index as a mirror, and the project has not allowed it yet."""
    put_on_path(fresh, research_bin())
    settle(fresh, model, request.param)
    set_policy(fresh, mirrors=[index.host])
    return fresh


def fetch(study, index, token="right"):
    return python(study, FETCH, index.host, token).stdout.split()


def test_a_denial_is_explained_to_both_and_audited_without_the_host(study, model, index):
    write(study, "fetch.py", FETCH)
    [(_, told)] = act(study, model, terminal(f"python3 fetch.py {index.host} right"))
    remedy = f"heartwood sandbox allow --host {index.host}"
    assert told.startswith("403\n403\n")
    assert remedy in told
    assert remedy in study.run("replay").stdout
    assert remedy in python(study, FETCH, index.host, "right").stderr
    for export in (exported(study), exported(study, "--project")):
        assert [denial["reasons"] for denial in payloads(export, "egress.denied")] == [
            ["not-allowed"]
        ]
        assert ADDRESS.encode() not in export
    assert index.requests == {}


def test_a_host_is_reached_only_between_allow_and_revoke_and_never_sees_the_token(study, index):
    study.run("sandbox", "allow", "--host", index.host)
    assert fetch(study, index) == ["200", "200"]
    assert list(index.requests) == ["/plain", "/tunnel"]
    assert not any("Proxy-Authorization" in headers for headers in index.requests.values())
    study.run("sandbox", "revoke", "--host", index.host)
    assert fetch(study, index) == ["403", "403"]


def test_an_allowed_host_is_reached_only_through_the_proxy_and_with_its_token(study, index):
    study.run("sandbox", "allow", "--host", index.host)
    assert fetch(study, index, "wrong") == fetch(study, index, "missing") == ["407", "407"]
    direct = shell(study, f"exec 3<> /dev/tcp/{ADDRESS}/{index.server_port}", status=1)
    assert "connect" in direct.stderr
    assert index.requests == {}


def test_an_allowed_host_on_this_computer_is_refused_unless_it_is_a_mirror(study, index):
    study.run("sandbox", "allow", "--host", index.host)
    set_policy(study)
    result = python(study, FETCH, index.host, "right")
    assert result.stdout.split() == ["403", "403"]
    assert "Only an administrator" in result.stderr
    assert index.requests == {}


def test_pip_installs_into_a_project_venv_through_the_proxy(study, index):
    study.run("sandbox", "allow", "--host", index.host)
    script = f"""
        python3 -m venv --without-pip .venv
        pip --python .venv/bin/python --isolated install --quiet --disable-pip-version-check \\
            --index-url http://{index.host}/simple --trusted-host {ADDRESS} assay
        .venv/bin/python -c 'import assay'
    """
    assert shell(study, script).stdout == "assayed\n"
    assert list(index.requests) == ["/simple/assay/", f"/{WHEEL}"]


@pytest.mark.parametrize("study", ["namespaces", "supervised"], indirect=True)
def test_the_pip_preset_allows_and_revokes_the_hosts_that_pip_names(study):
    question = (
        "from pip._internal.models.index import PyPI as i; print(i.url, i.file_storage_domain)"
    )
    url, files = subprocess.check_output([research_bin() / "python", "-c", question]).split()
    expected = {urlsplit(url).hostname.decode(), files.decode()}
    assert set(study.json("sandbox", "allow", "--preset", "pip")["hosts"]) == expected
    assert study.json("sandbox", "revoke", "--preset", "pip")["hosts"] == []


@pytest.mark.parametrize("study", ["namespaces", "supervised"], indirect=True)
def test_the_pip_preset_includes_the_mirror_that_the_researchers_pip_uses(study, index):
    settings = f"[global]\nindex-url = http://{index.host}/simple\n"
    write(study, study.home / ".config" / "pip" / "pip.conf", settings)
    assert index.host in study.json("sandbox", "allow", "--preset", "pip")["hosts"]


@pytest.fixture
def institution(fresh):
    """Its proxies, for tunnels and for plain requests. Name it before `study`."""
    with closing(Proxy()) as tunnels, Listener() as plain, Listener() as far:
        tunnels.ports[f"{FAR}:80"] = far.server_port
        for name, url in {"HTTPS_PROXY": tunnels.url, "HTTP_PROXY": plain.url}.items():
            fresh.env[name] = url.replace("//", "//me:s3same@")
        yield tunnels, plain, far


def fetch_far(study):
    """As `fetch`, with a client that does not mind the length of a name."""
    curl = "curl -s -o /dev/null -x $HTTPS_PROXY -w '%{http_code} %{http_connect} '"
    script = f"{curl} http://{FAR}/plain || true; {curl} -p http://{FAR}/tunnel || true"
    return shell(study, script).stdout.split()[::3]


def allow_far(study):
    set_policy(study, mirrors=[FAR])
    study.run("sandbox", "allow", "--host", FAR)


def test_only_an_allowed_host_goes_to_the_institutions_proxy_which_alone_gets_the_login(
    institution, study
):
    tunnels, plain, far = institution
    assert fetch_far(study) == ["403", "403"]
    assert tunnels.requests == plain.requests == []
    allow_far(study)
    assert fetch_far(study) == ["200", "200"]
    assert tunnels.targets == [f"{FAR}:80"]
    assert [request.path for request in plain.requests] == [f"http://{FAR}:80/plain"]
    login = f"Basic {base64.b64encode(b'me:s3same').decode()}"
    for request in tunnels.requests + plain.requests:
        assert request.headers.get_all("Proxy-Authorization") == [login]
    assert [(it.path, it.headers["Proxy-Authorization"]) for it in far.requests] == [
        ("/tunnel", None)
    ]
    assert "s3same" not in shell(study, "env").stdout


@pytest.mark.parametrize("study", ["namespaces", "supervised"], indirect=True)
def test_a_host_in_no_proxy_or_on_this_computer_is_not_sent_to_it(institution, study, index):
    tunnels, plain, _ = institution
    study.env["NO_PROXY"] = ".test"
    study.run("sandbox", "allow", "--host", index.host)
    assert fetch(study, index) == ["200", "200"]
    allow_far(study)
    assert fetch_far(study) == ["502", "502"]
    assert tunnels.requests == plain.requests == []


@pytest.mark.parametrize("study", ["namespaces", "supervised"], indirect=True)
def test_a_refusal_by_the_institutions_proxy_is_passed_on(institution, study):
    tunnels, plain, far = institution
    tunnels.ports.clear()
    plain.answer = lambda _: (403, "", {})
    allow_far(study)
    assert fetch_far(study) == ["403", "502"]
    assert (tunnels.targets, far.requests) == ([f"{FAR}:80"], [])


@pytest.mark.parametrize("study", ["namespaces", "supervised"], indirect=True)
def test_packages_are_fetched_through_the_institutions_proxy(institution, study, model):
    _, plain, _ = institution
    plain.answer = lambda _: (404, "", {})
    set_policy(study, hosts=[], mirrors=[FAR])
    use_site_repository(study, f"http://{FAR}")
    [(_, told)] = act(study, model, install("r", "assay"))
    assert f"http://{FAR}:80/cran/src/contrib/PACKAGES" in [it.path for it in plain.requests], told
