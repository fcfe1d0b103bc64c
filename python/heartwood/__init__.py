"""Heartwood: a coding agent for biomedical researchers who work with controlled data."""

from heartwood._error import HeartwoodError
from heartwood._native import VERSION as _VERSION

__all__ = ["HeartwoodError", "__version__"]

__version__: str = _VERSION
