"""Heartwood: a coding agent for biomedical researchers who work with controlled data."""

from heartwood._native import VERSION as _VERSION

__all__ = ["__version__"]

__version__: str = _VERSION
