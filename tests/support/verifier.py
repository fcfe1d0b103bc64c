"""Verifies a checkpoint from `docs/reference/audit-formats.md` alone, with no Heartwood code."""

import base64
import datetime
import hashlib
import json
import re

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.records import canonical, verify_export

SIGNATURE = "heartwood.audit-checkpoint-signature.v1"
IDENTITY = ("algorithm", "key_id", "key_version", "public_key_sha256", "signer_id")
ECDSA = ec.ECDSA(hashes.SHA256())


def sha256(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def fingerprint(key):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return sha256(key.public_bytes(serialization.Encoding.DER, form))


def message(statement, identity):
    signed = {name: identity[name] for name in IDENTITY} | {"statement": statement}
    return SIGNATURE.encode() + b"\0" + canonical(signed)


def describe(content, records):
    """The part of a statement that the export decides."""
    return {
        "schema_version": "heartwood.audit-checkpoint-statement.v1",
        "session_id": records[0]["session_id"],
        "audit_filename": "audit.jsonl",
        "audit_schema_version": "heartwood.audit-event.v1",
        "audit_event_count": len(records),
        "audit_size_bytes": len(content),
        "audit_content_sha256": sha256(content),
        "terminal_event_hash": records[-1]["event_hash"],
    }


def verify_bundle(folder, pem):
    """Returns the statement, or raises."""
    assert {path.name for path in folder.iterdir()} == {"audit.jsonl", "checkpoint.json"}
    assert not any(path.is_symlink() for path in [folder, *folder.iterdir()])
    line, content = (folder / "checkpoint.json").read_bytes(), (folder / "audit.jsonl").read_bytes()
    checkpoint = json.loads(line)
    assert line == canonical(checkpoint) + b"\n"
    statement, signature = checkpoint.pop("statement"), checkpoint.pop("signature")
    assert checkpoint == {"schema_version": "heartwood.audit-checkpoint.v2"}

    key = serialization.load_pem_public_key(pem.read_bytes())
    is_ecdsa = isinstance(key, ec.EllipticCurvePublicKey)
    assert set(signature) == {*IDENTITY, "schema_version", "value"}
    assert signature["schema_version"] == SIGNATURE
    assert signature["algorithm"] == ("ecdsa-p256-sha256" if is_ecdsa else "ed25519")
    assert signature["public_key_sha256"] == fingerprint(key)
    value = base64.b64decode(signature["value"], validate=True)
    assert base64.b64encode(value).decode() == signature["value"]
    key.verify(value, message(statement, signature), *[ECDSA] * is_ecdsa)

    claims = {name: statement[name] for name in ("deployment_id", "created_at", "retention")}
    assert statement == describe(content, verify_export(content)) | claims
    retention = statement["retention"]
    assert set(retention) == {"schema_version", "policy_id", "retain_until"}
    assert retention["schema_version"] == "heartwood.audit-retention.v1"
    for name in (statement["deployment_id"], retention["policy_id"], signature["signer_id"]):
        assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}", name)
    created = datetime.datetime.fromisoformat(statement["created_at"].replace("Z", "+00:00"))
    assert created.tzinfo
    assert datetime.date.fromisoformat(retention["retain_until"]) >= created.date()
    return statement
