"""Heartwood's own share of a turn. Each time runs from starting the `heartwood` process."""

import subprocess
import sys

from bench.report import row, timed, until_request
from support.model import call, say, terminal

STEPS = 500


def measure(workbench, model):
    row("--version", [timed(lambda: workbench.run("--version")) for _ in range(100)], "ms", 5)

    clock = "import time; t = time.perf_counter(); import heartwood; print(time.perf_counter() - t)"
    imports = [subprocess.check_output([sys.executable, "-c", clock]) for _ in range(20)]
    row("import heartwood", [float(seconds) * 1000 for seconds in imports], "ms", 50)

    cold = []
    for number in range(20):
        workbench.run("stop")
        model.script(say("Hello."))
        cold.append(
            until_request(workbench, model, "--session-id", f"cold-{number}", "--prompt", "Hello.")
        )
    row("cold --prompt to first model request", cold, "ms", 70)

    def allow(session):
        return until_request(workbench, model, "--session-id", session, "allow")

    model.script(*(call(terminal(f"seq {n} {n + 49}")) for n in range(STEPS + 52)))
    for session in ["short", "long"]:
        workbench.ask("Go.", "--session-id", session)
    for _ in range(STEPS - 50):
        allow("long")
    # The two take turns, so that a machine that slows down does not look like growth.
    first, last = zip(*((allow("short"), allow("long")) for _ in range(50)), strict=True)
    early = row("allow to next model request, steps 1 to 50", first, "ms", 20)
    late = row(f"allow to next model request, steps {STEPS - 49} to {STEPS}", last, "ms", 20)
    row("  growth from the first 50 steps to the last", [late - early], "ms")

    peak = workbench.service_peak() * 1024 / 1e6
    row(f"service memory, peak resident after {STEPS} steps", [peak], "MB", 30)

    def doctor():
        return [timed(lambda: workbench.run("doctor")) for _ in range(20)]

    row(f"doctor, with a session of {STEPS} steps", doctor(), "ms", 100)
    workbench.run("stop")
    row("  with no service, so testing the sandbox itself", doctor(), "ms", 100)
