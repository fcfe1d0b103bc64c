"""Count and describe a cohort in OMOP CDM tables."""

import argparse
from pathlib import Path

from cohort_demographics import demographics
from cohort_selection import Cohort, select
from input_errors import InputError
from omop_records import DOMAINS, SEXES
from omop_source import Source
from skill_command import Parser, read_options, run, whole_number
from skill_report import Report, Section
from small_counts import HIDDEN, Suppression, count_text


def analyse(arguments: argparse.Namespace) -> Report:
    _check(arguments)
    suppression = Suppression(arguments.suppress_up_to)
    source = Source(arguments.path, read_options(arguments))
    cohort = select(source, arguments, suppression)
    sections = [_attrition(cohort, suppression)]
    if len(cohort.members) > suppression.limit:
        sections.append(demographics(cohort.members, source, suppression))
    else:
        # Still a section, so that `--output` replaces the file of an earlier run.
        sections.append(Section("Demographics", ["Variable", "Level", "Cohort"]))
        cohort.notes.append("The cohort is too small to describe.")
    return Report(sections, [*cohort.notes, *source.notes, suppression.note()], source.paths)


def _attrition(cohort: Cohort, suppression: Suppression) -> Section:
    section = Section("Attrition", ["Step", "People", "Removed"])
    shown = suppression.funnel([count for _, count in cohort.steps])
    for i, ((step, _), count) in enumerate(zip(cohort.steps, shown, strict=True)):
        before = shown[i - 1]
        removed = HIDDEN if before is None or count is None else str(before - count)
        section.rows.append([step, count_text(count), removed if i else ""])
    return section


def _check(arguments: argparse.Namespace) -> None:
    needs_entry = arguments.min_occurrences > 1 or arguments.prior_days
    if needs_entry and not any(getattr(arguments, domain) for domain in DOMAINS):
        raise InputError(
            "`--min-occurrences` and `--prior-days` need a record that people enter with",
            "add `--condition`, `--drug`, `--procedure` or `--measurement`",
        )
    if None not in (arguments.min_age, arguments.max_age) and arguments.min_age > arguments.max_age:
        raise InputError("`--min-age` is above `--max-age`", "swap them")


def _parser() -> Parser:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("path", type=Path, help="a folder or zip of OMOP CSV tables")
    for prefix, meaning in (("", "enter with"), ("exclude-", "remove people with")):
        for domain in DOMAINS:
            add(
                f"--{prefix}{domain}",
                action="append",
                nargs="+",
                default=[],
                metavar="CONCEPT",
                help=f"{meaning} a {domain}: concept ids, or words of a name",
            )
    add("--exclude-ever", action="store_true", help="also exclude for records after index")
    add("--no-descendants", action="store_true", help="ignore concept_ancestor")
    add("--sex", type=str.lower, choices=SEXES)
    add("--min-occurrences", type=whole_number, default=1, metavar="N", help="on different days")
    add("--min-age", type=whole_number, metavar="YEARS", help="at index")
    add("--max-age", type=whole_number, metavar="YEARS", help="at index")
    add("--prior-days", type=whole_number, metavar="N", help="of observation before index")
    add("--follow-up-days", type=whole_number, metavar="N", help="of observation after index")
    return parser


if __name__ == "__main__":
    run(_parser(), analyse)
