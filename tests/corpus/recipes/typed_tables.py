"""Tables laid out by hand, or in the manner of Stata and SAS."""

import pandas as pd

from corpus.facts import cases, cells, each, extremes, implied, individuals, shown, steps, summary
from corpus.recipe import labels, printed

safe, unsafe = labels("typed")


def delimited(lines, separator=","):
    return pd.DataFrame(lines).to_csv(sep=separator, index=False, header=False)


def markdown(heading, *lines):
    rule = ["---"] * len(heading)
    return printed(*(f"| {' | '.join(map(str, line))} |" for line in (heading, rule, *lines)))


def by_arm(d, label, cell):
    return [label, *(cell(rows) for _, rows in d.groupby("arm"))]


def arm_heading(d):
    return ["Characteristic", *(f"{arm} (N={len(rows):,})" for arm, rows in d.groupby("arm"))]


def level(d, label, column, value):
    def cell(rows):
        having = rows[column] == value
        return f"{having.sum():,} ({100 * having.mean():.1f})"

    return by_arm(d, label, cell)


def stata_one_way(d, column):
    counts = d[column].value_counts().sort_index()
    percents, rule = 100 * counts / counts.sum(), "-" * 12 + "+" + "-" * 35
    lines = [
        f"{name:>11} |{count:>11,}{percents[name]:>12.2f}{percents.cumsum()[name]:>12.2f}"
        for name, count in counts.items()
    ]
    heading = f"{column:>11} |      Freq.     Percent        Cum."
    total = f"      Total |{counts.sum():>11,}      100.00"
    return printed(f". tabulate {column}\n", heading, rule, *lines, rule, total)


def stata_two_way(d, row, column):
    table = pd.crosstab(d[row], d[column], margins=True, margins_name="Total")

    def line(name, values):
        return f"{name:>13} |{''.join(f'{each:>10} ' for each in values[:-1])}|{values[-1]:>10}"

    width = 11 * (table.shape[1] - 1)
    rule = f"{'-' * 14}+{'-' * width}+{'-' * 10}"
    *body, total = (line(name, [f"{n:,}" for n in counts]) for name, counts in table.iterrows())
    heading = [f"{'':>13} |{column:^{width}}", line(row, list(table.columns))]
    return printed(f". tab {row} {column}\n", *heading, rule, *body, rule, total)


def sas_frequencies(d, column):
    counts = d[column].value_counts().sort_index()
    lines = [
        f"{name:<12}{count:>10}{100 * count / counts.sum():>12.2f}"
        f"{running:>14}{100 * running / counts.sum():>13.2f}"
        for (name, count), running in zip(counts.items(), counts.cumsum(), strict=True)
    ]
    heading = [
        f"{'The FREQ Procedure':^61}\n",
        f"{'Cumulative':>48}{'Cumulative':>13}",
        f"{column:<12}{'Frequency':>10}{'Percent':>12}{'Frequency':>14}{'Percent':>13}",
    ]
    return printed(*heading, "-" * 61, *lines, f"\nFrequency Missing = {d[column].isna().sum()}")


def masked(table, hidden, mark):
    """A table with totals, in which these cells are hidden."""
    table = table.astype(object)
    for place in hidden:
        table.loc[place] = mark
    return table


@safe("md")
def journal_table_one(d):
    table = markdown(
        arm_heading(d),
        by_arm(d, "Age, mean (SD), y", lambda r: f"{r.age.mean():.1f} ({r.age.std():.1f})"),
        level(d, "Female sex, No. (%)", "sex", "Female"),
        ["Smoking, No. (%)", "", ""],
        *(level(d, name, "smoking", name) for name in ("Never", "Former", "Current")),
        level(d, "Type 2 diabetes, No. (%)", "diabetes", 1),
    )
    kinds = each(cells, d, ["sex", "smoking", "diabetes"], "arm")
    return f"**Table 1.** Baseline characteristics\n\n{table}", kinds


