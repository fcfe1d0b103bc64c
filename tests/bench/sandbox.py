"""What the sandbox costs."""

import os
import shutil
import statistics
import subprocess

from bench.report import row, timed
from support import research

TIERS = ["namespaces", "supervised"]


def measure(workbench, model):
    start(workbench)
    supervised_work(workbench)
    supervised_reads(workbench)


def interleaved(rounds, **commands):
    """Each command's milliseconds. They take turns, so that a busy moment hits them alike."""
    times = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            times[name].append(timed(command))
    return times


def confined(workbench, tier, *command, env=None):
    env = {**workbench.env, **(env or {}), "HEARTWOOD_SANDBOX": tier}
    return bare(workbench, workbench.executable, *command, env=env)


def bare(workbench, *command, env=None):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    return lambda: subprocess.run(command, cwd=workbench.project, env=env, check=True, **quiet)


def start(workbench):
    commands = {tier: confined(workbench, tier, "sandbox", "run", "/bin/true") for tier in TIERS}
    # This starts the command, and makes the policy and the scratch folder, but launches nothing.
    commands["show"] = confined(workbench, "", "sandbox", "show")
    commands["check"] = confined(workbench, "", "sandbox", "check")
    if bubblewrap := shutil.which("bwrap"):
        # The same parts of the host that our own policy shows.
        shown = "for p in /usr /bin /lib* /etc/* /etc/ssl/*; do echo $p; done"
        seen = workbench.run("sandbox", "run", "sh", "-c", shown).stdout.split()
        binds = [word for path in seen if path != "/etc/ssl" for word in ("--ro-bind", path, path)]
        state = ["--bind", workbench.project, workbench.project, "--tmpfs", workbench.state]
        isolation = ["--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        commands["bwrap"] = bare(workbench, bubblewrap, *isolation, *binds, *state, "/bin/true")
    else:
        print("NOT MEASURED: bubblewrap (`bwrap`) is not installed")
    times = interleaved(100, **commands)
    for tier in TIERS:
        row(f"sandbox run /bin/true, {tier}", times[tier], "ms")
        launches = [run - show for run, show in zip(times[tier], times["show"], strict=True)]
        ours = row("  the launch in it: less `sandbox show`", launches, "ms", 10)
        if bubblewrap:
            row("  against bubblewrap", [ours / statistics.median(times["bwrap"])], "x", 1)
    if bubblewrap:
        row("bubblewrap /bin/true", times["bwrap"], "ms")
    row("sandbox check (the self-test)", times["check"], "ms", 30)


def supervised_work(workbench):
    tools = {"PATH": f"{research.research_bin()}{os.pathsep}{workbench.env['PATH']}"}
    command = ["python", "-c", "import pandas"]
    times = interleaved(
        15,
        bare=bare(workbench, *command, env={**workbench.env, **tools}),
        **{t: confined(workbench, t, "sandbox", "run", *command, env=tools) for t in TIERS},
    )
    without = row("import pandas, bare", times["bare"], "ms")
    for tier in TIERS:
        row(f"  {tier}, against bare", [statistics.median(times[tier]) / without], "x", 1.3)


def supervised_reads(workbench):
    large = workbench.project / "large.bin"
    with large.open("wb") as file:
        for _ in range(1024):
            file.write(bytes(1 << 20))
        os.fsync(file.fileno())
    workbench.run("data", "open", large)

    def reading(tier):
        """Timed by the shell inside, which leaves the sandbox's start out."""
        script = "TIMEFORMAT=%R; time cat large.bin large.bin > /dev/null"
        result = workbench.run(
            "sandbox", "run", "bash", "-c", script, env={"HEARTWOOD_SANDBOX": tier}
        )
        return float(result.stderr.split()[-1]) * 1000

    without, ours = zip(*((reading("none"), reading("supervised")) for _ in range(25)), strict=True)
    base = row("read 2 GiB, unconfined", without, "ms")
    row("  supervised, against unconfined", [statistics.median(ours) / base], "x", 1.05)
    large.unlink()
