"""Which models a deployment allows, and how `doctor` explains it."""

import functools
import re
from contextlib import closing

import pytest

from support import CHECKOUT
from support.gateway import Gateway
from support.hosts import own_etc
from support.model import call, respond, say, terminal
from support.network import HOSTED
from support.records import verify_export
from support.routes import (
    BAD_POLICY,
    BINDING_FAULT,
    FORBIDDEN,
    STANFORD,
    STANFORD_VARIABLE,
    ListedModel,
    assert_keyless,
    check,
    connect_named,
    failed_turn,
    next_key,
    policy_text,
    route,
    set_routes,
    setup_flags,
)
from support.study import exported, payloads, write
from support.turns import GATE, open_gate, wait_at_gate
from support.workbench import CANARY_KEY, finish, snapshot

pytestmark = pytest.mark.usefixtures("nothing_leaves")

NAMED = ["openai", "anthropic", STANFORD]
HOSTED_URL = f"https://{HOSTED}/v1"
DECISION = "model_call.decision.recorded"
WITH_KEY = {STANFORD_VARIABLE: CANARY_KEY}
CARINA, TERRA = {"SLURM_CLUSTER_NAME": "carina"}, {"GOOGLE_PROJECT": "p"}


@pytest.fixture
def study(fresh, model):
    """A project on a listed route, whose service holds a key."""
    set_routes(fresh, [route(model)])
    fresh.run(*setup_flags(), env=WITH_KEY)
    return fresh


def is_allowed(workbench, source, url=None, **options):
    """Whether `setup` takes this model. A refusal must have written nothing."""
    before = snapshot(workbench.root)
    result = workbench.run("--json", *setup_flags(source, url), status=None, **options)
    if result.status:
        assert (result.status, result.json["error"]["code"]) == (64, FORBIDDEN), result
        assert result.json["error"]["hint"]
        assert snapshot(workbench.root) == before
    return result.status == 0


def allowed(workbench, model):
    """Tries each named source at its own address, and a custom model here and elsewhere."""
    choices = {name: (name,) for name in NAMED}
    choices |= {"hosted": ("custom", HOSTED_URL), "loopback": ("custom", model.url)}
    return {name for name, choice in choices.items() if is_allowed(workbench, *choice)}


def decisions(workbench):
    return [(each["decision"], each["rule"]) for each in payloads(exported(workbench), DECISION)]


def diagnose(workbench, status=0, **options):
    """`doctor`'s report. It must have changed nothing, and its text must say the same."""
    before = snapshot(workbench.root)
    report = workbench.json("doctor", status=status, **options)
    text = workbench.run("doctor", status=status, **options).stdout
    assert snapshot(workbench.root) == before
    for each in report["checks"]:
        assert each["status"] != "fault" or each["hint"]
        assert each["message"] in text
    return report


EVERYTHING = {*NAMED, "hosted", "loopback"}


@pytest.mark.parametrize(
    ("rules", "env", "expected"),
    [
        (None, {}, EVERYTHING),
        (None, TERRA, EVERYTHING),
        (None, CARINA, {STANFORD}),
        ({}, CARINA, {STANFORD}),
        ({"platform": "carina"}, {"HEARTWOOD_PLATFORM": "generic"}, {STANFORD}),
        ({"platform": "generic"}, CARINA, EVERYTHING),
        ({"routes": []}, {}, set()),
        ({"unlisted": "deny"}, {}, set()),
        ({"routes": [{"source": "anthropic"}]}, {}, {"anthropic"}),
        ({"routes": [{"source": "custom", "base_url": HOSTED_URL}]}, CARINA, {"hosted"}),
        ({"routes": [{"source": "openai"}], "unlisted": "loopback"}, {}, {"openai", "loopback"}),
        ({"routes": [], "unlisted": "allow"}, {}, EVERYTHING),
    ],
    ids=[
        "generic",
        "terra",
        "carina",
        "carina-with-a-silent-policy",
        "pinned-carina",
        "pinned-generic",
        "no-routes",
        "deny",
        "one-named-source",
        "routes-replace-the-defaults",
        "loopback",
        "allow",
    ],
)
def test_what_is_allowed(fresh, model, rules, env, expected):
    fresh.env |= env
    if rules is not None:
        set_routes(fresh, **rules)
    assert allowed(fresh, model) == expected
    assert model.requests == model.listings == []


