"""Survival analyses, from lifelines."""

import contextlib
import io
import re

import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter, NelsonAalenFitter, WeibullAFTFitter
from lifelines.statistics import logrank_test, pairwise_logrank_test, proportional_hazard_test
from lifelines.utils import survival_table_from_events

from corpus.facts import cases, cells, curve, individuals, intervals, shown
from corpus.recipe import labels
from corpus.rows import pilot

safe, unsafe = labels("lifelines")
YEARS = [1, 2, 3, 4, 5]


def report(fit, **options):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        fit.print_summary(**options)
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "2026-03-02 10:15:00", text.getvalue())


def cox(d, formula, event="died", **options):
    return CoxPHFitter().fit(d, "years", event, formula=formula, **options)


def kaplan_meier(d, **options):
    return KaplanMeierFitter().fit(d.years, d.died, **options)


def life_table(d, times):
    deaths, departures, at_risk = intervals(d, times)
    return curve(d, times) | shown(deaths, departures, at_risk)


@safe("txt")
def cox_summary(d):
    return report(cox(d, "age + arm + diabetes")), cases(d, "died", "arm", "diabetes")


@safe("csv")
def hazard_ratios(d):
    fit = cox(d, "age + smoking + bmi", strata=["sex"])
    return fit.summary.round(4).to_csv(), cases(d, "died", "smoking")


@safe("txt")
def weibull_summary(d):
    fit = WeibullAFTFitter().fit(d, "years", "died", formula="age + statin")
    return report(fit), cases(d, "died", "statin")


@safe("txt")
def logrank(d):
    one, other = (rows for _, rows in d.groupby("arm"))
    test = logrank_test(one.years, other.years, one.died, other.died)
    return report(test), cases(d, "died", "arm")


@safe("md")
def pairwise_logrank(d):
    test = pairwise_logrank_test(d.years, d.site, d.died)
    return test.summary.round(3).reset_index().to_markdown(index=False), cases(d, "died", "site")


@safe("csv")
def yearly_survival(d):
    table = {arm: kaplan_meier(rows).predict(YEARS) for arm, rows in d.groupby("arm")}
    return pd.DataFrame(table).rename_axis("year").round(3).to_csv(), curve(d, YEARS, "arm")


@safe("txt")
def survival_with_intervals(d):
    fit = kaplan_meier(d, timeline=[0, 1, 3, 5])
    table = fit.survival_function_.join(fit.confidence_interval_)
    return table.round(3).to_string(), curve(d, [1, 3, 5])


@safe("csv")
def yearly_life_table(d):
    deaths, departures, at_risk = intervals(d, YEARS)
    table = {"year": YEARS, "at_risk": at_risk[:-1], "events": deaths, "censored": departures}
    table["survival"] = kaplan_meier(d).predict(YEARS).round(3).to_numpy()
    return pd.DataFrame(table).to_csv(index=False), life_table(d, YEARS)


@safe("txt")
def proportional_hazards(d):
    rows = d[["years", "died", "age", "bmi"]]
    test = proportional_hazard_test(CoxPHFitter().fit(rows, "years", "died"), rows)
    return report(test), cells(d, "died")


@unsafe("csv")
def event_table(d):
    rows = pilot(d, 70)
    return kaplan_meier(rows).event_table.to_csv(), life_table(rows, sorted(set(rows.years)))


@unsafe("txt")
def whole_survival_function(d):
    return kaplan_meier(d).survival_function_, curve(d, sorted(set(d.years)))


@unsafe("csv")
def cumulative_hazard(d):
    rows = pilot(d, 120)
    fit = NelsonAalenFitter().fit(rows.days, rows.died)
    return fit.cumulative_hazard_.round(5).to_csv(), curve(rows, sorted(set(rows.years)))


@unsafe("json")
def curve_for_plotting(d):
    rows = pilot(d, 90)
    table = kaplan_meier(rows).survival_function_.round(4).reset_index()
    table.columns = ["time", "survival"]
    return table.to_json(orient="records"), curve(rows, sorted(set(rows.years)))


@unsafe("txt")
def collapsed_life_table(d):
    rows = d[(d.stage == "IV") & (d.site == "Denver")]
    table = survival_table_from_events(rows.years, rows.died, collapse=True, intervals=range(9))
    return table, life_table(rows, range(1, 9))


@unsafe("txt")
def cox_rare_outcome(d):
    return report(cox(d, "age + sex", "lupus")), cases(d, "lupus")


@unsafe("md")
def numbers_at_risk(d):
    rows, times = d[d.race == "Other"], [0, 2, 4, 6, 7.5]
    table = {}
    for arm, group in rows.groupby("arm"):
        at_risk = kaplan_meier(group).event_table.at_risk
        table[arm] = at_risk.reindex(times, method="bfill").fillna(0).astype(int)
    table = pd.DataFrame(table).T.rename_axis("Number at risk")
    return table.to_markdown(), shown(table) | curve(rows, times, "arm")


@unsafe("csv")
def partial_hazards(d):
    rows = d[["age", "bmi", "years", "died"]].head(40)
    rows = rows.assign(risk=cox(d, "age + bmi").predict_partial_hazard(rows).round(3))
    return rows.to_csv(), individuals(rows, d)


@unsafe("txt")
def fitter_descriptions(d):
    fits = [repr(kaplan_meier(rows, label=name)) for name, rows in d.groupby("clinic")]
    return "\n".join(fits), cells(d, "clinic", "died")


@unsafe("csv")
def monthly_survival_with_risk_set(d):
    rows, months = pilot(d, 600), range(13)
    times = [month / 12 for month in months]
    table = {"month": months, "n_at_risk": intervals(rows, times)[2][1:]}
    table["survival"] = kaplan_meier(rows).predict(times).round(4).to_numpy()
    kinds = curve(rows, times)
    return pd.DataFrame(table).to_csv(index=False), kinds and kinds | {"difference", "derivable"}
