import platform
import statistics
import time
from pathlib import Path


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{len(names)} x {names[0] if names else platform.machine()}, Linux {platform.release()}"


def timed(work):
    """Milliseconds that `work` takes."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def until_request(workbench, model, *arguments):
    """Milliseconds from starting a command until the model has its request."""
    start = time.perf_counter()
    workbench.run("--json", *arguments)
    return (model.requests.pop().received_at - start) * 1000


def run(workbench, *arguments, status=0):
    """Seconds, and the peak of resident memory in MB."""
    start, process, peak = time.perf_counter(), workbench.start(*arguments), 0
    # The kernel's own peak for a child starts at its parent's, and this process is the larger.
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            peak = int(line.split()[1]) if line.startswith("VmHWM") else peak
        time.sleep(0.001)
    seconds = time.perf_counter() - start
    assert process.returncode == status, process.communicate()
    return seconds, peak * 1024 / 1e6


def row(name, samples, unit, target=None, *, is_least=False):
    """Prints the median beside its target, and returns it."""
    median = statistics.median(samples)
    spread = f"{min(samples):.1f} to {max(samples):.1f}, n={len(samples)}" if samples[1:] else ""
    is_met = target is None or (median >= target if is_least else median <= target)
    verdict = "" if target is None else f"target {target:g}: {'met' if is_met else 'MISSED'}"
    print(f"{name:<52}{median:>9.2f} {unit:<4}{verdict:<22}{spread}", flush=True)
    return median
