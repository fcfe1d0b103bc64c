"""Reviewing in a notebook, where "Run All" runs cells that nobody is reading.

So there, only a person's own keystrokes decide: an answer to a question, or a random id, typed.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from heartwood import _display
from heartwood._error import HeartwoodError
from heartwood._view import Pending


def shell() -> Any:
    """IPython's, if this is a notebook's kernel. IPython is not imported to find that out."""
    ipython = sys.modules.get("IPython")
    found = ipython.get_ipython() if ipython else None
    return found if hasattr(found, "kernel") else None


def is_in_cell(text: str) -> bool:
    """Whether the source of the cell that is running spells this out."""
    found = shell()
    return bool(found) and text in found.kernel.get_parent().get("content", {}).get("code", "")


def require_yes(
    shown: Callable[[], str], question: str, consequence: str, ids: Sequence[str] = ()
) -> None:
    """In a kernel, shows what is at stake and asks, unless the cell spells out all of `ids`."""
    if not shell() or (ids and all(map(is_in_cell, ids))):
        return
    print(shown(), flush=True)
    if not is_yes(answer(f"{question} [y/N] ")):
        raise HeartwoodError(
            "HW-USAGE-002",
            f"{consequence}, since nobody answered yes",
            "run this cell by itself, read what it shows, and answer y",
        )


def is_yes(typed: str | None) -> bool:
    return (typed or "").lower() in ("y", "yes")


def ask(pending: Pending, question: str) -> str | None:
    """Show the set, and return the answer. `None` where nobody can give one."""
    plain, rich = _display.pending_text(pending), _display.pending_html(pending)
    if kernel := shell():
        sys.stdout.flush()
        kernel.display_pub.publish({"text/plain": plain, "text/html": rich})
    else:
        print(plain)
    return answer(question)


@contextmanager
def showing(bundles: Sequence[dict[str, str]], afterwards: str) -> Iterator[None]:
    """Shows real values only meanwhile, since a notebook is saved with whatever its cells show."""
    if not (kernel := shell()):
        print("\n".join(bundle["text/plain"] for bundle in bundles))
        yield
        return
    names = [{"display_id": os.urandom(16).hex()} for _ in bundles]
    sys.stdout.flush()
    try:
        for bundle, name in zip(bundles, names, strict=True):
            kernel.display_pub.publish(bundle, transient=name)
        yield
    finally:
        for number, name in enumerate(names):
            blank = {"text/plain": "" if number else afterwards}
            kernel.display_pub.publish(blank, transient=name, update=True)


def answer(question: str) -> str | None:
    """`None` where nobody can give one."""
    try:
        return input(question).strip()
    # A kernel raises the second when it is run by nbconvert or papermill.
    except (EOFError, NotImplementedError):
        return None
