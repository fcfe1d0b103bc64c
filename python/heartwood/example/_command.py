"""The command line: arguments in, a message and an exit status out."""

import argparse
import io
import shlex
import sys
from pathlib import Path

from ._project import create_project
from ._refusal import RefusalError

DEFAULT_PEOPLE = 3000
DEFAULT_SEED = 1
PEOPLE = range(1, 100_001)
# `random.Random` drops a seed's sign, so a negative one would repeat another's tables.
SEEDS = range(2**32)

EXIT_REFUSED = 64
EXIT_INTERRUPTED = 130


def main() -> int:
    """Make the project that the arguments describe, and return the exit status."""
    arguments = _parser().parse_args()
    folder: Path = arguments.folder
    try:
        people = _whole_number("--people", arguments.people, PEOPLE)
        seed = _whole_number("--seed", arguments.seed, SEEDS)
        create_project(folder, people=people, seed=seed)
    except RefusalError as refusal:
        print(refusal, file=sys.stderr)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED

    # A folder's name need not be valid in the terminal's encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    noun = "person" if people == 1 else "people"
    print(f"Made an example project with {people:,} synthetic {noun}. To start:\n")
    print(f"    cd {shlex.quote(str(folder))}\n    heartwood")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m heartwood.example",
        description="Make an example project with synthetic OMOP CDM 5.4 tables.",
    )
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="a new or empty folder")
    parser.add_argument(
        "--people",
        metavar="N",
        default=str(DEFAULT_PEOPLE),
        help=f"how many people, up to {PEOPLE[-1]} (default: %(default)s)",
    )
    parser.add_argument(
        "--seed",
        metavar="N",
        default=str(DEFAULT_SEED),
        help="the same seed gives the same tables (default: %(default)s)",
    )
    return parser


def _whole_number(option: str, text: str, allowed: range) -> int:
    try:
        number = int(text)
    except ValueError:
        number = None
    if number is None or number not in allowed:
        raise RefusalError(
            f"`{option}` cannot be {text!r}",
            hint=f"give a whole number from {allowed[0]} to {allowed[-1]}, or leave `{option}` out",
        )
    return number
