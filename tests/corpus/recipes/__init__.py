"""Importing a module registers its recipes."""

from corpus.recipes import (  # noqa: F401
    counts,
    genetics,
    listings,
    models,
    notebooks,
    rates,
    sentences,
    summaries,
    survival,
    table_one,
    typed_tables,
)
