"""The checks, on what real tools print. tests/fixtures/outputs says how it was labelled."""

import functools
import json

import pytest

from corpus.score import Score
from support import CHECKOUT

OUTPUTS = CHECKOUT / "tests/fixtures/outputs"


@pytest.fixture
def check(fresh):
    return functools.partial(fresh.json, status=65)


@pytest.mark.parametrize("half", ["tuning", "held-out"])
def test_unsafe_outputs_are_found_and_safe_ones_are_clear(check, half):
    score = Score(OUTPUTS / half, check)
    assert score.passed.share == 0, str(score)
    assert score.found.share >= 0.9, str(score)
    assert score.flagged.share <= 0.05, str(score)
    assert score.cleared.share >= 0.8, str(score)


def test_every_sample_is_judged_rightly(check):
    score = Score(OUTPUTS / "samples", check)
    assert score.misses == [], str(score)


def test_every_cell_that_acro_suppresses_for_its_threshold_is_flagged(check):
    tables = sorted(OUTPUTS.glob("acro/*.csv"))
    checked = check("data", "check", *tables, "--rule", "acro")["files"]
    suppressed, flagged = set(), set()
    for table, each in zip(tables, checked, strict=True):
        cells = json.loads(table.with_suffix(".json").read_text())
        suppressed |= {(table.name, cell["row"], cell["column"]) for cell in cells}
        flagged |= {(table.name, cell.get("row"), cell.get("column")) for cell in each["findings"]}
    assert len(suppressed) > 100
    assert sorted(suppressed - flagged) == []
