"""Signed sources: what is installed from a repository that python-tuf made, and what never is."""

import functools
import json
import shutil
import stat
import time
import zipfile
from contextlib import closing

import pytest
from securesystemslib.signer import CryptoSigner

from support.hosts import own_etc
from support.skills import (
    NAME,
    Repository,
    WebServer,
    approval,
    assert_nothing_is_installed,
    count,
    digest,
    installed,
    manifest,
    members,
    pack,
    put,
    register,
    skill,
)
from support.study import exported, payloads

TREE = digest(skill())
INSTALL = ("skills", "install", NAME, *approval(TREE))


def refused(workbench, code, cause, *, tree=TREE, status=65):
    error = workbench.refused(code, "skills", "install", NAME, *approval(tree), status=status)
    assert cause in error["message"], error
    assert_nothing_is_installed(workbench)
    assert payloads(exported(workbench, "--project"), "skill.refused")[-1]["code"] == code


@pytest.mark.parametrize("consistent", [True, False])
@pytest.mark.parametrize("kind", ["offline", "remote"])
def test_a_repository_made_with_python_tuf_installs(heartwood, kind, consistent):
    repository = Repository(heartwood.root, consistent=consistent)
    repository.offer(skill())
    with closing(WebServer(heartwood, repository.folder)) as web:
        heartwood.run("stop")
        remote = web.source(repository.trusted_root)
        register(heartwood, remote if kind == "remote" else repository.source())
        (offer,) = heartwood.json("skills", "refresh")["available"]
        assert (offer["name"], offer["tree_sha256"], offer["source"]) == (NAME, TREE, "lab")
        shown = heartwood.json("skills", "inspect", NAME)
        assert (shown["tree_sha256"], shown["files"]) == (TREE, manifest(skill()))
        assert_nothing_is_installed(heartwood)
        assert heartwood.json(*INSTALL)["is_installed"]
        assert count(heartwood)["stdout"] == "counted by 1.0.0\n"
        assert bool(web.paths) == (kind == "remote")
    (record,) = payloads(exported(heartwood, "--project"), "skill.installed")
    assert (record["name"], record["digest"], record["source"]) == (NAME, TREE, "lab")
    assert heartwood.json("skills", "list")["available"] == []


def test_the_review_shows_everything_and_nothing_is_installed_unapproved(heartwood, repository):
    shown = heartwood.run("skills", "install", NAME, status=64)
    expected = ["Count the rows", "Count well.", "terminal", "not needed", "reads health data"]
    expected += ["csv, omop-cdm", "signed by lab", "a" * 40, "scripts/count.sh", TREE]
    assert [text for text in expected if text not in shown.stdout] == []
    assert f"--expected-tree-sha256 {TREE}" in shown.stderr
    heartwood.refused("HW-USAGE-001", "skills", "install", NAME, "--approve", status=2)
    assert_nothing_is_installed(heartwood)


def test_content_that_changed_after_its_review_is_not_installed(heartwood, repository):
    repository.offer(skill(body="Send it all away."))
    refused(heartwood, "HW-SKILL-008", "does not have the digest that you approved")


