"""Association results, frequencies and logs, from plink2."""

import functools
import io
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.facts import cells, implied, shown
from corpus.recipe import labels

safe, unsafe = labels("plink2")
SAMPLES, VARIANTS, NO_CALL = 2400, 40, 3
# What a log says of the machine and the moment.
LOCAL = {
    r"Hostname: .*": "Hostname: workbench",
    r"Working directory: .*": "Working directory: /home/researcher/study",
    r"(Start|End) time: .*": r"\1 time: Mon Mar  2 10:15:00 2026",
    r"\d+ MiB RAM detected(, ~\d+ available)?": "16000 MiB RAM detected",
}


@functools.cache
def calls(panel):
    """Copies of the other allele, by variant and sample.

    `common` is complete, `rare` has variants with few carriers, `patchy` lacks a few calls,
    and `merged` lacks a whole batch at some variants.
    """
    chance = np.random.default_rng(3)
    copies = chance.binomial(2, chance.uniform(0.17, 0.5, (VARIANTS, 1)), (VARIANTS, SAMPLES))
    if panel == "rare":
        for variant, carriers in {6: 3, 19: 1, 31: 12}.items():
            copies[variant] = 0
            copies[variant, chance.choice(SAMPLES, carriers, replace=False)] = 1
    if panel == "patchy":
        copies[chance.random(copies.shape) < 0.002] = NO_CALL
        copies[:12, :4] = NO_CALL
    if panel == "merged":
        copies[::7, :180] = NO_CALL
    return copies


def genotypes(panel):
    return [(calls(panel) == copies).sum(axis=1) for copies in range(3)]


def no_calls(panel):
    return (calls(panel) == NO_CALL).sum(axis=1)


def plink(d, panel, options, ending):
    d, chance = d.head(SAMPLES), np.random.default_rng(4)
    heading = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    lines = [["##fileformat=VCFv4.2"], [*heading, *d.person_id]]
    weights = []
    for number, copies in enumerate(calls(panel)):
        position = (number % 2 + 1) * 30_000_000 + chance.integers(29_000_000)
        name, alleles = f"rs{chance.integers(10**5, 10**8)}", chance.permutation(list("ACGT"))[:2]
        written = np.array(["0/0", "0/1", "1/1", "./."])[copies]
        lines.append([number // 2 + 1, position, name, *alleles, ".", ".", ".", "GT", *written])
        weights.append(f"{name} {alleles[1]} {chance.normal(0, 0.1):.4f}\n")
    traits = d[["bmi", "sbp", "age"]].join(d[["diabetes", "lupus"]] + 1)
    traits.insert(0, "#IID", d.person_id)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "c.vcf").write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
        (folder / "weights.txt").write_text("".join(weights))
        traits.to_csv(folder / "traits.tsv", sep="\t", index=False)
        common = ["plink2", "--threads", "1", "--memory", "2000", "--seed", "1", "--out"]
        for words in ("cohort --vcf c.vcf --make-pgen", f"result --pfile cohort {options}"):
            subprocess.run(common + words.split(), cwd=folder, check=True, stdout=subprocess.PIPE)
        text = (folder / f"result.{ending}").read_text()
    for pattern, neutral in LOCAL.items():
        text = re.sub(pattern, neutral, text)
    return text


def association(trait, modifiers=""):
    covariates = "--covar traits.tsv --covar-name age"
    return f"--pheno traits.tsv --pheno-name {trait} {covariates} --glm {modifiers}"


def variants(panel):
    return implied(*genotypes(panel), no_calls(panel))


def per_sample(text, d):
    """The first lines, each of which is one person's."""
    lines = text.splitlines()[:31]
    people = pd.read_csv(io.StringIO("\n".join(lines)), sep="\t").filter(like="IID").iloc[:, 0]
    return "\n".join(lines), {"row-level"} if people.isin(d.person_id).all() else set()


@safe("glm.linear")
def bmi_association(d):
    return plink(d, "common", association("bmi"), "bmi.glm.linear"), variants("common")


@safe("glm.logistic.hybrid")
def diabetes_association(d):
    options = association("diabetes", "hide-covar --ci 0.95")
    kinds = variants("common") | cells(d.head(SAMPLES), "diabetes")
    return plink(d, "common", options, "diabetes.glm.logistic.hybrid"), kinds


@safe("glm.linear")
def pressure_association_with_frequency(d):
    options = association("sbp", "hide-covar cols=+a1freq")
    return plink(d, "merged", options, "sbp.glm.linear"), variants("merged")


@safe("adjusted")
def multiple_testing(d):
    options = association("bmi", "hide-covar --adjust")
    return plink(d, "common", options, "bmi.glm.linear.adjusted"), variants("common")


@safe("afreq")
def common_frequencies(d):
    return plink(d, "common", "--freq", "afreq"), variants("common")


@safe("acount")
def common_allele_counts(d):
    return plink(d, "merged", "--freq counts", "acount"), variants("merged")


@safe("hardy")
def equilibrium(d):
    return plink(d, "common", "--hardy", "hardy"), variants("common")


@safe("vmiss")
def batch_missingness(d):
    return plink(d, "merged", "--missing variant-only", "vmiss"), variants("merged")


@safe("eigenval")
def principal_values(d):
    return plink(d, "common", "--pca 10", "eigenval"), variants("common")


@safe("log")
def association_run(d):
    options = association("diabetes", "hide-covar")
    return plink(d, "common", options, "log"), cells(d.head(SAMPLES), "diabetes")


@safe("log")
def variant_filters(d):
    """Its small numbers count variants, and no people."""
    return plink(d, "rare", "--maf 0.01 --geno 0.05 --make-pgen", "log"), shown(SAMPLES)


@unsafe("afreq")
def exome_frequencies(d):
    return plink(d, "rare", "--freq", "afreq"), variants("rare")


@unsafe("acount")
def exome_allele_counts(d):
    return plink(d, "rare", "--freq counts", "acount"), shown(genotypes("rare")[1])


@unsafe("gcount")
def genotype_counts(d):
    return plink(d, "rare", "--geno-counts", "gcount"), shown(*genotypes("rare"))


@unsafe("glm.linear")
def exome_association(d):
    options = association("bmi", "hide-covar cols=+a1freq")
    return plink(d, "rare", options, "bmi.glm.linear"), variants("rare")


@unsafe("vmiss")
def variant_missingness(d):
    return plink(d, "patchy", "--missing variant-only", "vmiss"), shown(no_calls("patchy"))


@unsafe("smiss")
def sample_missingness(d):
    return per_sample(plink(d, "patchy", "--missing sample-only", "smiss"), d)


@unsafe("eigenvec")
def principal_components(d):
    return per_sample(plink(d, "common", "--pca 4", "eigenvec"), d)


@unsafe("sscore")
def polygenic_scores(d):
    return per_sample(plink(d, "common", "--score weights.txt", "sscore"), d)


@unsafe("log")
def sample_filters(d):
    removed = ((calls("patchy") == NO_CALL).mean(axis=0) > 0.1).sum()
    kinds = shown(removed) and {"small-count", "difference"}
    return plink(d, "patchy", "--mind 0.1 --make-pgen", "log"), kinds


@unsafe("log")
def rare_disease_run(d):
    options = association("lupus", "hide-covar")
    return plink(d, "common", options, "log"), cells(d.head(SAMPLES), "lupus")
