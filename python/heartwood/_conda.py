"""Installs one conda-forge package for `heartwood runtime install`, with no conda on the machine.

Usage: python -m heartwood._conda SPEC PREFIX WORK_FOLDER
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def _install(spec: str, prefix: Path, work: Path) -> None:
    records = await rattler.solve(
        [os.environ.get("HEARTWOOD_CONDA_CHANNEL") or "conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=work / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
        add_pip_as_python_dependency=True,
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=work / "packages",
        execute_link_scripts=False,
        show_progress=False,
    )


def _main(spec: str, prefix: str, work: str) -> None:
    status = 0
    try:
        asyncio.run(_install(spec, Path(prefix), Path(work)))
    except Exception as error:
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
        status = 1
    # Its worker threads can crash an interpreter that is shutting down.
    os._exit(status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