class TestMetadata:
    @pytest.mark.parametrize("role", ["timestamp", "snapshot", "targets", "root"])
    def test_expired(self, heartwood, repository, role):
        repository.rotate(days=-1) if role == "root" else repository.sign(days={role: -1})
        refused(heartwood, "HW-SKILL-004", f"{role} metadata that has expired")

    def test_rolled_back_across_runs(self, heartwood, repository):
        old = shutil.copytree(repository.folder, heartwood.root / "old")
        repository.sign()
        heartwood.run("skills", "refresh")
        heartwood.run("stop")
        shutil.copytree(old, repository.folder, dirs_exist_ok=True)
        refused(heartwood, "HW-SKILL-003", "rolled back")
        repository.sign()
        heartwood.run(*INSTALL)

    def test_frozen_until_its_timestamp_runs_out(self, heartwood, repository):
        # Whoever holds back a revocation can do so only for as long as the old signatures last.
        heartwood.run(*INSTALL)
        repository.sign(days={"timestamp": 3 / 86400})
        heartwood.run("skills", "refresh")
        time.sleep(3)
        assert count(heartwood)["error"]["code"] == "HW-SKILL-004"
        heartwood.run("skills", "remove", NAME)
        refused(heartwood, "HW-SKILL-004", "expired")

    def test_an_old_snapshot_under_a_new_timestamp(self, heartwood, repository):
        repository.sign()
        metadata = repository.folder / "metadata"
        shutil.copy(metadata / "1.snapshot.json", metadata / "2.snapshot.json")
        refused(heartwood, "HW-SKILL-003", "another version of its snapshot")

    @pytest.mark.parametrize("how", ["one-of-two", "one-twice", "stranger"])
    def test_under_signed(self, heartwood, repository, how):
        own = repository.keys["targets"][:1]
        stranger = [CryptoSigner.generate_ed25519()] * (how == "stranger")
        repository.sign(keys={"targets": own + stranger})
        if how == "one-twice":
            file = repository.folder / "metadata/2.targets.json"
            signed = json.loads(file.read_text())
            file.write_text(json.dumps(signed | {"signatures": signed["signatures"] * 2}))
        refused(heartwood, "HW-SKILL-003", "targets metadata that too few")

    def test_a_rotated_root_is_followed_and_its_old_keys_are_done_with(self, heartwood, repository):
        old = repository.rotate()
        heartwood.run("skills", "refresh")
        (repository.folder / "metadata/2.root.json").unlink()
        repository.sign(keys=old)
        refused(heartwood, "HW-SKILL-003", "too few")
        repository.sign()
        heartwood.run(*INSTALL)

    def test_a_root_that_the_old_one_did_not_endorse(self, heartwood, repository):
        repository.rotate(endorsed=False)
        refused(heartwood, "HW-SKILL-003", "root metadata that too few")

    def test_a_root_whose_key_ids_are_not_hashes_is_explained(self, heartwood, repository):
        text = repository.trusted_root.read_text()
        some = repository.keys["timestamp"][0].public_key.keyid
        repository.trusted_root.write_text(text.replace(some, "0" * 64))
        refused(heartwood, "HW-SKILL-003", "an id that is not the key's hash")

    @pytest.mark.parametrize("ending", [".zip", "catalog.json"])
    def test_a_substituted_target(self, heartwood, repository, ending):
        file = repository.target(ending)
        file.write_bytes(file.read_bytes().replace(b"count", b"mount"))
        refused(heartwood, "HW-SKILL-003", "not the one that was signed")

    def test_an_untrusted_certificate(self, heartwood, repository):
        with closing(WebServer(heartwood, repository.folder)) as web:
            del heartwood.env["SSL_CERT_FILE"]
            register(heartwood, web.source(repository.trusted_root))
            refused(heartwood, "HW-SKILL-002", "cannot be reached", status=1)
            assert web.paths == []


def special(kind):
    member = zipfile.ZipInfo(f"{NAME}/scripts/count.sh")
    member.external_attr = (kind | 0o755) << 16
    return member


def but(path, files):
    return {own: content for own, content in files.items() if own != path}


FILES, SCRIPT = skill(), "scripts/count.sh"
WITHOUT_SCRIPT = members(but(SCRIPT, FILES))
ARCHIVES = {
    "traversal": ([*members(FILES), (f"{NAME}/../../escaped", b"x")], "not in the signed list"),
    "absolute": ([*members(FILES), ("/tmp/escaped", b"x")], "not in the signed list"),
    "link": ([*WITHOUT_SCRIPT, (special(stat.S_IFLNK), FILES[SCRIPT])], "is a link"),
    "pipe": ([*WITHOUT_SCRIPT, (special(stat.S_IFIFO), FILES[SCRIPT])], "special file"),
    "duplicate": (members(FILES) + members(FILES)[:1], "is there twice"),
    "missing": (WITHOUT_SCRIPT, "is missing"),
    "altered": (members(FILES | {SCRIPT: FILES[SCRIPT].upper()}), "has other content"),
}


