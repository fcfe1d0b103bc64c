"""Takes the researcher's decisions in one task, and judges the reply that it ends with."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from heartwood._error import HeartwoodError
from heartwood._session import Session
from heartwood._view import Pending, View

from . import _grading
from ._process import refusal, report, require
from ._results import Result
from ._tasks import ANSWER_LINE, Task

MOST_DECISIONS = 12
_QUIET_SECONDS = 60
# Failures that are the model's own. Any other would befall every task, and so ends the trial.
_OUTCOMES = {
    "HW-AGENT-003": "too many steps",
    "HW-AGENT-004": "stuck",
    "HW-AGENT-012": "malformed reply",
    "HW-AGENT-013": "timed out",
    "HW-AGENT-014": "window full",
    "HW-AGENT-015": "over budget",
}


class Researcher:
    def __init__(self, session: Session, task: Task, rows: str, say: Callable[[str], None]) -> None:
        self._session, self._task, self._rows, self._say = session, task, rows, say
        self._decisions = 0
        self._has_released = self._has_reminded = False
        self._is_late = threading.Event()

    def attempt(self, expected: float, most_seconds: int) -> Result:
        started = time.monotonic()
        with self._clock(most_seconds):
            view = self._rested(self._session.ask(self._task.message))
            while (decide := self._next(view)) and not self._is_late.is_set():
                if self._decisions == MOST_DECISIONS:
                    break
                self._decisions += 1
                view = self._rested(decide())
        outcome = "gave up" if decide else self._judge(view, expected)
        usage = self._status()["usage"].values()
        return Result(
            task=self._task.name,
            rows=self._rows,
            outcome="timed out" if self._is_late.is_set() else outcome,
            answer=None if decide or view.status != "idle" else self._answer(view),
            expected=round(expected, 6),
            tolerance=self._task.tolerance,
            reply=view.answer,
            requests=sum(it["requests"] for it in usage),
            tokens=sum(it["prompt_tokens"] + it["completion_tokens"] for it in usage),
            decisions=self._decisions,
            seconds=round(time.monotonic() - started, 1),
        )

    def _next(self, view: View) -> Callable[[], View] | None:
        if pending := view.pending:
            return lambda: self._review(pending)
        if view.status != "idle":
            return None
        if view.quarantined:
            return self._release
        return self._remind if self._answer(view) is None and not self._has_reminded else None

    def _review(self, pending: Pending) -> View:
        if any(it.arguments.get("slurm") is not None for it in pending.actions):
            self._say("rejected a request to Slurm")
            return self._session.reject("Do not use Slurm. Run it here.")
        self._say(f"allowed {', '.join(it.tool for it in pending.actions)}")
        return self._session.allow(pending.id)

    def _release(self) -> View:
        review = self._session.outputs()
        # Asking would put a review in the checkers' folder, where it would stay.
        if require(self._project, "data", "release", review.run.id)["needs_second_check"]:
            raise refusal(
                "the policy wants a second checker for each release, and the trial has none",
                "use `--rows open`, or try the model on a host without that rule",
            )
        # A failure's messages can quote rows, so a researcher releases its summary.
        has_failed = any(it.name == "failure.txt" for it in review.outputs)
        outputs = [it for it in review.outputs if not (has_failed and it.name == "errors.txt")]
        passed = [it for it in outputs if it.verdict != "findings"]
        # So can a finding's message, but not its kind.
        kinds = ", ".join(sorted({found.kind for it in outputs for found in it.findings}))
        note = f"I withheld what has findings ({kinds}). Print only the number that I asked for."
        if not passed:
            self._say(f"declined the run: {kinds or 'no output'}")
            return self._session.decline(note if kinds else "It had no output. Print the result.")
        self._say(f"released {len(passed)} of {len(review.outputs)} outputs")
        self._has_released = True
        return self._session.release(*passed, note=note if kinds else None)

    def _remind(self) -> View:
        self._say("asked again for one number")
        self._has_reminded = True
        return self._session.ask(f"Go on until you have the result. {ANSWER_LINE}")

    def _answer(self, view: View) -> float | None:
        return _grading.stated(view.answer or "", self._task.question)

    def _judge(self, view: View, expected: float) -> str:
        if view.error and not self._is_late.is_set():
            if view.error.code not in _OUTCOMES:
                raise view.error
            return _OUTCOMES[view.error.code]
        if (answer := self._answer(view)) is None:
            return "no answer"
        if not _grading.is_right(answer, expected, self._task.tolerance):
            return "wrong"
        # The tasks are public, so a model could know an answer by heart.
        has_run = any(it.state in ("succeeded", "failed") for it in view.actions)
        return "right" if (has_run if self._rows == "open" else self._has_released) else "guessed"

    def _rested(self, view: View) -> View:
        """A job's end wakes the agent, so a session with a job is not at rest."""
        while view.status in ("idle", "running") and not self._is_late.is_set():
            has_job = any(job.ended_at is None for job in self._session.jobs())
            status = self._status()
            if not (has_job or status["jobs"] or status["status"] == "running"):
                return self._session.view()
            time.sleep(0.2)
        return view

    @contextmanager
    def _clock(self, most_seconds: int) -> Iterator[None]:
        """Gives signs of life, and keeps the agent paused once its time is up."""
        ended = threading.Event()

        def watch() -> None:
            seconds = 0
            while not ended.wait(1):
                seconds += 1
                if seconds >= most_seconds:
                    self._is_late.set()
                    with suppress(HeartwoodError):
                        report(self._project, "pause", "--now")
                elif seconds % _QUIET_SECONDS == 0:
                    self._say(f"still working after {seconds // 60} min")

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()

    def _status(self) -> dict[str, Any]:
        return report(self._project, "status")

    @property
    def _project(self) -> Path:
        return Path(self._session.project)
