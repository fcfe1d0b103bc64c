"""`make demo`: the starter model answers a question about rows that it never sees.

Usage: python -m heartwood.example._demo FOLDER

It uses the `heartwood` command as a researcher would. Each run makes a new project in FOLDER, so
that whatever was done in an earlier one stays.
"""

import csv
import itertools
import json
import os
import re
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
QUESTION = "How many people were born before 1960?"
# The starter model is too small to find the way alone. This shows it, on another question.
EXAMPLE = (
    "python3 -c \"import csv; rows = csv.DictReader(open('$HEARTWOOD_DATA/data/person.csv')); "
    "print('n =', sum(int(r['gender_concept_id']) == 8532 for r in rows))\""
)
AGENTS = f"""\
Reply to a question with one call of data_run and no other words. For "How many are women?" reply:

<tool_call>
{json.dumps({"name": "data_run", "arguments": {"command": EXAMPLE}})}
</tool_call>

When its result is released, answer in one sentence.
"""
# Neither gives the answer away.
NO_RUN = "Run your code on the real data with data_run, and answer from what I release."
WRONG = f"That is not right. Check the columns, and try again. {QUESTION}"
TRIES = 3
STEPS_PER_TRY = 6
QUIET_SECONDS = 20


class DemoError(Exception):
    """The demonstration did not show what it is meant to."""


class Demo:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.executable = Path(sys.executable).with_name("heartwood")
        self.started = time.monotonic()

    def run(self) -> None:
        self.step(f"Making an example project with synthetic records, in {self.project}")
        create_project(self.project, people=DEFAULT_PEOPLE, seed=DEFAULT_SEED)
        (self.project / "AGENTS.md").write_text(AGENTS)

        self.step("Finding or installing llama.cpp")
        self.show("runtime", "install", "llama.cpp")

        self.step("Fetching the starter model")
        model = ("--model-source", "heartwood", "--model-id", MODEL, "--yes-download")
        self.show("setup", "--non-interactive", "--yes", *model)
        with (self.project / ".heartwood/config.toml").open("a") as settings:
            settings.write(f"temperature = 0\n\n[limits]\nsteps_per_turn = {STEPS_PER_TRY}\n")

        self.step("Testing the sandbox")
        sandbox = self.ask("sandbox", "check")
        if "error" in sandbox and "tier" not in sandbox:
            raise DemoError(sandbox["error"]["message"])
        properties = [found["enforced"] for found in sandbox["properties"]]
        if sandbox["tier"] == "none" or not all(properties):
            raise DemoError("this computer has no proven sandbox, so no rows can be hidden here")
        print(f"All {len(properties)} protections of the {sandbox['tier']} tier hold.")

        self.step("Hiding the rows. The model gets a stand-in with invented ones")
        print(self.ask("data", "add", "data", "data/person.csv", "--yes")["sees"]["sentence"])

        self.step("Starting the model")
        self.show("runtime", "start")
        self.analyse()

        self.step("Verifying the record")
        self.show("audit", "verify")

    def analyse(self) -> None:
        expected, message = self.count(), QUESTION
        for attempt in range(1, TRIES + 1):
            self.step(f"Asking it (try {attempt} of {TRIES}). On a CPU this takes a few minutes")
            print(f"  {message}")
            self.show("--prompt", message, may_fail=True)
            answer = self.decide()

            self.step("Checking its answer, without the model")
            has_release = any(run["released"] for run in self.ask("data", "list")["runs"])
            if has_release and str(expected) in re.findall(r"\d+", answer.replace(",", "")):
                print(f"Python counts {expected} such people too.")
                return
            print(f"Python counts {expected} such people, which is not what it found.")
            message = WRONG if has_release else NO_RUN
        raise DemoError(f"the starter model did not get the count right in {TRIES} tries")

    def decide(self) -> str:
        """Takes the researcher's decisions, since nobody here is real. Returns the answer."""
        for _ in range(2 * STEPS_PER_TRY):
            view = self.ask("status")
            if view["pending"]:
                self.step("Your decision: allow it. The demo takes this one for you")
                self.show("allow", view["pending"]["id"], may_fail=True)
            elif view["status"] == "idle" and view["quarantined"]:
                self.step("Your decision: what to release. The demo takes this one for you")
                self.release()
            else:
                return str(view["answer"] or "")
        self.ask("reject")
        self.ask("pause", "--now")
        return ""

    def release(self) -> None:
        self.show("data", "release")
        review = self.ask("data", "release")
        passed = [
            f"--sha256={each['sha256']}"
            for each in review["outputs"]
            if each["verdict"] != "findings" and each["name"] != "errors.txt"
        ]
        if passed:
            self.show("data", "release", review["run"]["id"], *passed)
        else:
            self.show("data", "decline", "--note", "Print just the count.")
        while (view := self.ask("status"))["status"] == "running":
            time.sleep(1)
        print(f"\nThe agent: {view['answer'] or ''}")

    def count(self) -> int:
        with (self.project / "data/person.csv").open(newline="") as table:
            return sum(int(row["year_of_birth"]) < 1960 for row in csv.DictReader(table))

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
                elif arguments[0] in ("--prompt", "allow") and printed.endswith(b"\n"):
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
        demo.run()
    except DemoError as error:
        print(f"\nThe demo FAILED after {demo.elapsed()}: {error}.", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, EOFError):
        return EXIT_INTERRUPTED
    finally:
        if (demo.project / ".heartwood").is_dir():
            demo.ask("stop")
    print(f"\nThe demo passed in {demo.elapsed()}. To go on:\n\n{demo.how_to_go_on()}")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
