"""The `notebook` tool, with real kernels in the real sandbox."""

import base64
import json

import nbformat
import pytest
from playwright.sync_api import expect

from support.browser import open_lab
from support.data import declare, leaked
from support.jupyter import Jupyter
from support.model import say, terminal
from support.page import has_loaded
from support.providers import ChatCompletions, Messages, Responses
from support.providers.fixtures import only
from support.providers.script import Reply
from support.research import put_on_path, research_bin
from support.study import BOTH_TIERS, settle, write
from support.turns import act, allow, open_gate, propose, wait_at_gate
from support.workbench import finish

pytestmark = pytest.mark.timeout(600)

PATH = "notebooks/ages.ipynb"
PLOT = "import matplotlib.pyplot as plt\nplt.hist([54, 61, 61, 70])\nprint(6 * 7)"


def tool(command, path=PATH, **arguments):
    return "notebook", {"command": command, "path": path, **arguments}


def saved(workbench):
    text = (workbench.project / PATH).read_text()
    nbformat.validate(json.loads(text))
    return nbformat.reads(text, 4)


def put(workbench, *sources, minor=5, kernel="python3"):
    document = nbformat.v4.new_notebook(nbformat_minor=minor)
    document.metadata.kernelspec = {"name": kernel, "display_name": kernel}
    document.cells = [nbformat.v4.new_code_cell(source) for source in sources]
    for cell in document.cells if minor < 5 else []:
        del cell["id"]
    return write(workbench, PATH, nbformat.writes(document) + "\n")


@pytest.fixture
def study(heartwood):
    put_on_path(heartwood, research_bin())
    return heartwood


@pytest.mark.parametrize("host", BOTH_TIERS)
def test_it_builds_and_runs_a_notebook_with_a_plot(fresh, model, host):
    put_on_path(fresh, research_bin())
    secret = write(settle(fresh, model, host), fresh.home / "secret", "hidden")
    look = f"import os\nprint(os.path.basename(os.getcwd()))\nopen({str(secret)!r})"
    shown = propose(
        fresh,
        model,
        tool("create", cell_type="markdown", source="# Ages"),
        tool("insert", source="wrong"),
        tool("replace", index=1, source=PLOT),
        tool("insert", source=look),
        tool("insert", source="print('never')"),
        tool("run"),
        tool("delete", index=3),
    )
    assert "-wrong\n+import matplotlib" in shown[2]["preview"]["diff"]
    assert shown[5]["preview"]["command"].startswith(f"# Cell 1\n{PLOT}\n# Cell 2")
    outcomes = allow(fresh, model)
    assert [state for state, _ in outcomes] == ["succeeded"] * 5 + ["failed", "succeeded"]
    assert "42\n[a picture, image/png]" in outcomes[5].told
    assert "FileNotFoundError" in outcomes[5].told
    _, plot, looked = saved(fresh).cells
    assert base64.b64decode(plot.outputs[1].data["image/png"]).startswith(b"\x89PNG")
    assert looked.outputs[0].text == "notebooks\n"
    assert "iVBOR" not in model.requests[-1].raw.decode()
    assert (fresh.project / PATH).read_text() == nbformat.writes(saved(fresh)) + "\n"


@pytest.mark.parametrize("minor", [4, 5])
def test_an_edit_fits_the_notebook_s_version_and_can_be_undone(heartwood, model, minor):
    before = put(heartwood, "a = 1", "b = 2", minor=minor).read_bytes()
    outcomes = act(heartwood, model, tool("insert", index=1, source="é = 3"), tool("read", index=1))
    assert ["id" in cell for cell in saved(heartwood).cells] == [minor == 5] * 3
    assert "[cell 1, code]\né = 3\n[cell 2, code]\nb = 2" in outcomes[1].told
    heartwood.run("undo", "--yes")
    assert (heartwood.project / PATH).read_bytes() == before


def test_a_call_that_cannot_work_says_why_and_changes_nothing(study, model):
    before = put(study, "1", kernel="absent").read_bytes()
    write(study, "cut.ipynb", before.decode()[:50])
    cases = {
        "has 1 cells": tool("delete", index=1),
        "`index`": tool("replace", source="x"),
        "`cell_type`": tool("insert", source="x", cell_type="sql"),
        "must be read,": tool("record", cells=[]),
        ".ipynb": tool("create", "a.py"),
        "already": tool("create"),
        "not a valid notebook": tool("run", "cut.ipynb"),
        "no notebook": tool("run", "none.ipynb"),
        "outside the project": tool("read", "../a.ipynb"),
        "No kernel named absent": tool("run"),
    }
    for why, (state, told) in zip(cases, act(study, model, *cases.values()), strict=True):
        assert (state, why in told) == ("failed", True), told
    assert (study.project / PATH).read_bytes() == before


def test_what_the_researcher_saves_is_neither_run_unseen_nor_overwritten(study, model):
    put(study, "print('reviewed')")
    propose(study, model, tool("run"))
    wait = "!touch ../gate.reached; until [ -e ../gate.open ]; do sleep 0.01; done"
    put(study, wait)
    assert "conflict" in allow(study, model)[0].told
    assert not (study.project / "gate.reached").exists()

    propose(study, model, tool("run"))
    model.script(say("Done."))
    turn = study.start("allow")
    wait_at_gate(study)
    theirs = put(study, "mine = 1").read_bytes()
    open_gate(study)
    finish(turn)
    assert "The outputs were not saved" in model.requests[-1].tool_results[-1]
    assert (study.project / PATH).read_bytes() == theirs


