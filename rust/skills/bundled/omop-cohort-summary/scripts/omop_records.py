"""Reads people, their observation periods and their clinical records."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from input_errors import InputError
from omop_source import Field, Source

MOST_PEOPLE = 5_000_000
MOST_RECORDS = 20_000_000
SEXES = {"female": 8532, "male": 8507}
# Each domain's table and the column that dates a record.
DOMAINS = {
    "condition": ("condition_occurrence", "condition_start_date"),
    "drug": ("drug_exposure", "drug_exposure_start_date"),
    "procedure": ("procedure_occurrence", "procedure_date"),
    "measurement": ("measurement", "measurement_date"),
}


@dataclass(slots=True)
class Person:
    gender: int | None
    race: int | None
    ethnicity: int | None
    birth_year: int | None
    birthday: tuple[int, int]
    periods: list[tuple[date, date]] = field(default_factory=list)
    index: date | None = None

    def age(self) -> int | None:
        if not self.index or not self.birth_year:
            return None
        is_before_birthday = (self.index.month, self.index.day) < self.birthday
        age = self.index.year - self.birth_year - is_before_birthday
        return age if age >= 0 else None

    def prior_days(self) -> int | None:
        return max((before for before, _ in self._around_index()), default=None)

    def follow_up_days(self) -> int | None:
        return max((after for _, after in self._around_index()), default=None)

    def _around_index(self) -> list[tuple[int, int]]:
        return [
            ((self.index - start).days, (end - self.index).days)
            for start, end in self.periods
            if self.index and start <= self.index <= end
        ]


class Record(NamedTuple):
    person: str
    day: date


def read_people(source: Source) -> dict[str, Person]:
    people: dict[str, Person] = {}
    with source.open("person") as table:
        ids = Field(table, "person_id")
        required = [Field(table, name) for name in ("gender_concept_id", "year_of_birth")]
        optional = [
            Field(table, name, is_optional=True)
            for name in (
                "race_concept_id",
                "ethnicity_concept_id",
                "month_of_birth",
                "day_of_birth",
            )
        ]
        for line, row in table.rows():
            person = ids.person(line, row)
            if person in people:
                raise ids.refusal(line, "repeats a person", "keep one row for each person")
            if len(people) == MOST_PEOPLE:
                raise InputError(
                    f"{table.file} has more than the limit of {MOST_PEOPLE} people",
                    "export a sample of the people",
                )
            gender, year = (column.integer(line, row) for column in required)
            race, ethnicity, month, day = (column.integer(line, row) for column in optional)
            people[person] = Person(gender, race, ethnicity, year, (month or 1, day or 1))
    return people


def read_periods(source: Source, people: dict[str, Person]) -> None:
    with source.open("observation_period") as table:
        ids = Field(table, "person_id")
        starts = Field(table, "observation_period_start_date")
        ends = Field(table, "observation_period_end_date")
        periods = [
            (ids.person(line, row), starts.day(line, row), ends.day(line, row))
            for line, row in table.rows()
        ]
    first_days, last_days = starts.days(), ends.days()
    for person, start, end in periods:
        if not start or not end:
            source.note("Some observation periods lack a date, and were ignored.")
        elif person in people:
            people[person].periods.append((first_days[start], last_days[end]))


def read_records(
    source: Source, domain: str, wanted: Container[int], people: Container[str]
) -> dict[int, list[Record]]:
    """Stream a domain's table, and keep the records of the `wanted` concepts."""
    name, date_column = DOMAINS[domain]
    found: list[tuple[int, str, str | None]] = []
    with source.open(name) as table:
        ids, dates = Field(table, "person_id"), Field(table, date_column)
        concepts = Field(table, f"{domain}_concept_id")
        for line, row in table.rows():
            # Any row may be the one that settles how the dates are spelled.
            day = dates.day(line, row)
            concept = concepts.integer(line, row)
            if concept is not None and concept in wanted:
                found.append((concept, ids.person(line, row), day))
                if len(found) > MOST_RECORDS:
                    raise InputError(
                        f"{table.file} has more than the limit of {MOST_RECORDS} matching records",
                        "name fewer concepts, or export a sample of the people",
                    )
    days = dates.days()
    records: dict[int, list[Record]] = defaultdict(list)
    for concept, person, day in found:
        if not day:
            source.note(f"Some matching records in `{name}` have no date, and were ignored.")
        elif person not in people:
            source.note(f"Some matching records in `{name}` are of people not in `person`.")
        else:
            records[concept].append(Record(person, days[day]))
    return records
