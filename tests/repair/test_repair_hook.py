"""`repair serve`: a door that only queues."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from support.repair import ADD_TEST, FIX, SCRIPT, outcomes, plant_bug, traceback, turns
from support.study import write
from support.workbench import snapshot

PLAIN = {"traceback": traceback()}
EXCEPTION = {
    "type": "KeyError",
    "value": "'2'",
    "stacktrace": {"frames": [{"filename": SCRIPT, "lineno": 6, "vars": {"row": "a patient"}}]},
}
SHAPES = {
    "traceback": PLAIN,
    "fields": {"type": "KeyError", "message": "'2'", "frames": [{"path": SCRIPT, "line": 6}]},
    "sentry-alert": {
        "action": "triggered",
        "data": {"event": {"exception": {"values": [EXCEPTION]}}},
    },
    "sentry-plugin": {"project": "study", "event": {"exception": {"values": [EXCEPTION]}}},
    "sentry-issue": {"data": {"issue": {"metadata": {"type": "KeyError", "filename": SCRIPT}}}},
    "glitchtip": {
        "text": "GlitchTip Alert",
        "attachments": [{"title": "KeyError: '2'", "text": SCRIPT}],
    },
}


class Door:
    def __init__(self, workbench):
        self.process = workbench.start("--json", "repair", "serve", "--port", "0")
        said = b""
        while not said.rstrip().endswith(b"}"):
            said += self.process.stdout.readline() or pytest.fail(self.process.stderr.read())
        said = json.loads(said)
        self.host = urlsplit(said["origin"]).netloc
        self.path = said["url"] and urlsplit(said["url"]).path

    def post(self, body, path=None, method="POST"):
        with closing(http.client.HTTPConnection(self.host)) as connection:
            sent = body if isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path or self.path, sent)
            response = connection.getresponse()
            headers = [header for header in response.getheaders() if header[0] != "date"]
            return response.status, response.read(), headers


@pytest.fixture
def study(heartwood):
    return plant_bug(heartwood)


@pytest.mark.parametrize("body", SHAPES.values(), ids=SHAPES)
def test_an_error_is_queued_once_and_nothing_runs(study, model, body):
    door = Door(study)
    first, again = door.post(body), door.post(body)
    assert (first[0], first) == (202, again)
    [repair] = study.json("repair", "list")["repairs"]
    assert json.loads(first[1]) == {"ids": [repair["id"]]}
    assert (repair["outcome"], repair["lane"], model.requests) == ("queued", "green", [])
    assert [frame["path"] for frame in repair["fault"]["frames"]] == [SCRIPT]
    assert "patient" not in json.dumps(repair)


@pytest.mark.parametrize("shape", ["sentry-alert", "sentry-issue"])
def test_sentrys_other_news_of_an_issue_queues_nothing(study, shape):
    door = Door(study)
    for action in ("resolved", "assigned", "archived", "ignored", "pondered"):
        status, body, _ = door.post(SHAPES[shape] | {"action": action})
        assert (status, json.loads(body)) == (200, {"ids": []}), action
    assert outcomes(study) == []


@pytest.mark.parametrize("action", ["created", "triggered", "unresolved"])
def test_an_issue_that_is_new_or_back_is_queued(study, action):
    assert Door(study).post(SHAPES["sentry-issue"] | {"action": action})[0] == 202
    assert outcomes(study) == ["queued"]


def test_errors_without_frames_are_told_apart_by_their_text(study):
    door = Door(study)
    for message in ("a", "b", "a"):
        door.post({"type": "KeyError", "message": message})
    assert outcomes(study) == ["queued"] * 2


def test_the_queue_is_run_by_its_lanes(study, model):
    door = Door(study)
    for kind in ("OSError", "ValueError", "KeyError"):
        door.post({"traceback": traceback(kind), "approve": True, "lane": "green"})
    model.script(*turns([ADD_TEST], [FIX]))
    study.run("repair", "run", "--queued", status=64)
    assert outcomes(study) == ["proposed", "needs-approval", "refused"]


def test_the_token_is_shown_once_kept_as_a_hash_and_rotated(study):
    door = Door(study)
    token = door.path.removeprefix("/hook/").encode()
    assert not any(token in (content or b"") for content in snapshot(study.root).values())
    assert Door(study).path is None
    new = study.json("repair", "rotate-token")["path"]
    wrong = [door.path, new[:-1], new + "0", new.upper(), "/hook/", "/", "/hook/" + "a" * 5000]
    answers = [door.post(PLAIN, path) for path in wrong] + [door.post(PLAIN, new, "PUT")]
    assert [answer[0] for answer in answers if answer == answers[0]] == [404] * len(answers)
    assert outcomes(study) == []
    assert door.post(PLAIN, new)[0] == 202
    study.run("repair", "off")
    assert door.post(PLAIN, new) == answers[0]


def test_it_is_rate_limited_and_strangers_cannot_use_the_allowance(study):
    door = Door(study)
    assert {door.post(PLAIN, "/hook/wrong")[0] for _ in range(40)} == {404}
    assert [door.post(PLAIN)[0] for _ in range(32)] == [202] * 30 + [429] * 2


def test_a_bad_body_is_refused(study):
    door = Door(study)
    many = {"type": "KeyError", "frames": [{"path": f"{n}.py"} for n in range(501)]}
    for body in (b"", b"\xff", b"[" * 100_000, [], {"type": 1}, many):
        assert door.post(body)[0] == 400
    assert door.post(b" " * (2**20 + 1))[0] == 413
    assert outcomes(study) == []


def test_it_does_not_start_in_sight_of_a_forges_credential(study):
    for name in ("HEARTWOOD_FORGE_TOKEN", "GH_TOKEN"):
        error = study.refused("HW-REPAIR-008", "repair", "serve", "--port", "0", env={name: "s3"})
        assert name in error["message"]
    write(study, study.home / ".git-credentials", "https://me:s3@forge.test\n")
    error = study.refused("HW-REPAIR-008", "repair", "serve", "--port", "0")
    assert ".git-credentials" in error["message"]
