"""Skills: instructions and scripts that the agent can load, and the specialists.

Installing takes the digest of an inspection, so what is approved is what was read:

    skill = skills.inspect("survival-curves")
    skills.install(skill.name, skill.tree_sha256)

Whatever is refused raises `HeartwoodError`, and installs nothing.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from heartwood import _command
from heartwood._error import HeartwoodError, from_json

__all__ = [
    "Declared",
    "File",
    "Listed",
    "Skill",
    "Specialist",
    "available",
    "inspect",
    "inspect_local",
    "install",
    "install_local",
    "installed",
    "refresh",
    "remove",
    "specialists",
]

_Path = str | os.PathLike[str]
_Origin = Literal["bundled", "signed", "local"]


@dataclass(frozen=True)
class Listed:
    """`problem` says why it cannot be used or installed."""

    name: str
    description: str
    version: str | None
    origin: _Origin
    source: str | None
    tree_sha256: str
    problem: HeartwoodError | None


@dataclass(frozen=True)
class File:
    path: str
    size: int
    sha256: str
    executable: bool
    role: str


@dataclass(frozen=True)
class Declared:
    """What its author says of it. `None` is undeclared. None of it grants anything."""

    tools: Sequence[str] | None
    requires_network: bool | None
    phi_risk: str | None
    dataset_types: Sequence[str] | None
    platforms: Sequence[str] | None
    approval_summary: str | None


@dataclass(frozen=True)
class Skill:
    """Everything that an approval is given on. A `local` one has been reviewed by nobody."""

    name: str
    description: str
    version: str | None
    license: str | None
    compatibility: str | None
    origin: _Origin
    source: str | None
    source_repository: str | None
    source_revision: str | None
    declared: Declared
    controlled_data_approved: bool
    tree_sha256: str
    warnings: Sequence[str]
    is_installed: bool
    files: Sequence[File] = dataclasses.field(repr=False)
    instructions: str = dataclasses.field(repr=False)
    scripts: Mapping[str, str | None] = dataclasses.field(repr=False)


@dataclass(frozen=True)
class Specialist:
    id: str
    title: str
    description: str


def installed(project: _Path = ".") -> list[Listed]:
    """The project's Skills, the bundled ones too."""
    return _listed(_skills(project, "list")["installed"])


def available(project: _Path = ".") -> list[Listed]:
    """What the sources offered when they were last read, less what is installed."""
    result = _skills(project, "list")
    if result["problem"]:
        raise from_json(result["problem"])
    return _listed(result["available"])


def refresh(project: _Path = ".", *, source: str | None = None) -> list[Listed]:
    """Read the sources again, and return what is now available."""
    only = [] if source is None else ["--", source]
    return _listed(_skills(project, "refresh", *only)["available"])


def inspect(name: str, project: _Path = ".", *, source: str | None = None) -> Skill:
    """Verify and describe what a source offers under `name`, or else what the project has."""
    return _skill(_skills(project, "inspect", *_source(source), "--", name))


def install(
    name: str, tree_sha256: str, project: _Path = ".", *, source: str | None = None
) -> Skill:
    """Approve and install it, if it has this digest."""
    options = [*_source(source), *_approval(tree_sha256)]
    return _skill(_skills(project, "install", *options, "--", name))


def inspect_local(path: _Path, project: _Path = ".") -> Skill:
    """Describe the Skill in the folder `path`, which is relative to the project."""
    return _skill(_skills(project, "inspect-local", "--", os.fspath(path)))


def install_local(path: _Path, tree_sha256: str, project: _Path = ".") -> Skill:
    """Approve and install it as unreviewed, if it has this digest."""
    options = _approval(tree_sha256)
    return _skill(_skills(project, "install-local", *options, "--", os.fspath(path)))


def remove(name: str, project: _Path = ".") -> None:
    _skills(project, "remove", "--", name)


def specialists() -> list[Specialist]:
    return [Specialist(**fields) for fields in _command.run("/", "specialists")["specialists"]]


def _skills(project: _Path, *arguments: str) -> dict[str, Any]:
    return _command.run(project, "skills", *arguments)


def _source(source: str | None) -> list[str]:
    return [] if source is None else [f"--source={source}"]


def _approval(tree_sha256: str) -> list[str]:
    return ["--approve", f"--expected-tree-sha256={tree_sha256}"]


def _listed(rows: list[dict[str, Any]]) -> list[Listed]:
    problems = [row.pop("problem") for row in rows]
    return [
        Listed(**row, problem=problem and from_json(problem))
        for row, problem in zip(rows, problems, strict=True)
    ]


def _skill(fields: dict[str, Any]) -> Skill:
    files = [File(**file) for file in fields.pop("files")]
    scripts = {script["path"]: script["text"] for script in fields.pop("scripts")}
    declared = Declared(**fields.pop("declared"))
    return Skill(declared=declared, files=files, scripts=scripts, **fields)
