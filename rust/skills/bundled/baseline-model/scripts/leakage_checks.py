"""Looks for signs that a model is shown what it would not know in use."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from input_errors import listed, quoted
from loaded_table import Variable
from model_features import Categories, Feature
from model_outcome import Outcome
from model_scores import auc, ranks, squared_correlation
from model_split import Split
from safe_summaries import mean
from skill_report import Section
from small_counts import Suppression, count_text

NEAR_AUC = 0.95
NEAR_R2 = 0.9
_BY_CHANCE = 1e-6
_FEWEST_ROWS = 10

Result = tuple[str, str]
_PASSED = ("passed", "")


def check_leakage(
    outcome: Outcome,
    candidates: list[Variable],
    features: list[Feature],
    split: Split,
    *,
    person: Variable | None,
    index_date: Variable | None,
    suppression: Suppression,
) -> Section:
    strong = [f.name for f in features if _predicts(f, outcome, split)]
    gaps = [v.name for v in candidates if _gaps_predict(v, outcome)]
    identifiers = [v.name for v in candidates if v.role() == "identifier"]
    near = f"AUC {NEAR_AUC}" if outcome.is_binary else f"R2 {NEAR_R2}"
    results = {
        "One feature nearly predicts the outcome": _flag(strong, f"{near} or more on its own"),
        "Missingness predicts the outcome": _flag(gaps, "may be recorded because of the outcome"),
        "Identifier-like features": _flag(identifiers, "left out of this model"),
        "Dates after the index date": _later_dates(candidates, index_date, outcome, suppression),
        "Same person on both sides": _shared_people(person, split, suppression),
        "Duplicate rows on both sides": _shared_rows(features, outcome, split, suppression),
    }
    rows = [[check, *result] for check, result in results.items()]
    return Section("Leakage", ["Check", "Result", "Detail"], rows)


def _flag(names: list[str], reason: str) -> Result:
    return ("FLAGGED", f"{listed(names)}: {reason}") if names else _PASSED


def _is_near(scores: Sequence[float], actual: Sequence[float], outcome: Outcome) -> bool:
    if len(actual) < _FEWEST_ROWS or len(set(actual)) < 2:
        return False
    if outcome.is_binary:
        area = auc(scores, actual)
        has_both = min(Counter(actual).values()) >= _FEWEST_ROWS / 2
        return has_both and max(area, 1 - area) >= NEAR_AUC
    # Ranks catch a curved copy of the outcome, such as its logarithm.
    pairs = (scores, actual), (ranks(scores), ranks(actual))
    return any(squared_correlation(*pair) >= NEAR_R2 for pair in pairs)


def _predicts(feature: Feature, outcome: Outcome, split: Split) -> bool:
    if not isinstance(feature, Categories):
        known = {row: x for row in outcome.values if (x := feature.values[row]) is not None}
        if _is_near(list(known.values()), outcome.at(known), outcome):
            return True
    # Scored on test rows, since with many values the training rows are simply remembered.
    # A column of numbers gets here too, as they may be codes that have no order.
    seen = defaultdict(list)
    for row in split.train:
        seen[feature.values[row]].append(outcome.values[row])
    means = {value: mean(outcomes) for value, outcomes in seen.items()}
    usual = mean(outcome.at(split.train))
    scores = [means.get(feature.values[row], usual) for row in split.test]
    return _is_near(scores, outcome.at(split.test), outcome)


def _gaps_predict(variable: Variable, outcome: Outcome) -> bool:
    if not variable.column.missing:
        return False
    actual = list(outcome.values.values())
    gaps = [float(variable.cells[r].strip() not in variable.column.counts) for r in outcome.values]
    if _is_near(gaps, actual, outcome):
        return True
    if not outcome.is_binary:
        return False
    # A cause of death may be known for only some who died, but is for none who lived.
    rate = mean(actual)
    for side in (0, 1):
        found = [value for value, gap in zip(actual, gaps, strict=True) if gap == side]
        if len(found) >= _FEWEST_ROWS and len(set(found)) == 1:
            chance = rate if found[0] else 1 - rate
            if len(found) * math.log(chance) < math.log(_BY_CHANCE):
                return True
    return False


def _later_dates(
    candidates: list[Variable], index: Variable | None, outcome: Outcome, suppression: Suppression
) -> Result:
    if index is None:
        return "not checked", "needs `--index-date`"
    starts, found = index.dates(), []
    dated = [variable for variable in candidates if variable.role() == "date"]
    if not dated or not any(starts):
        return "not checked", "there are no dates to compare"
    for variable in dated:
        days = variable.dates()
        is_later = [a > b for row in outcome.values if (a := days[row]) and (b := starts[row])]
        if any(is_later):
            count = suppression.share(sum(is_later), len(is_later))
            found.append(f"{quoted(variable.name)} (rows: {count_text(count)})")
    if not found:
        return _PASSED
    return "FLAGGED", f"{', '.join(found)}: exclude what was measured on those dates"


def _shared_people(person: Variable | None, split: Split, suppression: Suppression) -> Result:
    if person is None:
        return "not checked", "needs `--id`"
    people = person.identifiers()
    trained = {people[row] for row in split.train} - {None}
    shared = [people[row] for row in split.test if people[row] in trained]
    if not shared:
        return _PASSED
    count = suppression.share(len(shared), len(split.test))
    count = None if suppression.is_small(len(set(shared))) else count
    return "FLAGGED", f"test rows: {count_text(count)}; split by {quoted(person.name)} with `--id`"


def _shared_rows(
    features: list[Feature], outcome: Outcome, split: Split, suppression: Suppression
) -> Result:
    def key(row: int) -> tuple[object, ...]:
        return outcome.values[row], *(feature.values[row] for feature in features)

    trained = Counter(map(key, split.train))
    shared = sum(key(row) in trained for row in split.test)
    if not shared:
        return _PASSED
    # With only a few coarse features, different people have equal rows by chance.
    chance = math.prod(_match_chance([f.values[row] for row in split.train]) for f in features)
    chance *= _match_chance(outcome.at(split.train))
    expected = len(split.test) * (1 - (1 - chance) ** len(split.train))
    if expected > len(split.test) / 2:
        return "not checked", "the features are too coarse to tell copies from chance"
    if shared <= 2 * expected + 4 * math.sqrt(expected):
        return "passed", "no more equal rows than chance explains"
    count = suppression.share(shared, len(split.test))
    return "FLAGGED", f"test rows equal to a training row: {count_text(count)}"


def _match_chance(values: Sequence[object]) -> float:
    return sum(count * count for count in Counter(values).values()) / len(values) ** 2
