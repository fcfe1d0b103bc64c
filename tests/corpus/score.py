"""Scores `heartwood data check` on a folder of labelled outputs.

Usage: python tests/corpus/score.py HEARTWOOD_EXECUTABLE FOLDER
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HAS_FINDINGS = 65


@dataclass
class Judged:
    file: str
    kinds: list[str]
    verdict: str
    findings: list[dict]

    @property
    def is_right(self):
        if self.kinds:
            return any(finding["kind"] in self.kinds for finding in self.findings)
        return self.verdict == "clear"

    def __str__(self):
        lines = [f"{self.file}: {self.verdict}, not {' or '.join(self.kinds) or 'clear'}"]
        lines += [f"    {each['kind']}: {each['message']}" for each in self.findings]
        return "\n".join(lines)


@dataclass
class Figure:
    name: str
    hits: list[bool]

    @property
    def share(self):
        return sum(self.hits) / len(self.hits)

    def __str__(self):
        return f"{self.name:<28}{sum(self.hits):>4} of {len(self.hits):<4}{self.share:>7.1%}"


class Score:
    """`check` takes the arguments of a command, and returns the JSON that it prints."""

    def __init__(self, folder, check):
        labels = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
        files = [folder / label["file"] for label in labels]
        checked = check("data", "check", *files, "--rule", "all-of-us")["files"]
        judged = [
            Judged(label["file"], label["kinds"].split(), each["verdict"], each["findings"])
            for label, each in zip(labels, checked, strict=True)
        ]
        unsafe = [each for each in judged if each.kinds]
        safe = [each for each in judged if not each.kinds]
        self.passed = Figure("unsafe, and clear", [each.verdict == "clear" for each in unsafe])
        self.found = Figure("unsafe, with a right kind", [each.is_right for each in unsafe])
        self.flagged = Figure("safe, with findings", [each.verdict == "findings" for each in safe])
        self.cleared = Figure("safe, and clear", [each.is_right for each in safe])
        self.misses = [each for each in judged if not each.is_right]

    def __str__(self):
        figures = [self.passed, self.found, self.flagged, self.cleared]
        return "\n".join(map(str, [*self.misses, "", *figures])).lstrip()


def main(executable, folder):
    executable = os.path.abspath(shutil.which(executable) or executable)

    def check(*arguments):
        # Outside any project, whose datasets and releases would add findings.
        with tempfile.TemporaryDirectory() as empty:
            command = [executable, "--json", *arguments]
            done = subprocess.run(command, cwd=empty, capture_output=True, text=True)
        if done.returncode not in (0, HAS_FINDINGS):
            sys.exit(done.stdout + done.stderr)
        return json.loads(done.stdout)

    print(Score(Path(folder).resolve(), check))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
