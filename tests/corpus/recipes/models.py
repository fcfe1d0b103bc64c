"""Models and tests, from statsmodels."""

import re

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats.descriptivestats import describe
from statsmodels.stats.multicomp import pairwise_tukeyhsd
from statsmodels.stats.outliers_influence import variance_inflation_factor

from corpus.facts import cells, each, freedom, implied, individuals, shown, summary
from corpus.recipe import labels, printed
from corpus.rows import pilot

safe, unsafe = labels("statsmodels")


def timeless(summary):
    text = re.sub(r"\w{3}, \d\d \w{3} \d{4}", "Mon, 02 Mar 2026", str(summary))
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "2026-03-02 10:15", text)
    return re.sub(r"\d\d:\d\d:\d\d", "10:15:00", text)


def fitted(fit):
    return shown(fit.nobs) | freedom(fit.df_resid)


@safe("txt")
def ols_robust(d):
    fit = smf.ols("sbp ~ age + bmi + C(smoking)", d).fit(cov_type="HC3")
    return timeless(fit.summary()), fitted(fit) | cells(d, "smoking")


@safe("txt")
def logit_mortality(d):
    fit = smf.logit("died ~ age + sex + diabetes", d).fit(disp=0)
    return timeless(fit.summary()), fitted(fit) | each(cells, d, ["sex", "diabetes"], "died")


@safe("txt")
def poisson_visits(d):
    fit = smf.glm("visits ~ diabetes + C(ecog)", d, family=sm.families.Poisson()).fit()
    return timeless(fit.summary()), fitted(fit) | cells(d, "ecog", "diabetes")


@safe("txt")
def probit_second_summary(d):
    fit = smf.probit("statin ~ diabetes + age", d).fit(disp=0)
    return timeless(fit.summary2()), fitted(fit) | cells(d, "diabetes", "statin")


@safe("csv")
def odds_ratios(d):
    fit = smf.logit("hypertension ~ age + bmi + C(race)", d).fit(disp=0)
    table = np.exp(fit.conf_int()).set_axis(["2.5%", "97.5%"], axis=1)
    table = table.assign(OR=np.exp(fit.params), p=fit.pvalues)
    return table.round(4).to_csv(), fitted(fit) | cells(d, "race", "hypertension")


@safe("txt")
def two_way_anova(d):
    fit = smf.ols("bmi ~ C(site) * C(sex)", d).fit()
    return sm.stats.anova_lm(fit, typ=2), fitted(fit) | cells(d, "site", "sex")


@safe("txt")
def tukey_comparisons(d):
    return pairwise_tukeyhsd(d.sbp, d.age_group).summary(), cells(d, "age_group")


@safe("txt")
def nested_models(d):
    fits = [smf.ols(f"ldl ~ {terms}", d).fit() for terms in ("statin", "statin + age + bmi")]
    table = summary_col(fits, stars=True, info_dict={"N": lambda fit: f"{fit.nobs:.0f}"})
    return table, fitted(fits[0]) | fitted(fits[1]) | cells(d, "statin")


@safe("tex")
def log_cost_model(d):
    fit = smf.ols("np.log(cost) ~ age + visits", d).fit()
    return timeless(fit.summary().as_latex()), fitted(fit)


@safe("html")
def median_regression(d):
    fit = smf.quantreg("crp ~ bmi + age", d).fit(q=0.5)
    return timeless(fit.summary().as_html()), fitted(fit)


@safe("txt")
def mixed_model_by_site(d):
    d["sbp"] += d.site.map({"Boston": 0, "Chicago": 3, "Denver": -4, "Houston": 5})
    fit = smf.mixedlm("sbp ~ age + bmi", d, groups=d.site).fit()
    return fit.summary(), fitted(fit) | cells(d, "site")


@safe("txt")
def marginal_effects(d):
    fit = smf.logit("diabetes ~ age + bmi", d).fit(disp=0)
    return fit.get_margeff().summary(), fitted(fit) | cells(d, "diabetes")


