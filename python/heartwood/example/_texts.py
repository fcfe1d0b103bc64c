"""The project's README.md and AGENTS.md."""

# Every request to the model carries this, and small models have little context: keep it short.
AGENTS = """\
OMOP tables are in `$HEARTWOOD_DATA/data/` (or `data/`, if open). Join on `person_id`. Key columns:

- `person.csv`: `gender_concept_id`, `year_of_birth`
- `observation_period.csv`: `observation_period_start_date`
- `visit_occurrence.csv`: `visit_concept_id`, `visit_start_date`
- `condition_occurrence.csv`: `condition_concept_id`, `condition_start_date`
- `drug_exposure.csv`: `drug_concept_id`, `drug_exposure_start_date`
- `measurement.csv`: `measurement_concept_id`, `measurement_date`, `value_as_number`
- `death.csv`: `death_date`
- `concept.csv`: `concept_id`, `concept_name`

Find concepts by name, in code. Count distinct `person_id`.
Write to `$HEARTWOOD_OUTPUT`, or `results/`.
"""


def readme(*, people: int, seed: int) -> str:
    """Describe the project to the researcher."""
    return f"""\
# Heartwood example

`data/` holds synthetic health records of adults from 2015 to 2024, as OMOP CDM 5.4 tables. Nobody
in them is real and the rates are invented, so draw no clinical conclusions. Cystic fibrosis is
more common here than in life, but rare enough to give small cells.

Run `heartwood` in this folder. It asks whether the model may read these tables. Keep them from it,
as you would with real ones: the agent then writes its code against a stand-in, you allow a run on
the tables themselves, and it sees only the results that you release. Ask, for example:

1. How many people have type 2 diabetes, and how does that vary by age and sex?
2. Does HbA1c fall after people with type 2 diabetes start metformin?
3. Tabulate every condition by race, and hide any count from 1 to 10.

To make the same tables again: `python -m heartwood.example FOLDER --people {people} --seed {seed}`
"""
