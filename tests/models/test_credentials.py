"""Where a route's key comes from, where it may go, and how it is revoked."""

import json
import os
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pexpect
import pytest

from support.gateway import Gateway
from support.model import CONFIRM, Held, call, respond, say, stream, terminal
from support.routes import (
    BAD_POLICY,
    BINDING_FAULT,
    NO_KEY,
    STANFORD,
    STANFORD_VARIABLE,
    UNAUTHORIZED,
    ListedModel,
    assert_keyless,
    check,
    connect_named,
    credential_source,
    failed_turn,
    key_of,
    next_key,
    places_holding,
    processes_of,
    route,
    set_routes,
    setup_flags,
)
from support.screen import YOU, Screen
from support.study import write
from support.turns import GATE, open_gate, propose, wait_at_gate
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, is_alive, wait_until

KEY_REFUSED = "HW-AGENT-008"
VARIABLES = [KEY_VARIABLE, STANFORD_VARIABLE, "OPENAI_API_KEY", "ANTHROPIC_API_KEY"]
WITH_KEY = {STANFORD_VARIABLE: CANARY_KEY}

# For each cloud: the path of its token service, the header that it wants, and its other fields.
CLOUDS = {
    "google": (
        "/computeMetadata/v1/instance/service-accounts/default/token",
        ("Metadata-Flavor", "Google"),
        {"expires_in": 3599, "token_type": "Bearer"},
    ),
    "azure": (
        "/metadata/identity/oauth2/token?api-version=2018-02-01",
        ("Metadata", "true"),
        {"expires_in": "3599", "refresh_token": "", "token_type": "Bearer"},
    ),
}
FETCH_TOKEN = """\
import http.client, json, sys
port, path, name, value = sys.argv[1:]
service = http.client.HTTPConnection("127.0.0.1", int(port))
service.request("GET", path, headers={name: value})
answer = service.getresponse()
if answer.status != 200:
    sys.exit(answer.read().decode())
print(json.load(answer)["access_token"])
"""


class TokenService(ThreadingHTTPServer):
    """Issues a new token each time, or fails with `complaint`. `command` fetches one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = self.server.answer()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    def __init__(self, cloud):
        super().__init__(("127.0.0.1", 0), self.Handler)
        path, header, self._fields = CLOUDS[cloud]
        self.issued, self.complaint = [], None
        self.command = [sys.executable, "-IS", "-c", FETCH_TOKEN, str(self.server_port), path]
        self.command += header
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self):
        if self.complaint:
            return 400, {"error": "invalid_request", "error_description": self.complaint}
        # Real tokens run to a few thousand characters.
        self.issued.append(f"{CANARY_KEY}.{len(self.issued)}.{'eyJ0-_' * 400}")
        return 200, {"access_token": self.issued[-1], **self._fields}


@pytest.fixture
def tokens(request):
    with TokenService(getattr(request, "param", "google")) as service:
        yield service
        service.shutdown()


@pytest.fixture
def key_file(fresh):
    return write(fresh, fresh.root / "secrets" / "key", f"{CANARY_KEY}\n")


@pytest.fixture
def study(fresh, model):
    return connect_named(fresh, model)


def enter(workbench, key):
    """Types a key into the page's form."""
    gateway = Gateway(workbench)
    body = {"model": {"source": STANFORD, "id": "scripted"}, "key": key}
    return gateway.json("POST", "/api/project/setup", body), gateway.stop()


def in_use(workbench, model, **options):
    """The source that `doctor` names, and the key that the model then gets."""
    return credential_source(workbench, **options), next_key(workbench, model, **options)


def shell_command(script):
    return ["/bin/sh", "-c", script]


