"""A genome-wide study in three stages, on the real data, through a real Slurm."""

import os
import shutil
import time
from contextlib import closing

import pytest

from support.model import call, editor, say
from support.real import data_run, datasets, outputs, release, rested, runs
from support.research import in_shell, put_on_path, require, research_bin, skip_loudly
from support.routes import ListedModel
from support.slurm import Slurm
from support.workbench import wait_until

SIMULATE = """
plink2 --dummy 5000 200000 0.002 acgt --seed 1 --make-bed --out g > /dev/null; rm g.log
awk -v OFS='\\t' '{$1 = int((NR - 1) / 9091) + 1; $4 = NR * 1000; print}' g.bim > b; mv b g.bim
awk '{$1 = $2 = 88100000 + NR; print}' g.fam > f; mv f g.fam
plink2 --bfile g --snp snp123456 --export A --out one > /dev/null
awk -v OFS=, 'BEGIN {srand(1); print "FID,IID,height"}
    NR > 1 {print $1, $2, 165 + 2 * $7 + 20 * rand()}' one.raw > traits.csv; rm one.*
"""
PLINK = "plink2 --memory 4000 --threads 2 --seed 1"
PASSED = "--bfile $HEARTWOOD_DATA/passed/g"
STAGES = {
    "qc.sh": f"""mkdir $HEARTWOOD_KEEP/passed
        {PLINK} --bfile $HEARTWOOD_DATA/genotypes/g --maf 0.05 --geno 0.2 --make-bed \\
            --out $HEARTWOOD_KEEP/passed/g > /dev/null""",
    "pca.sh": f"""mkdir $HEARTWOOD_KEEP/components
        {PLINK} {PASSED} --thin-count 5000 --pca 2 --out $HEARTWOOD_KEEP/components/p > /dev/null \\
            || {PLINK} {PASSED} --pca 2 --out $HEARTWOOD_KEEP/components/p > /dev/null""",
    "association.sh": f"""set -e
        {PLINK} {PASSED} --pheno $HEARTWOOD_DATA/genotypes/traits.csv --glm hide-covar \\
            --covar $HEARTWOOD_DATA/components/p.eigenvec --out $TMPDIR/a > /dev/null
        cp $TMPDIR/a.height.glm.linear height.glm.linear; python3 manhattan.py""",
}
MANHATTAN = """\
import matplotlib.pyplot as plt, numpy as np, pandas as pd
found = pd.read_table("height.glm.linear")
plt.scatter(range(len(found)), -np.log10(found.P), s=2, c=pd.factorize(found["#CHROM"])[0] % 2)
plt.savefig("manhattan.png")
"""


@pytest.fixture
def slurm(fresh):
    require("plink2")
    if os.geteuid() != 0 or not shutil.which("slurmctld"):
        skip_loudly("a real Slurm needs root, and the programs of `tests/install-programs live`")
    put_on_path(fresh, research_bin())
    with closing(Slurm(fresh)) as slurm:
        slurm.wait_until_idle()
        yield slurm


def test_a_gwas_in_three_stages_survives_a_restart_and_is_released_and_reproduced(fresh, slurm):
    in_shell(fresh.project / "genotypes", SIMULATE)
    with closing(slurm.on_login_node(ListedModel)) as model:
        fresh.setup(model.url, data="guarded")
        fresh.run("data", "add", "genotypes", "genotypes", "--yes", timeout=600)
        files = {**STAGES, "manhattan.py": MANHATTAN}
        edits = [editor("create", name, file_text=text) for name, text in files.items()]
        jobs = [data_run(f"bash {name}", slurm="-c 2 --mem 6G -t 30") for name in STAGES]
        model.script(call(*edits, *jobs), say("One variant stands out."))
        fresh.ask("Which variants go with height?")
        began = time.monotonic()
        assert fresh.json("allow", timeout=600)["status"] == "idle"
        assert (len(model.requests), bool(slurm.jobs())) == (1, True)

        fresh.kill_service()
        wait_until(lambda: not slurm.jobs(), 1500)
        logs = [log.read_text() for log in fresh.state.glob("jobs/*/log")]
        assert [run["ending"] for run in runs(fresh)] == ["succeeded"] * 3, logs
        assert datasets(fresh)["components"]["stage"]["inputs"] == ["passed"]
        run, ran = runs(fresh)[0], time.monotonic()
        rows = [row.split("\t") for row in outputs(fresh, run)["height.glm.linear"].splitlines()]
        p = rows[0].index("P")
        assert len(rows) > 150_000
        assert min(rows[1:], key=lambda row: float(row[p]))[2] == "snp123456"

        review = fresh.json("data", "release", timeout=600)["outputs"]
        verdicts = {it["name"]: it["verdict"] for it in review}
        assert verdicts == {"height.glm.linear": "clear", "manhattan.png": "unexamined"}, review
        release(fresh, run, *verdicts, flags=(), timeout=600)
        assert rested(fresh)["answer"] == "One variant stands out."
        assert not any(b"88100" in request.raw for request in model.requests)
        released = time.monotonic()

        for name in verdicts:
            found = fresh.json("reproduce", f"released/{name}", timeout=1500)
            assert found["explanation"].startswith("Its 3 stages ran again")
        print(f"\njobs {ran - began:.0f} s, checks {released - ran:.0f} s")
