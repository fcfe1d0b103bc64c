"""Finds tables in a file, a folder or a zip archive, and opens them as text."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from input_errors import InputError, listed, quoted
from table_formats import as_csv, table_names

SAVE_AS_CSV = "save or export it as CSV"
_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt")
_PACKING = re.compile(r"\.(gz|bgz|bz2|xz|zst)$")
_SHEET = re.compile(r"(.+)\[(.+)\]")
_OTHER_FORMATS = (
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".feather", ".json", ".jsonl", ".sqlite"),
    *(".sas7bdat", ".xpt", ".sav", ".dta", ".rds", ".rdata"),
)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows-1252", _as_windows_1252)


@dataclass(frozen=True)
class TableFile:
    path: Path
    size: int
    member: str | None = None
    # The number and the name of a table that Heartwood has to read for us.
    converted: tuple[int, str] | None = None

    def __str__(self) -> str:
        if self.converted and self.converted[1]:
            return quoted(f"{self.path}[{self.converted[1]}]")
        return quoted(self.path / self.member if self.member else self.path)

    @property
    def name(self) -> str:
        if self.converted and self.converted[1]:
            return self.converted[1].lower()
        return PurePath(_PACKING.sub("", PurePath(self.member or self.path).name.lower())).stem

    def require_at_most(self, gigabytes: int) -> None:
        if self.size > gigabytes * 10**9:
            raise InputError(
                f"{self} is larger than the limit of {gigabytes} GB",
                "save a sample of its rows, or fewer columns, to another file",
            )

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        if self.converted:
            with as_csv(self.path, self.converted[0]) as text:
                yield text
            return
        with _explained(str(self)), ExitStack() as stack:
            data: IO[bytes]
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                if archive.getinfo(self.member).flag_bits & 1:
                    raise InputError(f"{self} needs a password", "unpack the archive first")
                data = stack.enter_context(archive.open(self.member))
            else:
                data = stack.enter_context(self.path.open("rb"))
            if _start(data) == b"\x1f\x8b":
                data = cast(IO[bytes], stack.enter_context(gzip.open(data)))
            if _start(data) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                yield io.TextIOWrapper(data, "utf-16", "replace", newline="")
            else:
                yield io.TextIOWrapper(data, "utf-8-sig", "windows-1252", newline="")


def find_tables(path: Path) -> list[TableFile]:
    """A folder's own tables, every table in an archive, or else the file itself."""
    with _explained(quoted(path)):
        if path.is_dir():
            children = [child for child in sorted(path.iterdir()) if child.is_file()]
            found = [table for child in children for table in _in_folder(child)]
        elif not path.exists() and (sheet := _SHEET.fullmatch(str(path))):
            found = [it for it in find_tables(Path(sheet[1])) if it.name == sheet[2].lower()]
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if _is_table(PurePath(m.filename))]
            found = [TableFile(path, member.file_size, member.filename) for member in members]
        elif not (found := _converted(path)):
            found = [TableFile(path, path.stat().st_size)]
            if path.suffix.lower() in _OTHER_FORMATS or not path.is_file():
                raise InputError(f"{quoted(path)} is not a table saved as text", SAVE_AS_CSV)
    if not found:
        raise InputError(
            f"{quoted(path)} holds no CSV or TSV files", "name the folder that holds the tables"
        )
    return sorted(found, key=lambda file: file.name)


def find_table(path: Path) -> TableFile:
    found = find_tables(path)
    if len(found) > 1:
        raise InputError(
            f"{quoted(path)} holds several tables: {listed([file.name for file in found])}",
            "name one file, or FILE[SHEET]",
        )
    return found[0]


def _converted(path: Path) -> list[TableFile]:
    names = table_names(path) if path.is_file() else []
    return [TableFile(path, path.stat().st_size, None, each) for each in enumerate(names)]


def _in_folder(path: Path) -> list[TableFile]:
    """One that Heartwood cannot read either is passed over, unless it is named as text is."""
    with suppress(InputError):
        if found := _converted(path):
            return found
    return [TableFile(path, path.stat().st_size)] if _is_table(path) else []


def _is_table(path: PurePath) -> bool:
    # macOS and Excel leave such files beside the real ones.
    is_litter = path.name.startswith((".", "~$"))
    return not is_litter and path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _start(data: IO[bytes]) -> bytes:
    start = data.read(2)
    data.seek(0)
    return start


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name} is damaged or cut short", "copy or export it again") from error
    except NotImplementedError as error:
        raise InputError(f"{name} has an unknown compression", "unpack it first") from error
    except OSError as error:
        raise InputError(
            f"cannot read {name}: {error.strerror}",
            "check the path, which starts from the project folder",
        ) from error
