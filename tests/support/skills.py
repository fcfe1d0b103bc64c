"""Skills, and a repository of them that python-tuf signs. None of this uses Heartwood's code."""

import functools
import hashlib
import io
import json
import threading
import zipfile
from datetime import datetime, timedelta, timezone
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from securesystemslib.signer import CryptoSigner
from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, TargetFile, Targets, Timestamp

from support.network import Authority
from support.records import canonical

NAME = "count-rows"
ROLES = ("root", "targets", "snapshot", "timestamp")
DEFINITION = """\
---
name: {name}
description: Count the rows of a table.
license: MIT
allowed-tools: terminal
metadata:
  heartwood.id: "lab.{name}"
  heartwood.version: "{version}"
  heartwood.dataset-types: "csv,omop-cdm"
  heartwood.platforms: "{platforms}"
  heartwood.phi-risk: "reads-phi"
  heartwood.requires-network: "{network}"
  heartwood.controlled-data: "not-approved"
  heartwood.approval-summary: "Prints one count."
  heartwood.entrypoint: "scripts/count.sh"
---

{body}
"""


def skill(name=NAME, version="1.0.0", platforms="generic", network="false", body="Count well."):
    """A Skill's files, by path. Those in `scripts/` are executable."""
    return {
        "SKILL.md": DEFINITION.format(**locals()).encode(),
        "scripts/count.sh": f"#!/bin/sh\necho counted by {version}\n".encode(),
        "references/naïve.md": b"",
        "references-old.md": b"Sorted by components, this follows the folder.\n",
    }


def put(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
        (folder / path).chmod(0o755 if path.startswith("scripts/") else 0o644)
    return folder


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def manifest(files):
    roles = {"SKILL.md": "definition", ".mcp.json": "mcp-config", "scripts": "script"}
    roles |= {"references": "reference", "assets": "asset"}
    return [
        {
            "path": path,
            "size": len(files[path]),
            "sha256": sha256(files[path]),
            "executable": path.startswith("scripts/"),
            "role": roles.get(path.split("/")[0], "other"),
        }
        for path in sorted(files, key=lambda path: path.split("/"))
    ]


def digest(files):
    return "sha256:" + sha256(canonical(manifest(files)))


def pack(members):
    """`members` are pairs of a name or a `ZipInfo`, and content."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for member, content in members:
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def members(files, name=NAME):
    return [(f"{name}/{path}", content) for path, content in files.items()]


def approval(tree):
    return ["--approve", "--expected-tree-sha256", tree]


def register(workbench, *sources, file=None):
    """Writes the user's registry. Each source is the keys of its table."""
    file = file or workbench.home / ".config/heartwood/skill-sources.toml"
    lines = ['schema_version = "heartwood.skill-sources.v1"']
    for source in sources:
        pairs = (f"{key} = {json.dumps(value, default=str)}" for key, value in source.items())
        lines += ["[[sources]]", *pairs]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(lines) + "\n")
    workbench.give_away()
    return file


def offline(repository, root, id="lab"):
    return {"id": id, "kind": "offline", "trusted-root": root, "repository": repository}


def installed(workbench, **options):
    """The project's own Skills by name, without the bundled ones."""
    listed = workbench.json("skills", "list", **options)["installed"]
    return {each["name"]: each for each in listed if each["origin"] != "bundled"}


def assert_nothing_is_installed(workbench):
    assert installed(workbench) == {}
    assert list((workbench.state / "skills").glob("*")) == []


def count(workbench, name=NAME, **options):
    """Runs the Skill's script in the sandbox."""
    script = f'"$HEARTWOOD_SKILLS/{name}/scripts/count.sh"'
    run = ["sandbox", "run", "--skill", name, "--", "sh", "-c", script]
    return workbench.json(*run, **{"status": None} | options)


