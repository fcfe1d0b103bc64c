"""`Session.data`, undo and provenance: in a script, and in a kernel, where a person decides."""

import os

import nbclient
import nbformat
import pytest

import heartwood as api
from support.data import COUNT_BY_SITE, cohort, declare, on_real_data
from support.model import terminal
from support.study import write
from support.turns import act

pytestmark = pytest.mark.timeout(300)

SUPPRESSED = b"site,n\nWest,90\nEast,suppressed\nNorth,suppressed\nTotal,137\n"
LOAD = "import heartwood\nsession = heartwood.Session()\ndata = session.data"


@pytest.fixture
def study(fresh, model):
    fresh.setup(model.url, data=None)
    for name, text in [("data/person.csv", cohort()), ("a.txt", "A"), ("count.py", COUNT_BY_SITE)]:
        write(fresh, name, text)
    return fresh


@pytest.fixture
def session(study, monkeypatch):
    study.adopt(monkeypatch)
    return api.Session(study.project)


def refused(code, call, *arguments, **options):
    with pytest.raises(api.HeartwoodError, match=code):
        call(*arguments, **options)


def run_all(workbench, *sources):
    """Returns the outputs of each cell as text."""
    cells = [nbformat.v4.new_code_cell(source) for source in (LOAD, *sources)]
    document, place = nbformat.v4.new_notebook(cells=cells), {"path": workbench.project}
    nbclient.NotebookClient(
        document, kernel_name="python3", allow_errors=True, resources={"metadata": place}
    ).execute(env=workbench.env)
    return [str(cell.outputs) for cell in document.cells[1:]]


def test_held_files_are_opened_closed_and_kept(session, study):
    data = session.data
    assert sorted(data.list().held) == ["a.txt", "data/person.csv"]
    assert data.open(study.project / "a.txt").open == ["a.txt"]
    closed = data.close("a.txt")
    assert (closed.closed, closed.withdrew) == (["a.txt"], True)
    assert data.keep(closed.held_groups[0]).held_groups[0].is_kept
    refused("HW-DATA-009", data.open, "missing")
    refused("HW-DATA-009", data.close)


def test_data_is_declared_with_the_stand_in_that_was_shown(session, study):
    data = session.data
    plain, with_sites = (data.preview("cohort", "data", keep_levels=it) for it in ((), "site"))
    assert ("Zzyzx" in repr(plain), "real: Zzyzx-East" in repr(with_sites)) == (False, True)
    assert data.list().datasets == {}
    assert data.add(plain).datasets == {"cohort": "data"}
    refused("HW-DATA-004", data.add, plain)
    refused("HW-USAGE-001", data.add, "cohort")
    refused("HW-DATA-001", data.preview, "cohort", "data", participants="missing")
    os.link(study.project / "data/person.csv", study.root / "link.csv")
    assert data.list().problem.code == "HW-DATA-002"
    assert data.remove("cohort").datasets == {}
    refused("HW-DATA-004", data.remove, "cohort")


def test_a_preview_says_that_an_approved_model_reads_the_real_data(session, study):
    assert "approved" not in repr(session.data.preview("cohort", "data"))
    study.run("data", "approve-route", "--yes")
    assert "will read the real data" in repr(session.data.preview("cohort", "data"))


def test_only_the_output_that_was_chosen_leaves_the_quarantine(session, study):
    data, printed = session.data, []
    refused("HW-DATA-004", data.run, "true")
    refused("HW-DATA-004", data.review)
    data.add("cohort", "data")
    script = "python3 count.py; mkfifo $HEARTWOOD_OUTPUT/pipe; echo Counted"
    run = data.run("bash", "-c", script, on_output=printed.append)
    assert (run.status, run.left_out, b"".join(printed)) == (0, 1, b"Counted\n")
    review = data.review(run)
    (table,) = (each for each in review.outputs if each.name == "sites.csv")
    assert [finding.kind for finding in table.findings] == ["small-count"]
    assert not any(each.findings for each in data.review(rule=5).outputs)
    assert b"North,7" in data.read(review, "sites.csv")
    for call in (data.read, data.release):
        refused("HW-DATA-006", call, review, "0" * 64)
    refused("HW-DATA-010", data.release, review, table)
    assert not (study.project / "released").exists()

    released = data.release(review, table.suppressed)
    assert (study.project / released.path).read_bytes() == SUPPRESSED
    assert session.why(released.path).steps[0].controlled_data == "real"
    assert session.reproduce(released.path).matches
    assert data.discard(run).runs == []
    refused("HW-DATA-004", data.discard, run)


