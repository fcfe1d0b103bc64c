"""`make demo`: the starter model does one small analysis, and everything about it is checked.

Usage: python -m heartwood.example._demo FOLDER

It uses the `heartwood` command as a researcher would. Each run makes a new project in FOLDER, so
that whatever was done in an earlier one stays.
"""

import csv
import itertools
import json
import os
import select
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from ._command import DEFAULT_PEOPLE, DEFAULT_SEED, EXIT_INTERRUPTED
from ._project import create_project

MODEL = "smollm3-3b"
TYPE_2_DIABETES = "201826"
TABLE = "data/condition_occurrence.csv"
RESULT = "diabetes-count.txt"
TASK = (
    f"Count the type 2 diabetes diagnoses with one terminal command: use grep -c to count the "
    f"lines of {TABLE} that contain {TYPE_2_DIABETES}, and redirect the count with > to {RESULT}."
)
# Neither gives the answer away.
NO_FILE = f"There is no {RESULT}. Run the command again, with its output redirected to {RESULT}."
WRONG = f"{RESULT} must hold only the count of the matching lines. {TASK}"
TRIES = 3
STEPS_PER_TRY = 4
QUIET_SECONDS = 20


class DemoError(Exception):
    """The demonstration did not show what it is meant to."""


class Demo:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.executable = Path(sys.executable).with_name("heartwood")
        self.started = time.monotonic()

    def run(self) -> bool:
        """Return whether the analysis ran. It does not where nobody can review it."""
        self.step(f"Making an example project with synthetic records, in {self.project}")
        create_project(self.project, people=DEFAULT_PEOPLE, seed=DEFAULT_SEED)

        self.step("Finding or installing llama.cpp")
        self.show("runtime", "install", "llama.cpp")

        self.step("Fetching the starter model")
        model = ("--model-source", "heartwood", "--model-id", MODEL, "--yes-download")
        # Nobody in these records is real, so the model may read them.
        self.show("setup", "--non-interactive", "--yes", "--data", "open", *model)
        with (self.project / ".heartwood/config.toml").open("a") as settings:
            settings.write(f"temperature = 0\n\n[limits]\nsteps_per_turn = {STEPS_PER_TRY}\n")

        self.step("Testing the sandbox")
        sandbox = self.ask("sandbox", "check")
        if "error" in sandbox and "tier" not in sandbox:
            raise DemoError(sandbox["error"]["message"])
        properties = [found["enforced"] for found in sandbox["properties"]]
        if sandbox["tier"] != "none" and all(properties):
            print(f"All {len(properties)} protections of the {sandbox['tier']} tier hold.")
            self.show("actions", "set", "auto-approve-low-risk")
        else:
            print("This computer has no proven sandbox, so nothing runs without your review.")

        self.step("Starting the model")
        self.show("runtime", "start")
        if not self.analyse():
            return False

        self.step("Verifying the record")
        self.show("audit", "verify")
        return True

    def analyse(self) -> bool:
        expected, result, message = self.count(), self.project / RESULT, TASK
        for attempt in range(1, TRIES + 1):
            self.step(f"Asking it (try {attempt} of {TRIES}). On a CPU this takes a few minutes")
            print(f"  {message}")
            self.show("--prompt", message, may_fail=True)
            while (view := self.ask("status"))["status"] == "waiting-for-review":
                if not sys.stdin.isatty():
                    return False
                is_allowed = input("Allow these actions? [y/N] ").strip().lower() in ("y", "yes")
                if not is_allowed:
                    return False
                self.show("allow", view["pending"]["id"], may_fail=True)
            if view["status"] == "failed":
                raise DemoError(view["error"]["message"])

            self.step("Checking its result, without the model")
            found = result.read_text(errors="replace").strip() if result.is_file() else None
            if found == str(expected):
                print(f"{RESULT} holds {found}, and Python counts {expected} diagnoses too.")
                return True
            print(f"{RESULT} holds {found!r:.80}, where Python counts {expected} diagnoses.")
            message = NO_FILE if found is None else WRONG
        raise DemoError(f"the starter model did not get the count right in {TRIES} tries")

    def count(self) -> int:
        with (self.project / TABLE).open(newline="") as table:
            return sum(r["condition_concept_id"] == TYPE_2_DIABETES for r in csv.DictReader(table))

    def step(self, title: str) -> None:
        print(f"\n==> [{self.elapsed()}] {title}")

    def elapsed(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self.started), 60)
        return f"{minutes}:{seconds:02}"

    def show(self, *arguments: str, may_fail: bool = False) -> None:
        """Run a command in full view, with a sign of life while the model reads."""
        command = [str(self.executable), *arguments]
        with subprocess.Popen(
            command, cwd=self.project, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout is not None
            printed = b"\n"
            while printed:
                if select.select([process.stdout], [], [], QUIET_SECONDS)[0]:
                    printed = os.read(process.stdout.fileno(), 1 << 16)
                    sys.stdout.buffer.write(printed)
                    sys.stdout.flush()
                elif "--prompt" in arguments and printed.endswith(b"\n"):
                    print(f"  [{self.elapsed()}] still working")
        if process.returncode != 0 and not may_fail:
            raise DemoError(f"`heartwood {shlex.join(arguments)}` failed")

    def ask(self, *arguments: str) -> dict[str, Any]:
        command = [str(self.executable), "--json", *arguments]
        answer = subprocess.run(
            command, cwd=self.project, stdin=subprocess.DEVNULL, capture_output=True
        )
        value: dict[str, Any] = json.loads(answer.stdout)
        return value

    def how_to_go_on(self) -> str:
        folder = shlex.quote(str(self.executable.parent))
        return (
            f'    export PATH={folder}:"$PATH"\n'
            f"    cd {shlex.quote(str(self.project))}\n"
            "    heartwood                  # go on with this conversation\n"
            "    heartwood --interface web  # the same, in a browser\n"
            "    heartwood models managed   # the starter is too small for real work: see what fits"
        )


def main(folder: str) -> int:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    projects = (Path(folder).resolve() / f"study-{number}" for number in itertools.count(1))
    demo = Demo(next(project for project in projects if not project.exists()))
    try:
        has_run = demo.run()
    except DemoError as error:
        print(f"\nThe demo FAILED after {demo.elapsed()}: {error}.", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, EOFError):
        return EXIT_INTERRUPTED
    finally:
        if (demo.project / ".heartwood").is_dir():
            demo.ask("stop")
    if has_run:
        print(f"\nThe demo passed in {demo.elapsed()}. To go on:\n\n{demo.how_to_go_on()}")
    else:
        print(
            "\nThe demo stopped at the review above: those actions have not run, and no result "
            f"is claimed.\nTo decide on them:\n\n{demo.how_to_go_on()}"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