def test_the_source_and_the_whole_address_must_match(fresh):
    set_routes(fresh, [{"source": "custom", "base_url": HOSTED_URL}])
    for near in (
        f"http://{HOSTED}/v1",
        f"https://{HOSTED}:8443/v1",
        f"https://{HOSTED}",
        f"https://{HOSTED}/v10",
        f"https://{HOSTED}/v1/more",
        f"https://{HOSTED}/v1/../v2",
        f"https://{HOSTED}.other.test/v1",
        f"https://sub.{HOSTED}/v1",
    ):
        assert not is_allowed(fresh, "custom", near), near
    assert not is_allowed(fresh, "openai", HOSTED_URL)
    for same in (f"{HOSTED_URL}/", f"HTTPS://{HOSTED.upper()}:443/v1"):
        assert is_allowed(fresh, "custom", same), same


def test_loopback_admits_no_name_that_only_resembles_it(fresh):
    set_routes(fresh, [], unlisted="loopback")
    for host in ("localhost.test", "127.0.0.1.test"):
        assert not is_allowed(fresh, "custom", f"http://{host}/v1")


@pytest.mark.parametrize("unlisted", [None, "loopback", "allow"])
def test_only_the_policy_gives_a_named_source_another_address(fresh, model, unlisted):
    if unlisted:
        set_routes(fresh, [], unlisted=unlisted)
    for source in NAMED:
        assert not is_allowed(fresh, source, model.url)
    refresh = ["models", "refresh", STANFORD, "--base-url", model.url]
    fresh.setup(model.url)
    fresh.refused(FORBIDDEN, *refresh, env=WITH_KEY)
    assert model.listings == []
    fresh.run("stop")
    set_routes(fresh, [route(model)])
    assert is_allowed(fresh, STANFORD, model.url)


def test_editing_the_settings_does_not_widen_the_policy(fresh, model):
    settings = connect_named(fresh, model).state / "config.toml"
    with closing(ListedModel()) as other:
        lines = f'[model]\nsource = "{STANFORD}"\nid = "scripted"\nbase_url = "{other.url}"\n'
        settings.write_text(f"version = 1\n{lines}")
        assert fresh.json("--prompt", "Go.", status=None)["error"]["code"]
        fresh.refused(FORBIDDEN, "setup", "--yes")
        assert other.requests == []


def test_every_way_to_a_denied_service_is_refused(study, model):
    before = (study.state / "config.toml").read_bytes()
    study.refused(FORBIDDEN, "models", "connect", "custom", "other", "--base-url", model.url)
    study.refused(FORBIDDEN, "models", "refresh", "custom", "--base-url", model.url)
    choice = {"source": "custom", "base_url": model.url}
    gateway = Gateway(study)
    for path, body in [("setup", {"model": {**choice, "id": "other"}}), ("models", choice)]:
        response = gateway.request("POST", f"/api/project/{path}", body)
        assert (response.status, response.json["error"]["code"]) == (403, FORBIDDEN)
    assert (study.state / "config.toml").read_bytes() == before
    listed = study.run("models", "list").stdout
    assert [name for name in NAMED if name in listed] == [STANFORD]
    assert model.listings == []
    study.run("models", "connect", STANFORD, "other")
    assert "large" in study.run("models", "refresh").stdout
    set_routes(study, [])
    study.refused(FORBIDDEN, "models", "validate", status=None)
    assert model.requests == []


def test_a_route_gives_its_api_to_a_project_that_names_none(fresh, model):
    set_routes(fresh, [route(model, "custom", api="responses")])
    assert fresh.json(*setup_flags("custom", model.url))["model"]["api"] == "responses"
    named = fresh.json(*setup_flags("custom", model.url), "--api", "chat-completions")
    assert named["model"]["api"] == "chat-completions"


