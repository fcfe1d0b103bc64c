"""The running gateway applies its ingress rules ahead of all routing, on real sockets."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import websocket
from playwright.sync_api import expect

from support.gateway import TOKEN, Gateway
from support.jupyter import HOST, Jupyter, free_port
from support.model import say
from support.page import replies, send
from support.research import base_python, skip_loudly
from support.workbench import NOBODY, finish

OWN = [f"Host: {HOST}", f"Authorization: Bearer {TOKEN}"]
MIB = 1 << 20


def raw(port, line, headers, body=b""):
    """The status and the error code of a request that is sent exactly as written."""
    head = "\r\n".join([f"{line} HTTP/1.1", *headers, "Connection: close", "", ""]).encode()
    with socket.create_connection((HOST, port), timeout=30) as connection:
        connection.sendall(head + body)
        answer = connection.makefile("rb")
        status = int(answer.readline().split()[1])
        fields = dict(line.decode().split(": ", 1) for line in iter(answer.readline, b"\r\n"))
        content = json.loads(answer.read(int(fields["content-length"])))
    return status, content.get("error", {}).get("code")


def chunked(body):
    return b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)


def test_refusals_come_before_routing(fresh):
    """The path has no route, so anything that gets as far as the router is answered 404."""
    port = Gateway(fresh).port
    get, post = "GET /nowhere", "POST /nowhere"
    off_route, malformed = (403, "HW-INGRESS-002"), (400, "HW-INGRESS-003")
    no_token, too_large = (401, "HW-INGRESS-004"), (413, "HW-INGRESS-005")
    routed = (404, "HW-GATEWAY-002")
    upgrade = ["Upgrade: websocket", f"Origin: http://{HOST}"]
    for expected, line, headers, body in [
        (routed, get, OWN, b""),
        (routed, post, [*OWN, f"Origin: http://{HOST}", f"Content-Length: {MIB}"], b"a" * MIB),
        (no_token, get, OWN[:1], b""),
        (no_token, "GET /api/project", [OWN[0], *upgrade], b""),
        (off_route, get, ["Host: other.test", OWN[1]], b""),
        (off_route, post, [*OWN, "Origin: http://other.test"], b""),
        (off_route, get, [*OWN, "X-Forwarded-For: 127.0.0.1"], b""),
        (off_route, get, [*OWN, "Upgrade: websocket"], b""),
        (malformed, get, [*OWN, OWN[0]], b""),
        (malformed, get, [*OWN, OWN[1]], b""),
        (malformed, "GET /assets/../api/project", OWN[:1], b""),
        (malformed, "GET /assets/%2e%2e/api/project", OWN[:1], b""),
        (malformed, "GET /nowhere?path=%ff", OWN, b""),
        (malformed, f"GET http://{HOST}/nowhere", OWN, b""),
        (malformed, post, [*OWN, "Content-Length: 4"], b"caf\xe9"),
        (too_large, post, [*OWN, f"Content-Length: {MIB + 1}"], b""),
        (too_large, post, [*OWN, "Transfer-Encoding: chunked"], chunked(b"a" * (MIB + 1))),
    ]:
        assert raw(port, line, headers, body) == expected, (line, headers)


def test_every_response_carries_the_browsers_protections(fresh):
    gateway = Gateway(fresh)
    for path, headers in [("/", None), ("/assets/main.js", {}), ("/api/project", {})]:
        got = gateway.request("GET", path, headers=headers).headers
        assert "default-src 'none'; script-src 'self';" in got["Content-Security-Policy"]
        assert "frame-ancestors 'self'" in got["Content-Security-Policy"]
        assert (got["X-Frame-Options"], got["Referrer-Policy"]) == ("SAMEORIGIN", "no-referrer")
        assert got["X-Content-Type-Options"] == "nosniff"
        assert got["Permissions-Policy"] == "camera=(), geolocation=(), microphone=()"
        assert "Set-Cookie" not in got
    policy = gateway.request("GET", "/").headers["Content-Security-Policy"]
    assert f"connect-src 'self' ws://{HOST}:{gateway.port};" in policy


def test_a_websocket_says_nothing_without_its_origin_and_token(heartwood):
    gateway = Gateway(heartwood)
    assert "cursor" in json.loads(gateway.socket().recv())
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        gateway.socket(origin="http://other.test")
    with pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError)):
        gateway.socket(token="wrong").recv()


def test_each_launch_draws_a_token_that_is_in_no_argument(fresh):
    links = []
    for _ in range(2):
        process = fresh.start("--interface", "web", "--port", 0)
        link = next(line for line in process.stdout if b"http://" in line).strip()
        token = link.partition(b"?token=")[2]
        assert len(token) >= 32
        assert token not in Path(f"/proc/{process.pid}/cmdline").read_bytes()
        links.append(token)
    assert links[0] != links[1]


@pytest.mark.parametrize(
    "flags",
    [
        "--host 0.0.0.0",
        "--ingress-mode jupyter-proxy --base-path /proxy/1",
        "--ingress-mode trusted-proxy --public-origin * --trusted-proxy-source 127.0.0.1",
        "--ingress-mode trusted-proxy --public-origin https://a.test --trusted-proxy-source ::/0",
    ],
)
def test_an_unsafe_configuration_does_not_start(fresh, flags):
    fresh.refused("HW-INGRESS-001", "gateway", "serve", "--port", 0, *flags.split())


def test_a_port_that_is_taken_is_explained(fresh):
    taken = Gateway(fresh).port
    fresh.refused("HW-GATEWAY-001", "gateway", "serve", "--port", taken, status=1)
    fresh.refused("HW-USAGE-001", "--port", taken, status=2)


def status_for(user, port, headers):
    script = (
        "import http.client, json, sys\n"
        f"connection = http.client.HTTPConnection({HOST!r}, {port})\n"
        "connection.request('GET', '/api/openapi.json', headers=json.loads(sys.argv[1]))\n"
        "print(connection.getresponse().status)"
    )
    python = sys.executable if user is None else base_python()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen(
        [python, "-c", script, json.dumps(headers)], user=user, cwd="/", **pipes
    )
    return int(finish(process).stdout)


def test_a_route_on_loopback_is_held_to_its_user(fresh):
    if os.geteuid() != 0:
        skip_loudly("connecting as a second user needs root")
    route = [
        "--public-origin",
        "https://portal.test",
        "--base-path",
        "/app",
        "--proxy-strips-prefix",
    ]
    headers = {
        "Host": "portal.test",
        "X-Forwarded-For": "192.0.2.1",
        "X-Forwarded-Host": "portal.test",
        "X-Forwarded-Proto": "https",
        "X-Forwarded-Prefix": "/app",
    }
    held = ["--trusted-proxy-source", HOST, "--trusted-proxy-uid", NOBODY]
    port = Gateway(fresh, "--ingress-mode", "trusted-proxy", *route, *held).port
    assert (status_for(NOBODY, port, headers), status_for(None, port, headers)) == (200, 403)

    headers |= {"X-Forwarded-Context": "/app", "X-ProxyContextPath": "/app"}
    port = Gateway(fresh, "--ingress-mode", "jupyter-proxy", *route).port
    assert (status_for(NOBODY, port, headers), status_for(None, port, headers)) == (403, 200)


def test_a_declared_route_works_through_jupyter_without_its_final_slash(heartwood, model, page):
    model.script(say("Through the proxy."))
    port = free_port()
    with Jupyter(heartwood, base_url="/user/a%40b/") as jupyter:
        route = ["--public-origin", jupyter.origin, "--base-path", f"/user/a@b/proxy/{port}"]
        Gateway(heartwood, "--ingress-mode", "jupyter-proxy", *route, port=port)
        page.goto(f"{jupyter.url}api/status?token={jupyter.token}")
        page.goto(f"{jupyter.url}proxy/{port}")
        send(page, "Hello.")
        expect(replies(page)).to_contain_text(["Through the proxy."])