class TestOrder:
    def test_each_source_comes_before_the_next(self, study, model, key_file, tokens):
        assert_keyless(study, model)
        set_routes(study, [route(model, key_command=tokens.command)])
        assert in_use(study, model) == ("identity", *tokens.issued)
        set_routes(study, [route(model, key_command=tokens.command, key_file=key_file)])
        assert in_use(study, model) == ("file", CANARY_KEY)
        env = {STANFORD_VARIABLE: "sk-from-the-variable"}
        assert in_use(study, model, env=env) == ("environment", "sk-from-the-variable")
        enter(study, "sk-from-the-page")
        assert in_use(study, model, env=env) == ("entered", "sk-from-the-page")
        study.run("stop")
        assert in_use(study, model) == ("file", CANARY_KEY)

    def test_the_service_keeps_the_last_variable(self, study, model):
        for key in ("sk-the-first-key", "sk-the-second-key"):
            assert next_key(study, model, env={STANFORD_VARIABLE: key}) == key
            assert in_use(study, model) == ("environment", key)

    def test_a_key_typed_in_the_terminal_is_entered_and_never_shown(self, fresh, model):
        set_routes(fresh, [route(model)])
        arguments = ["setup", "--model-source", STANFORD, "--model-id", "scripted"]
        options = {"cwd": fresh.project, "env": fresh.env, "encoding": "utf-8", "timeout": 20}
        with pexpect.spawn(str(fresh.executable), arguments, **options) as screen:
            while screen.expect_exact(["[y/N] ", "(not shown): "]) == 0:
                screen.sendline("y")
            wait_until(lambda: not screen.getecho())
            screen.sendline(CANARY_KEY)
            shown = screen.read()
        assert screen.exitstatus == 0, shown
        env = {STANFORD_VARIABLE: "sk-from-the-variable"}
        assert in_use(fresh, model, env=env) == ("entered", CANARY_KEY)
        assert places_holding(fresh, CANARY_KEY, shown) == []


class TestOnlyItsOwnRoute:
    @pytest.mark.parametrize(
        ("source", "own"), [("custom", KEY_VARIABLE), (STANFORD, STANFORD_VARIABLE)]
    )
    def test_no_other_variable_is_used(self, fresh, model, source, own):
        fresh.env |= {name: f"sk-of-{name}" for name in VARIABLES if name != own}
        set_routes(fresh, [route(model, source)])
        fresh.run(*setup_flags(source, model.url))
        if source == "custom":
            assert in_use(fresh, model) == (None, None)
            fresh.run("models", "refresh")
        else:
            assert_keyless(fresh, model)
            fresh.refused(NO_KEY, "models", "refresh", status=1)
        assert "sk-of" not in "".join(str(each.headers) for each in model.requests + model.listings)
        assert in_use(fresh, model, env={own: CANARY_KEY}) == ("environment", CANARY_KEY)

    def test_no_other_routes_binding_is_used(self, study, model, key_file, tokens):
        bound = {"key_file": key_file, "key_command": tokens.command}
        set_routes(study, [route(model, "custom", **bound), route(model)])
        assert_keyless(study, model)
        assert tokens.issued == []

    def test_an_entered_key_does_not_follow_its_source_to_another_address(self, study, model):
        enter(study, CANARY_KEY)
        assert next_key(study, model) == CANARY_KEY
        with closing(ListedModel()) as other:
            set_routes(study, [route(other)])
            study.refused(NO_KEY, "models", "refresh", STANFORD, status=1)
            study.run(*setup_flags())
            assert_keyless(study, other)
            assert other.listings == []

    def test_listing_another_service_does_not_send_it_the_kept_key(self, heartwood, model):
        assert next_key(heartwood, model, env={KEY_VARIABLE: CANARY_KEY}) == CANARY_KEY
        with closing(ListedModel()) as other:
            heartwood.run("models", "refresh", "custom", "--base-url", other.url)
            assert key_of(other.listings[0]) is None
        heartwood.run("models", "refresh")
        assert key_of(model.listings[0]) == CANARY_KEY

    def test_the_page_sends_the_variable_only_to_a_confirmed_address(self, heartwood, model):
        heartwood.env[KEY_VARIABLE] = CANARY_KEY
        gateway = Gateway(heartwood)
        with closing(ListedModel()) as other:
            for each in (model, other):
                body = {"source": "custom", "base_url": each.url}
                gateway.json("POST", "/api/project/models", body)
            assert (key_of(model.listings[0]), key_of(other.listings[0])) == (CANARY_KEY, None)

    def test_connect_does_not_confirm_an_address_that_was_written_in(self, heartwood, model):
        heartwood.run("models", "connect", "custom", "large")
        settings = heartwood.state / "config.toml"
        settings.write_text(settings.read_text().replace(model.url, "https://other.test/v1"))
        heartwood.refused("HW-PROJECT-006", "models", "connect", "custom", "large")

    def test_a_turn_sends_nothing_more_once_another_service_is_connected(self, heartwood, model):
        model.script(call(GATE))
        heartwood.ask()
        turn = heartwood.start("--json", "allow")
        wait_at_gate(heartwood)
        with closing(ListedModel()) as other:
            heartwood.run("models", "connect", "custom", "scripted", "--base-url", other.url)
            open_gate(heartwood)
            assert finish(turn, status=1).json["error"]["code"] == "HW-AGENT-007"
            other.script(say("Done."))
            assert (heartwood.json("resume")["answer"], len(model.requests)) == ("Done.", 1)

    def test_a_listing_follows_no_redirect(self, study, model):
        with closing(ListedModel()) as other:
            model.list_models = respond(302, b"", {"Location": f"{other.url}/models"})
            study.refused("HW-AGENT-010", "models", "refresh", status=1, env=WITH_KEY)
            assert (key_of(model.listings[0]), other.listings) == (CANARY_KEY, [])

    def test_a_missing_key_is_asked_for_by_its_own_name(self, study, model):
        model.script(UNAUTHORIZED)
        assert STANFORD_VARIABLE in failed_turn(study, NO_KEY)["hint"]
        failed_turn(study, KEY_REFUSED, env=WITH_KEY)


