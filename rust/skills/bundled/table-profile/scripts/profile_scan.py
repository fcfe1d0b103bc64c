"""One pass over a table, which keeps each column's distinct values and no rows."""

import itertools
from collections import Counter
from dataclasses import dataclass

from column_names import names_identifier, names_person, words
from column_values import Column
from input_errors import InputError
from table_reader import Table

MOST_GIGABYTES = 4
MOST_DISTINCT = 30_000_000
_BATCH_CELLS = 20_000
_ENDS = {
    "start": ("end", "stop"),
    "begin": ("end",),
    "from": ("to", "thru"),
    "admit": ("discharge",),
    "admission": ("discharge",),
    "admitted": ("discharged",),
    "admittime": ("dischtime",),
    "birth": ("death",),
    "birthdate": ("deathdate",),
    "dob": ("dod",),
}

Pairs = Counter[tuple[str, str]]


@dataclass
class Scan:
    name: str
    rows: int
    columns: list[Column]
    key: list[Column]
    repeated_rows: int
    # Not counting whole rows that repeat.
    repeated_keys: int
    periods: dict[tuple[Column, Column], Pairs]


def scan(table: Table, key: list[int]) -> Scan:
    table.file.require_at_most(MOST_GIGABYTES)
    candidate = key or _likely_key(table)
    cells: list[Counter[str]] = [Counter() for _ in table.names]
    periods: dict[tuple[int, int], Pairs] = {pair: Counter() for pair in _periods(table.names)}
    # Among even 100 million rows, two share a 64-bit hash in fewer than 1 run in 1,000.
    row_hashes: set[int] = set()
    key_hashes: set[int] = set()
    count = repeated_keys = 0

    rows = (tuple(map(str.strip, row)) for _, row in table.rows())
    while batch := list(itertools.islice(rows, _BATCH_CELLS // len(cells))):
        count += len(batch)
        columns = list(zip(*batch, strict=True))
        for counter, column in zip(cells, columns, strict=True):
            counter.update(column)
        for (start, end), pairs in periods.items():
            pairs.update(zip(columns[start], columns[end], strict=True))
        for row in batch:
            if (row_hash := hash(row)) not in row_hashes:
                row_hashes.add(row_hash)
                parts = tuple([table.options.present(row[i]) for i in candidate])
                if parts and None not in parts:
                    repeated_keys += hash(parts) in key_hashes
                    key_hashes.add(hash(parts))
        if sum(map(len, (row_hashes, *cells, *periods.values()))) > MOST_DISTINCT:
            raise InputError(
                f"{table.file} is over the limit of {MOST_DISTINCT} distinct rows and values",
                "save a sample of its rows, or fewer columns, to another file",
            )

    read = [Column(table, name, cells.pop(0)) for name in table.names]
    # A guessed key that repeats this often is meant to, as `person_id` does in a table of visits.
    if not key and candidate != _own_id(table) and repeated_keys * 10 > count:
        candidate, repeated_keys = [], 0
    return Scan(
        name=table.file.name,
        rows=count,
        columns=read,
        key=[read[i] for i in candidate],
        repeated_rows=count - len(row_hashes),
        repeated_keys=repeated_keys,
        periods={(read[start], read[end]): pairs for (start, end), pairs in periods.items()},
    )


def _own_id(table: Table) -> list[int]:
    own = [*words(table.file.name), "id"]
    return [i for i, name in enumerate(table.names) if words(name) == own][:1]


def _likely_key(table: Table) -> list[int]:
    first = [0] if names_identifier(table.names[0]) else []
    people = [i for i, name in enumerate(table.names) if names_person(name)]
    return _own_id(table) or first or people[:1]


def _periods(names: list[str]) -> list[tuple[int, int]]:
    """Pairs of columns whose names differ only as a start's and an end's do."""
    positions = {tuple(words(name)): i for i, name in enumerate(names)}
    return [
        (i, positions[other])
        for name, i in positions.items()
        for at, word in enumerate(name)
        for end in _ENDS.get(word, ())
        if (other := (*name[:at], end, *name[at + 1 :])) in positions
    ]
