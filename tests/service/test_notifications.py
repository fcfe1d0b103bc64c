"""Signed callbacks that say nothing of the work."""

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from support.jobs import start
from support.listener import Listener
from support.model import say, terminal
from support.repair import attempt, plant_bug, traceback
from support.study import exported, payloads, write
from support.turns import propose
from support.workbench import wait_until


@pytest.fixture
def receiver():
    with Listener() as receiver:
        yield receiver


def verified(secret, request):
    return Webhook(secret).verify(request.body, dict(request.headers))


def test_each_kind_verifies_with_the_library_and_holds_only_its_fields(heartwood, model, receiver):
    told = heartwood.json("notify", "set", f"{receiver.url}/private-path")
    assert heartwood.json("notify") == told | {"secret": None}
    job = start(heartwood, model, "echo Quillfeather; until [ -e go ]; do sleep 0.02; done")
    model.script(say("It has ended."))
    write(heartwood, "go", "")
    wait_until(lambda: len(receiver.requests) == 2)
    repair = attempt(plant_bug(heartwood), model, error=traceback("ValueError"))["id"]
    wait_until(lambda: len(receiver.requests) == 3)

    review, *ended = bodies = [verified(told["secret"], request) for request in receiver.requests]
    assert [sorted(body) for body in bodies] == [["data", "timestamp", "type"]] * 3
    assert (review["type"], sorted(review["data"])) == ("review.waiting", ["id", "project"])
    assert [(body["type"], body["data"]) for body in ended] == [
        ("job.ended", {"id": job, "state": "succeeded", "project": told["project"]}),
        ("repair.ended", {"id": repair, "state": "needs-approval", "project": told["project"]}),
    ]
    record = exported(heartwood, "--project")
    assert (len(payloads(record, "notification.sent")), b"private-path" in record) == (3, False)

    rotated = heartwood.json("notify", "set", receiver.url)["secret"]
    heartwood.run("notify", "test")
    assert verified(rotated, receiver.requests[-1])["type"] == "test"
    with pytest.raises(WebhookVerificationError):
        verified(told["secret"], receiver.requests[-1])
    heartwood.run("notify", "off")
    heartwood.refused("HW-NOTIFY-001", "notify", "test", status=1)


def test_a_failure_is_retried_under_one_id_and_holds_nothing_up(heartwood, model, receiver):
    receiver.answer = lambda _: (200 if receiver.requests else 500, "", {})
    heartwood.run("notify", "set", receiver.url)
    propose(heartwood, model, terminal("true"))
    wait_until(lambda: len(receiver.requests) == 2)
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1


def test_a_redirect_is_not_followed(heartwood, receiver):
    with Listener() as elsewhere:
        receiver.answer = lambda _: (307, "", {"Location": elsewhere.url})
        heartwood.run("notify", "set", receiver.url)
        assert "307" in heartwood.refused("HW-NOTIFY-001", "notify", "test", status=1)["message"]
        assert elsewhere.connections == 0


@pytest.mark.parametrize("url", ["http://hooks.test", "https://me:s3@hooks.test", "file:///a", ""])
def test_an_unsafe_address_is_refused(heartwood, url):
    assert "s3" not in heartwood.refused("HW-SESSION-001", "notify", "set", url)["message"]


def test_the_policy_is_asked_each_time(fresh, model, receiver):
    allowing = f'version = 1\n[outbound]\nnotifications = ["{receiver.host}"]'
    policy = write(fresh, fresh.root / "policy.toml", allowing)
    fresh.env["HEARTWOOD_POLICY"] = str(policy)
    fresh.setup(model.url)
    fresh.run("notify", "set", "https://hooks.test", status=64)
    fresh.run("notify", "set", receiver.url)
    fresh.run("notify", "test")
    policy.write_text("version = 1\n[outbound]\nnotifications = []")
    assert "policy" in fresh.run("notify", "test", status=64).stderr
    assert receiver.connections == 1
