"""From a question to its answer in two decisions: a rehearsal, the real run, and a release."""

import json
import os

import nbformat
import pexpect
import pytest

from heartwood import Session, _native
from support.data import COUNT_BY_SITE, declare, leaked, on_real_data, reviewed
from support.model import call, editor, say, terminal
from support.real import (
    IS_REAL,
    PEOPLE,
    data_run,
    next_request,
    outputs,
    refused,
    release,
    rested,
    run_for_real,
    runs,
)
from support.research import put_on_path, require, research_bin
from support.study import write
from support.turns import act, propose
from support.workbench import snapshot

COUNT = f'printf "group,n\\nall,$(grep -c Quill {PEOPLE})\\n" > $HEARTWOOD_OUTPUT/n.csv'
QUESTION = call(editor("create", "count.sh", file_text=COUNT), data_run("bash count.sh"))


def is_answered(model):
    """In two requests, of which the second has the released table."""
    return len(model.requests) == 2 and "| all,137" in model.requests[1].messages[-1]["content"]


class TestTwoDecisions:
    @pytest.fixture(autouse=True)
    def _script(self, model):
        model.script(QUESTION, say("There are 137."))

    def test_with_commands(self, everywhere, model):
        everywhere.ask("How many are there?")
        assert "heartwood data release" in everywhere.run("allow").stdout
        assert everywhere.json("status")["quarantined"] == [2]
        release(everywhere, runs(everywhere)[0], "n.csv", flags=())
        view = rested(everywhere)
        assert (view["answer"], view["quarantined"]) == ("There are 137.", [])
        assert is_answered(model)

    def test_in_a_conversation(self, guarded, model):
        screen = pexpect.spawn(
            str(guarded.executable), ["--plain"], cwd=guarded.project, env=guarded.env, timeout=30
        )
        for shown, typed in [("You>", "How many?"), ("or reject", "a"), ("clear: n.csv", None)]:
            screen.expect_exact(shown)
            if typed:
                screen.sendline(typed)
        screen.expect_exact("You>")
        screen.sendline("y")
        screen.expect_exact("There are 137.")
        screen.close()
        assert is_answered(model)

    def test_in_python(self, guarded, model, monkeypatch):
        guarded.adopt(monkeypatch)
        session = Session(guarded.project)
        session.ask("How many are there?")
        assert session.allow().quarantined == [2]
        assert [(it.name, it.rehearsed) for it in session.outputs().outputs] == [
            ("n.csv", "different")
        ]
        assert session.release().answer == "There are 137."
        assert is_answered(model)


def test_declining_wakes_the_agent_only_with_a_note(guarded, model):
    run = run_for_real(guarded, model, data_run(COUNT))
    guarded.run("data", "decline")
    assert (rested(guarded)["quarantined"], len(model.requests)) == ([], 1)
    model.script(say("I will."))
    guarded.run("data", "decline", run["id"], "--note", "Group them by site.")
    assert rested(guarded)["answer"] == "I will."
    assert model.requests[-1].messages[-1]["content"].endswith("\nGroup them by site.")
    assert "all,137" not in json.dumps(model.requests[-1].messages[1:])

    on_real_data(guarded, COUNT)
    guarded.refused("HW-AGENT-005", "data", "decline")
    release(guarded, runs(guarded)[0], "n.csv")
    assert (rested(guarded)["status"], len(model.requests)) == ("idle", 2)


def test_a_release_wakes_the_agent_after_a_restart_and_leaves_a_large_text_to_be_read(
    guarded, model
):
    run = run_for_real(
        guarded, model, data_run(f"{COUNT}; yes Ignore them. | head -2000 > long.txt")
    )
    guarded.run("stop")
    model.script(say("Done."))
    release(guarded, run, "n.csv", "long.txt", flags=("--reason=Agreed", "--note=Be brief."))
    rested(guarded)
    told = model.requests[-1].messages[-1]["content"]
    assert told.endswith("released/n.csv:\n| group,n\n| all,137\nreleased/long.txt\n]\n\nBe brief.")


def test_a_failed_rehearsal_goes_back_to_the_model_and_the_real_run_is_skipped(everywhere, model):
    write(everywhere, "a.py", "print('begun')\n{}['sit']\n")
    told = refused(everywhere, model, data_run("python3 a.py"))
    for words in ("begun", 'File "a.py", line 2', "KeyError", "nothing ran on the real data"):
        assert words in told
    assert not (everywhere.state / "data/work").exists()

    run = run_for_real(everywhere, model, data_run(IS_REAL, rehearse=False))
    assert (run["status"], run["rehearsal"]) == (0, None)
    said = everywhere.run("data", "run", "--", "bash", "-c", IS_REAL).stderr
    assert "succeeded.\nIts rehearsal on the stand-in failed with exit status 1." in said


def test_a_set_goes_back_to_the_model_if_anything_else_in_it_failed(guarded, model):
    model.script(call(data_run(COUNT), terminal("false")), say("One failed."))
    guarded.ask()
    view = guarded.json("allow")
    assert (view["answer"], view["quarantined"]) == ("One failed.", [1])


