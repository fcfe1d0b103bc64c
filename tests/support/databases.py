"""Eunomia and a table of canaries in either engine, declared as the source `omop`."""

import pyarrow.parquet

from support.data import cohort
from support.model import call, say
from support.real import runs

READ = """\
import os, pyarrow.parquet

def read(name):
    return pyarrow.parquet.read_table(f"{os.environ['HEARTWOOD_DATA']}/{name}").to_pylist()
"""


def canaries(schema):
    """SQL for both engines. Its description quotes one too."""
    rows = (line.split(",") for line in cohort().splitlines()[1:])
    values = ", ".join("({}, '{}', DATE '{}', {}, '{}', '{}')".format(*row) for row in rows)
    return f"""
        CREATE TABLE {schema}.member (person_id bigint, surname text, birth_date date,
            income double precision, site text, note text);
        INSERT INTO {schema}.member VALUES {values};
        COMMENT ON COLUMN {schema}.member.surname IS 'Family name, such as Quillfeather1';
    """


class Source:
    """What differs between the engines, for tests that run on both."""

    def __init__(self, server, dialect, url):
        self.server, self.dialect, self.url = server, dialect, url
        self.is_postgres = dialect == "postgresql"
        self.schema = "cdm" if self.is_postgres else "omop"

    def log_in(self, workbench):
        if self.is_postgres:
            workbench.env["PGPASSWORD"] = self.server.password
        else:
            workbench.env |= self.server.environment(workbench.home)
        workbench.give_away()

    def declare(self, workbench, *flags):
        self.log_in(workbench)
        return workbench.json("data", "add", "omop", self.url, "--yes", *flags)

    @property
    def secrets(self):
        return [self.server.password] if self.is_postgres else list(self.server.secrets)

    def has_heard(self, text):
        return text in (self.server.log() if self.is_postgres else str(self.server.requests))


def query(sql, name="result", source="omop"):
    return "query", {"source": source, "sql": sql, "name": name}


def lookup(**arguments):
    return "lookup", {"source": "omop", **arguments}


def answered(workbench, model, *calls):
    """What the model is told of calls that need no review."""
    model.script(call(*calls), say("I see."))
    view = workbench.ask()
    assert view["status"] == "idle", view
    return model.requests[-1].tool_results[-len(calls) :]


def allowed(workbench, model, *calls):
    """Allows the set. Returns its last action as it was shown, and the latest run."""
    model.script(call(*calls), say("It awaits your review."))
    view = workbench.ask()
    assert view["pending"], (view, model.requests[-1].tool_results)
    assert workbench.json("allow")["status"] == "idle"
    return view["pending"]["actions"][-1], runs(workbench)[0]


def run_query(workbench, sql, name="result", *flags, **options):
    return workbench.json("data", "query", name, "--source", "omop", *flags, "--", sql, **options)


def refused_query(workbench, sql, code="HW-DATA-015", **options):
    arguments = ["data", "query", "result", "--source", "omop", "--", sql]
    return workbench.refused(code, *arguments, **options)["message"]


def real_result(workbench, name="result"):
    (file,) = workbench.state.glob(f"data/kept/*/files/{name}.parquet")
    return pyarrow.parquet.read_table(file)


def invented_result(workbench, name="result"):
    """As an action finds it."""
    copy = f'cp "$HEARTWOOD_DATA/{name}/{name}.parquet" invented.parquet'
    workbench.run("sandbox", "run", "--", "bash", "-c", copy)
    table = pyarrow.parquet.read_table(workbench.project / "invented.parquet")
    (workbench.project / "invented.parquet").unlink()
    return table
