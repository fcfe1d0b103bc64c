"""Sign in with ChatGPT: the real SDK, against a mock of the endpoints in its source.

The policy lists the mock as the route, so the worker's proxy leads nowhere else.
"""

import base64
import json
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from playwright.sync_api import expect

from support.browser import axe
from support.listener import Listener
from support.page import button, visit
from support.study import exported, payloads, write
from support.workbench import snapshot, wait_until

MODEL = "gpt-5.5"
CREDENTIAL = ".openhands/auth/openai_oauth.json"


def encoded(value):
    raw = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


class OpenAI(Listener):
    """Each refresh token works once, and only the latest access token."""

    def __init__(self):
        super().__init__(self.take, "127.0.0.2")
        self.key = rsa.generate_private_key(65537, 2048)
        self.is_entered, self.lifetime, self.tokens, self.replies, self.asked = (
            True,
            3600,
            [],
            [],
            [],
        )

    def take(self, request):
        status, body = getattr(self, request.path.rsplit("/", 1)[1].removesuffix(".json"))(request)
        if isinstance(body, str):
            return status, body, {"Content-Type": "text/event-stream"}
        return status, json.dumps(body), {"Content-Type": "application/json"}

    def usercode(self, _):
        return 200, {"device_auth_id": "device", "user_code": "ABCD-1234", "interval": "1"}

    def jwks(self, _):
        modulus = encoded(self.key.public_key().public_numbers().n.to_bytes(256, "big"))
        return 200, {"keys": [{"kty": "RSA", "kid": "k", "n": modulus, "e": "AQAB"}]}

    def token(self, request):
        if request.path == "/api/accounts/deviceauth/token":
            granted = {"authorization_code": "granted", "code_verifier": "verifier"}
            return (200, granted) if self.is_entered else (403, {})
        form = parse_qs(request.body.decode())
        if form.get("code") != ["granted"] and form["refresh_token"] != [
            f"refresh-{len(self.tokens)}"
        ]:
            return 400, {"error": "invalid_grant"}
        claims = {
            "jti": str(len(self.tokens)),
            "https://api.openai.com/auth": {"chatgpt_account_id": "account"},
        }
        signed = f"{encoded({'alg': 'RS256', 'kid': 'k'})}.{encoded(claims)}"
        signature = self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        self.tokens.append(f"{signed}.{encoded(signature)}")
        refresh = f"refresh-{len(self.tokens)}"
        return 200, {
            "access_token": self.tokens[-1],
            "refresh_token": refresh,
            "expires_in": self.lifetime,
        }

    def responses(self, request):
        body = json.loads(request.body)
        self.asked.append(body)
        sent = request.headers["Authorization"], request.headers["chatgpt-account-id"]
        if sent != (f"Bearer {self.tokens[-1]}", "account") or (body["store"], body["stream"]) != (
            False,
            True,
        ):
            return 401, {"error": {"message": f"Bad {sent}"}}
        if isinstance(reply := self.replies.pop(0), int):
            return reply, {"error": {"message": f"Quillfeather {sent}"}}
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "terminal"}
        item["arguments"], events = json.dumps(reply), []
        if isinstance(reply, str):
            content = [{"type": "output_text", "text": reply, "annotations": []}]
            item = {
                "type": "message",
                "id": "msg_1",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
            events = [
                {
                    "type": "response.output_text.delta",
                    "item_id": "msg_1",
                    "output_index": 0,
                    "content_index": 0,
                    "delta": reply,
                }
            ]
        # As at ChatGPT, the last event repeats none of the items.
        response = {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": MODEL,
            "status": "completed",
            "output": [],
        }
        response["usage"] = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        events += [
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": response},
        ]
        return 200, "".join(f"data: {json.dumps(event)}\n\n" for event in events)


@pytest.fixture
def openai():
    with OpenAI() as openai:
        yield openai


@pytest.fixture
def study(fresh, openai, openhands):
    route = f'source = "openai-subscription"\nbase_url = "{openai.url}/backend-api/codex"'
    policy = write(fresh, fresh.root / "policy.toml", f"version = 1\n[[models.routes]]\n{route}")
    fresh.env["HEARTWOOD_POLICY"] = str(policy)
    fresh.borrow_engine(openhands)
    return fresh


def connect(study):
    return study.json(
        "setup", "--yes", "--model-source", "openai-subscription", "--model-id", MODEL
    )


@pytest.mark.parametrize(
    ("engine", "tier"), [("native", "namespaces"), ("openhands", "supervised")]
)
def test_sign_in_refresh_a_turn_and_sign_out(study, openai, engine, tier):
    study.env["HEARTWOOD_SANDBOX"] = tier
    assert "does not suit controlled data" in connect(study)["warnings"][-2]
    study.run("engine", "use", engine)
    assert "sign-in" in study.ask("Hello.", status=1)["error"]["hint"]
    assert openai.connections == 0

    openai.lifetime = 30
    assert (
        f"{openai.url}/codex/device and enter the code ABCD-1234"
        in study.run("models", "sign-in").stderr
    )
    credential = study.home / CREDENTIAL
    assert credential.stat().st_mode & 0o777 == 0o600
    assert study.json("doctor")["credential_boundary"] == "sandbox-isolated"
    study.run("sandbox", "allow", "--input", credential, status=64)

    openai.lifetime = 3600
    openai.replies = [{"command": f"cat {credential}; echo 42"}, 500, "It is 42."]
    assert study.json("resume")["status"] == "waiting-for-review"
    view = study.json("allow")
    assert (view["answer"], view["usage"]["turn"]["prompt_tokens"], len(openai.tokens)) == (
        "It is 42.",
        20,
        2,
    )
    *_, made, result = openai.asked[-1]["input"]
    assert (made["name"], "42" in result["output"], "refresh" in result["output"]) == (
        "terminal",
        True,
        False,
    )
    assert len(payloads(exported(study), "model_call.decision.recorded")) == len(openai.asked) + 1
    kept = b"".join(content or b"" for content in snapshot(study.project).values()).decode(
        "latin-1"
    )
    assert not any(secret in kept for secret in (*openai.tokens, "refresh-2", "Quillfeather"))

    assert study.json("models", "forget") == {"forgotten": True, "remaining": None}
    assert not credential.exists()
    assert "not signed in" in study.ask("Hello.", status=1)["error"]["message"]
    assert len(openai.asked) == 3


def test_a_refresh_token_that_has_lapsed_asks_for_a_new_sign_in(study, openai):
    connect(study)
    openai.lifetime = 30
    study.run("models", "sign-in")
    openai.tokens.append("as if refreshed elsewhere")
    assert "models sign-in" in study.ask("Hello.", status=1)["error"]["hint"]


def test_a_filtered_reply_is_named_and_not_asked_for_again(study, openai):
    connect(study)
    study.run("models", "sign-in")
    response = {
        "id": "r",
        "created_at": 1,
        "output": [],
        "incomplete_details": {"reason": "content_filter"},
    }
    openai.responses = lambda _: (
        200,
        f"data: {json.dumps({'type': 'response.incomplete', 'response': response})}\n\n",
    )
    assert "content filter" in study.ask("Hello.", status=1)["error"]["message"]
    assert payloads(exported(study), "model_call.retried") == []


def test_the_page_signs_in_and_out(study, openai, page):
    openai.is_entered = False
    visit(study, page)
    expect(page.get_by_text("does not suit controlled data")).to_be_visible()
    expect(page.get_by_label("Key, if")).to_be_hidden()
    page.get_by_label("Model name").fill(MODEL)
    button(page, "Confirm and connect").click()
    button(page, "Sign in with ChatGPT").click()
    expect(page.locator("#sign-in")).to_contain_text("ABCD-1234")
    openai.is_entered = True
    panel = page.locator("#panel")
    expect(panel).to_contain_text("You are signed in")
    assert axe(page) == []
    button(panel, "Sign out").click()
    expect(panel).to_contain_text("You are not signed in")
    wait_until(lambda: not (study.home / CREDENTIAL).exists())
