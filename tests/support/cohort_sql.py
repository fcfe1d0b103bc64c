"""The SQL that the Skill `omop-cohort-sql` teaches, and what it should find in Eunomia."""

import csv
import re
from collections import defaultdict
from datetime import date

from support import CHECKOUT
from support.eunomia import eunomia

SKILL = CHECKOUT / "rust/skills/bundled/omop-cohort-sql/SKILL.md"


def examples():
    """Each block of SQL, by the comment on its first line."""
    return dict(re.findall(r"```sql\n-- (.*?)\n(.*?)```", SKILL.read_text(), re.DOTALL))


def statements(dialect):
    """The whole queries `cohort` and `attrition`, for `postgresql` or `bigquery`."""
    blocks = {name.lower(): sql for name, sql in examples().items()}
    endings = {"cohort": blocks[f"cohort in {dialect}"], "attrition": blocks["attrition"]}
    return {name: blocks["steps"] + ending for name, ending in endings.items()}


def expected():
    """The rows of `cohort`, by person, and the counts of `attrition`, worked out without SQL."""
    uses = _dates("drug_exposure", "drug", "drug_exposure_start_date", "Acetaminophen")
    ulcers, bleeds = (
        _dates("condition_occurrence", "condition", "condition_start_date", name)
        for name in ("Peptic ulcer", "Gastrointestinal hemorrhage")
    )
    born = {row["person_id"]: int(row["year_of_birth"]) for row in _rows("person")}
    periods = defaultdict(list)
    for row in _rows("observation_period"):
        ends = (row[f"observation_period_{end}_date"] for end in ("start", "end"))
        periods[row["person_id"]].append([*map(date.fromisoformat, ends)])

    cohort, attrition = [], [0] * 4
    for person, dates in uses.items():
        index = min(dates)
        age = index.year - born[person]
        ends = [end for start, end in periods[person] if (index - start).days >= 365]
        end = next((end for end in ends if end >= index), None)
        criteria = [True, end, age >= 18, all(day > index for day in ulcers[person])]
        for step in range(4):
            attrition[step] += all(criteria[: step + 1])
        if all(criteria):
            outcomes = [day for day in bleeds[person] if index < day <= end]
            days = (min(outcomes, default=end) - index).days
            cohort.append((int(person), index, age, bool(outcomes), days))
    return {"cohort": sorted(cohort), "attrition": attrition}


def _rows(table):
    with (eunomia() / f"{table}.csv").open(newline="", encoding="utf-8") as file:
        yield from csv.DictReader(file, next(file).strip().lower().split(","))


def _dates(table, domain, column, name):
    """For each person, the dates of their records of the named concept or its descendants."""
    (ancestor,) = (row["concept_id"] for row in _rows("concept") if row["concept_name"] == name)
    concepts = {
        row["descendant_concept_id"]
        for row in _rows("concept_ancestor")
        if float(row["ancestor_concept_id"]) == int(ancestor)
    }
    dates = defaultdict(list)
    for row in _rows(table):
        if row[f"{domain}_concept_id"] in concepts:
            dates[row["person_id"]].append(date.fromisoformat(row[column]))
    return dates
