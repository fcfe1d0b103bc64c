"""Verification, of a checkpoint and of the store, and durable appends."""

import hashlib
import subprocess
from pathlib import Path

from bench.report import row, run, timed
from support.model import call, say, terminal
from support.records import lengthen, session_file
from support.signer import checkpoint_command

APPEND = ["cargo", "bench", "--quiet", "--locked", "-p", "heartwood-project", "--bench", "append"]


def measure(workbench, model):
    model.script(call(terminal("seq 20")), say("The count is twenty."))
    workbench.ask("Count to twenty.")
    workbench.run("allow")
    workbench.run("signer", "init-local")
    for wanted in (100_000, 1_000_000):
        workbench.run("stop")
        lengthen(session_file(workbench.state), wanted)
        made = workbench.json(*checkpoint_command(f"../{wanted}"), timeout=600)
        count, export = made["checkpoint"]["records"], Path(made["path"], "audit.jsonl")
        print(f"{count:,} records, {export.stat().st_size / 1e6:.0f} MB as an export")
        listings = [timed(lambda: workbench.run("sessions", "list")) for _ in range(20)]
        row("  sessions list", listings, "ms", 10)
        for name, command in [
            ("a checkpoint", ("verify-checkpoint", made["path"])),
            ("the store, with its events", ("verify",)),
        ]:
            seconds, peaks = zip(
                *(run(workbench, "audit", *command) for _ in range(5)), strict=True
            )
            row(
                f"  verifying {name}",
                [count / each / 1000 for each in seconds],
                "k/s",
                200,
                is_least=True,
            )
            row("    peak memory", peaks, "MB")
        row(
            "  plain SHA-256 of the export",
            [count / timed(lambda file=export: sha256(file)) for _ in range(5)],
            "k/s",
        )

    printed = subprocess.check_output(APPEND, cwd=Path(__file__).parents[2], text=True)
    ours, bare = map(float, printed.split())
    row("durable appends", [ours], "/s")
    row("  bare SQLite commits", [bare], "/s")
    row("  the first against the second", [ours / bare], "x", 0.5, is_least=True)


def sha256(path):
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            digest.update(block)
