"""Fit a regularised regression, score it on held-out rows and check for leakage."""

import argparse
import math
from pathlib import Path

from column_names import names_person
from input_errors import InputError, listed
from leakage_checks import check_leakage
from loaded_table import Variable, load
from model_features import Feature, encode, read_features
from model_fitting import fit_logistic, fit_ridge, predict, sigmoid
from model_outcome import Outcome, read_outcome
from model_scores import auc_interval, mean_squared_error, r_squared
from model_split import Split, given_split, random_split
from safe_summaries import mean
from skill_command import Parser, read_options, run, whole_number
from skill_report import Report, Section
from small_counts import HIDDEN, Suppression, count_text
from table_files import find_table
from table_reader import open_table

MOST_ROWS = 1_000_000
# Below this many rows of the rarer outcome for each term, a fit follows noise.
ROWS_PER_TERM = 10


def analyse(arguments: argparse.Namespace) -> Report:
    suppression = Suppression(arguments.suppress_up_to)
    file = find_table(arguments.file)
    with open_table(file, read_options(arguments)) as table:
        roles = {
            role: table.index(name)
            for role in ("outcome", "id", "index_date", "split_column")
            if (name := getattr(arguments, role)) is not None
        }
        asked = table.indices(arguments.features)
        if roles["outcome"] in asked:
            raise InputError("the outcome is among `--features`", "leave it out of them")
        apart = {*roles.values(), *table.indices(arguments.exclude)}
        chosen = [i for i in asked or range(len(table.names)) if i not in apart]
        categorical = {table.names[i] for i in table.indices(arguments.categorical)}
        people = [i for i, name in enumerate(table.names) if names_person(name)]
        variables = load(table, [*roles.values(), *chosen, *people], MOST_ROWS)

    special = {role: variables[index] for role, index in roles.items()}
    outcome = read_outcome(special["outcome"], arguments.positive)
    if "split_column" in special:
        split = given_split(outcome, special.get("id"), special["split_column"])
    else:
        split = random_split(outcome, special.get("id"), arguments.test_share, arguments.seed)
    candidates = [variables[i] for i in chosen]
    features, notes = read_features(candidates, categorical, split.train)

    data, is_safe = _data(outcome, split, suppression)
    performance = _performance(outcome, features, split, arguments.penalty, notes)
    if not is_safe:
        # The scores would give away the hidden counts, and describe few people.
        performance.rows = [[name, HIDDEN, HIDDEN] for name, *_ in performance.rows]
        notes.append("Scores are hidden: training or test has too few people with some outcome.")
    leakage = check_leakage(
        outcome,
        candidates,
        features,
        split,
        person=special.get("id") or next(filter(Variable.is_person, variables.values()), None),
        index_date=special.get("index_date"),
        suppression=suppression,
    )
    notes = [outcome.description, split.description, *notes]
    if unused := special["outcome"].column.missing:
        count = count_text(suppression.alone(unused))
        notes.append(f"Rows left out for a missing outcome: {count}.")
    return Report([performance, leakage, data], [*notes, suppression.note()], inputs=[file.path])


def _data(outcome: Outcome, split: Split, suppression: Suppression) -> tuple[Section, bool]:
    """Count each side's rows, and tell whether enough people are behind every count."""

    def is_few(rows: list[int]) -> bool:
        return suppression.is_small(len({split.people[row] for row in rows}))

    section = Section("Data", ["Side", "Rows", *(["With the outcome"] * outcome.is_binary)])
    for name, rows in (("Training", split.train), ("Test", split.test)):
        cells = [name, HIDDEN if is_few(rows) else str(len(rows))]
        if outcome.is_binary:
            without, events = outcome.strata(rows)
            cells.append(HIDDEN if is_few(without) or is_few(events) else str(len(events)))
        section.rows.append(cells)
    return section, all(HIDDEN not in row for row in section.rows)


def _performance(
    outcome: Outcome, features: list[Feature], split: Split, penalty: float, notes: list[str]
) -> Section:
    train, test = encode(features, split.train, split.test)
    known, actual = outcome.at(split.train), outcome.at(split.test)
    guess = [mean(known)] * len(actual)
    section = Section("Performance", ["Score on test rows", "Model", "No information"])
    if outcome.is_binary:
        risks = list(map(sigmoid, predict(test, fit_logistic(train, known, penalty))))
        auc, low, high = auc_interval(risks, actual, [split.people[row] for row in split.test])
        section.rows = [
            ["AUC (95% interval)", f"{auc:.3f} ({low:.3f} to {high:.3f})", "0.500"],
            ["Brier", *(f"{mean_squared_error(p, actual):.4f}" for p in (risks, guess))],
        ]
    else:
        both = predict(test, fit_ridge(train, known, penalty)), guess
        section.rows = [
            ["RMSE", *(f"{math.sqrt(mean_squared_error(p, actual)):.4g}" for p in both)],
            ["R2", *(f"{r_squared(p, actual):.3f}" for p in both)],
        ]
    model = "Logistic" if outcome.is_binary else "Linear"
    names = listed([feature.name for feature in features])
    notes.insert(0, f"{model} regression with ridge penalty {penalty:g}, on {names}.")
    if min(map(len, outcome.strata(split.train))) < ROWS_PER_TERM * (len(train) - 1):
        notes.append("There are few rows for so many features, so the model may be overfitted.")
    return section


def _number(text: str, low: float, high: float) -> float:
    try:
        if low <= float(text) <= high:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from {low:g} to {high:g}")


def _parser() -> Parser:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("file", type=Path, help="a table with the outcome and the features")
    add("--outcome", required=True, metavar="COLUMN", help="what to predict")
    add("--positive", metavar="VALUE", help="predict this value against all others")
    add("--id", metavar="COLUMN", help="keep each person's rows on one side of the split")
    add("--index-date", metavar="COLUMN", help="when the prediction is made")
    add("--split-column", metavar="COLUMN", help="a split already made: train or test")
    parser.add_columns("--features", "the predictors (default: all other columns)")
    parser.add_columns("--exclude", "columns to leave out")
    parser.add_columns("--categorical", "numbers that stand for categories")
    add("--seed", type=whole_number, default=1, metavar="N", help="of the split (default: 1)")
    add(
        "--test-share",
        type=lambda text: _number(text, 0.05, 0.95),
        default=0.25,
        metavar="SHARE",
        help="of people kept out of training (default: %(default)s)",
    )
    add(
        "--penalty",
        type=lambda text: _number(text, 0.001, 1e6),
        default=1.0,
        help="the ridge penalty (default: %(default)g)",
    )
    return parser


if __name__ == "__main__":
    run(_parser(), analyse)
