"""Keys that are saved in the system's keyring, and keyrings that do not work."""

import shutil
import time
from contextlib import closing

import pytest

from support import bus as dbus
from support.gateway import Gateway
from support.keyring import Keyring
from support.model import ScriptedModel, terminal
from support.routes import (
    KEYRING_FAULT,
    STANFORD,
    STANFORD_VARIABLE,
    assert_keyless,
    connect_named,
    credential_source,
    failed_turn,
    next_key,
    places_holding,
    route,
    set_routes,
    setup_flags,
)
from support.study import write
from support.turns import allow, propose
from support.workbench import CANARY_KEY, KEY_VARIABLE, finish, wait_until

REMEMBER = ["models", "connect", STANFORD, "scripted", "--remember-credential"]
WITH_KEY = {STANFORD_VARIABLE: CANARY_KEY}


@pytest.fixture
def bus(fresh):
    with closing(dbus.Bus()) as bus:
        fresh.env[dbus.VARIABLE] = bus.address
        yield bus


@pytest.fixture
def keyring(bus):
    with closing(Keyring(bus)) as keyring:
        yield keyring


@pytest.fixture
def study(fresh, model, bus):
    return connect_named(fresh, model)


@pytest.fixture
def saved(study, keyring):
    """A project whose key is in the keyring and nowhere else."""
    study.run(*REMEMBER, env=WITH_KEY)
    study.run("stop")
    keyring.calls.clear()
    return study


def refuse_to_save(study, *command, env=WITH_KEY):
    result = study.run("--json", *(command or REMEMBER), env=env, status=None)
    error = result.json["error"]
    assert (error["code"], result.status != 0) == (KEYRING_FAULT, True)
    assert error["hint"]
    assert CANARY_KEY not in result.stdout + result.stderr
    return error


def assert_not_saved(study, model):
    assert places_holding(study, CANARY_KEY) == []
    assert_keyless(study, model)


class TestSaving:
    def test_a_saved_key_outlasts_the_service_and_is_in_no_file(self, saved, model, keyring):
        assert credential_source(saved) == "keyring"
        assert next_key(saved, model) == CANARY_KEY
        assert saved.json("doctor")["credential_boundary"] == "sandbox-isolated"
        (item,) = keyring.items.values()
        assert CANARY_KEY not in item.label + str(item.attributes)
        assert places_holding(saved, CANARY_KEY) == []

    def test_setup_and_the_api_save_too_and_replace_the_last_key(self, fresh, model, keyring):
        set_routes(fresh, [route(model)])
        fresh.run(*setup_flags(), "--remember-credential", env=WITH_KEY)
        assert keyring.secrets == [CANARY_KEY]
        body = {"model": {"source": STANFORD, "id": "scripted"}, "key": "sk-typed-next"}
        gateway = Gateway(fresh)
        gateway.json("POST", "/api/project/setup", body)
        assert keyring.secrets == [CANARY_KEY]
        gateway.json("POST", "/api/project/setup", {**body, "remember": True})
        assert keyring.secrets == ["sk-typed-next"]

    def test_it_is_for_one_project(self, saved, model, keyring):
        copy = shutil.copytree(saved.project, saved.root / "copy")
        saved.run(*setup_flags(), cwd=copy)
        assert_keyless(saved, model, cwd=copy)
        saved.run("models", "forget", cwd=copy)
        assert next_key(saved, model) == CANARY_KEY

    def test_it_is_for_one_address(self, saved, model):
        with closing(ScriptedModel()) as other:
            set_routes(saved, [route(other)])
            saved.run(*setup_flags())
            assert_keyless(saved, other)

    def test_forget_removes_it(self, saved, model, keyring):
        assert next_key(saved, model) == CANARY_KEY
        assert saved.json("models", "forget") == {"forgotten": True, "remaining": None}
        assert keyring.items == {}
        keyring.calls.clear()
        assert_keyless(saved, model)
        assert_not_saved(saved, model)
        assert keyring.calls == []

    def test_it_comes_before_the_platforms_identity(self, saved, model):
        set_routes(saved, [route(model, key_command=["/bin/echo", "token-of-the-platform"])])
        assert (credential_source(saved), next_key(saved, model)) == ("keyring", CANARY_KEY)
        assert saved.json("models", "forget") == {"forgotten": True, "remaining": "identity"}
        assert next_key(saved, model) == "token-of-the-platform"

    def test_there_must_be_a_key_to_save(self, study, keyring):
        result = study.run("--json", *REMEMBER, status=None)
        assert result.json["error"]["code"].startswith("HW-CREDENTIAL-")
        assert STANFORD_VARIABLE in result.json["error"]["hint"]
        assert keyring.items == {}

    def test_it_is_taken_out_of_an_output_that_comes_before_its_first_use(self, saved, model):
        propose(saved, model, terminal("cat notes.txt"))
        saved.run("stop")
        write(saved, "notes.txt", CANARY_KEY)
        assert "[key removed]" in allow(saved, model)[0].told

    def test_an_action_cannot_reach_the_keyring(self, saved, bus):
        reach = ["python3", "-c", "import socket as s, sys; s.socket(1).connect(sys.argv[1])"]
        assert "Error" in saved.run("sandbox", "run", "--", *reach, bus.socket, status=1).stderr
        assert dbus.VARIABLE not in saved.run("sandbox", "run", "env").stdout


