"""A recipe takes the cohort, and returns an output with the kinds of finding that it deserves."""

import io
import re
import zipfile
from dataclasses import dataclass

import pandas as pd

RECIPES = []


@dataclass(frozen=True)
class Output:
    name: str
    tool: str
    is_safe: bool
    kinds: set[str]
    content: bytes

    @property
    def file(self):
        return f"{'safe' if self.is_safe else 'unsafe'}/{self.name}"


def labels(tool):
    """The decorators `safe` and `unsafe`, which take the ending of the file's name."""

    def label(is_safe):
        def with_ending(ending):
            def register(function):
                def make(rows):
                    content, kinds = function(rows.copy())
                    if not isinstance(content, bytes):
                        content = (str(content).rstrip("\n") + "\n").encode()
                    name = f"{function.__name__.replace('_', '-')}.{ending}"
                    return Output(name, tool, is_safe, kinds, content)

                RECIPES.append(make)
                return function

            return register

        return with_ending

    return label(True), label(False)


def printed(*parts):
    return "\n".join(map(str, parts))


def workbook(**sheets):
    """An Excel file whose bytes do not depend on the time."""
    written, fixed = io.BytesIO(), io.BytesIO()
    with pd.ExcelWriter(written, engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=any(table.index.names))
    with zipfile.ZipFile(written) as source, zipfile.ZipFile(fixed, "w") as target:
        for name in source.namelist():
            part = re.sub(rb"\d{4}-[\d-]+T[\d:]+Z", b"2026-03-02T10:15:00Z", source.read(name))
            target.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
    return fixed.getvalue()
