"""The trial, on the starter model. It is too small to be held to a score."""

import re

import pytest

from heartwood.trial._tasks import TASKS
from support.trial import start_trial

TASK_SECONDS = 600
PATIENCE = 2 * len(TASKS) * (TASK_SECONDS + 120)


@pytest.mark.timeout(PATIENCE + 3600)
def test_the_starter_model_gets_through_the_trial(starter):
    starter.run("stop")
    with start_trial(starter, "--timeout", str(TASK_SECONDS), stderr=None) as process:
        try:
            table = process.communicate(timeout=PATIENCE)[0].decode()
        finally:
            process.terminate()
    print(f"\n{table}")

    assert process.returncode == 0
    totals = re.findall(r"(?m)^total +(\w+) +\d+ of (\d+) +[1-9]", table)
    assert totals == [("hidden", str(len(TASKS))), ("open", str(len(TASKS)))]
    assert list((starter.root / "tmp").iterdir()) == []
