"""How a session looks in a notebook.

What a model or a file wrote stays text. As Markdown it could name an image, which the browser
would fetch with whatever the model put in its address.
"""

from __future__ import annotations

import dataclasses
import html
import json
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from heartwood._native import (
    caption,
    change_flags,
    diff_lines,
    plan_words,
    real_values,
    script_words,
    sentences,
    status_words,
    undo_sections,
    visible,
)

if TYPE_CHECKING:
    from heartwood._data import HeldGroup, StandIn
    from heartwood._history import UndoPlan
    from heartwood._runs import CheckedOutput, Output, Review
    from heartwood._view import Entry, Pending, Proposed, View

_CAPTIONED = {
    "job-ended",
    "planted",
    "release",
    "result",
    "retry",
    "skill-refused",
    "skill-withdrawn",
    "withheld",
}
_PRINTED_LINES = 20
_RELEASED_BYTES = 100_000

_CARD = "border: 1px solid #8886; border-radius: 8px; padding: .4em .9em; margin: .4em 0"
_TEXT = "white-space: pre-wrap; overflow-wrap: anywhere; margin: .4em 0"
_CODE = f"{_TEXT}; background: #8881; padding: .4em .6em; unicode-bidi: isolate-override"
_DIFF = {"added": "background: #2da44e33", "removed": "background: #cf222e33"}


def view_text(view: View) -> str:
    parts = [barred(view.answer, is_code=False) if view.answer else "", _status(view)]
    parts += [pending_text(view.pending) if view.pending else "", _error(view)]
    return "\n".join(filter(None, parts))


def view_html(view: View) -> str:
    parts = [_block(view.answer, _TEXT)] if view.answer else []
    if view.pending:
        parts.append(pending_html(view.pending))
    else:
        parts.append(f"<p><small>{_status(view)}</small></p>")
    if view.error:
        parts.append(_block(str(view.error), _TEXT))
    return inert("".join(parts))


def pending_text(pending: Pending) -> str:
    def action(number: int, each: Proposed) -> str:
        lines = [f"{number}. {line(each.title)} ({each.risk} risk: {line(each.risk_reason)})"]
        diff = "\n".join(text for _, text in diff_lines(each.diff or ""))
        lines += [barred(text) for text in (each.warning, each.command, diff) if text]
        lines += map(line, plan_words(json.dumps(each.query)) if each.query else [])
        for script in each.scripts:
            changes = "\n".join(text for _, text in diff_lines(script["changes"] or ""))
            lines.append(line(script_words(json.dumps(script))))
            lines += [barred(text) for text in (script["text"], changes) if text]
        return "\n".join(lines)

    actions = (action(number, each) for number, each in enumerate(pending.actions, 1))
    return "\n".join([f"Review {pending.id}", *actions])


def pending_html(pending: Pending) -> str:
    def action(each: Proposed) -> str:
        title, reason = (html.escape(line(text)) for text in (each.title, each.risk_reason))
        parts = [f"<b>{title}</b><br><small>{each.risk.title()} risk: {reason}</small>"]
        parts += [_block(each.warning, _TEXT)] if each.warning else []
        parts += [_block(each.command, _CODE, "pre")] if each.command else []
        parts += [_diff(each.diff)] if each.diff else []
        plan = plan_words(json.dumps(each.query)) if each.query else []
        parts += [f"<p>{html.escape(line(words))}</p>" for words in plan]
        for script in each.scripts:
            parts.append(f"<p>{html.escape(line(script_words(json.dumps(script))))}</p>")
            parts += [_diff(script["changes"])] if script["changes"] else []
            parts.append(_block(script["text"], _CODE, "pre"))
        return f"<li>{''.join(parts)}</li>"

    heading = f"<p><b>Waiting for your review</b> <code>{html.escape(pending.id)}</code></p>"
    actions = "".join(map(action, pending.actions))
    return inert(f'<div style="{_CARD}">{heading}<ol>{actions}</ol></div>')


def entry_text(entry: Entry) -> str:
    """A line or so for what a person following along should see, and otherwise nothing."""
    details = entry.details
    match entry.kind:
        case "started":
            return f"▸ {line(details['title'])}"
        case "result" if not details.get("quarantined"):
            lines = details["output"].splitlines()
            more = ["…"] if lines[_PRINTED_LINES:] else []
            mark = f"\n  {sentences()['invented']}" if details.get("invented") else ""
            return barred("\n".join(lines[:_PRINTED_LINES] + more) or details["outcome"]) + mark
        case "changes":
            return "\n".join(map(_change, details["changes"]))
        case "opinion":
            return barred(details["text"], is_code=False)
        case kind if kind in _CAPTIONED:
            return line(caption(json.dumps({"kind": entry.kind, **details})) or "")
    return ""