class TestKeyFile:
    def test_it_is_read_for_each_request_however_it_was_saved(self, fresh, model, key_file):
        connect_named(fresh, model, key_file=key_file)
        forms = ["{}", "{}\n", "\ufeff{}\r\n", "  {} \n\n"]
        for number, form in enumerate(forms):
            key_file.write_bytes(form.format(f"sk-rotated-{number}").encode())
            assert next_key(fresh, model) == f"sk-rotated-{number}"

    def test_it_can_be_a_link_as_in_a_mounted_secret(self, fresh, model, key_file):
        link = key_file.with_name("current")
        link.symlink_to(key_file.name)
        assert next_key(connect_named(fresh, model, key_file=link), model) == CANARY_KEY

    @pytest.mark.parametrize("fault", ["missing", "empty", "folder", "pipe", "two-lines", "huge"])
    def test_an_unusable_one_is_named_and_nothing_is_sent(self, fresh, model, key_file, fault):
        connect_named(fresh, model, key_file=key_file)
        key_file.unlink()
        {
            "missing": lambda: None,
            "empty": lambda: key_file.write_text("\n"),
            "folder": key_file.mkdir,
            "pipe": lambda: os.mkfifo(key_file),
            "two-lines": lambda: key_file.write_text(f"{CANARY_KEY}\nX-Other: 1\n"),
            "huge": lambda: key_file.write_text(CANARY_KEY * 100_000),
        }[fault]()
        error = failed_turn(fresh, BINDING_FAULT, timeout=20)
        assert str(key_file) in error["message"]
        assert CANARY_KEY not in str(error)
        assert model.requests == []
        finding = check(fresh.json("doctor", status=None, timeout=20), "key")
        assert (finding["code"], bool(finding["hint"])) == (BINDING_FAULT, True)

    @pytest.mark.parametrize("way", ["in-the-project", "through-a-link", "in-an-input"])
    def test_one_that_an_action_could_read_is_refused(self, fresh, model, key_file, way):
        connect_named(fresh, model, key_file=key_file)
        fresh.run("sandbox", "run", "cat", key_file, status=1)
        assert next_key(fresh, model) == CANARY_KEY
        if way == "in-an-input":
            fresh.run("sandbox", "allow", "--input", key_file.parent)
        elif way == "through-a-link":
            key_file.symlink_to(key_file.rename(fresh.project / "key"))
        else:
            set_routes(fresh, [route(model, key_file=key_file.rename(fresh.project / "key"))])
        failed_turn(fresh, BINDING_FAULT)
        assert len(model.requests) == 1
        assert check(fresh.json("doctor", status=None), "key")["code"] == BINDING_FAULT


