"""What the model may read: held files, stand-ins, runs on the real data, and releases."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from heartwood import _display, _kernel
from heartwood._client import Client, Update, decode
from heartwood._error import HeartwoodError
from heartwood._native import draft_cautions, draft_words, plan_words, sentences
from heartwood._runs import CheckedOutput, Output, Released, Review, Run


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
    """`sees` says what the model can see, and `problem` why nothing can be sent to it.

    `withdrew` is whether this call hid something that the model could have read. Sessions then
    start afresh, and earlier changes can no longer be undone. `out_of_date` names the datasets
    that have changed since their stand-ins were made, and `stale` the kept ones whose code or
    inputs have.
    """

    sees: str
    held: Sequence[str]
    held_groups: Sequence[HeldGroup]
    open: Sequence[str]
    closed: Sequence[str]
    datasets: Mapping[str, str]
    out_of_date: Sequence[str]
    stale: Sequence[str]
    may_open: bool
    withdrew: bool
    problem: HeartwoodError | None
    runs: Sequence[Run]


@dataclass(frozen=True, repr=False)
class StandIn:
    """A stand-in that has yet to be accepted. `tables` are as in `heartwood data add --json`."""

    id: str
    name: str
    path: str
    tables: Sequence[Mapping[str, Any]]
    references: Sequence[str]
    suggested_references: Sequence[str]
    cautions: Sequence[str]
    _words: tuple[str, str]

    def __repr__(self) -> str:
        # `tables` also has real levels that were not kept, which a notebook would save.
        return _display.stand_in_text(self)


class Data:
    """A session's `data`. Each change is recorded.

    In a notebook, each decision but `close` is shown and asked about first.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    def list(self) -> DataStanding:
        """What the model can see, what is held from it, and the runs in quarantine."""
        return _standing(self._client.call("list_data"))

    def open(self, *paths: str | os.PathLike[str]) -> DataStanding:
        """Let the model read these files or folders. `"."` is the project."""
        names = [os.fspath(path) for path in paths]
        self._client.call("check_opening", paths=names)
        question = f"Let the model read {_display.line(', '.join(names))}?"
        _kernel.require_yes(lambda: sentences()["opening"], question, "nothing was opened")
        return self._open(names)

    def close(self, *paths: str | os.PathLike[str]) -> DataStanding:
        """Hold these files or folders from the model. `"."` guards the project again."""
        names = [os.fspath(path) for path in paths]
        return _standing(self._client.call("close_data", paths=names))

    def keep(self, group: HeldGroup) -> DataStanding:
        """Note that these files are to stay held, so that nobody is asked about them again."""
        question = "Keep these from the model, and not be asked again?"
        _kernel.require_yes(lambda: _display.line(group.description), question, "nothing was noted")
        return self._keep(group)

    def preview(
        self,
        name: str,
        path: str | os.PathLike[str] = "",
        *,
        participants: Sequence[str] = (),
        headings: Sequence[str] = (),
        keep_levels: Sequence[str] = (),
        omit: Sequence[str] = (),
        references: Sequence[str] = (),
    ) -> StandIn:
        """Read the data once, and make its stand-in. Nothing is declared until `add`.

        `path` may be a database's address. Without it, the query's result `name` is profiled.
        """
        chosen = {"participants": _several(participants), "headings": _several(headings)}
        chosen["references"] = _several(references)
        draft = self._client.call("inspect_data", name=name, path=os.fspath(path), **chosen)
        if levels := _several(keep_levels):
            kept = {"keep_levels": levels, "omit": _several(omit)}
            draft = self._client.call("revise_data", draft=draft["id"], **kept)
        cautions = draft_cautions(json.dumps(draft))
        if (route := self._client.call("list_data")["route"]) and route["is_approved"]:
            cautions.append("{approved} {one-way}".format_map(sentences()))
        return decode(StandIn, draft, cautions=cautions, _words=draft_words(json.dumps(draft)))

    def add(self, data: StandIn | str, path: str | os.PathLike[str] | None = None) -> DataStanding:
        """Declare data controlled: with exactly this stand-in, or by its name and `path`."""
        if isinstance(data, str):
            if path is None:
                raise HeartwoodError("HW-USAGE-001", "the data has no path", "use add(name, path)")
            data = self.preview(data, path)
        _kernel.require_yes(data.__repr__, "Use this stand-in?", "the data was not declared")
        return self._add(data)

    def remove(self, name: str) -> DataStanding:
        """Declare that a dataset is no longer controlled."""
        question = f"Remove the dataset {_display.line(name)}?"
        _kernel.require_yes(lambda: sentences()["removal"], question, "it is still controlled")
        return _standing(self._client.call("remove_data", name=name))

    def run(
        self,
        *command: str | os.PathLike[str],
        skills: Sequence[str] = (),
        timeout: int | None = None,
        job: bool = False,
        slurm: str | None = None,
        rehearse: bool = True,
        on_output: Callable[[bytes], object] | None = None,
    ) -> Run:
        """Run a program with its arguments on the real data, and keep its outputs in quarantine.

        `on_output` is given what it prints, which is real. An interrupt ends it. A `job`, or one
        with `slurm` flags, is only started.
        """

        def show(update: Update) -> None:
            if on_output:
                on_output(base64.b64decode(update["base64"]))

        words = [os.fspath(word) for word in command]
        params = {"command": words, "skills": _several(skills), "timeout": timeout}
        params |= {"job": job, "slurm": slurm, "rehearse": rehearse}
        try:
            return decode(Run, self._client.follow("run_on_data", show, **params))
        except KeyboardInterrupt:
            self._client.call("stop_run")
            raise

    def query(self, name: str, source: str, sql: str, *, job: bool = False) -> Run:
        """Run one SELECT on the database `source`, and keep its result as the dataset `name`.

        In a notebook, a price is shown and asked about first. An interrupt cancels the query. A
        `job` is only started.
        """
        asked = {"name": name, "source": source, "sql": sql}
        plan = self._client.call("check_query", **asked)
        cost = plan["cost"]
        if cost and cost["refusal"]:
            raise HeartwoodError(*(cost["refusal"][it] for it in ("code", "message", "hint")))
        if cost:
            words = "\n".join(map(_display.line, plan_words(json.dumps(plan))))
            _kernel.require_yes(lambda: words, "Run it?", "nothing was run")
        terms = {"job": job, "most_bytes": cost and cost["most_bytes"]}
        try:
            return decode(Run, self._client.follow("run_query", lambda _: None, **asked, **terms))
        except KeyboardInterrupt:
            self._client.call("stop_run")
            raise

    def rule(self, rule: str | int | None = None) -> str:
        """The rule that this project's outputs are checked against. Given one, choose it."""
        if rule is None:
            return str(self._client.call("list_data")["rule"])
        _kernel.require_yes(lambda: str(rule), "Check outputs by it?", "the rule stays")
        return str(self._client.call("choose_rule", rule=str(rule))["rule"])

    def review(self, run: Run | str | None = None, *, rule: str | int | None = None) -> Review:
        """Check the outputs of this run, or of the latest, under the project's rule or another."""
        chosen = None if rule is None else str(rule)
        return decode(Review, self._client.call("review_run", run=_id(run), rule=chosen))

    def correct(
        self,
        review: Review,
        output: Output | str,
        column: int,
        role: Literal["label", "count", "share", "estimate", "setting"],
        *,
        row: int | None = None,
        table: int = 1,
    ) -> Review:
        """Say what a column is, or one cell of it, and check again. All count from 1."""
        original = _find(review, output)[0]
        question, typed = f"Take column {column} for {role}s?", (review.run.id, original.sha256)
        _kernel.require_yes(lambda: original.name, question, "nothing was corrected", typed)
        choice = _choice(review, original)
        correction = {"table": table, "column": column, "row": row, "role": role}
        return decode(Review, self._client.call("correct_role", **choice, correction=correction))

    def read(self, review: Review, output: Output | str) -> bytes:
        """The first 8 MiB of an output or of its suppressed copy, by itself, name or digest."""
        _, chosen = _find(review, output)
        content = self._client.call("read_output", **_choice(review, chosen))
        return base64.b64decode(content["base64"])

    def release(self, review: Review, output: Output | str, reason: str | None = None) -> Released:
        """Let an output or its suppressed copy into the project, and so to the model.

        One with findings takes a `reason`, which is recorded.
        """
        return self._release(review, self._confirmed(review, [output]), reason)[0]

    def restore(self, path: str | os.PathLike[str] | None = None) -> Sequence[Released]:
        """Put back the releases that have been deleted: all of them, or those at `path`."""
        done = self._client.call("restore_releases", path=path and os.fspath(path))
        return [decode(Released, each) for each in done["released"]]

    def restore_dataset(self, name: str) -> DataStanding:
        """Put back the kept dataset that a run replaced and did not fill."""
        return _standing(self._client.call("restore_dataset", name=name))

    def discard(self, run: Run | str) -> DataStanding:
        """Delete a run's outputs from the quarantine."""
        name = str(_id(run))
        _kernel.require_yes(lambda: _display.line(name), "Delete its outputs?", "they stay", [name])
        return _standing(self._client.call("discard_run", run=name))

    def _confirmed(self, review: Review, outputs: Sequence[Output | str]) -> Sequence[str]:
        """Their digests."""
        found = [_find(review, output) for output in outputs]

        def shown() -> str:
            return "\n".join(_display.release_text(*it, self.read(review, it[1])) for it in found)

        digests = [chosen.sha256 for _, chosen in found]
        typed = (review.run.id, *digests)
        _kernel.require_yes(shown, "Release this to the model?", "nothing was released", typed)
        return digests

    def _release(
        self, review: Review, sha256: Sequence[str], reason: str | None, note: str | None = None
    ) -> Sequence[Released]:
        choice = {"run": review.run.id, "rule": review.rule, "sha256": sha256}
        done = self._client.call("release_outputs", **choice, reason=reason, note=note)
        return [decode(Released, each) for each in done["released"]]

    def _open(self, paths: Sequence[str]) -> DataStanding:
        return _standing(self._client.call("open_data", paths=paths))

    def _keep(self, group: HeldGroup) -> DataStanding:
        return _standing(self._client.call("keep_held", folder=group.folder, kind=group.kind))

    def _add(self, stand_in: StandIn) -> DataStanding:
        return _standing(self._client.call("add_data", draft=stand_in.id))


