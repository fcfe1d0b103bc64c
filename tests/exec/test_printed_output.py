"""Output reaches the model as a terminal would leave it, with real progress bars and tables."""

import json

import nbformat
import pytest

from support.jobs import start, wait_for_end
from support.model import say, terminal
from support.research import put_on_path, require, research_bin
from support.study import write
from support.turns import act

pytestmark = pytest.mark.timeout(600)

# Each bar alone prints more than is kept of an output.
BARS = """\
from tqdm import tqdm
for _ in tqdm(range(1000), "load", mininterval=0, miniters=1): pass
print("AUC = 0.81", flush=True)
for fold in tqdm(range(3), "fold", mininterval=0):
    for _ in tqdm(range(300), "tree", mininterval=0, miniters=1, leave=False): pass
    tqdm.write(f"score {fold}")
print("all done", flush=True)
"""
R_BARS = """\
draw <- function() {
  bar <- txtProgressBar(0, 500, style = 3)
  for (step in 1:500) setTxtProgressBar(bar, step)
  close(bar)
}
draw(); cat("HR = 1.42\\n"); draw()
"""


@pytest.fixture
def study(heartwood):
    put_on_path(heartwood, research_bin())
    write(heartwood, "bars.py", BARS)
    return heartwood


def assert_collapsed(text):
    results = ["AUC = 0.81", "score 0", "score 1", "score 2", "all done", "1000/1000", "3/3"]
    assert [it for it in results if it not in text] == [], text
    assert (text.count("load:"), "\r" in text, "[A" in text) == (1, False, False), text
    assert len(text) < 1500, text


def run_notebook(workbench, model, source):
    """Returns what the model is told, and the outputs that are saved."""
    document = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    document.metadata.kernelspec = {"name": "python3", "display_name": "Python"}
    file = write(workbench, "a.ipynb", nbformat.writes(document))
    [(state, told)] = act(workbench, model, ("notebook", {"command": "run", "path": "a.ipynb"}))
    assert state == "succeeded", told
    nbformat.validate(json.loads(file.read_text()))
    return told, nbformat.read(file, 4).cells[0].outputs


def test_tqdm_in_a_command(study, model):
    [outcome] = act(study, model, terminal("python3 -u bars.py"))
    assert_collapsed(outcome.told)


def test_rs_bar_in_a_command(heartwood, model):
    require("Rscript")
    write(heartwood, "bars.R", R_BARS)
    [outcome] = act(heartwood, model, terminal("Rscript bars.R"))
    first, result, second = outcome.told.strip().splitlines()[:3]
    assert (first[-4:], result, second[-4:]) == ("100%", "HR = 1.42", "100%")


def test_tqdm_in_a_job_and_its_log(study, model):
    name = start(study, model, "until [ -e go ]; do sleep 0.02; done; python3 -u bars.py")
    model.script(say("It has ended."))
    (study.project / "go").touch()
    wait_for_end(study)
    assert_collapsed(study.json("jobs", "log", name)["text"])
    assert_collapsed(study.run("jobs", "log", name).stdout)
    assert_collapsed(model.requests[-1].messages[-1]["content"])


def test_tqdm_in_a_notebook(study, model):
    told, outputs = run_notebook(study, model, BARS)
    assert_collapsed(told)
    assert len(outputs) < 10
    assert_collapsed("".join(output.text for output in outputs))


def test_a_styled_table_is_told_as_text(study, model):
    table = "pd.DataFrame({'arm': ['drug', 'placebo'], 'risk': [0.1234, 0.5]})"
    source = f"import pandas as pd\n{table}.style.format(precision=2).highlight_max('risk')"
    told, [output] = run_notebook(study, model, source)
    [row] = [line for line in told.splitlines() if "drug" in line]
    assert row.replace("|", " ").split() == ["0", "drug", "0.12"]
    assert [it for it in ("Styler", "<td", "background") if it in told] == []
    assert "<table" in output.data["text/html"]


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        (r"printf 'arm,n\r\ndrug,41\r\n'", ["arm,n\ndrug,41"]),
        (r"printf 'drug,41\r\n' | awk -F, '{print $2, $1}'", ["41", "drug"]),
        (r"printf 'arm,n\rdrug,41\rplacebo,39\r'", ["arm,n", "drug,41", "placebo,39"]),
    ],
    ids=["windows", "windows-reordered", "mac"],
)
def test_a_tables_own_returns_lose_none_of_it(heartwood, model, command, kept):
    [outcome] = act(heartwood, model, terminal(command))
    assert [it for it in kept if it not in outcome.told] == []
