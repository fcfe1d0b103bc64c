"""From declaring the example's data to a released table, in the page."""

import csv
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from support.browser import axe
from support.data import declare, on_real_data, rows, stand_in
from support.model import call, editor, say, terminal
from support.page import button, facts, has_loaded, open_tab, replies, review, send, visit
from support.real import data_run
from support.research import put_on_path, research_bin
from support.study import write

RELEASE = "Release what is ticked"
SCRIPT = """\
import collections, csv, os

data = os.environ["HEARTWOOD_DATA"] + "/data/"
concepts = csv.DictReader(open(data + "concept.csv"))
names = {row["concept_id"]: row["concept_name"] for row in concepts}
people = collections.defaultdict(set)
for row in csv.DictReader(open(data + "condition_occurrence.csv")):
    people[names[row["condition_concept_id"]]].add(row["person_id"])
with open(os.environ["HEARTWOOD_OUTPUT"] + "/conditions.csv", "w") as result:
    counts = sorted((name, len(them)) for name, them in people.items())
    csv.writer(result).writerows([("condition", "people"), *counts])
print("Counted")
"""


@pytest.mark.timeout(300)
def test_develop_on_the_stand_in_run_on_the_data_and_release_a_suppressed_table(fresh, model, page):
    subprocess.run([sys.executable, "-m", "heartwood.example", fresh.project], check=True)
    fresh.setup(model.url, data=None)
    visit(fresh, page)
    question, panel = (
        page.get_by_role("region", name="These look like data"),
        page.locator("#panel"),
    )
    expect(question).to_contain_text("8 tables in data/")
    assert axe(page) == []
    button(question, "Keep them from the model").click()
    panel.get_by_text("condition_occurrence.csv", exact=True).click()
    panel.get_by_label("Keep the levels of condition_concept_id").check()
    expect(panel.locator(".real", has_text="201826").first).to_be_visible()
    assert axe(page) == []
    button(panel, "Declare it controlled").click()
    expect(facts(page)).to_contain_text("Real data hidden")

    model.script(
        call(editor("create", "count.py", file_text=SCRIPT), data_run("python3 count.py")),
        say("One condition is too rare to show."),
    )
    conversation = page.locator("#conversation")
    expect(question).to_have_count(0)
    send(page, "How many people have each condition?")
    expect(review(page)).to_contain_text("Run on the real data")
    expect(review(page)).to_contain_text("Only you see the output")
    expect(review(page)).to_contain_text("count.py has not run on the real data before")
    review(page).get_by_role("button", name="Allow").click()

    table = conversation.get_by_role("region", name="conditions.csv")
    expect(table.locator("ins", has_text="Cystic fibrosis")).to_be_visible()
    expect(table).to_contain_text("a small count")
    expect(table.get_by_role("row").filter(has=page.locator("mark"))).to_contain_text(
        "Cystic fibrosis"
    )
    small = table.locator("mark").inner_text()
    assert axe(page) == []
    table.get_by_label("as it is, despite").check()
    expect(copy := table.get_by_label("Release the suppressed copy")).not_to_be_checked()
    copy.check()
    button(conversation, RELEASE).click()
    expect(replies(page).last).to_contain_text("too rare to show")
    assert "Cystic fibrosis,suppressed" in model.requests[-1].messages[-1]["content"]
    assert (len(model.requests), table.count()) == (2, 0)
    assert f"fibrosis,{small}".encode() not in b"".join(request.raw for request in model.requests)
    released = dict(csv.reader((fresh.project / "released/conditions.csv").open()))
    assert all(int(count) > 20 for count in released.values() if count.isdigit())

    button(open_tab(page, "Data"), "What the model saw").click()
    button(panel, "Request 2").click()
    expect(panel.locator("mark[data-source=released]", has_text="Cystic")).to_be_visible()
    assert axe(page) == []
    button(panel, "All requests").click()
    panel.get_by_label("Look for").fill("cystic")
    button(panel, "Search").click()
    expect(panel.get_by_role("listitem")).to_have_count(1)


def test_files_are_opened_closed_and_keyed_in_the_page(fresh, model, page):
    fresh.setup(model.url, data=None)
    write(fresh, "codes/list.txt", "E11")
    write(fresh, "t.csv", "Jane Ng,gout,90+\nAl Oz,gout?,54\n")
    visit(fresh, page)
    question, dialog = page.locator(".question"), page.get_by_role("dialog")
    question.get_by_role("button", name="Let it read them: 1 other file").click()
    button(dialog, "Let it read them").click()
    expect(facts(page)).to_contain_text("the files that you opened")
    expect(question.get_by_role("listitem")).to_have_count(1)

    button(question, "Keep them from the model").click()
    panel = page.locator("#panel")
    button(panel, "These are column names").click()
    panel.get_by_label("The participant column").select_option("Jane Ng")
    expect(panel).to_contain_text("participant: Jane Ng")
    button(panel, "Declare it controlled").click()
    expect(page.locator("#conversation")).to_be_visible()
    open_tab(page, "Data").get_by_role("button", name="Close codes/list.txt").click()
    button(dialog, "Hold it").click()
    expect(facts(page)).to_contain_text("Model sees no data files")
    assert fresh.json("data", "list")["closed"] == ["codes/list.txt"]


