"""`repair publish`, against a mock that takes only the requests that it needs of each forge."""

import base64
import hashlib
import json
import re
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from support.data import declare
from support.listener import Listener
from support.model import terminal
from support.repair import (
    ADD_TEST,
    BUGGY,
    FAILING_TEST,
    FIX,
    FIXED,
    NEW_TEST,
    SCRIPT,
    attempt,
    plant_bug,
    propose,
)
from support.study import exported, payloads, write
from support.workbench import snapshot

TOKEN = "forge-canary-7c1e"
WITH_TOKEN = {"HEARTWOOD_FORGE_TOKEN": TOKEN}


def blob(text):
    return hashlib.sha1(text.encode()).hexdigest()


class Forge(Listener):
    def __init__(self, kind):
        super().__init__(self.take)
        self.is_github = kind == "github"
        self.branches, self.pulls, self.faults = {"trunk": {SCRIPT: BUGGY}}, [], []

    def take(self, request):
        if request.headers["Authorization"] != f"token {TOKEN}":
            return 401, json.dumps({"message": f"Bad {request.headers['Authorization']}"}), {}
        url = urlsplit(request.path)
        route = url.path.removeprefix(f"/api/v{3 if self.is_github else 1}/repos/lab/study")
        try:
            found = self.obey(
                request.command, unquote(route), url, json.loads(request.body or "{}")
            )
        except (AssertionError, KeyError) as fault:
            self.faults.append((request.command, request.path, fault))
            return 422, "{}", {}
        return (404, "{}", {}) if found is None else (200, json.dumps(found), {})

    def obey(self, method, route, url, body):
        match method, route.split("/", 2)[1:], self.is_github:
            case "GET", [], _:
                return {"default_branch": "trunk"}
            case "GET", ["contents", path], _:
                text = self.branches[parse_qs(url.query)["ref"][0]].get(path)
                return text and {
                    "sha": blob(text),
                    "content": base64.encodebytes(text.encode()).decode(),
                }
            case "GET", ["git", "ref/heads/trunk"], True:
                return {"object": {"sha": "tip"}}
            case "POST", ["git", "refs"], True:
                assert body["sha"] == "tip"
                self.branches[re.fullmatch("refs/heads/(.+)", body["ref"])[1]] = {
                    **self.branches["trunk"]
                }
            case "POST", ["branches"], False:
                self.branches[body["new_branch_name"]] = {**self.branches[body["old_branch_name"]]}
            case "PUT" | "POST", ["contents", path], _:
                old = self.branches[body["branch"]].get(path)
                assert (body.get("sha"), bool(body["message"])) == (old and blob(old), True)
                assert method == ("PUT" if self.is_github or old else "POST")
                self.branches[body["branch"]][path] = base64.b64decode(body["content"]).decode()
            case "POST", ["pulls"], _:
                self.pulls.append(body)
                is_draft = (
                    body.get("draft", False) if self.is_github else body["title"][:4] == "WIP:"
                )
                return {"html_url": f"{self.url}/lab/study/pull/1", "draft": is_draft}
            case _:
                raise AssertionError("no such operation")
        return {}

    def publishing(self, repair):
        flags = ["--github"] if self.is_github else []
        return "repair", "publish", repair, "--repository", f"{self.url}/lab/study.git", *flags


@pytest.fixture
def forge(request):
    with Forge(getattr(request, "param", "forgejo")) as forge:
        yield forge
    assert forge.faults == []


@pytest.fixture
def study(heartwood):
    return plant_bug(heartwood)


@pytest.mark.parametrize("forge", ["github", "forgejo"], indirect=True)
def test_a_draft_is_opened_from_a_new_branch(study, model, forge):
    publish = forge.publishing(propose(study, model))
    study.refused("HW-USAGE-002", *publish, env=WITH_TOKEN)
    assert forge.connections == 0
    repair = study.json(*publish, "--yes", env=WITH_TOKEN)
    assert (repair["pull_request"], repair["outcome"]) == (
        f"{forge.url}/lab/study/pull/1",
        "proposed",
    )
    [pull] = forge.pulls
    assert forge.branches == {
        "trunk": {SCRIPT: BUGGY},
        pull["head"]: {SCRIPT: FIXED, NEW_TEST: FAILING_TEST},
    }
    assert repair["proposal"]["seal"]["proposal_sha256"] in pull["body"]
    assert not any(text in json.dumps(pull) for text in ("KeyError", repair["proposal"]["summary"]))
    assert len(payloads(exported(study, "--project"), "repair.published")) == 1
    assert not any(TOKEN.encode() in (content or b"") for content in snapshot(study.root).values())


def test_a_missing_or_wrong_token_is_explained_and_not_repeated(study, model, forge):
    publish = *forge.publishing(propose(study, model)), "--yes"
    study.refused("HW-REPAIR-008", *publish)
    error = study.refused(
        "HW-REPAIR-009", *publish, env={"HEARTWOOD_FORGE_TOKEN": "wrong-1"}, status=1
    )
    assert ("401" in error["message"], "wrong-1" in error["message"]) == (True, False)


def test_a_forge_with_another_base_is_sent_nothing(study, model, forge):
    forge.branches["trunk"][SCRIPT] += "# A colleague's.\n"
    publish = forge.publishing(propose(study, model))
    study.refused("HW-REPAIR-006", *publish, "--yes", env=WITH_TOKEN, status=65)
    assert {request.command for request in forge.requests} == {"GET"}


def test_the_data_checks_come_first(study, model, forge):
    declare(study)
    clean = propose(study, model)
    row = terminal(f"echo '# Fails for person 7310577004.' >> {NEW_TEST}")
    leaky = attempt(study, model, [ADD_TEST, row], [FIX])["id"]
    error = study.json(*forge.publishing(leaky), "--yes", env=WITH_TOKEN, status=65)["error"]
    assert (NEW_TEST in error["message"], forge.connections) == (True, 0)
    study.run(*forge.publishing(clean), "--yes", env=WITH_TOKEN)


def test_the_policy_names_the_forges(fresh, model, forge):
    policy = write(
        fresh, fresh.root / "policy.toml", 'version = 1\n[outbound]\nforges = ["forge.test"]'
    )
    fresh.env |= {"HEARTWOOD_POLICY": str(policy), **WITH_TOKEN}
    fresh.setup(model.url)
    publish = *forge.publishing(propose(plant_bug(fresh), model)), "--yes"
    assert ("policy" in fresh.run(*publish, status=64).stderr, forge.connections) == (True, 0)
    policy.write_text(policy.read_text().replace("forge.test", forge.host))
    fresh.run(*publish)