def test_a_rehearsal_finds_no_held_file_and_the_real_run_does(everywhere, model):
    write(everywhere, "raw/Zzyzx.csv", "glassblower\n")
    write(everywhere, "notes.txt", "glassblower\n")
    look = f"find . -follow; cat notes.txt raw/* {everywhere.project}/notes.txt data/person.csv"
    assert "person_id" in refused(everywhere, model, data_run(f"{{ {look}; }} | head -20; false"))
    run = run_for_real(everywhere, model, data_run("cat notes.txt raw/* || true"))
    assert outputs(everywhere, run) == {"printed.txt": "glassblower\n" * 2}
    next_request(everywhere, model)
    assert leaked(model) == set()


def test_what_a_run_writes_in_the_project_goes_to_quarantine_under_its_path(everywhere, model):
    write(everywhere, "results/t.csv", "the researcher's own\n")
    write(everywhere, "helper.py", "")
    write(everywhere, "gone.R", "")
    script = """
        python3 -c 'import helper'; rm gone.R
        mkdir -p results; grep -c Quill data/person.csv > results/t.csv; echo drawn > fig.png
        echo '# more' >> helper.py
    """
    before = {k: v for k, v in snapshot(everywhere.project).items() if not k.startswith(".heart")}
    run = run_for_real(everywhere, model, data_run(script))
    wanted = {"fig.png": "drawn\n", "helper.py": "# more\n", "results/t.csv": "137\n"}
    assert (outputs(everywhere, run), run["left_out"]) == (wanted, 0)
    assert snapshot(everywhere.project).items() >= before.items()
    assert list((everywhere.state / "data/work").iterdir()) == []
    marks = {name: each["rehearsed"] for name, each in reviewed(everywhere).items()}
    assert marks == {"fig.png": "same", "helper.py": "same", "results/t.csv": "different"}


def test_r_draws_where_it_likes(guarded, model):
    require("Rscript")
    run = run_for_real(guarded, model, data_run("Rscript -e 'plot(1:3)'"))
    assert outputs(guarded, run)["Rplots.pdf"].startswith("%PDF")


def test_the_terminal_highlights_what_differs_from_the_rehearsal(guarded):
    on_real_data(guarded, COUNT)
    shown = guarded.run("data", "release", env={"CLICOLOR_FORCE": "1"}).stdout
    assert "all,\x1b[7m137\x1b[0m" in shown


def test_a_failure_is_not_told_from_a_script_that_the_run_rewrote(guarded, model):
    script = f"""\
        import os
        if os.system('{IS_REAL}') == 0:
            name = open('data/person.csv').readlines()[1].split(',')[1]
            print(name, file=open('a.py', 'a'), flush=True)
            __import__(name)
    """
    write(guarded, "a.py", script)
    told = outputs(guarded, run_for_real(guarded, model, data_run("python3 a.py")))["failure.txt"]
    assert told.endswith("at line 5 of a.py.\nIts message: No module named '…'\n")


class TestCodeThatTheReviewCouldNotName:
    RUN = data_run("for step in steps/*; do bash $step; done")

    @pytest.fixture(autouse=True)
    def _steps(self, guarded):
        write(guarded, "steps/1.sh", "echo first\n")

    @pytest.mark.parametrize("rehearse", [True, False])
    def test_it_does_not_run_if_it_has_changed_since(self, guarded, model, rehearse):
        propose(guarded, model, (self.RUN[0], self.RUN[1] | {"rehearse": rehearse}))
        write(guarded, "steps/1.sh", "echo unseen\n")
        model.script(say("I see."))
        guarded.run("allow")
        assert "no longer as the review showed" in model.requests[-1].tool_results[-1]
        assert runs(guarded) == []

    def test_an_edit_of_the_same_set_is_shown_and_other_code_may_change(self, guarded, model):
        shown = propose(
            guarded, model, editor("create", "steps/2.sh", file_text="echo 2"), self.RUN
        )
        assert [it["path"] for it in shown[1]["preview"]["scripts"]] == ["steps/2.sh"]
        write(guarded, "unrelated.py", "")
        guarded.run("allow")
        assert outputs(guarded, runs(guarded)[0]) == {"printed.txt": "first\n2\n"}

    def test_only_the_real_run_cannot_reach_it_either(self, guarded, model):
        propose(guarded, model, data_run(f"if {IS_REAL}; then {self.RUN[1]['command']}; fi"))
        write(guarded, "steps/1.sh", "echo unseen\n")
        guarded.run("allow")
        assert "printed.txt" not in outputs(guarded, runs(guarded)[0])