class Repository:
    """Two keys must sign `targets`. Between them, the keys are of all three kinds."""

    def __init__(self, folder, *, consistent=True):
        self.folder, self.trusted_root = folder / "repository", folder / "root.json"
        self.entries, self.archives, self.version = {}, {}, 0
        self.root = Metadata(Root(expires=_in(365), consistent_snapshot=consistent))
        self.keys = {role: [] for role in ROLES}
        for role in ROLES:
            self._add_key(role, CryptoSigner.generate_ed25519())
        self._add_key("targets", CryptoSigner.generate_ecdsa())
        self._add_key("snapshot", _rsa())
        self.root.signed.roles["targets"].threshold = 2
        self.trusted_root.write_bytes(self._write("root", self.root, self.keys["root"]))

    def source(self, id="lab", **more):
        return offline(self.folder, self.trusted_root, id) | more

    def offer(self, files, name=NAME, version="1.0.0", *, archive=None, policy=None, **claims):
        """Lists a Skill, and returns its digest. `policy` and `claims` overrule the truth."""
        archive, tree = archive or pack(members(files, name)), digest(files)[7:]
        entry = {
            "schema_version": "heartwood.skill-catalog-entry.v1",
            "name": name,
            "description": "Count the rows of a table.",
            "license": "MIT",
            "compatibility": None,
            "policy": {
                "schema_version": "heartwood.skill-policy.v1",
                "skill_id": f"lab.{name}",
                "version": version,
                "dataset_types": ["csv", "omop-cdm"],
                "platforms": ["generic"],
                "phi_risk": "reads-phi",
                "requires_network": False,
                "controlled_data": "not-approved",
                "approval_summary": "Prints one count.",
                "entrypoint": "scripts/count.sh",
            }
            | (policy or {}),
            "allowed_tools": ["terminal"],
            "mcp_servers": [],
            "dynamic_context": False,
            "files": manifest(files),
            "tree_sha256": tree,
            "archive_sha256": sha256(archive),
            "archive_size": len(archive),
            "target": f"skills/{name}/{version}/{tree}.zip",
            "source_repository": "https://github.com/example/skills",
            "source_revision": "a" * 40,
            "review": "repository-reviewed",
            "revoked": False,
            "revocation_reason": None,
        }
        self.entries[name], self.archives[entry["target"]] = entry | claims, archive
        self.sign()
        return f"sha256:{tree}"

    def revoke(self, reason="It counts wrongly", name=NAME):
        self.entries[name] |= {"revoked": True, "revocation_reason": reason}
        self.sign()

    def sign(self, days=None, keys=None):
        """Publishes a new version. `days` and `keys` are by role, and replace the usual."""
        self.version += 1
        days, keys = dict.fromkeys(ROLES, 30) | (days or {}), self.keys | (keys or {})
        entries = [self.entries[name] for name in sorted(self.entries)]
        catalog = {"schema_version": "heartwood.skill-catalog.v1", "entries": entries}
        targets = Targets(self.version, expires=_in(days["targets"]))
        for path, content in {"catalog.json": canonical(catalog) + b"\n"}.items() | {
            *self.archives.items()
        }:
            targets.targets[path] = target = TargetFile.from_data(path, content, ["sha256"])
            is_prefixed = self.root.signed.consistent_snapshot
            place = target.get_prefixed_paths()[0] if is_prefixed else path
            put(self.folder / "targets", {place: content})
        self._write("targets", Metadata(targets), keys["targets"])
        meta = {"targets.json": MetaFile(self.version)}
        snapshot = Snapshot(self.version, expires=_in(days["snapshot"]), meta=meta)
        self._write("snapshot", Metadata(snapshot), keys["snapshot"])
        timestamp = Timestamp(self.version, None, _in(days["timestamp"]), MetaFile(self.version))
        self._write("timestamp", Metadata(timestamp), keys["timestamp"])

    def rotate(self, *, endorsed=True, days=365):
        """Replaces every key. Unless `endorsed`, the old root key does not sign the new root."""
        old, self.keys = self.keys, {role: [] for role in ROLES}
        for role, signers in old.items():
            for signer in signers:
                self.root.signed.revoke_key(signer.public_key.keyid, role)
                self._add_key(role, CryptoSigner.generate_ed25519())
        self.root.signed.version += 1
        self.root.signed.expires = _in(days)
        self._write("root", self.root, self.keys["root"] + old["root"] * endorsed)
        self.sign()
        return old

    def target(self, ending):
        """The latest file below `targets/` with this ending."""
        found = (self.folder / "targets").rglob(f"*{ending}")
        return max(found, key=lambda file: file.stat().st_mtime_ns)

    def _add_key(self, role, signer):
        self.keys[role].append(signer)
        self.root.signed.add_key(signer.public_key, role)

    def _write(self, role, metadata, signers):
        metadata.signatures.clear()
        for signer in signers:
            metadata.sign(signer, append=True)
        is_numbered = role == "root" or (
            role != "timestamp" and self.root.signed.consistent_snapshot
        )
        name = f"{metadata.signed.version}.{role}.json" if is_numbered else f"{role}.json"
        put(self.folder / "metadata", {name: (content := metadata.to_bytes())})
        return content


@functools.cache
def _rsa():
    return CryptoSigner.generate_rsa(size=2048)


def _in(days):
    return (datetime.now(timezone.utc) + timedelta(days)).replace(microsecond=0)


class WebServer:
    """Serves a folder over HTTPS on loopback, and has the workbench trust its certificate."""

    def __init__(self, workbench, folder):
        (workplace := workbench.root / "web").mkdir()
        self.authority, self.paths = Authority(workplace, "Skills"), []
        workbench.env["SSL_CERT_FILE"] = str(self.authority.file)
        server = self

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                server.paths.append(self.path)

            def log_message(self, *_):
                pass

        handler = functools.partial(Handler, directory=folder)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self._server.socket = self.authority.issue("IP:127.0.0.1").wrap_socket(
            self._server.socket, server_side=True
        )
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def source(self, root):
        places = {"metadata-url": f"{self.url}/metadata", "targets-url": f"{self.url}/targets/"}
        return {"id": "lab", "kind": "remote", "trusted-root": root, **places}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def repository(fresh):
    """An offline source `lab` in the user's registry, which offers `skill()`."""
    repository = Repository(fresh.root)
    repository.offer(skill())
    register(fresh, repository.source())
    return repository
