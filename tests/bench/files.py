"""Each reader of users' files at a usual size and at ten times that, which may cost ten times."""

import json

from bench.report import row, run
from support.model import call, say
from support.repair import plant_bug
from support.skills import put, skill
from support.study import write

TRACEBACK = 'Traceback (most recent call last):\n  File "x.py", line 1\nOSError: no\n'


def counts(workbench, model, times):
    rows = "".join(f"C{n},{n % 40}\n" for n in range(10_000 * times))
    write(workbench, "counts.csv", "code,n\n" + rows)
    return ("data", "check", "counts.csv", "--rule", "cms"), 65


def a_skill(workbench, model, times):
    assets = {f"assets/{n}": str(n).encode() * 50_000 for n in range(25 * times)}
    return ("skills", "inspect-local", put(workbench.project / "big", skill() | assets).name), 0


def notebook(workbench, model, times):
    cell = {"cell_type": "markdown", "metadata": {}, "source": ["A line of text.\n"] * 500}
    document = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell] * 100 * times}
    write(workbench, "a.ipynb", json.dumps(document))
    edit = {"command": "replace", "path": "a.ipynb", "index": 50, "source": "New."}
    model.script(call(("notebook", edit)), say("Done."))
    workbench.ask()
    return ("allow",), 0


def log(workbench, model, times):
    write(workbench, "job.log", "2026-01-01 03:00:00 step done\n" * 100_000 * times + TRACEBACK)
    return ("repair", "run", "--error", "job.log"), 64


def policy(workbench, model, times):
    hosts = json.dumps([f"host-{n}.example.org" for n in range(500 * times)])
    file = write(workbench, "../policy.toml", f"version = 1\n[sandbox]\nhosts = {hosts}\n")
    workbench.env["HEARTWOOD_POLICY"] = str(file.resolve())
    return ("sandbox", "show"), 0


def cost(workbench, model, reader, times):
    """Seconds, and the larger of the command's and the service's peak memory."""
    command, status = reader(workbench, model, times)
    workbench.run("stop")
    seconds, peak = run(workbench, *command, status=status)
    if workbench.service_pid():
        peak = max(peak, workbench.service_peak() * 1024 / 1e6)
    workbench.run("stop")
    return seconds, peak


def measure(workbench, model):
    plant_bug(workbench)
    for reader in (notebook, counts, a_skill, log, policy):
        usual, large = (cost(workbench, model, reader, times) for times in (1, 10))
        row(f"{reader.__name__}, at ten times the usual size", [large[0] * 1000], "ms")
        row("  time, against the usual size", [large[0] / usual[0]], "x", 10)
        row("  peak memory", [large[1]], "MB")
        row("  against the usual size", [large[1] / usual[1]], "x", 10)
