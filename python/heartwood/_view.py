"""Where a session stands, as values that cannot be changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from heartwood import _display
from heartwood._error import HeartwoodError

Status = Literal["idle", "running", "waiting-for-review", "paused", "failed"]
ActionState = Literal[
    "awaiting-review", "approved", "rejected", "running", "succeeded", "failed", "outcome-unknown"
]


@dataclass(frozen=True)
class Proposed:
    """One action that waits for review. `arguments` are exactly what will run."""

    tool: str
    arguments: Mapping[str, Any]
    risk: Literal["low", "medium", "high"]
    risk_reason: str
    title: str
    command: str | None
    diff: str | None
    warning: str | None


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
    """`answer` is the last reply's text. `error` says why the turn failed or was paused."""

    session_id: str
    status: Status
    answer: str | None
    pending: Pending | None
    actions: Sequence[Action]
    plan: Sequence[PlanItem]
    error: HeartwoodError | None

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
    """A long job. `detail` says why it waits, or how it ended."""

    name: str
    session_id: str
    command: str
    place: Literal["local", "slurm"]
    slurm_id: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled", "outcome-unknown"]
    detail: str
    submitted_at: str
    ended_at: str | None


def job(fields: dict[str, Any]) -> Job:
    return Job(**{name: fields[name] for name in Job.__dataclass_fields__})


def view(fields: dict[str, Any]) -> View:
    return View(
        session_id=fields["session_id"],
        status=fields["status"],
        answer=fields["answer"],
        pending=fields["pending"] and _pending(fields["pending"]),
        actions=[Action(each["tool"], each["state"]) for each in fields["actions"]],
        plan=[PlanItem(each["title"], each["status"]) for each in fields["plan"]],
        error=fields["error"] and HeartwoodError(**fields["error"]),
    )


def entry(fields: dict[str, Any]) -> Entry:
    return Entry(fields.pop("sequence"), fields.pop("at"), fields.pop("kind"), fields)


def _pending(fields: dict[str, Any]) -> Pending:
    def proposed(action: dict[str, Any]) -> Proposed:
        shown = {key: action["preview"][key] for key in ("title", "command", "diff", "warning")}
        facts = {key: action[key] for key in ("tool", "arguments", "risk", "risk_reason")}
        return Proposed(**facts, **shown)

    return Pending(fields["id"], [proposed(each) for each in fields["actions"]])
