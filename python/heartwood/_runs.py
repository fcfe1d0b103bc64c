"""A run on the real data, and the review of its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from heartwood import _display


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

    `left_out` counts the files that the quarantine did not keep.
    """

    id: str
    command: str
    started_at: str
    by_agent: bool
    ending: str | None
    status: int | None
    outputs: Sequence[Output]
    left_out: int
    released: Sequence[Released]


@dataclass(frozen=True)
class Finding:
    """Something in an output that could identify a participant."""

    kind: str
    message: str
    row: int | None
    column: int | None


@dataclass(frozen=True)
class CheckedOutput(Output):
    """`suppressed` is a copy in which the checks find nothing. `notes` say what they left out."""

    findings: Sequence[Finding] = field(repr=False)
    notes: Sequence[str] = field(repr=False)
    suppressed: Output | None = field(repr=False)


@dataclass(frozen=True, repr=False)
class Review:
    """A run's outputs, checked under `rule`. Findings can quote real values."""

    run: Run
    rule: str
    outputs: Sequence[CheckedOutput]

    def __repr__(self) -> str:
        return _display.review_text(self)
