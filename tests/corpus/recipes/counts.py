"""Tables of counts, from pandas."""

import json

import numpy as np
import pandas as pd

from corpus.facts import cases, cells, each, implied, shown, steps
from corpus.recipe import labels, printed, workbook

safe, unsafe = labels("pandas")


def attrition(d, criteria):
    left = {}
    for name, condition in criteria.items():
        d = d.query(condition) if condition else d
        left[name] = len(d)
    return pd.Series(left)


@safe("txt")
def race_value_counts(d):
    return d.race.value_counts(), cells(d, "race")


@safe("txt")
def income_with_missing(d):
    return d.income.value_counts(dropna=False), cells(d, "income")


@safe("txt")
def ecog_levels(d):
    return printed(f"Shape: {d.shape}", d.ecog.value_counts().sort_index()), cells(d, "ecog")


@safe("txt")
def site_sex_sizes(d):
    return d.groupby(["site", "sex"]).size(), cells(d, "site", "sex")


@safe("txt")
def smoking_by_diabetes(d):
    return pd.crosstab(d.smoking, d.diabetes, margins=True), cells(d, "smoking", "diabetes")


@safe("csv")
def therapy_by_site(d):
    return pd.crosstab(d.site, d.therapy).to_csv(), cells(d, "site", "therapy")


@safe("csv")
def enrolment_by_year(d):
    table = pd.crosstab(d.year, d.arm, margins=True, margins_name="Total")
    return table.to_csv(), cells(d, "year", "arm")


@safe("csv")
def stage_by_arm_and_sex(d):
    return pd.crosstab(d.stage, [d.arm, d.sex]).to_csv(), cells(d, "arm", "sex", "stage")


@safe("csv")
def long_counts_with_index(d):
    table = d.groupby(["age_group", "smoking"]).size().reset_index(name="participants")
    return table.to_csv(), cells(d, "age_group", "smoking")


@safe("md")
def insurance_shares(d):
    table = d.insurance.value_counts().to_frame("n")
    table["%"] = (100 * table.n / len(d)).round(1)
    return table.to_markdown(), cells(d, "insurance")


@safe("html")
def education_by_race(d):
    return pd.crosstab(d.race, d.education, margins=True).to_html(), cells(d, "race", "education")


@safe("tex")
def deaths_by_stage(d):
    table = pd.crosstab(d.stage, d.died.map({0: "Alive", 1: "Dead"}))
    return table.to_latex(caption="Vital status by stage", label="tab:2"), cells(d, "stage", "died")


@safe("json")
def site_counts(d):
    return d.site.value_counts().to_json(), cells(d, "site")


@safe("json")
def arm_by_ecog_split(d):
    return pd.crosstab(d.arm, d.ecog).to_json(orient="split"), cells(d, "arm", "ecog")


@safe("xlsx")
def demographics_workbook(d):
    columns = ["sex", "race", "age_group"]
    sheets = {column: d[column].value_counts().reset_index() for column in columns}
    return workbook(**sheets), each(cells, d, columns)


@safe("parquet")
def site_year_counts(d):
    table = d.groupby(["site", "year"], as_index=False).agg(n=("person_id", "nunique"))
    return table.to_parquet(), cells(d, "site", "year")


@safe("txt")
def bmi_classes(d):
    d["bmi_class"] = pd.cut(d.bmi, [0, 18.5, 25, 30, 35, np.inf], right=False)
    return d.bmi_class.value_counts(sort=False), cells(d, "bmi_class")


@safe("csv")
def quarterly_enrolment(d):
    d["quarter"] = d.enrolled.dt.to_period("Q")
    return d.groupby("quarter").size().rename("enrolled").to_csv(), cells(d, "quarter")


@safe("txt")
def missing_values(d):
    absent = d[["age", "sex", "bmi", "ldl", "income"]].isna().sum()
    return absent, shown(absent)


@safe("csv")
def cohort_flow(d):
    left = attrition(
        d, {"Enrolled": "", "Aged 40+": "age >= 40", "No CKD": "ckd == 0", "LDL known": "ldl > 0"}
    )
    table = left.rename_axis("criterion").reset_index(name="remaining")
    table["excluded"] = (-table.remaining.diff()).fillna(0).astype(int)
    table.insert(0, "step", range(1, 5))
    return table.to_csv(index=False), steps(left)


@safe("tsv")
def conditions_by_code(d):
    codes = {"diabetes": (201826, "E11"), "hypertension": (320128, "I10"), "ckd": (46271022, "N18")}
    lines = [(*code, name, d[name].sum()) for name, code in codes.items()]
    table = pd.DataFrame(lines, columns=["concept_id", "icd10", "concept_name", "person_count"])
    return table.to_csv(sep="\t", index=False), each(cells, d, codes)


@safe("csv")
def masked_ancestry(d):
    counts = d.ancestry.value_counts()
    return counts.astype(object).mask(counts <= 20, "<=20").to_csv(), shown(counts[counts > 20])


@safe("txt")
def visits_top_coded(d):
    d["visits"] = d.visits.clip(upper=8).astype(str).replace("8", "8+")
    table = d.groupby("visits").size().to_frame("patients")
    return table.to_markdown(tablefmt="psql"), cells(d, "visits")


