"""What a researcher can relax for one project, and how the deployment's policy bounds it."""

import os
import shutil

import pytest

from support.model import terminal
from support.study import BOTH_TIERS, exported, payloads, set_policy, settle, shell, write
from support.turns import act, allow, propose

BAD_POLICY, FORBIDDEN, BAD_PERMISSION = "HW-POLICY-001", "HW-POLICY-002", "HW-SANDBOX-002"
NOTHING = {"inputs": [], "hosts": [], "gpu": False}
AUTOMATIC = "auto-approve-low-risk"


@pytest.fixture(params=BOTH_TIERS)
def study(request, fresh, model):
    return settle(fresh, model, request.param)


@pytest.fixture
def cohort(study):
    return write(study, study.root / "data" / "cohort" / "ages.csv", "40\n").parent


def granted(study, **options):
    shown = study.json("sandbox", "show", **options)
    return {name: shown[name] for name in NOTHING}


def everything(cohort):
    return "--input", cohort, "--host", "data.test", "--gpu"


def changes(study):
    recorded = payloads(exported(study, "--project"), "project.terms_changed")
    return [(change["change"], change["to"]) for change in recorded]


def test_each_change_is_shown_and_audited_without_its_path(study, cohort):
    before = study.json("sandbox", "show")
    assert granted(study) == NOTHING
    after = study.json("sandbox", "allow", *everything(cohort))
    assert after == {**before, "inputs": [str(cohort)], "hosts": ["data.test"], "gpu": True}
    shown = study.run("sandbox", "show").stdout
    assert [word for word in (str(cohort), "data.test", "allowed") if word not in shown] == []
    assert study.json("sandbox", "revoke", *everything(cohort)) == before
    assert changes(study) == [
        (verb, what) for verb in ("allow", "revoke") for what in ("input", "host data.test", "gpu")
    ]
    assert b"cohort" not in exported(study, "--project")
    study.refused(BAD_PERMISSION, "sandbox", "revoke", "--gpu")


def test_an_input_is_readable_only_while_allowed_and_never_writable(study, cohort):
    neighbour = write(study, cohort.parent / "other.csv", "secret")
    read = f"cat {cohort}/ages.csv"
    shell(study, read, status=1)
    study.run("sandbox", "allow", "--input", cohort)
    assert shell(study, read).stdout == "40\n"
    for refused in ("echo >> ages.csv", "touch new", "rm ages.csv", f"cat {neighbour}"):
        assert shell(study, f"cd {cohort}; echo in; {refused}", status=1).stdout == "in\n"
    study.run("sandbox", "revoke", "--input", cohort)
    shell(study, read, status=1)


def test_an_input_in_the_project_cannot_be_changed_or_moved_away(study):
    file = write(study, "data/raw/ages.csv", "40\n")
    study.run("sandbox", "allow", "--input", "data/raw")
    for refused in (f"echo >> {file}", "rm -r data", "mv data/raw moved", "mv data moved"):
        shell(study, refused, status=1)
    assert shell(study, f"cp {file} data/copy; cat data/copy").stdout == "40\n"


def test_an_input_that_became_a_link_grants_nothing_and_can_be_revoked(study, cohort):
    study.run("sandbox", "allow", "--input", cohort)
    cohort.symlink_to(cohort.rename(cohort.with_name("elsewhere")))
    assert granted(study) == NOTHING
    shell(study, f"cat {cohort}/ages.csv", status=1)
    study.run("sandbox", "revoke", "--input", cohort)


def test_an_unfit_input_or_host_is_refused_and_nothing_beside_it_is_granted(study):
    keys = write(study, study.home / ".ssh" / "key", "secret").parent
    other = write(study, study.root / "other" / "results.csv", "")
    (other.parent / ".heartwood").mkdir()
    (study.project / "link").symlink_to(keys)
    os.mkfifo(study.project / "pipe")
    unfit = ["/", "/etc", "/proc", ".", "..", ".heartwood", "missing", "link", "pipe"]
    for path in (*unfit, study.home, keys, other):
        study.refused(BAD_PERMISSION, "sandbox", "allow", "--gpu", "--input", path)
    for host in ("", "*", "*.test", "two words", "me@data.test"):
        study.refused(BAD_PERMISSION, "sandbox", "allow", "--gpu", "--host", host)
    assert (granted(study), changes(study)) == (NOTHING, [])


