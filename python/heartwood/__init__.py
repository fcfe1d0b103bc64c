"""Heartwood: a coding agent for biomedical researchers who work with controlled data.

with heartwood.Session() as session:
    view = session.ask("How many people are in the cohort?")
"""

import importlib
from typing import TYPE_CHECKING, Any

from heartwood._error import HeartwoodError
from heartwood._native import VERSION as _VERSION

_MODULES = ("._view", "._history", "._runs", "._data", "._session")

if TYPE_CHECKING:
    from heartwood._data import Data, DataStanding, HeldGroup, StandIn
    from heartwood._history import (
        Change,
        Provenance,
        Reproduction,
        Step,
        UndoItem,
        UndoPlan,
        UsedFile,
    )
    from heartwood._runs import CheckedOutput, Finding, Output, Released, Review, Run
    from heartwood._session import Session
    from heartwood._view import Action, Entry, Job, Pending, PlanItem, Proposed, View
else:
    # Importing these takes most of the time, so it waits until one is used.
    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module 'heartwood' has no attribute {name!r}")
        modules = (importlib.import_module(module, __name__) for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Action",
    "Change",
    "CheckedOutput",
    "Data",
    "DataStanding",
    "Entry",
    "Finding",
    "HeartwoodError",
    "HeldGroup",
    "Job",
    "Output",
    "Pending",
    "PlanItem",
    "Proposed",
    "Provenance",
    "Released",
    "Reproduction",
    "Review",
    "Run",
    "Session",
    "StandIn",
    "Step",
    "UndoItem",
    "UndoPlan",
    "UsedFile",
    "View",
    "__version__",
]

__version__: str = _VERSION


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext heartwood` calls, to add the `%%heartwood` magic."""
    from heartwood._magic import heartwood

    shell.register_magic_function(heartwood, magic_kind="line_cell")
