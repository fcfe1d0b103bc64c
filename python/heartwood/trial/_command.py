"""The command line: arguments in, progress, a table and an exit status out."""

import argparse
import itertools
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from heartwood._error import HeartwoodError
from heartwood.example._command import EXIT_INTERRUPTED, EXIT_REFUSED
from heartwood.example._project import create_project
from heartwood.example._refusal import RefusalError

from . import _results
from ._bench import bench
from ._origin import Origin, examine
from ._process import interrupt_on_any_ending, refusal
from ._researcher import Researcher
from ._tasks import PEOPLE, SEED, TASKS

NOTICE = (
    "The trial allows the model's code unread, so it runs only in the sandbox, in temporary "
    "projects of synthetic data: never on this project or its data."
)
_STATUSES = {"HW-USAGE-001": 2, "HW-USAGE-003": EXIT_INTERRUPTED}
# Heartwood's own hints would have the operator mend a project that is gone.
_HINTS = {
    "HW-SLURM-001": "the trial asks Slurm for nothing: run it inside a job that has the GPUs",
    "HW-RUNTIME-004": "if this project's own copy of the model is running, end that with "
    "`heartwood runtime stop`; otherwise choose a smaller model",
}
_KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "stanford-ai-api-gateway": "STANFORD_AI_API_KEY",
    "custom": "HEARTWOOD_CUSTOM_MODEL_API_KEY",
}


class _Trial:
    """Keeps what it has found, so that a failure or an interrupt loses none of it."""

    def __init__(self) -> None:
        self.origin: Origin | None = None
        self.results: list[_results.Result] = []
        self.has_begun = False

    def run(self, names: list[str] | None, rows: str | None, most_seconds: int) -> None:
        self.origin = examine(Path.cwd())
        with bench(self.origin) as place:
            ways = [rows] if rows else list(_results.ROWS)
            if not place.check() and "open" in ways:
                if rows:
                    message = "the deployment's policy lets no project open its rows"
                    raise HeartwoodError("HW-POLICY-002", message, "use `--rows hidden`")
                _say("The policy lets no project open its rows, so they stay hidden.")
                ways.remove("open")
            _say(f"Trying {self.origin.model} ({self.origin.source}).\n{NOTICE}")
            self.has_begun = True
            create_project(place.study, people=PEOPLE, seed=SEED)
            tasks = [task for task in TASKS if not names or task.name in names]
            for number, (task, way) in enumerate(itertools.product(tasks, ways), 1):
                _say(f"\n[{number}/{len(tasks) * len(ways)}] {task.name}, with the rows {way}")
                expected = task.solve(place.study / "data")
                with place.session(way) as session:
                    researcher = Researcher(session, task, way, lambda step: _say(f"  {step}"))
                    self.results.append(researcher.attempt(expected, most_seconds))
                _say(f"  {self.results[-1]}")

    def hint(self, error: HeartwoodError) -> str:
        variable = self.origin and _KEY_VARIABLES.get(self.origin.source)
        if error.code == "HW-CREDENTIAL-001" and variable:
            return f"set {variable}; a key that you typed or saved serves only this project"
        return _HINTS.get(error.code, error.hint)


def main() -> int:
    """Try the model of the project in the current folder, and return the exit status."""
    interrupt_on_any_ending()
    trial, error = _Trial(), None
    try:
        arguments = _parser().parse_args()
        trial.run(arguments.task, arguments.rows, arguments.timeout)
    except HeartwoodError as failure:
        error = failure
    except (OSError, RefusalError) as failure:
        message = f"the trial's files cannot be used: {failure.__cause__ or failure}"
        error = refusal(message, "check this folder, and the space in TMPDIR")
    except KeyboardInterrupt:
        error = HeartwoodError("HW-USAGE-003", "the trial was interrupted", "run it again")

    if "--json" in sys.argv[1:]:
        origin = trial.origin
        model = origin and {"source": origin.source, "id": origin.model, "engine": origin.engine}
        fault = error and {"code": error.code, "message": error.message, "hint": trial.hint(error)}
        print(json.dumps({"model": model, **_results.as_json(trial.results), "error": fault}))
    else:
        if trial.results:
            _say("")
            print(_results.as_table(trial.results), flush=True)
        if error:
            _say(f"error: {error.message} [{error.code}]\n\nhint: {trial.hint(error)}")
    return _STATUSES.get(error.code, 1 if trial.has_begun else EXIT_REFUSED) if error else 0


def _say(text: str) -> None:
    # Progress that nobody reads is no reason to stop.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HeartwoodError("HW-USAGE-001", message, f"see `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="python -m heartwood.trial",
        description=f"Try this project's model on tasks with known answers. {NOTICE}",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--task",
        metavar="NAME",
        action="append",
        choices=[task.name for task in TASKS],
        help="only this task, and it can be repeated: %(choices)s",
    )
    parser.add_argument("--rows", choices=_results.ROWS, help="only this way (default: both)")
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=_seconds,
        default=1800,
        help="give up on a task after this long (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON value, not a table")
    return parser


def _seconds(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds above 0")
    return int(text)
