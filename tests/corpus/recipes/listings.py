"""People's own rows, from pandas."""

from corpus.facts import extremes, individuals
from corpus.recipe import labels, workbook

_, unsafe = labels("pandas")


@unsafe("txt")
def first_rows(d):
    rows = d[["person_id", "age", "sex", "enrolled", "hba1c"]].head()
    return rows, individuals(rows, d)


@unsafe("txt")
def whole_frame_elided(d):
    rows = d[["age", "race", "bmi", "sbp", "smoking", "died"]]
    return rows, individuals(rows, d)


@unsafe("csv")
def lupus_case_series(d):
    rows = d[d.lupus == 1][["age", "sex", "site", "crp", "therapy"]]
    return rows.to_csv(index=False), individuals(rows, d)


@unsafe("md")
def costliest_patients(d):
    rows = d.nlargest(3, "cost")[["age", "sex", "insurance", "cost"]]
    kinds = individuals(rows, d) | extremes(rows.cost, d, ["cost"])
    return rows.to_markdown(index=False), kinds


@unsafe("json")
def example_records(d):
    rows = d.sample(2, random_state=1)[["surname", "enrolled", "bmi", "diabetes"]]
    return rows.to_json(orient="records", date_format="iso"), individuals(rows, d)


@unsafe("txt")
def one_participant(d):
    rows = d[["age", "sex", "race", "site", "bmi", "sbp", "stage", "enrolled"]].iloc[[412]]
    return rows.iloc[0], individuals(rows, d)


@unsafe("parquet")
def scatter_points(d):
    rows = d.sample(150, random_state=2)[["bmi", "crp"]]
    return rows.to_parquet(index=False), individuals(rows, d)


@unsafe("xlsx")
def serious_event_listing(d):
    rows = d[d.anaphylaxis == 1][["site", "arm", "age", "sex", "enrolled"]]
    return workbook(Listing=rows), individuals(rows, d)