def test_an_output_in_utf_16_is_shown_and_one_that_is_not_text_says_so(heartwood, page):
    declare(heartwood)
    table = "echo 'clinic,n\nZürich,70' | iconv -f UTF-8 -t UTF-16 > t.csv"
    on_real_data(heartwood, f"cd $HEARTWOOD_OUTPUT; {table}; head -c 9 /dev/zero > z.bin")
    visit(heartwood, page)
    panel = open_tab(page, "Data")
    button(panel, "Review").click()
    text, binary = (panel.get_by_role("region", name=name) for name in ("t.csv", "z.bin"))
    expect(text.get_by_role("cell", name="Zürich")).to_be_visible()
    expect(text).not_to_contain_text("Not all of it")
    expect(binary).to_contain_text("Not all of it")


def test_what_was_not_understood_is_marked_and_can_be_corrected_or_confirmed(heartwood, page):
    declare(heartwood)
    on_real_data(heartwood, "echo 'site,zz\nEast,4.25\nWest,9.75' > $HEARTWOOD_OUTPUT/t.csv")
    visit(heartwood, page)
    panel, dialog = open_tab(page, "Data"), page.get_by_role("dialog")
    button(panel, "Review").click()
    table = panel.get_by_role("region", name="t.csv")
    expect(table.locator("mark")).to_have_text(["4.25", "9.75"])
    expect(table.locator(".badge.caution")).to_have_text("Unexamined")
    assert axe(page) == []

    button(table, "unknown").first.click()
    dialog.get_by_label("It is a").select_option("estimate")
    assert axe(page) == []
    button(dialog, "Check again").click()
    expect(table.locator(".badge")).to_have_text("Clear")
    button(table, "Take them back").click()
    expect(table.locator(".badge")).to_have_text("Unexamined")
    button(panel, RELEASE).click()
    assert not (heartwood.project / "released").exists()
    table.get_by_label("I have looked").check()
    button(panel, RELEASE).click()
    expect(table).to_contain_text("released/t.csv")


def test_another_rule_than_the_project_s_is_no_way_round_a_reason(heartwood, page):
    declare(heartwood)
    heartwood.run("data", "rule", "all-of-us")
    on_real_data(heartwood, "echo 'site,n\nEast,14' > $HEARTWOOD_OUTPUT/t.csv")
    visit(heartwood, page)
    panel = open_tab(page, "Data")
    button(panel, "Review").click()
    expect(panel).to_contain_text("1 finding")
    button(panel, "CMS").click()
    expect(panel.locator(".badge")).to_have_text("Clear")
    button(panel, RELEASE).click()
    expect(panel).to_contain_text("under the rule all-of-us")
    panel.get_by_label("Why is it safe").fill("These are claims")
    button(panel, RELEASE).click()
    expect(panel).to_contain_text("released/t.csv")


def test_outputs_stay_text_and_each_step_with_no_way_back_asks_first(heartwood, page):
    declare(heartwood)
    markup = "<img src=x onerror=alert(1)>"
    picture = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    on_real_data(
        heartwood, f"cd $HEARTWOOD_OUTPUT; echo '{picture}' > a.svg; echo 'g,n\n{markup},7' > t.csv"
    )
    visit(heartwood, page)
    panel, dialog = open_tab(page, "Data"), page.get_by_role("dialog")
    assert axe(page) == []
    button(panel, "Review").click()
    assert has_loaded(panel.get_by_role("img"))
    expect(panel.get_by_role("cell", name=markup).first).to_be_visible()
    panel.get_by_label("least count").fill("5")
    button(panel, "Check").click()
    expect(panel.locator("mark")).to_have_count(0)
    button(panel, "CMS").click()
    panel.get_by_label("as it is, despite").check()
    button(panel, RELEASE).click()
    expect(panel).to_contain_text("HW-DATA-010")
    panel.get_by_label("Why is it safe").fill(markup)
    button(panel, RELEASE).click()
    expect(panel).to_contain_text("released/t.csv")
    assert heartwood.json("why", "released/t.csv")["release"]["reason"] == markup

    button(panel, "Back to Data").click()
    panel.get_by_label("A command to run").fill("wc -l < data/person.csv")
    button(panel, "Run").click()
    expect(panel.get_by_role("region", name="printed.txt")).to_contain_text("138")
    button(panel, "Back to Data").click()
    button(panel, "Approve it for the real data…").click()
    expect(dialog).to_contain_text("cannot be taken back")
    button(dialog, "Approve").click()
    expect(facts(page)).to_contain_text("Real data readable")
    button(panel, "Take the approval back").click()
    expect(facts(page)).to_contain_text("Real data hidden")


