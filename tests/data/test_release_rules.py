"""What a release takes: the project's rule, a reason, and a second checker."""

import base64
import json
import os
import subprocess
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support.data import COUNT_BY_SITE, declare, kinds, on_real_data, reviewed, stand_in
from support.research import skip_loudly
from support.study import exported, payloads, write
from support.workbench import Workbench

REASON = "The data office agreed <b>on Monday</b>"
NEEDS_REASON, NEEDS_CHECK, BAD_CHECK = "HW-DATA-010", "HW-DATA-011", "HW-DATA-012"


def count_by_site(workbench):
    """Returns the command that releases the table, in which one site has seven people."""
    declare(workbench)
    write(workbench, "count.py", COUNT_BY_SITE)
    run = on_real_data(workbench, "python3 count.py")
    return ("data", "release", run["id"], "--sha256", run["outputs"][0]["sha256"])


def set_policy(text, *workbenches):
    for workbench in workbenches:
        file = write(workbench, workbench.root / "policy.toml", f"version = 1\n{text}")
        workbench.env["HEARTWOOD_POLICY"] = str(file)


def test_a_finding_takes_a_reason_which_why_shows_and_the_export_does_not(heartwood):
    release = count_by_site(heartwood)
    for given in ((), ("--reason", "  ")):
        heartwood.refused(NEEDS_REASON, *release, *given, status=65)
    heartwood.refused("HW-SESSION-001", *release, "--reason", "x" * 2001)
    assert not (heartwood.project / "released").exists()

    heartwood.run(*release, "--reason", REASON)
    assert REASON in heartwood.run("why", "released/sites.csv").stdout
    assert heartwood.json("why", "released/sites.csv")["release"]["reason"] == REASON
    export = exported(heartwood, "--project")
    assert payloads(export, "data.released")[0]["verdict"] == "findings"
    assert b"Monday" not in export


def test_the_project_s_rule_governs_checks_and_releases(heartwood):
    release = count_by_site(heartwood)
    assert heartwood.json("data", "rule") == {"rule": "all-of-us", "is_pinned": False}
    heartwood.run("data", "rule", "strict", status=2)
    heartwood.run("data", "rule", "5")
    heartwood.run("stop")
    assert reviewed(heartwood)["sites.csv"]["verdict"] == "clear"
    assert heartwood.json("data", "check", write(heartwood, "t.csv", "g,n\na,7"))["rule"] == "5"
    assert payloads(exported(heartwood, "--project"), "data.rule_chosen")[0]["rule"] == "5"

    heartwood.run("data", "rule", "cms")
    heartwood.refused(NEEDS_REASON, *release, "--rule", "5", status=65)
    heartwood.run(*release, "--rule", "5", "--reason", REASON)
    assert "under the rule 5" in heartwood.run("why", "released/sites.csv").stdout


def test_the_policy_pins_the_rule(fresh, model):
    set_policy("[data]\nrule = 11", fresh)
    fresh.setup(model.url)
    release = count_by_site(fresh)
    assert fresh.json("data", "rule") == {"rule": "11", "is_pinned": True}
    fresh.refused("HW-POLICY-002", "data", "rule", "5")
    fresh.refused("HW-POLICY-002", *release, "--rule", "5", "--reason", REASON)
    assert kinds(reviewed(fresh, "--rule", "11")["sites.csv"]) == ["small-count"]


@pytest.mark.parametrize(("rule", "kept"), [("all-of-us", 2), ("50", 1)])
def test_the_rule_s_threshold_governs_a_stand_in_s_levels(heartwood, rule, kept):
    heartwood.run("data", "rule", rule)
    declare(heartwood, "data", "--keep-levels", "site")
    found = stand_in(heartwood)
    assert sum(site in found for site in (b"Zzyzx-West", b"Zzyzx-East", b"Zzyzx-North")) == kept


def test_under_a_stricter_rule_no_action_finds_the_old_stand_in(heartwood):
    declare(heartwood, "data", "--keep-levels", "site")
    assert b"Zzyzx-East" in stand_in(heartwood)
    assert "heartwood data add cohort data" in heartwood.run("data", "rule", "50").stderr
    assert (
        "No such file" in heartwood.run("sandbox", "run", "cat", "data/person.csv", status=1).stderr
    )
    declare(heartwood, "data", "--keep-levels", "site")
    assert b"Zzyzx-East" not in stand_in(heartwood)


