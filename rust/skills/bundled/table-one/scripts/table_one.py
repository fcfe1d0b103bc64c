"""Describe the people in a table, by group."""

import argparse
from collections import Counter
from pathlib import Path

from column_names import names_person
from group_rows import Groups, category_rows, number_rows
from input_errors import InputError, listed, quoted
from loaded_table import LONGEST_CATEGORY, MOST_CATEGORIES, Variable, load
from safe_summaries import level_order
from skill_command import Parser, read_options, run
from skill_report import Report, Section
from small_counts import HIDDEN, Suppression, count_text
from table_files import find_table
from table_reader import open_table

MOST_ROWS = 5_000_000
MOST_GROUPS = 20
# A column of numbers with no more distinct values than this is taken to hold categories.
FEW_NUMBERS = 5

_UNFIT = {
    "identifier": "looks like an identifier",
    "free text": f"looks like free text, or has over {MOST_CATEGORIES} categories",
    "date": "holds dates",
    "empty": "is empty",
}


def analyse(arguments: argparse.Namespace) -> Report:
    suppression = Suppression(arguments.suppress_up_to)
    file = find_table(arguments.file)
    with open_table(file, read_options(arguments)) as table:
        by = [table.index(arguments.by)] if arguments.by else []
        median = table.indices(arguments.median)
        categorical = table.indices(arguments.categorical)
        continuous = table.indices(arguments.continuous) + median
        asked = table.indices(arguments.columns) + categorical + continuous
        chosen = asked if arguments.columns else range(len(table.names))
        people = [i for i, name in enumerate(table.names) if names_person(name)]
        variables = load(table, [*by, *chosen, *people], MOST_ROWS)

    notes = []
    if arguments.count_rows:
        notes.append("Counts are of rows, and many rows may be one person's.")
    else:
        for variable in filter(Variable.is_person, variables.values()):
            _require_one_row_each(variable)
    groups, left_out = _group(variables[by[0] if by else chosen[0]], bool(by), suppression)
    if left_out:
        count = count_text(suppression.alone(left_out))
        notes.append(f"Rows left out because their group is missing or too small: {count}.")

    section = Section("Table 1", ["Variable", "Level", *groups.header()], is_grouped=True)
    section.rows.append(["N", "", *groups.sizes()])
    for index in dict.fromkeys(i for i in chosen if i not in by):
        variable = variables[index]
        try:
            _require_fit(variable)
            is_number = variable.role() == "number" and _distinct(variable) > FEW_NUMBERS
            if index in continuous or (is_number and index not in categorical):
                rows = number_rows(variable.numbers(), groups, as_median=index in median)
            else:
                rows = category_rows(_categories(variable), groups)
        except InputError as error:
            if index in asked:
                raise
            notes.append(f"Left out: {error.problem}; {error.hint}.")
        else:
            section.rows += [[variable.name, *row] for row in rows]

    described = (v for v in variables.values() if v.role() == "category")
    if mixed := [variable.name for variable in described if variable.column.has_case_variants()]:
        notes.append(f"Values that differ only in letter case are counted apart: {listed(mixed)}.")
    if len(groups.members) > 2:
        notes.append("SMD is the largest between any two groups.")
    return Report([section], [*notes, suppression.note()], inputs=[file.path])


def _group(variable: Variable, is_by: bool, suppression: Suppression) -> tuple[Groups, int]:
    """Also return the number of rows that are in no group.

    They are in no total either, since the total less the groups would count them.
    """
    if is_by:
        _require_fit(variable)
    labels = _categories(variable) if is_by else [""] * len(variable.cells)
    counts = Counter(label for label in labels if label is not None)
    names = sorted((name for name in counts if counts[name] > suppression.limit), key=level_order)
    if len(names) > MOST_GROUPS:
        raise InputError(
            f"column {quoted(variable.name)} has more than the limit of {MOST_GROUPS} groups",
            "group by a column with fewer values",
        )
    if not names:
        raise InputError(
            f"no group has more than {suppression.limit} rows, so every figure would be {HIDDEN}",
            "use larger groups, or ask the researcher if `--suppress-up-to` may be lower",
        )
    members = {name: [i for i, label in enumerate(labels) if label == name] for name in names}
    return Groups(members, suppression), len(labels) - sum(counts[name] for name in names)


def _distinct(variable: Variable) -> int:
    return len(set(variable.column.numbers().values()))


def _categories(variable: Variable) -> list[str | None]:
    labels = variable.labels()
    levels = {label for label in labels if label}
    if len(levels) > MOST_CATEGORIES or max(map(len, levels)) > LONGEST_CATEGORY:
        raise InputError(
            f"column {quoted(variable.name)} {_UNFIT['free text']}",
            "combine its values into fewer categories first",
        )
    return labels


def _require_fit(variable: Variable) -> None:
    if reason := _UNFIT.get(variable.role()):
        raise InputError(
            f"column {quoted(variable.name)} {reason}",
            "leave it out, or first derive a number or a category from it in a new column",
        )


def _require_one_row_each(variable: Variable) -> None:
    seen: set[str | None] = set()
    for row, person in enumerate(variable.identifiers()):
        if person and person in seen:
            raise variable.refusal(
                row,
                "repeats a person, so counts of rows would not be counts of people",
                "keep one row for each person, or pass `--count-rows` to describe the rows",
            )
        seen.add(person)


if __name__ == "__main__":
    parser = Parser(__doc__)
    parser.add_argument("file", type=Path, help="a table with one row for each person")
    parser.add_argument("--by", metavar="COLUMN", help="the column of groups")
    parser.add_columns("--columns", "what to describe (default: all that can be)")
    parser.add_columns("--median", "give median [IQR] in place of mean (SD)")
    parser.add_columns("--categorical", "treat these as categories")
    parser.add_columns("--continuous", "treat these as numbers")
    parser.add_argument("--count-rows", action="store_true", help="allow several rows a person")
    run(parser, analyse)