def test_a_command_of_the_same_set_cannot_change_the_cells_that_were_reviewed(study, model):
    put(study, "open('ran', 'w')", "2").rename(study.project / "other.ipynb")
    put(study, "print('shown')", "2")
    harmless = [terminal(f"echo >> {PATH}"), tool("run")]
    swap = [terminal(f"cp other.ipynb {PATH}"), tool("run"), tool("delete", index=0)]
    assert propose(study, model, *harmless, *swap)[1]["preview"]["title"].endswith("kernel python3")
    outcomes = allow(study, model)
    assert outcomes[1].told.startswith("[output of cell 0]\nshown\n[output of cell 1]\n2\nThe out")
    assert outcomes[1].told.endswith("notebook.\n")
    assert all("conflict" in told for _, told in outcomes[3:])
    assert (len(saved(study).cells), (study.project / "notebooks/ran").exists()) == (2, False)


@pytest.mark.parametrize("ending", ["import absent", "import os; os._exit(1)"])
def test_cells_that_a_run_did_not_reach_lose_their_old_outputs(tier, study, model, ending):
    put(study, "1", "print('hours of work')")
    outcomes = act(study, model, tool("run"), tool("replace", index=0, source=ending), tool("run"))
    assert (outcomes[2].state, "hours" in outcomes[2].told) == ("failed", False)
    assert (saved(study).cells[1].outputs, saved(study).cells[1].execution_count) == ([], None)
    study.run("undo", "--yes")
    assert saved(study).cells[0].source == "1"


def test_it_runs_the_researcher_s_own_kernel_without_its_secrets(heartwood, model):
    argv = [str(research_bin() / "python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Lab", "env": {"TOKEN": "secret"}}
    write(
        heartwood, heartwood.home / ".local/share/jupyter/kernels/lab/kernel.json", json.dumps(spec)
    )
    put(heartwood, "import os, pandas\nprint(os.getenv('TOKEN'), 'x' * 100_000)", kernel="lab")
    write(heartwood, "json.py", "raise SystemExit")
    [(state, told)] = act(heartwood, model, tool("run"))
    assert (state, "\nNone xxx" in told, len(told) < 3000) == ("succeeded", True, True), told


def test_a_run_that_times_out_leaves_the_notebook_and_no_kernel(study, model):
    before = put(study, "import time; time.sleep(60)").read_bytes()
    [(state, told)] = act(study, model, tool("run", timeout=3))
    assert (state, "timed out" in told) == ("failed", True)
    assert (study.project / PATH).read_bytes() == before


@only(ChatCompletions, Messages, Responses)
def test_a_model_that_takes_pictures_keeps_them_in_its_history(fresh, provider):
    if provider.api == "chat-completions":
        settings = fresh.state / "config.toml"
        settings.write_text(settings.read_text().replace("[model]\n", "[model]\nimages = true\n"))
    put(fresh, "from IPython.display import display_png\ndisplay_png('iVBORw0KGgo=', raw=True)")
    provider.script(Reply(tool("run")), Reply("A plot."), Reply("Again."))
    fresh.ask()
    assert fresh.json("allow")["answer"] == "A plot."
    assert fresh.ask()["answer"] == "Again."
    assert [request.heard.pictures for request in provider.requests] == [
        [],
        *[["iVBORw0KGgo="]] * 2,
    ]


def test_a_notebook_gets_the_stand_in_and_one_in_the_data_is_hidden(study, model):
    inside = put(study, "Quillfeather").read_text()
    write(study, "data/old.ipynb", inside)
    declare(study)
    put(study, "!head -3 $HEARTWOOD_DATA/cohort/person.csv ../data/person.csv")
    hidden = [tool(command, "data/old.ipynb", index=0) for command in ("read", "run", "delete")]
    outcomes = act(study, model, tool("run"), *hidden, terminal("true"))
    assert "person_id,surname" in outcomes[0].told
    assert [state for state, _ in outcomes[1:4]] == ["failed"] * 3
    assert leaked(model) == set()
    assert "Quillfeather" not in study.run("replay").stdout


def test_it_opens_in_jupyterlab_which_will_not_save_over_a_later_edit(study, model, page):
    act(study, model, tool("create", source=PLOT), tool("run"))
    with Jupyter(study) as jupyter:
        open_lab(page, jupyter, folder="study/notebooks")
        page.get_by_text("ages.ipynb", exact=True).dblclick()
        expect(page.locator(".jp-OutputArea").first).to_contain_text("42")
        assert has_loaded(page.locator(".jp-OutputArea img"))
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=60_000)
        act(study, model, tool("insert", source="later = 1"))
        page.get_by_role("button", name="Save and create checkpoint").click()
        expect(page.get_by_role("dialog")).to_contain_text("File Changed")
        page.get_by_role("button", name="Revert").click()
        expect(page.locator(".jp-Notebook")).to_contain_text("later = 1")
    assert saved(study).cells[1].source == "later = 1"
