"""Applies the criteria one after another, and counts who is left after each."""

import argparse
from collections import defaultdict
from collections.abc import Callable
from datetime import date

from omop_concepts import ConceptSet, concept_names, resolve
from omop_records import DOMAINS, SEXES, Person, Record, read_people, read_periods, read_records
from omop_source import Source
from small_counts import Suppression

_MOST_NAMED_CONCEPTS = 10

Records = dict[str, dict[int, list[Record]]]


class Cohort:
    def __init__(self, people: dict[str, Person]) -> None:
        self._people = people
        self.steps = [("Everyone in `person`", len(people))]
        self.notes: list[str] = []

    @property
    def members(self) -> list[Person]:
        return list(self._people.values())

    def keep(self, step: str, stays: Callable[[str, Person], bool]) -> None:
        self._people = {key: person for key, person in self._people.items() if stays(key, person)}
        self.steps.append((step, len(self._people)))

    def keep_between(
        self, step: str, measure: Callable[[Person], int | None], low: int | None, high: int | None
    ) -> None:
        def stays(_: str, person: Person) -> bool:
            value = measure(person)
            return value is not None and (low or 0) <= value and (high is None or value <= high)

        if low is not None or high is not None:
            self.keep(step, stays)

    def exclude(self, concepts: ConceptSet, days: dict[str, set[date]], *, ever: bool) -> None:
        def stays(key: str, person: Person) -> bool:
            if key not in days:
                return True
            return not ever and person.index is not None and min(days[key]) > person.index

        self.keep(f"No {concepts} {'ever' if ever else 'on or before index'}", stays)


def select(source: Source, asked: argparse.Namespace, suppression: Suppression) -> Cohort:
    entries, exclusions = _concept_sets(asked, ""), _concept_sets(asked, "exclude_")
    people = read_people(source)
    needs_periods = asked.prior_days is not None or asked.follow_up_days is not None
    needs_age = asked.min_age is not None or asked.max_age is not None
    if source.has("observation_period") or needs_periods or (needs_age and not entries):
        read_periods(source, people)

    sets = entries + exclusions
    if sets:
        resolve(source, sets, with_descendants=not asked.no_descendants)
    records: Records = {}
    for domain in dict.fromkeys(concepts.domain for concepts in sets):
        wanted = {i for concepts in sets if concepts.domain == domain for i in concepts.ids}
        records[domain] = read_records(source, domain, wanted, people)

    cohort = Cohort(people)
    if entries:
        days = _days(entries, records)
        for key, own in days.items():
            people[key].index = min(own)
        cohort.keep(f"Has {' or '.join(map(str, entries))}", lambda key, _: key in days)
        if (least := asked.min_occurrences) > 1:
            cohort.keep(f"On {least} or more days", lambda key, _: len(days[key]) >= least)
        cohort.notes.append("The index date is a person's first matching record.")
    else:
        for person in people.values():
            person.index = min((start for start, _ in person.periods), default=None)
        cohort.notes.append("The index date is the start of a person's first observation period.")

    cohort.keep_between(_ages(asked), Person.age, asked.min_age, asked.max_age)
    if asked.sex:
        cohort.keep(asked.sex.capitalize(), lambda _, person: person.gender == SEXES[asked.sex])
    for least, when, measure in (
        (asked.prior_days, "before", Person.prior_days),
        (asked.follow_up_days, "after", Person.follow_up_days),
    ):
        cohort.keep_between(f"Observed {least} or more days {when} index", measure, least, None)
    for concepts in exclusions:
        cohort.exclude(concepts, _days([concepts], records), ever=asked.exclude_ever or not entries)
    cohort.notes += _concept_notes(source, sets, records, suppression)
    return cohort


def _concept_sets(asked: argparse.Namespace, prefix: str) -> list[ConceptSet]:
    return [
        ConceptSet.parse(domain, terms)
        for domain in DOMAINS
        for terms in getattr(asked, prefix + domain)
    ]


def _days(sets: list[ConceptSet], records: Records) -> dict[str, set[date]]:
    days = defaultdict(set)
    for concepts in sets:
        for concept in concepts.ids:
            for person, day in records[concepts.domain].get(concept, ()):
                days[person].add(day)
    return days


def _ages(asked: argparse.Namespace) -> str:
    if asked.max_age is None:
        return f"Aged {asked.min_age} or more at index"
    return f"Aged {asked.min_age or 0} to {asked.max_age} at index"


def _concept_notes(
    source: Source, sets: list[ConceptSet], records: Records, suppression: Suppression
) -> list[str]:
    """Name the commonest concepts of each set, so that a wrong match can be seen."""
    commonest = []
    for concepts in sets:
        found = records[concepts.domain]
        sizes = {
            i: len({record.person for record in found[i]}) for i in concepts.ids & found.keys()
        }
        ranked = sorted((-size, i) for i, size in sizes.items() if size > suppression.limit)
        commonest.append((sorted(i for _, i in ranked[:_MOST_NAMED_CONCEPTS]), len(sizes)))
    names = concept_names(source, {i for ids, _ in commonest for i in ids})

    notes = []
    for concepts, (ids, recorded) in zip(sets, commonest, strict=True):
        parts = [f"{names.get(i, 'concept')} ({i})" for i in ids]
        if recorded > len(ids):
            parts.append("rarer concepts, not named here")
        notes.append(f"Records of the {concepts}: {'; '.join(parts) or 'none'}.")
    return notes
