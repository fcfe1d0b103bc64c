"""Reaching a model through an institution's certificate authority and proxy."""

import base64
from contextlib import closing

import pytest

from support.network import HOSTED, Authority, Proxy, TlsModel
from support.routes import failed_turn, key_of, next_key, places_holding
from support.workbench import CANARY_KEY, KEY_VARIABLE

UNREACHABLE = "HW-AGENT-011"
HOSTED_URL, HOSTED_TARGET = f"https://{HOSTED}/v1", f"{HOSTED}:443"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"), "Example Hospital Root")


@pytest.fixture
def model(authority):
    with closing(TlsModel(authority.issue(f"DNS:{HOSTED},DNS:localhost,IP:127.0.0.1"))) as model:
        yield model
    assert model.faults == []


@pytest.fixture
def proxy(model):
    with closing(Proxy()) as proxy:
        proxy.ports[HOSTED_TARGET] = model.port
        yield proxy


def connect(workbench, url, **env):
    workbench.env |= {name: str(value) for name, value in env.items()}
    workbench.setup(url, env={KEY_VARIABLE: CANARY_KEY})


class TestCertificates:
    @pytest.mark.parametrize(
        ("name", "part"), [("SSL_CERT_FILE", "file"), ("SSL_CERT_DIR", "folder")]
    )
    def test_a_private_authority_is_trusted_once_named(self, fresh, model, authority, name, part):
        connect(fresh, model.url, **{name: getattr(authority, part)})
        assert next_key(fresh, model) == CANARY_KEY
        assert "large" in fresh.run("models", "refresh").stdout

    def test_an_unknown_issuer_is_named_at_once_and_the_fix_works(self, fresh, model, authority):
        connect(fresh, model.url)
        error = failed_turn(fresh, UNREACHABLE)
        assert "issuer" in error["message"]
        assert "SSL_CERT_FILE" in error["hint"]
        assert (model.connections, model.requests) == (1, [])
        listing = fresh.refused(UNREACHABLE, "models", "refresh", status=1)
        assert (listing["message"], model.listings) == (error["message"], [])
        fresh.run("stop")
        env = {"SSL_CERT_FILE": str(authority.file), KEY_VARIABLE: CANARY_KEY}
        assert next_key(fresh, model, env=env) == CANARY_KEY

    def test_another_authority_does_not_vouch_for_it(self, fresh, model, tmp_path):
        connect(fresh, model.url, SSL_CERT_FILE=Authority(tmp_path, "Another Root").file)
        assert "issuer" in failed_turn(fresh, UNREACHABLE)["message"]
        assert model.requests == []

    def test_a_certificate_for_another_name_is_refused(self, fresh, model, authority):
        model.context = authority.issue("DNS:other.test")
        connect(fresh, model.url, SSL_CERT_FILE=authority.file)
        assert "certificate" in failed_turn(fresh, UNREACHABLE)["message"]
        assert (model.connections, model.requests) == (1, [])

    @pytest.mark.parametrize("content", [None, "not a certificate"], ids=["missing", "garbage"])
    def test_a_file_without_certificates_is_pointed_out(self, fresh, model, content):
        file = fresh.root / "bundle.pem"
        if content:
            file.write_text(content)
        connect(fresh, model.url, SSL_CERT_FILE=file)
        assert "SSL_CERT_FILE" in str(failed_turn(fresh, UNREACHABLE))
        assert model.requests == []


class TestProxy:
    @pytest.fixture(autouse=True)
    def _trusted(self, fresh, authority):
        fresh.env["SSL_CERT_FILE"] = str(authority.file)

    @pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy"])
    def test_a_hosted_route_uses_it_and_it_sees_no_key(self, fresh, model, proxy, variable):
        connect(fresh, HOSTED_URL, **{variable: proxy.url}, NO_PROXY="other.test")
        assert next_key(fresh, model) == CANARY_KEY
        assert "large" in fresh.run("models", "refresh").stdout
        assert key_of(model.listings[0]) == CANARY_KEY
        assert set(proxy.targets) == {HOSTED_TARGET}
        seen = proxy.carried + b"".join(bytes(request.headers) for request in proxy.requests)
        assert CANARY_KEY.encode() not in seen

    @pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
    def test_a_model_on_loopback_never_does(self, fresh, model, proxy, host):
        connect(fresh, f"https://{host}:{model.port}/v1", **proxy.env, ALL_PROXY=proxy.url)
        assert next_key(fresh, model) == CANARY_KEY
        assert "large" in fresh.run("models", "refresh").stdout
        assert proxy.targets == []

    def test_its_password_goes_to_it_alone(self, fresh, model, proxy):
        env = {"HTTPS_PROXY": proxy.url.replace("//", "//me:proxy-canary@")}
        fresh.setup(HOSTED_URL, env=env)
        fresh.limit(model_retries=0)
        assert next_key(fresh, model) is None
        login = base64.b64encode(b"me:proxy-canary").decode()
        assert proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {login}"
        assert "Proxy-Authorization" not in model.requests[0].headers
        proxy.ports.clear()
        outputs = failed_turn(fresh, UNREACHABLE), fresh.run("doctor", env=env)
        held = places_holding(fresh, "proxy-canary", *outputs)
        assert [place for place in held if not place.endswith("/environ")] == []

    def test_a_refusal_by_it_is_told_apart_from_the_model_being_down(self, fresh, model, proxy):
        connect(fresh, HOSTED_URL, **proxy.env)
        fresh.limit(model_retries=0)
        proxy.ports.clear()
        assert "proxy" in str(failed_turn(fresh, UNREACHABLE)).lower()
        assert (proxy.targets, model.connections) == ([HOSTED_TARGET], 0)

    def test_the_certificate_is_checked_through_it_too(self, fresh, model, proxy, authority):
        model.context = authority.issue("DNS:other.test")
        connect(fresh, HOSTED_URL, **proxy.env)
        assert "certificate" in failed_turn(fresh, UNREACHABLE)["message"]
        assert (proxy.targets, model.requests) == ([HOSTED_TARGET], [])
