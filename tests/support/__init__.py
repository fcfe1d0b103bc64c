"""Tools for the tests and benchmarks. None of this ships."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