def test_a_copied_project_brings_no_permission(study, cohort, model):
    study.run("sandbox", "allow", *everything(cohort))
    study.run("actions", "set", AUTOMATIC)
    study.run("stop")
    copy = shutil.copytree(study.project, study.root / "copy")
    study.give_away()
    assert granted(study, cwd=copy) == NOTHING
    study.setup(model.url, cwd=copy)
    assert granted(study, cwd=copy) == NOTHING
    assert study.json("actions", cwd=copy)["mode"] != AUTOMATIC
    shell(study, f"cat {cohort}/ages.csv", cwd=copy, status=1)
    shell(study, f"cat {cohort}/ages.csv")


def test_the_policy_refuses_what_is_beyond_it_and_admits_the_rest(study, cohort):
    set_policy(study, hosts=["*.lab.test"], inputs=[str(cohort)], gpu=False, automation=False)
    (cohort / "up").symlink_to("..")
    for beyond in (
        ("--host", "data.test"),
        ("--host", "files.lab.test:22"),
        ("--input", cohort.parent),
        ("--input", cohort / "up"),
        ("--gpu",),
    ):
        study.refused(FORBIDDEN, "sandbox", "allow", *beyond)
    study.refused(FORBIDDEN, "actions", "set", AUTOMATIC)
    assert changes(study) == []
    study.run("sandbox", "allow", "--host", "files.lab.test", "--input", cohort)
    assert granted(study) == {"inputs": [str(cohort)], "hosts": ["files.lab.test"], "gpu": False}


def test_a_stricter_policy_narrows_what_was_granted_before(study, cohort, model):
    study.run("sandbox", "allow", *everything(cohort))
    assert study.json("actions", "set", AUTOMATIC)["in_force"] == AUTOMATIC
    read = terminal(f"cat {cohort}/ages.csv")
    set_policy(study, automation=False)
    assert act(study, model, read)[-1].state == "succeeded"
    propose(study, model, read)
    set_policy(study, hosts=[], inputs=[], gpu=False, automation=False)
    assert allow(study, model)[-1].state == "failed"
    assert granted(study) == NOTHING
    assert study.json("actions")["in_force"] != AUTOMATIC
    study.run("sandbox", "revoke", *everything(cohort))


@pytest.mark.parametrize(
    ("host", "minimum", "runs"),
    [
        ("namespaces", "namespaces", True),
        ("supervised", "supervised", True),
        ("supervised", "namespaces", False),
        ("terra", "namespaces", False),
        ("none", "supervised", False),
    ],
)
def test_nothing_runs_below_the_minimum_tier(fresh, model, host, minimum, runs):
    study = settle(fresh, model, host)
    propose(study, model, terminal("touch acted"))
    set_policy(study, minimum_tier=minimum)
    if runs:
        shell(study, "touch ran")
        allow(study, model)
    else:
        study.refused(FORBIDDEN, "sandbox", "run", "touch", "ran")
        assert FORBIDDEN in allow(study, model)[0].told
        study.refused(FORBIDDEN, "--prompt", "Go ahead.")
    assert [(study.project / name).exists() for name in ("ran", "acted")] == [runs, runs]


def test_a_policy_that_cannot_be_read_stops_all_work(study):
    file = set_policy(study)
    shell(study, "true")
    for text in ("version = ", "version = 2", "version = 1\n[sandbox]\ngpus = false", "", None):
        file.unlink() if text is None else file.write_text(text)
        study.refused(BAD_POLICY, "sandbox", "run", "true")
        study.refused(BAD_POLICY, "sandbox", "allow", "--gpu")
        study.refused(BAD_POLICY, "--prompt", "Go ahead.")


@pytest.mark.parametrize("name", ["study/policy.toml", "inward", "study/outward", "through"])
def test_a_policy_that_an_action_could_change_is_refused(heartwood, name):
    inside = write(heartwood, "policy.toml", "version = 1")
    (heartwood.root / "inward").symlink_to(inside)
    (heartwood.project / "outward").symlink_to(set_policy(heartwood))
    (heartwood.root / "through").symlink_to(heartwood.project / "outward")
    env = {"HEARTWOOD_POLICY": str(heartwood.root / name)}
    heartwood.refused(BAD_POLICY, "sandbox", "run", "true", env=env)