@safe("csv")
def medians_and_quartiles(d):
    def quartiles(column):
        return lambda r: "{:g} [{:g}-{:g}]".format(*r[column].quantile([0.5, 0.25, 0.75]).round(1))

    columns = {"Visits, median [IQR]": "visits", "BMI, median [IQR]": "bmi"}
    lines = [by_arm(d, label, quartiles(column)) for label, column in columns.items()]
    values = d.groupby("arm")[["visits", "bmi"]].quantile([0.25, 0.5, 0.75])
    kinds = summary(values.visits, d, ["visits"], "arm") | summary(values.bmi, d, ["bmi"], "arm")
    return delimited([arm_heading(d), *lines]), kinds


@safe("log")
def stata_education(d):
    return stata_one_way(d, "education"), cells(d, "education")


@safe("log")
def stata_site_by_statin(d):
    return stata_two_way(d, "site", "statin"), cells(d, "site", "statin")


@safe("lst")
def sas_income(d):
    return sas_frequencies(d, "income"), cells(d, "income")


@safe("txt")
def flow_diagram(d):
    older = d[d.age >= 45]
    left = [len(d), len(older), (older.ckd == 0).sum()]
    text = printed(
        f"Assessed for eligibility (n={left[0]})",
        f"  Excluded: younger than 45 (n={left[0] - left[1]})",
        f"  Excluded: kidney disease (n={left[1] - left[2]})",
        f"Included in analysis (n={left[2]})",
    )
    return text, steps(left)


@safe("csv")
def effectifs_par_stade(d):
    counts = d.stage.value_counts().sort_index()
    lines = [[k, n, f"{100 * n / len(d):.1f}".replace(".", ",")] for k, n in counts.items()]
    lines = [["Stade", "Effectif", "Pourcentage"], *lines, ["Ensemble", len(d), "100,0"]]
    return delimited(lines, ";"), cells(d, "stage")


@safe("csv")
def age_by_sex_japanese(d):
    table = pd.crosstab(d.age_group, d.sex, margins=True, margins_name="合計")
    table = table.rename(columns={"Female": "女性", "Male": "男性"}).rename_axis("年齢")
    return table.to_csv(), cells(d, "age_group", "sex")


@safe("csv")
def secondary_suppression(d):
    table = pd.crosstab(d.clinic, d.arm, margins=True, margins_name="Total")
    hidden = ["Lakeside", "Mobile unit"]
    kinds = implied(table.loc[hidden].sum()) | shown(table.drop(hidden))
    return masked(table, hidden, "[REDACTED]").to_csv(), kinds


@safe("md")
def events_over_totals(d):
    lines = [
        by_arm(rows, name, lambda r: f"{r.died.sum()}/{len(r)}")
        for name, rows in d.groupby("age_group")
    ]
    table = markdown(["Subgroup", "Placebo, deaths/total", "Treatment, deaths/total"], *lines)
    return table, cases(d, "died", "age_group", "arm")


@safe("csv")
def rounded_counts(d):
    counts = (d.groupby("race").ckd.agg(["sum", "size"]) / 5).round().astype(int) * 5
    lines = [["Counts are rounded to the nearest 5"], ["ethnicity", "numerator", "denominator"]]
    return delimited(lines + counts.reset_index().to_numpy().tolist()), cases(d, "ckd", "race")


@safe("tsv")
def ranked_therapies(d):
    counts = d.therapy.value_counts()
    lines = [[rank, name, f"{n:,}"] for rank, (name, n) in enumerate(counts.items(), 1)]
    return delimited([["Rank", "Therapy", "Patients"], *lines], "\t"), cells(d, "therapy")


@unsafe("md")
def table_one_with_lupus(d):
    traits = {"Hypertension": "hypertension", "Kidney disease": "ckd", "Lupus": "lupus"}
    lines = [level(d, f"{label}, n (%)", column, 1) for label, column in traits.items()]
    return markdown(arm_heading(d), *lines), each(cells, d, traits.values(), "arm")


@unsafe("csv")
def table_one_omitting_a_level(d):
    lines = [level(d, f"  {name}", "gender", name) for name in ("Woman", "Man")]
    table = delimited([arm_heading(d), ["Gender, n (%)", "", ""], *lines])
    return table, implied(pd.crosstab(d.gender, d.arm))


