"""Reading a CSV file for its stand-in."""

import datetime
import random
from pathlib import Path

from bench.report import row, timed

HEADER = "measurement_id,person_id,concept_id,date,datetime,value,unit,source_value,visit_id,note\n"


def measure(workbench, _model):
    for megabytes in (200, 2000):
        file = workbench.root / f"measurements-{megabytes}.csv"
        size, rates, peaks = write(file, megabytes * 10**6), [], []
        for _ in range(3):
            workbench.run("stop")
            workbench.run("status")
            add = ("data", "add", f"mb-{megabytes}", file, "--yes")
            rates.append(size / 1000 / timed(lambda add=add: workbench.run(*add, timeout=600)))
            status = Path(f"/proc/{workbench.service_pid()}/status").read_text()
            peaks.append(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)
        row(f"declaring {megabytes:,} MB of CSV", rates, "MB/s", 100, is_least=True)
        row("  the service's peak memory", peaks, "MB", 200)
        workbench.run("data", "remove", f"mb-{megabytes}", "--yes")
        file.unlink()


def write(file, size):
    """Shaped like OMOP's measurements, for a million people in no order."""
    chance, number, written = random.Random(9), 0, 0

    def rest():
        day = datetime.date(2010, 1, 1) + datetime.timedelta(chance.randrange(5000))
        concept, value = 3000000 + chance.randrange(200), chance.random() * 200
        unit, visit = chance.choice(["mg/dL", "mmol/L", "%", ""]), chance.randrange(10**8)
        time = f"{day} 08:{visit % 60:02}:00"
        return f"{concept},{day},{time},{value:.2f},{unit},LAB-{concept},{visit},\n"

    rests = [rest() for _ in range(100_000)]
    with file.open("w") as table:
        table.write(HEADER)
        while written < size:
            lines = enumerate(rests, number)
            written += table.write(
                "".join(f"{n},{10**6 + n * 7919 % 10**6},{end}" for n, end in lines)
            )
            number += len(rests)
    return written
