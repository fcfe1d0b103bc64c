"""Describes the people of a cohort."""

import bisect
from collections import Counter
from collections.abc import Mapping

from omop_concepts import concept_names
from omop_records import Person
from omop_source import Source
from safe_summaries import MISSING, can_summarise, level_order, mean_text, median_text, pool_rare
from skill_report import Section
from small_counts import HIDDEN, Suppression, percent_text

_AGE_BANDS = {18: "0 to 17", 45: "18 to 44", 65: "45 to 64", 80: "65 to 79"}
_OLDEST_BAND = "80 or more"
# Many exports leave these out of their `concept` table.
_STANDARD_NAMES = {
    8507: "Male",
    8532: "Female",
    8515: "Asian",
    8516: "Black or African American",
    8527: "White",
    8557: "Native Hawaiian or Other Pacific Islander",
    8657: "American Indian or Alaska Native",
    38003563: "Hispanic or Latino",
    38003564: "Not Hispanic or Latino",
}


def demographics(people: list[Person], source: Source, suppression: Suppression) -> Section:
    section = Section("Demographics", ["Variable", "Level", "Cohort"], is_grouped=True)

    def add_counts(variable: str, counts: Mapping[str, int]) -> None:
        for level, count in zip(counts, suppression.parts(list(counts.values())), strict=True):
            section.rows.append([variable, level, percent_text(count, len(people))])

    def add_summary(variable: str, values: list[int | None], *, with_mean: bool = False) -> None:
        known = [value for value in values if value is not None]
        if not any(known):
            return
        is_safe = can_summarise(known, suppression)
        if with_mean:
            section.rows.append([variable, "mean (SD)", mean_text(known) if is_safe else HIDDEN])
        median = median_text(known, suppression) if is_safe else HIDDEN
        section.rows.append([variable, "median [IQR]", median])

    ages = [person.age() for person in people]
    add_summary("Age at index", ages, with_mean=True)
    add_counts("Age at index", _age_bands(ages))

    concepts = {
        "Sex": [person.gender for person in people],
        "Race": [person.race for person in people],
        "Ethnicity": [person.ethnicity for person in people],
    }
    unnamed = {i for ids in concepts.values() for i in ids if i and i not in _STANDARD_NAMES}
    names = concept_names(source, unnamed) | _STANDARD_NAMES
    for variable, ids in concepts.items():
        # Concept 0 is OMOP's own mark for a value that is not known.
        labels = [names.get(i) or f"concept {i}" if i else None for i in ids]
        counts = Counter(pool_rare(labels, suppression))
        add_counts(variable, {level: counts[level] for level in sorted(counts, key=level_order)})

    add_summary("Days observed before index", [person.prior_days() for person in people])
    add_summary("Days observed after index", [person.follow_up_days() for person in people])
    return section


def _age_bands(ages: list[int | None]) -> Counter[str]:
    limits, bands = list(_AGE_BANDS), [*_AGE_BANDS.values(), _OLDEST_BAND]
    counts = Counter(dict.fromkeys(bands, 0))
    counts.update(MISSING if age is None else bands[bisect.bisect(limits, age)] for age in ages)
    return counts
