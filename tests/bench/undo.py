"""What tracking costs a step in a large project, and an action that writes many files."""

import shutil
import statistics
import subprocess
import time
from contextlib import ExitStack, closing

from bench.report import row, timed, until_request
from support.model import call, say, terminal
from support.research import base_python
from support.workbench import Workbench

FILES, WRITTEN, STEPS = 50_000, 5000, 30
WRITE = f"""\
import os
os.mkdir("out")
for n in range({WRITTEN}):
    with open(f"out/{{n}}.csv", "w") as file:
        file.write(f"id,value\\n{{n}},{{n * n}}\\n" * 20)
"""


def measure(workbench, model):
    for data in ("guarded", "open"):
        with ExitStack() as stack:
            names = "empty", "files", "dataset"
            projects = {name: stack.enter_context(closing(Workbench())) for name in names}
            for name, project in projects.items():
                project.setup(model.url, data=data)
                populate(project, name)
            steps(projects, model, data)
    many_files(workbench, model)


def populate(workbench, kind):
    if kind == "empty":
        return
    for number in range(FILES):
        file = workbench.project / f"samples/{number // 250}/{number}.dcm"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"sample {number}\n")
    with (workbench.project / "samples/reads.bam").open("wb") as large:
        large.truncate(10**10)
    time.sleep(0.1)
    if kind == "dataset":
        workbench.run("data", "add", "samples", "samples", "--yes")


def steps(projects, model, data):
    """The projects take turns, so that a busy moment hits them alike."""
    model.script(*(call(terminal(f"echo {n} > result.txt")) for n in range(3 * STEPS + 3)))
    first = {name: timed(project.ask) for name, project in projects.items()}
    times = {name: [] for name in projects}
    for _ in range(STEPS):
        for name, project in projects.items():
            times[name].append(until_request(project, model, "allow"))
    empty = row(f"a step that writes, {data} and empty", times["empty"], "ms", 20)
    for name in ("files", "dataset"):
        row(
            f"  with {FILES:,} {name}, against that",
            [statistics.median(times[name]) / empty],
            "x",
            2,
        )
        row("    the first prompt, to its review", [first[name]], "ms")
        cache = (projects[name].state / "cache").iterdir()
        row("    kept for undo", [sum(file.stat().st_size for file in cache) / 1e6], "MB", 0.1)


def many_files(workbench, model):
    (workbench.project / "write.py").write_text(WRITE)
    command = [base_python(), "write.py"]
    times = {name: [] for name in ("bare", "none", "namespaces", "supervised", "undo")}
    with closing(Workbench()) as unconfined:
        unconfined.setup(model.url, data="open")
        (unconfined.project / "write.py").write_text(WRITE)
        for _ in range(5):
            times["bare"].append(timed(lambda: subprocess.run(command, cwd=workbench.project)))
            shutil.rmtree(workbench.project / "out")
            for tier in ("none", "namespaces", "supervised"):
                project = unconfined if tier == "none" else workbench
                project.run("stop")
                project.env["HEARTWOOD_SANDBOX"] = tier
                model.script(call(terminal(" ".join(map(str, command)))), say("Done."))
                project.ask()
                times[tier].append(until_request(project, model, "allow"))
                times["undo"].append(timed(lambda project=project: project.run("undo", "--yes")))
    bare = row(f"writing {WRITTEN:,} files from Python, outside Heartwood", times["bare"], "ms")
    without = row("  as an action, unconfined", times["none"], "ms")
    for tier in ("namespaces", "supervised"):
        ours = statistics.median(times[tier])
        row(f"  {tier}, against unconfined", [ours / without], "x", 1.5)
        row("    against outside Heartwood", [ours / bare], "x")
    row("  undoing it", times["undo"], "ms")
