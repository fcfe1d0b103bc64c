"""A large result from PostgreSQL to Parquet, beside psql's copy to a file; and a small query."""

import subprocess

from bench.report import row, timed
from support.databases import real_result, run_query
from support.postgres import Postgres

ROWS = 10_000_000
MEASUREMENTS = f"""
CREATE SCHEMA cdm;
CREATE UNLOGGED TABLE cdm.measurement AS SELECT n::bigint AS measurement_id,
    (hashint4(n) & 262143)::bigint AS person_id, 3000000 + n % 997 AS measurement_concept_id,
    DATE '2010-01-01' + n % 5000 AS measurement_date,
    TIMESTAMP '2010-01-01' + n * INTERVAL '41 seconds' AS measurement_datetime,
    CASE WHEN n % 10 > 0 THEN round((hashint4(n) % 100000) / 100.0, 2) END AS value_as_number,
    'unit ' || n % 13 AS unit_source_value, md5(n::text) AS value_source_value
FROM generate_series(1, {ROWS}) n;
VACUUM ANALYZE cdm.measurement;
"""
ALL = "SELECT * FROM measurement"


def measure(workbench, _model):
    with Postgres() as server:
        server.sql(MEASUREMENTS)
        workbench.env["PGPASSWORD"] = server.password
        workbench.run("data", "add", "omop", server.url(), "--yes")
        small = [timed(lambda: run_query(workbench, f"{ALL} LIMIT 100")) for _ in range(9)]
        row("a query of 100 rows, with its check and stand-in", small, "ms")

        copy = [*server.psql_command(), "-c", f"\\copy ({ALL}) TO '{workbench.root}/copy' CSV"]
        theirs, ours = [], []
        for _ in range(3):
            theirs.append(
                timed(lambda: subprocess.run(copy, env=server.psql_environment, check=True))
            )
            ours.append(timed(lambda: run_query(workbench, ALL, timeout=600)))
        assert real_result(workbench).num_rows == ROWS
        baseline = row(
            "10 million rows: psql's \\copy to a file", [it / 1000 for it in theirs], "s"
        )
        seconds = row("  to Parquet", [it / 1000 for it in ours], "s")
        row("  as a multiple of that", [seconds / baseline], "x", 1.5)
        row("  the service's peak memory", [workbench.service_peak() * 1024 / 1e6], "MB", 200)
