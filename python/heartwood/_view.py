"""Where a session stands, as values that cannot be changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from heartwood import _display
from heartwood._client import decode
from heartwood._error import HeartwoodError

Status = Literal["idle", "running", "waiting-for-review", "paused", "failed"]
ActionState = Literal[
    "awaiting-review", "approved", "rejected", "running", "succeeded", "failed", "outcome-unknown"
]


@dataclass(frozen=True)
class Proposed:
    """One action that waits for review. `arguments` are exactly what will run.

    A run on the real data has the `scripts` that it names, each with its `path` and `text`, and its
    `changes` since it last ran there. A `query` has the `tables` that it reads, and its `cost`.
    """

    tool: str
    arguments: Mapping[str, Any]
    risk: Literal["low", "medium", "high"]
    risk_reason: str
    title: str
    command: str | None
    diff: str | None
    warning: str | None
    scripts: Sequence[Mapping[str, Any]]
    query: Mapping[str, Any] | None


@dataclass(frozen=True)
class Pending:
    """The actions that one decision covers."""

    id: str
    actions: Sequence[Proposed]


@dataclass(frozen=True)
class Action:
    tool: str
    state: ActionState


@dataclass(frozen=True)
class PlanItem:
    title: str
    status: Literal["todo", "in_progress", "done"]


@dataclass(frozen=True)
class View:
    """`answer` is the last reply's text. `error` says why the turn failed or was paused.

    `quarantined` has the number of each action whose run on the real data waits for a release.
    """

    session_id: str
    status: Status
    answer: str | None
    pending: Pending | None
    actions: Sequence[Action]
    plan: Sequence[PlanItem]
    error: HeartwoodError | None
    quarantined: Sequence[int]

    def __str__(self) -> str:
        return _display.view_text(self)

    def _repr_html_(self) -> str:
        return _display.view_html(self)


@dataclass(frozen=True)
class Entry:
    """One step of the transcript. `details` are its other fields in `heartwood replay --json`."""

    sequence: int
    at: str
    kind: str
    details: Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    """A long job. `detail` says why it waits, or how it ended. One on the real data has a `run`."""

    name: str
    session_id: str | None
    run: str | None
    command: str
    place: Literal["local", "slurm", "database"]
    slurm_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled", "outcome-unknown"]
    detail: str
    submitted_at: str
    ended_at: str | None


def view(fields: dict[str, Any]) -> View:
    pending, error = fields["pending"], fields["error"]
    if pending:
        actions = [
            decode(Proposed, {"scripts": [], "query": None} | each | each["preview"])
            for each in pending["actions"]
        ]
        pending = Pending(pending["id"], actions)
    error = error and HeartwoodError(error["code"], error["message"], error["hint"])
    return decode(View, fields, pending=pending, error=error)


def entry(fields: dict[str, Any]) -> Entry:
    return Entry(fields.pop("sequence"), fields.pop("at"), fields.pop("kind"), fields)
