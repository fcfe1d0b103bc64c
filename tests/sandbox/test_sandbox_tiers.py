"""Which tier each kind of host gets, and that nothing outlives the processes that guard it."""

import os
import signal
from pathlib import Path

import pytest

from support.confined import HOSTS, KINDS, USERS, confined, on
from support.model import say, terminal
from support.turns import propose
from support.workbench import finish, is_alive, wait_until

UNUSED_MODEL = "http://127.0.0.1:9/v1"
PROPERTIES = {
    "no-reads-outside",
    "no-writes-outside",
    "no-metadata-changes-outside",
    "state-unreadable",
    "state-unwritable",
    "no-tcp",
    "no-udp",
    "no-foreign-sockets",
    "no-abstract-sockets",
    "no-reading-other-processes",
    "no-signalling-other-processes",
}
# A child, one in another session, an orphan that ignores signals, and the shell itself.
TREE = "sleep 300 & setsid sleep 300 & (trap '' HUP TERM; setsid sleep 300 &); exec sleep 300"


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("host", KINDS)
def test_check_reports_the_best_tier_that_the_host_allows(fresh, host, user):
    _, denied, tier = KINDS[host]
    is_confined = tier != "none"
    report = fresh.json("sandbox", "check", status=0 if is_confined else 65, **on(host))
    assert report["tier"] == tier
    enforced = {entry["name"]: entry["enforced"] for entry in report["properties"]}
    assert enforced == dict.fromkeys(PROPERTIES, is_confined)
    assert (report["error"] or {}).get("code") == (None if is_confined else "HW-SANDBOX-001")
    assert bool(report["obstacles"]) == bool(denied)


@pytest.mark.parametrize("host", ["no-netns", "no-listener"])
def test_a_host_that_lacks_one_feature_still_confines_commands(fresh, host):
    fresh.setup(UNUSED_MODEL, **on(host))
    script = "touch inside ../outside .heartwood/planted"
    made = [fresh.project / "inside", fresh.root / "outside", fresh.state / "planted"]
    confined(fresh, host, "sh", "-c", script, status=1)
    assert [path.exists() for path in made] == [True, False, False]
    confined(fresh, "none", "sh", "-c", script)
    assert [path.exists() for path in made] == [True, True, True]


@pytest.mark.parametrize(
    ("host", "asked"),
    [("terra", "namespaces"), ("no-listener", "supervised"), ("nothing", "supervised")],
)
def test_a_tier_that_was_asked_for_and_cannot_work_is_an_error(fresh, model, host, asked):
    fresh.setup(model.url, **on(host))
    fresh.run("stop")
    demanding = on(host, HEARTWOOD_SANDBOX=asked)
    for command in (
        ["sandbox", "check"],
        ["sandbox", "run", "--", "touch", "ran"],
        ["--prompt", "Go."],
    ):
        assert asked in fresh.refused("HW-SANDBOX-001", *command, status=65, **demanding)["message"]
    assert not (fresh.project / "ran").exists()


def test_a_misspelled_tier_is_an_error(heartwood):
    misspelled = on("none", HEARTWOOD_SANDBOX="supervisd")
    result = heartwood.run("sandbox", "run", "--", "touch", "ran", status=2, **misspelled)
    assert "supervisd" in result.stderr
    assert not (heartwood.project / "ran").exists()


def test_where_no_tier_works_a_command_runs_only_if_that_is_asked_for(fresh):
    fresh.setup(UNUSED_MODEL, **on("nothing"))
    assert "HW-SANDBOX-001" in confined(fresh, "nothing", "touch", "ran", status=65).stderr
    assert not (fresh.project / "ran").exists()
    unconfined = on("nothing", HEARTWOOD_SANDBOX="none")
    assert "unsandboxed" in fresh.run("sandbox", "run", "--", "touch", "ran", **unconfined).stderr
    assert (fresh.project / "ran").exists()


def descendants(pid):
    """Each with its name, and parents before their children."""
    family = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = stat.read_text().partition("(")[2].rpartition(")")
        except OSError:
            continue
        family.setdefault(int(rest.split()[1]), []).append((int(stat.parent.name), name))
    found = list(family.get(pid, []))
    for child, _ in found:
        found.extend(family.get(child, []))
    return found


@pytest.mark.parametrize("victim", ["service", "warden", "keeper"])
@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("host", HOSTS)
def test_nothing_outlives_a_killed_guardian(fresh, model, host, user, victim):
    fresh.setup(model.url, **on(host))
    propose(fresh, model, terminal(TREE), **on(host))
    model.script(say("Done."))
    client = fresh.start("--json", "allow", **on(host))
    service = fresh.service_pid(**on(host))

    def whole_tree():
        tree = descendants(service)
        return [name for _, name in tree].count("sleep") == 4 and [pid for pid, _ in tree]

    tree = wait_until(whole_tree)
    try:
        os.kill({"service": service, "warden": tree[0], "keeper": tree[1]}[victim], signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, tree)))
    finally:
        for pid in filter(is_alive, tree):
            os.kill(pid, signal.SIGKILL)
    finish(client, None)


def test_a_project_that_the_sandbox_cannot_enter_is_an_error_and_not_unsandboxed(heartwood):
    if os.geteuid() != 0:
        pytest.skip("NOT TESTED: only root can list a folder that its sandbox cannot")
    heartwood.run("stop")
    heartwood.run("sandbox", "run", "chmod", "300", ".")
    assert (
        "not in this project" in heartwood.refused("HW-SANDBOX-001", "status", status=65)["message"]
    )
    heartwood.project.chmod(0o700)
    assert heartwood.json("status")["sandbox"] != "none"