class TestAskedOnlyWhenNeeded:
    def test_not_when_no_key_was_saved(self, keyring, study, model):
        assert_keyless(study, model)
        assert next_key(study, model, env=WITH_KEY) == CANARY_KEY
        for command in (["doctor"], ["models", "list"], ["models", "forget"]):
            study.run(*command, env=WITH_KEY)
        assert keyring.calls == []

    def test_not_to_show_the_project(self, saved, model, keyring):
        for command in (["doctor"], ["models", "list"], ["status"], ["sandbox", "show"]):
            saved.run(*command)
        Gateway(saved).json("GET", "/api/project")
        assert keyring.calls == []
        assert next_key(saved, model) == CANARY_KEY
        assert keyring.calls

    def test_not_when_an_earlier_source_has_a_key(self, saved, model, keyring):
        file = write(saved, saved.root / "secrets" / "key", "sk-from-the-file")
        set_routes(saved, [route(model, key_file=file)])
        assert next_key(saved, model) == "sk-from-the-file"
        set_routes(saved, [route(model)])
        assert next_key(saved, model, env={STANFORD_VARIABLE: "sk-variable"}) == "sk-variable"
        assert keyring.calls == []


class TestNoKeyring:
    @pytest.mark.parametrize("absent", ["service", "bus"])
    def test_an_absent_one_is_reported_and_no_file_stands_in(self, fresh, model, bus, absent):
        if absent == "bus":
            fresh.env[dbus.VARIABLE] = f"unix:path={fresh.root}/no-bus"
        refuse_to_save(connect_named(fresh, model))
        assert_not_saved(fresh, model)
        assert next_key(fresh, model, env=WITH_KEY) == CANARY_KEY

    @pytest.mark.parametrize("fault", ["forgets", "garbles", "locked"])
    def test_one_that_does_not_keep_the_key_is_found_out(self, study, model, keyring, fault):
        keyring.fault = fault
        error = refuse_to_save(study)
        assert ("locked" in error["message"]) == (fault == "locked")
        assert_not_saved(study, model)
        assert keyring.items == {}

    def test_one_that_hangs_is_given_up_on_and_holds_nothing_else_up(self, saved, model, keyring):
        keyring.fault = "hangs"
        start = time.monotonic()
        turn = saved.start("--json", "--prompt", "Go.")
        wait_until(lambda: keyring.calls)
        assert saved.json("status")["status"] == "running"
        assert credential_source(saved) == "keyring"
        assert turn.poll() is None
        assert finish(turn, status=1).json["error"]["code"] == KEYRING_FAULT
        assert 9 < time.monotonic() - start < 20
        assert model.requests == []

    def test_a_pause_does_not_wait_for_one_that_hangs(self, saved, keyring):
        keyring.fault = "hangs"
        turn = saved.start("--json", "--prompt", "Go.")
        wait_until(lambda: keyring.calls)
        assert saved.json("pause", timeout=8)["status"] == "paused"
        assert finish(turn).json["status"] == "paused"
        assert saved.json("stop", timeout=8)["stopped"]

    def test_one_that_was_locked_since_works_again_once_unlocked(self, saved, model, keyring):
        keyring.fault = "locked"
        assert "locked" in failed_turn(saved, KEYRING_FAULT)["message"]
        assert model.requests == []
        keyring.fault = None
        assert next_key(saved, model) == CANARY_KEY

    def test_a_save_that_fails_does_not_lose_track_of_the_last(self, saved, keyring):
        keyring.fault = "locked"
        refuse_to_save(saved, env={STANFORD_VARIABLE: "sk-the-next-key"})
        keyring.fault = None
        saved.run("models", "forget")
        assert keyring.items == {}

    def test_forget_does_not_claim_what_a_locked_one_kept(self, saved, model, keyring):
        keyring.fault = "locked"
        saved.refused(KEYRING_FAULT, "models", "forget", status=1)
        assert keyring.secrets == [CANARY_KEY]
        keyring.fault = None
        assert_keyless(saved, model)
        assert saved.json("models", "forget")["forgotten"]
        assert keyring.items == {}


class TestWhereItIsNotAllowed:
    def test_a_custom_key_is_never_saved(self, keyring, heartwood, model):
        command = ["models", "connect", "custom", "scripted", "--base-url", model.url]
        refuse_to_save(heartwood, *command, "--remember-credential", env={KEY_VARIABLE: CANARY_KEY})
        choice = {"source": "custom", "id": "scripted", "base_url": model.url}
        body = {"model": choice, "key": CANARY_KEY, "remember": True}
        response = Gateway(heartwood).request("POST", "/api/project/setup", body)
        assert response.json["error"]["code"] == KEYRING_FAULT
        assert keyring.calls == []
        assert places_holding(heartwood, CANARY_KEY) == []
        assert next_key(heartwood, model) is None

    @pytest.mark.parametrize(
        ("rules", "env"),
        [
            ({"keyring": False}, {}),
            ({"platform": "terra"}, {"HEARTWOOD_PLATFORM": "generic"}),
            ({}, {"GOOGLE_PROJECT": "p"}),
            ({}, {"SLURM_CLUSTER_NAME": "carina"}),
        ],
        ids=["policy", "pinned-terra", "terra", "carina"],
    )
    def test_the_deployment_can_have_none(self, fresh, model, keyring, rules, env):
        fresh.env |= env
        set_routes(fresh, [route(model)], **rules)
        fresh.run(*setup_flags())
        refuse_to_save(fresh)
        assert keyring.calls == []

    def test_a_key_saved_earlier_is_unused_but_can_be_forgotten(self, saved, model, keyring):
        set_routes(saved, [route(model)], keyring=False)
        assert_keyless(saved, model)
        assert keyring.calls == []
        assert saved.json("models", "forget")["forgotten"]
        assert keyring.items == {}
