"""The command line that the Skills share: options in, a report or a refusal out."""

import argparse
import io
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from input_errors import InputError, visible
from skill_report import Report
from small_counts import DEFAULT_LIMIT
from table_reader import ReadOptions

EXIT_REFUSED = 64
EXIT_INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None) -> None:
        super().__init__(description=description, allow_abbrev=False)
        output = self.add_argument_group("output").add_argument
        output(
            "--suppress-up-to",
            type=whole_number,
            default=DEFAULT_LIMIT,
            metavar="N",
            help="hide counts from 1 to N; 0 hides nothing (default: %(default)s)",
        )
        output("--output", type=Path, metavar="PATH", help="also save to a .csv file or a folder")
        reading = self.add_argument_group("reading").add_argument
        reading("--date-format", metavar="FORMAT", help="how dates are spelled, as in %%d/%%m/%%Y")
        reading("--decimal", choices=("point", "comma"), help="the decimal mark")
        reading("--header-line", type=whole_number, metavar="N", help="the line of column names")
        reading(
            "--missing",
            action="append",
            default=[],
            metavar="TEXT",
            help="a further spelling of a missing value, as in --missing=-999",
        )

    def add_columns(self, option: str, meaning: str) -> None:
        self.add_argument(
            option, nargs="+", action="extend", default=[], metavar="COLUMN", help=meaning
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(message, "run the script with `--help` to see its options")


def whole_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError("expected a whole number, 0 or more")
    return int(text)


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    return ReadOptions(
        date_format=arguments.date_format,
        decimal=arguments.decimal,
        header_line=arguments.header_line,
        missing=frozenset(text.strip().lower() for text in arguments.missing),
    )


def run(parser: Parser, analyse: Callable[[argparse.Namespace], Report]) -> NoReturn:
    # Lets `| head` end the script quietly.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        arguments = parser.parse_args()
        report = analyse(arguments)
        if arguments.output:
            report.save(arguments.output)
        print(report.markdown())
    except InputError as error:
        _refuse(error.problem, error.hint)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except MemoryError:
        _refuse("the data do not fit in memory", "use fewer rows or columns, or a larger computer")
    except Exception as error:
        # An exception's own text can quote a value.
        _refuse(
            f"the script stopped on an unexpected {type(error).__name__}",
            "check that the input is a plain table, and report this if it is",
        )
    sys.exit(0)


def _refuse(problem: str, hint: str) -> NoReturn:
    print(f"error: {visible(problem)} [HW-SKILL-020]\nhint: {visible(hint)}", file=sys.stderr)
    sys.exit(EXIT_REFUSED)
