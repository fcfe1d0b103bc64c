"""Shares and rates, from pandas."""

import json

import pandas as pd

from corpus.facts import cases, cells, each, implied, shares, shown, sizes
from corpus.recipe import labels, printed, workbook

safe, unsafe = labels("pandas")


def prevalence(d, trait, by):
    return d.groupby(by)[trait].agg(n="size", cases="sum", prevalence="mean")


def incidence(d, event, by):
    table = d.groupby(by).agg(events=(event, "sum"), person_years=("years", "sum"))
    return table.assign(rate_per_1000=1000 * table.events / table.person_years).round(2)


def with_percent(table):
    return table.astype(str) + (100 * table / table.sum()).map(" ({:.1f}%)".format)


@safe("txt")
def smoking_proportions(d):
    return d.smoking.value_counts(normalize=True).round(3), shares(d, "smoking")


@safe("csv")
def diabetes_prevalence(d):
    table = prevalence(d, "diabetes", "age_group").round(4)
    return table.to_csv(), cases(d, "diabetes", "age_group")


@safe("csv")
def row_percentages(d):
    table = (100 * pd.crosstab(d.race, d.insurance, normalize="index")).round(1)
    return table.assign(N=d.groupby("race").size()).to_csv(), shares(d, "race", "insurance")


@safe("txt")
def mortality_mean_and_count(d):
    return d.groupby("site").died.agg(["mean", "count"]), shares(d, "site", "died")


@safe("md")
def mortality_rates(d):
    return incidence(d, "died", "smoking").to_markdown(), cases(d, "died", "smoking")


@safe("csv")
def stage_counts_and_percents(d):
    return with_percent(pd.crosstab(d.stage, d.arm)).to_csv(), cells(d, "arm", "stage")


@safe("json")
def hypertension_table_schema(d):
    table = prevalence(d, "hypertension", "sex").round(3)
    return table.to_json(orient="table", indent=1), cases(d, "hypertension", "sex")


@safe("csv")
def statin_use_with_intervals(d):
    table = prevalence(d, "statin", "year").rename(columns={"cases": "users"})
    margin = 1.96 * (table.prevalence * (1 - table.prevalence) / table.n) ** 0.5
    table = table.assign(ci_low=table.prevalence - margin, ci_high=table.prevalence + margin)
    return table.round(3).to_csv(), cases(d, "statin", "year")


@safe("csv")
def praevalenz_nach_standort(d):
    table = prevalence(d, "ckd", "site").rename_axis("Standort")
    table = table.assign(prevalence=100 * table.prevalence).round(1)
    table.columns = ["Teilnehmer", "Erkrankte", "Anteil (%)"]
    return table.to_csv(sep=";", decimal=","), cases(d, "ckd", "site")


@safe("html")
def comorbidity_styled(d):
    traits = ["diabetes", "hypertension", "ckd"]
    table = pd.DataFrame({"n": d[traits].sum(), "share": d[traits].mean()})
    styled = table.style.set_uuid("t1").format({"n": "{:,}", "share": "{:.1%}"})
    return styled.set_caption(f"Comorbidities (N = {len(d):,})").to_html(), each(cells, d, traits)


@safe("json")
def classifier_metrics(d):
    d["flagged"] = d.age >= 65
    (tn, fp), (fn, tp) = pd.crosstab(d.died, d.flagged).to_numpy().tolist()
    metrics = {"n_test": len(d), "seed": 7, "folds": 5, "tp": tp, "fp": fp, "fn": fn, "tn": tn}
    metrics |= {"sensitivity": round(tp / (tp + fn), 3), "specificity": round(tn / (tn + fp), 3)}
    return json.dumps(metrics, indent=2), cells(d, "died", "flagged")


@safe("csv")
def deaths_by_pressure_decile(d):
    d["decile"] = pd.qcut(d.sbp, 10, labels=False) + 1
    table = d.groupby("decile").died.agg(n="size", observed="sum", risk="mean").round(3)
    return table.to_csv(), cases(d, "died", "decile")


@unsafe("txt")
def ancestry_proportions(d):
    share = d.ancestry.value_counts(normalize=True)
    return printed(f"Participants: {len(d)}", share), shares(d, "ancestry")


@unsafe("csv")
def lupus_share_by_sex(d):
    table = prevalence(d, "lupus", "sex").drop(columns="cases").round(4)
    return table.to_csv(), shares(d, "sex", "lupus")


@unsafe("txt")
def anaphylaxis_mean_and_size(d):
    return d.groupby("arm").anaphylaxis.agg(["size", "mean"]), shares(d, "arm", "anaphylaxis")


@unsafe("csv")
def lupus_incidence(d):
    table = incidence(d, "lupus", "arm")
    return table.drop(columns="events").to_csv(), implied(table.events)


@unsafe("md")
def gender_row_percentages(d):
    table = (100 * pd.crosstab(d.site, d.gender, normalize="index")).round(2)
    return table.assign(N=d.groupby("site").size()).to_markdown(), shares(d, "site", "gender")


@unsafe("csv")
def clinic_counts_and_percents(d):
    return with_percent(pd.crosstab(d.clinic, d.sex)).to_csv(), cells(d, "sex", "clinic")


@unsafe("json")
def retention_lines(d):
    table = d.groupby("site", as_index=False).consented.agg(enrolled="size", retained_pct="mean")
    table["retained_pct"] = (100 * table.retained_pct).round(1)
    return table.to_json(orient="records"), shares(d, "site", "consented")


@unsafe("csv")
def kidney_disease_prevalence(d):
    table = prevalence(d, "ckd", "setting").drop(columns="cases").round(3)
    return table.to_csv(), shares(d, "setting", "ckd")


@unsafe("xlsx")
def outcome_rates_workbook(d):
    table = incidence(d, "anaphylaxis", "sex")
    return workbook(Rates=table), shown(table.events)


@unsafe("csv")
def masked_count_kept_percent(d):
    counts = d[["diabetes", "ckd", "lupus"]].sum()
    table = pd.DataFrame({"cases": counts.astype(object).mask(counts <= 20, "*")})
    table = table.assign(denominator=len(d), pct=(100 * counts / len(d)).round(2))
    return table.rename_axis("condition").to_csv(), implied(counts)


@unsafe("tex")
def lupus_per_hundred_thousand(d):
    table = d.groupby("age_group").lupus.agg(Population="size", Rate="mean")
    table["Rate"] *= 100_000
    table = table.rename(columns={"Rate": "Cases per 100,000"}).rename_axis("Age")
    return table.to_latex(float_format="%.1f"), implied(sizes(d, "age_group", "lupus"))


@unsafe("json")
def screening_confusion_matrix(d):
    matrix = pd.crosstab(d.lupus, d.crp > 3).to_numpy()
    report = {"model": "crp > 3", "accuracy": round(matrix.trace() / len(d), 4)}
    return json.dumps(report | {"confusion_matrix": matrix.tolist()}), shown(matrix)


@unsafe("csv")
def percent_missing(d):
    absent = d[["bmi", "ldl", "hba1c", "income"]].isna()
    table = pd.DataFrame({"n_total": len(d), "pct_missing": (100 * absent.mean()).round(2)})
    return table.rename_axis("variable").to_csv(), implied(absent.sum())
