"""Reading a table for its stand-in, beside DuckDB's summary of it."""

import datetime
import random

import duckdb

from bench.report import row, timed

HEADER = "measurement_id,person_id,concept_id,date,datetime,value,unit,source_value,visit_id,note\n"


def measure(workbench, _model):
    for megabytes in (200, 2000):
        text = workbench.root / "measurements.csv"
        write(text, megabytes * 10**6)
        duckdb.read_csv(text).write_parquet(str(columns := text.with_suffix(".parquet")))
        for file in (text, columns):
            compare(workbench, file, f"{megabytes:,} MB of CSV{' as Parquet' * (file == columns)}")
            file.unlink()


def compare(workbench, file, name):
    ours, theirs, peaks = [], [], []
    for _ in range(3):
        workbench.run("stop")
        workbench.run("status")
        ours.append(
            timed(lambda: workbench.run("data", "add", "table", file, "--yes", timeout=600))
        )
        peaks.append(workbench.service_peak() * 1024 / 1e6)
        # Removing it stops the indexing that follows, which would slow DuckDB.
        workbench.run("data", "remove", "table", "--yes")
        workbench.run("stop")
        theirs.append(timed(lambda: duckdb.sql(f"SUMMARIZE FROM '{file}'").fetchall()))
    took = row(f"declaring {name}", ours, "ms")
    row(
        "  times as fast as DuckDB's SUMMARIZE", [it / took for it in theirs], "x", 3, is_least=True
    )
    row("  the service's peak memory", peaks, "MB", 200)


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
