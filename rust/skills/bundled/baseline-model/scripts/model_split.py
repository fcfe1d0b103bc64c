"""Divides the rows that have an outcome into training and test rows."""

import random
from collections import defaultdict
from dataclasses import dataclass

from input_errors import InputError, quoted
from loaded_table import Variable
from model_outcome import Outcome

_SIDES = {"train": False, "training": False, "test": True, "testing": True}


@dataclass
class Split:
    train: list[int]
    test: list[int]
    # By row. Without a column of people, each row is one.
    people: dict[int, str]
    description: str


def random_split(outcome: Outcome, ids: Variable | None, test_share: float, seed: int) -> Split:
    people = _people(outcome, ids)
    with_event = {people[row] for row, value in outcome.values.items() if value == 1}
    strata = defaultdict(list)
    for person in dict.fromkeys(people.values()):
        strata[outcome.is_binary and person in with_event].append(person)

    # Of the generator's methods, only `random` promises the same draws in every Python version.
    draw = random.Random(seed).random
    held_out = set()
    for stratum in strata.values():
        stratum.sort(key=lambda _: draw())
        held_out.update(stratum[: round(len(stratum) * test_share)])
    unit = f"by {quoted(ids.name)}" if ids else "by row"
    is_test = {row: person in held_out for row, person in people.items()}
    return _checked(outcome, is_test, people, f"Split at random {unit}, with seed {seed}.")


def given_split(outcome: Outcome, ids: Variable | None, sides: Variable) -> Split:
    is_test = {}
    for row in outcome.values:
        side = sides.cells[row].strip().lower()
        if side not in _SIDES:
            raise sides.refusal(row, "is neither `train` nor `test`", "give each row one of them")
        is_test[row] = _SIDES[side]
    return _checked(outcome, is_test, _people(outcome, ids), f"Split by {quoted(sides.name)}.")


def _people(outcome: Outcome, ids: Variable | None) -> dict[int, str]:
    if ids is None:
        return {row: str(row) for row in outcome.values}
    known = ids.identifiers()
    people = {}
    for row in outcome.values:
        if (person := known[row]) is None:
            raise ids.refusal(row, "is missing", "give every row its person")
        people[row] = person
    return people


def _checked(
    outcome: Outcome, is_test: dict[int, bool], people: dict[int, str], description: str
) -> Split:
    train, test = ([row for row in is_test if is_test[row] == side] for side in (False, True))
    for rows in (train, test):
        has_few = any(len({people[row] for row in part}) < 2 for part in outcome.strata(rows))
        if has_few or len(set(outcome.at(rows))) < 2:
            raise InputError(
                "too few people differ in their outcome to both train and test a model",
                "use more data, or a more common outcome",
            )
    return Split(train, test, people, description)
