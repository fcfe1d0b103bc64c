"""Baseline tables, from tableone."""

from tableone import TableOne

from corpus.facts import cells, each, extremes, implied, missing, shown
from corpus.recipe import labels, workbook

safe, unsafe = labels("tableone")


def baseline(d, measures, categories, by=None, **options):
    """The table, and what it discloses."""
    columns, groups = measures + categories, [by] if by else []
    table = TableOne(d, columns, categories, continuous=measures, groupby=by, **options)
    absent = (shown if options.get("missing", True) else implied)(missing(d, measures))
    return table, absent | each(cells, d, categories, *groups)


@safe("txt")
def baseline_by_arm(d):
    table, kinds = baseline(d, ["age", "bmi"], ["sex", "race"], "arm", pval=True)
    return table, kinds


@safe("csv")
def baseline_overall(d):
    table, kinds = baseline(d, ["age", "ldl"], ["smoking", "insurance", "diabetes"])
    return table.tableone.to_csv(), kinds


@safe("md")
def baseline_medians(d):
    skewed = ["crp", "visits"]
    table, kinds = baseline(d, skewed, ["stage"], "died", nonnormal=skewed, missing=False)
    return table.tabulate(tablefmt="github"), kinds


@safe("tex")
def baseline_balance(d):
    table, kinds = baseline(d, ["age", "sbp"], ["sex", "ckd"], "statin", smd=True)
    return table.tabulate(tablefmt="latex"), kinds


@safe("html")
def baseline_by_site(d):
    table, kinds = baseline(d, ["bmi"], ["education", "hypertension"], "site", overall=False)
    return table.tableone.to_html(), kinds


@safe("txt")
def baseline_grid(d):
    table, kinds = baseline(d, ["cost"], ["age_group", "ecog"], "sex", row_percent=True)
    return table.tabulate(tablefmt="fancy_grid"), kinds


@unsafe("txt")
def baseline_with_gender(d):
    table, kinds = baseline(d, ["age"], ["gender", "smoking"], "arm")
    return table, kinds


@unsafe("csv")
def baseline_with_missing(d):
    table, kinds = baseline(d, ["bmi", "hba1c"], ["sex"], "diabetes", pval=True)
    return table.tableone.to_csv(), kinds


@unsafe("md")
def baseline_with_ranges(d):
    table, kinds = baseline(d, ["age", "sbp"], ["sex"], "arm", min_max=["age"])
    assert f",{d.age.max()}.0]" in str(table)
    return table.tabulate(tablefmt="github"), kinds | extremes(d.age.max(), d, ["age"])


@unsafe("html")
def baseline_by_clinic(d):
    table, kinds = baseline(d, ["age"], ["sex"], "clinic", missing=False)
    return table.tableone.to_html(), kinds


@unsafe("xlsx")
def baseline_with_ancestry(d):
    table, kinds = baseline(d, ["bmi"], ["ancestry", "statin"], "sex")
    return workbook(Baseline=table.tableone.rename_axis(["Variable", "Level"])), kinds


@unsafe("txt")
def baseline_one_level(d):
    d["consented"] = d.consented.map({0: "No", 1: "Yes"})
    options = {"limit": {"consented": 1}, "order": {"consented": ["Yes", "No"]}}
    table, _ = baseline(d, ["age"], ["sex", "consented"], **options)
    return table.tabulate(tablefmt="rst"), implied(d.withdrew.sum())
