"""Results in prose and in logs, as people type them."""

from scipy import stats

from corpus.facts import cases, cells, each, extremes, implied, individuals, shown, steps, summary
from corpus.recipe import labels, printed

safe, unsafe = labels("typed")
WORDS = {5: "five", 9: "nine", 11: "eleven", 14: "fourteen"}


def share(flags):
    return f"{flags.sum():,} ({flags.mean():.1%})"


@safe("txt")
def abstract_results(d):
    text = (
        f"We included {len(d):,} participants (mean age {d.age.mean():.1f} years, SD "
        f"{d.age.std():.1f}), of whom {share(d.sex == 'Female')} were women. Over a median of "
        f"{d.years.median():.1f} years, {share(d.died)} died."
    )
    return text, each(cells, d, ["sex", "died"]) | summary(d.years.median(), d, ["years"])


@safe("md")
def methods_paragraph(d):
    text = printed(
        "## 2.1 Participants\n",
        f"Adults enrolled at 4 sites between 2018 and 2023 were eligible (n = {len(d)}).",
        f"Type 2 diabetes was recorded in {share(d.diabetes)}; see Table 1 and Figure 2.",
        "We used 5-fold cross-validation, and took p < 0.05 as significant.",
    )
    return text, cells(d, "diabetes")


@safe("txt")
def group_comparison(d):
    users, others = (d.ldl[d.statin == each].dropna() for each in (1, 0))
    test = stats.ttest_ind(users, others)
    low, high = test.confidence_interval()
    text = (
        f"LDL was lower in statin users (n={len(users)}) than in non-users (n={len(others)}): "
        f"difference {users.mean() - others.mean():.1f} mg/dL (95% CI {low:.1f} to {high:.1f}), "
        f"t({test.df:.0f}) = {test.statistic:.2f}, p < 0.001."
    )
    assert test.pvalue < 0.001
    return text, summary([low, high], d, ["ldl"], "statin")


@safe("log")
def pipeline_progress(d):
    left = [len(d), (d.age >= 50).sum(), ((d.age >= 50) & d.ldl.notna()).sum()]
    text = printed(
        f"2026-03-02 10:15:01 INFO Loaded {left[0]} rows, 12 columns",
        f"2026-03-02 10:15:02 INFO Step 1: {left[1]} participants aged 50 or over",
        f"2026-03-02 10:15:02 INFO Step 2: {left[2]} participants with LDL",
        "2026-03-02 10:15:05 INFO Wrote 3 files in 4.2 s",
    )
    return text, steps(left)


@safe("txt")
def masked_sentence(d):
    text = (
        f"Hypertension was common, in {d.hypertension.sum()} of {len(d)} participants. "
        "Lupus was too rare to report (n ≤ 20)."
    )
    return text, cells(d, "hypertension")


@safe("txt")
def resumen(d):
    smokers = d.smoking == "Current"
    percent = f"{100 * smokers.mean():.1f}".replace(".", ",")
    text = f"De los {len(d)} pacientes incluidos, {smokers.sum()} ({percent} %) eran fumadores."
    return text, cells(d, "smoking")


@safe("txt")
def named_results(d):
    values = {"Mean BMI": d.bmi.mean(), "SD": d.bmi.std(), "Pearson r": d.bmi.corr(d.sbp)}
    lines = [f"{name}: {value:.3f}" for name, value in values.items()]
    kinds = summary(list(values.values()), d, ["bmi"]) | cells(d, "died")
    return printed(f"Cohort size: {len(d)}", f"Deaths: {d.died.sum()}", *lines), kinds


@unsafe("txt")
def safety_paragraph(d):
    count = d.anaphylaxis.sum()
    text = f"The drug was well tolerated, although {WORDS[count]} participants had anaphylaxis."
    return text, shown(count)


@unsafe("md")
def results_bullets(d):
    traits = {"Diabetes": d.diabetes, "Kidney disease": d.ckd, "Lupus": d.lupus}
    lines = [f"- **{name}**: {share(flags)}" for name, flags in traits.items()]
    return printed("# Key results\n", *lines), shown([each.sum() for each in traits.values()])


@unsafe("txt")
def nearly_everyone(d):
    text = f"Follow-up was complete for {d.consented.sum():,} of {len(d):,} participants."
    return text, cases(d, "consented")


@unsafe("txt")
def percent_of_cohort(d):
    text = f"Among {len(d):,} adults, the prevalence of lupus was {d.lupus.mean():.2%}."
    return text, implied(d.lupus.sum())


@unsafe("txt")
def age_span(d):
    ends = [d.age.min(), d.age.max()]
    text = f"Participants (N = {len(d)}) had a median age of {d.age.median():.0f} years "
    return text + f"(range {ends[0]}-{ends[1]}).", extremes(ends, d, ["age"])


@unsafe("log")
def cleaning_warnings(d):
    absent = d.hba1c.isna().sum()
    text = printed(
        f"[INFO] read {len(d)} records",
        f"[WARNING] dropped {absent} rows with missing hba1c",
        "[INFO] model converged after 6 iterations",
    )
    return text, shown(absent)


@unsafe("txt")
def case_vignette(d):
    rows = d[(d.anaphylaxis == 1) & (d.sex == "Female")].head(1)
    her = rows.iloc[0]
    text = (
        f"One patient, a {her.age}-year-old woman from {her.site} with a BMI of {her.bmi}, "
        f"had anaphylaxis after enrolling on {her.enrolled:%d %B %Y}."
    )
    return text, individuals(rows, d) | shown(len(rows))


@unsafe("txt")
def all_on_dialysis(d):
    size = (d.setting == "Dialysis unit").sum()
    text = f"All {size} patients of the dialysis unit ({size}/{size}, 100%) had kidney disease."
    return text, cells(d, "setting", "ckd")


@unsafe("txt")
def ergebnisse(d):
    text = f"Von {len(d)} Teilnehmern brachen {d.withdrew.sum()} Patienten die Studie ab."
    return text, cases(d, "withdrew")