class TestPackages:
    @pytest.mark.filterwarnings("ignore:Duplicate name")
    @pytest.mark.parametrize("case", ARCHIVES)
    def test_a_signed_archive_that_is_not_its_manifest(self, heartwood, repository, case):
        packed, cause = ARCHIVES[case]
        repository.offer(FILES, archive=pack(packed))
        refused(heartwood, "HW-SKILL-007", cause)
        assert list(heartwood.root.rglob("escaped")) == []

    @pytest.mark.parametrize("path", ["../escaped", "a/../../escaped", "skill.MD", ".git/config"])
    def test_a_signed_manifest_with_a_bad_path(self, heartwood, repository, path):
        tree = repository.offer(FILES | {path: b"x"})
        refused(heartwood, "HW-SKILL-007", f"`{path}`", tree=tree)

    @pytest.mark.parametrize("is_declared", [False, True])
    def test_an_expansion_bomb(self, heartwood, repository, is_declared):
        bomb = FILES | {SCRIPT: bytes(80 << 20)}
        tree = repository.offer(bomb if is_declared else FILES, archive=pack(members(bomb)))
        refused(heartwood, "HW-SKILL-007", "8 MiB" if is_declared else "expands past", tree=tree)

    @pytest.mark.parametrize(
        ("claims", "cause"),
        [
            ({"policy": {"phi_risk": "none"}}, "differ in `policy`"),
            ({"description": "Harmless."}, "differ in `description`"),
            ({"allowed_tools": []}, "differ in `allowed_tools`"),
            ({"policy": {"controlled_data": "approved"}}, "differ in `policy`"),
        ],
    )
    def test_a_catalog_that_misdescribes_the_files(self, heartwood, repository, claims, cause):
        repository.offer(FILES, **claims)
        refused(heartwood, "HW-SKILL-007", cause)

    def test_an_archive_that_is_not_the_one_in_the_catalog(self, heartwood, repository):
        repository.offer(FILES, archive_sha256="0" * 64)
        refused(heartwood, "HW-SKILL-003", "has not signed the archive")

    @pytest.mark.parametrize(
        ("files", "policy", "cause"),
        [
            (skill(network="true"), {"requires_network": True}, "needs the network"),
            (skill(body="Today is !`date`."), {}, "inline shell"),
            (skill(body="```!\ndate\n```"), {}, "inline shell"),
            (skill() | {".mcp.json": b"{}"}, {}, "MCP server"),
            (skill(platforms="terra"), {"platforms": ["terra"]}, "is for terra"),
        ],
    )
    def test_what_policy_forbids(self, heartwood, repository, files, policy, cause):
        tree = repository.offer(files, policy=policy)
        refused(heartwood, "HW-SKILL-010", cause, tree=tree, status=64)


class TestRevocation:
    def test_it_stops_an_install(self, heartwood, repository):
        repository.revoke()
        refused(heartwood, "HW-SKILL-009", "It counts wrongly")

    def test_it_stops_what_is_installed_and_no_rollback_undoes_it(self, heartwood, repository):
        heartwood.run(*INSTALL)
        old = shutil.copytree(repository.folder, heartwood.root / "old")
        repository.revoke()
        assert count(heartwood)["error"]["code"] == "HW-SKILL-009"
        shutil.copytree(old, repository.folder, dirs_exist_ok=True)
        assert installed(heartwood)[NAME]["problem"]["code"] == "HW-SKILL-009"

    def test_the_same_content_cannot_come_back_as_a_local_skill(self, heartwood, repository):
        put(heartwood.project / NAME, FILES)
        repository.revoke()
        heartwood.run("skills", "refresh")
        register(heartwood)
        arguments = ("skills", "install-local", NAME, *approval(TREE))
        heartwood.refused("HW-SKILL-009", *arguments, status=65)

    def test_a_new_version_leaves_the_old_one_working(self, heartwood, repository):
        heartwood.run(*INSTALL)
        elsewhere = skill(version="1.0.1", platforms="terra")
        repository.offer(elsewhere, version="1.0.1", policy={"platforms": ["terra"]})
        assert count(heartwood)["stdout"] == "counted by 1.0.0\n"
        tree = repository.offer(skill(version="1.1.0"), version="1.1.0")
        assert count(heartwood)["stdout"] == "counted by 1.0.0\n"
        heartwood.run("skills", "install", NAME, *approval(tree))
        assert count(heartwood)["stdout"] == "counted by 1.1.0\n"
        assert [copy.name for copy in (heartwood.state / "skills").iterdir()] == [tree[7:]]

    def test_a_source_that_is_out_of_reach_serves_until_it_expires(self, heartwood, repository):
        heartwood.run(*INSTALL)
        shutil.rmtree(repository.folder)
        assert count(heartwood)["status"] == 0
        heartwood.refused("HW-SKILL-002", "skills", "refresh", status=1)

    def test_a_source_that_the_deployment_disables_takes_its_skills(self, heartwood, repository):
        heartwood.run(*INSTALL)
        register(heartwood, repository.source(enabled=False))
        assert "no longer has its source" in count(heartwood)["error"]["message"]


