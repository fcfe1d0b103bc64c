"""The one decision about a run's outputs, as a notebook shows it and asks it."""

from __future__ import annotations

import base64
import html
import json
from collections.abc import Iterator, Mapping
from typing import Any

from heartwood import _display, _kernel
from heartwood._client import Client, decode
from heartwood._native import differences, release_answer, release_choices, sentences, visible
from heartwood._runs import Output, Review

_PICTURES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "svg": "svg+xml"}
_SHOWN_CHARS = 100_000
_GONE = "The outputs were shown here. They are not saved in the notebook."

Bundle = dict[str, str]


def ask(client: Client, review: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Shows the outputs until there is an answer. `None` is to decide later."""
    words = json.dumps(review)
    choices = "".join(f"\n  {typed}: {meaning}" for typed, meaning in release_choices(words))
    with _kernel.showing(list(_bundles(client, review)), _GONE):
        question = f"What may the model see?{choices}\n  Enter: decide later\n"
        while typed := _kernel.answer(question):
            answer = json.loads(release_answer(words, typed))
            if answer is not None and "again" not in answer:
                return dict(answer)
            print(answer["again"]["why"] if answer else "That is not one of the answers.")
    return None


def _bundles(client: Client, fields: Mapping[str, Any]) -> Iterator[Bundle]:
    review = decode(Review, fields)
    yield _text(_display.run_text(review))
    for number, each in enumerate(review.outputs, 1):
        yield _text(f"{number}. {_display.checked_text(each)}")
        yield from _content(client, review, each)
        if each.suppressed:
            yield _text(sentences()["suppressed"])
            yield from _content(client, review, each.suppressed)
    yield _text(sentences()["checks"])


def _content(client: Client, review: Review, output: Output) -> Iterator[Bundle]:
    read = client.call("read_output", run=review.run.id, sha256=output.sha256, rule=review.rule)
    kind, content = output.name.lower().rpartition(".")[2], base64.b64decode(read["base64"])
    unshown = _text(sentences()["unshown"])
    if read["truncated"]:
        yield unshown
    elif kind in _PICTURES:
        yield _picture(_PICTURES[kind], content)
    elif kind == "pdf":
        yield {"text/plain": unshown["text/plain"], "application/pdf": read["base64"]}
    elif kind == "ipynb" and (cells := _cells(content)):
        yield from cells
    elif b"\0" in content or len(content) > _SHOWN_CHARS:
        yield unshown
    else:
        rehearsed = base64.b64decode(read["rehearsed_base64"] or read["base64"])
        yield _marked(*(visible(it.decode(errors="replace"), True) for it in (content, rehearsed)))


def _cells(content: bytes) -> list[Bundle]:
    """Empty unless it is a notebook. All but pictures are shown as text, since HTML can fetch."""
    shown: list[Bundle] = []
    try:
        for number, cell in enumerate(json.loads(content)["cells"], 1):
            shown.append(_text(f"Cell {number}\n{''.join(cell['source'])}"))
            for output in cell.get("outputs", []):
                for kind, value in output.get("data", output).items():
                    if kind in ("image/png", "image/jpeg"):
                        picture = base64.b64decode("".join(value))
                        shown.append(_picture(kind.removeprefix("image/"), picture))
                    elif kind not in ("name", "output_type"):
                        is_text = isinstance(value, str | list)
                        text = "".join(value) if is_text else json.dumps(value)
                        shown.append(_text(_display.barred(text)))
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
    return shown


def _picture(kind: str, content: bytes) -> Bundle:
    # In an `img`, an SVG runs no script and fetches nothing.
    address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    picture = f'<img src="{address}" alt="The output" style="max-width: 100%">'
    return {"text/plain": sentences()["unshown"], "text/html": picture}


def _marked(text: str, rehearsed: str) -> Bundle:
    pieces = (
        f"<mark>{html.escape(piece)}</mark>" if differs else html.escape(piece)
        for differs, piece in differences(text, rehearsed)
    )
    marked = _display.inert(f"<pre>{''.join(pieces)}</pre>")
    return {"text/plain": _display.barred(text), "text/html": marked}


def _text(text: str) -> Bundle:
    return {"text/plain": visible(text, True)}
