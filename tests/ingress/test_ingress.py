"""`heartwood.ingress`, on requests that were captured behind real proxies."""

import json
import os
import pickle

import pytest

import heartwood
from heartwood.ingress import Admitted, Ingress
from support import CHECKOUT

CAPTURED = json.loads((CHECKOUT / "tests/fixtures/proxy-requests.json").read_text())
SECRET = "secret-of-this-launch"


def tile_request(capture):
    ingress = Ingress.tile(capture["base_path"], SECRET)
    headers = [*map(tuple, capture["headers"]), ("X-Hw-Secret", SECRET)]
    if capture["method"] == "POST":
        headers.append(("X-Heartwood-Token", ingress.page_token(dict(headers)["Origin"])))
    return ingress, capture["method"], capture["target"], headers


def code_of(check, *arguments, **options):
    with pytest.raises(heartwood.HeartwoodError) as raised:
        check(*arguments, **options)
    return raised.value.code


@pytest.mark.parametrize("scenario", CAPTURED)
def test_ordinary_requests_pass_and_fail_once_tampered_with(scenario):
    assert CAPTURED[scenario]
    for capture in CAPTURED[scenario]:
        ingress, method, target, headers = tile_request(capture)
        admitted = ingress.check(method, target, headers)
        assert admitted.path == target.partition("?")[0]
        assert admitted.is_websocket == ("Upgrade" in dict(headers))

        unproven = [header for header in headers if header[0] != "X-Hw-Secret"]
        assert code_of(ingress.check, method, target, unproven) == "HW-INGRESS-002"
        assert code_of(ingress.check, method, target, [*headers, ("Host", "a")]) == "HW-INGRESS-003"
        assert code_of(ingress.check, method, f"/..{target}", headers) == "HW-INGRESS-003"
        assert code_of(ingress.check, method, target, headers, b"\xff") == "HW-INGRESS-003"
        if not admitted.is_websocket:
            elsewhere = Ingress.tile("/user/other/heartwood", SECRET)
            assert code_of(elsewhere.check, method, target, headers) == "HW-INGRESS-002"


def test_a_declared_route_takes_what_jupyterhub_sends():
    (captures,) = (each for name, each in CAPTURED.items() if "JupyterHub" in name)
    for capture in captures:
        headers = dict(capture["headers"])
        origin = f"http://{headers['Host']}"
        ingress = Ingress("jupyter-proxy", public_origin=origin, base_path=capture["base_path"])
        headers["X-Heartwood-Token"] = ingress.page_token(origin)
        request = capture["method"], capture["target"], headers
        assert ingress.check(*request, peer="127.0.0.1", peer_uid=os.geteuid()).origin == origin
        other = {"peer": "127.0.0.1", "peer_uid": os.geteuid() + 1}
        assert code_of(ingress.check, *request, **other) == "HW-INGRESS-002"


def test_direct_loopback_and_its_websocket():
    ingress = Ingress(token=SECRET)
    headers = {"Host": "localhost:8767", "Authorization": f"Bearer {SECRET}"}
    admitted = ingress.check("GET", "/api/files?path=a", headers, peer="::1")
    assert admitted == Admitted("/api/files", "path=a", "http://localhost:8767", False)
    assert code_of(ingress.check, "GET", "/", headers, peer="192.0.2.1") == "HW-INGRESS-002"
    large = b"a" * (1 << 20 | 1)
    assert code_of(ingress.check, "POST", "/", headers, large, peer="::1") == "HW-INGRESS-005"

    upgrade = {"Host": "localhost", "Origin": "http://localhost", "Upgrade": "websocket"}
    handshake = ingress.check("GET", "/ui/socket", upgrade, peer="::1")
    ingress.check_token(handshake, SECRET)
    assert code_of(ingress.check_token, handshake, "") == "HW-INGRESS-004"


def test_an_unsafe_configuration_raises_with_a_hint():
    assert code_of(Ingress, "open") == "HW-INGRESS-001"
    with pytest.raises(heartwood.HeartwoodError, match=r"(?s)other computers.*hint: ") as raised:
        Ingress(host="0.0.0.0")
    assert pickle.loads(pickle.dumps(raised.value)).code == "HW-INGRESS-001"