def test_the_rule_is_chosen_and_a_role_corrected(session, study):
    data = session.data
    data.add("cohort", "data")
    assert (data.rule(), data.rule(5), data.rule()) == ("all-of-us", "5", "5")
    review = data.review(data.run("printf", "site,zz\nEast,4.25\nWest,9.75\n"))
    (before,), (after,) = review.outputs, data.correct(review, "printed.txt", 2, "estimate").outputs
    assert (review.rule, before.verdict, after.verdict) == ("5", "unexamined", "clear")
    assert before.unexamined[0] in repr(review)


def test_what_an_action_made_is_explained_reproduced_and_undone(session, study, model):
    refused("HW-UNDO-002", session.undo_plan)
    act(study, model, terminal("echo 1 > a.md; echo 2 > b.md"))
    (study.root / "link").symlink_to(study.project)
    assert [change.path for change in session.changes()] == ["a.md", "b.md"]
    assert "+1" in session.changes(study.root / "link/a.md")[0].diff
    assert session.why("a.md").steps[0].command.startswith("echo 1")
    assert session.reproduce("a.md").matches
    refused("HW-PROVENANCE-001", session.why, "count.py")

    write(study, "b.md", "Mine")
    assert [file.step for file in session.undo_plan().files] == ["remove", "edited"]
    refused("HW-AGENT-005", session.undo, "set-000000000000")
    refused("HW-UNDO-003", session.undo)
    session.undo(skip_edited=True)
    assert [file.name for file in study.project.glob("*.md")] == ["b.md"]

    act(study, model, terminal("echo 1 > c.md"))
    write(study, "c.md", "Mine")
    refused("HW-UNDO-003", session.undo)
    session.undo(pass_over=True)
    assert (session.changes(), (study.project / "c.md").read_text()) == ([], "Mine")


@pytest.fixture
def decisions(study, model):
    """Cells that each decide something, by a word that they show first."""
    declare(study)
    write(study, "more/visits.csv", "mrn,age\n4471023,54\n")
    on_real_data(study, "python3 count.py")
    act(study, model, terminal("echo 1 > made.md"))
    return {
        "made.md": "session.undo()",
        "visits.csv": "data.keep(next(it for it in data.list().held_groups if it.datasets))",
        "cannot be taken back": "data.open('a.txt')",
        "mrn": "data.add('more', 'more')",
        "a small count": "r = data.review(); data.release(r, 'sites.csv', 'Agreed')",
        "sites.csv": "data.correct(r, 'sites.csv', 2, 'setting')",
        "cms": "data.rule('cms')",
        "run-": "data.discard(r.run)",
        "its stand-in goes": "data.remove('cohort')",
    }


def test_run_all_decides_nothing_and_typed_ids_do(study, decisions):
    before = study.json("data", "list")
    outputs = run_all(study, *decisions.values())
    for shown, output in zip(decisions, outputs, strict=True):
        assert shown in output.partition("'error'")[0]
        assert "HW-USAGE-002" in output
    assert study.json("data", "list") == before
    assert (study.project / "made.md").exists()

    (run,) = before["runs"]
    digest = run["outputs"][0]["sha256"]
    outputs = run_all(
        study,
        f"data.release(data.review(), {digest!r})",
        f"data.release(data.review({run['id']!r}), {digest!r}, 'Agreed')",
        f"data.discard({run['id']!r})",
    )
    assert ["HW-USAGE-002" in each for each in outputs] == [True, False, False]
    assert [file.name for file in (study.project / "released").iterdir()] == ["sites.csv"]
    assert study.json("data", "list")["runs"] == []


def test_in_a_kernel_only_yes_decides(study, decisions):
    no, yes = (f"heartwood._kernel.input = lambda _: {typed!r}" for typed in ("", "y"))
    outputs = run_all(study, no, "data.open('a.txt')", yes, *decisions.values())
    assert "HW-USAGE-002" in outputs[1]
    assert "'error'" not in str(outputs[2:])
    data = study.json("data", "list")
    assert (data["open"], data["runs"]) == (["a.txt"], [])
    assert [each["name"] for each in data["datasets"]] == ["more"]
    assert not (study.project / "made.md").exists()
