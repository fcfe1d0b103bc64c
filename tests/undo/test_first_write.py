"""A file is copied when an action first writes it, and a write that cannot be undone is refused."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from support.model import call, editor, say, terminal
from support.turns import GATE, act, allow, open_gate, propose, wait_at_gate
from support.undo import LARGE
from support.workbench import finish, is_alive, wait_until

WRITES = {
    "mmap": "f = open('notes.txt', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); m[:3] = b'ONE'",
    "truncate": "f = open('notes.txt'); os.truncate('notes.txt', 2)",
    "ftruncate": "os.ftruncate(os.open('notes.txt', os.O_WRONLY | os.O_APPEND), 0)",
    "rename": "os.rename('data/ages.csv', 'notes.txt')",
    "rename, then write": "os.rename('data', 'moved'); open('moved/ages.csv', 'a').write('41')",
    "a hard link": "os.link('notes.txt', 'b'); open('b', 'w').write('x'); os.remove('b')",
    "the researcher's hard link": "open('twin.csv', 'w').write('x'); os.remove('twin.csv')",
    "a symbolic link": "os.symlink('notes.txt', 'b'); open('b', 'w').write('x')",
    "a child": "os.fork() or open('notes.txt', 'w').write('x'); os.system('rm -r data')",
    "a descriptor": "f = open('notes.txt'); open(f'/proc/self/fd/{f.fileno()}', 'w').write('x')",
    "a nameless file": "d = os.open('.', os.O_TMPFILE | os.O_RDWR); "
    "os.link(f'/proc/self/fd/{d}', 'b', src_dir_fd=0); os.rename('b', 'notes.txt'); "
    "f = open('notes.txt'); os.write(d, b'x'); os.close(d)",
    "out of it": "os.system('mv notes.txt $TMPDIR; ln twin.csv $TMPDIR; id >> $TMPDIR/t*')",
    "a closed folder": "open('data/ages.csv', 'w').write('x'); os.chmod('data', 0)",
}


def script(study, code):
    study.write("a.py", f"import mmap, os, shutil\n{code}\n")
    return terminal("python3 a.py")


def copied_bytes(study):
    (store,) = (study.heartwood.state / "cache").glob("*.sqlite3")
    with closing(sqlite3.connect(store)) as database:
        return database.execute("SELECT total(size) FROM copies").fetchone()[0]


def test_every_way_of_writing_is_undone(tiered):
    for way, code in WRITES.items():
        (tiered / "twin.csv").unlink(missing_ok=True)
        os.link(tiered / "data/ages.csv", tiered / "twin.csv")
        action = script(tiered, code)
        before = tiered.tree()
        assert act(tiered.heartwood, tiered.model, action)[-1].state == "succeeded", way
        assert all(change["restorable"] for change in tiered.changes()), way
        tiered.undo()
        assert tiered.tree() == before, way


def test_a_file_comes_back_under_its_name_outside_the_project_too(tiered):
    (outside := tiered.heartwood.root / "master.txt").hardlink_to(tiered / "notes.txt")
    tiered.run("echo spoiled > notes.txt")
    tiered.undo()
    assert outside.read_text() == "one\ntwo\n"


def test_names_that_differ_only_in_a_byte_that_is_not_text_are_told_apart(tiered):
    tiered.write(os.fsdecode(b"a\xfe"), "x")
    before = tiered.tree()
    tiered.run("rm a$'\\xfe'; touch a$'\\xff'")
    tiered.undo()
    assert tiered.tree() == before


def test_a_large_environment_costs_nothing_and_takes_nothing_from_a_script(tiered):
    heartwood, model = tiered.heartwood, tiered.model
    tiered.write(".venv/pyvenv.cfg", "home = /usr/bin\n")
    for number in range(50):
        tiered.write_large(f".venv/lib/python3.12/site-packages/{number}.so", 20_000_000)
    heartwood.run("actions", "set", "auto-approve-low-risk")
    model.script(call(terminal("ls")), say("Done."))
    heartwood.ask()
    assert copied_bytes(tiered) == 0
    tiered.write("analysis.R", "x <- 1\n" * 3000)
    model.script(call(script(tiered, "open('analysis.R', 'w')")), say("Done."))
    assert heartwood.ask()["actions"][-1]["state"] == "succeeded"
    assert tiered.undo() == {"analysis.R": "restore"}
    assert (tiered / "analysis.R").stat().st_size == 21_000


def test_a_script_that_comes_later_takes_the_place_of_a_larger_files_copy(anywhere):
    anywhere.heartwood.limit(undo_mb=1)
    anywhere.write_large("library.so", 990_000)
    anywhere.run("true")
    anywhere.write("analysis.R", "x <- 1\n" * 3000)
    anywhere.run("echo > analysis.R")
    assert anywhere.undo() == {"analysis.R": "restore"}


def test_a_large_file_comes_back_within_the_budget_through_every_set(tiered):
    digest = "sha256sum < table.bin >> $TMPDIR/digests"
    tiered.run(f"head -c 40000000 /dev/urandom > made.bin; mv made.bin table.bin; {digest}")
    first = (tiered / "table.bin").read_bytes()
    tiered.run("mv table.bin moved.bin")
    tiered.run("echo more >> moved.bin")
    for expected in [{"moved.bin": "restore"}, {"moved.bin": "remove", "table.bin": "restore"}]:
        assert tiered.undo() == expected
    assert (tiered / "table.bin").read_bytes() == first
    assert tiered.undo() == {"table.bin": "remove"}


class TestPastTheBudget:
    @pytest.fixture(autouse=True)
    def _reads(self, tiered):
        tiered.heartwood.limit(undo_mb=1)
        tiered.write_large("raw/reads.bam")

    def test_what_the_review_did_not_name_is_refused(self, tiered):
        before = tiered.tree()
        for command in [
            """python3 -c "open('raw/reads.bam', 'a')" """,
            """python3 -c "import os; os.truncate('raw/reads.bam', 0)" """,
            "cd raw; echo > reads.bam",
            "rm raw/*.bam",
            "mv notes.txt raw/reads.ba?",
            "mv raw/reads.bam $TMPDIR; status=$?; rm $TMPDIR/*.bam; exit $status",
        ]:
            (action,) = propose(tiered.heartwood, tiered.model, terminal(command))
            assert "could not restore" not in action["risk_reason"]
            outcome = allow(tiered.heartwood, tiered.model)[-1]
            assert outcome.state == "failed", command
            assert "kept from changing `raw/reads.bam`" in outcome.told
        assert (tiered.tree(), tiered.changes()) == (before, [])

    @pytest.mark.parametrize(
        ("command", "risk"),
        [("echo > raw/reads.bam", "high"), ("rm -r raw", "high"), ("tee raw/reads.bam", "medium")],
    )
    def test_what_it_named_may_go_and_nothing_else(self, tiered, command, risk):
        tiered.write_large("other.bam")
        (action,) = propose(tiered.heartwood, tiered.model, terminal(f"{command}; rm *.bam"))
        assert action["risk_reason"].endswith("undo could not restore raw/reads.bam")
        assert action["risk"] in (risk, "high")
        allow(tiered.heartwood, tiered.model)
        assert (tiered / "other.bam").stat().st_size == LARGE
        assert tiered.undo()["raw/reads.bam"] == "not-kept"

    def test_reading_it_is_low_and_naming_it_to_a_script_is_not(self, tiered):
        calls = [
            "wc -c raw/reads.bam",
            "cp raw/reads.bam b; sort raw/reads.bam",
            "python3 a.py raw/reads.bam",
        ]
        actions = propose(
            tiered.heartwood,
            tiered.model,
            *map(terminal, calls),
            editor("create", "raw/reads.bam", file_text="x"),
        )
        assert [action["risk"] for action in actions] == ["low", "low", "medium", "high"]

    def test_many_small_files_stop_at_the_budget_and_all_come_back(self, tiered):
        for number in range(150):
            tiered.write(f"parts/{number}", str(number % 10) * 20_000)
        action = script(tiered, "shutil.rmtree('parts')")
        before = tiered.tree()
        assert act(tiered.heartwood, tiered.model, action)[-1].state == "failed"
        assert len(tiered.undo()) == 50
        assert tiered.tree() == before
        tiered.write("parts/last", "x" * 20_000)
        (action,) = propose(tiered.heartwood, tiered.model, terminal("rm -r parts"))
        assert action["preview"]["at_stake"] == ["parts"]


class TestASaveMeanwhile:
    def test_one_that_the_action_then_overwrites_comes_back(self, tiered):
        command = f"echo 1 > notes.txt; {GATE[1]['command']}; echo 2 > notes.txt"
        propose(tiered.heartwood, tiered.model, terminal(command))
        allowing = tiered.heartwood.start("allow")
        wait_at_gate(tiered.heartwood)
        tiered.write("notes.txt", "mine")
        tiered.release(allowing)
        tiered.undo()
        assert (tiered / "notes.txt").read_text() == "mine"

    @pytest.mark.parametrize("ending", ["its own", "a crash"])
    def test_one_over_the_actions_stays_and_the_original_is_not_lost(self, tiered, ending):
        allowing = tiered.hold("echo spoiled > $TMPDIR/a; mv $TMPDIR/a notes.txt")
        tiered.write("notes.txt", "mine")
        if ending == "a crash":
            tiered.heartwood.kill_service()
            finish(allowing, None)
        else:
            tiered.release(allowing)
        assert tiered.undo() == {"gate.reached": "remove", "notes.txt": "uncertain"}
        assert (tiered / "notes.txt").read_text() == "mine"
        (original,) = tiered.heartwood.state.glob("cache/undone/*/notes.txt")
        assert original.read_text() == "one\ntwo\n"

    def test_a_crash_does_not_make_it_the_actions(self, tiered):
        allowing = tiered.hold("echo spoiled > notes.txt")
        tiered.write("thesis.txt", "mine")
        tiered.heartwood.kill_service()
        finish(allowing, None)
        assert [change["path"] for change in tiered.changes()] == ["gate.reached", "notes.txt"]
        tiered.undo()
        assert [(tiered / name).read_text() for name in ("notes.txt", "thesis.txt")] == [
            "one\ntwo\n",
            "mine",
        ]


def test_an_action_is_undone_after_everything_was_killed_at_once(study):
    allowing = study.hold("exec 7> notes.txt; sleep 0.05; echo spoiled >&7")
    doomed = [study.heartwood.service_pid()]
    for parent in doomed:
        for thread in os.listdir(f"/proc/{parent}/task"):
            with open(f"/proc/{parent}/task/{thread}/children") as children:
                doomed += map(int, children.read().split()) if len(doomed) < 4 else []
    for ending in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed[:3]:
            os.kill(process, ending)
    finish(allowing, None)
    wait_until(lambda: not any(map(is_alive, doomed[:3])))
    open_gate(study.heartwood)
    assert study.undo()["notes.txt"] == "restore"
    assert (study / "notes.txt").read_text() == "one\ntwo\n"


def test_the_copies_of_a_scan_go_once_there_is_a_supervisor_and_its_sets_stay(study):
    study.write_large("table.bin")
    study.heartwood.run("stop")
    study.heartwood.env["HEARTWOOD_SANDBOX"] = "none"
    study.run("echo spoiled > notes.txt")
    assert copied_bytes(study) > LARGE
    study.heartwood.run("stop")
    del study.heartwood.env["HEARTWOOD_SANDBOX"]
    study.run("ls")
    assert copied_bytes(study) < 100
    assert study.undo() == {"notes.txt": "restore"}