def _change(change: dict[str, object]) -> str:
    flags = "".join(f" ({flag})" for flag in change_flags(json.dumps(change)))
    return f"  {change['kind']} {line(str(change['path']))}{flags}"


def question_text(groups: Sequence[HeldGroup]) -> str:
    lines = (f"  {line(group.description)}" for group in groups)
    return "\n".join([sentences()["question"], *lines, sentences()["opening"]])


def stand_in_text(stand_in: StandIn) -> str:
    lines = [f"What the model would see of {stand_in.path}"]
    for table in stand_in.tables:
        title = table["file"] + (f"[{table['sheet']}]" if table["sheet"] else "")
        lines.append(f"  {title} (participant column: {table['participant'] or 'none'})")
        for column in table["columns"]:
            name = column["name"] + " (invented name)" * column["is_renamed"]
            notes = f"  ({column['relation']})" if column["relation"] else ""
            if real := real_values(json.dumps(column)):
                notes += f"  real: {', '.join(real)}"
            lines.append(f"    {name}, {column['kind']}: {', '.join(column['examples'])}{notes}")
        if doubted := table["doubted_heading"]:
            lines.append(f"    Not copied from its first row: {', '.join(doubted):.300}")
    legend, about_references = stand_in._words
    lines.append(legend)
    if suggested := stand_in.suggested_references:
        lines.append(f"{about_references} Not yet confirmed: {', '.join(suggested)}.")
    return "\n".join(map(line, [*lines, *stand_in.cautions]))


def review_text(review: Review) -> str:
    return "\n".join([run_text(review), *map(checked_text, review.outputs), sentences()["checks"]])


def run_text(review: Review) -> str:
    run = review.run
    heading = f"{run.id}: {line(run.command)} (rule {review.rule})"
    return "\n".join([heading, line(f"It {run.ending or 'is running'}."), *map(line, run.notes)])


def release_text(original: CheckedOutput, chosen: Output, content: bytes) -> str:
    """All that a release lets through, as far as it is text."""
    copy = f"{sentences()['suppressed']}, of {line(original.name)}"
    heading = checked_text(original) if chosen is original else copy
    is_shown = b"\0" not in content and len(content) <= _RELEASED_BYTES
    body = barred(content.decode(errors="replace")) if is_shown else sentences()["unshown"]
    return "\n".join([heading, body, sentences()["checks"]])


def checked_text(output: CheckedOutput) -> str:
    findings = [f"{output.verdict.title()}. {sentences()[output.verdict]}"]
    findings += [f"! {line(each.message)}" for each in output.findings]
    findings += [f"? {line(each)}" for each in output.unexamined]
    copy = [f"{sentences()['suppressed']}: {output.suppressed.sha256}"] if output.suppressed else []
    findings += [sentences()[output.rehearsed]] if output.rehearsed else []
    details = (f"  {text}" for text in (*findings, *map(line, output.notes), *copy))
    return "\n".join([f"{line(output.name)} {output.sha256}", *details])


def undo_text(plan: UndoPlan) -> str:
    sections = undo_sections(json.dumps(dataclasses.asdict(plan)))
    return "\n".join(f"{title}:\n  " + "\n  ".join(map(line, paths)) for title, paths in sections)


def barred(text: str, *, is_code: bool = True) -> str:
    """Behind a bar, so that it cannot pass for Heartwood's own words."""
    return textwrap.indent(visible(text.rstrip("\n"), is_code), "│ ", lambda _: True)


def _status(view: View) -> str:
    return status_words(json.dumps(view.status))


def _error(view: View) -> str:
    return visible(str(view.error), False) if view.error else ""


def line(text: str) -> str:
    return visible(text, True).replace("\n", "<LF>")


def _block(text: str, style: str, tag: str = "div") -> str:
    return f'<{tag} style="{style}">{html.escape(visible(text, tag == "pre"))}</{tag}>'


def _diff(hunks: str) -> str:
    spans = (
        f'<span style="{_DIFF.get(kind, "")}">{html.escape(text)}</span>'
        for kind, text in diff_lines(hunks)
    )
    joined = "\n".join(spans)
    return f'<pre style="{_CODE}">{joined}</pre>'


def inert(content: str) -> str:
    """JupyterLab would typeset what lies between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
