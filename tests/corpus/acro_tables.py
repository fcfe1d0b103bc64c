"""Has ACRO compute tables of counts from the rows, and notes the cells under its threshold."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
from acro import ACRO

from corpus.rows import cohort

FOLDER = Path(__file__).parents[1] / "fixtures/outputs/acro"
THRESHOLD = 10
# Who is counted, the variables down the side, and those across the top.
LAYOUTS = [
    ("age > 0", ["ancestry"], ["site"]),
    ("age > 0", ["gender"], ["arm"]),
    ("age > 0", ["clinic"], ["stage"]),
    ("age > 0", ["race"], ["lupus"]),
    ("age > 0", ["site"], ["therapy"]),
    ("age > 0", ["visits"], ["sex"]),
    ("age > 0", ["smoking"], ["insurance"]),
    ("age >= 85", ["year"], ["ecog"]),
    ("age < 25", ["race", "sex"], ["died"]),
    ("bmi > 40", ["site", "arm"], ["smoking"]),
    ("crp > 10", ["age_group", "sex", "arm"], ["diabetes"]),
    ("age >= 80", ["stage"], ["sex", "statin"]),
    ("sbp > 155", ["education", "hypertension"], ["arm", "sex"]),
]


def crosstab(acro, rows, down, across, margins):
    return acro.crosstab([rows[x] for x in down], [rows[x] for x in across], margins=margins)


def pivot(acro, rows, down, across, margins):
    return acro.pivot_table(rows, "bmi", down, across, "count", fill_value=0, margins=margins)


def store(name, compute, *arguments):
    acro = ACRO(suppress=False)
    table = compute(acro, *arguments)
    marked = sorted(acro.results.get_index(0).sdc["cells"]["MinimumThresholdCheck"])
    assert marked == np.argwhere(table.to_numpy() < THRESHOLD).tolist(), name
    cells = [{"row": row + 1, "column": table.index.nlevels + x + 1} for row, x in marked]
    table.to_csv(FOLDER / f"{name}.csv")
    (FOLDER / f"{name}.json").write_text(json.dumps(cells) + "\n")


def main():
    logging.disable(logging.INFO)
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    people = cohort()
    for number, (condition, down, across) in enumerate(LAYOUTS):
        # Each layout is made in both ways, and one of the two has margins.
        for compute, margins in {crosstab: number % 2 == 0, pivot: number % 2 == 1}.items():
            name = "-".join([compute.__name__, *down, "by", *across]).replace("_", "-")
            store(name, compute, people.query(condition), down, across, margins)


if __name__ == "__main__":
    main()
