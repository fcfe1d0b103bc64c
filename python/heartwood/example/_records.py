"""One person's health record, before it is laid out in tables."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from ._concepts import Concept


class Diagnosis(NamedTuple):
    """A condition found at a visit. A chronic one has no end."""

    condition: Concept
    end: date | None


class Prescription(NamedTuple):
    """A drug taken from a visit's first day."""

    drug: Concept
    end: date


class Reading(NamedTuple):
    """A vital sign or a laboratory result."""

    test: Concept
    value: float
    unit: Concept


class Death(NamedTuple):
    """The day of a death, and its cause where that is known."""

    day: date
    cause: Concept | None


@dataclass
class Visit:
    """An encounter, and everything recorded on its first day."""

    kind: Concept
    start: date
    end: date
    diagnoses: list[Diagnosis] = field(default_factory=list)
    prescriptions: list[Prescription] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)


@dataclass
class Person:
    """Someone observed from `first_day` to `last_day`, which is the day of any death."""

    gender: Concept
    race: Concept
    ethnicity: Concept
    birth: date
    first_day: date
    last_day: date
    visits: list[Visit] = field(default_factory=list)
    death: Death | None = None
