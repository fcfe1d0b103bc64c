"""Finds tables in a file, a folder or a zip archive, and opens them as text."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from input_errors import InputError, listed, quoted

SAVE_AS_CSV = "save or export it as CSV"
_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt")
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

    def __str__(self) -> str:
        return quoted(self.path / self.member if self.member else self.path)

    @property
    def name(self) -> str:
        return PurePath(PurePath(self.member or self.path).name.lower().removesuffix(".gz")).stem

    def require_at_most(self, gigabytes: int) -> None:
        if self.size > gigabytes * 10**9:
            raise InputError(
                f"{self} is larger than the limit of {gigabytes} GB",
                "save a sample of its rows, or fewer columns, to another file",
            )

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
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
            children = [child for child in sorted(path.iterdir()) if _is_table(child)]
            found = [
                TableFile(child, child.stat().st_size) for child in children if child.is_file()
            ]
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if _is_table(PurePath(m.filename))]
            found = [TableFile(path, member.file_size, member.filename) for member in members]
        else:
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
            "name one file",
        )
    return found[0]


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