class TestKeyCommand:
    @pytest.mark.parametrize("tokens", CLOUDS, indirect=True)
    def test_a_token_is_kept_and_fetched_again_when_refused(self, fresh, model, tokens):
        connect_named(fresh, model, key_command=tokens.command)
        assert (credential_source(fresh), tokens.issued) == ("identity", [])
        for refusals in (0, 0, 1, 0):
            model.script(*[UNAUTHORIZED] * refusals)
            next_key(fresh, model)
        first, second = tokens.issued
        assert list(map(key_of, model.requests)) == [first, first, first, second, second]

    def test_it_is_fetched_again_only_once(self, fresh, model, tokens):
        connect_named(fresh, model, key_command=tokens.command)
        model.script(UNAUTHORIZED, UNAUTHORIZED)
        failed_turn(fresh, KEY_REFUSED)
        assert len(tokens.issued) == 2
        assert list(map(key_of, model.requests)) == tokens.issued

    def test_a_failure_is_reported_without_its_words(self, fresh, model, tokens):
        connect_named(fresh, model, key_command=tokens.command)
        tokens.complaint = "no identity for tenant-acme-internal"
        error = failed_turn(fresh, BINDING_FAULT)
        assert model.requests == []
        assert places_holding(fresh, "tenant-acme-internal", error) == []
        tokens.complaint = None
        assert [next_key(fresh, model)] == tokens.issued

    @pytest.mark.parametrize(
        "command",
        [
            ["/no/such/program"],
            shell_command("true"),
            shell_command("echo sk-half-a-token; exit 1"),
            shell_command("echo Please log in first."),
            shell_command("yes sk-without-an-end"),
        ],
        ids=["missing", "silent", "failing", "prose", "endless"],
    )
    def test_one_that_gives_no_token_sends_nothing(self, fresh, model, command):
        connect_named(fresh, model, key_command=command)
        failed_turn(fresh, BINDING_FAULT, timeout=20)
        assert model.requests == []

    def test_it_gets_only_the_variables_that_it_needs(self, fresh, model):
        seen = fresh.root / "seen"
        fresh.env |= {"NO_PROXY": "other.test", "OPENAI_API_KEY": CANARY_KEY, "TMPDIR": "/tmp"}
        script = f"cat /proc/$$/environ > {seen}; echo sk-from-the-command"
        connect_named(fresh, model, key_command=shell_command(script))
        assert next_key(fresh, model) == "sk-from-the-command"
        assert set(seen.read_text().strip("\0").split("\0")) == {
            f"HOME={fresh.home}",
            "PATH=/usr/local/bin:/usr/bin:/bin",
            "NO_PROXY=other.test",
        }

    def test_it_loads_nothing_that_an_action_left_in_the_project(self, fresh, model):
        write(fresh, "colorsys.py", "print('sk-from-the-project'); raise SystemExit")
        source = "import colorsys; print('sk-from-the-command')"
        connect_named(fresh, model, key_command=[sys.executable, "-c", source])
        assert next_key(fresh, model) == "sk-from-the-command"

    @pytest.mark.parametrize("name", ["study/token", "link", "relative"])
    def test_a_program_that_an_action_could_change_is_not_run(self, study, model, name):
        program = write(study, "token", f"#!/bin/sh\ntouch {study.root}/ran; echo sk-a-token\n")
        program.chmod(0o755)
        (study.root / "link").symlink_to(program)
        named = "./token" if name == "relative" else study.root / name
        set_routes(study, [route(model, key_command=[named])])
        error = study.json("--prompt", "Go.", status=None)["error"]
        assert error["code"] in (BINDING_FAULT, BAD_POLICY)
        for command in ("refresh", "validate"):
            assert study.json("models", command, status=None)["error"]["code"] == error["code"]
        assert not (study.root / "ran").exists()
        set_routes(study, [route(model, key_command=[program.rename(study.root / "token")])])
        assert next_key(study, model) == "sk-a-token"

    def test_a_pause_ends_one_that_hangs(self, fresh, model):
        file = fresh.root / "pid"
        connect_named(fresh, model, key_command=shell_command(f"echo $$ > {file}; exec sleep 25"))
        turn = fresh.start("--json", "--prompt", "Go.")
        pid = int(wait_until(lambda: file.exists() and file.read_text()))
        assert fresh.json("pause", timeout=10)["status"] == "paused"
        assert finish(turn).json["status"] == "paused"
        wait_until(lambda: not is_alive(pid), seconds=10)


