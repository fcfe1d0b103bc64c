"""Has Heartwood read what Python's own library cannot: workbooks, Parquet, Stata and the like."""

import csv
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from input_errors import InputError, quoted

_ORDINARY = 3
# Heartwood's account of what is wrong with these is no better than ours.
_TEXT = (".csv", ".tsv", ".tab", ".psv", ".txt", ".gz")


def _command(path: Path) -> list[str]:
    return [os.environ["HEARTWOOD_EXECUTABLE"], "__table", str(path)]


def _unreadable(path: Path, why: str) -> InputError:
    return InputError(f"cannot read {quoted(path)}: {why.strip()}", "save or export it as CSV")


def table_names(path: Path) -> list[str]:
    """Of each of its tables, where a file's only one has none. Ordinary text has no tables here."""
    if not Path(os.environ.get("HEARTWOOD_EXECUTABLE", "")).is_file():
        return []
    done = subprocess.run(_command(path), capture_output=True, encoding="utf-8", check=False)
    if done.returncode == 0:
        return [name for (name,) in csv.reader(done.stdout.splitlines())]
    if done.returncode == _ORDINARY or path.suffix.lower() in _TEXT:
        return []
    raise _unreadable(path, done.stderr)


@contextmanager
def as_csv(path: Path, number: int) -> Iterator[IO[str]]:
    command, pipe = [*_command(path), str(number)], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, encoding="utf-8") as reader:
        assert reader.stdout
        assert reader.stderr
        yield reader.stdout
        # A table that broke off must not pass for a whole one.
        if not reader.stdout.read(1) and reader.wait():
            raise _unreadable(path, reader.stderr.read())