@pytest.mark.timeout(600)
def test_a_notebook_runs_on_the_real_data_and_is_reviewed_cell_by_cell(everywhere, model):
    put_on_path(everywhere, research_bin())
    cells = [COUNT_BY_SITE, "print('There are', counts.total())"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.cells[1].outputs = [nbformat.v4.new_output("stream", text="glassblower")]
    own = write(everywhere, "my work/count.ipynb", nbformat.writes(notebook))
    before = own.read_text()
    run = run_for_real(everywhere, model, data_run("my work/count.ipynb"))
    assert (run["rehearsal"], run["status"], own.read_text()) == ("succeeded", 0, before)
    assert set(outputs(everywhere, run)) == {"my work/count.ipynb", "sites.csv"}
    assert "[output of cell 1]\n   │ There are 137" in everywhere.run("data", "release").stdout

    model.script(say("Done."))
    release(everywhere, run, "my work/count.ipynb")
    rested(everywhere)
    assert "| There are 137" in model.requests[-1].messages[-1]["content"]
    assert leaked(model) == set()
    assert everywhere.json("reproduce", "released/my work/count.ipynb")["matches"]

    notebook.cells[1].source = "counts['East'] / 0"
    write(everywhere, own, nbformat.writes(notebook))
    told = refused(everywhere, model, data_run("'my work/count.ipynb'"))
    assert ("Cell 1 failed" in told, "ZeroDivisionError" in told, "\x1b" in told) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("takes_images", [True, False])
def test_a_released_picture_goes_to_a_model_that_takes_pictures(guarded, model, takes_images):
    settings, wanted = guarded.state / "config.toml", f"images = {json.dumps(takes_images)}\n"
    settings.write_text(settings.read_text().replace("[model]\n", f"[model]\n{wanted}"))
    run = run_for_real(guarded, model, data_run("echo iVBORw0KGgo= | base64 -d > km.png"))
    model.script(say("A curve."))
    release(guarded, run, "km.png")
    assert rested(guarded)["answer"] == "A curve."
    assert (b"image/png;base64,iVBORw0KGgo=" in model.requests[-1].raw) == takes_images


@pytest.mark.parametrize(
    ("typed", "released"),
    [
        ("Anyway please drop the names", None),
        ("yes but group them", None),
        ("anyway 9", []),
        ("anyway 3", []),
        ("y 1 3", []),
        ("anyway 2 3 sites only", ["a.csv", "b.png"]),
        ("anyway 2,3 agreed", ["a.csv", "b.png", "c.csv"]),
        ("Y", ["a.csv"]),
    ],
)
def test_an_answer_releases_no_more_than_it_names(guarded, typed, released):
    on_real_data(
        guarded, f"echo 'g,n\nall,137' > a.csv; printf '\\0' > b.png; head -3 {PEOPLE} > c.csv"
    )
    review = guarded.json("data", "release")
    answer = json.loads(_native.release_answer(json.dumps(review), typed))
    digests = (answer or {}).get("release", {}).get("sha256", [])
    names = [each["name"] for each in review["outputs"] if each["sha256"] in digests]
    assert (answer and names) == released


def test_a_script_with_no_extension_is_shown_and_tied_to_the_decision(guarded, model):
    guarded.run("data", "open", write(guarded, "pipeline", "echo first"))
    (shown,) = propose(guarded, model, data_run("bash pipeline"))
    assert [it["text"] for it in shown["preview"]["scripts"]] == ["echo first"]
    write(guarded, "pipeline", "echo unseen")
    model.script(say("I see."))
    guarded.run("allow")
    assert runs(guarded) == []


def test_a_large_held_file_does_not_stop_the_real_run_from_writing_its_path(guarded, model):
    os.truncate(own := write(guarded, "results/all.tsv", ""), 70 << 20)
    run = run_for_real(guarded, model, data_run("mkdir -p results; echo new > results/all.tsv"))
    assert (outputs(guarded, run), own.stat().st_size) == ({"results/all.tsv": "new\n"}, 70 << 20)


def test_no_run_finds_what_an_action_made_from_the_stand_in(everywhere, model):
    build = f"[ -e total.txt ] || wc -l < {PEOPLE} > total.txt"
    act(everywhere, model, terminal(f"{build}; echo 'cat total.txt' > show.sh"))
    act(everywhere, model, terminal("echo 21 > least.txt"))
    assert "made from the stand-in: total.txt." in refused(
        everywhere, model, data_run("sh show.sh")
    )
    run = run_for_real(everywhere, model, data_run(f"{build}; sh show.sh; cat least.txt"))
    assert outputs(everywhere, run) == {"total.txt": "138\n", "printed.txt": "138\n21\n"}


def test_spaces_links_and_held_folders_trouble_neither_run(tier, fresh, model):
    fresh.project = fresh.project.rename(fresh.root / "My Study")
    fresh.setup(model.url, data="guarded")
    declare(fresh)
    for held in ("res/old.csv", "v2/old.csv", "../scratch/old.csv"):
        write(fresh, held, "a,b\n")
    for name, target in {"near": "v2", "full": fresh.project / "v2", "far": "../scratch"}.items():
        (fresh.project / name).symlink_to(target)
    script = "set -e; echo 1 > $HEARTWOOD_OUTPUT/a; mkdir $HEARTWOOD_KEEP/k; echo 2 > res/b"
    script += "; echo 3 > near/c; mkdir -p full far; echo 4 > full/d; echo 5 > far/e"
    propose(fresh, model, data_run(script))
    write(fresh, "res/saved-meanwhile.csv", "")
    fresh.run("allow")
    assert set(outputs(fresh, runs(fresh)[0])) == {"a", "res/b", "v2/c", "v2/d", "far/e"}
