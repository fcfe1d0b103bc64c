"""Lays health records out as OMOP CDM 5.4 tables. A column that a row omits is left empty."""

import itertools
from collections.abc import Iterable, Iterator

from . import _concepts
from ._concepts import EHR, Concept
from ._records import Person, Visit

Row = dict[str, object]

_COLUMNS = {
    "person": """
        person_id gender_concept_id year_of_birth month_of_birth day_of_birth birth_datetime
        race_concept_id ethnicity_concept_id location_id provider_id care_site_id
        person_source_value gender_source_value gender_source_concept_id race_source_value
        race_source_concept_id ethnicity_source_value ethnicity_source_concept_id
    """,
    "observation_period": """
        observation_period_id person_id observation_period_start_date observation_period_end_date
        period_type_concept_id
    """,
    "visit_occurrence": """
        visit_occurrence_id person_id visit_concept_id visit_start_date visit_start_datetime
        visit_end_date visit_end_datetime visit_type_concept_id provider_id care_site_id
        visit_source_value visit_source_concept_id admitted_from_concept_id
        admitted_from_source_value discharged_to_concept_id discharged_to_source_value
        preceding_visit_occurrence_id
    """,
    "condition_occurrence": """
        condition_occurrence_id person_id condition_concept_id condition_start_date
        condition_start_datetime condition_end_date condition_end_datetime condition_type_concept_id
        condition_status_concept_id stop_reason provider_id visit_occurrence_id visit_detail_id
        condition_source_value condition_source_concept_id condition_status_source_value
    """,
    "drug_exposure": """
        drug_exposure_id person_id drug_concept_id drug_exposure_start_date
        drug_exposure_start_datetime drug_exposure_end_date drug_exposure_end_datetime
        verbatim_end_date drug_type_concept_id stop_reason refills quantity days_supply sig
        route_concept_id lot_number provider_id visit_occurrence_id visit_detail_id
        drug_source_value drug_source_concept_id route_source_value dose_unit_source_value
    """,
    "measurement": """
        measurement_id person_id measurement_concept_id measurement_date measurement_datetime
        measurement_time measurement_type_concept_id operator_concept_id value_as_number
        value_as_concept_id unit_concept_id range_low range_high provider_id visit_occurrence_id
        visit_detail_id measurement_source_value measurement_source_concept_id unit_source_value
        unit_source_concept_id value_source_value measurement_event_id meas_event_field_concept_id
    """,
    "death": """
        person_id death_date death_datetime death_type_concept_id cause_concept_id
        cause_source_value cause_source_concept_id
    """,
    "concept": """
        concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept
        concept_code valid_start_date valid_end_date invalid_reason
    """,
}
COLUMNS = {table: names.split() for table, names in _COLUMNS.items()}


def rows(people: Iterable[Person]) -> Iterator[tuple[str, Row]]:
    """Yield every row of every table, with its table's name."""
    for concept in _concepts.ALL:
        yield "concept", _concept(concept)

    ids = {table: itertools.count(1) for table in COLUMNS}
    for person_id, person in enumerate(people, start=1):
        for table, row in _about(person, person_id):
            yield table, {"person_id": person_id, **row}

        preceding_id = None
        for visit in person.visits:
            visit_id = next(ids["visit_occurrence"])
            keys: Row = {"person_id": person_id, "visit_occurrence_id": visit_id}
            yield "visit_occurrence", keys | _visit(visit, preceding_id)
            for table, row in _events(visit):
                yield table, {f"{table}_id": next(ids[table]), **keys, **row}
            preceding_id = visit_id


def _concept(concept: Concept) -> Row:
    return {
        "concept_id": concept.id,
        "concept_name": concept.name,
        "domain_id": concept.domain,
        "vocabulary_id": concept.vocabulary,
        "concept_class_id": concept.concept_class,
        "standard_concept": "S",
        "concept_code": concept.code,
        # The vocabularies' own dates for an unknown start and for no end.
        "valid_start_date": "1970-01-01",
        "valid_end_date": "2099-12-31",
    }


def _about(person: Person, person_id: int) -> Iterator[tuple[str, Row]]:
    demographics: Row = {
        "gender_concept_id": person.gender.id,
        "year_of_birth": person.birth.year,
        "month_of_birth": person.birth.month,
        "day_of_birth": person.birth.day,
        "race_concept_id": person.race.id,
        "ethnicity_concept_id": person.ethnicity.id,
        "gender_source_value": person.gender.code,
    }
    yield "person", demographics

    period: Row = {
        "observation_period_id": person_id,
        "observation_period_start_date": person.first_day,
        "observation_period_end_date": person.last_day,
        "period_type_concept_id": EHR.id,
    }
    yield "observation_period", period

    if person.death:
        death: Row = {
            "death_date": person.death.day,
            "death_type_concept_id": EHR.id,
            "cause_concept_id": person.death.cause.id if person.death.cause else None,
        }
        yield "death", death


def _visit(visit: Visit, preceding_id: int | None) -> Row:
    return {
        "visit_concept_id": visit.kind.id,
        "visit_start_date": visit.start,
        "visit_end_date": visit.end,
        "visit_type_concept_id": EHR.id,
        "preceding_visit_occurrence_id": preceding_id,
    }


def _events(visit: Visit) -> Iterator[tuple[str, Row]]:
    for diagnosis in visit.diagnoses:
        condition: Row = {
            "condition_concept_id": diagnosis.condition.id,
            "condition_start_date": visit.start,
            "condition_end_date": diagnosis.end,
            "condition_type_concept_id": EHR.id,
            "condition_source_value": diagnosis.condition.code,
        }
        yield "condition_occurrence", condition

    for prescription in visit.prescriptions:
        exposure: Row = {
            "drug_concept_id": prescription.drug.id,
            "drug_exposure_start_date": visit.start,
            "drug_exposure_end_date": prescription.end,
            "drug_type_concept_id": EHR.id,
            "days_supply": (prescription.end - visit.start).days + 1,
            "drug_source_value": prescription.drug.code,
        }
        yield "drug_exposure", exposure

    for reading in visit.readings:
        measurement: Row = {
            "measurement_concept_id": reading.test.id,
            "measurement_date": visit.start,
            "measurement_type_concept_id": EHR.id,
            "value_as_number": reading.value,
            "unit_concept_id": reading.unit.id,
            "measurement_source_value": reading.test.code,
            "unit_source_value": reading.unit.code,
        }
        yield "measurement", measurement
