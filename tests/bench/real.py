"""Heartwood's own share of the two decisions, round a command that takes no time."""

import time

from bench.report import row, timed
from support.model import call, say
from support.real import PEOPLE, data_run, rested, runs

COUNT = f"echo n = $(wc -l < {PEOPLE})"


def measure(workbench, model):
    (workbench.project / "cohort").mkdir()
    people = "".join(f"{7_000_000 + each},{1930 + each % 70}\n" for each in range(10_000))
    (workbench.project / "cohort/person.csv").write_text(f"person_id,year_of_birth\n{people}")
    workbench.run("data", "add", "cohort", "cohort", "--yes")

    for scripts in (10, 1000):
        for number in range(scripts):
            (workbench.project / f"step_{number}.R").write_text(f"print({number})\n")
        allowed, reviewed, released = zip(*(ask(workbench, model) for _ in range(15)), strict=True)
        row(f"allow, with {scripts} scripts: rehearsal and real run", allowed, "ms", 100)
        row("  checking its output", reviewed, "ms")
        row("  release, to the next model request", released, "ms")


def ask(workbench, model):
    model.script(call(data_run(COUNT)), say("Done."))
    workbench.ask()
    allowed = timed(lambda: workbench.run("--json", "allow"))
    reviewed = timed(lambda: workbench.run("--json", "data", "release"))
    run = runs(workbench)[0]
    [output] = run["outputs"]
    start = time.perf_counter()
    workbench.run("--json", "data", "release", run["id"], f"--sha256={output['sha256']}")
    assert rested(workbench)["answer"] == "Done."
    return allowed, reviewed, (model.requests[-1].received_at - start) * 1000