@unsafe("txt")
def gender_value_counts(d):
    return d.gender.value_counts(), cells(d, "gender")


@unsafe("txt")
def marital_with_missing(d):
    counts = d.marital.value_counts(dropna=False)
    return counts, shown(counts)


@unsafe("txt")
def marital_after_row_count(d):
    return printed(f"N = {len(d)}", "", d.marital.value_counts()), cells(d, "marital")


@unsafe("txt")
def lupus_by_sex(d):
    return pd.crosstab(d.sex, d.lupus), cells(d, "sex", "lupus")


@unsafe("txt")
def clinic_arm_sizes(d):
    return d[["clinic", "arm"]].value_counts().sort_index(), cells(d, "clinic", "arm")


@unsafe("csv")
def visit_distribution(d):
    return d.visits.value_counts().sort_index().to_csv(), cells(d, "visits")


@unsafe("csv")
def ancestry_by_site_floats(d):
    table = d.groupby(["ancestry", "site"]).size().unstack().astype(float)
    return table.to_csv(), cells(d, "ancestry", "site")


@unsafe("csv")
def young_deaths_three_way(d):
    d = d[d.age < 40]
    table = pd.crosstab([d.race, d.sex], d.died, margins=True)
    return table.to_csv(), cells(d, "race", "sex", "died")


@unsafe("md")
def adverse_events(d):
    table = d.groupby("arm")[["hypertension", "ckd", "anaphylaxis"]].sum().T
    return table.to_markdown(), shown(table)


@unsafe("html")
def gender_by_arm_and_statin(d):
    table = pd.crosstab(d.gender, [d.arm, d.statin])
    return table.to_html(), cells(d, "gender", "arm", "statin")


@unsafe("tex")
def clinic_by_smoking(d):
    table = pd.crosstab(d.clinic, d.smoking, margins=True)
    return table.style.format(thousands=",").to_latex(hrules=True), cells(d, "clinic", "smoking")


@unsafe("json")
def ancestry_records(d):
    table = d.groupby("ancestry").size().reset_index(name="size")
    return table.to_json(orient="records", indent=2), cells(d, "ancestry")


@unsafe("json")
def withdrawals_by_site(d):
    table = pd.crosstab(d.site, d.withdrew.map({0: "stayed", 1: "left"}))
    return table.to_json(orient="index"), cells(d, "site", "withdrew")


@unsafe("json")
def pressure_histogram(d):
    counts, edges = np.histogram(d.sbp, bins=range(60, 201, 10))
    return json.dumps({"edges": edges.tolist(), "freq": counts.tolist()}), shown(counts)


@unsafe("xlsx")
def supplementary_tables(d):
    sheets = {"S1": pd.crosstab(d.site, d.sex), "S2": pd.crosstab(d.clinic, d.sex)}
    return workbook(**sheets), cells(d, "site", "sex") | cells(d, "clinic", "sex")


@unsafe("parquet")
def decade_by_diabetes(d):
    d["decade"] = d.age // 10 * 10
    table = d.groupby(["decade", "diabetes"]).size().reset_index(name="value")
    return table.to_parquet(), cells(d, "decade", "diabetes")


@unsafe("txt")
def null_counts(d):
    absent = d[["age", "bmi", "ldl", "hba1c", "marital"]].isnull().sum()
    return absent, shown(absent)


@unsafe("csv")
def monthly_deaths(d):
    d = d[(d.year == 2021) & (d.died == 1)].assign(month=d.enrolled.dt.strftime("%Y-%m"))
    return d.groupby("month").died.sum().to_csv(), cells(d, "month")


@unsafe("md")
def eligibility(d):
    left = attrition(
        d,
        {
            "All participants": "",
            "Age 30 or over": "age >= 30",
            "HbA1c recorded": "hba1c > 0",
            "Not on a statin": "statin == 0",
        },
    )
    return left.rename_axis("Criterion").to_frame("Participants").to_markdown(), steps(left)


@unsafe("json")
def consort_counts(d):
    criteria = {"screened": "", "eligible": "ckd == 0", "consented": "consented == 1"}
    left = attrition(d, criteria | {"analysed": "ldl > 0"})
    return json.dumps({"attrition": left.to_dict()}, indent=2), steps(left)


@unsafe("csv")
def masked_gender_with_total(d):
    counts = d.gender.value_counts()
    table = counts.astype(object).mask(counts <= 20, "<=20")
    table["Total"] = len(d)
    return table.to_csv(), implied(counts)


@unsafe("txt")
def ckd_by_setting(d):
    table = pd.crosstab(d.setting, d.ckd.map({0: "No", 1: "Yes"}), margins=True)
    return table, cells(d, "setting", "ckd")


@unsafe("tsv")
def consent_by_arm(d):
    table = d.groupby("arm").agg(n=("consented", "size"), consented=("consented", "sum"))
    return table.to_csv(sep="\t"), cases(d, "consented", "arm")


@unsafe("txt")
def large_groups_and_total(d):
    counts = d.clinic.value_counts()
    table = pd.concat([counts[counts > 20], pd.Series({"Total": len(d)})]).to_frame("n")
    return table, implied(counts)