class TestDuringASession:
    def test_each_request_is_recorded_with_its_rule_and_sizes(self, fresh, model):
        def answer(exchange):
            choice = {"index": 0, "delta": {"content": "Done."}}
            exchange.event({"model": "scripted-2", "choices": [choice]})
            exchange.end()

        set_routes(fresh)
        fresh.setup(model.url)
        next_key(fresh, model)
        set_routes(fresh, [route(model, "custom")])
        model.script(answer)
        fresh.ask()
        assert decisions(fresh) == [("allow", "unlisted"), ("allow", "listed")]
        export = exported(fresh)
        expected = {
            "source": "custom",
            "origin": model.url.removesuffix("/v1"),
            "api": "chat-completions",
            "model": "scripted",
            "request_bytes": int(model.requests[-1].headers["Content-Length"]),
        }
        assert expected.items() <= payloads(export, DECISION)[-1].items()
        (reply,) = [
            record["payload"]
            for record in verify_export(export)
            if record["payload"].get("answered_by") == "scripted-2"
        ]
        assert reply["response_bytes"] > len("Done.")

    def test_a_tighter_policy_stops_the_next_request_of_the_turn(self, study, model):
        model.script(call(GATE))
        study.ask()
        turn = study.start("--json", "allow")
        wait_at_gate(study)
        set_routes(study, [])
        open_gate(study)
        assert finish(turn, status=1).json["error"]["code"] == FORBIDDEN
        failed_turn(study, FORBIDDEN)
        assert decisions(study) == [("allow", "listed"), *[("deny", "unlisted")] * 2]
        assert len(model.requests) == 1
        set_routes(study, [route(model)])
        model.script(say("Done."))
        assert study.json("resume")["answer"] == "Done."

    def test_a_retry_is_judged_again(self, study, model):
        def tighten_and_fail(exchange):
            set_routes(study, [])
            respond(503, b"", {"Retry-After": "0"})(exchange)

        model.script(tighten_and_fail)
        failed_turn(study, FORBIDDEN)
        assert decisions(study) == [("allow", "listed"), ("deny", "unlisted")]

    def test_a_denied_route_does_not_run_its_key_command(self, fresh, model):
        connect_named(fresh, model)
        command = ["/usr/bin/touch", fresh.root / "ran"]
        set_routes(fresh, [{"source": STANFORD, "base_url": HOSTED_URL, "key_command": command}])
        failed_turn(fresh, FORBIDDEN)
        assert (model.requests, command[1].exists()) == ([], False)

    def test_a_policy_that_breaks_stops_the_next_action_and_request(self, study, model):
        model.script(call(GATE, terminal("touch ran")))
        study.ask()
        turn = study.start("--json", "allow")
        wait_at_gate(study)
        set_routes(study).write_text("version = 1\n[models\n")
        open_gate(study)
        assert finish(turn, status=None).json["error"]["code"] == BAD_POLICY
        assert (len(model.requests), (study.project / "ran").exists()) == (1, False)


ROUTE = '[[models.routes]]\nsource = "openai"\n'
MISTAKES = {
    "platform": ('platform = "tera"', 2),
    "unlisted": ('[models]\nunlisted = "denied"', 3),
    "misspelled": ('[[models.route]]\nsource = "openai"', 2),
    "source": ('[[models.routes]]\nsource = "open-ai"', 3),
    "no-address": ('[[models.routes]]\nsource = "custom"', 2),
    "address": (f'{ROUTE}base_url = "{HOSTED}/v1"', 4),
    "secret-in-address": (f'{ROUTE}base_url = "{HOSTED_URL}?key={CANARY_KEY}"', 4),
    "secret": (f'{ROUTE}key = "{CANARY_KEY}"', 4),
    "secret-as-file": (f'{ROUTE}key_file = "{CANARY_KEY}"', 2),
    "api": (f'{ROUTE}api = "completions"', 4),
    "empty-command": (f"{ROUTE}key_command = []", 2),
    "command-as-text": (f'{ROUTE}key_command = "/bin/echo token"', 4),
}


class TestUnreadable:
    @pytest.mark.parametrize(("text", "line"), MISTAKES.values(), ids=MISTAKES)
    def test_a_mistake_is_named_by_its_line(self, fresh, model, text, line):
        file = set_routes(fresh)
        file.write_text(f"version = 1\n{text}\n")
        fresh.refused(BAD_POLICY, *setup_flags("custom", model.url))
        assert snapshot(fresh.project) == {}
        report = diagnose(fresh, status=64)
        finding = check(report, "policy")
        assert finding["code"] == BAD_POLICY
        assert f"{file}, line {line}" in finding["message"]
        assert CANARY_KEY not in str(report)

    def test_nothing_is_sent_but_the_key_can_be_forgotten(self, fresh, model):
        connect_named(fresh, model)
        next_key(fresh, model, env=WITH_KEY)
        set_routes(fresh).unlink()
        for command in (["list"], ["refresh"], ["validate"], ["connect", STANFORD, "other"]):
            fresh.refused(BAD_POLICY, "models", *command)
        fresh.refused(BAD_POLICY, "--prompt", "Go.")
        assert (len(model.requests), model.listings) == (1, [])
        assert fresh.json("models", "forget")["forgotten"]
        set_routes(fresh, [route(model)])
        assert_keyless(fresh, model)


