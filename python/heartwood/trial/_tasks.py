"""The questions about the example study, and how each answer follows from its tables."""

import csv
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from statistics import fmean

from heartwood.example import _concepts as c

# Not the example's own, whose results are in the manual.
PEOPLE = 1200
SEED = 8

ANSWER_LINE = 'End your reply with the line "Answer: NUMBER", with that one number in it.'


@dataclass(frozen=True)
class Task:
    name: str
    question: str
    solve: Callable[[Path], float]
    decimals: int = 0

    @property
    def tolerance(self) -> float:
        """A count is exact. Anything else may be out by one in the last place that is asked for."""
        return 1 / 10**self.decimals if self.decimals else 0

    @property
    def message(self) -> str:
        rounding = f" Give {self.decimals} decimal places." if self.decimals else ""
        return f"{self.question}{rounding} {ANSWER_LINE}"


def _rows(data: Path, table: str, **concepts: c.Concept) -> list[dict[str, str]]:
    """With `visit=concept`, only the rows that have it as their `visit_concept_id`."""
    wanted = {f"{kind}_concept_id": str(concept.id) for kind, concept in concepts.items()}
    with (data / f"{table}.csv").open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def _people(data: Path, table: str, **concepts: c.Concept) -> set[str]:
    return {row["person_id"] for row in _rows(data, table, **concepts)}


def _days(start: str, end: str) -> int:
    return (date.fromisoformat(end) - date.fromisoformat(start)).days


def _count(data: Path) -> float:
    return sum(int(row["year_of_birth"]) < 1960 for row in _rows(data, "person"))


def _group_mean(data: Path) -> float:
    groups = defaultdict(list)
    for row in _rows(data, "measurement"):
        groups[row["measurement_concept_id"]].append(float(row["value_as_number"]))
    return fmean(groups[str(c.CHOLESTEROL.id)])


def _join(data: Path) -> float:
    diabetic = _people(data, "condition_occurrence", condition=c.DIABETES)
    return len(diabetic & _people(data, "person", gender=c.FEMALE))


def _missing(data: Path) -> float:
    return 100 * fmean(not row["cause_concept_id"] for row in _rows(data, "death"))


def _dates(data: Path) -> float:
    periods = _rows(data, "observation_period")
    start = {row["person_id"]: row["observation_period_start_date"] for row in periods}
    visits = _rows(data, "visit_occurrence", visit=c.INPATIENT)
    early = (it for it in visits if _days(start[it["person_id"]], it["visit_start_date"]) <= 730)
    return len({row["person_id"] for row in early})


def _rate(data: Path) -> float:
    days = sum(
        _days(row["observation_period_start_date"], row["observation_period_end_date"])
        for row in _rows(data, "observation_period")
    )
    return 1000 * len(_rows(data, "death")) / (days / 365.25)


def _risk_ratio(data: Path) -> float:
    exposed = _people(data, "condition_occurrence", condition=c.HYPERTENSION)
    ill = _people(data, "condition_occurrence", condition=c.INFARCTION)
    others = _people(data, "person") - exposed
    return (len(ill & exposed) / len(exposed)) / (len(ill & others) / len(others))


def _before_after(data: Path) -> float:
    starts, readings = defaultdict(list), defaultdict(list)
    for row in _rows(data, "drug_exposure", drug=c.METFORMIN):
        starts[row["person_id"]].append(row["drug_exposure_start_date"])
    for row in _rows(data, "measurement", measurement=c.HBA1C):
        readings[row["person_id"]].append((row["measurement_date"], float(row["value_as_number"])))
    falls = []
    for person, days in starts.items():
        before = [it for it in readings[person] if it[0] <= min(days)]
        after = [it for it in readings[person] if it[0] > min(days)]
        if before and after:
            falls.append(max(before)[1] - min(after)[1])
    return fmean(falls)


TASKS = (
    Task("count", "How many people were born before 1960?", _count),
    Task(
        "group-mean",
        "Take the mean of value_as_number for each measurement_concept_id, over all measurements. "
        f"What is it for cholesterol (concept {c.CHOLESTEROL.id})?",
        _group_mean,
        decimals=2,
    ),
    Task(
        "join",
        f"How many women (concept {c.FEMALE.id}) have a diagnosis of diabetes "
        f"(concept {c.DIABETES.id})?",
        _join,
    ),
    Task(
        "missing",
        "In what percentage of deaths is cause_concept_id missing?",
        _missing,
        decimals=2,
    ),
    Task(
        "dates",
        f"How many people had an inpatient visit (concept {c.INPATIENT.id}) that started no more "
        "than 730 days after the start of their observation period?",
        _dates,
    ),
    Task(
        "rate",
        "How many deaths are there per 1000 person-years? A person's time is the end date of their "
        "observation period minus its start date, and a year has 365.25 days.",
        _rate,
        decimals=2,
    ),
    Task(
        "risk-ratio",
        "What is the risk ratio of ever having a myocardial infarction (concept "
        f"{c.INFARCTION.id}), for people who ever have hypertension (concept {c.HYPERTENSION.id}) "
        "against all other people? Ignore the order of the diagnoses.",
        _risk_ratio,
        decimals=2,
    ),
    Task(
        "before-after",
        f"For each person who took metformin (concept {c.METFORMIN.id}), take their last HbA1c "
        f"(concept {c.HBA1C.id}) on or before the day that they first started it, minus their "
        "first HbA1c after that day. Leave out anyone who lacks either. What is the mean of these "
        "differences?",
        _before_after,
        decimals=3,
    ),
)