class TestBoundary:
    def test_a_platform_isolated_route_is_sent_no_key(self, study, model):
        enter(study, "sk-from-the-page")
        assert study.json("doctor")["credential_boundary"] == "sandbox-isolated"
        set_routes(study, [route(model, platform_isolated=True)])
        assert in_use(study, model, env=WITH_KEY) == (None, None)
        study.run("models", "refresh", env=WITH_KEY)
        assert key_of(model.listings[0]) is None
        protection = Gateway(study).json("GET", "/api/project")["protection"]
        for report in (protection, study.json("doctor", env=WITH_KEY)):
            assert report["credential_boundary"] == "platform-isolated"

    @pytest.mark.parametrize(
        ("binding", "boundary"),
        [
            ({}, "credential-free"),
            ({"platform_isolated": True}, "platform-isolated"),
            ({"key_command": ["/bin/echo", "sk-a-token"]}, "application-scrubbed"),
        ],
    )
    def test_without_a_sandbox_a_bound_key_counts_as_exposed(self, fresh, model, binding, boundary):
        fresh.env["HEARTWOOD_SANDBOX"] = "none"
        connect_named(fresh, model, **binding)
        assert fresh.json("doctor", status=None)["credential_boundary"] == boundary
        automate = ["actions", "set", "auto-approve-low-risk"]
        code = fresh.json(*automate, status=None).get("error", {}).get("code")
        assert (code == "HW-CREDENTIAL-002") == (boundary == "application-scrubbed")


