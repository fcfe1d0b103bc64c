"""A study whose script has a real bug, and the turns in which a model might repair it."""

import subprocess
import sys

from support.model import call, editor, say
from support.study import write

SCRIPT = "analysis/deaths.py"
NEW_TEST = "tests/test_living.py"
TESTS = "python3 -m unittest discover -s tests"

# It takes everybody for dead, and so does its test.
BUGGY = """\
import csv


def ages_at_death(people, deaths):
    died = {row["person_id"]: int(row["death_date"][:4]) for row in deaths}
    return [died[row["person_id"]] - int(row["year_of_birth"]) for row in people]


if __name__ == "__main__":
    with open("data/person.csv") as people, open("data/death.csv") as deaths:
        print(len(ages_at_death(csv.DictReader(people), csv.DictReader(deaths))), "have died")
"""
FIXED = BUGGY.replace("in people]", 'in people if row["person_id"] in died]')
OLD_TEST = """\
import unittest

from analysis.deaths import ages_at_death


class Deaths(unittest.TestCase):
    def test_age(self):
        person = {"person_id": "1", "year_of_birth": "1950"}
        death = {"person_id": "1", "death_date": "2020-03-01"}
        self.assertEqual(ages_at_death([person], [death]), [70])
"""
FAILING_TEST = """\
import unittest

from analysis.deaths import ages_at_death


class Living(unittest.TestCase):
    def test_the_living_are_left_out(self):
        self.assertEqual(ages_at_death([{"person_id": "1", "year_of_birth": "1950"}], []), [])
"""

ADD_TEST = editor("create", NEW_TEST, file_text=FAILING_TEST)
FIX = editor(
    "str_replace", SCRIPT, old_str="in people]", new_str='in people if row["person_id"] in died]'
)


def traceback(kind="KeyError", message="'2'", path=SCRIPT):
    frame = f'  File "{path}", line 6, in ages_at_death\n    return died[person]\n'
    return f"Traceback (most recent call last):\n{frame}{kind}: {message}\n"


def switch_on(workbench, *more, tests=TESTS, **options):
    lanes = ["--green", "KeyError", "--amber", "ValueError", *more]
    setup = ["repair", "setup", "--tests", tests, "--test-path", "tests", *lanes]
    return workbench.json(*setup, **options)


def plant_bug(workbench):
    write(workbench, SCRIPT, BUGGY)
    write(workbench, "tests/test_deaths.py", OLD_TEST)
    switch_on(workbench)
    return workbench


def run_script(workbench):
    """As the night's pipeline does, outside Heartwood."""
    command = [sys.executable, "-B", SCRIPT]
    return subprocess.run(command, cwd=workbench.project, capture_output=True, text=True)


def turns(*each):
    """A model's steps, from the calls of each turn."""
    return [step for calls in each for step in (call(*calls), say("It skipped nobody alive."))]


def attempt(workbench, model, *each, error=None, flags=(), status=0):
    model.script(*turns(*each))
    command = ["repair", "run", "--error", "-", *flags]
    return workbench.json(*command, typed=error or traceback(), status=status)


def propose(workbench, model):
    repair = attempt(workbench, model, [ADD_TEST], [FIX])
    assert repair["outcome"] == "proposed"
    return repair["id"]


def files(workbench):
    """What the researcher would call the project."""
    paths = (path for path in workbench.project.rglob("*") if ".heartwood" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def outcomes(workbench):
    return [repair["outcome"] for repair in workbench.json("repair", "list")["repairs"]]
