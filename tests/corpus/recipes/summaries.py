"""Summaries of measurements, from pandas."""

import io
import json

import pandas as pd

from corpus.facts import cells, each, extremes, implied, missing, shares, shown, summary
from corpus.recipe import labels, workbook

safe, unsafe = labels("pandas")


def info(table):
    text = io.StringIO()
    table.info(buf=text)
    return text.getvalue(), implied(missing(table, table.columns))


@safe("txt")
def mean_vitals_by_arm(d):
    table = d.groupby("arm")[["age", "bmi", "sbp"]].mean().round(2)
    return table, summary(table, d, table.columns, "arm")


@safe("csv")
def vitals_two_heading_rows(d):
    table = d.groupby("race")[["bmi", "sbp"]].agg(["count", "mean", "std"]).round(2)
    return table.to_csv(), summary(table, d, ["bmi", "sbp"], "race")


@safe("txt")
def describe_without_ends(d):
    table = d[["age", "bmi", "ldl"]].describe().drop(["min", "max"])
    return table, summary(table, d, table.columns)


@safe("csv")
def visit_quartiles(d):
    table = d.groupby("insurance").visits.quantile([0.25, 0.5, 0.75]).unstack()
    return table.to_csv(), summary(table, d, ["visits"], "insurance")


@safe("txt")
def rank_correlations(d):
    table = d[["age", "bmi", "sbp", "crp", "cost"]].corr(method="spearman").round(3)
    return table, summary(table, d, ["age", "bmi", "sbp"])


@safe("txt")
def complete_info(d):
    return info(d[["age", "sex", "bmi", "ldl", "income", "died"]])


@safe("md")
def median_visits(d):
    table = d.groupby("age_group").agg(n=("visits", "size"), median_visits=("visits", "median"))
    table["median_visits"] = table.median_visits.astype(int)
    return table.to_markdown(), summary(table, d, ["visits"], "age_group")


@safe("html")
def cost_pivot(d):
    table = d.pivot_table("cost", "site", "insurance", aggfunc="mean").round(0)
    return table.to_html(), summary(table, d, ["cost"], "site", "insurance")


@safe("tex")
def mean_plus_minus(d):
    table = d.groupby("smoking").crp.agg(["size", "mean", "std"])
    written = table.apply(lambda row: f"{row['mean']:.1f} $\\pm$ {row['std']:.1f}", axis=1)
    latex = pd.DataFrame({"N": table["size"], "CRP (mg/L)": written}).to_latex()
    return latex, summary(table, d, ["crp"], "smoking")


@safe("json")
def ldl_by_statin(d):
    table = d.groupby("statin").ldl.agg(["count", "mean", "sem"]).round(3)
    return table.to_json(), summary(table, d, ["ldl"], "statin") | cells(d, "statin")


@safe("xlsx")
def pressure_by_year(d):
    table = d.groupby(["year", "sex"]).sbp.agg(n="size", mean="mean", sd="std").round(1)
    return workbook(Pressure=table), summary(table, d, ["sbp"], "year", "sex")


@safe("csv")
def standardised_differences(d):
    by_arm = d.groupby("arm")[["age", "bmi", "sbp", "visits"]]
    table = by_arm.mean().T.add_prefix("mean_")
    table["smd"] = (table.mean_Treatment - table.mean_Placebo) / by_arm.var().mean() ** 0.5
    return table.round(3).rename_axis("covariate").to_csv(), summary(table, d, table.index, "arm")


@safe("txt")
def describe_categories(d):
    columns = ["sex", "race", "smoking"]
    return d[columns].describe(), each(cells, d, columns)


@safe("txt")
def column_types(d):
    return d[["age", "sex", "bmi", "enrolled", "died"]].dtypes, set()


@unsafe("txt")
def describe_cost(d):
    table = d.cost.describe()
    return table, summary(table, d, ["cost"])


@unsafe("csv")
def describe_transposed(d):
    table = d[["age", "sbp", "crp"]].describe().T.round(2)
    return table.to_csv(), summary(table, d, table.index)


@unsafe("txt")
def describe_by_sex(d):
    table = d.groupby("sex").bmi.describe().round(1)
    return table, summary(table, d, ["bmi"], "sex")


@unsafe("md")
def age_range_by_site(d):
    table = d.groupby("site").age.agg(n="size", youngest="min", oldest="max")
    return table.to_markdown(), summary(table, d, ["age"], "site")


@unsafe("json")
def lab_ranges(d):
    table = d[["ldl", "crp"]].agg(["mean", "min", "max"]).round(2)
    return json.dumps(table.to_dict(), indent=2), summary(table, d, table.columns)


@unsafe("html")
def follow_up_by_arm(d):
    table = d.groupby("arm").agg({"days": ["median", "max"], "age": ["mean"]}).round(1)
    return table.to_html(), extremes(table, d, ["days"], "arm")


@unsafe("parquet")
def cost_statistics(d):
    table = d.groupby("insurance").cost.agg(cost_mean="mean", cost_min="min", cost_max="max")
    return table.to_parquet(), summary(table, d, ["cost"], "insurance")


@unsafe("csv")
def pressure_percentiles(d):
    table = d.sbp.quantile([0, 0.25, 0.5, 0.75, 1]).rename_axis("quantile")
    return table.to_csv(), summary(table, d, ["sbp"])


@unsafe("txt")
def info_with_gaps(d):
    return info(d[["person_id", "age", "hba1c", "marital", "site"]])


@unsafe("csv")
def bmi_by_ancestry(d):
    table = d.groupby("ancestry").bmi.agg(["mean", "std", "count"]).round(2)
    return table.to_csv(), summary(table, d, ["bmi"], "ancestry")


@unsafe("txt")
def vitals_by_gender(d):
    table = d.groupby("gender").agg({"sbp": ["mean", "count"], "bmi": ["median"]}).round(1)
    return table, summary(table, d, ["sbp", "bmi"], "gender")


@unsafe("csv")
def measured_out_of_enrolled(d):
    table = d.groupby("arm").hba1c.agg(n="size", n_measured="count", mean_hba1c="mean").round(2)
    return table.to_csv(), summary(table, d, ["hba1c"], "arm")


@unsafe("txt")
def describe_flags(d):
    table = d[["diabetes", "statin", "lupus"]].agg(["count", "mean", "std"])
    return table, each(shares, d, table.columns)


@unsafe("txt")
def describe_booleans(d):
    return d[["died", "consented"]].astype(bool).describe(), each(shares, d, ["died", "consented"])


@unsafe("xlsx")
def cost_by_clinic(d):
    table = d.pivot_table("cost", "clinic", "arm", aggfunc=["mean", "count"]).round(0)
    return workbook(Costs=table), shown(table["count"])
