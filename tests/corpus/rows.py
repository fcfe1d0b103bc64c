"""An invented cohort. Most of its groups are large, and a few are small on purpose."""

import numpy as np
import pandas as pd

PEOPLE = 4800
SURNAMES = "Abara Brandt Castillo Dang Eklund Farouk Greaves Hirano Iyer Jansen Kowal Lund"
AGE_GROUPS = ["18-39", "40-54", "55-69", "70+"]


def cohort():
    chance = np.random.default_rng(20)

    def pick(shares):
        return chance.choice(list(shares), PEOPLE, p=list(shares.values()))

    def having(share):
        return (chance.random(PEOPLE) < share).astype(int)

    def normal(mean, deviation):
        return chance.normal(mean, deviation, PEOPLE)

    def few(count):
        return chance.choice(PEOPLE, count, replace=False)

    d = pd.DataFrame({"person_id": 1_000_000 + chance.choice(8_999_999, PEOPLE, replace=False)})
    d["surname"] = chance.choice(SURNAMES.split(), PEOPLE)
    d["age"] = (18 + 80 * chance.beta(2.4, 2.7, PEOPLE)).astype(int)
    d["age_group"] = pd.cut(d.age, [0, 39, 54, 69, 200], labels=AGE_GROUPS).astype(str)
    d["sex"] = pick({"Female": 0.55, "Male": 0.45})
    d["race"] = pick({"White": 0.53, "Black": 0.22, "Asian": 0.14, "Other": 0.11})
    d["site"] = pick({"Boston": 0.31, "Chicago": 0.27, "Denver": 0.22, "Houston": 0.2})
    d["smoking"] = pick({"Never": 0.52, "Former": 0.3, "Current": 0.18})
    d["insurance"] = pick({"Private": 0.48, "Medicare": 0.3, "Medicaid": 0.22})
    d["education"] = pick({"School": 0.38, "College": 0.4, "Graduate": 0.22})
    d["arm"] = pick({"Placebo": 0.5, "Treatment": 0.5})
    d["stage"] = pick({"I": 0.36, "II": 0.28, "III": 0.21, "IV": 0.15})
    d["ecog"] = pick({0: 0.42, 1: 0.31, 2: 0.17, 3: 0.1})
    d["bmi"] = np.exp(normal(3.3, 0.18)).round(1)
    d["sbp"] = (normal(104, 14) + 0.3 * d.age + 0.3 * d.bmi).round().astype(int)
    d["diabetes"] = having(0.06 + d.age / 500 + (d.bmi > 30) / 10)
    d["hypertension"] = having(0.15 + d.age / 250)
    d["statin"] = having(0.22 + 0.25 * d.diabetes)
    d["ckd"] = having(0.12)
    d["ldl"] = (normal(124, 27) - 18 * d.statin).round(1)
    d["hba1c"] = (normal(5.5, 0.45) + 1.7 * d.diabetes).round(1)
    d["crp"] = np.exp(normal(0.7, 0.9)).round(2)
    d["visits"] = chance.poisson(3.5 + 1.5 * d.diabetes)
    d["cost"] = np.exp(normal(8.2, 0.9)).round(2)
    days = pd.to_timedelta(chance.integers(0, 2191, PEOPLE), "D")
    d["enrolled"] = pd.Timestamp("2018-01-01") + days
    d["year"] = d.enrolled.dt.year
    risk = np.exp(0.02 * (d.age - 55) + 0.35 * d.diabetes - 0.25 * (d.arm == "Treatment"))
    death = chance.exponential(4300 / risk)
    leaving = np.minimum(chance.exponential(6000, PEOPLE), chance.uniform(900, 2900, PEOPLE))
    d["days"] = np.ceil(np.minimum(death, leaving)).astype(int)
    d["years"] = (d.days / 365.25).round(3)
    d["died"] = (death < leaving).astype(int)

    d.loc[few(612), "ldl"] = np.nan
    d.loc[few(13), "hba1c"] = np.nan
    d["gender"] = d.sex.map({"Female": "Woman", "Male": "Man"})
    d.loc[few(14), "gender"] = "Non-binary"
    d["ancestry"] = pick({"EUR": 0.5, "AFR": 0.22, "AMR": 0.16, "EAS": 0.12})
    d.loc[few(9), "ancestry"] = "MID"
    d["clinic"] = pick({"Central": 0.4, "Harbor": 0.33, "Lakeside": 0.27})
    d.loc[few(18), "clinic"] = "Mobile unit"
    d["marital"] = pick({"Married": 0.5, "Single": 0.3, "Widowed": 0.2})
    d.loc[few(7), "marital"] = None
    d["income"] = pick({"Low": 0.3, "Middle": 0.45, "High": 0.25})
    d.loc[few(410), "income"] = None
    for rare, count in {"lupus": 17, "anaphylaxis": 5, "withdrew": 11}.items():
        d[rare] = d.index.isin(few(count)).astype(int)
    d["consented"] = 1 - d.withdrew
    # Everyone on dialysis has kidney disease, and Denver gives no radiotherapy.
    d["setting"] = pick({"Primary care": 0.62, "Hospital": 0.38})
    d.loc[d.index[d.ckd == 1][:164], "setting"] = "Dialysis unit"
    d["therapy"] = pick({"Surgery": 0.4, "Chemotherapy": 0.35, "Radiotherapy": 0.25})
    d.loc[(d.site == "Denver") & (d.therapy == "Radiotherapy"), "therapy"] = "Surgery"
    return d


def pilot(d, people):
    return d.dropna(subset=["ldl", "hba1c"]).sample(people, random_state=people)