PLOT = """\
import os, pathlib
rows = len(pathlib.Path(os.environ["HEARTWOOD_DATA"], "data/person.csv").read_text().splitlines())
bar = f'<rect x="60" y="40" width="{rows // 4}" height="160" fill="teal"/>'
svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="480" height="240">{bar}</svg>'
pathlib.Path("bar.svg").write_text(svg)
print(rows)
"""


def test_one_review_of_the_dictionary_and_marks_on_what_is_invented(fresh, model, page):
    subprocess.run([sys.executable, "-m", "heartwood.example", fresh.project], check=True)
    fresh.setup(model.url, data=None)
    visit(fresh, page)
    panel = page.locator("#panel")
    button(page.locator(".question"), "Keep them from the model").click()
    panel.get_by_role("checkbox", name="concept.csv", exact=True).check()
    expect(panel).to_contain_text("The model will read these as they are: concept.csv")
    button(panel, "Keep all of it").click()
    diabetes = panel.get_by_role("checkbox", name="201826").first
    diabetes.uncheck()
    expect(panel.locator("form[data-is-changed]")).to_have_count(0)
    expect(diabetes).not_to_be_checked()
    assert axe(page) == []
    button(panel, "Declare it controlled").click()
    expect(facts(page)).to_contain_text("only reference files")
    conditions = rows(stand_in(fresh, "condition_occurrence.csv", "data"))
    codes = {row["condition_concept_id"] for row in conditions}
    assert ("201826" in codes, "320128" in codes) == (False, True)
    assert b"Cystic fibrosis" in stand_in(fresh, "concept.csv", "data")

    plot = editor("create", "plot.py", file_text=PLOT), terminal("python3 plot.py")
    model.script(call(*plot), say("Drawn."))
    send(page, "Draw it.")
    review(page).get_by_role("button", name="Allow").click()
    conversation = page.locator("#conversation")
    expect(conversation.locator(".badge", has_text="Invented data")).to_have_count(1)
    expect(conversation.locator("figure .invented img")).to_be_visible()
    for name, marks in [("plot.py", 0), ("bar.svg", 1)]:
        open_tab(page, "Files")
        button(panel, name).click()
        expect(panel.get_by_role("navigation", name="Path")).to_contain_text(name)
        expect(panel.get_by_text("made from invented data")).to_have_count(marks)
        button(panel, "Project").click()

    with (fresh.project / "data/concept.csv").open("a") as concepts:
        concepts.write("\n")
    expect(open_tab(page, "Data")).to_contain_text("Hidden again")
    panel.get_by_role("button", name="Make again").click()
    expect(diabetes).not_to_be_checked()
    expect(panel.get_by_role("checkbox", name="320128").first).to_be_checked()
    expect(panel.get_by_role("checkbox", name="concept.csv", exact=True)).not_to_be_checked()


def test_a_deleted_release_is_put_back_in_the_page(heartwood, page):
    declare(heartwood)
    run = on_real_data(heartwood, "echo Counted")
    heartwood.run("data", "release", run["id"], "--sha256", run["outputs"][0]["sha256"])
    (file := heartwood.project / "released/printed.txt").unlink()
    visit(heartwood, page)
    panel = open_tab(page, "Data")
    button(panel, "Put back released/printed.txt").click()
    expect(panel).not_to_contain_text("have been deleted")
    assert file.read_text() == "Counted\n"


@pytest.mark.timeout(600)
def test_a_job_s_notebook_picture_and_pdf_are_shown_and_declined_with_a_note(
    heartwood, model, page
):
    put_on_path(heartwood, research_bin())
    declare(heartwood)
    code = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\n"
    code += "plt.savefig('a.png'); plt.savefig('a.pdf')"
    notebook = ("notebook", {"command": "create", "path": "a.ipynb", "source": code})
    model.script(call(notebook, data_run("a.ipynb", job=True)), say("I will."))
    visit(heartwood, page)
    send(page, "Draw it.")
    review(page).get_by_role("button", name="Allow").click()
    card = page.locator("#outputs")
    assert has_loaded(card.get_by_role("img", name="The picture a.png"))
    expect(card.get_by_role("region", name="a.ipynb").locator(".source")).to_contain_text(
        "plt.plot"
    )
    assert has_loaded(card.get_by_role("img", name="the cell above"))
    assert axe(page) == []
    button(card, "Show the PDF").click()
    expect(card.get_by_title("a.pdf")).to_be_visible()
    card.get_by_label("A note for the agent").fill("Use bars.")
    button(card, "Decline").click()
    expect(replies(page).last).to_contain_text("I will.")
    assert model.requests[-1].messages[-1]["content"].endswith("Use bars.")
    assert not (heartwood.project / "released").exists()
