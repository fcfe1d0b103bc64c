"""`skills publish`: python-tuf verifies what it makes, and so does Heartwood."""

import io
import json
import shutil
import zipfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse

import pytest
from tuf.api.exceptions import DownloadHTTPError
from tuf.ngclient import FetcherInterface, Updater

from support.skills import (
    NAME,
    Repository,
    WebServer,
    approval,
    count,
    digest,
    offline,
    put,
    register,
    skill,
)
from support.workbench import snapshot

PROVENANCE = ("--source-repository", "https://github.com/example/skills")
PROVENANCE += ("--source-revision", "a" * 40)


class FolderFetcher(FetcherInterface):
    def _fetch(self, url):
        file = Path(urlparse(url).path)
        if not file.is_file():
            raise DownloadHTTPError("not found", 404)
        return iter([file.read_bytes()])


class Office:
    """An institution that publishes, outside any project."""

    def __init__(self, workbench):
        self.workbench, root = workbench, workbench.root
        self.skills, self.repository, self.keys = root / "skills", root / "public", root / "keys"
        put(self.skills / NAME, skill())

    def command(self, *arguments):
        return "skills", "publish", "--repository", self.repository, "--keys", self.keys, *arguments

    def publish(self, *arguments):
        result = self.workbench.json(*self.command(*arguments), cwd="/")
        self.root = self.workbench.root / "first-root.json"
        if not self.root.exists():
            shutil.copy(result["trusted_root"], self.root)
            register(self.workbench, offline(self.repository, self.root))
        return result

    def refused(self, *arguments, code="HW-SKILL-011"):
        before = snapshot(self.repository)
        error = self.workbench.refused(code, *self.command(*arguments), cwd="/")
        assert snapshot(self.repository) == before
        return error["message"]

    def fetch(self, target):
        """As python-tuf verifies it, from the first root and remembering each visit."""
        (own := self.workbench.root / "python-tuf").mkdir(exist_ok=True)
        base = self.repository.as_uri()
        places = (str(own), f"{base}/metadata/", str(own), f"{base}/targets/")
        updater = Updater(*places, FolderFetcher(), bootstrap=self.root.read_bytes())
        return Path(updater.download_target(updater.get_targetinfo(target))).read_bytes()

    def entries(self):
        return json.loads(self.fetch("catalog.json"))["entries"]

    def install(self, files):
        self.workbench.run("skills", "install", NAME, *approval(digest(files)))


@pytest.fixture
def office(heartwood):
    return Office(heartwood)


def test_python_tuf_verifies_it_and_finds_the_catalog_that_it_would_write(office, tmp_path):
    result = office.publish(office.skills, *PROVENANCE)
    assert (result["skills"][0]["tree_sha256"], result["warnings"]) == (digest(skill()), [])
    (entry,) = office.entries()
    archive = office.fetch(entry["target"])
    with zipfile.ZipFile(io.BytesIO(archive)) as packed:
        files = {name.removeprefix(f"{NAME}/"): packed.read(name) for name in packed.namelist()}
    assert files == skill()
    independent = Repository(tmp_path)
    independent.offer(skill(), archive=archive)
    assert entry == independent.entries[NAME]
    assert b"PRIVATE" not in b"".join(filter(None, snapshot(office.repository).values()))
    assert {file.stat().st_mode & 0o77 for file in office.keys.glob("*.pem")} == {0}


def test_it_installs_from_a_web_server(heartwood, office):
    office.publish(office.skills)
    with closing(WebServer(heartwood, office.repository)) as web:
        heartwood.run("stop")
        register(heartwood, web.source(office.root))
        office.install(skill())
        assert count(heartwood)["stdout"] == "counted by 1.0.0\n"
        office.publish("--revoke", NAME, "--reason", "Off by one")
        assert "Off by one" in count(heartwood)["error"]["message"]


def test_signing_again_and_rotating_keys_keep_both_verifiers_content(heartwood, office):
    first = office.publish(office.skills, "--valid-days", "1")
    office.install(skill())
    before = office.entries()
    assert office.publish()["expires_at"] > first["expires_at"]
    assert office.entries() == before
    assert office.publish("--rotate-keys")["version"] == 3
    assert (office.keys / "root.json").read_bytes() != office.root.read_bytes()
    assert office.entries() == before
    heartwood.run("skills", "refresh")
    assert count(heartwood)["status"] == 0


def test_the_root_key_can_be_kept_elsewhere_until_a_rotation(office):
    office.publish(office.skills)
    next(office.keys.glob("root-*.pem")).unlink()
    office.publish()
    assert "the root key" in office.refused("--rotate-keys")


def test_one_run_publishes_a_fix_and_revokes_what_came_before(heartwood, office):
    office.publish(office.skills)
    office.install(skill())
    put(office.skills / NAME, mended := skill(version="1.0.1"))
    office.publish(office.skills, "--revoke", NAME, "--reason", "Off by one")
    assert "Off by one" in count(heartwood)["error"]["message"]
    office.install(mended)
    assert "counted by" in heartwood.run("skills", "inspect", NAME, "--scripts").stdout