class Office:
    """A researcher, and a checker with an account of their own."""

    def __init__(self, researcher, checker, model):
        self.researcher, self.checker = researcher, checker
        self.keys = {name: Ed25519PrivateKey.generate() for name in ("nobody", "root", "stranger")}
        self.reviews = researcher.root / "reviews"
        self.reviews.mkdir()
        os.chown(self.reviews, 0, checker.user)
        self.reviews.chmod(0o2770)
        researcher.root.chmod(0o711)
        policy = f'[data.second_check]\nfolder = "{self.reviews}"\n'
        for name in ("nobody", "root"):
            public = (
                self.keys[name]
                .public_key()
                .public_bytes(
                    serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
                )
            )
            policy += f'[[data.second_check.checkers]]\nuser = "{name}"\n'
            policy += f"key = {json.dumps(public.decode())}\n"
        set_policy(policy, researcher, checker)
        researcher.setup(model.url)
        self.release = (*count_by_site(researcher), "--reason", REASON)
        self.asked = researcher.refused(NEEDS_CHECK, *self.release)
        (self.folder,) = self.reviews.iterdir()

    def countersign(self, workbench, key):
        pem = self.keys[key].private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        file = write(workbench, workbench.home / "key.pem", pem.decode())
        file.chmod(0o600)
        return ("data", "countersign", self.folder, "--key", file)

    def sign(self):
        command = self.countersign(self.checker, "nobody")
        return self.checker.json(*command, "--sha256", self.checker.json(*command)["sha256"])

    def assert_waits(self, code=NEEDS_CHECK, status=64):
        self.researcher.refused(code, *self.release, status=status)
        assert not (self.researcher.project / "released").exists()


@pytest.fixture
def office(fresh, model):
    if os.geteuid() != 0:
        skip_loudly("a second checker needs a second account, which only root can act as")
    with closing(Workbench(unprivileged=True)) as checker:
        yield Office(fresh, checker, model)


def test_nothing_is_released_until_a_checker_has_seen_the_review_and_signed(office):
    researcher = office.researcher
    assert office.asked["message"].endswith("nobody")
    assert str(office.folder) in office.asked["hint"]
    shown = office.checker.run(*office.countersign(office.checker, "nobody")).stdout
    for part in ("North,7", "a small count", "collections.Counter", REASON, "Nothing was signed"):
        assert part in shown
    office.assert_waits()
    outsider = {"user": 1, "group": 1, "extra_groups": [], "capture_output": True}
    assert subprocess.run(["ls", office.folder], **outsider).returncode != 0
    assert researcher.run("sandbox", "run", "--", "ls", office.folder, status=None).status != 0

    check = office.sign()
    researcher.run(*office.release)
    assert "signed by nobody" in researcher.run("why", "released/sites.csv").stdout
    recorded = payloads(exported(researcher, "--project"), "data.released")[0]["second_check"]
    assert (recorded["checker"], recorded["review_sha256"]) == ("nobody", check["review"])
    office.keys["nobody"].public_key().verify(
        base64.b64decode(recorded["signature"]),
        f"heartwood second check 1\n{check['review']}\n".encode(),
    )


def test_only_another_registered_person_can_sign(office):
    digest = office.checker.json(*office.countersign(office.checker, "nobody"))["sha256"]
    for who, key, confirmed in [
        (office.researcher, "root", digest),
        (office.researcher, "nobody", digest),
        (office.checker, "root", digest),
        (office.checker, "stranger", digest),
        (office.checker, "nobody", "0" * 64),
    ]:
        who.refused(BAD_CHECK, *office.countersign(who, key), "--sha256", confirmed, status=65)
    office.assert_waits()


def test_a_signature_covers_one_review_as_it_was(office):
    office.sign()
    copy = reviewed(office.researcher)["sites.csv"]["suppressed"]["sha256"]
    office.researcher.refused(NEEDS_CHECK, *office.release[:4], copy)

    (code,), (signature,) = office.folder.glob("code/*"), office.folder.glob("*.signature")
    code.write_text("print('Something harmless')")
    office.assert_waits(BAD_CHECK, status=65)
    code.write_text(COUNT_BY_SITE)
    signed = json.loads(signature.read_text())
    signature.write_text(json.dumps(signed | {"signature": base64.b64encode(bytes(64)).decode()}))
    office.assert_waits()
    signature.write_text(json.dumps(signed))
    office.researcher.run(*office.release)


@pytest.mark.parametrize("checkers", ["[]", '[{user = "ada", key = "ssh-ed25519 AAAA"}]'])
def test_a_policy_with_no_usable_checker_lets_nothing_out(fresh, model, checkers):
    set_policy(f'[data.second_check]\nfolder = "{fresh.home}"\ncheckers = {checkers}', fresh)
    fresh.setup(model.url)
    fresh.refused("HW-POLICY-001", *count_by_site(fresh), "--reason", REASON)
