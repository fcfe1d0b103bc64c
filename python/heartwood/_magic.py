"""`%%heartwood`: a cell that is a message to the agent."""

from __future__ import annotations

import argparse
import os
import sys
from functools import partial
from pathlib import Path
from typing import NoReturn

from heartwood import _display, _kernel, _release
from heartwood._client import decode
from heartwood._data import Data
from heartwood._error import HeartwoodError
from heartwood._native import visible
from heartwood._runs import Review
from heartwood._session import Session
from heartwood._view import Entry, View

_DISCARDED = "HW-DATA-004"
_QUESTION = "a to allow, r and a reason to reject, or Enter to decide later: "
_STAND_IN_QUESTION = (
    "y to use this stand-in, l to review its common values, x COLUMN to leave one's out, r if the "
    "files that look public are, p COLUMN to change the participant column, h if first rows that "
    "were not copied are column names, or Enter for none: "
)


class _Arguments(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HeartwoodError("HW-USAGE-001", message, "use %%heartwood [--session-id ID]")


class _Printer:
    """A cell's output would obey a model's colour codes and carriage returns."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def text(self, piece: str) -> None:
        for line in visible(piece, False).splitlines(keepends=True):
            print(line if self._is_mid_line else f"│ {line}", end="", flush=True)
            self._is_mid_line = not line.endswith("\n")

    def entry(self, entry: Entry) -> None:
        if self._is_mid_line:
            self.text("\n")
        if words := _display.entry_text(entry):
            print(words, flush=True)


def heartwood(line: str, cell: str | None = None) -> None:
    """Send the cell to Heartwood's agent, and review what it proposes.

    %%heartwood [--session-id ID]   sends the rest of the cell
    %heartwood [--session-id ID]    reviews what waits, or goes on after a pause
    """
    parser = _Arguments(add_help=False)
    parser.add_argument("--session-id", default="session-main")
    session_id, printer = parser.parse_args(line.split()).session_id, _Printer()
    session = Session(_project(), session_id, on_text=printer.text, on_entry=printer.entry)
    view = session.view()
    if cell is not None and view.pending:
        print("This cell was not sent, because these actions wait for your review.")
        if _review(session, view).pending:
            return
    if cell is not None and not view.pending:
        _ask_about_held(session.data)
    view = session.resume() if cell is None else session.ask(cell.strip())
    if error := _review(session, view).error:
        raise error


def _ask_about_held(data: Data) -> None:
    standing = data.list()
    if not (groups := [group for group in standing.held_groups if not group.is_kept]):
        return
    print(_display.question_text(groups), flush=True)
    to_open = "o to let it read them, " if standing.may_open else ""
    answer = _kernel.answer(f"k to keep them from it, {to_open}or Enter to decide later: ") or ""
    if answer.lower() in ("o", "open"):
        standing = data._open([path for group in groups for path in group.paths])
    elif answer.lower() in ("k", "keep"):
        for name, path in (each for group in groups for each in group.datasets.items()):
            if not _declare(data, name, path):
                break
        else:
            standing = [data._keep(group) for group in groups][-1]
    print(standing.sees)


def _declare(data: Data, name: str, path: str) -> bool:
    """Shows the stand-in again after each change, until it is accepted or not."""
    choices = ("participants", "headings", "keep_levels", "omit", "references")
    chosen: dict[str, list[str]] = {choice: [] for choice in choices}
    while True:
        print(stand_in := data.preview(name, path, **chosen), flush=True)
        word, _, column = (_kernel.answer(_STAND_IN_QUESTION) or "").partition(" ")
        match word.lower(), column.strip():
            case "y" | "yes", "":
                data._add(stand_in)
                return True
            case "l", "":
                chosen["keep_levels"] = ["all"]
            case "x", column if column:
                chosen["omit"].append(column)
            case "r", "":
                chosen["references"] = [*stand_in.references, *stand_in.suggested_references]
            case "h", "":
                chosen["headings"] += [
                    it["file"] for it in stand_in.tables if it["doubted_heading"]
                ]
            case "p", column if column:
                chosen["participants"].append(column)
            case _:
                return False


def _review(session: Session, view: View) -> View:
    while view.pending or (view.quarantined and view.status == "idle"):
        if not view.pending:
            if (decided := _ask_about_outputs(session)) is None:
                break
            view = decided
            continue
        answer = _kernel.ask(view.pending, _QUESTION) or ""
        word, _, reason = answer.partition(" ")
        if answer.lower() in ("a", "allow"):
            view = session._allow(view.pending.id)
        elif word.lower() in ("r", "reject"):
            view = session.reject(reason or None)
        else:
            print("These were not run. To review them again, run %heartwood.", file=sys.stderr)
            break
    return view


def _ask_about_outputs(session: Session) -> View | None:
    """`None` if nothing was decided."""
    try:
        fields = session._outputs()
    except HeartwoodError as error:
        if error.code != _DISCARDED:
            raise
        return None
    while answer := _release.ask(session._client, fields):
        if "decline" in answer:
            return session.decline(answer["decline"]["note"])
        release = partial(session.data._release, decode(Review, fields), **answer["release"])
        try:
            return session._decide(release)
        except HeartwoodError as error:
            print(visible(str(error), False), file=sys.stderr)
    print("Nothing was released. To see the outputs again, run %heartwood.", file=sys.stderr)
    return None


def _project() -> str:
    """A notebook's kernel starts in the notebook's folder, which may be one of the project's."""
    here = Path.cwd()
    below_home = (folder for folder in (here, *here.parents) if folder != Path.home())
    inside = (folder for folder in below_home if (folder / ".heartwood").is_dir())
    return os.fspath(next(inside, here))
