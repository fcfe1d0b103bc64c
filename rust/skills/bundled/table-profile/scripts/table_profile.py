"""Profile tables and check their quality. Prints counts, and no values."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from column_names import names_identifier
from column_values import Column
from input_errors import InputError, listed, quoted
from profile_checks import check_column, count_reversed
from profile_scan import Scan, scan
from skill_command import Parser, read_options, run
from skill_report import Report, Section
from small_counts import HIDDEN, Suppression, count_text, percent_text
from table_files import find_tables
from table_reader import open_table

MOST_TABLES = 500


class Profile:
    def __init__(self, suppression: Suppression) -> None:
        self.suppression = suppression
        self.tables = Section("Tables", ["Table", "Rows", "Columns", "Key"])
        self.columns = Section(
            "Columns", ["Table", "Column", "Type", "Missing", "Distinct"], is_grouped=True
        )
        self.findings = Section("Findings", ["Table", "Column", "Finding", "Rows"], is_grouped=True)
        self.empty_tables: list[str] = []

    def add(self, table: Scan) -> None:
        if not table.rows:
            self.empty_tables.append(table.name)
            return
        rows = self.suppression.alone(table.rows)
        key = _names(table.key)
        self.tables.rows.append([table.name, count_text(rows), str(len(table.columns)), key])
        if rows is None:
            self.findings.rows.append([table.name, "", "Too few rows to check", HIDDEN])
            self.columns.rows.append([table.name, _names(table.columns), "", HIDDEN, HIDDEN])
            return

        repeats = {
            ("", "Copy of an earlier row"): table.repeated_rows,
            (key, "Key of an earlier row, with other values"): table.repeated_keys,
        }
        shown = self.suppression.parts(list(repeats.values()), rows - sum(repeats.values()))
        for (where, finding), count in zip(repeats, shown, strict=True):
            self._find(table, where, finding, count)
        for column in table.columns:
            if column.present:
                self._add_column(table, column, hides_repeats=None in shown)
        for (start, end), pairs in table.periods.items():
            count = self.suppression.share(*count_reversed(start, end, pairs))
            self._find(table, start.name, f"Later than {quoted(end.name)}", count)
        filled = (column for column in table.columns if column.present > self.suppression.limit)
        if constant := _names(column for column in filled if len(column.counts) == 1):
            self.findings.rows.append([table.name, constant, "Constant", ""])
        if empty := _names(column for column in table.columns if not column.present):
            self.columns.rows.append([table.name, empty, "empty", "all", "0"])

    def _add_column(self, table: Scan, column: Column, *, hides_repeats: bool) -> None:
        faults, remarks = check_column(column)
        missing, *shown = self.suppression.parts(
            [column.missing, *faults.values()], column.present - sum(faults.values())
        )
        distinct = self._distinct(
            column, is_key=column in table.key, could_reveal=hides_repeats or missing is None
        )
        self.columns.rows.append(
            [table.name, column.name, column.kind, percent_text(missing, table.rows), distinct]
        )
        if column in table.key:
            self._find(table, column.name, "Key is missing", missing)
        for finding, count in zip(faults, shown, strict=True):
            self._find(table, column.name, finding, count)
        if not self.suppression.is_small(column.present):
            self.findings.rows += [[table.name, column.name, remark, ""] for remark in remarks]

    def _distinct(self, column: Column, *, is_key: bool, could_reveal: bool) -> str:
        distinct = len(column.counts)
        if self.suppression.is_small(distinct):
            return HIDDEN if distinct == column.present else f"{self.suppression.limit} or fewer"
        # In a column like this, the rows less the distinct values are the missing and repeated.
        counts_rows = is_key or names_identifier(column.name) or distinct * 2 > column.present
        if counts_rows and could_reveal:
            return HIDDEN
        return count_text(self.suppression.share(distinct, column.present))

    def _find(self, table: Scan, where: str, finding: str, count: int | None) -> None:
        if count != 0:
            self.findings.rows.append([table.name, where, finding, count_text(count)])


def _names(columns: Iterable[Column]) -> str:
    return ", ".join(column.name for column in columns)


def analyse(arguments: argparse.Namespace) -> Report:
    options, suppression = read_options(arguments), Suppression(arguments.suppress_up_to)
    files = find_tables(arguments.path)
    if len(files) > MOST_TABLES:
        raise InputError(
            f"{quoted(arguments.path)} holds more than the limit of {MOST_TABLES} tables",
            "name one file, or a folder with fewer",
        )
    profile, refusals, is_key_found = Profile(suppression), [], False
    for file in files:
        try:
            with open_table(file, options) as table:
                try:
                    key = table.indices(arguments.key)
                except InputError:
                    if len(files) == 1:
                        raise
                    key = []
                is_key_found |= bool(key)
                profile.add(scan(table, key))
        except InputError as error:
            refusals.append(error)
    if len(refusals) == len(files):
        raise refusals[0]

    notes = [f"NOT READ: {error.problem}; {error.hint}." for error in refusals]
    if arguments.key and not is_key_found:
        notes.append(f"No table has the key {listed(arguments.key)}, so it was not checked.")
    if profile.empty_tables:
        notes.append(f"Tables with no rows: {listed(profile.empty_tables)}.")
    return Report(
        [profile.tables, profile.columns, profile.findings],
        [*notes, suppression.note()],
        inputs=[file.path for file in files],
    )


if __name__ == "__main__":
    parser = Parser(__doc__)
    parser.add_argument("path", type=Path, help="a table, or a folder or zip of tables")
    parser.add_columns("--key", "columns that together should be unique")
    run(parser, analyse)
