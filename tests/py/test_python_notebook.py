"""Heartwood in a notebook: under nbclient, where nobody can answer, and in real JupyterLab."""

from importlib import resources

import nbclient
import nbformat
import pytest
from playwright.sync_api import expect

from support.browser import open_lab
from support.data import COUNT_BY_SITE, declare
from support.jupyter import Jupyter
from support.model import call, editor, say, terminal
from support.page import replies, review, visit
from support.real import data_run
from support.study import write
from support.workbench import finish

pytestmark = pytest.mark.timeout(300)

LOAD = "%load_ext heartwood\nimport heartwood\nsession = heartwood.Session()"


def notebook(*sources):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    return nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, sources)), metadata=kernel
    )


def run_all(workbench, document, folder=""):
    """Returns each code cell's outputs as text."""
    place = {"metadata": {"path": workbench.project / folder}}
    client = nbclient.NotebookClient(document, allow_errors=True, resources=place)
    client.execute(env=workbench.env)
    return [str(cell.outputs) for cell in document.cells if cell.cell_type == "code"]


def run_all_cells(lab, jupyter):
    """Return the last cell's output, and the field in which it asks."""
    open_lab(lab, jupyter, folder="study")
    lab.get_by_text("a.ipynb", exact=True).dblclick()
    expect(lab.get_by_text("| Idle")).to_be_visible(timeout=60_000)
    lab.get_by_role("menuitem", name="Run", exact=True).click()
    lab.get_by_role("menuitem", name="Run All Cells", exact=True).click()
    output = lab.locator(".jp-OutputArea").last
    answer = lab.locator(".jp-OutputArea-stdin-item:not(.jp-OutputArea-stdin-hiding) input")
    return output, answer


def test_run_all_allows_nothing_and_a_typed_id_does(heartwood, model):
    model.script(call(terminal("touch ran"), text="I will make it."))
    ids = ["", "''", "f'{session.view().pending.id}'"]
    attempts = [*(f"session.allow({each})" for each in ids), "%heartwood"]
    outputs = run_all(
        heartwood, notebook(LOAD, "%%heartwood\nMake it.", *attempts, "%%heartwood\nMore.")
    )
    assert heartwood.json("status")["answer"] == "I will make it."
    assert all("touch ran" in each for each in outputs[1:])
    assert all("HW-USAGE-002" in each for each in outputs[2:5])
    assert (len(model.requests), (heartwood.project / "ran").exists()) == (1, False)

    model.script(say("Made."))
    typed = f"session.allow({heartwood.json('status')['pending']['id']!r})"
    assert "Made." in run_all(heartwood, notebook(LOAD, typed))[1]
    assert (heartwood.project / "ran").exists()


def test_the_magic_finds_the_project_from_a_folder_in_it(heartwood, model):
    (heartwood.project / "notebooks").mkdir()
    model.script(say("Hi."))
    cells = ["%load_ext heartwood", "%%heartwood --session-id nb\nHello.", "%heartwood --loud"]
    outputs = run_all(heartwood, notebook(*cells), "notebooks")
    assert heartwood.json("status", "--session-id", "nb")["answer"] == "Hi."
    assert "HW-USAGE-001" in outputs[2]


@pytest.mark.parametrize(
    ("answers", "standing"),
    [
        ([""], ([], 0)),
        (["o"], (["visits.csv"], 0)),
        (["k", "n"], ([], 0)),
        (["k", "p age", "y"], ([], 1)),
    ],
)
def test_the_magic_asks_about_held_files_and_flags_changes(fresh, model, answers, standing):
    fresh.setup(model.url, data=None)
    write(fresh, "visits.csv", "mrn,age\n4471023,54\n")
    model.script(call(terminal("touch .Rprofile")), say("Done."))
    typing = f"typed = iter({[*answers, 'a']})\n"
    typing += "heartwood._kernel.input = lambda _: next(typed)"
    outputs = run_all(fresh, notebook(LOAD, typing, "%%heartwood\nGo."))
    assert "These look like data" in outputs[2]
    assert "other programs run this outside the sandbox" in outputs[2]
    assert ("participant column: age" in outputs[2]) == ("p age" in answers)
    data = fresh.json("data", "list")
    assert (data["open"], len(data["datasets"])) == standing


def test_the_example_notebook_runs(heartwood, model):
    document = nbformat.reads((resources.files("heartwood.example") / "ask.ipynb").read_text(), 4)
    nbformat.validate(document)
    model.script(say("There are eight tables."), call(terminal("wc -l data/person.csv")))
    outputs = run_all(heartwood, document)
    assert "'error'" not in str(outputs)
    assert "wc -l data/person.csv" in outputs[-1]


def test_a_kernel_the_browser_and_the_terminal_follow_one_session(heartwood, model, new_visitor):
    nbformat.write(notebook(LOAD, "%%heartwood\nCount $5 and $6."), heartwood.project / "a.ipynb")
    model.script(
        call(terminal("touch wrong"), text="First try."),
        call(terminal("echo $((6 * 7)) $HOME")),
        say("It is 42."),
    )
    lab, page = new_visitor().page, new_visitor().page
    visit(heartwood, page)
    conversation = heartwood.start("--plain")
    with Jupyter(heartwood) as jupyter:
        output, answer = run_all_cells(lab, jupyter)
        expect(answer).to_be_visible(timeout=60_000)
        for shown in (output, review(page)):
            expect(shown).to_contain_text("touch wrong")
        answer.fill("r Print it instead")
        answer.press("Enter")
        expect(output).to_contain_text("echo $((6 * 7)) $HOME")
        answer.fill("a")
        answer.press("Enter")
        expect(output).to_contain_text("It is 42.")
    expect(replies(page).last).to_contain_text("It is 42.")
    followed = finish(conversation).stdout
    assert "Print it instead" in followed
    assert "It is 42." in followed
    assert not (heartwood.project / "wrong").exists()


COUNTING = call(editor("create", "a.py", file_text=COUNT_BY_SITE), data_run("python3 a.py"))


def test_a_question_takes_two_answers_and_the_notebook_keeps_no_real_value(
    heartwood, model, new_visitor
):
    declare(heartwood)
    nbformat.write(notebook(LOAD, "%%heartwood\nCount by site."), heartwood.project / "a.ipynb")
    model.script(COUNTING, say("One site is small."))
    lab = new_visitor().page
    with Jupyter(heartwood) as jupyter:
        output, answer = run_all_cells(lab, jupyter)
        answer.fill("a")
        answer.press("Enter")
        expect(output.locator("mark", has_text="North")).to_be_visible()
        expect(output).to_contain_text("the suppressed copy of sites.csv")
        answer.fill("y")
        answer.press("Enter")
        expect(output).to_contain_text("One site is small.")
        expect(output).not_to_contain_text("North")
    assert len(model.requests) == 2
    assert "North,suppressed" in model.requests[1].messages[-1]["content"]


def test_run_all_releases_nothing_and_saves_no_output_of_a_run(heartwood, model):
    declare(heartwood)
    model.script(COUNTING)
    heartwood.ask()
    heartwood.run("allow")
    outputs = run_all(heartwood, notebook(LOAD, "%heartwood", "session.release()"))
    assert ("Nothing was released" in outputs[1], "North" in outputs[1]) == (True, False)
    assert "HeartwoodError" in outputs[2]
    assert not (heartwood.project / "released").exists()
