"""Whole studies, each run unchanged on a stand-in and on the real data."""

import shutil
from pathlib import Path

import pytest

from support.data import declare, on_real_data, rows
from support.eunomia import VOCABULARY, eunomia
from support.research import in_r, in_shell, put_on_path, require, research_bin
from support.study import shell, write

STUDIES = Path(__file__).parents[1] / "fixtures" / "studies"

pytestmark = pytest.mark.timeout(600)


def on_both(workbench, script):
    """What it prints on the stand-in, and on the real data."""
    real = on_real_data(workbench, f"set -euo pipefail; {script}", timeout=300)
    return shell(workbench, script, timeout=300).stdout, real["stdout"]


def results(printed):
    """The attrition, Table 1 and the model, and the size of the plot."""
    *tables, size = printed.split("--\n")
    return [rows(table.encode()) for table in tables], int(size)


def test_a_new_user_cohort_study_on_eunomia(heartwood):
    require("Rscript")
    put_on_path(heartwood, research_bin())
    shutil.copytree(eunomia(), heartwood.project / "omop")
    shutil.copytree(STUDIES, heartwood.project, dirs_exist_ok=True)
    references = [f"--reference={name}.csv" for name in VOCABULARY]
    declare(heartwood, "omop", *references, "--keep-levels", "all", files={}, name="omop")

    found = []
    for command, plot in [("python3 new_users.py", "png"), ("Rscript new_users.R", "pdf")]:
        show = "for each in attrition table1 cox; do cat $each.csv; echo --; done"
        script = f"{command}; cd $HEARTWOOD_OUTPUT; {show}; wc -c < survival.{plot}"
        found.append([results(printed) for printed in on_both(heartwood, script)])
        for (attrition, table_one, model), size in found[-1]:
            assert int(attrition[-1]["n"]) > 400
            assert [int(arm["events"]) > 15 for arm in table_one] == [True, True]
            assert [0 < float(term["se"]) < 0.35 for term in model] == [True] * 3
            assert size > 4000
    for ((attrition, _, model), _), ((same, _, again), _) in zip(*found, strict=True):
        assert attrition == same
        assert float(model[0]["log_hr"]) == pytest.approx(float(again[0]["log_hr"]), abs=0.02)
    assert found[0][1][0][0][0]["n"] == "2694"


@pytest.mark.parametrize(
    ("make", "read"),
    [
        ("--make-bed", "--bfile $D/g"),
        ("--make-pgen", "--pfile $D/g"),
        ("--make-pgen vzs", "--pfile $D/g vzs"),
        ("--export vcf bgz", "--vcf $D/g.vcf.gz"),
    ],
)
@pytest.mark.parametrize("keep", ["none", "all"])
def test_plink_finds_every_phenotype_for_its_genotypes(heartwood, make, read, keep):
    require("plink2")
    folder = heartwood.project / "data"
    in_shell(folder, f"plink2 --dummy 300 50 acgt --seed 1 {make} --out g; rm g.log")
    people = (
        f"0 per{n} {1 + n % 3 // 2} {40 + n * 7 % 31} {n * 0.37 % 5:.3f}\n" for n in range(300)
    )
    files = {"traits.pheno": "FID IID asthma age PC1\n" + "".join(people)}
    draft = declare(heartwood, "data", "--keep-levels", keep, files=files)["stand_in"]
    assert (draft["hidden_files"], draft["unindexed"]) == (0, [])

    traits = "--pheno $D/traits.pheno --pheno-name asthma --covar $D/traits.pheno"
    script = f"""D=$HEARTWOOD_DATA/cohort; cd $HEARTWOOD_OUTPUT
        plink2 {read} {traits} --covar-name age PC1 --glm hide-covar --memory 640 > /dev/null
        cat plink2.asthma.glm.logistic.hybrid"""
    invented, real = (rows(it.encode(), delimiter="\t") for it in on_both(heartwood, script))
    assert {(row["OBS_CT"], row["ERRCODE"]) for row in invented} == {("1000", ".")}
    assert (len(invented), len(real), real[0]["OBS_CT"]) == (220, 50, "300")


def test_an_analysis_in_r_of_a_labelled_stata_file(heartwood):
    in_r(
        heartwood.project / "data",
        """set.seed(1); library(haven); n <- 600
        sex <- labelled(sample(1:2, n, TRUE), c(Male = 1, Female = 2), label = "Sex at birth")
        habits <- c(Never = 0, Former = 1, Current = 2, Zzyzx = 9)
        smoke <- labelled(c(9, sample(0:2, n - 1, TRUE)), habits)
        entry <- as.Date("2015-01-01") + sample(900, n, TRUE)
        sbp <- replace(round(rnorm(n, 130, 15)), 1:40, tagged_na("a"))
        exit <- entry + sample(400, n, TRUE)
        write_dta(data.frame(pid = 1:n, sex, smoke, sbp, entry, exit), "trial.dta")""",
    )
    declare(heartwood, "data", "--keep-levels", "all", files={})
    write(
        heartwood,
        "analysis.R",
        """
        file <- file.path(Sys.getenv("HEARTWOOD_DATA"), "cohort/trial.dta")
        trial <- haven::as_factor(haven::read_dta(file))
        stopifnot(all(trial$exit >= trial$entry), inherits(trial$entry, "Date"), anyNA(trial$sbp))
        smokers <- subset(trial, smoke %in% c("Never", "Current"))
        fit <- lm(sbp ~ relevel(sex, "Female") + I(smoke == "Current"), smokers)
        usual <- round(mean(trial$sbp, na.rm = TRUE), -1)
        cat(attr(trial$sex, "label"), anyNA(coef(fit)), usual, levels(trial$smoke))
        """,
    )
    expected = "Sex at birth FALSE 130 Never Former Current"
    assert on_both(heartwood, "Rscript analysis.R") == (expected, f"{expected} Zzyzx")