class TestSystemPolicy:
    @pytest.fixture
    def system(self, fresh):
        """A file that is `/etc/heartwood/policy.toml` for this workbench's commands alone."""
        file = write(fresh, fresh.root / "etc/heartwood/policy.toml", "")
        fresh.start = functools.partial(fresh.start, prefix=own_etc(fresh))
        return file

    def test_no_variable_sets_it_aside(self, fresh, model, system):
        system.write_text(policy_text([route(model)], platform="carina"))
        set_routes(fresh, [route(model, "custom")], platform="generic", unlisted="allow")
        fresh.env["HEARTWOOD_PLATFORM"] = "generic"
        assert allowed(fresh, model) == {STANFORD}
        assert next_key(fresh, model, env=WITH_KEY) == CANARY_KEY
        expected = {"file": "/etc/heartwood/policy.toml", "platform": "carina"}
        assert fresh.json("doctor")["policy"] == expected

    @pytest.mark.parametrize("fault", ["mistake", "dangling-link"])
    def test_no_variable_stands_in_for_one_that_is_broken(self, fresh, model, system, fault):
        if fault == "dangling-link":
            system.unlink()
            system.symlink_to("gone.toml")
        set_routes(fresh, [], unlisted="allow")
        error = fresh.refused(BAD_POLICY, *setup_flags("custom", model.url))
        assert "/etc/heartwood/policy.toml" in error["message"]


def test_the_documented_example_is_a_policy_that_does_what_it_says(fresh, model):
    page = (CHECKOUT / "docs/operators/policy.md").read_text()
    file = set_routes(fresh)
    file.write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert diagnose(fresh)["policy"] == {"file": str(file), "platform": "terra"}
    assert not is_allowed(fresh, "custom", model.url)
    assert is_allowed(fresh, "custom", "https://models.internal/v1")
    assert fresh.json("doctor")["credential_boundary"] == "platform-isolated"


class TestDoctor:
    @pytest.mark.parametrize(("env", "platform"), [({}, "generic"), (CARINA, "carina")])
    def test_it_names_the_defaults_in_force(self, fresh, env, platform):
        report = diagnose(fresh, env=env)
        assert report["policy"] == {"file": None, "platform": platform}
        assert report["credential_source"] is None
        assert check(report, "policy")["status"] == "ok"

    @pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
    def test_it_explains_the_route_and_key_and_uses_neither(self, fresh, model, is_running):
        command = ["/usr/bin/touch", fresh.root / "ran"]
        connect_named(fresh, model, key_command=command)
        if not is_running:
            fresh.run("stop")
        report = diagnose(fresh)
        assert (report["credential_source"], bool(report["service"])) == ("identity", is_running)
        assert report["credential_boundary"] == "sandbox-isolated"
        assert fresh.env["HEARTWOOD_POLICY"] in check(report, "policy")["message"]
        assert {check(report, name)["status"] for name in ("route", "key", "policy")} == {"ok"}
        report = diagnose(fresh, env=WITH_KEY)
        assert STANFORD_VARIABLE in check(report, "key")["message"]
        assert CANARY_KEY not in str(report)
        assert diagnose(fresh)["credential_source"] == "identity"
        assert (model.requests, model.listings, command[1].exists()) == ([], [], False)

    def test_it_says_how_to_supply_a_missing_key(self, fresh):
        fresh.run(*setup_flags("anthropic"))
        assert "ANTHROPIC_API_KEY" in str(check(diagnose(fresh, status=1), "key"))

    def test_a_denied_route_is_a_fault_with_a_fix(self, fresh, model):
        connect_named(fresh, model)
        set_routes(fresh, [{"source": "anthropic"}])
        report = diagnose(fresh, status=64)
        assert check(report, "route")["code"] == report["error"]["code"] == FORBIDDEN
        assert check(report, "policy")["status"] == "ok"

    def test_a_missing_key_command_is_a_fault_with_a_fix(self, fresh, model):
        connect_named(fresh, model, key_command=["/no/such/program"])
        finding = check(diagnose(fresh, status=1), "key")
        assert finding["code"] == BINDING_FAULT
        assert "/no/such/program" in finding["message"]

    def test_a_tier_below_the_minimum_is_a_fault_with_a_fix(self, heartwood):
        policy = set_routes(heartwood)
        policy.write_text('version = 1\n[sandbox]\nminimum_tier = "supervised"\n')
        heartwood.run("stop")
        assert diagnose(heartwood)["error"] is None
        report = diagnose(heartwood, status=64, env={"HEARTWOOD_SANDBOX": "none"})
        assert report["error"]["code"] == FORBIDDEN
