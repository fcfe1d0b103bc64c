"""Writes the project's files. Nothing is overwritten, and a run that fails removes what it made."""

import csv
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

from . import _omop, _texts
from ._refusal import RefusalError
from ._simulation import simulate


def create_project(folder: Path, *, people: int, seed: int) -> None:
    """Fill `folder`, which must be new or empty."""
    made = _Made()
    try:
        _require_vacant(folder)
        _write(made, folder, people, seed)
    except OSError as error:
        made.remove()
        raise RefusalError(
            f"cannot write to `{folder}`: {error.strerror}",
            hint="name a folder in a place that you can write to and that has free space",
        ) from error
    except BaseException:
        made.remove()
        raise


def _require_vacant(folder: Path) -> None:
    hint = "name a new or empty folder"
    if folder.is_dir():
        if any(folder.iterdir()):
            raise RefusalError(f"`{folder}` is not empty", hint=hint)
    elif folder.exists() or folder.is_symlink():
        raise RefusalError(f"`{folder}` exists and is not a folder", hint=hint)


def _write(made: "_Made", folder: Path, people: int, seed: int) -> None:
    made.folder(folder / "data")
    with made.file(folder / "README.md") as file:
        file.write(_texts.readme(people=people, seed=seed))
    with made.file(folder / "AGENTS.md") as file:
        file.write(_texts.AGENTS)
    with made.file(folder / "ask.ipynb") as file:
        file.write(Path(__file__).with_name("ask.ipynb").read_text(encoding="utf-8"))

    with ExitStack() as files:
        writers = {}
        for table, columns in _omop.COLUMNS.items():
            file = files.enter_context(made.file(folder / "data" / f"{table}.csv"))
            writers[table] = csv.DictWriter(file, dict.fromkeys(columns), lineterminator="\n")
            writers[table].writeheader()
        for table, row in _omop.rows(simulate(people=people, seed=seed)):
            writers[table].writerow(row)


class _Made:
    """Creates files and folders, and remembers which."""

    def __init__(self) -> None:
        self._paths: list[Path] = []

    def folder(self, path: Path) -> None:
        for step in (*reversed(path.parents), path):
            if not step.exists():
                step.mkdir()
                self._paths.append(step)

    def file(self, path: Path) -> TextIO:
        file = path.open("x", encoding="utf-8", newline="")
        self._paths.append(path)
        return file

    def remove(self) -> None:
        for path in reversed(self._paths):
            with suppress(OSError):
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()