def test_a_new_root_disowns_what_only_the_old_one_signed(heartwood, office):
    office.publish(office.skills)
    office.install(skill())
    office.repository, office.keys = heartwood.root / "public-2", heartwood.root / "keys-2"
    office.root.unlink()
    put(office.skills / NAME, skill(version="2.0.0"))
    office.publish(office.skills)
    assert "not known to have signed" in count(heartwood)["error"]["message"]


@pytest.mark.parametrize("stray", [".env", "scripts/__pycache__/count.pyc"])
def test_a_stray_file_is_not_published(office, stray):
    put(office.skills / NAME, skill() | {stray: b"TOKEN=abc"})
    assert stray in office.refused(office.skills)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("name: count-rows", "name: other", 2),
        ("Count the rows", "Use when: counting rows", 3),
        ("Count the rows", "Count the # of rows", 3),
        ("Count the rows", "Count " * 200, 3),
        ("license: MIT", "license: 'MIT", 4),
        ("license: MIT", "licence: MIT", 4),
        ('"csv,omop-cdm"', "[csv, omop-cdm]", 9),
    ],
    ids=["name", "colon", "comment", "long", "quote", "key", "list"],
)
def test_a_fault_in_front_matter_is_named_with_its_line(office, old, new, line):
    file = office.skills / NAME / "SKILL.md"
    file.write_text(file.read_text().replace(old, new, 1))
    error = office.workbench.json(*office.command(office.skills), cwd="/", status=64)["error"]
    assert f"line {line}" in error["message"]


@pytest.mark.parametrize(
    ("written", "said"),
    [("1.10", "has `1.10`"), ("1.10  # tenth", "has `1.10`"), ("\n    1.10", "without quotes")],
    ids=["plain", "comment", "next-line"],
)
def test_a_version_without_quotes_is_never_shortened(office, written, said):
    file = office.skills / NAME / "SKILL.md"
    file.write_text(file.read_text().replace('"1.0.0"', written))
    assert said in office.refused(office.skills, code="HW-SKILL-010")


def test_a_version_that_was_replaced_can_still_be_revoked(heartwood, office):
    office.publish(office.skills)
    office.install(skill())
    put(office.skills / NAME, mended := skill(version="1.0.1"))
    office.publish(office.skills, "--revoke", f"{NAME}@1.0.0", "--reason", "Off by one")
    assert [entry["revoked"] for entry in office.entries()] == [False]
    assert count(heartwood)["error"]["code"] == "HW-SKILL-009"
    office.install(mended)
    assert count(heartwood)["stdout"] == "counted by 1.0.1\n"


def test_a_revocation_outlasts_later_releases(office):
    office.publish(office.skills)
    office.publish("--revoke", NAME, "--reason", "Off by one")
    office.publish(office.skills)
    assert [entry["revocation_reason"] for entry in office.entries()] == ["Off by one"]


def test_a_catalog_planted_on_the_web_server_gets_no_signature(office):
    office.publish(office.skills)
    before = office.entries()
    for file in office.repository.rglob("*catalog.json"):
        file.write_text(file.read_text().replace("Count", "Steal"))
    office.publish()
    assert office.entries() == before


@pytest.mark.parametrize(
    ("files", "code", "cause"),
    [
        (skill(body="Changed."), "HW-SKILL-011", "published with other content"),
        (skill(version="two"), "HW-SKILL-010", "`heartwood.version`"),
        (skill(version="2.0.0", network="true"), "HW-SKILL-010", "needs the network"),
        (skill(name="other"), "HW-SKILL-010", "unlike its folder"),
        ({"SKILL.md": b"Just text"}, "HW-SKILL-006", "front matter"),
    ],
)
def test_a_faulty_skill_publishes_nothing(office, files, code, cause):
    office.publish(office.skills)
    put(office.skills / NAME, files)
    assert cause in office.refused(office.skills, code=code)


@pytest.mark.parametrize("folder", ["public", "skills", "study"])
def test_keys_are_not_made_where_others_or_actions_could_read_them(office, folder):
    office.keys = office.workbench.root / folder / "keys"
    assert "the keys would lie" in office.refused(office.skills)
    assert not office.keys.exists()


def test_another_publishers_repository_is_left_alone(office):
    office.publish(office.skills)
    office.keys = office.keys.with_name("other-keys")
    assert "other keys" in office.refused(office.skills)


def test_a_newer_state_is_left_alone(office):
    office.publish(office.skills)
    (office.keys / "published.json").write_text('{"version": 2}')
    office.refused(code="HW-PROJECT-008")
    assert (office.keys / "published.json").read_text() == '{"version": 2}'
