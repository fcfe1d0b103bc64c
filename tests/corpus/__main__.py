"""Makes every output, checks its label, and splits the recipes into two halves."""

import csv
import random
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from corpus.recipe import RECIPES
from corpus.recipes import r_scripts
from corpus.rows import cohort

OUTPUTS = Path(__file__).parents[1] / "fixtures/outputs"
LARGEST_BYTES = 20_000


def verify(outputs):
    wrong = [(each.file, each.kinds) for each in outputs if each.is_safe == bool(each.kinds)]
    assert not wrong, f"the rows contradict these labels: {wrong}"
    large = [each.file for each in outputs if len(each.content) > LARGEST_BYTES]
    assert not large, f"too large: {large}"
    repeated = [name for name, uses in Counter(each.name for each in outputs).items() if uses > 1]
    assert not repeated, f"named twice: {repeated}"


def halves(outputs):
    strata = defaultdict(list)
    for output in sorted(outputs, key=lambda each: each.name):
        strata[output.is_safe, output.tool].append(output)
    dealt = []
    for stratum, members in sorted(strata.items()):
        random.Random(str(stratum)).shuffle(members)
        dealt += members
    return {"tuning": dealt[::2], "held-out": dealt[1::2]}


def store(folder, outputs):
    shutil.rmtree(folder, ignore_errors=True)
    for output in outputs:
        (folder / output.file).parent.mkdir(parents=True, exist_ok=True)
        (folder / output.file).write_bytes(output.content)
    lines = sorted((each.file, each.tool, " ".join(sorted(each.kinds))) for each in outputs)
    with (folder / "labels.csv").open("w") as labels:
        csv.writer(labels, lineterminator="\n").writerows([("file", "tool", "kinds"), *lines])


rows = cohort()
made = [make(rows) for make in RECIPES] + r_scripts.outputs(rows)
verify(made)
for half, members in halves(made).items():
    store(OUTPUTS / half, members)
    print(f"{half}: {len(members)} outputs, {sum(each.is_safe for each in members)} safe")
