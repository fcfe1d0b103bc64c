"""What the model may read of the project: held files, opening and closing, and stand-ins."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from heartwood import _display
from heartwood._native import Line, draft_cautions


@dataclass(frozen=True)
class HeldGroup:
    """Held files of one kind in one folder. `datasets` are what keeping them would declare."""

    folder: str
    kind: str
    description: str
    paths: Sequence[str]
    datasets: Mapping[str, str]
    is_kept: bool


@dataclass(frozen=True)
class DataStanding:
    """`sees` says in a sentence what the model can see."""

    sees: str
    held: Sequence[str]
    held_groups: Sequence[HeldGroup]
    open: Sequence[str]
    closed: Sequence[str]
    datasets: Mapping[str, str]
    may_open: bool


@dataclass(frozen=True)
class StandIn:
    """A stand-in that has yet to be accepted. `tables` are as in `heartwood data add --json`."""

    id: str
    name: str
    path: str
    tables: Sequence[Mapping[str, Any]]
    cautions: Sequence[str]

    def __str__(self) -> str:
        return _display.stand_in_text(self)


class Data:
    """A session's `data`. Each change is recorded, and returns how the data then stands."""

    def __init__(self, line: Line) -> None:
        self._line = line

    def list(self) -> DataStanding:
        """What the model can see, and what is held from it."""
        return self._standing(kind="list")

    def open(self, *paths: str | os.PathLike[str]) -> DataStanding:
        """Let the model read these files or folders. `"."` is the project."""
        return self._standing(kind="open", paths=[os.fspath(path) for path in paths])

    def close(self, *paths: str | os.PathLike[str]) -> DataStanding:
        """Hold these files or folders from the model. `"."` guards the project again."""
        return self._standing(kind="close", paths=[os.fspath(path) for path in paths])

    def keep(self, group: HeldGroup) -> DataStanding:
        """Note that these files are to stay held, so that nobody is asked about them again."""
        return self._standing(kind="keep", folder=group.folder, of=group.kind)

    def preview(
        self,
        name: str,
        path: str | os.PathLike[str],
        *,
        participants: Sequence[str] = (),
        headings: Sequence[str] = (),
        keep_levels: Sequence[str] = (),
    ) -> StandIn:
        """Read the data once, and make its stand-in. Nothing is declared until `add`."""
        wanted = {"name": name, "path": os.fspath(path)}
        chosen = {"participants": _several(participants), "headings": _several(headings)}
        draft = self._order(kind="inspect", wanted={**wanted, **chosen})["draft"]
        if levels := _several(keep_levels):
            draft = self._order(kind="revise", draft=draft["id"], keep_levels=levels)["draft"]
        cautions = draft_cautions(json.dumps(draft))
        return StandIn(draft["id"], draft["name"], draft["path"], draft["tables"], cautions)

    def add(self, stand_in: StandIn) -> DataStanding:
        """Declare the data controlled, with exactly this stand-in."""
        return self._standing(kind="add", draft=stand_in.id)

    def _order(self, **order: object) -> Any:
        (response,) = self._line.data(json.dumps(order))
        return json.loads(response)["answer"]

    def _standing(self, **order: object) -> DataStanding:
        data = self._order(**order)["data"]
        return DataStanding(
            sees=data["sees"]["sentence"],
            held_groups=[_group(each) for each in data["held_groups"]],
            datasets=_by_name(data["datasets"]),
            **{name: data[name] for name in ("held", "open", "closed", "may_open")},
        )


def _several(values: Sequence[str]) -> Sequence[str]:
    return [values] if isinstance(values, str) else values


def _by_name(datasets: Sequence[Mapping[str, str]]) -> Mapping[str, str]:
    return {dataset["name"]: dataset["path"] for dataset in datasets}


def _group(fields: dict[str, Any]) -> HeldGroup:
    plain = {name: fields[name] for name in HeldGroup.__dataclass_fields__}
    return HeldGroup(**{**plain, "datasets": _by_name(fields["datasets"])})
