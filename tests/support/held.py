"""A guarded project with a canary in each kind of file that is held."""

import gzip
import io
import json
import sqlite3
import subprocess
import tarfile
import zipfile
from contextlib import closing

from support.model import call, say
from support.study import write
from support.turns import Outcome
from support.workbench import states

AS_TEXT = [
    "visits.csv",
    "labs.tsv",
    "notes.txt",
    "run.log",
    "job.out",
    "export.json",
    "rows.jsonl",
    "report.html",
    "claims.xml",
    "figure.svg",
    "figure.png",
    "scan.dcm",
    "paper.pdf",
    "table.tex",
    "calls.vcf",
    "cohort.fam",
    "cohort.dta",
    "cohort.sav",
    "cohort.sas7bdat",
    "cohort.rds",
    "cohort.parquet",
    "model.pkl",
    "message.hl7",
    "unknown",
    ".RData",
    ".env",
    "data/person.CSV",
    "data/deep/er/rows.dat",
    ".ipynb_checkpoints/a-checkpoint.py",
    "report.knit.md",
]


def canary(name):
    return "Zq" + name.encode().hex()[-24:] + "Qz"


def notebook(source="df.head()", output=None):
    outputs = [{"output_type": "stream", "name": "stdout", "text": output}] if output else []
    cell = {"cell_type": "code", "id": "a", "metadata": {}, "source": source, "outputs": outputs}
    cells = [cell | {"execution_count": 1 if output else None}]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})


def plant(workbench):
    """Returns the name of each file, by its canary."""
    files = {name: f"mrn,note\n1,{canary(name)}\n" for name in AS_TEXT}
    files["../shared/extract.py"] = canary("../shared/extract.py")
    files["dump.sql"] = f"INSERT INTO person VALUES ('{canary('dump.sql')}');"
    files["summary.md"] = f"| {canary('summary.md')} |"
    files["own.ipynb"] = notebook(output=canary("own.ipynb"))
    files["large.R"] = canary("large.R") + "\n" * (2 << 20)
    files["history.csv"] = canary("history.csv")
    for name, text in {**files, "summary.Rmd": "# Summary", "a.py": "print('code')"}.items():
        write(workbench, name, text)

    project = workbench.project
    (project / "rows.csv.gz").write_bytes(gzip.compress(canary("rows.csv.gz").encode()))
    with zipfile.ZipFile(project / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet", canary("book.xlsx"))
    with tarfile.open(project / "rows.tar", "w") as archive:
        member = tarfile.TarInfo(canary("rows.tar"))
        archive.addfile(member, io.BytesIO())
    with closing(sqlite3.connect(project / "study.db")) as database:
        database.execute(f"create table {canary('study.db')} (a)")
    write(workbench, f"data/{canary('a folder')}/{canary('a name')}.dcm", "")
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "safe.directory=*"]
    for command in (["init", "-q"], ["add", "history.csv"], ["commit", "-qm", "Data"]):
        subprocess.run(["git", *identity, *command], cwd=project, check=True)
    (project / "history.csv").unlink()
    workbench.give_away()
    workbench.run("sandbox", "allow", "--input", "../shared")
    packed = ["rows.csv.gz", "book.xlsx", "rows.tar", "study.db", "a folder", "a name"]
    return {canary(name): name for name in [*files, *packed]}


def sent(model):
    return b"".join(request.raw for request in model.requests).decode()


def seen(model, planted):
    everything = sent(model)
    return {name for mark, name in planted.items() if mark in everything}


def one_by_one(workbench, model, *calls):
    """Each call is a set of its own, allowed by the researcher unless the policy has."""
    model.script(*map(call, calls), say("Done."))
    view = workbench.ask()
    while view["status"] == "waiting-for-review":
        view = workbench.json("allow")
    assert view["status"] == "idle", view
    told = model.requests[-1].tool_results[-len(calls) :]
    return [Outcome(*pair) for pair in zip(states(view)[-len(calls) :], told, strict=True)]