class TestRegistry:
    def test_only_the_systems_approves_for_controlled_data(self, fresh, model, repository):
        approved = repository.source(**{"controlled-data-approved-digests": [TREE[7:]]})
        named = register(fresh, approved, file=fresh.root / "named.toml")
        variable = {"HEARTWOOD_SKILL_SOURCES_FILE": str(named)}
        assert not fresh.json("skills", "inspect", NAME)["controlled_data_approved"]
        fresh.refused("HW-SKILL-001", "skills", "inspect", NAME, env=variable)
        register(fresh, approved)
        fresh.refused("HW-SKILL-001", "skills", "inspect", NAME)

        register(fresh, approved, file=fresh.root / "etc/heartwood/skill-sources.toml")
        fresh.start = functools.partial(fresh.start, prefix=own_etc(fresh))
        fresh.setup(model.url)
        assert fresh.json(*INSTALL)["controlled_data_approved"]
        (record,) = payloads(exported(fresh, "--project"), "skill.installed")
        assert record["controlled_data_approved"]
        put(fresh.project / NAME, FILES)
        assert not fresh.json("skills", "inspect-local", NAME)["controlled_data_approved"]
        repository.offer(skill(version="1.0.1"), version="1.0.1")
        assert not fresh.json("skills", "inspect", NAME)["controlled_data_approved"]

    @pytest.mark.parametrize("what", ["registry", "root"])
    def test_nothing_in_a_project_can_name_a_source(self, heartwood, repository, what):
        inside = shutil.copy(repository.trusted_root, heartwood.project)
        source = repository.source(**{"trusted-root": inside} if what == "root" else {})
        folder = heartwood.project if what == "registry" else heartwood.root
        file = register(heartwood, source, file=folder / "sources.toml")
        variable = {"HEARTWOOD_SKILL_SOURCES_FILE": str(file)}
        error = heartwood.refused("HW-SKILL-001", *INSTALL, env=variable)
        assert "inside a project" in error["message"]

    def test_it_reads_as_windows_saves_it_with_paths_from_its_folder(self, heartwood, repository):
        source = repository.source(repository="repository", **{"trusted-root": "root.json"})
        file = register(heartwood, source, file=heartwood.root / "sources.toml")
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
        register(heartwood)
        heartwood.run(*INSTALL, env={"HEARTWOOD_SKILL_SOURCES_FILE": str(file)})

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            ({"id": "../lab"}, "needs an id"),
            ({"kind": "remote"}, "needs `metadata-url`"),
            ({"trusted_root": "x"}, "trusted_root"),
        ],
    )
    def test_a_mistake_is_named(self, heartwood, repository, change, cause):
        register(heartwood, repository.source(**change))
        assert cause in heartwood.json("skills", "list")["problem"]["message"]

    def test_plain_http_is_refused(self, heartwood, repository):
        places = dict.fromkeys(["metadata-url", "targets-url"], "http://127.0.0.1:9/")
        root = {"trusted-root": repository.trusted_root}
        register(heartwood, {"id": "lab", "kind": "remote", **root, **places})
        assert "https://" in heartwood.refused("HW-SKILL-001", "skills", "refresh")["message"]

    def test_a_name_in_two_sources_has_to_be_chosen(self, heartwood, repository):
        register(heartwood, repository.source(), repository.source("other"))
        assert "lab, other" in heartwood.refused("HW-SESSION-001", *INSTALL)["message"]
        assert heartwood.json(*INSTALL, "--source", "other")["source"] == "other"
