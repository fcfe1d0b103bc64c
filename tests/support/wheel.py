"""The installed wheel, packed again, for tests that install it elsewhere without a second build."""

import zipfile
from importlib import metadata

WRITTEN_BY_PIP = ("INSTALLER", "RECORD", "REQUESTED", "direct_url.json")


def repack(folder):
    """Writes the wheel into `folder`, and returns its path."""
    installed = metadata.distribution("heartwood")
    stem = f"heartwood-{installed.version}"
    tag = installed.read_text("WHEEL").split("Tag: ")[1].split()[0]
    wheel = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in installed.files:
            if file.name not in WRITTEN_BY_PIP and file.suffix != ".pyc":
                archive.write(file.locate(), _name_in_wheel(file, stem))
        record = f"{stem}.dist-info/RECORD"
        archive.writestr(record, "".join(f"{name},,\n" for name in [*archive.namelist(), record]))
    return wheel


def _name_in_wheel(file, stem):
    """The installer's record reaches the prefix's `bin`, `etc` and `share` through `..`."""
    if ".." not in file.parts:
        return str(file)
    parts = [part for part in file.parts if part != ".."]
    below = ["scripts", *parts[1:]] if parts[0] == "bin" else ["data", *parts]
    return "/".join([f"{stem}.data", *below])