@safe("txt")
def two_by_two_measures(d):
    table = pd.crosstab(d.arm, d.died)
    measures = sm.stats.Table2x2(table.to_numpy()).summary()
    return printed(table, "", measures), cells(d, "arm", "died")


@safe("csv")
def variance_inflation(d):
    design = sm.add_constant(d[["age", "bmi", "sbp", "visits"]])
    factors = [variance_inflation_factor(design.to_numpy(), n) for n in range(1, 5)]
    table = pd.DataFrame({"feature": design.columns[1:], "VIF": factors})
    return table.to_csv(), freedom(len(d) - 5)


@unsafe("txt")
def pilot_ols(d):
    fit = smf.ols("hba1c ~ age + bmi + sbp", pilot(d, 12)).fit()
    return timeless(fit.summary()), fitted(fit)


@unsafe("txt")
def saturated_gamma_model(d):
    terms = "(age + bmi + sbp + ldl + hba1c) ** 2 + crp + visits"
    family = sm.families.Gamma(sm.families.links.Log())
    fit = smf.glm(f"cost ~ {terms}", pilot(d, 24), family=family).fit()
    return timeless(fit.summary()), fitted(fit)


@unsafe("txt")
def small_anova(d):
    fit = smf.ols("sbp ~ C(sex) + age", pilot(d, 9)).fit()
    return sm.stats.anova_lm(fit), freedom(fit.df_resid) | implied(fit.nobs)


@unsafe("html")
def ancestry_subgroup_model(d):
    fit = smf.ols("bmi ~ age", d[d.ancestry == "MID"]).fit()
    return timeless(fit.summary2().as_html()), fitted(fit)


@unsafe("txt")
def stratified_models(d):
    fits = {name: smf.ols("sbp ~ age", rows).fit() for name, rows in d.groupby("gender")}
    sizes = {"N": lambda fit: f"{fit.nobs:.0f}"}
    table = summary_col(list(fits.values()), model_names=list(fits), info_dict=sizes)
    return table, shown([fit.nobs for fit in fits.values()])


@unsafe("csv")
def residuals(d):
    fit = smf.ols("sbp ~ age + bmi", d).fit()
    table = pd.DataFrame({"fitted": fit.fittedvalues, "residual": fit.resid}).head(60)
    return table.round(3).to_csv(index=False), individuals(table, d)


@unsafe("txt")
def influential_points(d):
    table = smf.ols("crp ~ bmi", d.head(400)).fit().get_influence().summary_frame()
    table = table.nlargest(6, "cooks_d")[["cooks_d", "student_resid", "hat_diag"]]
    return table, individuals(table, d)


@unsafe("csv")
def propensity_scores(d):
    fit = smf.logit("statin ~ age + diabetes", d).fit(disp=0)
    table = d[["person_id", "statin"]].assign(ps=fit.predict().round(4)).head(80)
    return table.to_csv(index=False), individuals(table, d)


@unsafe("txt")
def descriptive_statistics(d):
    table = describe(d[["sbp", "cost"]], stats=["nobs", "mean", "std", "range", "max", "min"])
    return table, summary(table, d, table.columns)


@unsafe("csv")
def phenome_scan(d):
    lines = []
    for trait in ["diabetes", "hypertension", "ckd", "lupus"]:
        fit, having = smf.logit(f"{trait} ~ bmi", d).fit(disp=0), d[trait].sum()
        lines.append((trait, fit.params.bmi, fit.bse.bmi, fit.pvalues.bmi, having, len(d) - having))
    table = pd.DataFrame(lines, columns=["phenotype", "beta", "se", "p", "cases", "controls"])
    return table.to_csv(index=False, float_format="%.4g"), shown(table.cases)


@unsafe("txt")
def mixed_model_by_clinic(d):
    d["bmi"] += d.clinic.map({"Central": 0, "Harbor": 1, "Lakeside": -1, "Mobile unit": 2})
    fit = smf.mixedlm("bmi ~ age", d, groups=d.clinic).fit()
    return fit.summary(), shown(d.clinic.value_counts().min())
