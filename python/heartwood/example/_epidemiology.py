"""Who is in the population and what befalls them. The rates are invented, but of a likely size."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from . import _concepts as c
from ._concepts import Concept

GENDERS = {c.FEMALE: 52, c.MALE: 48}
RACES = {c.WHITE: 72, c.BLACK: 17, c.ASIAN: 9, c.NATIVE_AMERICAN: 2}
ETHNICITIES = {c.NOT_HISPANIC: 83, c.HISPANIC: 17}
AGES_AT_ENTRY = {(18, 34): 27, (35, 49): 25, (50, 64): 26, (65, 79): 18, (80, 88): 4}


@dataclass(frozen=True)
class Risk:
    """A probability at the ages of 20, 40, 60, 80 and 100, and what multiplies it."""

    by_age: tuple[float, float, float, float, float]
    with_obesity: float = 1
    with_condition: Mapping[Concept, float] = field(default_factory=dict)

    def at(self, age: float, bmi: float, conditions: Collection[Concept]) -> float:
        """Return the probability for one person, on a straight line between the given ages."""
        position = min(max(age, 20), 99) / 20 - 1
        younger, older = self.by_age[int(position)], self.by_age[int(position) + 1]
        probability = younger + (older - younger) * (position % 1)
        if bmi >= 30:
            probability *= self.with_obesity
        for condition, factor in self.with_condition.items():
            if condition in conditions:
                probability *= factor
        return probability


@dataclass(frozen=True)
class ChronicDisease:
    """Diagnosed once, at a checkup. At each later one, an untreated person may start the drug."""

    condition: Concept
    prevalence: Risk
    drug: Concept | None = None
    uptake: float = 0


@dataclass(frozen=True)
class AcuteIllness:
    """Brings someone to hospital, where those who are admitted may die."""

    condition: Concept
    yearly: Risk
    admitted: float
    fatal: float


CHRONIC_DISEASES = (
    ChronicDisease(c.DIABETES, Risk((0.005, 0.04, 0.13, 0.19, 0.2), 2.2), c.METFORMIN, 0.45),
    ChronicDisease(
        c.HYPERTENSION,
        Risk((0.02, 0.15, 0.38, 0.56, 0.6), 1.3, {c.DIABETES: 1.2}),
        c.LISINOPRIL,
        0.4,
    ),
    ChronicDisease(
        c.HYPERLIPIDEMIA,
        Risk((0.02, 0.13, 0.33, 0.42, 0.44), 1.2, {c.DIABETES: 1.4}),
        c.ATORVASTATIN,
        0.3,
    ),
    ChronicDisease(
        c.KIDNEY_DISEASE,
        Risk((0, 0.004, 0.03, 0.12, 0.2), 1, {c.DIABETES: 2, c.HYPERTENSION: 1.6}),
    ),
    ChronicDisease(
        c.FIBRILLATION,
        Risk((0, 0.002, 0.02, 0.09, 0.15), 1.2, {c.HYPERTENSION: 1.5}),
        c.WARFARIN,
        0.35,
    ),
    ChronicDisease(c.ASTHMA, Risk((0.07, 0.075, 0.08, 0.08, 0.08), 1.2), c.ALBUTEROL, 0.7),
    # A handful in 3,000 people: far more than in life, so that tables have small cells.
    ChronicDisease(c.CYSTIC_FIBROSIS, Risk((0.005, 0.003, 0, 0, 0))),
)

ACUTE_ILLNESSES = (
    AcuteIllness(
        c.INFARCTION,
        Risk(
            (0, 0.0007, 0.003, 0.008, 0.014),
            with_condition={c.DIABETES: 1.8, c.HYPERTENSION: 1.5, c.HYPERLIPIDEMIA: 1.4},
        ),
        admitted=1,
        fatal=0.1,
    ),
    AcuteIllness(
        c.PNEUMONIA,
        Risk(
            (0.003, 0.004, 0.009, 0.028, 0.06),
            with_condition={c.ASTHMA: 1.8, c.CYSTIC_FIBROSIS: 25},
        ),
        admitted=0.4,
        fatal=0.07,
    ),
)

YEARLY_OTHER_DEATHS = Risk(
    (0.0006, 0.0015, 0.006, 0.035, 0.3),
    with_condition={c.DIABETES: 1.5, c.KIDNEY_DISEASE: 1.5, c.CYSTIC_FIBROSIS: 10},
)
