"""Heartwood: a coding agent for biomedical researchers who work with controlled data.

with heartwood.Session() as session:
    view = session.ask("How many people are in the cohort?")
"""

from typing import Any

from heartwood._error import HeartwoodError
from heartwood._native import VERSION as _VERSION
from heartwood._session import Session
from heartwood._view import Action, Entry, Pending, PlanItem, Proposed, View

__all__ = [
    "Action",
    "Entry",
    "HeartwoodError",
    "Pending",
    "PlanItem",
    "Proposed",
    "Session",
    "View",
    "__version__",
]

__version__: str = _VERSION


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext heartwood` calls, to add the `%%heartwood` magic."""
    from heartwood._magic import heartwood

    shell.register_magic_function(heartwood, magic_kind="line_cell")
