"""A run on the real data, and the review of its outputs."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from heartwood import _display
from heartwood._native import run_notes


@dataclass(frozen=True)
class Output:
    """A file in quarantine."""

    name: str
    bytes: int
    sha256: str


@dataclass(frozen=True)
class Released:
    """`path` is in the project, where the model can read it."""

    path: str
    sha256: str


@dataclass(frozen=True)
class Run:
    """`status` is its exit status. What it printed is among its `outputs`, in quarantine.

    `left_out` counts the files that the quarantine did not keep. `left_out_files` has the
    `name` of the first hundred, and `why`. `job` is its name as a job, `rehearsal` how that ended,
    and `keeps` the datasets that it is to fill. A query has its database as `source`.
    """

    id: str
    command: str
    started_at: str
    by_agent: bool
    ending: str | None
    status: int | None
    outputs: Sequence[Output]
    left_out: int
    left_out_files: Sequence[Mapping[str, str]]
    released: Sequence[Released]
    job: str | None
    rehearsal: str | None
    keeps: Sequence[str]
    cautions: Sequence[str]
    source: str | None

    @property
    def notes(self) -> Sequence[str]:
        """What to know of it, beside how it ended."""
        return run_notes(json.dumps(asdict(self)))


@dataclass(frozen=True)
class Finding:
    """Something in an output that could identify a participant."""

    kind: str
    message: str
    row: int | None
    column: int | None


@dataclass(frozen=True)
class CheckedOutput(Output):
    """`unexamined` says what the checks could not judge, and `notes` what they could not look for.

    `tables` has the role of each cell, `declared` what the agent said of the output beforehand, and
    `suppressed` a copy that is clear. `rehearsed` is how it stands to the rehearsal's output.
    """

    verdict: Literal["findings", "clear", "unexamined"]
    findings: Sequence[Finding] = field(repr=False)
    unexamined: Sequence[str] = field(repr=False)
    notes: Sequence[str] = field(repr=False)
    tables: Sequence[Mapping[str, Any]] = field(repr=False)
    declared: Mapping[str, Any] | None = field(repr=False)
    suppressed: Output | None = field(repr=False)
    rehearsed: Literal["same", "different", "absent"] | None = field(default=None, repr=False)


@dataclass(frozen=True, repr=False)
class Review:
    """A run's outputs, checked under `rule`. Findings can quote real values."""

    run: Run
    rule: str
    outputs: Sequence[CheckedOutput]

    def __repr__(self) -> str:
        return _display.review_text(self)
