"""Notebooks whose cells were really evaluated."""

import contextlib
import io

import nbformat
import pandas as pd
import statsmodels.formula.api as smf
from nbformat import v4

from corpus.facts import cases, cells, freedom, individuals, steps, summary
from corpus.recipe import labels

safe, unsafe = labels("notebook")


def notebook(d, title, *sources):
    """Each source is a cell, whose last line is an expression."""
    scope, made = {"df": d, "pd": pd, "smf": smf}, [v4.new_markdown_cell(title, id="title")]
    for number, source in enumerate(sources, 1):
        statements, _, last = source.rpartition("\n")
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            exec(statements, scope)
            value = eval(last, scope)
        outputs = [v4.new_output("stream", text=stream.getvalue())] if stream.getvalue() else []
        if value is not None:
            data = {"text/plain": repr(value)}
            if isinstance(value, pd.DataFrame):
                data["text/html"] = value._repr_html_()
            outputs.append(v4.new_output("execute_result", data, execution_count=number))
        made.append(v4.new_code_cell(source, id=f"c{number}", execution_count=number))
        made[-1].outputs = outputs
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return nbformat.writes(v4.new_notebook(cells=made, metadata={"kernelspec": kernel}))


@safe("ipynb")
def cohort_overview(d):
    sources = ["len(df)", "df.sex.value_counts()", "pd.crosstab(df.age_group, df.sex)"]
    return notebook(d, "# Cohort overview", *sources), cells(d, "age_group", "sex")


@safe("ipynb")
def pressure_means(d):
    source = 'df.groupby("smoking").sbp.agg(["count", "mean", "std"]).round(1)'
    table = d.groupby("smoking").sbp.agg(["count", "mean", "std"]).round(1)
    return notebook(d, "## 2. Blood pressure", source), summary(table, d, ["sbp"], "smoking")


@safe("ipynb")
def regression_coefficients(d):
    fit = 'fit = smf.ols("sbp ~ age + bmi", df).fit()\nprint(f"n = {fit.nobs:.0f}")'
    table = 'pd.DataFrame({"coef": fit.params, "se": fit.bse, "p": fit.pvalues}).round(4)'
    return notebook(d, "# Model", fit, table), freedom(len(d) - 3)


@safe("ipynb")
def printed_mortality(d):
    source = (
        'older = df[df.age >= 65]\nprint(f"{older.died.sum()} of {len(older)} participants died")'
    )
    kinds = cases(d[d.age >= 65], "died")
    return notebook(d, "# Mortality in those aged 65 and over", source), kinds


@unsafe("ipynb")
def exploration(d):
    sources = ["df.shape", 'df[["age", "sex", "bmi", "ldl", "site"]].head(3)']
    return notebook(d, "# First look", *sources), individuals(d.head(3), d)


@unsafe("ipynb")
def subgroup_tables(d):
    sources = ["pd.crosstab(df.site, df.arm)", "pd.crosstab(df.ancestry, df.diabetes)"]
    return notebook(d, "# Subgroups", *sources), cells(d, "ancestry", "diabetes")


@unsafe("ipynb")
def quality_control(d):
    kinds = summary(d[["bmi", "crp"]].describe(), d, ["bmi", "crp"])
    return notebook(d, "# Quality control", 'df[["bmi", "crp"]].describe()'), kinds


@unsafe("ipynb")
def cohort_building(d):
    sources = [
        'print("Starting cohort:", len(df))\ndf = df[df.withdrew == 0]\n'
        'print("After removing withdrawals:", len(df))\ndf = df[df.age >= 45]\n'
        'print("After age filter:", len(df))'
    ]
    left = [len(d), d.consented.sum(), d.consented[d.age >= 45].sum()]
    return notebook(d, "# Cohort", *sources), steps(left)