class TestForget:
    def test_it_ends_every_request_under_way_and_the_next_has_no_key(self, study, model):
        enter(study, CANARY_KEY)
        held, turns = [Held(say("Never."), first="So far"), Held(say("Never."))], []
        for session, step in zip(["session-main", "other"], held, strict=True):
            model.script(step)
            turns.append(study.start("--json", "--session-id", session, "--prompt", "Go."))
            assert step.reached.wait(20)
        assert study.json("models", "forget") == {"forgotten": True, "remaining": None}
        for step, turn in zip(held, turns, strict=True):
            assert step.abandoned.wait(20)
            assert finish(turn, status=1).json["error"]["code"] == NO_KEY
        assert_keyless(study, model)
        assert list(map(key_of, model.requests)) == [CANARY_KEY, CANARY_KEY]
        assert study.json("models", "forget") == {"forgotten": False, "remaining": None}

    def test_a_retry_that_is_waiting_does_not_send_the_key(self, study, model):
        enter(study, CANARY_KEY)
        model.script(respond(429, b"{}", {"Retry-After": "60"}))
        turn = study.start("--json", "--prompt", "Go.")
        wait_until(lambda: "again" in study.run("replay", status=None).stdout)
        study.run("models", "forget")
        assert finish(turn, status=1, timeout=10).json["error"]["code"] == NO_KEY
        assert len(model.requests) == 1

    def test_a_turn_that_is_running_an_action_sends_nothing_more(self, study, model):
        enter(study, CANARY_KEY)
        model.script(call(GATE))
        study.ask()
        turn = study.start("--json", "allow")
        wait_at_gate(study)
        study.run("models", "forget")
        open_gate(study)
        assert finish(turn, status=1).json["error"]["code"] == NO_KEY
        assert len(model.requests) == 1

    def test_it_says_what_it_cannot_take_away(self, study, model, key_file, tokens):
        assert next_key(study, model, env=WITH_KEY) == CANARY_KEY
        assert study.json("models", "forget", env=WITH_KEY)["remaining"] == "environment"
        assert STANFORD_VARIABLE in study.run("models", "forget", env=WITH_KEY).stdout
        assert_keyless(study, model)
        set_routes(study, [route(model, key_file=key_file)])
        assert study.json("models", "forget")["remaining"] == "file"
        set_routes(study, [route(model, key_command=tokens.command)])
        before = next_key(study, model)
        assert study.json("models", "forget")["remaining"] == "identity"
        assert [before, next_key(study, model)] == tokens.issued

    def test_an_open_terminal_does_not_bring_a_typed_key_back(self, fresh, model):
        set_routes(fresh, [route(model)])
        fresh.run(*setup_flags())
        screen = Screen(fresh)
        screen.see("(not shown): ")
        wait_until(lambda: not screen.child.getecho())
        screen.child.sendline(CANARY_KEY)
        model.script(say("Heard."))
        while screen.child.expect_exact(["[y/N] ", YOU]) == 0:
            screen.child.sendline("n")
        screen.child.sendline("Go.")
        screen.see("Heard.")
        assert fresh.json("models", "forget")["forgotten"]
        screen.answer(YOU, "Again.")
        screen.see(NO_KEY)
        screen.child.close(force=True)
        assert list(map(key_of, model.requests)) == [CANARY_KEY]

    def test_it_works_from_a_client_with_another_tier(self, study, model):
        enter(study, CANARY_KEY)
        assert study.json("models", "forget", env={"HEARTWOOD_SANDBOX": "none"})["forgotten"]
        assert_keyless(study, model)

    def test_the_key_is_still_taken_out_of_text(self, study, model):
        enter(study, CANARY_KEY)
        write(study, "notes.txt", CANARY_KEY)
        propose(study, model, terminal("cat notes.txt"))
        study.run("models", "forget")
        study.refused(NO_KEY, "allow", status=1)
        assert "[key removed]" in study.run("replay", status=None).stdout
        assert places_holding(study, CANARY_KEY) == ["study/notes.txt"]

    def test_it_works_when_the_policy_has_turned_against_the_route(self, study, model):
        enter(study, CANARY_KEY)
        set_routes(study, [])
        assert study.json("models", "forget")["forgotten"]
        set_routes(study, [route(model)])
        assert_keyless(study, model)


@pytest.mark.parametrize("source", ["entered", "environment", "file", "identity"])
def test_a_key_that_the_provider_echoes_is_kept_nowhere(study, model, key_file, tokens, source):
    bindings = {"file": {"key_file": key_file}, "identity": {"key_command": tokens.command}}
    set_routes(study, [route(model, **bindings.get(source, {}))])
    outputs = [enter(study, CANARY_KEY)] if source == "entered" else []
    key = next_key(study, model, env=WITH_KEY if source == "environment" else None)
    assert CANARY_KEY in key

    def echo(status):
        return respond(status, {"error": {"message": f"No access for {key}", "code": key}})

    def answered_by_the_key(exchange):
        delta = {"index": 0, "delta": {"content": f"Yours is {key}."}}
        exchange.event({"id": key, "model": key, "choices": [delta]})
        (call(CONFIRM) if exchange.is_validation else stream())(exchange)

    model.script(echo(400), echo(400), answered_by_the_key)
    outputs += [study.run("models", "validate", status=1), study.run("--prompt", "Go.", status=1)]
    outputs += [study.run("models", "validate")]
    model.list_models = echo(400)
    outputs += [study.run("models", "refresh", status=1)]
    model.list_models = respond(200, {"data": [{"id": key}]})
    outputs += [study.run("models", "refresh")]

    model.script(call(terminal(f"env; echo {key}"), GATE, text=key), answered_by_the_key)
    outputs += [study.run("resume")]
    turn = study.start("--json", "allow")
    wait_at_gate(study)
    during = processes_of(study)
    open_gate(study)
    outputs += [finish(turn)]
    assert outputs[-1].json["answer"] == "Yours is [key removed]."
    assert any(b"gate.reached" in content for content in during.values())
    assert CANARY_KEY not in repr(during) + json.dumps([each.body for each in model.requests])
    assert places_holding(study, CANARY_KEY, *outputs) == ["secrets/key"]
