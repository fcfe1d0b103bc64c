"""A record whose end has gone: cut, restored from a backup, or left behind in a move."""

import json
import shutil

import pytest

from support.model import say
from support.records import events, project_file, session_file, sql, stored
from support.workbench import snapshot

LOST = "HW-AUDIT-005"
CUT = "DELETE FROM journal WHERE sequence = (SELECT max(sequence) FROM journal)"


def lost(heartwood, *arguments, **options):
    return heartwood.refused(LOST, "audit", "verify", *arguments, status=65, **options)["message"]


def accepted(state):
    found = events(project_file(state), "loss-accepted")
    return [(event["chain"], event["noted"], event["found"]) for event in found]


def talk(heartwood, model, *arguments, **options):
    model.script(say("Yes."))
    assert heartwood.ask("Go on.", *arguments, **options)["answer"] == "Yes."
    heartwood.run("stop", **options)


def test_a_cut_end_stops_everything_until_it_is_accepted_on_the_record(heartwood, model, record):
    count = len(stored(record))
    assert heartwood.json("audit", "verify")["sessions"][0]["end_checked"]
    sql(record, CUT)
    assert f"from entry {count - 1} on" in lost(heartwood)
    assert "changed in place" in lost(heartwood)
    for command in (["audit", "export"], ["replay"], ["--prompt", "Go."]):
        heartwood.refused(LOST, *command, status=65)
    assert LOST in heartwood.run("doctor", status=None).stdout
    heartwood.refused(LOST, "sessions", "delete", "--yes", status=65)
    heartwood.refused("HW-USAGE-002", "audit", "accept-loss")
    assert len(stored(record)) == count - 1

    heartwood.run("audit", "accept-loss", typed="y\n")
    assert accepted(heartwood.state) == [("session-main", count, count - 1)]
    assert heartwood.json("audit", "verify")["sessions"][0]["end_checked"]
    for command in ("verify", "report"):
        assert "Entries were LOST earlier" in heartwood.run("audit", command).stdout
    talk(heartwood, model)
    assert heartwood.json("audit", "accept-loss") == {"accepted": []}
    sql(record, CUT)
    lost(heartwood)


def test_an_end_that_is_cut_under_a_running_service_shows(heartwood, model, record):
    model.script(say("Yes."))
    heartwood.ask()
    sql(record, CUT)
    heartwood.refused(LOST, "--prompt", "Go.", status=65)
    lost(heartwood)
    heartwood.run("audit", "accept-loss", "--yes")
    talk(heartwood, model)


def test_a_cut_in_another_session_shows_unless_one_is_named(heartwood, model, record):
    talk(heartwood, model, "--session-id", "other")
    sql(session_file(heartwood.state, "other"), CUT)
    assert "session other" in lost(heartwood)
    heartwood.run("audit", "verify", "--session-id", "session-main")


@pytest.mark.parametrize("how", ["cut", "removed"])
def test_the_projects_own_chain_is_guarded_alike(heartwood, model, record, how):
    own = project_file(heartwood.state)
    sql(own, CUT) if how == "cut" else own.unlink()
    assert "the project" in lost(heartwood)
    heartwood.refused(LOST, "--prompt", "Go.", status=65)
    heartwood.run("audit", "accept-loss", "--yes")
    talk(heartwood, model)
    assert [chain for chain, *_ in accepted(heartwood.state)] == ["heartwood.project"]


def test_a_session_that_is_removed_shows_and_one_that_is_deleted_is_recorded(
    heartwood, model, record
):
    for session in ("removed", "deleted"):
        talk(heartwood, model, "--session-id", session)
    head = heartwood.json("audit", "verify", "--session-id", "deleted")["sessions"][0]["head"]
    heartwood.run("sessions", "delete", "deleted", "--yes")
    assert events(project_file(heartwood.state), "session-deleted")[0]["head"] == head
    heartwood.run("audit", "verify", "--all")
    talk(heartwood, model, "--session-id", "deleted")

    shutil.rmtree(heartwood.state / "sessions/removed")
    assert "session removed is missing" in lost(heartwood)
    heartwood.refused(LOST, "--session-id", "removed", "--prompt", "Go.", status=65)
    heartwood.run("audit", "accept-loss", "--yes")
    heartwood.run("audit", "verify", "--all")


@pytest.mark.parametrize(
    "copy", [shutil.copy2, shutil.copy], ids=["keeping-times", "with-new-times"]
)
def test_a_restored_backup_is_told_from_an_edit(heartwood, model, record, copy):
    backup = shutil.copytree(heartwood.project, heartwood.root / "backup")
    talk(heartwood, model)
    newer = heartwood.project.rename(heartwood.root / "newer")
    shutil.copytree(backup, heartwood.project, copy_function=copy)
    assert "as when a backup is restored" in lost(heartwood)

    heartwood.project.rename(heartwood.root / "restored")
    newer.rename(heartwood.project)
    heartwood.run("audit", "verify")


