"""A session of the project's service, which the browser and the terminal share."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from heartwood import _command, _kernel, _view
from heartwood._client import Client, Update, decode
from heartwood._data import Data
from heartwood._error import HeartwoodError
from heartwood._history import Change, Provenance, Reproduction, Step, UndoPlan
from heartwood._native import change_flags, check_session_id, step_cautions
from heartwood._runs import Output, Review
from heartwood._view import Entry, Job, View

_LOOK_SECONDS = 0.5


class Session:
    """One conversation in a project that has been set up, by default the current folder.

    Each command waits until the session next rests, and returns its `View`. A refused command
    raises `HeartwoodError`; a turn that fails is a view with an `error`. An interrupt pauses the
    agent. `on_text` is given each piece of a reply as it is written, and `on_entry` each step.

    It holds nothing open, so leaving a `with` block stops nothing.
    """

    def __init__(
        self,
        project: str | os.PathLike[str] = ".",
        session_id: str = "session-main",
        *,
        on_text: Callable[[str], object] | None = None,
        on_entry: Callable[[Entry], object] | None = None,
    ) -> None:
        _command.require_folder(project)
        self.project = os.path.realpath(project)
        self.session_id = session_id
        check_session_id(session_id)
        self._client = Client(self.project)
        self.data = Data(self._client)
        self._on_text, self._on_entry = on_text, on_entry
        self._seen: View | None = None

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def __repr__(self) -> str:
        return f"Session({self.project!r}, {self.session_id!r})"

    def ask(self, text: str) -> View:
        """Send a message. During a turn, it guides the agent."""
        return self._command(kind="prompt", text=text)

    def allow(self, set_id: str | None = None) -> View:
        """Run the waiting actions, if they are the set `set_id`, or else the last that you got.

        In a notebook this shows them and asks, unless `set_id` is written out in the cell.
        """
        is_typed = bool(set_id) and _kernel.is_in_cell(str(set_id))
        set_id = set_id or self._given()
        if _kernel.shell() and not is_typed:
            set_id = self._confirmed(set_id)
        return self._allow(set_id)

    def reject(self, reason: str | None = None) -> View:
        """Refuse the waiting actions. The agent gets the reason, and goes on."""
        return self._command(kind="reject", set=self._given(), reason=reason)

    def outputs(self) -> Review:
        """The checked outputs of the agent's latest run on the real data that waits for you."""
        self.view()
        return decode(Review, self._outputs())

    def release(
        self, *outputs: Output | str, reason: str | None = None, note: str | None = None
    ) -> View:
        """Release these of its outputs, or else all that are clear, and let the agent go on."""
        review = decode(Review, self._outputs())
        clear = [each for each in review.outputs if each.verdict == "clear"]
        digests = self.data._confirmed(review, outputs or clear)
        return self._decide(lambda: self.data._release(review, digests, reason, note))

    def decline(self, note: str | None = None) -> View:
        """Release none of them. With a note, the agent goes on."""
        run = self._outputs()["run"]["id"]
        return self._decide(lambda: self._client.call("decline_run", run=run, note=note))

    def pause(self, *, now: bool = False) -> View:
        """Stop the model and start no further action. `now` ends one that is running."""
        return self._command(kind="pause", now=now)

    def resume(self) -> View:
        """Go on after a pause, or try again after a failure."""
        return self._command(kind="resume")

    def consult(self, specialist: str, question: str) -> View:
        """Ask one of `heartwood.skills.specialists()`. Its opinion is the view's `answer`."""
        return self._command(kind="consult", specialist=specialist, question=question)

    def view(self) -> View:
        """Where the session stands now, without waiting."""
        self._seen = _view.view(self._client.call("get_view", session=self.session_id))
        return self._seen

    def transcript(self) -> list[Entry]:
        """Every step so far, oldest first."""
        entries: list[Entry] = []
        before = None
        while True:
            page = self._client.call("get_transcript", session=self.session_id, before=before)
            entries[:0] = map(_view.entry, page["entries"])
            if (before := page["earlier"]) is None:
                return entries

    def watch(self) -> Iterator[Entry]:
        """Each step from now on, whichever interface causes it, until you stop iterating."""
        updates = self._client.updates("watch_session", session=self.session_id)
        next(updates)
        return (_view.entry(each["entry"]) for each in updates if each["type"] == "entry")

    def jobs(self) -> list[Job]:
        """The long jobs of the whole project, the latest first."""
        return [decode(Job, each) for each in self._client.call("list_jobs")["jobs"]]

    def job_log(self, name: str, *, follow: bool = False) -> Iterator[str]:
        """What the job has printed, in pieces. With `follow`, it goes on until the job ends."""
        start = 0
        while True:
            log = self._client.call("read_job_log", job=name, **{"from": start})
            if log["next"] > start:
                start = log["next"]
                yield log["text"]
            elif follow and log["job"]["ended_at"] is None:
                time.sleep(_LOOK_SECONDS)
            else:
                return

    def cancel_job(self, name: str) -> Job:
        """End a job. The cancellation is recorded."""
        return decode(Job, self._client.call("cancel_job", job=name))

    def changes(self, path: str | os.PathLike[str] | None = None) -> list[Change]:
        """What this session's actions changed and can still be undone, in all files or in one."""
        only = None if path is None else self._in_project(path)
        found = self._client.call("list_changes", session=self.session_id, path=only)["changes"]
        return [
            decode(Change, each, flags=change_flags(json.dumps(each)), diff=each.get("diff"))
            for each in found
        ]

    def undo_plan(self) -> UndoPlan:
        """What `undo` would do. Nothing is undone."""
        return decode(UndoPlan, self._client.call("plan_undo", session=self.session_id))

    def undo(
        self, set_id: str | None = None, *, skip_edited: bool = False, pass_over: bool = False
    ) -> UndoPlan:
        """Put files back as they were before the last set that changed any, if that is `set_id`.

        In a notebook this shows the plan and asks, unless `set_id` is written out in the cell.
        """
        plan = self.undo_plan()
        set_id = set_id or plan.set
        # The service refuses any other set, and says why.
        if set_id == plan.set:
            _kernel.require_yes(plan.__str__, "Undo this?", "nothing was undone", [set_id])
        self._send(kind="undo", set=set_id, skip_edited=skip_edited, pass_over=pass_over)
        return plan

    def why(self, path: str | os.PathLike[str]) -> Provenance:
        """The steps behind a file of the project."""
        found = self._client.call("explain_file", path=os.fspath(path))
        steps = [decode(Step, it, cautions=step_cautions(json.dumps(it))) for it in found["steps"]]
        return decode(Provenance, found, steps=steps)

    def reproduce(self, path: str | os.PathLike[str]) -> Reproduction:
        """Run those steps again in a copy of the project, and compare the bytes."""
        try:
            return decode(Reproduction, self._client.call("reproduce_file", path=os.fspath(path)))
        except KeyboardInterrupt:
            self._client.call("stop_reproducing")
            raise

    def _in_project(self, path: str | os.PathLike[str]) -> str:
        folder, name = os.path.split(os.path.join(self.project, path))
        return os.path.relpath(os.path.join(os.path.realpath(folder), name), self.project)

    def _allow(self, set_id: str | None) -> View:
        return self._command(kind="allow", set=set_id)

    def _given(self) -> str | None:
        """The set in the last view. Before any view, it is whichever waits, as in a terminal."""
        if self._seen is None:
            return None
        if self._seen.pending is None:
            raise HeartwoodError(
                "HW-AGENT-005",
                "no actions waited for review in the last view that you got",
                "call view() to see where the session stands",
            )
        return self._seen.pending.id

    def _confirmed(self, set_id: str | None) -> str | None:
        pending = self.view().pending
        if pending is None or set_id not in (None, pending.id):
            # The service refuses this, and says why. A set that arrives meanwhile is not it.
            return set_id or "none"
        if _kernel.is_yes(_kernel.ask(pending, "Allow these actions? [y/N] ")):
            return pending.id
        raise HeartwoodError(
            "HW-USAGE-002",
            "the actions were not allowed, since nobody answered yes",
            f'read them, then answer y, or type their id: allow("{pending.id}")',
        )

    def _send(self, **command: object) -> None:
        self._client.call("send_command", session=self.session_id, command=command)

    def _outputs(self) -> Any:
        """Of the latest run in the last view, and never of one that has ended since."""
        if not (waiting := (self._seen or self.view()).quarantined):
            raise HeartwoodError(
                "HW-AGENT-005",
                "no run on the real data waited for a release in the last view that you got",
                "call outputs() to look again, or data.review() for an earlier run",
            )
        proposed = {"session_id": self.session_id, "action": waiting[-1]}
        return self._client.call("review_run", proposed=proposed)

    def _command(self, **command: object) -> View:
        params = {"session": self.session_id, "command": command}
        try:
            self._seen = _view.view(self._client.follow("follow_command", self._shower(), **params))
        except KeyboardInterrupt:
            self._send(kind="pause")
            raise
        return self._seen

    def _decide(self, decide: Callable[[], object]) -> View:
        """Follows the session from a decision about its run until it rests."""
        updates = self._client.updates("watch_session", session=self.session_id)
        next(each for each in updates if each["type"] == "view")
        decide()
        show = self._shower()
        try:
            for update in updates:
                show(update)
                if update["type"] == "view" and update["view"]["status"] != "running":
                    break
        except KeyboardInterrupt:
            self._send(kind="pause")
            raise
        return self.view()

    def _shower(self) -> Callable[[Update], None]:
        streamed = b""

        def show(update: Update) -> None:
            nonlocal streamed
            match update["type"]:
                # A slow reader can miss pieces. The reply's entry then has the rest.
                case "text" if update["offset"] == len(streamed):
                    streamed += update["text"].encode()
                    self._say(update["text"])
                case "entry":
                    self._take(_view.entry(update["entry"]), streamed.decode())
                    streamed = b""

        return show

    def _take(self, entry: Entry, streamed: str) -> None:
        if entry.kind == "reply":
            text = entry.details["text"]
            self._say(text[len(streamed) :] if text.startswith(streamed) else "")
        if self._on_entry:
            self._on_entry(entry)

    def _say(self, text: str) -> None:
        if self._on_text and text:
            self._on_text(text)
