"""What holds without OpenHands installed. `live/` has the tests with the SDK."""

import importlib.metadata

import pytest

from support.data import declare
from support.model import say
from support.study import write
from support.workbench import INSTALLED

SUBSCRIPTION = ("models", "connect", "openai-subscription", "gpt-5.5")


def with_policy(workbench, text):
    policy = write(workbench, workbench.root / "policy.toml", f"version = 1\n{text}")
    workbench.env["HEARTWOOD_POLICY"] = str(policy)


def test_the_default_install_has_no_openhands(heartwood):
    assert not any("openhands" in needed for needed in importlib.metadata.requires("heartwood"))
    listed = heartwood.json("engine", "list")
    assert (listed["engine"], [each["installed"] for each in listed["engines"]]) == (
        "native",
        [True, False],
    )
    assert (
        "engine install" in heartwood.refused("HW-ENGINE-001", "engine", "use", "openhands")["hint"]
    )


def test_without_python_312_the_install_says_so_and_leaves_nothing(fresh):
    fresh.executable = write(fresh, fresh.root / "bin/heartwood", "")
    fresh.executable.write_bytes(INSTALLED.read_bytes())
    fresh.executable.chmod(0o755)
    result = fresh.run("engine", "install", "openhands", env={"PATH": "/nowhere"}, status=1)
    assert "OpenHands needs Python 3.12" in result.stderr
    assert list(fresh.home.rglob("openhands-*")) == []


def test_a_policy_can_require_an_engine_for_every_session(heartwood, model):
    model.script(say("Hello."))
    assert heartwood.ask()["engine"] == "native"
    with_policy(heartwood, 'engine = "openhands"')
    heartwood.run("engine", "use", "native", status=64)
    assert "native engine" in heartwood.ask(status=1)["error"]["message"]
    assert (
        heartwood.ask("Hello.", "--session-id", "new", status=1)["error"]["code"] == "HW-ENGINE-001"
    )
    heartwood.refused("HW-ENGINE-001", "doctor", status=None)
    assert len(model.requests) == 1


def test_a_chatgpt_account_is_never_approved_for_controlled_data(heartwood, nothing_leaves):
    declare(heartwood)
    assert "engine install" in heartwood.json(*SUBSCRIPTION)["warnings"][-1]
    assert "not signed in" in heartwood.ask(status=1)["error"]["message"]
    assert "controlled data" in heartwood.run("data", "approve-route", "--yes", status=64).stderr
    heartwood.refused("HW-ENGINE-001", "models", "sign-in")
    with_policy(
        heartwood, '[[models.routes]]\nsource = "openai-subscription"\ncontrolled_data = true'
    )
    assert "never suits" in heartwood.run("models", "list", status=64).stderr


@pytest.mark.parametrize(("platform", "status"), [("carina", 64), ("terra", 0)])
def test_carinas_policy_excludes_it(fresh, platform, status):
    with_policy(fresh, f'platform = "{platform}"')
    fresh.run("setup", "--yes")
    fresh.run(*SUBSCRIPTION, status=status)


def test_forget_signs_out_only_a_project_that_signs_in(heartwood):
    credential = write(heartwood, heartwood.home / ".openhands/auth/openai_oauth.json", "{}")
    heartwood.run("models", "forget")
    assert credential.exists()
    heartwood.run(*SUBSCRIPTION[:-1], "gpt-2", status=64)
    heartwood.run(*SUBSCRIPTION)
    assert heartwood.json("doctor", status=None)["credential_source"] == "sign-in"
    heartwood.run("sandbox", "run", "--", "cat", credential, status=1)
    assert (heartwood.json("models", "forget")["forgotten"], credential.exists()) == (True, False)
