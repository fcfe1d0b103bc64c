"""Lives each person's years of observation, from one checkup to the next.

Every event lies inside the observation period and starts before any death. Visits do not overlap,
and no drug precedes the diagnosis that it treats.
"""

from collections.abc import Iterator
from datetime import date, timedelta

from . import _concepts as c
from . import _epidemiology as rates
from ._chance import Chance
from ._concepts import Concept
from ._records import Death, Diagnosis, Person, Prescription, Reading, Visit

FIRST_DAY = date(2015, 1, 1)
LAST_ENTRY = date(2021, 12, 31)
LAST_DAY = date(2024, 12, 31)

DAY = timedelta(days=1)
YEAR = timedelta(days=365.25)
LONGEST_STAY = 9 * DAY
LONGEST_SUPPLY = 365 * DAY


def simulate(*, people: int, seed: int) -> Iterator[Person]:
    """Yield complete records, one at a time."""
    chance = Chance(seed)
    for _ in range(people):
        yield _Life(_enrol(chance), chance).live()


def _enrol(chance: Chance) -> Person:
    first_day = _day_between(chance, FIRST_DAY, LAST_ENTRY)
    moves_away = chance.happens(0.2)
    youngest, oldest = chance.pick(rates.AGES_AT_ENTRY)
    return Person(
        gender=chance.pick(rates.GENDERS),
        race=chance.pick(rates.RACES),
        ethnicity=chance.pick(rates.ETHNICITIES),
        birth=first_day - DAY * chance.between(youngest * 366, (oldest + 1) * 365),
        first_day=first_day,
        last_day=_day_between(chance, first_day + YEAR, LAST_DAY) if moves_away else LAST_DAY,
    )


def _day_between(chance: Chance, first: date, last: date) -> date:
    return first + DAY * chance.between(0, (last - first).days)


class _Life:
    """A person's lasting traits and present health, of which the record shows only a part."""

    def __init__(self, person: Person, chance: Chance) -> None:
        self.person = person
        self.chance = chance
        self.bmi = chance.around(26, 2.8) + 16 * chance.fraction() * chance.fraction()
        self.pressure = chance.around(0, 5)
        self.cholesterol = chance.around(180, 18)
        self.glycemia = chance.fraction() * chance.fraction()
        # A disease appears once its prevalence among people like this one passes their threshold.
        self.thresholds = [chance.fraction() for _ in rates.CHRONIC_DISEASES]
        self.conditions: set[Concept] = set()
        self.drugs: list[Concept] = []

    def live(self) -> Person:
        day = self.person.first_day
        while day <= self.person.last_day:
            checkup = Visit(c.OUTPATIENT, day, day)
            self.person.visits.append(checkup)
            self._diagnose(checkup)
            checkup.readings.extend(self._measure(day))

            next_checkup = day + DAY * self.chance.between(270, 520)
            self._pass_time(day + DAY, min(next_checkup - DAY, self.person.last_day))
            # Prescribing comes last because a death cuts the supply short.
            supply_ends = min(next_checkup, day + LONGEST_SUPPLY) - DAY
            self._prescribe(checkup, min(supply_ends, self.person.last_day))
            day = next_checkup
        return self.person

    def _risk(self, risk: rates.Risk, day: date) -> float:
        return risk.at((day - self.person.birth) / YEAR, self.bmi, self.conditions)

    def _diagnose(self, checkup: Visit) -> None:
        for disease, threshold in zip(rates.CHRONIC_DISEASES, self.thresholds, strict=True):
            known = disease.condition in self.conditions
            if not known and threshold < self._risk(disease.prevalence, checkup.start):
                self.conditions.add(disease.condition)
                checkup.diagnoses.append(Diagnosis(disease.condition, end=None))

    def _prescribe(self, checkup: Visit, end: date) -> None:
        for disease in rates.CHRONIC_DISEASES:
            if disease.drug is None or disease.condition not in self.conditions:
                continue
            if disease.drug not in self.drugs and self.chance.happens(disease.uptake):
                self.drugs.append(disease.drug)
        checkup.prescriptions.extend(Prescription(drug, end) for drug in self.drugs)

    def _measure(self, day: date) -> Iterator[Reading]:
        around, happens = self.chance.around, self.chance.happens

        pressure = self.pressure + self._excess(c.HYPERTENSION, 24, c.LISINOPRIL, 11)
        stiffening = (day - self.person.birth) / YEAR / 8
        yield Reading(c.SYSTOLIC, round(around(112 + stiffening + pressure, 6)), c.MM_HG)
        yield Reading(c.DIASTOLIC, round(around(73 + pressure / 2, 4)), c.MM_HG)

        if happens(0.6):
            yield Reading(c.BMI, round(around(self.bmi, 0.5), 1), c.KG_PER_M2)
        if c.DIABETES in self.conditions or happens(0.15):
            untreated, treated = 1.8 + 2.5 * self.glycemia, 1.1 + 1.8 * self.glycemia
            hba1c = 5.2 + self.glycemia / 2
            hba1c += self._excess(c.DIABETES, untreated, c.METFORMIN, treated)
            yield Reading(c.HBA1C, round(around(hba1c, 0.22), 1), c.PERCENT)
        if c.HYPERLIPIDEMIA in self.conditions or happens(0.15):
            cholesterol = self.cholesterol + self._excess(c.HYPERLIPIDEMIA, 70, c.ATORVASTATIN, 5)
            yield Reading(c.CHOLESTEROL, round(around(cholesterol, 10)), c.MG_PER_DL)

    def _excess(self, condition: Concept, untreated: float, drug: Concept, treated: float) -> float:
        """Return how far a condition raises a reading at present."""
        if condition not in self.conditions:
            return 0
        return treated if drug in self.drugs else untreated

    def _pass_time(self, first: date, last: date) -> None:
        """Let at most one thing happen between two checkups."""
        if last - first < LONGEST_STAY:
            return
        years = (last - first) / YEAR
        for illness in rates.ACUTE_ILLNESSES:
            if self.chance.happens(years * self._risk(illness.yearly, first)):
                self._fall_ill(illness, _day_between(self.chance, first, last - LONGEST_STAY))
                return
        if self.chance.happens(years * self._risk(rates.YEARLY_OTHER_DEATHS, first)):
            self._die(_day_between(self.chance, first, last), cause=None)

    def _fall_ill(self, illness: rates.AcuteIllness, day: date) -> None:
        if self.chance.happens(illness.admitted):
            discharge = _day_between(self.chance, day + 2 * DAY, day + LONGEST_STAY)
            visit = Visit(c.INPATIENT, day, discharge)
            if self.chance.happens(illness.fatal):
                self._die(discharge, cause=illness.condition)
        else:
            visit = Visit(c.EMERGENCY, day, day)
        end = min(day + DAY * self.chance.between(14, 28), self.person.last_day)
        visit.diagnoses.append(Diagnosis(illness.condition, end))
        self.person.visits.append(visit)

    def _die(self, day: date, *, cause: Concept | None) -> None:
        self.person.death = Death(day, cause)
        self.person.last_day = day