def _several(values: Sequence[str]) -> Sequence[str]:
    return [values] if isinstance(values, str) else values


def _id(run: Run | str | None) -> str | None:
    return run.id if isinstance(run, Run) else run


def _find(review: Review, output: Output | str) -> tuple[CheckedOutput, Output]:
    """What was checked, and which of it and its suppressed copy is meant. A name means itself."""
    wanted = output.sha256 if isinstance(output, Output) else str(output)
    for each in review.outputs:
        if wanted in (each.name, each.sha256):
            return each, each
    for each in review.outputs:
        if each.suppressed and wanted == each.suppressed.sha256:
            return each, each.suppressed
    raise HeartwoodError(
        "HW-DATA-006",
        f"this review has no output or suppressed copy `{_display.line(wanted)}`",
        "print the review, and give a name or a digest that it shows",
    )


def _choice(review: Review, output: Output) -> dict[str, str]:
    return {"run": review.run.id, "sha256": output.sha256, "rule": review.rule}


def _by_name(datasets: Sequence[Mapping[str, str]]) -> Mapping[str, str]:
    return {dataset["name"]: dataset["path"] for dataset in datasets}


def _standing(data: Mapping[str, Any]) -> DataStanding:
    groups = [
        decode(HeldGroup, it, datasets=_by_name(it["datasets"])) for it in data["held_groups"]
    ]
    sees, datasets = data["sees"]["sentence"], _by_name(data["datasets"])
    found = data["problem"]
    problem = found and HeartwoodError(found["code"], found["message"], found["hint"])
    changed = [it["name"] for it in data["datasets"] if it["is_out_of_date"]]
    stale = [it["name"] for it in data["datasets"] if it["stage"] and it["stage"]["changed"]]
    fields = {"held_groups": groups, "datasets": datasets, "out_of_date": changed, "stale": stale}
    return decode(DataStanding, data, sees=sees, problem=problem, **fields)
