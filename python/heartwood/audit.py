"""The record as evidence. Checkpoints and exports are verified with no project and no network.

Whatever fails verification raises `HeartwoodError`, which names the first bad entry.
"""

import datetime
import json
import os
from dataclasses import dataclass
from typing import Any, Literal

from heartwood import _command, _native

__all__ = [
    "Chain",
    "Checkpoint",
    "Signer",
    "canonical_json",
    "checkpoint",
    "export",
    "verify",
    "verify_checkpoint",
    "verify_export",
]

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Chain:
    """A verified record. Without `end_checked`, entries cut from its end would not have shown."""

    id: str
    records: int
    head: str | None
    end_checked: bool


@dataclass(frozen=True)
class Signer:
    signer_id: str
    key_id: str
    key_version: str
    algorithm: Literal["ed25519", "ecdsa-p256-sha256"]
    public_key_sha256: str


@dataclass(frozen=True)
class Checkpoint:
    """What was signed about the first `records` entries of the chain `id`."""

    id: str
    records: int
    head: str | None
    created_at: str
    deployment_id: str
    retention_policy: str
    retain_until: str
    signer: Signer


def verify_checkpoint(bundle: _Path, public_key: _Path) -> Checkpoint:
    """Check the folder `bundle` against a PEM file that did not come with it."""
    found = _native.verify_checkpoint(os.path.expanduser(bundle), os.path.expanduser(public_key))
    return _checkpoint(json.loads(found))


def verify_export(path: _Path) -> Chain | None:
    """Check that an export's entries fit together. An empty export has no chain."""
    chain = json.loads(_native.verify_export(os.path.expanduser(path)))
    return None if chain is None else Chain(**chain)


def canonical_json(text: str) -> str:
    """The spelling of a JSON text that is hashed."""
    return _native.respell(text)


def verify(
    project: _Path = ".", *, against: _Path | None = None, public_key: _Path | None = None
) -> list[Chain]:
    """Check every session and, last, the project's own chain; also that they extend `against`."""
    files = _files(against=against, public_key=public_key)
    result = _command.run(project, "audit", "verify", "--all", *files)
    return [Chain(**chain) for chain in [*result["sessions"], result["project"]]]


def export(
    output: _Path, project: _Path = ".", *, session_id: str | None = "session-main"
) -> Chain:
    """Write a session's record to `output`, or with `session_id=None` the project's own."""
    result = _command.run(project, "audit", "export", _chain(session_id), *_files(output=output))
    return Chain(**result["chain"])


def checkpoint(
    output: _Path,
    project: _Path = ".",
    *,
    deployment_id: str,
    retention_policy: str,
    retain_until: datetime.date | str,
    session_id: str | None = "session-main",
) -> Checkpoint:
    """Have that record signed by the project's signer, and put it in the new folder `output`."""
    result = _command.run(
        project,
        "audit",
        "checkpoint",
        _chain(session_id),
        *_files(output=output),
        f"--deployment-id={deployment_id}",
        f"--retention-policy={retention_policy}",
        f"--retain-until={retain_until}",
    )
    return _checkpoint(result["checkpoint"])


def _checkpoint(fields: dict[str, Any]) -> Checkpoint:
    signer = Signer(**fields.pop("signer"))
    return Checkpoint(**fields, signer=signer)


def _chain(session_id: str | None) -> str:
    return "--project" if session_id is None else f"--session-id={session_id}"


def _files(**paths: _Path | None) -> list[str]:
    """Options whose paths stay relative to the caller's folder, not the project's."""
    return [
        f"--{name.replace('_', '-')}={os.path.abspath(os.path.expanduser(path))}"
        for name, path in paths.items()
        if path is not None
    ]
