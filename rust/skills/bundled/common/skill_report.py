"""A result as Markdown and as CSV files, both from the same already suppressed cells."""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path

from input_errors import InputError, quoted, visible

_MARKUP = re.compile(r"[|\\]|<(?=[A-Za-z/!?])|\](?=\()")
_FORMULA = re.compile(r"\s*(?!-[\d.]+$)[=+\-@]")


@dataclass
class Section:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    # Markdown then gives the first cell once for each run of rows that share it.
    is_grouped: bool = False

    def markdown(self) -> str:
        if not self.rows:
            return f"## {self.title}\n\nNone."
        lines = [f"## {self.title}", "", _line(self.header), "|" + "---|" * len(self.header)]
        previous = None
        for first, *rest in self.rows:
            lines.append(_line(["" if self.is_grouped and first == previous else first, *rest]))
            previous = first
        return "\n".join(lines)

    def write(self, path: Path) -> None:
        # Without the byte-order mark, Excel misreads letters outside ASCII.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(map(_inert, row) for row in (self.header, *self.rows))


@dataclass
class Report:
    sections: list[Section]
    notes: list[str]
    inputs: list[Path]

    def markdown(self) -> str:
        notes = "\n".join(f"- {_escaped(note)}" for note in self.notes)
        return "\n\n".join([*(section.markdown() for section in self.sections), notes])

    def save(self, output: Path) -> None:
        """Write a file for each section: into a folder, or as `output` and files beside it."""
        names = [section.title.lower().replace(" ", "-") + ".csv" for section in self.sections]
        if output.suffix.lower() == ".csv":
            paths = [output, *(output.with_name(f"{output.stem}-{name}") for name in names[1:])]
        elif output.suffix and not output.is_dir():
            raise InputError(
                f"`--output` cannot be {quoted(output)}", "name a .csv file or a folder"
            )
        else:
            paths = [output / name for name in names]
        try:
            # Comes first because `new/../input.csv` leads nowhere until `new` exists.
            paths[0].parent.mkdir(parents=True, exist_ok=True)
            for path in paths:
                if path.exists() and any(map(path.samefile, self.inputs)):
                    raise InputError(
                        f"`--output` would overwrite the input {quoted(path)}",
                        "name a place apart from the data, such as `results`",
                    )
            for section, path in zip(self.sections, paths, strict=True):
                section.write(path)
        except OSError as error:
            raise InputError(
                f"cannot write to {quoted(output)}: {error.strerror}",
                "name a place in the project that you can write to",
            ) from error
        self.notes.append(f"Saved {', '.join(map(quoted, paths))}.")


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(map(_escaped, cells)) + " |"


def _escaped(text: str) -> str:
    return visible(_MARKUP.sub(r"\\\g<0>", text))


def _inert(cell: str) -> str:
    text = visible(cell)
    return f"'{text}" if _FORMULA.match(text) else text