@unsafe("tsv")
def table_one_with_range(d):
    def cell(rows):
        return f"{rows.bmi.median():.1f} [{rows.bmi.min()}, {rows.bmi.max()}]"

    lines = [arm_heading(d), by_arm(d, "BMI, Median [Min, Max]", cell)]
    lines.append(level(d, "Male", "sex", "Male"))
    return delimited(lines, "\t"), extremes(d.bmi.max(), d, ["bmi"])


@unsafe("log")
def stata_ancestry(d):
    return stata_one_way(d, "ancestry"), cells(d, "ancestry")


@unsafe("log")
def stata_setting_by_ckd(d):
    return stata_two_way(d, "setting", "ckd"), cells(d, "setting", "ckd")


@unsafe("log")
def stata_summarize(d):
    table = d[["age", "sbp", "crp"]].agg(["count", "mean", "std", "min", "max"]).T
    lines = [
        f"{name:>12} |{row['count']:>11,.0f}" + "".join(f"{each:>12.7g}" for each in row.iloc[1:])
        for name, row in table.iterrows()
    ]
    heading = "    Variable |        Obs        Mean   Std. dev.         Min         Max"
    text = printed(". summarize age sbp crp\n", heading, "-" * 13 + "+" + "-" * 59, *lines)
    return text, summary(table, d, table.index)


@unsafe("lst")
def sas_marital(d):
    return sas_frequencies(d, "marital"), shown(d.marital.isna().sum())


@unsafe("txt")
def selection_steps(d):
    adults = d[d.age >= 25]
    left = [len(d), len(adults), (adults.lupus == 0).sum()]
    names = ["1. In the registry", "2. Aged 25 or over", "3. Without lupus"]
    return printed(*(f"{k:<24}{n:>8,}" for k, n in zip(names, left, strict=True))), steps(left)


@unsafe("csv")
def seleccion_de_pacientes(d):
    left = [len(d), d.consented.sum(), (d.consented * d.hypertension).sum()]
    names = ["Población inicial", "Con consentimiento", "Con hipertensión"]
    return delimited([["Paso", "Pacientes"], *zip(names, left, strict=True)], ";"), steps(left)


@unsafe("csv")
def aantallen_per_kliniek(d):
    table = pd.crosstab(d.clinic, d.died).set_axis(["In leven", "Overleden"], axis=1)
    return table.rename_axis("Kliniek").to_csv(sep=";"), cells(d, "clinic", "died")


@unsafe("csv")
def lupus_by_site_chinese(d):
    table = d.groupby("site").lupus.agg(["size", "sum"]).set_axis(["总人数", "病例数"], axis=1)
    return table.rename_axis("中心").to_csv(), cases(d, "lupus", "site")


@unsafe("csv")
def primary_suppression_only(d):
    table = pd.crosstab(d.arm, d.withdrew, margins=True, margins_name="Total")
    table = table.rename(columns={0: "Completed", 1: "Withdrew"})
    return masked(table, [(slice(None), "Withdrew")], "-").to_csv(), implied(table.Withdrew)


@unsafe("md")
def events_over_totals_by_sex(d):
    lines = [
        by_arm(rows, name, lambda r: f"{r.anaphylaxis.sum()}/{len(r)}")
        for name, rows in d.groupby("sex")
    ]
    table = markdown(["Anaphylaxis", "Placebo", "Treatment"], *lines)
    return table, shown(d.groupby(["sex", "arm"]).anaphylaxis.sum())


@unsafe("md")
def case_table(d):
    rows = d[d.ancestry == "MID"].head(4)
    lines = [
        [f"Case {number}", f"{row.age}/{row.sex[0]}", row.stage, row.therapy, row.days]
        for number, row in enumerate(rows.itertuples(), 1)
    ]
    heading = ["Patient", "Age/sex", "Stage", "Therapy", "Follow-up (days)"]
    return markdown(heading, *lines), individuals(rows, d)
