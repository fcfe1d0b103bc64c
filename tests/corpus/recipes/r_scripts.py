"""Runs the recipes in `r/`, which check their own labels against the same rows."""

import csv
import os
import subprocess
import tempfile
from pathlib import Path

from corpus.recipe import Output

SCRIPTS = Path(__file__).with_name("r")


def outputs(rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows.to_csv(folder / "rows.csv", index=False)
        command = ["Rscript", "--vanilla", SCRIPTS / "run.R", SCRIPTS]
        subprocess.run(command, cwd=folder, env=os.environ | {"LC_ALL": "C.UTF-8"}, check=True)
        made = csv.reader((folder / "made.csv").read_text().splitlines())
        return [
            Output(file, "r", label == "safe", set(kinds.split()), (folder / file).read_bytes())
            for file, label, kinds in made
        ]
