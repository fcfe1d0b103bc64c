"""Checking outputs: a small table, and GWAS results beside DuckDB's summary of the same file."""

import math
import random

import duckdb

from bench.report import row, run, timed

VARIANTS = 1_000_000
HEADER = "#CHROM POS ID REF ALT A1 TEST OBS_CT BETA SE T_STAT P ERRCODE\n".replace(" ", "\t")
SMALL = "site,n,percent\nWest,900,65.7\nEast,400,29.2\nNorth,70,5.1\nTotal,1370,100\n"


def measure(workbench, _model):
    small, gwas = workbench.root / "sites.csv", workbench.root / "bmi.glm.linear"
    small.write_text(SMALL)
    times = [timed(lambda: workbench.run("data", "check", small)) for _ in range(20)]
    row("checking a small table", times, "ms")

    write(gwas)
    # A check that gave up early would be fast too.
    assert workbench.json("data", "check", gwas)["files"][0]["verdict"] == "clear"
    theirs = [timed(lambda: summarize(gwas)) for _ in range(5)]
    target = row("DuckDB's SUMMARIZE of a million variants", theirs, "ms")
    seconds, peaks = zip(*(run(workbench, "data", "check", gwas) for _ in range(5)), strict=True)
    row("checking them", [each * 1000 for each in seconds], "ms", round(target))
    row("  peak memory", peaks, "MB", 200)


def summarize(file):
    with duckdb.connect() as database:
        database.execute(f"SUMMARIZE FROM read_csv('{file}', delim = '\t')").fetchall()


def write(file):
    """As `plink2 --glm hide-covar` writes imputed variants, which no sample lacks."""
    chance, per_chromosome = random.Random(9), math.ceil(VARIANTS / 22)
    with file.open("w") as table:
        table.write(HEADER)
        for number in range(VARIANTS):
            chromosome, place = divmod(number, per_chromosome)
            position = 10_000 + place * 2800 + chance.randrange(2800)
            reference, other = chance.sample("ACGT", 2)
            error, t = chance.uniform(0.02, 0.2), chance.gauss(0, 1)
            p = math.erfc(abs(t) / math.sqrt(2))
            table.write(
                f"{chromosome + 1}\t{position}\trs{chance.randrange(10**5, 10**9)}\t{reference}\t"
                f"{other}\t{other}\tADD\t48210\t{t * error:g}\t{error:g}\t{t:g}\t{p:g}\t.\n"
            )