def test_a_moved_project_takes_its_notes_along(heartwood, model, record):
    moved = heartwood.project.rename(heartwood.root / "moved")
    # Not even a new project in its old place gets in the way.
    heartwood.project.mkdir()
    heartwood.setup(model.url)
    assert heartwood.json("audit", "verify")["sessions"] == []
    result = heartwood.json("audit", "verify", cwd=moved)
    assert result["notes"][0] == f"This project was moved here from {heartwood.project}."
    assert result["sessions"][0]["end_checked"]

    heartwood.setup(model.url, cwd=moved)
    heartwood.run("stop", cwd=moved)
    assert "moved here" not in heartwood.run("audit", "verify", cwd=moved).stdout
    sql(moved / record.relative_to(heartwood.project), CUT)
    lost(heartwood, cwd=moved)


def test_a_move_hides_no_cut(heartwood, record):
    sql(record, CUT)
    lost(heartwood, cwd=heartwood.project.rename(heartwood.root / "moved"))
    heartwood.project.mkdir()


@pytest.mark.parametrize("state_id", [None, "0" * 32])
def test_nor_does_a_change_of_the_states_id(heartwood, model, record, state_id):
    sql(record, CUT)
    file = heartwood.state / "audit/state-id"
    file.write_text(state_id) if state_id else file.unlink()
    lost(heartwood)
    heartwood.setup(model.url)
    lost(heartwood)


def test_a_copy_says_what_it_cannot_show_and_goes_its_own_way(heartwood, model, record):
    copy = shutil.copytree(heartwood.project, heartwood.root / "copy")
    talk(heartwood, model)
    result = heartwood.json("audit", "verify", cwd=copy)
    assert not result["sessions"][0]["end_checked"]
    assert f"a copy of {heartwood.project}" in result["notes"][0]
    assert "would not show" in result["notes"][1]

    heartwood.setup(model.url, cwd=copy)
    talk(heartwood, model, cwd=copy)
    for project in (copy, heartwood.project):
        assert heartwood.json("audit", "verify", cwd=project)["sessions"][0]["end_checked"]
    shutil.copy(copy / record.relative_to(heartwood.project), record)
    assert "is not the one" in lost(heartwood)


def test_a_copy_that_was_set_up_is_guarded_wherever_it_is_moved(heartwood, model, record):
    copy = shutil.copytree(heartwood.project, heartwood.root / "copy")
    heartwood.setup(model.url, cwd=copy)
    heartwood.run("stop", cwd=copy)
    sql(session_file(copy / ".heartwood"), CUT)
    lost(heartwood, cwd=copy.rename(heartwood.root / "moved"))
    heartwood.run("audit", "verify")


def test_an_old_backup_takes_no_notes_from_a_project_that_was_renamed(heartwood, model, record):
    backup = shutil.copytree(heartwood.project, heartwood.root / "backup")
    talk(heartwood, model)
    renamed = heartwood.project.rename(heartwood.root / "renamed")
    heartwood.run("audit", "accept-loss", "--yes", cwd=backup)
    heartwood.run("audit", "verify", cwd=renamed)
    sql(session_file(renamed / ".heartwood"), CUT)
    lost(heartwood, cwd=renamed)


def test_a_state_that_is_removed_or_swapped_for_another_shows(heartwood, model, record):
    (other := heartwood.root / "other").mkdir()
    heartwood.setup(model.url, cwd=other)
    heartwood.run("stop", cwd=other)
    shutil.rmtree(heartwood.state)
    assert "had a record at" in heartwood.refused("HW-PROJECT-002", "audit", "verify")["message"]
    shutil.copytree(other / ".heartwood", heartwood.state)
    lost(heartwood)


def test_a_note_that_lags_is_no_fault_and_a_newer_one_is_left_alone(heartwood, model, record):
    (note,) = heartwood.home.rglob("session-main.head")
    earlier = note.read_bytes()
    talk(heartwood, model)
    note.write_bytes(earlier)
    assert heartwood.json("audit", "verify")["sessions"][0]["end_checked"]

    note.write_text(json.dumps(json.loads(earlier) | {"version": 2}))
    before = snapshot(note.parent)[note.name]
    for command in (["audit", "verify"], ["--prompt", "Go."]):
        heartwood.refused("HW-PROJECT-008", *command)
    assert note.read_bytes() == before


@pytest.mark.unprivileged
def test_nothing_is_recorded_in_a_session_whose_end_cannot_be_noted(heartwood, model):
    (folder,) = (heartwood.home / ".local/state/heartwood/heads").iterdir()
    folder.chmod(0o500)
    heartwood.refused("HW-PROJECT-001", "--prompt", "Go.", status=1)
    assert model.requests == []
    folder.chmod(0o700)
    talk(heartwood, model)
