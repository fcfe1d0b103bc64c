"""What actions changed, and where a file came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from heartwood import _display


@dataclass(frozen=True)
class Change:
    """One file that the action numbered `action` touched. `flags` say what needs care."""

    action: int
    path: str
    kind: Literal["made", "changed", "removed"]
    restorable: bool
    flags: Sequence[str]
    diff: str | None


@dataclass(frozen=True)
class UndoItem:
    path: str
    step: Literal["restore", "remove", "edited", "not-kept", "may-be-only-copy", "uncertain"]


@dataclass(frozen=True)
class UndoPlan:
    """What undoing the actions of `set` does to each file."""

    set: str
    files: Sequence[UndoItem]

    def __str__(self) -> str:
        return _display.undo_text(self)


@dataclass(frozen=True)
class UsedFile:
    """A file as a step found it or left it."""

    path: str
    sha256: str | None
    changed_since: bool


@dataclass(frozen=True)
class Step:
    """`approver` and `environment` are as in `heartwood why --json`."""

    session_id: str | None
    action: int | None
    request: str | None
    at: str
    title: str
    command: str | None
    approver: Mapping[str, Any]
    code: Sequence[UsedFile]
    inputs: Sequence[UsedFile]
    controlled_data: Literal["none", "stand-in", "real"]
    environment: Mapping[str, Any] | None = field(repr=False)
    cautions: Sequence[str]


@dataclass(frozen=True)
class Provenance:
    """The last of `steps` wrote the file, and the others what that needed."""

    file: UsedFile
    steps: Sequence[Step]
    released_by: Mapping[str, Any] | None
    release: Mapping[str, Any] | None
    other_versions: Sequence[Mapping[str, Any]]
    not_reproducible: str | None
    moved_from: str | None


@dataclass(frozen=True)
class Reproduction:
    """Whether the steps made the same bytes again, and if not, the `cause`."""

    path: str
    matches: bool
    cause: str | None
    explanation: str
    sha256: str | None
    reproduced_sha256: str | None
    changed: Sequence[str]
    output: str | None
